"""From a map of scores to the particles in it."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.preprocess.contrast import Contrast

FLOOR = 3.5
"""About one in a hundred of the noise's peaks reaches this score."""

_DROPPED, _OPEN, _TAKEN = range(3)
_OF_A_TYPICAL = 0.55
"""The least score of a pick, over a typical one's."""
_ROUGHEST, _ISOLATED = 2, 0.3
"""The most variance around a clean peak: over the median of that within all peaks, which neighbours
alone cannot reach, or else over that within itself."""
_SPIRALS = np.linspace([0.1, 0.8], [0.5, 1], 96).T * np.exp(2.4j * np.arange(96))
"""Where the two are taken, within and around, in margins."""


@dataclass(frozen=True)
class Rules:
    """Lengths are in Å, and scores in standard deviations of the noise."""

    least_diameter_A: float
    most_diameter_A: float
    min_distance_A: float | None = None
    edge_A: float = 0
    """Left free beside half of the least diameter."""
    dark: bool = True
    min_score: float | None = None
    """In place of the micrograph's own threshold."""
    adjust: float = 0
    upper: float = math.inf
    """Above the threshold and above its picks' mean, in standard deviations of their scores."""

    @property
    def distance_A(self) -> float:
        return self.min_distance_A or 0.8 * math.sqrt(self.least_diameter_A * self.most_diameter_A)


@dataclass(frozen=True)
class Picks:
    places: Reals
    """Rows of (x, y), with the highest score first."""
    scores: Reals
    template: npt.NDArray[np.int32]
    threshold: float = 0
    learned: bool = False
    """Whether the micrograph's own profile of a particle found them."""

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: npt.NDArray[Any]) -> Self:
        kept = {name: getattr(self, name)[rows] for name in ("places", "scores", "template")}
        return replace(self, **kept)


def separate_peaks(
    contrast: Contrast, scores: Array, which: Array | None, pixel_A: float, rules: Rules
) -> Picks:
    """The local maxima with no higher one nearby, in the coarse pixels of `pixel_A`.

    Those at the edge go last, so that a particle which it cuts still hides its own fringes.
    """
    context, margin = hpcsim.default_context(), contrast.margin
    xp, lowest = context.xp, 0.0 if rules.adjust < 0 else float(rules.min_score or FLOOR)
    found = xp.empty(((contrast.shape[0] + 1) * (contrast.shape[1] + 1) // 4, 3), np.float32)
    count = xp.zeros(1, np.int32)
    _maxima(contrast.shape, found, count, scores, margin, lowest)
    rows = context.to_host(found[: int(count[0])]).astype(float)
    rows = rows[np.lexsort((rows[:, 0], rows[:, 1], -rows[:, 2]))]
    rows = rows[_apart(rows[:, :2], rules.distance_A / pixel_A)]
    edge = margin - 0.5 + (rules.least_diameter_A / 2 + rules.edge_A) / pixel_A
    ends = np.array(contrast.shape[::-1]) + 2 * margin - 1 - edge
    rows = rows[((rows[:, :2] >= edge) & (rows[:, :2] <= ends)).all(1)]
    x, y = np.rint(rows[:, :2]).astype(np.int32).T
    best = 0 * x if which is None else context.to_host(which[xp.asarray(y), xp.asarray(x)])
    return Picks(rows[:, :2], rows[:, 2], best)


@hpcsim.range_kernel
def _maxima(at: Any, found: Array, count: Array, scores: Array, margin: int, lowest: float) -> None:
    """Of two equal neighbours the first counts, so no two maxima touch."""
    y, x = at[0] + margin, at[1] + margin
    here = scores[y, x]
    left, right, up, down = scores[y, x - 1], scores[y, x + 1], scores[y - 1, x], scores[y + 1, x]
    before = max(left, up, scores[y - 1, x - 1], scores[y - 1, x + 1], lowest)
    if here > before and here >= max(right, down, scores[y + 1, x - 1], scores[y + 1, x + 1]):
        row = hpcsim.atomic_add(count, 0, 1)
        found[row, 0] = x + 0.499 * (right - left) / ((here - left) + (here - right))
        found[row, 1] = y + 0.499 * (down - up) / ((here - up) + (here - down))
        found[row, 2] = here


def _apart(places: Reals, distance: float) -> npt.NDArray[np.bool_]:
    """Those that are taken, going down the rows, if none that was taken lies within `distance`.

    In each round, all are decided whose earlier neighbours are.
    """
    context, order = hpcsim.default_context(), np.argsort(places[:, 1])
    xp, y = context.xp, places[order, 1]
    ends = np.searchsorted(y, y - distance), np.searchsorted(y, y + distance)
    links = xp.asarray(np.array([order, *ends], np.int32))
    points = xp.asarray(np.array([places[order, 0], y], np.float32))
    states = xp.full(len(order), _OPEN, np.int32)
    while (states == _OPEN).any():
        before, states = states, xp.empty_like(states)
        _decide(len(order), states, before, points, links, distance**2)
    kept = np.empty(len(order), bool)
    kept[order] = context.to_host(states) == _TAKEN
    return kept


@hpcsim.range_kernel
def _decide(
    n: int, states: Array, before: Array, points: Array, links: Array, squared: float
) -> None:
    """`links` has each one's rank, and the range of those that are near it in y."""
    state = before[n]
    if state == _OPEN:
        strongest = _DROPPED
        for other in range(links[1, n], links[2, n]):
            dx, dy = points[0, other] - points[0, n], points[1, other] - points[1, n]
            if links[0, other] < links[0, n] and dx * dx + dy * dy < squared:
                strongest = max(strongest, before[other])
        state = _TAKEN - strongest
    states[n] = state


def typical_score(scores: Reals) -> float:
    """Of falling scores, the median with each as its own weight: faint peaks are often the most."""
    if not len(scores):
        return 0
    return float(scores[np.searchsorted(np.cumsum(scores), scores.sum() / 2)])


def _clean(contrast: Contrast, peaks: Picks) -> Picks:
    """Without those on or beside crystals, carbon's edges and the like."""
    if not len(peaks):
        return peaks
    steps = (contrast.margin - 1) * np.stack([_SPIRALS.real.ravel(), _SPIRALS.imag.ravel()], -1)
    values = hpcsim.default_context().to_host(contrast.around(peaks.places, steps))
    values = values.reshape(len(peaks), *_SPIRALS.shape)
    within, around = ((values - values[:, 1:].mean(2, keepdims=True)) ** 2).mean(2).T
    return peaks.take(around <= np.maximum(_ROUGHEST * np.median(within), _ISOLATED * within))


def chosen_picks(contrast: Contrast, peaks: Picks, floor: float, rules: Rules) -> Picks:
    """By the rules' thresholds. Noise seldom reaches `floor`.

    The micrograph's own threshold is the lowest that is `_OF_A_TYPICAL` of the picks above it.
    """
    level = rules.min_score or floor
    above = _clean(contrast, peaks.take(peaks.scores > level))
    while not rules.min_score and (higher := _OF_A_TYPICAL * typical_score(above.scores)) > level:
        level, above = higher, above.take(above.scores > higher)
    scores = above.scores if len(above) else np.array([level])
    unit = max(float(scores.std()), 1)
    least, most = level + rules.adjust * unit, scores.mean() + rules.upper * unit
    if least < level:
        above = _clean(contrast, peaks.take(peaks.scores > least))
    return replace(above.take((above.scores > least) & (above.scores <= most)), threshold=least)
