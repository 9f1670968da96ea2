"""A batch of particles, weighted by its noise, and what its posterior adds to the sums."""

from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.alignment.scores import Shifts, phase, pieces, reals, squared
from hpcsim_cryoem.alignment.search import Posterior
from hpcsim_cryoem.imaging.lattice import Steps
from hpcsim_cryoem.imaging.slices import Spectrum, interpolate, place
from hpcsim_cryoem.imaging.spectra import Spectra
from hpcsim_cryoem.reconstruction.sums import Sums

_STRANDS = 8


@hpcsim.range_kernel
def _weigh(
    at: Any, data: Array, tallies: Array, masked: Array, ctf: Array, scales: Array, inverse: Array
) -> None:
    particle, term = at
    transfer = scales[particle] * ctf[at]
    # An image's mean depends on how it was normalised.
    weighted = transfer * inverse[term] if term else 0
    data[at] = weighted * masked[at]
    for number, value in enumerate((weighted * transfer, squared(masked[at]), 0, 0)):
        tallies[number, particle, term] = value


@hpcsim.range_kernel(by_bands=True)
def _absorb(
    at: Any,
    data: Array,
    weights: Array,
    tallies: Array,
    first: int,
    images: Array,
    masked: Array,
    ctf: Array,
    gain: Array,
    scales: Array,
    inverse: Array,
    phases: Array,
    particles: Array,
    classes: Array,
    matrices: Array,
    centres_px: Array,
    values: Array,
    steps: Steps,
    k: Array,
    sliced: int,
    box: int,
) -> None:
    """`phases` has each pose's, summed over the shifts by weight, so its first term is the weight.

    The references reach only the first `sliced` terms.
    """
    pose, term = at
    particle, weight, centring = first + particles[pose], phases[pose, 0].real, phases[at]
    if centres_px[pose, 0] != 0 or centres_px[pose, 1] != 0:
        centring *= phase(centres_px, pose, k, term, box)
    transfer = scales[particle] * ctf[particle, term]
    factor = scales[particle] * gain[particle, term] * inverse[term]
    data[at] = factor * images[particle, term] * centring
    weights[at] = factor * transfer * weight
    if term < sliced:
        point = place(matrices, pose, k[0, term], k[1, term], steps)
        expected = transfer * interpolate(values, classes[pose], point, steps)
        tallies[2, particle, term] += (
            (masked[particle, term] * centring).conjugate() * expected
        ).real
        tallies[3, particle, term] += weight * squared(expected)


@hpcsim.range_kernel
def _sum_shells(at: Any, sums: Array, tallies: Array, starts: Array) -> None:
    """Each of `_STRANDS` indices takes every so many terms of a shell, so that reads are dense."""
    particle, column = at
    shell, totals = column // _STRANDS, (0.0, 0.0, 0.0, 0.0)
    first = starts[shell] + column % _STRANDS
    for turn in range((starts[shell + 1] - first + _STRANDS - 1) // _STRANDS):
        term = first + _STRANDS * turn
        totals = tuple(total + tallies[n, particle, term] for n, total in enumerate(totals))
    for number, total in enumerate(totals):
        sums[number, particle, shell] += total


class Weighted:
    """`scales` is each particle's signal, and `inverse` each term's 1 / σ², on the device."""

    def __init__(self, spectra: Spectra, scales: Array, inverse: Array) -> None:
        xp, shape = hpcsim.default_context().xp, spectra.ctf.shape
        self._spectra, self._factors = spectra, (scales, inverse)
        self.data, self.tallies = xp.empty(shape, np.complex64), xp.empty((4, *shape), np.float32)
        """By particle and term: C² / σ², |X|², and the expected Re conj(X) C P and |C P|²."""
        self.power = self.tallies[0]
        _weigh(shape, self.data, self.tallies, spectra.masked, spectra.ctf, scales, inverse)

    def absorb(
        self,
        rows: slice,
        posterior: Posterior,
        classes: Array,
        spectrum: Spectrum,
        shifts: Shifts,
        sums: Sums,
    ) -> None:
        """Add the posterior of these rows to `tallies`, and to the `classes` of `sums`."""
        xp, spectra = hpcsim.default_context().xp, self._spectra
        for part in pieces(len(posterior.poses), 16 * shifts.length):
            poses = posterior.poses[part]
            phases = hpcsim.matmul(posterior.weights[part], reals(shifts.phases)).view(np.complex64)
            shape = len(poses), shifts.count
            data, weights = xp.empty(shape, np.complex64), xp.empty(shape, np.float32)
            _absorb(
                *(shape, data, weights, self.tallies, rows.start, spectra.values, spectra.masked),
                *(spectra.ctf, spectra.gain, *self._factors, phases, poses.particles),
                *(poses.classes, poses.matrices, poses.centres_px, spectrum.values, spectrum.steps),
                *(shifts.frequencies, spectrum.terms.count(spectrum.lattice.shell)),
                spectrum.terms.box,
            )
            sums.insert(poses.matrices, classes[part], data, weights)

    def by_shell(self, starts: Array) -> Array:
        """On the host: `tallies`, summed over the terms from each of `starts` to the next."""
        context, count, shells = hpcsim.default_context(), len(self.data), len(starts) - 1
        sums = context.xp.zeros((4, count, shells), np.float32)
        _sum_shells((count, _STRANDS * shells), sums, self.tallies, starts)
        return context.to_host(sums)
