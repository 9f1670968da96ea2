"""Refine two independent half sets, ever more finely, until nothing is gained (Scheres 2012)."""

import numpy as np

from hpcsim import Array
from hpcsim_cryoem.alignment.sampling import Sampling, step_for, step_of
from hpcsim_cryoem.jobs.settings import Refine
from hpcsim_cryoem.maps.spectra import GOLD_STANDARD, last_shell_above
from hpcsim_cryoem.refinement.half_maps import HalfMaps
from hpcsim_cryoem.refinement.run import Run

# Steps of this share of the accuracy are fine enough.
_FINE_ENOUGH = 0.75

_FINEST_ORDER = 9

# Slices are summed this many shells past the resolution, so that it can grow.
_HEADROOM = 10

# Poses still settle while they move by more than a fine step, and less than this share of what they
# did in the iteration before.
_SETTLING = 0.9

PROGRESS = np.dtype(
    [
        ("order", float),
        ("offset_range_px", float),
        ("offset_step_px", float),
        ("best_shell", float),
        ("converged", float),
        ("finished", float),
    ]
)


def sampling_of(settings: Refine, order: int, range_px: float, step_px: float) -> Sampling:
    sigma = settings.sigma_angle_deg
    step, is_given = step_for(order, sigma), sigma and order == settings.healpix_order
    if order >= settings.auto_local_healpix_order and not is_given:
        step = step_of(order)
        sigma = 2 * step / 2**settings.oversampling
    return Sampling(3, step, range_px, step_px, settings.oversampling, sigma)


class GoldStandard:
    def __init__(self, run: Run, settings: Refine, reference: tuple[Array, int]) -> None:
        self.run, self._settings, self._reference = run, settings, reference
        start = settings.healpix_order, settings.offset_range_px, settings.offset_step_px, 0, 0, 0
        self._progress = np.array([start], PROGRESS)
        self._now = self._progress[0]
        self.maps = HalfMaps(run, settings)
        self.state = {"progress": self._progress.view(float)}
        run.first_pass(1)

    @property
    def converged(self) -> bool:
        return bool(self._now["converged"])

    @property
    def finished(self) -> bool:
        return bool(self._now["finished"])

    @property
    def sampling(self) -> Sampling:
        now = self._now
        offsets = float(now["offset_range_px"]), float(now["offset_step_px"])
        return sampling_of(self._settings, int(now["order"]), *offsets)

    def iterate(self, number: int) -> str:
        run, model, sampling = self.run, self.run.model, self.sampling
        last = self.converged or number == self._settings.iterations
        maps, shell = (
            None,
            last_shell_above(model.ratios[0, 0], GOLD_STANDARD / (1 - GOLD_STANDARD)),
        )
        if number == 1:
            maps, shell = run.context.xp.stack([self._reference[0]] * 2), self._reference[1]
        reach = run.box if last else shell + _HEADROOM
        totals = run.expect(number, sampling, reach, shell + 1, maps, any_scale=number == 1)
        changes = run.learn(totals, scaled=number > 1)
        self.maps.update(totals.sums, number, last)
        line = run.note(number, last_shell_above(model.fsc, GOLD_STANDARD), sampling, changes)
        self._now["finished"] = self.converged
        if not self.finished:
            self._go_on(number, sampling)
        return line

    def _go_on(self, number: int, sampling: Sampling) -> None:
        """When an iteration has gained nothing, search more finely, or end if that cannot help."""
        model, now = self.run.model, self._now
        shell = last_shell_above(model.ratios[0, 0], 1)
        gained, now["best_shell"] = shell > now["best_shell"], max(shell, now["best_shell"])
        if gained or number == 1:
            return
        before, turned = model.course("turned_deg")[-2:]
        if sampling.fine_step_deg * 1.5 < turned < _SETTLING * before:
            return
        degrees, pixels = model.accuracy[:, 0].mean(0)
        if sampling.fine_step_deg < _FINE_ENOUGH * degrees or now["order"] >= _FINEST_ORDER:
            now["converged"] = True
            return
        now["order"] += 1
        if sampling.offset_range_px:
            step = min(sampling.offset_step_px, _FINE_ENOUGH * pixels * 2**sampling.oversampling)
            wanted = min(5 * model.course("moved_px")[-1], sampling.offset_range_px)
            now["offset_step_px"] = step
            now["offset_range_px"] = np.clip(wanted, 1.5 * step, 3 * step)
