"""Cut a box into one block for each rank."""

import math
from collections.abc import Iterator

from hpcsim.errors import InputError

# A face across the last axis is scattered through memory, and its cut shortens every row.
_LAST_AXIS_PENALTY = 8


def partition(shape: tuple[int, ...], ranks: int, thinnest: tuple[int, ...]) -> tuple[int, ...]:
    """The number of blocks along each axis that makes the slowest rank fastest."""

    def options(count: int) -> list[tuple[int, ...]]:
        return [
            parts
            for parts in _factorings(count, len(shape))
            if all(p == 1 or n // p >= least for n, p, least in zip(shape, parts, thinnest))
        ]

    def cost(parts: tuple[int, ...]) -> int:
        block = [-(-n // p) for n, p in zip(shape, parts)]
        weights = [1] * (len(shape) - 1) + [_LAST_AXIS_PENALTY]
        points = math.prod(block)
        return points + sum(
            w * min(p - 1, 2) * points // n for w, p, n in zip(weights, parts, block)
        )

    if found := options(ranks):
        return min(reversed(found), key=cost)
    fewer = next(count for count in range(ranks - 1, 0, -1) if options(count))
    raise InputError(
        f"a grid of {' x '.join(map(str, shape))} points cannot be split over {ranks} ranks, "
        f"since a block must be at least {max(thinnest)} thick: use {fewer} "
        f"rank{'s' * (fewer > 1)}, or a finer grid"
    )


def block_start(points: int, parts: int, part: int) -> int:
    """Blocks differ by at most one point."""
    return points * part // parts


def _factorings(number: int, factors: int) -> Iterator[tuple[int, ...]]:
    if factors == 1:
        yield (number,)
        return
    small = [d for d in range(1, math.isqrt(number) + 1) if number % d == 0]
    for first in sorted({*small, *(number // d for d in small)}):
        for rest in _factorings(number // first, factors - 1):
            yield (first, *rest)
