"""Follow a kernel at a sample of its points: which branches it takes, and which items it reaches.

The typed form is evaluated with NumPy on the launch's own arrays, as far as indices and conditions
need it. Nothing is written, so a kernel that reads what it has just stored sees the old value.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.kernels.form import Block, Memory, Node, Point, Program, walk
from hpcsim.performance.workload import Workload

INDEXED = "fetch", "put", "atomic"

# The first rounds of a counted loop stand for all of them. Any other is followed to its end, if it
# and all loops together end within so many.
_COUNTED_ROUNDS, _MOST_ROUNDS, _ROUNDS_IN_ALL = 8, 1024, 20_000

# Its later rounds are noted ever more seldom: so many of them, each time that their number doubles.
_NOTED_ROUNDS = 8

_TYPES = {"bool": np.bool_, "int": np.int64, "real": np.float64, "complex": np.complex128}

_FUNCTIONS: dict[str, Any] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "neg": np.negative,
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "eq": np.equal, "ne": np.not_equal, "select": np.where,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "shl": lambda a, n: a << (n & 63),
    "shr": lambda a, n: a >> (n & 63),
    "quotient": lambda a, b: (a - np.fmod(a, b)) // b,
    "below": lambda a, b: a.astype(np.uint64) < b.astype(np.uint64),
    "fma": lambda a, b, c: a * b + c,
    "scale": lambda x, n: x * np.exp2(n),
    "exponent": lambda x: np.rint(np.log2(x)),
    "cast": np.asarray, "first_lane": np.asarray, "faulted": bool,
    "erf": np.vectorize(math.erf), "erfc": np.vectorize(math.erfc),
}  # fmt: skip
"""The others have the same name in NumPy."""


@dataclass
class Visit:
    """One pass of some of the points through a block of the program, without its inner blocks."""

    block: Block
    lanes: HostArray
    """Which of the sampled points."""
    weights: HostArray
    """How many passes this one stands for, at each of them."""
    items: dict[Node, HostArray] = field(default_factory=dict)
    """The index in its array, or -1 for no access: of each fetch, put and atomic, and of each load
    and store that is within a branch or a loop."""


def memory_of(node: Node) -> Memory:
    """Of any access."""
    if node.op in ("load", "store"):
        return node.detail.field.memory
    return node.detail[0] if node.op == "atomic" else node.detail


def trace(workload: Workload, points: HostArray) -> list[Visit]:
    """`points` has a row for each of the three axes. An array that is missing reads as zeros."""
    tracer, count = _Tracer(workload, points), points.shape[1]
    with np.errstate(all="ignore"):
        tracer.run(workload.program.body, _Scope(np.arange(count), np.ones(count)))
    return tracer.visits


def loop_lengths(workload: Workload) -> HostArray | None:
    """If loops follow an array at a range kernel's own index, as a matrix's rows do: that array.

    A sample that ignored it could miss the few long rows that take most of the time.
    """
    nodes, count = list(walk(workload.program.body)), workload.box.stop[2]
    tests = _needed(workload.program, [node.args[0] for node in nodes if node.op == "loop"])
    for node in nodes:
        if node in tests and node.op == "fetch" and node.args[0].op == "index":
            own = node.args[0].detail == 2 and node.kind == "int"
            if own and (items := workload.read(node.detail.slot, np.arange(count))) is not None:
                steps = np.diff(items := items.astype(np.int64), append=items[-1:])
                # One that never falls holds where the rows start.
                return steps if steps.min() >= 0 else np.abs(items)
    return None


def _needed(program: Program, wanted: list[Node]) -> set[Node]:
    """These nodes, and all that their values depend on."""
    assignments = defaultdict(list)
    for node in walk(program.body):
        if node.op == "assign":
            assignments[node.args[0]].append(node)
    found, pending = set(wanted), list(wanted)
    while pending:
        node = pending.pop()
        fresh = {*node.args, *assignments[node]} - found
        found |= fresh
        pending += fresh
    return found


def counter_of(loop: Node) -> tuple[Node, int] | None:
    """The comparison that ends a counted loop with no `break`, and its counter's step."""
    test, body = loop.blocks
    ends = {node.args[0]: node.args[1] for node in body if node.op == "assign"}
    condition, inner = loop.args[0], set(walk([loop]))
    if condition.op != "select" or condition.args[0].op != "eq":
        return None
    (flow, _), comparison = condition.args[0].args, condition.args[1]
    if comparison.op not in ("lt", "gt") or comparison.args[1] in inner or flow.op != "read":
        return None
    count = comparison.args[0]
    end = ends.get(count.args[0]) if count.op == "read" else None
    if not end or end.op != "add" or end.args[0] is not count or comparison not in test:
        return None
    steady = ends[flow.args[0]].op == end.args[1].op == "constant" and end.kind == "int"
    return (comparison, end.args[1].detail) if steady else None


