"""Measure an action potential in a trace."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Beat:
    rest_mV: float
    peak_mV: float
    upstroke_ms: float
    """When the potential rises fastest."""
    apd90_ms: float
    """From the upstroke until it has fallen 90% of the way to rest. NaN if it never does."""


def first_beat(time_ms: Any, V_mV: Any, start_ms: float | None) -> Beat:
    """The beat after a pulse at `start_ms`, where rest is read.

    With None, the first spontaneous beat, whose rest is the lowest potential before it.
    """
    first = max(0, np.searchsorted(time_ms, (start_ms or 0) + 1e-9, "right") - 1)
    time, V = time_ms[first:], np.asarray(V_mV[first:], float)
    high = (V[0] + V.max()) / 2 <= V
    rise = int(high.argmax())
    over = np.flatnonzero(V[rise:] < V[0] + (V.max() - V[0]) / 4)
    top = int(V[: rise + over[0] if len(over) else None].argmax())
    rest = V[: top + 1].min() if start_ms is None else V[0]
    upstroke = time[(np.diff(V[: top + 1]) / np.diff(time[: top + 1])).argmax() if top else 0]
    level = V[top] - 0.9 * (V[top] - rest)
    end = math.nan
    if len(below := top + np.flatnonzero(V[top:] < level)):
        pair = [below[0], below[0] - 1]
        end = float(np.interp(level, V[pair], time[pair]))
    return Beat(float(rest), float(V[top]), float(upstroke), end - float(upstroke))
