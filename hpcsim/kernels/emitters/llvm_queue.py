"""LLVM that puts off a thread's updates of an array which the kernel never reads.

Scattered updates wait for memory one after another. From a queue, each item can be asked for well
before its turn. The order of an array's updates stays as it was.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from hpcsim.kernels.emitters.llvm_arrays import Items
from hpcsim.kernels.emitters.llvm_text import Text, Value, integer
from hpcsim.kernels.form import Memory, Program, walk

# A queue is drained once it holds `_FULL` updates, but for the last `_AHEAD`, which it asks for.
_FULL, _AHEAD = 384, 128


def queued_arrays(program: Program) -> dict[Memory, str]:
    """Those that only see one kind of atomic, whose results are unused; each with that kind."""
    nodes = list(walk(program.body))
    used = {argument for node in nodes for argument in node.args}
    uses: dict[Memory, set[str]] = defaultdict(set)
    for node in nodes:
        if node.op == "atomic":
            uses[node.detail[0]].add("other" if node in used else node.detail[1])
        elif node.op in ("fetch", "put"):
            uses[node.detail].add("other")
    return {memory: min(ops) for memory, ops in uses.items() if ops in ({"add"}, {"min"})}


class Queue:
    def __init__(self, items: Items, op: str, name: str) -> None:
        self.items, self.text, self.op, self.name = items, items.text, op, name
        room = _FULL + self.text.width + _AHEAD
        self.indices, self.terms = (self.text.buffer(d, room) for d in ("int64", items.dtype))
        self.length = self.text.cell("i64")

    def add(self, index: Value, parts: Sequence[Value], mask: Value | None) -> None:
        text, items = self.text, self.items
        terms = items.joined(parts)
        whole = text.all(mask or text.constant("i1", 1))
        with text.when(whole):
            self._append(index, terms, text.width)
        with (
            text.when(text.binary("xor", whole, 1)),
            items.each(index, terms, mask) as (_, i, term),
        ):
            self._append(i, term, 1)
        with text.when(text.binary("icmp sge", text.get(self.length), _FULL)):
            self.drain(keep=_AHEAD)

    def drain(self, keep: int = 0) -> None:
        text = self.text
        done = text.binary("sub", text.get(self.length), keep)
        arguments = self.items.base, self.indices, self.terms, done, Value("i32", "%threads")
        text.do(f"call void @{self.name}({', '.join(map(str, arguments))})")
        text.set(self.length, integer(keep))

    def definition(self) -> list[str]:
        """Of the function that makes the first updates, and moves the next to the front."""
        text, dtype = Text(self.text.width, "float64"), self.items.dtype
        base, indices, terms = (Value("ptr", f"%{name}") for name in ("base", "indices", "terms"))
        items, done = Items(text, base, dtype), Value("i64", "%done")

        def index(place: Value) -> Value:
            return text.let("i64", f"load i64, {text.address(indices, 'int64', place)}")

        for update in items.ways_to_update(self.op):
            with text.count(integer(0), done) as place:
                ahead = index(text.binary("add", place, _AHEAD))
                text.prefetch(text.address(base, dtype, ahead), writing=True)
                update(index(place), items.load_item(text.address(terms, dtype, place)))
        for buffer, held in (indices, "int64"), (terms, dtype):
            rest, size = text.address(buffer, held, done), _AHEAD * np.dtype(held).itemsize
            text.call(
                "void", "llvm.memmove.p0.p0.i64", buffer, rest, integer(size), integer(0, "i1")
            )
        self.text.declarations |= text.declarations
        parameters = f"{base}, {indices}, {terms}, {done}, i32 %threads"
        return text.function(f"internal void @{self.name}({parameters}) noinline")

    def _append(self, index: Value, terms: Value, count: int) -> None:
        text, length = self.text, self.text.get(self.length)
        text.do(f"store {index}, {text.address(self.indices, 'int64', length)}, align 8")
        self.items.store_item(text.address(self.terms, self.items.dtype, length), terms)
        text.set(self.length, text.binary("add", length, count))
