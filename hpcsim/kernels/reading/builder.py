"""Append typed nodes to a program: promotion, folding of constants, and reuse of equal values.

While a kernel is read, a value that is known at compile time is the Python object itself, and
any other number is a `Node`. A complex number is a pair of those.
"""

import math
import operator
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcsim.kernels.form import Block, Kind, Node, Program
from hpcsim.kernels.reading.source import Refusal

Number = Node | bool | int | float

MOST_NODES = 200_000

_WIDTH: dict[Kind, int] = {"bool": 0, "int": 1, "real": 2}
_COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne"})
_BITWISE = frozenset({"and", "or", "xor"})
_FOLD: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name) for name in (*_COMPARISONS, "add", "sub", "mul", "neg", "xor")
    },
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "div": operator.truediv,
    "abs": abs,
    "rint": lambda x: float(np.rint(x)),
    "floor": lambda x: float(np.floor(x)),
    "sqrt": math.sqrt,
    "copysign": math.copysign,
}
_REAL = frozenset({"div", "fma", "sqrt", "rint", "floor", "scale", "exponent", "copysign"})


@dataclass(frozen=True)
class Complex:
    real: Number
    imag: Number

    @property
    def parts(self) -> tuple[Number, Number]:
        return self.real, self.imag


def as_complex(value: Any) -> Complex:
    if isinstance(value, Complex):
        return value
    kind(value)
    return Complex(value, 0.0)


def kind(value: Any) -> Kind:
    if isinstance(value, Node) and value.kind:
        return value.kind
    if isinstance(value, bool | int | float):
        return "bool" if isinstance(value, bool) else "int" if isinstance(value, int) else "real"
    if isinstance(value, Complex):
        raise Refusal("a complex number cannot be used here: take its .real, .imag or abs()")
    raise Refusal(f"a number is needed here, not {describe(value)}")


def is_number(value: Any) -> bool:
    return isinstance(value, Node | bool | int | float)


def widest(*values: Any) -> Kind:
    return max(map(kind, values), key=_WIDTH.__getitem__)


def describe(value: Any) -> str:
    if is_number(value):
        return "a number"
    if isinstance(value, Complex):
        return "a complex number"
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    if value is None:
        return "None (does a helper lack its return?)"
    return getattr(value, "description", f"a {type(value).__name__}")


class Builder:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.block = program.body
        self._known: ChainMap[Hashable, Any] = ChainMap()
        self._constants: dict[tuple[Kind, str], Node] = {}
        self._nodes = 0

    def emit(self, op: str, result: Kind | None, *args: Node, detail: Any = None) -> Node:
        self._nodes += 1
        if self._nodes > MOST_NODES:
            raise Refusal(f"with loops unrolled, the kernel passes {MOST_NODES:,} operations")
        node = Node(op, result, args, detail)
        self.block.append(node)
        return node

    def remember(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """What `make` gave for this key in this block or around it, or else what it gives now."""
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def pure(self, op: str, result: Kind, *args: Node, detail: Any = None) -> Node:
        return self.remember(
            (op, result, args, detail), lambda: self.emit(op, result, *args, detail=detail)
        )

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer = self.block, self._known
        self.block, self._known = block, self._known.new_child()
        try:
            yield block
        finally:
            self.block, self._known = outer

    @contextmanager
    def when(self, condition: Any) -> Iterator[None]:
        """What is built within runs only where `condition` holds."""
        branch = self.emit("if", None, self.cast(condition, "bool"))
        branch.blocks = ([], [])
        with self.inside(branch.blocks[0]):
            yield

    def slot(self, word: Any) -> int:
        self.program.slots.append(word)
        return len(self.program.slots) - 1

    def scalar(self, result: Kind) -> Node:
        """The next argument word, as a number."""
        word: Kind = "real" if result == "real" else "int"
        return self.cast(self.emit("slot", word, detail=self.slot(word)), result)

    def cast(self, value: Any, to: Kind) -> Node:
        if kind(value) == to and isinstance(value, Node):
            return value
        if isinstance(value, Node):
            if to == "bool":
                return self.pure("ne", "bool", value, self.cast(0, kind(value)))
            return self.pure("cast", to, value)
        try:
            value = {"bool": bool, "int": int, "real": float}[to](value)
        except (OverflowError, ValueError) as error:
            raise Refusal(str(error)) from None
        if to == "int" and not -(2**63) <= value < 2**63:
            raise Refusal(f"{value} does not fit a 64-bit integer")
        return self._constants.setdefault((to, repr(value)), Node("constant", to, (), value))

    def truth(self, value: Any) -> Node | bool:
        if isinstance(value, Node):
            return self.cast(value, "bool")
        if isinstance(value, Complex):
            return self.truth(self.apply("or", *map(self.truth, value.parts)))
        if hasattr(value, "description"):
            raise Refusal(f"{describe(value)} is neither true nor false: index it")
        return bool(value)

    def apply(self, op: str, *values: Any) -> Number:
        """One arithmetic, bitwise or comparing operation, with Python's promotions."""
        operands = "real" if op in _REAL else widest(*values)
        if operands == "real" and op in (*_BITWISE, "shl", "shr"):
            raise Refusal("bitwise operators take integers and truth values, not reals")
        if operands == "bool" and op not in _BITWISE:
            operands = "int"
        if op in _FOLD and all(is_number(v) and not isinstance(v, Node) for v in values):
            try:
                return _FOLD[op](*values)
            except (ArithmeticError, MemoryError, ValueError) as error:
                raise Refusal(str(error) or "this constant is too large") from None
        args = [self.cast(value, operands) for value in values]
        neutral = {"mul": 1, "div": 1, "add": 0, "sub": 0}.get(op)
        if neutral is not None:
            for side in (1, 0) if op in ("add", "mul") else (1,):
                if args[side].op == "constant" and args[side].detail == neutral:
                    return args[1 - side]
        return self.pure(op, "bool" if op in _COMPARISONS else operands, *args)

    def select(self, condition: Any, then: Any, otherwise: Any) -> Number:
        result = widest(then, otherwise)
        if not isinstance(condition, Node):
            return then if condition else otherwise
        choices = self.cast(then, result), self.cast(otherwise, result)
        return self.pure("select", result, self.cast(condition, "bool"), *choices)

    def assign(self, variable: Node, value: Any) -> None:
        self.emit("assign", None, variable, self.cast(value, kind(variable)))

    def read(self, variable: Node) -> Node:
        return self.emit("read", variable.kind, variable)
