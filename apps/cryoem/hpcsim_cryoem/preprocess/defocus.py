"""Defocus, astigmatism and phase shift from Thon rings.

The logarithm of the power, less a smooth background along each radius, is matched with -cos 2χ. The
model passes through the same subtraction, which therefore shifts no ring. The device searches all
defoci and astigmatisms, and Gauss-Newton steps on the polar cells finish the best.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.formats.optics import Optics
from hpcsim_cryoem.imaging.optics import even_phase, wavelength_A
from hpcsim_cryoem.preprocess.micrograph import BLANK, NOT_FINITE
from hpcsim_cryoem.preprocess.thon import (
    ANGLES,
    SECTORS,
    amplitude_spectrum,
    polar_power,
    spectrum_pixel,
)

Reals = npt.NDArray[np.floating[Any]]

FEWEST_RADII = 6
LEAST_SIGNIFICANCE = 7
"""In standard deviations. The best of all fits to pure noise stays below it."""

_BACKGROUND = 0.012
"""The width of the smoothing that gives it, in 1/Å."""
_SEARCHED_A = 5
"""Finer rings often lack, or lie under that of ice. They only serve the last steps."""
_STEP = 0.5
"""Between the searched defoci: radians of 2χ at the last radius."""
_MOST_DEFOCI, _MOST_ASTIGMATISMS = 4000, 16
"""Of steps in the mean, and from no astigmatism to the most."""
_TURNS = np.stack([np.ones(SECTORS), np.cos(2 * ANGLES), np.sin(2 * ANGLES)])


@dataclass(frozen=True)
class Search:
    coarsest_A: float = 30
    finest_A: float = 3
    least_defocus_A: float = 3000
    most_defocus_A: float = 70_000
    most_astigmatism_A: float = 5000
    """U - V."""
    phases_deg: tuple[float, ...] = (0,)
    """Evenly spaced. With one, the phase shift is not fitted."""
    box: int = 512


@dataclass(frozen=True)
class Fit:
    u_A: float
    v_A: float
    angle_deg: float
    phase_deg: float
    correlation: float
    """Of the rings and their model, over the searched cells."""
    significance: float
    """The match, in standard deviations of the noise."""

    @property
    def mean_A(self) -> float:
        return (self.u_A + self.v_A) / 2

    @property
    def parameters(self) -> Reals:
        """As `Rings` takes them."""
        half, twice = (self.u_A - self.v_A) / 2, 2 * math.radians(self.angle_deg)
        shift = math.radians(self.phase_deg)
        return np.array([self.mean_A, half * math.cos(twice), half * math.sin(twice), shift])


def smoother(count: int, width: float, degree: int) -> Reals:
    """Rows of values times this are their local polynomial fits, in a Gaussian window."""
    apart = (np.arange(count) - np.arange(count)[:, None]) / width
    powers = apart[:, None] ** np.arange(degree + 1)[:, None]
    weighted = powers * np.exp(-(apart[:, None] ** 2) / 2)
    fits = np.linalg.solve(weighted @ powers.transpose(0, 2, 1), weighted)[:, 0].T
    return np.where(abs(fits) > 1e-7, fits, 0).astype(np.float32)


class Rings:
    """The model on the polar cells of one kind of spectrum, from the first fitted radius on.

    Its parameters are the mean defocus, the factors of cos 2θ and sin 2θ, and the phase shift.
    """

    def __init__(self, optics: Optics, width_A: float, radii: int, search: Search) -> None:
        self.optics, self.width_A, self.search = optics, width_A, search
        self.first = max(math.ceil(width_A / search.coarsest_A), 2)
        self.count = min(int(width_A / search.finest_A) + 1, radii) - self.first
        """Of the fitted radii."""
        if self.count < FEWEST_RADII:
            raise hpcsim.InputError(
                f"its spectrum has under {FEWEST_RADII} pixels between {search.coarsest_A:g} and "
                f"{search.finest_A:g} Å: widen that range (--ResMin and --ResMax)"
            )
        self.k = k = np.arange(self.first, radii) / width_A
        self.focus = np.pi * wavelength_A(optics.voltage_kV) * k**2
        """The phase χ for each Å of defocus."""
        self.even = even_phase(optics, np.stack([k, 0 * k]))
        width = max(_BACKGROUND * width_A, 2)
        self.background = smoother(len(k), width, 1)
        """Over all radii. The next two are over the fitted ones."""
        self._detail = np.eye(self.count, dtype=np.float32) - smoother(self.count, width, 1)
        self._mean = smoother(self.count, 1.5 * width, 0)

    def phase(self, parameters: Reals, count: int | None = None) -> Reals:
        """χ, by sector and radius."""
        own = np.outer(parameters[:3] @ _TURNS, self.focus[:count])
        return (own + (self.even[:count] + parameters[3])).astype(np.float32)

    @functools.cached_property
    def _trials(self) -> tuple[Reals, Reals, Reals, npt.NDArray[np.int32], Reals]:
        """Evenly spaced defoci, their weighted waves, and astigmatisms with each sector's steps."""
        search, focus = self.search, self.focus[: self.count]
        step = max(
            _STEP / (2 * focus[-1]),
            (search.most_defocus_A + search.most_astigmatism_A) / _MOST_DEFOCI,
        )
        reach = search.most_astigmatism_A / 2
        rungs = min(math.ceil(reach / (2 * step)), _MOST_ASTIGMATISMS)
        pairs = np.indices((2 * rungs + 1,) * 2).reshape(2, -1).T - rungs
        pairs = pairs[np.hypot(*pairs.T) <= rungs] * (reach / max(rungs, 1))
        spare = math.ceil(reach / step)
        means = math.ceil((search.most_defocus_A - search.least_defocus_A) / step) + 1
        defoci = search.least_defocus_A + step * np.arange(-spare, means + spare)
        twice = 2 * (np.outer(defoci, focus) + self.even[: self.count])
        # Rings that the pixels cannot resolve have faded, and would alias.
        visible = np.exp(-((np.gradient(twice, axis=1) / 2.5) ** 2))
        waves = np.stack([-np.cos(twice), np.sin(twice)]) * np.where(visible > 1e-6, visible, 0)
        waves = waves.astype(np.float32) @ self._detail
        waves /= np.sqrt((waves**2).sum(-1, keepdims=True).mean(0)) + 1e-6
        steps = spare + np.rint(pairs @ _TURNS[1:] / step).astype(np.int32)
        # Without clear rings, a round fit is likelier than one that follows the noise.
        odds = (1 - 0.1 * (pairs**2).sum(1) / max(reach, 1) ** 2).astype(np.float32)
        return defoci[spare : spare + means], waves.reshape(-1, self.count).T, pairs, steps, odds

    @functools.cached_property
    def _rough(self) -> "Rings":
        finest_A = max(self.search.finest_A, min(_SEARCHED_A, self.search.coarsest_A / 4))
        search = replace(self.search, finest_A=finest_A)
        return Rings(self.optics, self.width_A, self.first + len(self.k), search)

    def _observed(self, power: Reals) -> tuple[Reals, Reals]:
        """The rings, and their spread by radius."""
        rings = np.log(power[:, self.first : self.first + self.count]) @ self._detail
        spread = np.sqrt((rings**2).mean(0) @ self._mean) + 1e-6
        # Crystals of ice or gold put spots on the rings.
        return np.clip(rings, -4 * spread, 4 * spread), spread

    def fit(self, power: Reals) -> Fit:
        """From `polar_power`."""
        rough = self._rough
        rings, spread = rough._observed(power)
        parameters = rough._polish(rings, rough._best_trial(even := rings / spread))
        parameters = self._polish(self._observed(power)[0], parameters)
        model = -np.cos(2 * rough.phase(parameters, rough.count)) @ rough._detail
        mean, along, across, shift = parameters.tolist()
        half = math.hypot(along, across)
        return Fit(
            mean + half,
            mean - half,
            math.degrees(math.atan2(across, along)) / 2 % 180,
            math.degrees(shift),
            float((even * model).sum() / math.sqrt((even**2).sum() * (model**2).sum() + 1e-30)),
            rough._significance(even, model),
        )

    def _best_trial(self, rings: Reals) -> Reals:
        context, (means, waves, pairs, steps, odds) = hpcsim.default_context(), self._trials
        xp, degrees = context.xp, np.array(self.search.phases_deg)
        # Half a turn more gives the same rings, but a CTF of the other sign.
        shifts = np.radians(degrees[degrees < degrees[0] + 179.9])
        table = hpcsim.matmul(xp.asarray(rings), xp.asarray(waves))
        turns = np.stack([np.cos(2 * shifts), np.sin(2 * shifts)], -1).astype(np.float32)
        scores = xp.empty((len(pairs), len(means)), np.float32)
        which = xp.empty(scores.shape, np.int32)
        _score(scores.shape, scores, which, table, *map(xp.asarray, (steps, odds, turns)))
        pair, mean = divmod(int(scores.argmax()), len(means))
        return np.array([means[mean], *pairs[pair], shifts[int(which[pair, mean])]])

    def _envelope(self, rings: Reals, model: Reals) -> Reals:
        match, size = (rings * model).sum(0) @ self._mean, (model**2).sum(0) @ self._mean
        return np.maximum(match, 0) / (size + 1e-9)

    def _polish(self, rings: Reals, start: Reals) -> Reals:
        """Weighted by the rings' strength and scatter at each radius, as they are at `start`."""
        count, search, parameters = self.count, self.search, start.copy()
        model = -np.cos(2 * self.phase(start, count)) @ self._detail
        envelope = self._envelope(rings, model)
        weights = 1 / (((rings - envelope * model) ** 2).mean(0) @ self._mean + 1e-9)
        shifts = np.radians([search.phases_deg[0], search.phases_deg[-1]])
        free = np.array([True, *[search.most_astigmatism_A > 0] * 2, shifts[0] < shifts[1]])
        scale = np.array([*[1 / self.focus[count - 1]] * 3, 1])
        lever = (self.focus[:count] * scale[0]).astype(np.float32)
        for _ in range(8):
            twice = 2 * self.phase(parameters, count)
            slope = 2 * envelope * np.sin(twice)
            by_focus, by_shift, model = (
                np.stack([slope * lever, slope, -envelope * np.cos(twice)]) @ self._detail
            )
            slopes = np.stack([*(_TURNS[..., None] * by_focus), by_shift])[free]
            weighted = (slopes * weights).reshape(len(slopes), -1)
            normal = weighted @ slopes.reshape(len(slopes), -1).T
            step = np.linalg.lstsq(normal, weighted @ (rings - model).ravel())[0]
            parameters[free] += scale[free] * step / max(1, abs(step).max() / 0.5)
            if not shifts[0] <= parameters[3] <= shifts[1]:
                parameters[3], free[3] = np.clip(parameters[3], *shifts), False
            elif abs(step).max() < 2e-3:
                break
        return parameters

    def _significance(self, rings: Reals, model: Reals) -> float:
        """The noise is how well what the fit leaves, in broad sectors, matches other defoci."""
        envelope, waves = self._envelope(rings, model), self._trials[1][:, ::8]
        left = (rings - envelope * model).reshape(8, -1, self.count).sum(1)
        noise = math.sqrt(((left @ waves) ** 2).sum(0).mean() + 1e-12)
        return float((rings * model).sum() / math.sqrt((model**2).sum() / SECTORS + 1e-12) / noise)