class _Scope:
    """The values of the lanes that are within a block."""

    def __init__(self, lanes: HostArray, weights: HostArray) -> None:
        self.lanes, self.weights = lanes, weights
        self.values: dict[Node, Any] = {}
        self._outer: tuple[_Scope, HostArray | slice] | None = None

    def narrowed(self, chosen: HostArray) -> "_Scope":
        """`chosen` rises."""
        taken = slice(None) if chosen.size == self.lanes.size else chosen
        inner = _Scope(self.lanes[taken], self.weights[taken])
        inner._outer = self, taken
        return inner

    def __getitem__(self, node: Node) -> Any:
        if node not in self.values:
            if node.op == "constant" or not self._outer:
                return _TYPES[str(node.kind)](node.detail)
            value = self._outer[0][node]
            self.values[node] = value[self._outer[1]] if value.ndim else value
        return self.values[node]

    def each(self, node: Node) -> HostArray:
        return np.broadcast_to(self[node], self.lanes.shape)


class _Tracer:
    def __init__(self, workload: Workload, points: HostArray) -> None:
        self.workload, self.points = workload, points
        self.visits: list[Visit] = []
        self._noting, self._rounds = True, 0
        nodes = list(walk(workload.program.body))
        wanted = [n.args[0] for n in nodes if n.op in (*INDEXED, "if", "loop")]
        wanted += [n.args[1] for n in nodes if n.op == "fetch"]
        self._counters = {node: counter_of(node) for node in nodes if node.op == "loop"}
        self._needed = _needed(workload.program, wanted)
        self._variables: dict[Node, HostArray] = {
            node: np.zeros(points.shape[1], _TYPES[str(node.kind)])
            for node in self._needed
            if node.op == "variable"
        }

    def run(self, block: Block, scope: _Scope) -> None:
        if not (block and scope.lanes.size):
            return
        visit = Visit(block, scope.lanes, scope.weights)
        self.visits += [visit] * self._noting
        for node in block:
            if node.op in INDEXED and self._noting:
                valid = scope[node.args[1]] if node.op == "fetch" else True
                visit.items[node] = np.where(valid, scope.each(node.args[0]), -1)
            elif node.op in ("load", "store") and block is not self.workload.program.body:
                visit.items[node] = self._index(node.detail, scope)
            if node.op == "if":
                taken = scope.each(node.args[0])
                for inner, chosen in zip(node.blocks, (taken, ~taken)):
                    self.run(inner, scope.narrowed(np.flatnonzero(chosen)))
            elif node.op == "loop":
                self._loop(node, scope)
            elif node in self._needed and node.op == "assign":
                self._variables[node.args[0]][scope.lanes] = scope[node.args[1]]
            elif node in self._needed:
                value = np.asarray(self._value(node, scope))
                scope.values[node] = value.astype(_TYPES[str(node.kind)], copy=False)

    def _loop(self, loop: Node, outer: _Scope) -> None:
        (test, body), counter = loop.blocks, self._counters[loop]
        going, weights, noting = np.arange(outer.lanes.size), outer.weights, self._noting
        for number in range(_COUNTED_ROUNDS if counter else _MOST_ROUNDS):
            if not counter and number and self._rounds > _ROUNDS_IN_ALL:
                break
            stands_for = 1 << max(0, (number // _NOTED_ROUNDS).bit_length() - 1)
            self._noting = noting and number % stands_for == stands_for // 2
            self._rounds += 1
            scope = outer.narrowed(going)
            scope.weights = stands_for * weights[going]
            self.run(test, scope)
            chosen = np.flatnonzero(scope.each(loop.args[0]))
            if not chosen.size:
                break
            if counter and not number:
                (first, stop), step = map(scope.each, counter[0].args), counter[1]
                rounds = np.ceil((stop - first) / step)
                scope.weights = weights = weights * np.maximum(1, rounds / _COUNTED_ROUNDS)
            self.run(body, scope.narrowed(chosen))
            going = going[chosen]
        self._noting = noting

    def _value(self, node: Node, scope: _Scope) -> Any:
        frame, slots = self.workload.frame, self.workload.slots
        match node.op:
            case "slot":
                return slots[node.detail] if slots else 0
            case "read":
                return self._variables[node.args[0]][scope.lanes]
            case "index":
                return self.points[node.detail, scope.lanes] - frame.low[node.detail]
            case "position":
                return frame.origin + np.dot((*frame.strides, 1), self.points[:, scope.lanes])
            case "load":
                return self._read(memory_of(node), self._index(node.detail, scope))
            case "fetch":
                return np.where(
                    scope[node.args[1]], self._read(node.detail, scope[node.args[0]]), 0
                )
            case "atomic":  # As if each lane drew a place from a counter.
                return scope.lanes
            case "part":
                return (np.real, np.imag)[node.detail](scope[node.args[0]])
        name = node.detail if node.op == "call" else node.op
        function = _FUNCTIONS.get(name) or getattr(np, name)
        return function(*(scope[each] for each in node.args))

    def _index(self, point: Point, scope: _Scope) -> HostArray:
        """Walls are left out: they move few of the reads."""
        frame, slots = self.workload.frame, self.workload.slots
        first = point.component * (slots[point.field.stride_slot] if slots else frame.storage)
        at = self.points[:, scope.lanes] + np.array(point.offset)[:, None]
        return first + frame.origin + np.dot((*frame.strides, 1), at)

    def _read(self, memory: Memory, indices: HostArray) -> Any:
        items = self.workload.read(memory.slot, np.atleast_1d(indices))
        return 0 if items is None else items.reshape(indices.shape)
