"""Choose how far to widen the front, and judge the error that is left."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from hpcsim_cardiac.tissue.correction.cables import Cables
from hpcsim_cardiac.tissue.correction.dispersion import Dispersion, Links, directions
from hpcsim_cardiac.tissue.correction.materials import Material, Materials, fits
from hpcsim_cardiac.tissue.correction.outcome import Correction, velocities, with_worst_error

MOST_ERROR = 0.1
"""In the velocity of a plane wave, in the worst direction."""

_WIDENINGS, _GOOD_ENOUGH = (1, 1.5, 2, 3, 4), 0.04

# The error that each further width must remove to be worth its curvature, by dimensions.
_COST_OF_WIDTH = {1: 0.01, 2: 0.01, 3: 0.02}

# Where fibres turn, a front is curved all along its way, and meets the grid at many angles. So many
# radians from node to node add this to that cost, and halve the errors that last.
_TURNING, _COST_OF_TURNING = 0.17, 0.025

# Stronger coupling slows a curved front, so the aim is higher for each time as strong: by this much
# on a way of so many front times, and by less across a larger tissue, whose fronts are flatter.
_LEADS, _SHORT_WAY = {1: 0, 2: 0.01, 3: 0.017}, 150

# Errors that average out still slow a wave, by this share of their scatter, on jittered meshes.
_DISORDER = 0.7

# With a lower exponent, the next beat or a bend would block where the true wave does not.
_LEAST_EXPONENT = 0.9

# A wave starts late by about its delay from node to node. That may be so many front times, or else
# this share of the time that it takes to cross the tissue.
_LONGEST_DELAY, _OF_CROSSING = 11, 0.04

# Each takes cables of its own, which a case that turns the correction off should not wait for.
_MOST_FORECASTS = 8


class Scheme(Protocol):
    exact_along_axes: ClassVar[bool]
    """Otherwise its errors are centred."""
    reluctance: ClassVar[float]
    """Multiplies the cost of widening."""
    lasting: ClassVar[float]
    """The share of a place's own error that does not average out on a wave's way."""

    def sample(self, number: int, dispersion: Dispersion) -> list[Links]:
        """The links at some places of a material, fitted for this dispersion."""


class Size(NamedTuple):
    spacing_mm: float
    extent_mm: float
    pieces: int
    axes: int


class TooCoarse(Exception):
    """No correction serves. `serves` says whether one would, with links so many times shorter."""

    def __init__(self, why: str, size: Size, serves: Callable[[float], bool]) -> None:
        super().__init__(why)
        self.size, self.serves = size, serves


class _Trial(NamedTuple):
    error: float
    """About their centre."""
    lead: float
    """What aiming above that centre adds to the worst."""
    gain: float
    """The share of the velocity at which the links are aimed."""
    dispersion: Dispersion
    links: Sequence[Links]
    disorder: float = 0
    """The share of the velocity that scatter among the places takes."""

    @property
    def turning(self) -> float:
        return max(each.turning for each in self.links) / _TURNING


_FAILED = _Trial(math.inf, 0, 1, Dispersion.none(), ())


def fit(
    materials: Materials, scheme: Scheme, size: Size, cables: Cables, step_ms: float, widens: bool
) -> tuple[Correction, list[Dispersion]]:
    """And for each material, the dispersion for which its links are to be fitted."""
    fitted = {n: each for n, each in enumerate(materials.each) if each.front_ms}
    left = (m for m in materials.each if any(m.diffusivities) and not (m.front_ms or m.as_given))
    waveless = tuple(name for material in left for name in material.names)
    if not fitted:
        return Correction(timed=cables.timed, waveless=waveless), []
    # One front runs through all the tissue, so it is not widened if some must stay as it is given.
    widens = widens and not any(each.as_given for each in materials.each)
    widenings = _WIDENINGS if widens else _WIDENINGS[:1]
    shares = np.bincount(materials.numbers, minlength=len(materials.each))[[*fitted]]
    shortness = {n: min(1, _SHORT_WAY / _crossing(each, size)) for n, each in fitted.items()}

    dispersion = functools.partial(_dispersion, cables, step_ms)

    def trials(widening: float, shorter: float = 1) -> dict[int, _Trial]:
        found = {n: dispersion(each, widening) for n, each in fitted.items()}
        return {
            n: _try(scheme, n, each.stretched(1 / shorter), shortness[n]) if each else _FAILED
            for n, each in found.items()
        }

    def serves(shorter: float) -> bool:
        return all(_lateness(each, size) <= shorter for each in fitted.values()) and any(
            _worst(trials(each, shorter)) <= MOST_ERROR for each in widenings[::-1]
        )

    def refusal(material: Material, why: str) -> TooCoarse:
        return TooCoarse(f"a wave in {material.names[0]} would {why}", size, serves)

    for material in fitted.values():
        if _lateness(material, size) > 1:
            delay = size.spacing_mm / min(material.velocities_m_per_s[: size.axes])
            raise refusal(material, f"take {delay:.3g} ms from node to node, too long to correct")
    least, best, widening = math.inf, None, 1.0
    for each in widenings:
        price = _COST_OF_WIDTH[size.axes] * scheme.reluctance * (each - 1)
        if price >= least:
            break
        if _worst(tried := trials(each)) <= MOST_ERROR:
            costs = [t.error + _COST_OF_TURNING * t.turning * (each - 1) for t in tried.values()]
            cost = price + np.average(costs, weights=shares)
            if cost >= least:
                break
            least, best, widening = cost, tried, each
            if _worst(tried) <= _GOOD_ENOUGH:
                break
    if not best:
        error = tried[number := max(tried, key=lambda n: tried[n].error)].error
        off = f"be {error:.0%} off its velocity" if error < 1 else "be close to block"
        raise refusal(fitted[number], f"{off} even with grid correction")
    regions: dict[str, Any] = {}
    aimed = [Dispersion.none()] * len(materials.each)
    for number, (error, lead, gain, own, links, disorder) in best.items():
        material, aimed[number] = fitted[number], own.aimed(gain)
        found = velocities(material, links, own, gain * (1 - disorder), dispersion(material, 1))
        regions |= dict.fromkeys(material.names, with_worst_error(found, error + lead))
    return Correction(widening, regions, cables.timed, waveless=waveless), aimed


def forecast(
    materials: Materials, scheme: Scheme, size: Size, cables: Cables, step_ms: float, widens: bool
) -> dict[str, Any]:
    """The velocities of the regions that the case wants uncorrected, and what a fit would give."""
    wished = list(materials.each)
    by_size = np.argsort(-np.bincount(materials.numbers), kind="stable").tolist()
    asked = [n for n in by_size if wished[n].as_given and fits(wished[n].diffusivities, size.axes)]
    for number in asked[:_MOST_FORECASTS]:
        front = cables.front_ms(wished[number].cell, wished[number].constants)
        wished[number] = replace(wished[number], front_ms=front, as_given=False)
    if not (asked := [n for n in sorted(asked) if wished[n].front_ms]):
        return {}
    with contextlib.suppress(TooCoarse):
        found = fit(replace(materials, each=tuple(wished)), scheme, size, cables, step_ms, widens)
        return {name: found[0].regions[name] for n in asked for name in wished[n].names}
    regions: dict[str, Any] = {}
    for number in asked:
        material, links = wished[number], scheme.sample(number, Dispersion.none())
        plain = velocities(material, links, None, 1, _dispersion(cables, step_ms, material, 1))
        regions |= dict.fromkeys(material.names, plain | {"worst_error": None})
    return regions


def _dispersion(
    cables: Cables, step_ms: float, material: Material, widening: float
) -> Dispersion | None:
    assert material.front_ms
    couplings, delays = cables.delays(material.cell, material.constants, step_ms, widening)
    return Dispersion.of(material.front_ms, couplings, delays) if len(delays) > 2 else None


def _worst(tried: Mapping[int, _Trial]) -> float:
    return max(each.error for each in tried.values())


def _crossing(material: Material, size: Size) -> float:
    """In front times, along the fastest axis."""
    assert material.front_ms
    fastest = max(material.velocities_m_per_s[: size.axes])
    return max(size.extent_mm, size.spacing_mm) / fastest / material.front_ms


def _lateness(material: Material, size: Size) -> float:
    """The longest delay from node to node, over what it may be."""
    assert material.front_ms
    allowed = material.front_ms * max(_LONGEST_DELAY, _OF_CROSSING * _crossing(material, size))
    return size.spacing_mm / min(material.velocities_m_per_s[: size.axes]) / allowed


def _try(scheme: Scheme, number: int, dispersion: Dispersion, shortness: float) -> _Trial:
    samples, ends, lead, disorder = scheme.sample(number, dispersion), [], 0.0, 0.0
    for spans, plain, rates, turning in samples:
        waves = directions(spans.shape[-1], fine=rates.size < 500)
        worths, exponents = dispersion.worth(rates[:, None], abs(waves @ spans.swapaxes(1, 2)))
        if not np.quantile(exponents, 0.25, axis=0).min() >= _LEAST_EXPONENT:
            return _FAILED
        passing = (1 - scheme.lasting / (1 + turning / _TURNING)) * (worths - worths.mean(0))
        worths = np.maximum(worths - passing - _DISORDER * passing.std(), 1e-9)
        speeds = worths ** (1 / np.maximum(exponents, _LEAST_EXPONENT))
        disorder = max(disorder, _DISORDER * passing.std() / exponents.mean())
        ends.append(np.median([speeds.min(1), speeds.max(1)], axis=1))
        squares = (spans**2).sum(-1)
        added = (rates * squares).sum() / (plain * squares).sum() - 1
        lead = max(lead, _LEADS[spans.shape[-1]] * shortness * added)
    low, high = np.min(ends), np.max(ends)
    if scheme.exact_along_axes:
        return _Trial(max(high - 1, 1 - low), 0, 1, dispersion, samples)
    error = (high - low) / (high + low)
    lead = max(0, min(lead, (MOST_ERROR - error) / (1 + error)))
    gain = 2 / (high + low) * (1 + lead)
    return _Trial(error, lead * (1 + error), gain, dispersion, samples, disorder)
