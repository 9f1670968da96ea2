"""Regularised maximum likelihood in 2-D or 3-D: a map's own power is the prior for the next."""

import numpy as np

from hpcsim import Array
from hpcsim_cryoem.imaging.poses import matrices_of
from hpcsim_cryoem.maps.filters import low_pass
from hpcsim_cryoem.maps.spectra import last_shell_above, shell_power
from hpcsim_cryoem.reconstruction.sums import Sums
from hpcsim_cryoem.refinement.run import HEADROOM, Run

# Class averages start from this share of the box's width in waves, as RELION's do.
_FIRST_SHELLS = 0.07

# A shell whose signal-to-noise ratio is below this is filtered out of the alignment's reach.
_FAINT = 0.02


class Classification:
    """`references` are the maps to start from, on any grey scale, and their last shell. Without
    them the classes start as averages of random particles. `centred` is for 2-D classes."""

    def __init__(
        self, run: Run, references: tuple[Array, int] | None, centred: bool = False
    ) -> None:
        self.run, self._references = run, references
        self.sampling = run.problem.sampling
        self._centred = centred and self.sampling.sigma_deg is None
        if references:
            run.first_pass(1)
            return
        shell = max(2, round(_FIRST_SHELLS * run.box))
        if self.sampling.sigma_deg is None:
            psi = run.random(0, b"poses").uniform(-180, 180, (len(run.half), 1))
            run.model.matrices[:] = matrices_of(psi * [0, 0, 1])
        else:
            shell = run.box // 2
        run.first_pass(1)
        self._start_from(run.first_pass(shell + 1).sums[0], shell)

    def iterate(self, number: int) -> str:
        run, model = self.run, self.run.model
        if number == 1 and self._references:
            maps, shell = self._references
            dealt = run.deal() if len(maps) < run.settings.classes else None
            totals = run.expect(
                1, self.sampling, shell + 1, shell + 1, maps[None], any_scale=True, dealt=dealt
            )
            changes = run.learn(totals, scaled=False)
            self._start_from(totals.sums[0], shell)
        else:
            reach = self.shell + HEADROOM
            totals = run.expect(number, self.sampling, reach, self._last_shell(_FAINT) + 1)
            changes = run.learn(totals, scaled=True)
            self._filter(totals.sums[0])
        if self._centred:
            centre_classes(model.maps[0], model.origins_px, model.matrices, model.classes)
        return run.note(number, self.shell, self.sampling, changes)

    @property
    def shell(self) -> int:
        """The resolution of the best class."""
        return self._last_shell(1)

    def _last_shell(self, ratio: float) -> int:
        return max(last_shell_above(each, ratio) for each in self.run.model.ratios[0])

    def _ratios(self, maps: Array, precision: Array) -> Array:
        variance = shell_power(maps, self.run.dimensions) / 2
        ratios = np.zeros_like(variance)
        ratios[:, : precision.shape[1]] = precision * variance[:, : precision.shape[1]]
        return self.run.settings.tau2_fudge * ratios

    def _start_from(self, sums: Sums, shell: int) -> None:
        """There is no prior yet, so the maps are cut off at `shell`."""
        run = self.run

        def make(classes: slice) -> tuple[Array, Array]:
            folded = sums.folded(run.group, classes)
            maps = low_pass(folded.maps(), shell, run.dimensions) * run.mask
            return run.context.to_host(maps), self._ratios(maps, folded.precision)

        run.share_out([run.model.maps[0], run.model.ratios[0]], make)

    def _filter(self, sums: Sums) -> None:
        run, model = self.run, self.run.model

        def make(classes: slice) -> tuple[Array, Array]:
            folded = sums.folded(run.group, classes)
            ratios = self._ratios(run.context.xp.asarray(model.maps[0, classes]), folded.precision)
            return run.context.to_host(folded.maps(ratios) * run.mask), ratios

        run.share_out([model.maps[0], model.ratios[0]], make)
        model.maps[model.shares == 0], model.ratios[model.shares == 0] = 0, 0


def centre_classes(averages: Array, origins_px: Array, matrices: Array, classes: Array) -> None:
    """Move each average by whole pixels to the centre of its positive density, and its particles'
    origins with it."""
    mass, places = np.maximum(averages, 0), np.arange(averages.shape[1]) - averages.shape[1] // 2
    moments = np.stack([mass.sum(1) @ places, mass.sum(2) @ places], 1)
    centres = np.rint(moments / np.maximum(mass.sum((1, 2)), 1e-30)[:, None]).astype(int)
    for average, (x, y) in zip(averages, centres):
        average[:] = np.roll(average, (-y, -x), (0, 1))
    origins_px -= np.einsum("nij,nj->ni", matrices[:, :2, :2], centres[classes])
