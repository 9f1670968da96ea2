"""One pass over the particles: search, and sum what the next model is made from."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.alignment.scores import pieces, reals, shift_phases
from hpcsim_cryoem.alignment.search import Batch, Posterior, Search
from hpcsim_cryoem.imaging.images import Images
from hpcsim_cryoem.imaging.lattice import Steps
from hpcsim_cryoem.imaging.slices import interpolate, place
from hpcsim_cryoem.imaging.spectra import Spectra
from hpcsim_cryoem.reconstruction.sums import Sums
from hpcsim_cryoem.refinement.model import Model

PARTICLE = np.dtype(
    [
        ("seen", float),
        ("matrix", float, (3, 3)),
        ("shift_px", float, 2),
        ("class", float),
        ("best_probability", float),
        ("significant", float),
        ("log_likelihood", float),
        ("power", float),
        ("reals", float),
        ("cross", float),
        ("energy", float),
    ]
)
"""`shift_px` adds to the origin. `cross` and `energy` are those of `scores`, as expected.
`power` is Σ |X|² / σ², a sum of so many `reals`."""


@dataclass(frozen=True)
class Totals:
    """Over all ranks. The first axis of all but `particles` is the half set."""

    sums: list[Sums]
    particles: Array
    residuals: Array
    """By optics group and shell, the sum over particles of a term's mean squared residual."""
    powers: Array
    """By shell, the sum over particles of a term's mean CTF² / σ²."""
    members: Array
    """By class."""


@hpcsim.range_kernel(by_bands=True)
def _compare(
    at: Any,
    residuals: Array,
    energies: Array,
    values: Array,
    steps: Steps,
    k: Array,
    images: Array,
    ctf: Array,
    phases: Array,
    particles: Array,
    classes: Array,
    matrices: Array,
) -> None:
    """`phases` has each pose's, summed over the shifts by weight. Its first term is the weight."""
    pose, term = at
    particle, point = particles[pose], place(matrices, pose, k[0, term], k[1, term], steps)
    expected = ctf[particle, term] * interpolate(values, classes[pose], point, steps)
    energy = phases[pose, 0].real * (expected.real**2 + expected.imag**2)
    cross = ((images[particle, term] * phases[pose, term]).conjugate() * expected).real
    residuals[particle, term] += energy - 2 * cross
    energies[particle, term] += energy


@hpcsim.range_kernel
def _weigh(
    at: Any,
    data: Array,
    weights: Array,
    images: Array,
    ctf: Array,
    gain: Array,
    phases: Array,
    particles: Array,
) -> None:
    pose, term = at
    particle = particles[pose]
    data[pose, term] = gain[particle, term] * images[particle, term] * phases[pose, term]
    weights[pose, term] = gain[particle, term] * ctf[particle, term] * phases[pose, 0].real


