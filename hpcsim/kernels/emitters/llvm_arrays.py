"""LLVM that reads, writes and updates the items of arrays, one item for each lane.

Complex items stay as memory holds them, in a vector twice as long, until a part is asked for.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from hpcsim.kernels.emitters.llvm_text import Text, Value, integer, stored_type
from hpcsim.kernels.signature import kind_of, part_dtype


class Items:
    """One array. An index is a vector, or a scalar where the lanes' items are consecutive."""

    def __init__(self, text: Text, base: Value, dtype: str) -> None:
        self.text, self.base, self.dtype = text, base, dtype
        self.part, self.complex = part_dtype(dtype), kind_of(dtype) == "complex"
        self.parts = 1 + self.complex
        self.type = f"<{self.parts * text.width} x {stored_type(self.part)}>"

    def load_one(self, index: Value) -> Value:
        """The same item in every lane."""
        text = self.text
        item = self.load_item(text.address(self.base, self.dtype, index))
        return text.shuffle([item], [*range(self.parts)] * text.width)

    def load(self, index: Value, mask: Value | None) -> Value:
        text, address = self.text, self.text.address(self.base, self.dtype, index)
        if self.dtype == "complex128":
            return text.load(*self._by_parts(address, mask), length=2 * text.width)
        return text.bitcast(text.load(address, self.dtype, mask), self.type)

    def store(self, index: Value, parts: Sequence[Value], mask: Value | None) -> None:
        text, address = self.text, self.text.address(self.base, self.dtype, index)
        value, dtype = self.joined(parts), self.dtype
        if dtype == "complex128":
            address, dtype, mask = self._by_parts(address, mask)
        elif self.complex:
            value = text.bitcast(value, text.vector("i64"))
        text.store(address, dtype, value, mask)

    def update(self, op: str, index: Value, parts: Sequence[Value], mask: Value | None) -> Value:
        """Lane by lane, since two may hold the same index. Gives the items as they were."""
        before = self.text.cell(self.type)
        for update in self.ways_to_update(op):
            with self.each(index, self.joined(parts), mask) as (lane, where, term):
                self.store_item(self._slot(before, self.dtype, lane), update(where, term))
        return self.text.get(before)

    @contextmanager
    def each(self, index: Value, terms: Value, mask: Value | None) -> Iterator[tuple[Value, ...]]:
        """A loop over the active lanes, which gives each one's number, index and term."""
        text = self.text
        cells = text.cell(index.type), text.cell(terms.type)
        for cell, value in zip(cells, (index, terms)):
            text.set(cell, value)
        with text.active_lanes(mask) as lane:
            where = text.let("i64", f"load i64, {self._slot(cells[0], 'int64', lane)}")
            yield lane, where, self.load_item(self._slot(cells[1], self.dtype, lane))

    def ways_to_update(self, op: str) -> Iterator[Callable[[Value, Value], Value]]:
        """Each within the branch that takes it. A lone thread needs no lock, which is slow."""
        text = self.text
        for test, way in ("icmp eq", self._plainly), ("icmp ne", self._locked):

            def update(index: Value, term: Value, way: Callable[..., Value] = way) -> Value:
                return way(op, text.address(self.base, self.dtype, index), term)

            with text.when(text.binary(test, Value("i32", "%threads"), 1)):
                yield update

    def _plainly(self, op: str, address: Value, term: Value) -> Value:
        text, earlier = self.text, self.load_item(address)
        if op == "min":
            later = text.intrinsic("smin", earlier, term)
        else:
            later = text.binary(self._instruction(op), earlier, term)
        self.store_item(address, later)
        return earlier

    def _locked(self, op: str, address: Value, term: Value) -> Value:
        text = self.text

        def atomic(at: Value, value: Value) -> Value:
            return text.let(
                value.type, f"atomicrmw {self._instruction(op)} {at}, {value} monotonic"
            )

        if self.dtype == "complex64":
            return atomic(address, term)
        for part in map(integer, range(self.parts)):
            earlier = atomic(text.address(address, self.part, part), text.lane(term, part))
            term = text.let(term.type, f"insertelement {term}, {earlier}, {part}")
        return term

    def _instruction(self, op: str) -> str:
        return "fadd" if kind_of(self.part) == "real" else op

    def _slot(self, cell: Value, dtype: str, lane: Value) -> Value:
        return self.text.address(Value("ptr", cell.name), dtype, lane)

    def load_item(self, address: Value) -> Value:
        type_ = f"<{self.parts} x {stored_type(self.part)}>"
        return self.text.let(type_, f"load {type_}, {address}, align {self._alignment}")

    def store_item(self, address: Value, item: Value) -> None:
        self.text.do(f"store {item}, {address}, align {self._alignment}")

    @property
    def _alignment(self) -> int:
        return np.dtype(self.dtype).itemsize

    def joined(self, parts: Sequence[Value]) -> Value:
        stored = [self.text.narrow(part, self.part) for part in parts]
        return self._interleaved(*stored) if self.complex else stored[0]

    def _interleaved(self, first: Value, second: Value) -> Value:
        width = self.text.width
        return self.text.shuffle(
            [first, second], [n // 2 + n % 2 * width for n in range(2 * width)]
        )

    def _by_parts(self, address: Value, mask: Value | None) -> tuple[Value, str, Value | None]:
        """No vector unit moves items of 16 bytes under a mask."""
        if address.type != "ptr":
            second = self.text.address(address, self.part, self.text.constant("i64", 1))
            address = self._interleaved(address, second)
        return address, self.part, mask and self._interleaved(mask, mask)
