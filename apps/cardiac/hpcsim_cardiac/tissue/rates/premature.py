"""Find the times round a premature pulse, where the tolerance is tighter.

Such a pulse meets tissue that is still recovering, and at the edge of block a hundredth of a
millisecond in that recovery moves its wave by a whole one.
"""

import functools
import math
from collections.abc import Callable, Sequence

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


def near_premature(trains: Sequence[Train], step_ms: float, resumed: bool) -> Callable[[int], bool]:
    """Gives the test of a step. A `resumed` run starts from a stored state, perhaps mid-beat."""

    @functools.lru_cache(1)
    def in_period(number: int) -> bool:
        from_ms, to_ms = number * _PERIOD_MS - _AFTER_MS, (number + 1) * _PERIOD_MS + _BEFORE_MS
        starts = [np.full(int(resumed), -_SOONEST_MS)]
        for train in trains:
            first, period = train.start * step_ms, train.period * step_ms
            low = max(0, math.floor((from_ms - _LATEST_MS - first) / period))
            high = min(train.pulses, math.ceil((to_ms - first) / period))
            starts.append(first + period * np.arange(low, high))
        times = np.unique(np.concatenate(starts).round(6))
        own = times[(times >= from_ms) & (times < to_ms)]
        earlier = (times.searchsorted(own - ms, "right") for ms in (_LATEST_MS, _SOONEST_MS))
        return bool(np.less(*earlier).any())

    return lambda step: in_period(int(step * step_ms / _PERIOD_MS))
