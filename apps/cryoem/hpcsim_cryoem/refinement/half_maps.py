"""Compare the maps of two half sets, and filter each into its own half's next reference.

Signal lies in the molecule, and noise all over the box. So the molecule and the solvent around it
each get the Wiener filter of their own FSC. A half's molecule is found in that half's map alone.
"""

from dataclasses import dataclass

import numpy as np

from hpcsim import Array
from hpcsim_cryoem.jobs.settings import Refine
from hpcsim_cryoem.maps.filters import low_pass, scale_shells
from hpcsim_cryoem.maps.spectra import fsc, last_shell_above, masked_fsc
from hpcsim_cryoem.reconstruction.folded import Folded
from hpcsim_cryoem.refinement.run import Run

# The molecule is what exceeds this share of the highest density, at this resolution or the map's.
_THRESHOLD, _OUTLINE_A = 0.2, 12

# Its edge is a Gaussian blur of the wider of these.
_EDGE_A, _EDGE_PX = 3, 1.2


@dataclass(frozen=True)
class Comparison:
    fsc: Array
    ratios: Array
    """Of a half map's signal to its noise, within the particle's diameter."""
    regions: tuple[Array, ...]
    """The same for the molecule and for the solvent; or for all, if the user chose the mask."""


class HalfMaps:
    def __init__(self, run: Run, settings: Refine) -> None:
        self._run, self._settings = run, settings
        self.unfiltered = np.zeros_like(run.model.maps[:, 0])
        """Those of the latest iteration."""
        self.whole = np.zeros_like(self.unfiltered[:1])
        """The map of all particles, once the run has ended."""

    def update(self, halves: list[Folded], iteration: int, last: bool) -> None:
        """Collective. Also sets the model's maps, FSC and ratios."""
        run, model, host = self._run, self._run.model, self._run.context.to_host
        run.share_each(self.unfiltered, lambda half: host(halves[half].maps()[0]))
        found = run.context.once(self._compare, halves[0].lattice.shell, iteration)
        model.fsc[:], model.ratios[:] = found.fsc, found.regions[0]
        if last:
            both = halves[0] + halves[1]
            run.share_each(self.whole, lambda _: host(both.maps(2 * found.ratios)[0]))
        joined_A = self._settings.low_resol_join_halves_A

        def reference(half: int) -> Array:
            own = halves[half]
            if joined_A:  # So that the halves do not drift apart in orientation.
                own = own.joined(halves[1 - half], int(run.shell_of(joined_A)))
            regions = zip(found.regions, self._regions(half, found.fsc))
            return host(sum(own.maps(ratios)[0] * region for ratios, region in regions))

        run.share_each(model.maps[:, 0], reference)

    def _regions(self, half: int, curve: Array) -> list[Array]:
        """Masks that add up to the references' own."""
        run, xp = self._run, self._run.context.xp
        if run.mask is not run.sphere:
            return [run.mask]
        shell = min(run.shell_of(_OUTLINE_A), max(2, last_shell_above(curve, 0.5)))
        outline = low_pass(xp.asarray(self.unfiltered[half]), shell) * run.sphere
        sigma = max(_EDGE_A / run.pixel_A, _EDGE_PX) / run.box
        blur = np.exp(-2 * (np.pi * sigma * np.arange(run.box // 2 + 1)) ** 2)
        # A ramp, and not a step, so that rounding cannot move the edge.
        inside = xp.clip(outline / xp.maximum(_THRESHOLD / 2 * outline.max(), 1e-30) - 1.5, 0, 1)
        molecule = xp.clip(2 * scale_shells(inside, blur), 0, 1) * run.sphere
        return [molecule, run.sphere - molecule]

    def _compare(self, reach: int, iteration: int) -> Comparison:
        run, settings = self._run, self._settings
        first, second = run.context.xp.asarray(self.unfiltered)
        reached = np.arange(run.box // 2 + 1) <= reach

        def ratios_of(curve: Array) -> Array:
            trusted = np.arange(len(curve)) <= min(reach, last_shell_above(curve, 1e-3))
            curve = np.clip(curve * trusted, 0, 0.999)
            return settings.tau2_fudge * curve / (1 - curve)

        if settings.solvent_correct_fsc:
            curve = masked_fsc(first, second, run.mask, settings.seed + iteration)
            return Comparison(curve * reached, ratios_of(curve), (ratios_of(curve),))
        curve = fsc(first, second) * reached
        ratios = ratios_of(fsc(first * run.sphere, second * run.sphere))
        # A mask of the user's may be sharp enough to make the halves correlate by itself.
        if run.mask is not run.sphere:
            return Comparison(curve, ratios, (ratios,))
        masks = zip(self._regions(0, curve), self._regions(1, curve))
        return Comparison(
            curve, ratios, tuple(ratios_of(fsc(first * a, second * b)) for a, b in masks)
        )
