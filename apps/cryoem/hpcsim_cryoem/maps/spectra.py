"""Power and correlation by shell. Maps are on the device, and curves on the host."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.maps.shells import shell_means, squared_radii, transform, transform_back

GOLD_STANDARD = 0.143
"""The FSC of two half maps at the resolution of their sum (Rosenthal and Henderson 2003)."""


def shell_power(values: hpcsim.Array, dimensions: int | None = None) -> Reals:
    """The mean |F|² of the plain DFT, in shells 0 to box // 2."""
    spectrum = transform(values, dimensions)
    return shell_means(spectrum, spectrum, dimensions).power


def fsc(a: hpcsim.Array, b: hpcsim.Array, dimensions: int | None = None) -> Reals:
    """The Fourier shell correlation. It is 1 in shell 0, and 0 in a shell without power."""
    return _correlation(transform(a, dimensions), transform(b, dimensions), dimensions)


def _correlation(a: hpcsim.Array, b: hpcsim.Array, dimensions: int | None = None) -> Reals:
    means = shell_means(a, b, dimensions)
    norm = np.sqrt(means.power * means.other_power)
    curve = np.clip(means.product / np.where(norm > 0, norm, np.inf), -1, 1)
    curve[..., 0] = 1
    return curve


def last_shell_above(curve: npt.ArrayLike, threshold: float) -> int:
    """The shell before the first one, from 1 on, that is under `threshold`."""
    return int(np.cumprod(np.asarray(curve)[1:] >= threshold).sum())


@dataclass(frozen=True)
class MaskedCurves:
    unmasked: Reals
    masked: Reals
    randomised: Reals
    """Of the masked maps, after their phases were made random from `first_random` on."""
    first_random: int
    """One past the last shell if the unmasked curve never falls low enough."""

    @property
    def corrected(self) -> Reals:
        """Without the correlation that the mask itself adds (Chen et al. 2013)."""
        # The mask spreads true signal over the first random shells, so RELION leaves out two.
        beyond = np.arange(len(self.masked)) >= self.first_random + 2
        false = np.where(beyond, self.randomised, 0)
        return np.clip((self.masked - false) / np.maximum(1 - false, 1e-6), -1, 1)


def masked_curves(
    a: hpcsim.Array, b: hpcsim.Array, mask: hpcsim.Array, seed: int, random_below: float = 0.8
) -> MaskedCurves:
    """Phases are made random from the shell where the unmasked FSC falls under `random_below`."""
    masked, spectra = fsc(a * mask, b * mask), [transform(a), transform(b)]
    unmasked = _correlation(spectra[0], spectra[1])
    first, random = last_shell_above(unmasked, random_below) + 1, np.random.default_rng(seed)
    for half in range(2):
        spectra[half] *= _random_phases(len(a), a.ndim, first, random)
        spectra[half] = transform(transform_back(spectra[half]) * mask)
    return MaskedCurves(unmasked, masked, _correlation(spectra[0], spectra[1]), first)


def masked_fsc(a: hpcsim.Array, b: hpcsim.Array, mask: hpcsim.Array, seed: int) -> Reals:
    """The FSC within a mask, corrected by phase randomisation."""
    return masked_curves(a, b, mask, seed).corrected


def _random_phases(
    box: int, dimensions: int, first: int, random: np.random.Generator
) -> hpcsim.Array:
    """Factors of size 1 that keep a map real. They are drawn on the host, in 256ths of a turn."""
    xp, radii = hpcsim.default_context().xp, squared_radii(box, dimensions)
    steps = random.integers(256, size=radii.shape, dtype=np.uint8)
    opposite = np.ix_(*[-np.arange(box)] * (dimensions - 1))
    for x in (0,) if box % 2 else (0, box // 2):  # These planes hold both k and -k.
        steps[..., x] -= steps[..., x][opposite]
    circle = xp.asarray(np.exp(2j * np.pi * np.arange(256) / 256), np.complex64)
    return circle[xp.asarray(steps) * (radii >= first**2)]