class Expectation:
    """Slices are summed up to `shell`. `dealt` gives each particle a class to be summed into, in
    place of those that the search finds. `lots` are those of `Batch`."""

    def __init__(
        self,
        images: Images,
        model: Model,
        half: Array,
        searches: Sequence[Search],
        mask_radius_px: float,
        shell: int,
        lots: Array,
        dealt: Array | None,
    ) -> None:
        self._images, self._model, self._half, self._searches = images, model, half, searches
        self._mask_radius_px, self._lots, self._dealt = mask_radius_px, lots, dealt
        xp, terms = hpcsim.default_context().xp, images.terms
        halves, classes, *shape = model.maps.shape
        pad = searches[0].spectrum.lattice.pad
        self._new_sums = functools.partial(Sums, classes, terms.box, len(shape), shell, pad)
        self._sums: list[dict[int, Sums]] = [{} for _ in range(images.feed.lanes)]
        self._frequencies = xp.asarray(terms.frequencies[:, : terms.count(shell)].copy())
        self._phases = [shift_phases(s.shifts_px, self._frequencies, terms.box) for s in searches]
        self._sizes = np.bincount(terms.shell)
        in_shell = terms.shell[:, None] == np.arange(len(self._sizes))
        self._shell_means = xp.asarray((in_shell / self._sizes).astype(np.float32))
        self._particles = np.zeros(len(half), PARTICLE)
        lanes = len(self._sums)
        self._residuals = np.zeros((lanes, *model.noise.shape))
        self._powers = np.zeros((lanes, halves, len(self._sizes)))
        self._members = np.zeros((lanes, halves, classes))

    def run(self, batches: Sequence[int] | None = None) -> Totals:
        """Collective."""
        context = hpcsim.default_context()
        self._images.feed.run(self._work, batches)
        sums = []
        for half in range(len(self._searches)):
            parts = [lane.pop(half) for lane in self._sums if half in lane] or [self._new_sums()]
            while len(parts) > 1:
                parts[0].add(parts.pop())
            parts[0].reduce(context)
            sums += parts
        small = [each.sum(0) for each in (self._residuals, self._powers, self._members)]
        for each in (self._particles.view(float), *small):
            context.sum(each)
        return Totals(sums, self._particles, *small)

    def _work(self, lane: int, number: int, raw: Array) -> None:
        xp, model, images = hpcsim.default_context().xp, self._model, self._images
        rows = images.rows[number]
        half, group = self._half[rows[0]], images.particles.group[rows[0]]
        spectra = images.spectra(
            number,
            raw,
            model.origins_px[rows],
            mask_radius_px=self._mask_radius_px,
            factors=1 / model.norms[rows],
        )
        noise = model.noise[half, group]
        inverse = np.divide(1, noise, out=np.zeros_like(noise), where=noise > 0)
        scales = _upload(model.scales[half, images.particles.scale_group[rows], None])
        weights = _upload(inverse[images.terms.shell])
        scaled = Spectra(
            values=spectra.values,
            masked=spectra.masked,
            ctf=spectra.ctf * scales,
            gain=spectra.gain * scales * weights,
        )
        weighted = scaled.ctf * weights
        weighted[:, 0] = 0  # An image's mean depends on how it was normalised.
        batch = Batch(
            weighted * spectra.masked,
            weighted * scaled.ctf,
            *(_upload(each[rows]) for each in (model.matrices, model.origins_px, self._lots)),
        )
        squares = spectra.masked.real**2 + spectra.masked.imag**2
        residuals, energies = squares.copy(), xp.zeros_like(squares)
        if half not in self._sums[lane]:
            self._sums[lane][half] = self._new_sums()
        for part in pieces(len(rows), self._searches[half].particle_bytes):
            posterior = self._searches[half].posterior(batch[part])
            own = Spectra(**{name: each[part] for name, each in vars(scaled).items()})
            self._absorb(lane, half, rows[part], posterior, own, residuals[part], energies[part])
        self._note_shells(
            lane, half, group, rows, inverse, squares, residuals, energies, batch.power
        )

    def _absorb(
        self,
        lane: int,
        half: int,
        rows: Array,
        posterior: Posterior,
        spectra: Spectra,
        residuals: Array,
        energies: Array,
    ) -> None:
        context, spectrum = hpcsim.default_context(), self._searches[half].spectrum
        xp, poses, table = context.xp, posterior.poses, self._phases[half]
        classes = poses.classes
        if self._dealt is not None:
            classes = xp.asarray(self._dealt[rows], np.int32)[poses.particles]
        for part in pieces(len(poses), 2 * table[0].nbytes):
            some = poses[part]
            phases = hpcsim.matmul(posterior.weights[part], reals(table)).view(np.complex64)
            if some.centres_px is not None:
                phases *= shift_phases(some.centres_px, self._frequencies, spectrum.terms.box)
            _compare(
                (len(some), spectrum.terms.count(spectrum.lattice.shell)),
                *(residuals, energies, spectrum.values, spectrum.steps, self._frequencies),
                *(spectra.masked, spectra.ctf, phases, some.particles, some.classes, some.matrices),
            )
            data, weights = xp.empty_like(phases), xp.empty(phases.shape, np.float32)
            optics = spectra.values, spectra.ctf, spectra.gain
            _weigh(data.shape, data, weights, *optics, phases, some.particles)
            self._sums[lane][half].insert(some.matrices, classes[part], data, weights)
        found = {
            "matrix": poses.matrices[posterior.best],
            "class": classes[posterior.best],
            "shift_px": posterior.best_shifts_px,
            "best_probability": posterior.best_probability,
            "significant": posterior.significant,
            "log_likelihood": posterior.log_evidence,
        }
        for name, values in found.items():
            self._particles[name][rows] = context.to_host(values)
        members = context.to_host(classes), context.to_host(posterior.weights.sum(1))
        self._members[lane, half] += np.bincount(*members, self._members.shape[2])

    def _note_shells(
        self, lane: int, half: int, group: int, rows: Array, inverse: Array, *terms: Array
    ) -> None:
        """`inverse` is 1 / σ² by shell."""
        context, noted = hpcsim.default_context(), self._particles
        squares, residuals, energies, powers = (
            context.to_host(hpcsim.matmul(each, self._shell_means)).astype(float) for each in terms
        )
        self._residuals[lane, half, group] += residuals.sum(0)
        self._powers[lane, half] += powers.sum(0)
        sizes = self._sizes * (np.arange(len(inverse)) > 0) * (inverse > 0)
        weights = sizes * inverse
        spread = sizes @ np.log(np.where(inverse > 0, inverse, 1) / (2 * np.pi))
        noted["seen"][rows] = 1
        noted["power"][rows], noted["reals"][rows] = squares @ weights, 2 * sizes.sum()
        noted["energy"][rows] = energies @ weights
        noted["cross"][rows] = (squares + energies - residuals) @ weights / 2
        noted["log_likelihood"][rows] += spread - squares @ weights / 2


def _upload(values: Array) -> Array:
    return hpcsim.default_context().xp.asarray(np.ascontiguousarray(values, np.float32))
