"""Find the times round a premature pulse, where the tolerance is tighter.

Such a pulse meets tissue that is still recovering, and at the edge of block a hundredth of a
millisecond in that recovery moves its wave by a whole one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hpcsim_cardiac.tissue.stimuli import Train

TIGHTER = 0.05
"""The share of the tolerance that holds there."""

# A pulse is premature if it starts between so long after another. Sooner, it is of the same beat.
_SOONEST_MS, _LATEST_MS = 50, 500

# The tolerance is tighter from so long before it to so long after, in whole periods.
_BEFORE_MS, _AFTER_MS, _PERIOD_MS = 400, 100, 50

FORESIGHT_MS = _BEFORE_MS + 2 * _PERIOD_MS
"""No later pulse bears on a step."""


@dataclass
class Premature:
    trains: Sequence[Train]
    step_ms: float
    resumed: bool
    """Whether the run starts from a stored state, which may be within a beat."""
    _latest: tuple[int, bool] = -1, False

    def is_near(self, step: int) -> bool:
        if (period := int(step * self.step_ms / _PERIOD_MS)) != self._latest[0]:
            start = period * _PERIOD_MS
            self._latest = period, self._any(start - _AFTER_MS, start + _PERIOD_MS + _BEFORE_MS)
        return self._latest[1]

    def _any(self, from_ms: float, to_ms: float) -> bool:
        starts = [np.full(int(self.resumed), -_SOONEST_MS)]
        for train in self.trains:
            first, period = train.start * self.step_ms, train.period * self.step_ms
            low = max(0, math.floor((from_ms - _LATEST_MS - first) / period))
            high = min(train.pulses, math.ceil((to_ms - first) / period))
            starts.append(first + period * np.arange(low, high))
        times = np.unique(np.concatenate(starts).round(6))
        own = times[(times >= from_ms) & (times < to_ms)]
        earlier = (times.searchsorted(own - ms, "right") for ms in (_LATEST_MS, _SOONEST_MS))
        return bool(np.less(*earlier).any())
