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

_OF_A_TYPICAL = 0.55
"""The least score of a pick, over a typical one's."""
_ROUGHEST, _EXPLAINED = 2, 3
"""A clean pick's surroundings have at most these times the median variance of all picks', and these
times what its own score accounts for."""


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
    """Both are added to the threshold, in standard deviations of its picks' scores."""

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
    xp, lowest = context.xp, min(2.0, rules.min_score or 2.0)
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
    """Those that are taken, going down the rows, if none that was taken lies within `distance`."""
    from scipy.spatial import KDTree

    first, second = KDTree(places).query_pairs(distance, output_type="ndarray").T
    kept = np.ones(len(places), bool)
    while len(first):
        threatened = np.zeros(len(places), bool)
        threatened[second] = True
        kept[second[~threatened[first]]] = False
        undecided = kept[first] & kept[second]
        first, second = first[undecided], second[undecided]
    return kept


def typical_score(scores: Reals) -> float:
    """Of falling scores, the median with each as its own weight: faint peaks are often the most."""
    if not len(scores):
        return 0
    return float(scores[np.searchsorted(np.cumsum(scores), scores.sum() / 2)])


def own_threshold(peaks: Picks, floor: float) -> float:
    """The lowest that is `_OF_A_TYPICAL` of the picks above it. Noise seldom reaches `floor`."""
    level = floor
    while (higher := _OF_A_TYPICAL * typical_score(peaks.scores[peaks.scores > level])) > level:
        level = higher
    return level


def clean_picks(contrast: Contrast, peaks: Picks, threshold: float) -> Picks:
    """Those above the threshold, but for any on or beside crystals, carbon's edges and the like."""
    picks = replace(peaks.take(peaks.scores > threshold), threshold=threshold)
    if not len(picks):
        return picks
    context, reach = hpcsim.default_context(), contrast.margin * 2 // 3
    variance = context.to_host(contrast.boxes(picks.places, reach).var((1, 2)))
    own = (picks.scores / (2 * reach + 1)) ** 2
    return picks.take(variance <= _ROUGHEST * np.median(variance) + _EXPLAINED * own)


def chosen_picks(contrast: Contrast, peaks: Picks, floor: float, rules: Rules) -> Picks:
    """By the rules' thresholds, in the micrograph's pixels."""
    level = rules.min_score or own_threshold(peaks, floor)
    above = peaks.scores[peaks.scores > level]
    unit = max(float(above.std()), 1) if len(above) else 1
    picks = clean_picks(contrast, peaks, level + rules.adjust * unit)
    picks = picks.take(picks.scores <= level + rules.upper * unit)
    return replace(picks, places=contrast.in_micrograph(picks.places))
