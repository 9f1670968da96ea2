"""The batches that stay on a rank's device from one run to the next."""

import math
from collections.abc import Sequence

from hpcsim.devices.device import Array


class Cache:
    """Nothing is evicted: runs go round the batches, so the one evicted would be wanted first."""

    def __init__(self, shapes: Sequence[Sequence[int]], room_bytes: float) -> None:
        self._bytes = [4 * math.prod(shape) for shape in shapes]
        self._room = min(room_bytes, sum(self._bytes))
        self._chosen: set[int] = set()
        self.arrays: dict[int, Array] = {}

    def expect(self, numbers: Sequence[int]) -> None:
        """Choose which of these to keep: evenly spread, so that the others are read meanwhile."""
        missing = [n for n in numbers if n not in self.arrays]
        total, credit = sum(self._bytes[n] for n in missing), 0.0
        for n in missing:
            credit += self._bytes[n] * self._room
            if credit >= self._bytes[n] * total:
                credit -= self._bytes[n] * total
                self._chosen.add(n)

    def offer(self, n: int, array: Array) -> None:
        if n in self._chosen and n not in self.arrays and self._bytes[n] <= self._room:
            self.arrays[n] = array
            self._room -= self._bytes[n]
