"""One pass over the particles: search, and sum what the next model is made from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.alignment.scores import Batch, Shifts, pieces, upload
from hpcsim_cryoem.alignment.search import Posterior, Search
from hpcsim_cryoem.imaging.images import Images
from hpcsim_cryoem.imaging.poses import Reals, degrees_between
from hpcsim_cryoem.reconstruction.sums import Sums, total_of
from hpcsim_cryoem.refinement.model import Model
from hpcsim_cryoem.refinement.phases import Phases
from hpcsim_cryoem.refinement.weighted import Weighted

PARTICLE = np.dtype(
    [
        ("matrix", "f4", (3, 3)),
        ("shift_px", "f4", 2),
        ("turned_deg", "f4"),
        ("class", "f4"),
        ("best_probability", "f4"),
        ("significant", "f4"),
        ("log_likelihood", "f4"),
        ("power", "f4"),
        ("reals", "f4"),
        ("cross", "f4"),
        ("energy", "f4"),
    ]
)
"""`shift_px` adds to the origin. `cross` and `energy` are those of `scores`, as expected.
`power` is Σ |X|² / σ², a sum of so many `reals`."""


@dataclass(frozen=True)
class Totals:
    """Over all ranks, except `sums`. From `sums` on, the first axis is the half set."""

    rows: Array
    """Of the particles in the pass, batch by batch."""
    particles: Array
    """A `PARTICLE` for each of `rows`."""
    sums: list[Sums]
    residuals: Array
    """By optics group and shell, the sum over particles of a term's mean squared residual."""
    powers: Array
    """By shell, the sum over particles of a term's mean CTF² / σ²."""
    members: Array
    """By class."""


