"""Tell the model what lies behind a launch's argument words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpcsim.devices.device import Array
from hpcsim.kernels.form import Program, walk
from hpcsim.parallel.context import Context
from hpcsim.parallel.field import Field
from hpcsim.parallel.layout import Layout
from hpcsim.performance.trace import INDEXED, memory_of
from hpcsim.performance.workload import Workload
from hpcsim.steps.arguments import words_of
from hpcsim.steps.values import Chosen, Counter, Reduction, Subset


def slots_of(
    program: Program, leading: Sequence[Any], values: Sequence[Any], context: Context
) -> tuple[Any, ...]:
    """As `Workload.slots`. `leading` holds the grid or subset whose words precede the values'."""
    passed = [*leading, *(values[number] for number in program.accesses)]
    words: list[Any] = [0]  # For faults.
    for each in passed:
        words += [each.address, 0] if isinstance(each, Reduction) else words_of(each, context)
    arrays = {
        context.device.address(array): array.reshape(-1)
        for array in sorted(_arrays(passed, context), key=lambda array: array.size)
    }
    return tuple(
        arrays.get(word) if slot == "address" else word for slot, word in zip(program.slots, words)
    )


def in_turn(workloads: Sequence[Workload], frequencies: Sequence[float]) -> list[Workload]:
    """The launches of one step, each told what the others go through in a mean repeat."""
    own, every = [], dict[int, float]()
    for workload, frequency in zip(workloads, frequencies):
        nodes = (n for n in walk(workload.program.body) if n.op in ("load", "store", *INDEXED))
        arrays = (workload.slots[slot] for slot in {memory_of(node).slot for node in nodes})
        own.append({_address(each): each.nbytes for each in arrays if each is not None})
        every |= {at: max(every.get(at, 0), frequency * size) for at, size in own[-1].items()}
    total = sum(every.values())
    return [
        replace(workload, beside_bytes=max(0, total - sum(every[at] for at in arrays)))
        for workload, arrays in zip(workloads, own)
    ]


def _address(array: Array) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)


def _arrays(values: Sequence[Any], context: Context) -> Iterator[Array]:
    for each in values:
        if isinstance(each, context.xp.ndarray):
            yield each
        elif isinstance(each, Field):
            yield each.storage.array
        elif isinstance(each, Layout):
            yield from each.tables
        elif isinstance(each, Subset):
            yield from (each.storage, each.count)
        elif isinstance(each, Chosen):
            yield from _arrays([each.marks, each.listed], context)
        elif isinstance(each, Reduction):
            yield each.result
        elif isinstance(each, Counter):
            yield each.drift
