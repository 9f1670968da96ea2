"""The typed form of a kernel: what happens at one point, with all helpers inlined.

Every value is computed once, by a `Node`. Values that depend on the path taken go through a
`variable`, which is assigned and read. Arithmetic nodes are named for what they do; the others:

    constant    detail: the number                 slot     detail: the number of an argument word
    index       detail: axis; the global index     position where the point lies in storage
    load        detail: Point                      store    (value), detail: Point
    fetch       (index, valid), detail: Memory; where it is not valid, zero and no access
    put         (index, *parts), detail: Memory    part     (complex item), detail: 0 or 1
    atomic      (index, *parts), detail: (Memory, "add" or "min"); gives the value before
    check       (valid), detail: a fault's number  faulted  whether a check has failed
    reduce      (value), detail: Total             call     (arguments), detail: a name in libm
    read        (variable)                         assign   (variable, value)
    if          (condition), blocks: then, else    loop     (condition), blocks: test, body

`first_lane` gives all lanes of a vector the value of the first.
The count of `shl` and `shr` is taken modulo 64. `below` compares integers as unsigned ones.
"""

import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Kind = Literal["bool", "int", "real", "complex"]
"""Integers have 64 bits, and reals the kernel's precision. Only an array's item is complex, and
arithmetic is done on its parts."""

Offset = tuple[int, int, int]

Wall = Literal["ghost", "periodic", "between", "on_point", "fixed"]
"""What a stencil sees past a face: a neighbour's ghosts, the far side, a mirror half a spacing
out, a mirror on the last point, or a number."""

Walls = tuple[tuple[Wall, Wall], ...]
"""The low and the high face of each of three axes."""


@dataclass(frozen=True)
class RowEnds:
    """What a field keeps apart from its rows, as `Frame` describes."""

    ghosts: bool = False
    copies: int = 0
    """Of its own first and last columns. Stores keep them current, for a cheap message."""


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """It has no repr: one that spelt out shared arguments would grow exponentially."""

    op: str
    kind: Kind | None
    args: tuple["Node", ...] = ()
    detail: Any = None
    blocks: tuple[list["Node"], ...] = ()


Block = list[Node]

EFFECTS = frozenset({"store", "put", "atomic", "reduce", "check", "team"})


@dataclass(frozen=True)
class Memory:
    """An array, by the slot that holds its address."""

    slot: int
    dtype: str


@dataclass(frozen=True)
class GridField:
    """A field as a stencil sees it. `fixed` maps (axis, side) to the slot of the wall's value."""

    memory: Memory
    stride_slot: int
    walls: Walls
    fixed: tuple[tuple[tuple[int, int], int], ...]
    ends: RowEnds


@dataclass(frozen=True)
class Point:
    field: GridField
    component: int
    offset: Offset = (0, 0, 0)


@dataclass(frozen=True)
class Total:
    """A reduction. Each unit of work leaves one double in the array at `slot`."""

    slot: int
    operation: Literal["sum", "max", "min"]

    @property
    def identity(self) -> float:
        return {"sum": 0.0, "max": -float("inf"), "min": float("inf")}[self.operation]


LISTED: Offset = (0, 0, 0)
"""In the reach of an index list's field: the columns of the matrix that made the list."""

Reach = frozenset[tuple[int, Offset | None]]
"""The components that are read away from a point, and where. None is any item of an index list."""


@dataclass
class Accesses:
    """What a kernel does with one argument."""

    slot: int = 0
    """Of a field's address."""
    written: bool = False
    reach: Reach = frozenset()
    by_own_index: frozenset[tuple[int, int]] = frozenset()
    """(axis, n) where a range kernel's nth index is used. The launch checks these in its place."""
    least_lengths: dict[int, tuple[int, str]] = field(default_factory=dict)
    """By axis, the length that its constant indices need, and the fault. The launch checks it."""
    by_constants_only: bool = False
    """An array that is indexed, but never by a computed value."""


@dataclass(eq=False)
class Program:
    """A kernel, read for one signature."""

    name: str
    real: str
    approximate: bool
    by_bands: bool = False
    through_bricks: bool = False
    """It looks its neighbours up, so they are not consecutive where its points are."""
    row_operations: int | None = None
    """For sparse rows: of one entry's term and of the row's body, without the format's loops."""
    selection: tuple[int, int] | None = None
    """If it runs at chosen points alone: the slots of a GPU's list of them, and of their count."""
    body: Block = field(default_factory=list)
    slots: list[Literal["address", "int", "real"]] = field(default_factory=list)
    totals: list[Total] = field(default_factory=list)
    accesses: dict[int, Accesses] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    """Messages for checks that can fail as the kernel runs, which leave their place here plus one
    in the array of the first slot."""

    @functools.cached_property
    def operations(self) -> Counter[str]:
        """How many of each the finished program holds."""
        return Counter(node.op for node in walk(self.body))

    @functools.cached_property
    def fields(self) -> frozenset[Memory]:
        accesses = (node for node in walk(self.body) if node.op in ("load", "store"))
        return frozenset(node.detail.field.memory for node in accesses)


def bytes_moved(program: Program) -> int:
    """The least that a stencil moves for each point: each component once, in each direction."""
    accesses = (node for node in program.body if node.op in ("load", "store"))
    arrays = {(node.op, node.detail.field.memory, node.detail.component) for node in accesses}
    return sum(np.dtype(memory.dtype).itemsize for _, memory, _ in arrays)


def walk(block: Block) -> Iterator[Node]:
    for node in block:
        yield node
        for inner in node.blocks:
            yield from walk(inner)


def reflection(wall: Wall, side: int) -> tuple[int, int, int, int]:
    """(a, b, c, d) such that point p past a wall reads point a p + b low + c high + d.

    The grid covers low <= p < high. A fixed wall gives a point that is merely safe to read.
    """
    return {
        "ghost": ((1, 0, 0, 0), (1, 0, 0, 0)),
        "periodic": ((1, -1, 1, 0), (1, 1, -1, 0)),
        "between": ((-1, 2, 0, -1), (-1, 0, 2, -1)),
        "on_point": ((-1, 2, 0, 0), (-1, 0, 2, -2)),
        "fixed": ((0, 1, 0, 0), (0, 0, 1, -1)),
    }[wall][side]