class Expectation:
    """Slices are summed up to `shell`. `dealt` gives each particle a class to be summed into, in
    place of those that the search finds. `lots` are those of `Batch`. `batches` are those of
    the pass, by default all."""

    def __init__(
        self,
        images: Images,
        model: Model,
        half: Array,
        group: Reals,
        searches: Sequence[Search],
        mask_radius_px: float | None,
        shell: int,
        lots: Array,
        dealt: Array | None,
        batches: Sequence[int] | None,
    ) -> None:
        self._images, self._model, self._half, self._searches = images, model, half, searches
        self._mask_radius_px, self._lots, self._dealt = mask_radius_px, lots, dealt
        terms, self._group = images.terms, group
        halves, classes, *shape = model.maps.shape
        pad = searches[0].spectrum.lattice.pad
        lanes = images.feed.lanes
        copies = range(hpcsim.default_context().copies_for(lanes))
        self._sums = [
            [Sums(classes, terms.box, len(shape), shell, pad) for _ in copies] for _ in searches
        ]
        self._phases = [Phases() for _ in range(lanes)]
        self._shifts = [Shifts(search.shifts_px, terms, shell) for search in searches]
        self._sizes = np.bincount(terms.shell)
        self._starts = upload(np.cumsum([0, *self._sizes]), np.int32)
        self._batches = batches
        self._found: dict[int, Array] = {}
        self._residuals = np.zeros((lanes, *model.noise.shape))
        self._powers = np.zeros((lanes, halves, len(self._sizes)))
        self._members = np.zeros((lanes, halves, classes))

    def run(self, phases: Phases) -> Totals:
        """Collective."""
        context = hpcsim.default_context()
        self._images.run(self._work, self._batches)
        phases.share(self._phases)
        sums = [total_of(copies) for copies in self._sums]
        small = [each.sum(0) for each in (self._residuals, self._powers, self._members)]
        for each in small:
            context.sum(each)
        found = {n: each for rank in context.allgather(self._found) for n, each in rank.items()}
        rows = np.concatenate([self._images.rows[n] for n in sorted(found)])
        table = np.concatenate([found[n].view(np.float32) for n in sorted(found)])
        context.moved_bytes += (context.size - 1) * table.nbytes
        phases.end("exchange")
        return Totals(rows, table.view(PARTICLE), sums, *small)

    def _work(self, lane: int, number: int, raw: Array) -> None:
        model, images, rows = self._model, self._images, self._images.rows[number]
        phases = self._phases[lane].restarted()
        half, group = self._half[rows[0]], images.particles.group[rows[0]]
        spectra = images.spectra(
            number,
            raw,
            model.origins_px[rows],
            mask_radius_px=self._mask_radius_px,
            factors=1 / model.norms[rows],
        )
        noise, search = model.noise[half, group], self._searches[half]
        inverse = np.divide(1, noise, out=np.zeros_like(noise), where=noise > 0)
        scales = model.scales[half, images.particles.scale_group[rows]]
        sums, shifts = self._sums[half][lane % len(self._sums[half])], self._shifts[half]
        found = self._found[number] = np.zeros(len(rows), PARTICLE)
        weighted = Weighted(spectra, upload(scales), upload(inverse[images.terms.shell]))
        own = (upload(each[rows]) for each in (model.matrices, model.origins_px, self._lots))
        batch = Batch(weighted.data, weighted.power, *own)
        phases.end("images")
        for part in pieces(len(rows), search.particle_bytes):
            posterior = search.posterior(batch[part])
            classes = self._note_poses(lane, half, rows[part], posterior, found[part])
            phases.end("search")
            weighted.absorb(part, posterior, classes, search.spectrum, shifts, sums)
            phases.end("sums")
        self._note_shells(lane, half, group, number, inverse, weighted.by_shell(self._starts))
        phases.end("sums")

    def _note_poses(
        self, lane: int, half: int, rows: Array, posterior: Posterior, notes: Array
    ) -> Array:
        """Gives the class that each pose is summed into."""
        host, poses = hpcsim.default_context().to_host, posterior.poses
        classes, best = host(poses.classes), host(posterior.best)
        if self._dealt is not None:
            classes = self._dealt[rows][host(poses.particles)]
        found = {
            "matrix": host(poses.matrices)[best],
            "class": classes[best],
            "shift_px": host(posterior.best_shifts_px),
            "best_probability": host(posterior.best_probability),
            "significant": posterior.significant,
            "log_likelihood": host(posterior.log_evidence),
        }
        found["turned_deg"] = degrees_between(
            self._model.matrices[rows], found["matrix"], self._group
        )
        _note(notes, found)
        weights = host(
            hpcsim.matmul(posterior.weights, upload(np.ones((posterior.weights.shape[1], 1))))
        )
        self._members[lane, half] += np.bincount(classes, weights[:, 0], self._members.shape[2])
        return poses.classes if self._dealt is None else upload(classes, np.int32)

    def _note_shells(
        self, lane: int, half: int, group: int, number: int, inverse: Array, sums: Array
    ) -> None:
        """Of batch `number`. `inverse` is 1 / σ², and `sums` are the tallies, by shell."""
        reached = self._images.sizes(number)
        powers, squares, cross, energies = sums.sum(1, dtype=float)
        # A group on another grid may reach only a part of its last shells.
        self._residuals[lane, half, group] += (squares - 2 * cross + energies) / reached.clip(1)
        self._powers[lane, half] += powers / self._sizes
        used = (np.arange(len(inverse)) > 0) & (inverse > 0)
        sizes = used * reached
        spread = sizes @ np.log(np.where(inverse > 0, inverse, 1) / (2 * np.pi))
        squares, cross, energies = np.einsum("tps,s->tp", sums[1:], used * inverse)
        found = {
            "power": squares,
            "reals": 2 * sizes.sum(),
            "energy": energies,
            "cross": cross,
            "log_likelihood": spread - squares / 2,
        }
        _note(self._found[number], found)


def _note(notes: Array, found: dict[str, Array]) -> None:
    """Add to these entries of `PARTICLE`."""
    for name, values in found.items():
        notes[name] += values
