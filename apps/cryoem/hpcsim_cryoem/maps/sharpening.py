"""Restore a map's amplitudes, as far as its FSC supports (Rosenthal and Henderson 2003)."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.maps.filters import by_radius, low_pass_factor
from hpcsim_cryoem.maps.shells import shell_means, transform, transform_back
from hpcsim_cryoem.maps.spectra import last_shell_above

GREATEST_GAIN = 1e12


@dataclass(frozen=True)
class Line:
    """Through a Guinier plot: ln amplitude against 1 / resolution², in 1/Å²."""

    slope: float
    intercept: float
    r_squared: float

    @property
    def b_factor_A2(self) -> float:
        """Amplitudes times exp(-B / 4 resolution²) make the line level."""
        return 4 * self.slope


class Restoration:
    """A map's spectrum, which each step changes in place."""

    def __init__(self, values: hpcsim.Array, pixel_A: float) -> None:
        self._spectrum, self._box = transform(values), len(values)
        self._width_A = self._box * pixel_A
        self.frequencies = np.arange(self._box // 2 + 1) / self._width_A
        """Of the shells, in 1/Å."""

    def log_amplitudes(self) -> Reals:
        """Of each shell's mean, on RELION's scale (the DFT over the voxels). -inf if empty."""
        with np.errstate(divide="ignore"):
            return np.log(shell_means(self._spectrum, self._spectrum).amplitude / self._box**3)

    def divide_by_mtf(self, frequencies: Reals, mtf: Reals) -> None:
        """The detector's transfer, at rising frequencies in 1/Å."""
        self._spectrum *= by_radius(
            lambda radius: 1 / np.interp(radius / self._width_A, frequencies, mtf), self._box, 3
        )

    def weigh(self, half_map_fsc: Reals) -> None:
        """By the expected correlation with the truth, and by 0 from where the FSC first ends."""
        kept = half_map_fsc[: last_shell_above(half_map_fsc, 1e-4) + 1]
        weights = np.append(np.sqrt(2 * kept / (1 + kept)), 0)
        self._spectrum *= by_radius(
            lambda radius: weights.take(np.rint(radius).astype(int), mode="clip"), self._box, 3
        )

    def fit(self, shells: npt.NDArray[np.bool_]) -> Line:
        x, y = self.frequencies[shells] ** 2, self.log_amplitudes()[shells]
        slope, intercept = np.polyfit(x, y, 1)
        return Line(float(slope), float(intercept), float(slope**2 * x.var() / (y.var() or 1)))

    def sharpen(self, b_factor_A2: float, low_pass_shell: int | None) -> None:
        """A negative B sharpens. Any B also removes the corners beyond Nyquist."""
        last = np.flatnonzero(np.isfinite(self.log_amplitudes())).max(initial=0)

        def factor(radius: Reals) -> Reals:
            kept = np.ones_like(radius)
            if low_pass_shell is not None:
                kept = low_pass_factor(radius, low_pass_shell)
            if b_factor_A2:
                kept *= radius <= min(last + 0.5, self._box / 2)
            exponent = -b_factor_A2 / 4 * (radius / self._width_A) ** 2 * (kept > 0)
            if exponent.max() > np.log(GREATEST_GAIN):
                raise hpcsim.InputError(
                    f"a B-factor of {b_factor_A2:.0f} Å² would raise the finest detail more than "
                    f"{GREATEST_GAIN:.0e}-fold: give a smaller --adhoc_bfac, or a --low_pass"
                )
            return kept * np.exp(exponent)

        self._spectrum *= by_radius(factor, self._box, 3)

    def map(self) -> hpcsim.Array:
        return transform_back(self._spectrum)
