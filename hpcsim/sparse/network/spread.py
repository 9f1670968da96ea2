"""In the kernel language: share indices among a team's threads, or among groups of its lanes."""

import math
from typing import Any

from hpcsim.kernels.intrinsics import quotient
from hpcsim.kernels.team.operations import block, blocks, from_lane, place_in_block
from hpcsim.steps.team import Team

GRAIN = 512
"""The most consecutive indices that a CPU's thread takes."""


def is_first_thread() -> bool:
    return block() + place_in_block() == 0


def each(
    team: Team,
    count: int,
    lanes: int,
    body: Any,
    *given: Any,
    grain: int = GRAIN,
    compact: bool = False,
) -> None:
    """Call `body(index, lane, *given)` for each index below `count`, in each lane of one group."""
    if team.lanes > 1:
        # Unless `compact`, consecutive warps lie in different blocks, so a short list reaches all.
        warp, lane = place_in_block() >> 5, place_in_block() & 31
        shift = int(math.log2(lanes))
        warp = block() * (team.threads // 32) + warp if compact else warp * blocks() + block()
        index = warp * (32 // lanes) + (lane >> shift)
        while index < count:
            body(index, lane & (lanes - 1), *given)
            index += blocks() * (team.threads // lanes)
    else:
        turns = quotient(count - 1, blocks() * grain) + 1
        length = quotient(count - 1, max(1, blocks() * turns)) + 1
        first = block() * length
        while first < count:
            for index in range(first, min(first + length, count)):
                body(index, 0, *given)
            first += blocks() * length


def across(value: Any, lane: int, lanes: int, combine: Any, *given: Any) -> Any:
    """The combination of a group's values, in all of its lanes."""
    for gap in (16, 8, 4, 2, 1):
        if gap < lanes:
            value = combine(*given, value, from_lane(value, lane ^ gap, lanes))
    return value


def add(first: Any, second: Any) -> Any:
    return first + second


def lesser(first: Any, second: Any) -> Any:
    return min(first, second)


def greater(first: Any, second: Any) -> Any:
    return max(first, second)
