"""One optics group's images as Fourier terms of the common grid, free of the group's own optics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.formats.particles import Optics
from hpcsim_cryoem.imaging.circle import EDGE_PX, cut_circles
from hpcsim_cryoem.imaging.optics import even_phase, fill_ctf, odd_phase, relative_mtf
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.imaging.resampling import PADDING, Resampler
from hpcsim_cryoem.imaging.terms import Terms, terms_of


@dataclass(frozen=True)
class Spectra:
    """Device arrays (particles, terms), for reading only: two of them may be the same array.

    All are 0 at the terms that lie beyond the group's own Nyquist frequency.
    """

    values: hpcsim.Array
    """Of the centred image: `ctf` times the map's slice, and noise."""
    masked: hpcsim.Array
    """The same within a soft circle, outside which the image is its background's mean."""
    ctf: hpcsim.Array
    """Squared, for premultiplied images."""
    gain: hpcsim.Array
    """Back-projection adds gain · values to the data, and gain · ctf to the weights."""


class GroupOptics:
    """The tables that bring the group `optics`, one of `groups`, onto `terms` at `pixel_A`.

    With `own_terms` nothing is interpolated: the terms are those of the group's own images, which
    lie on the common grid where `frequencies` says.
    """

    def __init__(
        self,
        optics: Optics,
        groups: Sequence[Optics],
        terms: Terms,
        pixel_A: float,
        xp: hpcsim.Array,
        *,
        phase_flipped: bool = False,
        intact_first_peak: bool = False,
        own_terms: bool = False,
    ) -> None:
        self._optics, self._box, self._pixel_A, self._xp = optics, terms.box, pixel_A, xp
        self._options = (
            phase_flipped or optics.phase_flipped,
            intact_first_peak,
            optics.premultiplied,
        )
        places = _own_places(optics, terms, pixel_A) if own_terms else terms.frequencies
        self.frequencies = xp.asarray(places, np.float32)
        self._shells, q = _shells(places), places.astype(float) / (terms.box * pixel_A)
        k = np.linalg.solve(optics.magnification, q)
        waves = k * optics.box * optics.pixel_A
        in_shells = _shells(waves) <= optics.box // 2
        reached = in_shells & (np.abs(waves).max(0) < optics.box / 2 - 1e-3)
        self.sizes = np.bincount(self._shells, reached)
        """By shell, how many of its terms the group reaches."""
        # A plain sum over finer pixels is larger by their number.
        gains = reached * (optics.pixel_A / pixel_A) ** 2 / relative_mtf(optics, groups, k)
        self._resample = Resampler(
            optics.box, waves * reached, gains * np.exp(-1j * odd_phase(optics, q)), xp
        )
        self._q, self._even, self._reached = (
            xp.asarray(each, np.float32) for each in (q, even_phase(optics, q), reached)
        )

    @property
    def bytes_a_particle(self) -> int:
        """Of the largest array on the way."""
        side = self._optics.box * (1 if self._resample.on_grid else PADDING)
        return 4 * max(side, self._box) ** 2

    def count(self, shell: int) -> int:
        """Of the terms up to this shell of the common grid."""
        return int(np.searchsorted(self._shells, shell, "right"))

    def ctf(self, coefficients: hpcsim.Array, terms: int) -> hpcsim.Array:
        """From device rows of `ctf_coefficients`."""
        ctf = self._xp.empty((len(coefficients), terms), np.float32)
        fill_ctf(ctf.shape, ctf, coefficients, self._q, self._even, self._reached, *self._options)
        return ctf

    def spectra(
        self,
        images: hpcsim.Array,
        coefficients: hpcsim.Array | None,
        origins_px: npt.ArrayLike,
        factors: npt.ArrayLike,
        mask_radius_px: float | None,
        terms: int,
    ) -> Spectra:
        """Lengths are in pixels of the common grid. Without `coefficients` the CTF is 1."""
        xp, optics, rows = self._xp, self._optics, len(images)
        own_pixels = self._pixel_A / optics.pixel_A
        host = np.empty((rows, 3), np.float32)
        host[:, :2], host[:, 2] = np.multiply(origins_px, own_pixels / optics.box), factors
        moves = xp.asarray(host)
        values = masked = self._resample(images, moves, terms)
        if mask_radius_px is not None:
            radius, edge = float(mask_radius_px * own_pixels), EDGE_PX * own_pixels
            inside, background = cut_circles(images, moves, radius, edge, xp)
            masked = self._resample(inside, moves, terms)
            masked[:, 0] += background * moves[:, 2] * self._box**2
        if coefficients is None:
            ctf = gain = self._ones(rows, terms)
        else:
            ctf = self.ctf(coefficients, terms)
            gain = self._ones(rows, terms) if optics.premultiplied else ctf
        return Spectra(values, masked, ctf, gain)

    def _ones(self, rows: int, terms: int) -> hpcsim.Array:
        return self._xp.tile(self._reached[:terms], (rows, 1))


def _shells(waves: npt.NDArray[np.floating]) -> npt.NDArray[np.int32]:
    return np.rint(np.hypot(*waves)).astype(np.int32)


def _own_places(optics: Optics, terms: Terms, pixel_A: float) -> Reals:
    """Shell by shell, as far as the common grid goes."""
    widths = terms.box * pixel_A / (optics.box * optics.pixel_A)
    places = widths * np.asarray(optics.magnification, float) @ terms_of(optics.box).frequencies
    shells = _shells(places)
    return places.take(np.argsort(shells, kind="stable")[: (shells <= terms.last_shell).sum()], 1)
