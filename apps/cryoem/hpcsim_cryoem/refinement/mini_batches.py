"""Which particles each iteration of a large 2-D classification takes.

Early averages are too coarse to gain from more than a few hundred particles each. So the set is
dealt into portions, and the iterations take one, then ever more, and the last two all.
"""

import math
from dataclasses import dataclass

import numpy as np

from hpcsim import Array

LEAST_PORTION = 10_000
_A_CLASS = 200
_LEAST_PORTIONS = 4

# From one iteration to the next. The resolution, which may rise by a tenth, can follow it.
_GROWTH = 1.5

# So many neighbours in the file stay together, and are read at once.
_RUN = 8


@dataclass(frozen=True)
class MiniBatches:
    portions: int
    iterations: int

    def deal(self, count: int, random: np.random.Generator) -> Array:
        """Each particle's portion."""
        return np.repeat(random.permutation(-(-count // _RUN)) % self.portions, _RUN)[:count]

    def size(self, number: int) -> int:
        """The portions of this iteration, or of the start if it is 0."""
        return math.ceil(self.portions * _GROWTH ** min(0, number + 1 - self.iterations)) or 1

    def taken(self, number: int) -> Array:
        """Its portions are the ones that have waited longest."""
        return (sum(map(self.size, range(number))) + np.arange(self.size(number))) % self.portions


def mini_batches(count: int, classes: int, iterations: int) -> MiniBatches:
    """A set that is too small to gain is one portion."""
    portions = count // max(LEAST_PORTION, _A_CLASS * classes)
    return MiniBatches(portions if portions >= _LEAST_PORTIONS else 1, iterations)
