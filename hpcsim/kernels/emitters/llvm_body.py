"""LLVM for what a kernel does at one vector of points.

Every value is a vector. A branch runs each side under a mask, and skips a side that no lane takes.
A mask of None means that all lanes are active.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np

from hpcsim.kernels.emitters.lanes import Lanes
from hpcsim.kernels.emitters.llvm_arrays import Items
from hpcsim.kernels.emitters.llvm_queue import Queue
from hpcsim.kernels.emitters.llvm_text import Text, Value, integer
from hpcsim.kernels.form import Block, Memory, Node, Point, Total
from hpcsim.kernels.signature import kind_of

_REAL_OPS = {
    "add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv",
    "lt": "fcmp olt", "le": "fcmp ole", "gt": "fcmp ogt", "ge": "fcmp oge",
    "eq": "fcmp oeq", "ne": "fcmp une",
}  # fmt: skip
_INTEGER_OPS = {
    "add": "add", "sub": "sub", "mul": "mul", "and": "and", "or": "or", "xor": "xor",
    "lt": "icmp slt", "le": "icmp sle", "gt": "icmp sgt", "ge": "icmp sge",
    "eq": "icmp eq", "ne": "icmp ne", "below": "icmp ult",
}  # fmt: skip
_CASTS: dict[tuple[str | None, str | None], str] = {
    ("bool", "int"): "zext",
    ("bool", "real"): "uitofp",
    ("int", "real"): "sitofp",
    ("real", "int"): "fptosi",
}


class Surroundings(Protocol):
    """What the loops around the body provide."""

    words: list[Value]
    totals: dict[Total, Value]
    queues: dict[Memory, Queue]

    def place(self, node: Node) -> Value: ...
    def load(self, point: Point) -> Value: ...
    def store(self, point: Point, value: Value, mask: Value | None) -> None: ...


def combine(text: Text, total: Total, so_far: Value, value: Value) -> Value:
    """A NaN wins, so that a test of the result cannot miss it."""
    if total.operation == "sum":
        return text.binary("fadd", so_far, value)
    better = text.binary("fcmp ogt" if total.operation == "max" else "fcmp olt", value, so_far)
    return text.select(
        text.binary("or", better, text.binary("fcmp uno", value, value)), value, so_far
    )


class VectorWriter:
    def __init__(self, text: Text, lanes: Lanes, around: Surroundings, avx512: bool) -> None:
        self.text, self.lanes, self.around = text, lanes, around
        self.real = text.elements["real"]
        self.format = np.finfo(np.float32 if self.real == "float" else np.float64)
        self.native_scale = avx512 and text.width * self.format.bits == 512
        self.values: dict[Node, Value] = {}

    def block(self, block: Block, mask: Value | None) -> None:
        for node in block:
            if value := self._node(node, mask):
                self.values[node] = value

    def _value(self, node: Node) -> Value:
        if node in self.values:
            return self.values[node]
        element = self.text.elements[str(node.kind)]
        if node.op == "constant":
            return self.text.constant(element, node.detail)
        self.values[node] = self.text.cell(self.text.vector(element))  # A variable.
        return self.values[node]

    def _node(self, node: Node, mask: Value | None) -> Value | None:
        text, around = self.text, self.around
        if node.op == "loop":
            self._loop(node, mask)
            return None
        args = [self._value(each) for each in node.args]
        match node.op:
            case "if":
                self._side(node, node.blocks[0], args[0], mask)
                self._side(node, node.blocks[1], text.binary("xor", args[0], 1), mask)
            case "assign":
                text.set(args[0], args[1], mask if node.args[0] in self.lanes.varying else None)
            case "store":
                around.store(node.detail, args[0], mask)
            case "put":
                self._items(node.detail).store(self._index(node.args[0]), args[1:], mask)
            case "check":
                with self._where(node.args[0], text.binary("xor", args[0], 1), mask):
                    text.do(f"store {integer(node.detail)}, {around.words[0]}")
            case "faulted":
                return text.binary("icmp ne", text.load_one(around.words[0], "int64"), 0)
            case "part":
                lanes = range(node.detail, 2 * text.width, 2)
                dtype = "float32" if args[0].element == "float" else "float64"
                return text.widen(text.shuffle(args, lanes), dtype)
            case "reduce":
                widen = "fpext" if node.args[0].kind == "real" else "sitofp"
                cell, value = around.totals[node.detail], text.convert(widen, args[0], "double")
                text.set(cell, combine(text, node.detail, text.get(cell), value), mask)
            case "read":
                return text.get(args[0])
            case "first_lane":
                return text.splat(text.lane(args[0]))
            case "slot":
                return text.splat(around.words[node.detail])
            case "index" | "position":
                return around.place(node)
            case "load":
                return around.load(node.detail)
            case "fetch":
                return self._widened(self._fetch(node, mask), node.detail)
            case "atomic" if queue := around.queues.get(node.detail[0]):
                queue.add(args[0], args[1:], mask)
            case "atomic":
                memory, operation = node.detail
                before = self._items(memory).update(operation, args[0], args[1:], mask)
                return self._widened(before, memory)
            case "call":
                name = node.detail + "f" * (self.real == "float")
                if node not in self.lanes.varying:
                    # A uniform value is read from the first lane, which may be idle.
                    return text.splat(text.call(self.real, name, *map(text.lane, args)))
                return self._by_lane(
                    self.real, mask, lambda *x: text.call(self.real, name, *x), args
                )
            case _:
                return self._arithmetic(node, args)
        return None

    def _side(self, node: Node, block: Block, taken: Value, mask: Value | None) -> None:
        if block:
            with self._where(node.args[0], taken, mask) as active:
                self.block(block, active)

    @contextmanager
    def _where(self, condition: Node, taken: Value, mask: Value | None) -> Iterator[Value | None]:
        """Entered if any active lane has `taken`. Gives those that do."""
        text = self.text
        if condition in self.lanes.varying:
            mask = text.binary("and", mask, taken) if mask else taken
            entered = text.any(mask)
        else:
            entered = text.lane(taken)
        with text.when(entered):
            yield mask

    def _loop(self, node: Node, mask: Value | None) -> None:
        text = self.text
        diverges = node.args[0] in self.lanes.varying
        active = text.cell(text.vector("i1"))
        text.set(active, mask or text.constant("i1", 1))

        def test() -> Value:
            self.block(node.blocks[0], text.get(active) if diverges else mask)
            if not diverges:
                return text.lane(self._value(node.args[0]))
            text.set(active, text.binary("and", text.get(active), self._value(node.args[0])))
            return text.any(text.get(active))

        with text.loop(test):
            self.block(node.blocks[1], text.get(active) if diverges else mask)

    def _items(self, memory: Memory) -> Items:
        return Items(self.text, self.around.words[memory.slot], memory.dtype)

    def _index(self, index: Node) -> Value:
        """The first if the lanes' items are consecutive, else one for each lane."""
        where = self._value(index)
        return self.text.lane(where) if index in self.lanes.counting else where

    def _widened(self, items: Value, memory: Memory) -> Value:
        return items if kind_of(memory.dtype) == "complex" else self.text.widen(items, memory.dtype)

    def _fetch(self, node: Node, mask: Value | None) -> Value:
        text, items, (index, valid) = self.text, self._items(node.detail), node.args
        where, allowed = self._index(index), self._value(valid)
        if valid in self.lanes.varying:
            return items.load(where, text.binary("and", mask, allowed) if mask else allowed)
        result = text.cell(items.type)
        text.set(result, Value(items.type, "zeroinitializer"))
        with text.when(text.lane(allowed)):
            varies = index in self.lanes.varying
            text.set(
                result, items.load(where, mask) if varies else items.load_one(text.lane(where))
            )
        return text.get(result)

    def _by_lane(
        self, element: str, mask: Value | None, scalar: Callable[..., Value], args: list[Value]
    ) -> Value:
        text = self.text
        result = text.cell(text.vector(element))
        with (
            text.count(integer(0), integer(text.width)) as lane,
            text.when(text.lane(mask or text.constant("i1", 1), lane)),
        ):
            value = scalar(*(text.lane(each, lane) for each in args))
            text.set(
                result, text.let(result.type, f"insertelement {text.get(result)}, {value}, {lane}")
            )
        return text.get(result)

    def _arithmetic(self, node: Node, args: list[Value]) -> Value:
        text, first = self.text, args[0]
        real = first.element == self.real
        if node.op in (ops := _REAL_OPS if real else _INTEGER_OPS):
            return text.binary(ops[node.op], *args)
        match node.op:
            case "select":
                return text.select(*args)
            case "neg" if real:
                return text.let(first.type, f"fneg {first}")
            case "neg":
                return text.binary("sub", text.like(first, 0), first)
            case "abs":
                flags = () if real else (integer(0, "i1"),)
                return text.intrinsic("fabs" if real else "abs", first, *flags)
            case "shl" | "shr":
                return text.binary(
                    node.op.replace("shr", "ashr"), first, text.binary("and", args[1], 63)
                )
            case "quotient":
                # Idle lanes divide too, and must not trap.
                traps = text.binary("icmp ule", text.binary("add", args[1], 1), 1)
                divisor = text.select(traps, text.like(first, 1), args[1])
                if node in self.lanes.varying:
                    return text.binary("sdiv", first, divisor)
                # No vector unit divides integers, so each lane would take its turn.
                return text.splat(text.binary("sdiv", text.lane(first), text.lane(divisor)))
            case "cast":
                op = _CASTS[node.args[0].kind, node.kind]
                cast = text.convert(op, first, text.elements[str(node.kind)])
                return text.let(cast.type, f"freeze {cast}")
            case "scale":
                return self._scale(*args)
            case "exponent":
                bits = text.convert("bitcast", first, f"i{self.format.bits}")
                root = np.array(0.5**0.5, self.format.dtype).view(f"i{self.format.bits // 8}")
                shifted = text.binary(
                    "ashr", text.binary("sub", bits, int(root)), self.format.nmant
                )
                return text.convert("sitofp", text.convert("trunc", shifted, "i32"), self.real)
        return text.intrinsic(node.op, *args)

    def _scale(self, x: Value, n: Value) -> Value:
        text = self.text
        if self.native_scale:
            name = f"llvm.x86.avx512.mask.scalef.p{'s' if self.real == 'float' else 'd'}.512"
            return text.call(
                x.type, name, x, n, x, integer(-1, f"i{text.width}"), integer(4, "i32")
            )
        # In two halves, each of which is a normal number.
        whole = text.convert("fptosi", n, "i32")
        whole = text.let(whole.type, f"freeze {whole}")
        half = text.binary("ashr", whole, 1)
        for part in (half, text.binary("sub", whole, half)):
            biased = text.binary("add", part, self.format.maxexp - 1)
            bits = text.binary(
                "shl", text.convert("zext", biased, f"i{self.format.bits}"), self.format.nmant
            )
            x = text.binary("fmul", x, text.convert("bitcast", bits, self.real))
        return x
