"""Compare the maps of two half sets, and filter each into its own half's next reference.

Signal lies in the molecule, and noise all over the box. So the molecule and the solvent around it
each get the Wiener filter of their own FSC. A half's molecule is found in that half's map alone.
"""

from dataclasses import dataclass

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.lattice import Lattice
from hpcsim_cryoem.jobs.settings import Refine
from hpcsim_cryoem.maps.filters import low_pass, scale_shells
from hpcsim_cryoem.maps.spectra import fsc, last_shell_above, masked_fsc
from hpcsim_cryoem.reconstruction.folded import Folded
from hpcsim_cryoem.reconstruction.sums import Sums, total_of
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
        # Each is among the ranks that start with its half's particles.
        self._owners = 0, -(-run.context.size // 2) % run.context.size
        self.final: Array | None = None
        """On rank 0's host, after the last iteration: both halves unfiltered, and the whole."""

    def update(self, sums: list[Sums], iteration: int, last: bool) -> None:
        """Collective. Sets the model's maps, FSC and ratios."""
        run, model, context = self._run, self._run.model, self._run.context
        own: dict[int, Folded] = {}
        unfiltered = context.xp.empty_like(model.maps[:, 0])

        def begin(half: int) -> None:
            own[half] = sums[half].folded(run.group)
            unfiltered[half] = own[half].maps()[0]

        run.sharing.add_up(sums, self._owners, begin)
        run.sharing.send(unfiltered[1], self._owners[1], 0)
        found = context.once(self._compare, unfiltered, sums[0].lattice.shell, iteration)
        model.fsc[:], model.ratios[:] = found.fsc, found.regions[0]
        if joined_A := self._settings.low_resol_join_halves_A:
            own = self._joined(own, sums[0].lattice, int(run.shell_of(joined_A)))
        for half, folded in own.items():
            regions = zip(found.regions, self._regions(unfiltered[half], found.fsc))
            model.maps[half, 0] = sum(folded.maps(ratios)[0] * part for ratios, part in regions)
        for half, owner in enumerate(self._owners):
            context.broadcast(model.maps[half], owner)
        if last:
            self._finish(sums, list(own), unfiltered, 2 * found.ratios)

    def _joined(self, own: dict[int, Folded], lattice: Lattice, shell: int) -> dict[int, Folded]:
        """Up to this shell, so that the halves do not drift apart in orientation."""
        both = Sums(1, lattice.box, 3, min(shell, lattice.shell), lattice.pad).folded()
        for each in own.values():
            for total, part in zip(both.flat, each.cut(shell).flat):
                total += part
        for total in both.flat:
            self._run.context.sum(total)
        return {half: each.joined(both) for half, each in own.items()}

    def _finish(self, sums: list[Sums], own: list[int], unfiltered: Array, ratios: Array) -> None:
        """`sums` are folded by now, on their owners."""
        for half, each in enumerate(sums):
            each.filled = half in own
        both = total_of([sums[half] for half in own] or sums[:1])

        def make(_: int) -> None:
            whole = Folded(both.lattice, both.data, both.weights).maps(ratios)
            host = hpcsim.default_context().to_host
            self.final = [*host(unfiltered), host(whole[0])]

        self._run.sharing.add_up([both], [0], make)

    def _regions(self, unfiltered: Array, curve: Array) -> list[Array]:
        """Masks that add up to the references' own."""
        run, xp = self._run, self._run.context.xp
        if run.mask is not run.sphere:
            return [run.mask]
        shell = min(run.shell_of(_OUTLINE_A), max(2, last_shell_above(curve, 0.5)))
        outline = low_pass(unfiltered, shell) * run.sphere
        sigma = max(_EDGE_A / run.pixel_A, _EDGE_PX) / run.box
        blur = np.exp(-2 * (np.pi * sigma * np.arange(run.box // 2 + 1)) ** 2)
        # A ramp, and not a step, so that rounding cannot move the edge.
        inside = xp.clip(outline / xp.maximum(_THRESHOLD / 2 * outline.max(), 1e-30) - 1.5, 0, 1)
        molecule = xp.clip(2 * scale_shells(inside, blur), 0, 1) * run.sphere
        return [molecule, run.sphere - molecule]

    def _compare(self, unfiltered: Array, reach: int, iteration: int) -> Comparison:
        run, settings = self._run, self._settings
        first, second = unfiltered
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
        masks = zip(self._regions(first, curve), self._regions(second, curve))
        return Comparison(
            curve, ratios, tuple(ratios_of(fsc(first * a, second * b)) for a, b in masks)
        )