rings_of = functools.lru_cache(8)(Rings)


@hpcsim.range_kernel
def _score(
    at: Any, scores: Array, which: Array, table: Array, steps: Array, odds: Array, turns: Array
) -> None:
    """`table` has each sector's match with each defocus, and then with that a quarter wave on."""
    pair, mean = at
    level, ahead = 0.0, 0.0
    for sector in range(SECTORS):
        level += table[sector, mean + steps[pair, sector]]
        ahead += table[sector, mean + steps[pair, sector] + table.shape[1] // 2]
    best, best_turn = -math.inf, 0
    for turn in range(turns.shape[0]):
        score = level * turns[turn, 0] + ahead * turns[turn, 1]
        if score > best:
            best, best_turn = score, turn
    scores[pair, mean] = best * odds[pair]
    which[pair, mean] = best_turn


def measure(spectrum: Array, pixel_A: float, optics: Optics, search: Search) -> tuple[Rings, Reals]:
    """The model for an amplitude spectrum, and its polar cells."""
    power = polar_power(spectrum)
    if not np.isfinite(power).all():
        raise hpcsim.InputError(NOT_FINITE)
    plain = Optics(0, "", 1, 0, optics.voltage_kV, optics.cs_mm, optics.amplitude_contrast)
    rings = rings_of(plain, len(spectrum) * pixel_A, power.shape[1], search)
    if not np.ptp(power[:, rings.first :]) > 0:
        raise hpcsim.InputError(BLANK)
    return rings, np.maximum(power, 1e-6 * power[:, rings.first :].mean())


def spectrum_of(image: Array, pixel_A: float, search: Search) -> tuple[Array, float]:
    """A micrograph's amplitude spectrum, and that one's pixel size."""
    coarser_A = spectrum_pixel(pixel_A, search.finest_A)
    return amplitude_spectrum(image, coarser_A / pixel_A, search.box), coarser_A
