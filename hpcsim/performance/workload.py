"""What a model may know of one launch, and what it says of it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.kernels.form import Program
from hpcsim.kernels.pipeline import Moves
from hpcsim.kernels.schedule import Box, Frame


@dataclass(frozen=True, eq=False)
class Workload:
    """With another frame and box, it is the same kernel on another block."""

    program: Program
    frame: Frame
    box: Box
    slots: tuple[Any, ...] = ()
    """For each of the program's: a number, or the flat array at that address, on any device. None
    stands for an array that is not to be read."""
    alternates: bool = True
    """On a GPU, each launch sweeps the other way from the last."""
    moves: Moves = ()
    """Of the swaps between fused steps."""
    beside_bytes: float = 0
    """Of other arrays, that the other launches of its step go through before its next turn."""
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    """What a model has found by reading the arrays, for other schedules and profiles."""

    def read(self, slot: int, indices: HostArray) -> HostArray | None:
        """Items of a slot's array, if it has one. An index outside it is taken as the nearest."""
        array = self.slots[slot] if self.slots else None
        if array is None or not array.size:
            return None
        inside = np.clip(indices, 0, array.size - 1)
        # NumPy's `take` would make a hollow field's memory real.
        return array[inside] if isinstance(array, np.ndarray) else array.take(inside).get()


@dataclass(frozen=True)
class Cost:
    """Of one launch in a long run of them. Where steps are fused, of one step."""

    seconds: float
    bytes: dict[str, float]
    """What each level of memory delivers and takes: "L1", "L2", "DRAM", and "L3" on a CPU."""
    limits: dict[str, float]
    """The seconds that each resource alone would take."""
    flops: float
    joules: float | None = None

    @property
    def limit(self) -> str:
        return max(self.limits, key=self.limits.__getitem__)
