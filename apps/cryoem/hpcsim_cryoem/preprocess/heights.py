"""Each particle's own defocus, from how its image matches the map's slice under other CTFs.

A half map holds the particle's own noise, which would vote for the CTF that it came with. That
share is taken out. By shell, it is what images match better in their own half than in the other.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.formats.mrc import Singles
from hpcsim_cryoem.imaging.images import Images
from hpcsim_cryoem.imaging.optics import ctf_coefficients, even_phase, wavelength_A
from hpcsim_cryoem.imaging.poses import Reals, matrices_of
from hpcsim_cryoem.imaging.slices import Spectrum

TRIALS = 81

_SURE = 3
"""Standard deviations by which the last shell that is used must match."""


@dataclass(frozen=True)
class _Batch:
    """Device arrays (particles, terms), but for the last two, which are the host's by term."""

    values: Array
    slices: list[Array]
    """Of the particles' own half, and then of the other."""
    phase: Array
    envelope: Array
    shell: npt.NDArray[np.intp]
    focus: Reals


class Matching:
    """`maps` are one for all, or one for each of the sets `half`, which the batches keep apart."""

    def __init__(
        self, images: Images, maps: Sequence[Singles], half: npt.NDArray[np.int32], shell: int
    ) -> None:
        self._images, self._half, self.shell = images, half, shell
        xp = hpcsim.default_context().xp
        self._spectra = [Spectrum(xp.asarray(each[None]), shell) for each in maps]

    def _batch(self, n: int, raw: Array, halves: int) -> _Batch:
        xp, images, rows = hpcsim.default_context().xp, self._images, self._images.rows[n]
        particles, frequencies = images.particles, images.frequencies(n)
        assert particles.ctf is not None
        assert particles.angles_deg is not None
        origins = particles.origins_A[rows] / images.pixel_A
        values = images.spectra(n, raw, origins, shell=self.shell).values
        poses = xp.asarray(matrices_of(particles.angles_deg[rows]), np.float32)
        spectra = self._spectra[:: 1 if self._half[rows[0]] == 1 else -1][:halves]
        slices = [each.project(poses, None, values.shape[1], frequencies) for each in spectra]
        waves = hpcsim.default_context().to_host(frequencies)[:, : values.shape[1]].astype(float)
        x, y = q = waves / (images.box * images.pixel_A)
        optics = particles.optics[particles.group[rows[0]]]
        factors = xp.asarray(ctf_coefficients(particles.ctf[rows], optics.voltage_kV), np.float32)
        terms = np.stack(
            [x * x, x * y, y * y, np.ones_like(x), even_phase(optics, q), x * x + y * y]
        )
        on_device = xp.asarray(terms, np.float32)
        return _Batch(
            values,
            slices,
            hpcsim.matmul(factors[:, :4], on_device[:4]) + on_device[4],
            factors[:, 5:] * xp.exp(factors[:, 4:5] * on_device[5]),
            np.minimum(np.rint(np.hypot(*waves)).astype(np.intp), self.shell),
            np.pi * wavelength_A(optics.voltage_kV) * terms[5],
        )

    def calibrate(self, first_shell: int) -> None:
        """Collective. By optics group and shell: the map's scale, the noise, and the own share.

        It also lowers `shell` to the last in which images and map match.
        """
        images, context = self._images, hpcsim.default_context()
        sums = np.zeros((images.feed.lanes, 6, len(images.particles.optics), self.shell + 1))

        def work(lane: int, n: int, raw: Array) -> None:
            own, batch = hpcsim.default_context(), self._batch(n, raw, 2)
            ctf, power = own.xp.sin(batch.phase) * batch.envelope, abs(batch.values) ** 2
            matches = [ctf * (batch.values * each.conj()).real for each in batch.slices]
            parts = (
                power,
                ctf**2 * power,
                ctf**2 * abs(batch.slices[0]) ** 2,
                matches[0],
                matches[-1],
            )
            totals = [np.full(len(batch.shell), len(raw)), *(own.to_host(x.sum(0)) for x in parts)]
            group = images.particles.group[images.rows[n][0]]
            sums[lane, :, group] += [np.bincount(batch.shell, x, self.shell + 1) for x in totals]

        images.run(work)
        total = sums.sum(0)
        context.sum(total)
        count, power, seen, model, own, other = total
        self._noise = power / np.maximum(count, 1) + 1e-30
        self._share = np.maximum((own - other).sum(0), 0) / (seen.sum(0) + 1e-30)
        # Few particles leave a shell's scale uncertain, so all groups share it but for a factor.
        weights = 1 / self._noise
        match, size = (weights * other).sum(0), (weights * model).sum(0) + 1e-30
        used = np.arange(self.shell + 1) >= first_shell
        if not (sure := used & (match * np.sqrt(2 / size) > _SURE)).any():
            raise hpcsim.InputError(
                f"the images of {images.particles.path} do not match the map's projections: are "
                "the poses those of this map, and is protein white in both?"
            )
        self.shell = int(np.flatnonzero(sure)[-1])
        scale = used * np.maximum(match, 0) / size
        factors = (weights * scale * other).sum(1) / ((weights * scale**2 * model).sum(1) + 1e-30)
        self._scale = np.outer(np.maximum(factors, 0), scale)

    def likelihoods(self, offsets_A: Reals) -> Singles:
        """Collective. For each particle, their logarithms with these added to its defocus."""
        images, context = self._images, hpcsim.default_context()
        found = np.zeros((len(images.particles), len(offsets_A)), np.float32)

        def work(lane: int, n: int, raw: Array) -> None:
            own, batch, rows = hpcsim.default_context(), self._batch(n, raw, 1), images.rows[n]
            xp, group = own.xp, images.particles.group[rows[0]]
            by_shell = np.stack([self._share, self._scale[group], 1 / self._noise[group]])
            share, scale, weight, focus = xp.asarray(
                np.vstack([by_shell[:, batch.shell], batch.focus]), np.float32, order="C"
            )
            others = batch.slices[0] - share * batch.envelope * xp.sin(batch.phase) * batch.values
            model = scale * batch.envelope * others
            match, size = 2 * weight * (batch.values * model.conj()).real, weight * abs(model) ** 2
            scores = xp.empty((len(rows), len(offsets_A)), np.float32)
            trials = xp.asarray(offsets_A, np.float32)
            _try_defoci(scores.shape, scores, match, size, batch.phase, focus, trials)
            found[rows] = own.to_host(scores)

        images.run(work)
        context.sum(found)
        return found


@hpcsim.range_kernel
def _try_defoci(
    at: Any, scores: Array, match: Array, size: Array, phase: Array, focus: Array, offsets: Array
) -> None:
    row, trial = at
    total = 0.0
    for term in range(match.shape[1]):
        ctf = math.sin(phase[row, term] + focus[term] * offsets[trial])
        total += ctf * (match[row, term] - ctf * size[row, term])
    scores[row, trial] = total
