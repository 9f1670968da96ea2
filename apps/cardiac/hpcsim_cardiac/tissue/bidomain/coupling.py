"""Feed the extracellular potential back to the membrane, with a solve every several steps.

The monodomain's kernel steps V, with a remainder added to its diffusion. That remainder is zero
for equal anisotropy ratios, and else small, so it is extrapolated from one solve to the next.
"""

import math
from collections.abc import Callable
from typing import Any

import hpcsim
from hpcsim_cardiac.tissue.bidomain.potential import Potential, recorded
from hpcsim_cardiac.tissue.monodomain import forwarding
from hpcsim_cardiac.tissue.problem import LONGEST_INTERVAL_MS, Problem

_SAFETY, _MOST_GROWTH = 0.9, 2


@hpcsim.point_kernel
def _note(at: Any, trend: Any, rest: Any, since: float, before: float, largest: Any) -> None:
    """`trend` is the remainder, its two divided differences, and whether to follow them.

    A span of 0 is not known. Beside a bath the remainder is stiff, and to extrapolate it would make
    it swing from solve to solve. Where it begins to, it is held instead.
    """
    value, old_slope, old_bend, _ = trend[at]
    slope = (rest[at] - value) / since if since else 0.0
    bend = (slope - old_slope) / (since + before) if since else 0.0
    swings = slope * old_slope < 0 and bend * old_bend < 0
    trend[at] = rest[at], slope, bend if before else 0.0, 0.0 if swings else 1.0
    largest.add(abs(bend))


@hpcsim.point_kernel
def _foresee(at: Any, rest: Any, trend: Any, span: float, since: float) -> None:
    """The mean of Newton's parabola over the starts of the next steps."""
    value, slope, bend, followed = trend[at]
    rest[at] = value + followed * (span - 1) / 2 * (slope + bend * ((2 * span - 1) / 3 + since))


def with_remainder(update: Callable[..., None]) -> Callable[..., None]:
    """The same update, with a last parameter for a field that adds to its diffusion."""
    call = "update(at, diffusion + remainder[at], {})"
    return forwarding(update, "coupled(at, diffusion, {}, remainder)", call)


class Coupling:
    """Collective throughout. Spans are in steps."""

    def __init__(
        self, potential: Potential, remainder: hpcsim.Field, problem: Problem, tolerance_mV: float
    ) -> None:
        self._step_ms, self._tolerance_mV = problem.step_ms, tolerance_mV
        self._rest, self._trend = potential.layout.field(), potential.layout.field(components=4)
        # A front keeps its speed as it is widened only if all of its diffusion grows alike.
        self._find = recorded(potential.remainder(self._rest, problem.correction.widening))
        self._hand_over = recorded(potential.to_tissue(remainder, self._rest))
        self._largest = hpcsim.Max(remainder.context)

    def assess(self, since: int, before: int, allowed: int) -> int:
        """After a solve: the span that the tolerance allows now, where it was `allowed` so far."""
        self._find()
        _note(self._trend, self._rest, float(since), float(before), self._largest)
        if not since:
            return 1
        # Over H steps, a straight line misses the integral of the remainder by 5/6 bend H³.
        error_mV = 5 / 6 * self._largest.value * self._step_ms
        safe = _SAFETY * math.cbrt(self._tolerance_mV / (error_mV + 1e-300))
        return int(max(1, min(safe, _MOST_GROWTH * allowed, LONGEST_INTERVAL_MS / self._step_ms)))

    def hold(self, span: int, since: int) -> None:
        """Give the tissue its remainder for the next steps."""
        _foresee(self._rest, self._trend, float(span), float(since))
        self._hand_over()
