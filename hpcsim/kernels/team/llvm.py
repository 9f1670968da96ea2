"""LLVM for a team kernel. Each thread follows one path, so its values are not vectors."""

import platform
from types import SimpleNamespace
from typing import Any

import numpy as np

from hpcsim.kernels.emitters.lanes import Lanes
from hpcsim.kernels.emitters.llvm import ARGUMENTS, load_words
from hpcsim.kernels.emitters.llvm_body import VectorWriter
from hpcsim.kernels.emitters.llvm_text import Text, Value, integer, stored_type
from hpcsim.kernels.form import Memory, Node
from hpcsim.kernels.signature import kind_of
from hpcsim.kernels.team.reading import TeamProgram

_THREAD, _THREADS = Value("i32", "%thread"), Value("i32", "%threads")
_MEMBERS = {"block": _THREAD, "blocks": _THREADS, "place_in_block": integer(0, "i32")}
_UPDATES = {
    "fetch_add": "add",
    "claim": "add",
    "fetch_min": "min",
    "fetch_max": "max",
    "exchange": "xchg",
}
_BEATS = {"min": "icmp slt", "max": "icmp sgt", "fmin": "fcmp olt", "fmax": "fcmp ogt"}

# After so many looks at a barrier, a thread offers its core: perhaps to the one that it waits for.
_SPINS = 2000


class _ScalarText(Text):
    def vector(self, element: str) -> str:
        return element

    def constant(self, element: str, number: float) -> Value:
        return self.number(element, number)

    def splat(self, scalar: Value) -> Value:
        return scalar

    def lane(self, vector: Value, lane: Value | None = None) -> Value:
        return vector


class _Writer(VectorWriter):
    def __init__(self, text: Text, program: TeamProgram) -> None:
        words = load_words(text, ARGUMENTS, program.slots)
        thread = text.convert("sext", _THREAD, "i64")
        for slot, table in program.tables.items():
            first = text.binary("mul", thread, table.length)
            words[slot] = text.address(words[slot], table.dtype, first)
        totals = {total: text.cell("double") for total in program.totals}
        around: Any = SimpleNamespace(words=words, totals=totals)
        super().__init__(text, Lanes(), around, avx512=False)
        self.tables = program.tables

    def _node(self, node: Node, mask: Value | None) -> Value | None:
        if node.op not in ("member", "fetch", "put", "atomic", "team"):
            return super()._node(node, mask)
        text, args = self.text, [self._value(each) for each in node.args]
        match node.op:
            case "member":
                return text.convert("sext", _MEMBERS[node.detail], "i64")
            case "fetch":
                item = text.cell(stored_type(node.detail.dtype))
                text.set(item, text.number(item.type, 0))
                with text.when(args[1]):
                    text.set(item, text.load_one(self._at(node.detail, args[0]), node.detail.dtype))
                return text.widen(text.get(item), node.detail.dtype)
            case "put":
                value = text.narrow(args[1], node.detail.dtype)
                text.do(f"store {value}, {self._at(node.detail, args[0])}")
                return None
            case "atomic":
                return self._update(f"fetch_{node.detail[1]}", node.detail[0], *args)
        name, of = node.detail
        if name == "barrier":
            self._barrier(self.around.words[of.slot])
        elif name == "drain":
            total = self.around.totals[of[0]]
            at = self._at(of[1], args[0])
            text.let("double", f"atomicrmw fadd {at}, {text.get(total)} monotonic")
            text.set(total, text.number("double", 0))
        elif name != "block_barrier":
            return self._update(name, of, *args)
        return None

    def _at(self, memory: Memory, index: Value) -> Value:
        return self.text.address(self.around.words[memory.slot], memory.dtype, index)

    def _update(self, name: str, memory: Memory, index: Value, *given: Value) -> Value:
        text, dtype, at = self.text, memory.dtype, self._at(memory, index)
        values, real = [text.narrow(each, dtype) for each in given], kind_of(dtype) == "real"
        if name == "replace":
            bits = f"i{8 * np.dtype(dtype).itemsize}"
            old, new = (text.bitcast(each, bits) for each in values)
            pair = text.let(f"{{{bits}, i1}}", f"cmpxchg {at}, {old}, {new} monotonic monotonic")
            found = text.bitcast(text.let(bits, f"extractvalue {pair}, 0"), values[0].type)
            return text.widen(found, dtype)
        (value,), op = values, "f" * real + _UPDATES[name]
        before = text.cell(value.type)
        # A lock is slow, and needless where no other thread can be.
        shared = text.binary("icmp ne", _THREADS, 1)
        if memory.slot in self.tables:
            shared = integer(0, "i1")
        with text.when(shared):
            text.set(before, text.let(value.type, f"atomicrmw {op} {at}, {value} monotonic"))
        with text.when(text.binary("xor", shared, 1)):
            text.set(before, found := text.load_one(at, dtype))
            if op in _BEATS:
                value = text.select(text.binary(_BEATS[op], value, found), value, found)
            elif op != "xchg":
                value = text.binary(op, found, value)
            text.do(f"store {value}, {at}")
        return text.widen(text.get(before), dtype)

    def _barrier(self, gate: Value) -> None:
        """The additions come to 2**31, so the top bit turns over when the last thread arrives."""
        text, op = self.text, self.text.binary
        rest = op("sub", integer(1 - 2**31, "i32"), _THREADS)
        share = text.select(op("icmp eq", _THREAD, 0), rest, integer(1, "i32"))
        before = text.let("i32", f"atomicrmw add {gate}, {share} acq_rel")

        def closed() -> Value:
            now = text.let("i32", f"load atomic i32, {gate} acquire, align 4")
            return op("icmp sge", op("xor", before, now), 0)

        looks = text.cell("i64")
        text.set(looks, integer(0))
        with text.loop(closed):
            text.set(looks, op("add", text.get(looks), 1))
            if platform.machine() == "x86_64":
                text.call("void", "llvm.x86.sse2.pause")
            with text.when(op("icmp sgt", text.get(looks), _SPINS)):
                text.call("i32", "sched_yield")


def emit_llvm_team(program: TeamProgram) -> str:
    text = _ScalarText(1, program.real)
    _Writer(text, program).block(program.body, None)
    head = f"void @kernel(ptr noalias {ARGUMENTS.name}, {_THREAD}, {_THREADS}) nounwind"
    return "\n".join([*text.function(head), *text.declarations, ""])
