"""Regularised maximum likelihood in 2-D or 3-D: a map's own power is its prior (Scheres 2012)."""

import dataclasses
import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hpcsim import Array
from hpcsim_cryoem.imaging.poses import matrices_of
from hpcsim_cryoem.maps.spectra import last_shell_above, shell_power
from hpcsim_cryoem.reconstruction.folded import Folded
from hpcsim_cryoem.reconstruction.sums import Sums
from hpcsim_cryoem.refinement.averages import centre_classes, split_largest
from hpcsim_cryoem.refinement.run import Run

# Class averages start from this share of the box's width in waves, as RELION's do.
_FIRST_SHELLS = 0.07

# The resolution may rise by this factor in an iteration, so that coarse differences sort the
# particles before noise can hold them in their classes. The limit is the same for all classes:
# one that got ahead would draw in the others' particles.
_GROWTH = 1.1

# A map's power is measured through a filter of this ratio, which keeps out the noise of voxels that
# few slices touch. The prior and the filter are then brought to agree in so many rounds.
_MEASURING_RATIO = 4
_ROUNDS = 5

_POLISHING = 2

# The last iteration before which emptied 2-D classes are filled again.
_LAST_SPLIT = 15


class Classification:
    """`references` are the maps to start from, on any grey scale, and their last shell. Without
    them the classes start as averages of random particles. `centred` is for 2-D classes."""

    def __init__(
        self, run: Run, references: tuple[Array, int] | None, centred: bool = False
    ) -> None:
        self.run, self._references = run, references
        self.sampling = dataclasses.replace(run.problem.sampling, polishing=_POLISHING)
        self._centred = centred and self.sampling.sigma_deg is None
        run.first_pass(1)
        if not references:
            if self.sampling.sigma_deg is None:
                psi = run.random(0, b"poses").uniform(-180, 180, (len(run.half), 1))
                run.model.matrices[:] = matrices_of(psi * [0, 0, 1])
            shell = max(2, round(_FIRST_SHELLS * run.box))
            self._make_maps(run.first_pass(shell, run.batches_of(0)).sums[0], filtered=False)

    def iterate(self, number: int) -> str:
        run, model = self.run, self.run.model
        batches = run.batches_of(number)
        if run.dimensions == 2 and number <= _LAST_SPLIT:
            random = run.random(number, b"splits")
            count = sum(len(run.images.rows[n]) for n in batches)
            with self._averages() as averages:
                split_largest(averages, model.shares[0], count, random)
        if unscaled := number == 1 and self._references is not None:
            maps, shell = self._references
            dealt = run.deal() if len(maps) < run.settings.classes else None
            totals = run.expect(
                1, self.sampling, shell, shell, maps[None], any_scale=True, dealt=dealt
            )
        else:
            shell = int(np.flatnonzero(model.ratios[0].any(0)).max(initial=1))
            reach = max(math.ceil(_GROWTH * self._resolved), self._resolved + 2, shell)
            reach = min(reach, math.ceil(_GROWTH * shell))
            totals = run.expect(number, self.sampling, reach, shell, batches=batches)
        changes = run.learn(totals, scaled=not unscaled)
        self._make_maps(totals.sums[0])
        if self._centred:
            with self._averages() as averages:
                classes = np.where(model.significant > 0, model.classes, -1)
                centre_classes(averages, model.origins_px, model.matrices, classes)
        return run.note(number, self._resolved, self.sampling, changes)

    @property
    def _resolved(self) -> int:
        """The last shell in which the best class has more signal than noise."""
        return max(last_shell_above(each, 1) for each in self.run.model.ratios[0])

    def _ratios(self, folded: Folded) -> Array:
        """Those at which the prior is T times the power of the map that it gives."""
        run, shells = self.run, folded.lattice.shell + 1
        damped = folded.maps(np.full(shells, _MEASURING_RATIO)) * run.mask
        variance = shell_power(damped, run.dimensions)[:, :shells] / 2
        unfiltered = variance * (1 + 1 / _MEASURING_RATIO) ** 2
        ratios = highest = run.settings.tau2_fudge * unfiltered * folded.precision
        for _ in range(_ROUNDS):
            ratios = highest * (ratios / (1 + ratios)) ** 2
        return ratios

    def _make_maps(self, sums: Sums, filtered: bool = True) -> None:
        run, model = self.run, self.run.model

        def make(classes: slice, folded: Folded) -> None:
            ratios = self._ratios(folded) if filtered else np.full_like(folded.precision, 100)
            rest = (0, 0), (0, model.ratios.shape[2] - ratios.shape[1])
            model.maps[0, classes] = folded.maps(ratios) * run.mask
            model.ratios[0, classes] = np.pad(ratios, rest)

        run.make_classes(sums, make)
        for empty in np.flatnonzero(model.shares[0] == 0).tolist():
            model.maps[0, empty], model.ratios[0, empty] = 0, 0

    @contextmanager
    def _averages(self) -> Iterator[Array]:
        """On the host, to be changed."""
        context, maps = self.run.context, self.run.model.maps
        averages = context.to_host(maps[0])
        yield averages
        maps[0] = context.xp.asarray(averages)
