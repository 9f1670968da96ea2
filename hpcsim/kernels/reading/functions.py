"""Python's operators, built-ins and `math`, in terms of the typed form."""

import ast
import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcsim.kernels import elementary, intrinsics, numpy_like
from hpcsim.kernels.form import EFFECTS, Node, walk
from hpcsim.kernels.reading.algebra import ApproximateBuilder
from hpcsim.kernels.reading.builder import Complex, Number, describe, is_number, kind, widest
from hpcsim.kernels.reading.complex_numbers import ComplexFunctions
from hpcsim.kernels.reading.launch import Launch
from hpcsim.kernels.reading.parameters import ArrayParameter
from hpcsim.kernels.reading.source import NeedsConstant, Refusal, definition_place
from hpcsim.kernels.signature import padded_axes

MOST_UNROLLED = 1024

_PLAIN: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip

_LIBM = {
    **dict.fromkeys(
        "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh "  # noqa: SIM905
        "acosh atanh erf erfc cbrt".split(),
        1,
    ),
    **dict.fromkeys(("atan2", "hypot", "fmod", "pow"), 2),
}


@dataclass(frozen=True)
class Range:
    start: Any
    stop: Any
    step: int


def items(value: Any) -> tuple[Any, ...]:
    """What a loop over `value` visits, which must be known at compile time."""
    if isinstance(value, tuple):
        return value
    if not isinstance(value, Range):
        raise Refusal(f"a loop runs over range() or a tuple, not over {describe(value)}")
    if isinstance(value.start, Node) or isinstance(value.stop, Node):
        raise NeedsConstant("the bounds of this range must be known when the kernel is compiled")
    steps = range(value.start, value.stop, value.step)
    if steps[MOST_UNROLLED:]:
        raise Refusal(f"this loop must be unrolled, which stops at {MOST_UNROLLED} rounds")
    return tuple(steps)


def _folded(function: Callable[..., Any], *values: Any) -> Any:
    try:
        result = function(*values)
    except (ArithmeticError, ValueError) as error:
        raise Refusal(str(error)) from None
    kind(result)
    return result


def _known(*values: Any) -> bool:
    widest(*values)
    return not any(isinstance(value, Node) for value in values)


class Functions:
    """`inline(function, *arguments)` reads a function written in the kernel language."""

    def __init__(self, launch: Launch, device: str, inline: Callable[..., Any]) -> None:
        self.launch, self.inline = launch, inline
        self.build = build = launch.build
        self.inlined = elementary.implementations(
            device, build.program.real, build.program.approximate
        )
        apply = build.apply
        self.complex = ComplexFunctions(self)

        def direct(op: str) -> Callable[..., Any]:
            return functools.partial(apply, op)

        mathematics: dict[str, Callable[..., Any]] = {
            **{name: functools.partial(self.libm, name) for name in _LIBM},
            "log": self.log,
            "pow": lambda x, y: self.power(self.convert(x, "real"), y),
            "sqrt": lambda x: apply("sqrt", x),
            "copysign": lambda x, y: apply("copysign", x, y),
            "fabs": lambda x: apply("abs", self.convert(x, "real")),
            "isnan": lambda x: apply("ne", x, x),
            "isinf": lambda x: apply("eq", apply("abs", x), math.inf),
            "isfinite": lambda x: apply("lt", apply("abs", x), math.inf),
        }
        self.table: dict[Any, Callable[..., Any]] = {
            **{getattr(np, name): f for name, f in mathematics.items() if hasattr(np, name)},
            **{getattr(math, name): f for name, f in mathematics.items()},
            **{
                getattr(np, name): lambda *values, name=name: inline(
                    getattr(numpy_like, name), *values
                )
                for name in ("maximum", "minimum", "clip", "sign", "where", "floor", "ceil")
            },
            intrinsics.library: lambda function, x: build.pure(
                "call", "real", x, detail=function.__name__
            ),
            math.floor: lambda x: self.rounded("floor", x),
            math.ceil: lambda x: apply("neg", self.rounded("floor", apply("neg", x))),
            math.trunc: lambda x: self.convert(x, "int"),
            round: lambda x: self.rounded("rint", x),
            int: lambda x: self.convert(x, "int"),
            float: lambda x: self.convert(x, "real"),
            bool: build.truth,
            pow: functools.partial(self.operate, ast.Pow()),
            min: functools.partial(self.extreme, "lt"),
            max: functools.partial(self.extreme, "gt"),
            sum: self.sum,
            len: lambda x: x.shape[0] if isinstance(x, ArrayParameter) else len(items(x)),
            range: self.range,
            tuple: items,
            zip: lambda *values: tuple(zip(*map(items, values))),
            enumerate: lambda values: tuple(enumerate(items(values))),
            intrinsics.index: self.index,
            intrinsics.unchecked: lambda table, index: launch.fetch(table.memory, index),
            intrinsics.owned: functools.partial(self.vouch, False),
            intrinsics.listed: functools.partial(self.vouch, True),
            intrinsics.first_lane: lambda x: build.pure("first_lane", "int", x),
            intrinsics.row_body: self.row_body,
            intrinsics.apart: self.apart,
            intrinsics.atomic_add: functools.partial(self.atomic, "add"),
            intrinsics.atomic_min: functools.partial(self.atomic, "min"),
            **{
                getattr(intrinsics, name): direct(name)
                for name in ("rint", "floor", "scale", "exponent", "fma", "quotient")
            },
            **self.complex.table,
        }

    def operate(self, op: ast.AST, left: Any, right: Any) -> Any:
        if isinstance(op, ast.Add) and isinstance(left, tuple) and isinstance(right, tuple):
            return left + right
        if (
            isinstance(op, ast.Eq | ast.NotEq)
            and isinstance(left, tuple)
            and isinstance(right, tuple)
        ):
            equal: Any = len(left) == len(right)
            for pair in zip(left, right):
                equal = self.build.apply("and", equal, self.operate(ast.Eq(), *pair))
            return self.build.apply("xor", equal, isinstance(op, ast.NotEq))
        if isinstance(left, Complex) or isinstance(right, Complex):
            return self.complex.operate(op, left, right)
        if isinstance(op, ast.LShift | ast.RShift):
            return self.shift("shl" if isinstance(op, ast.LShift) else "shr", left, right)
        if type(op) in _PLAIN:
            return self.build.apply(_PLAIN[type(op)], left, right)
        if isinstance(op, ast.Pow):
            return self.power(left, right)
        if not isinstance(op, ast.FloorDiv | ast.Mod):
            raise Refusal(f"the operator {type(op).__name__} is not part of the kernel language")
        divides = isinstance(op, ast.FloorDiv)
        if _known(left, right):
            return _folded(operator.floordiv if divides else operator.mod, left, right)
        if widest(left, right) == "real":
            helper = elementary.real_floor_divide if divides else elementary.real_modulo
            return self.inline(helper, left, right)
        return self.inline(elementary.floor_divide if divides else elementary.modulo, left, right)

    def sum(self, values: Any, start: Any = 0) -> Any:
        return functools.reduce(functools.partial(self.operate, ast.Add()), items(values), start)

    def negate(self, value: Any) -> Any:
        if isinstance(value, Complex):
            return Complex(*map(self.negate, value.parts))
        return self.build.apply("neg", value)

    def shift(self, op: str, value: Any, count: Any) -> Number:
        """As in NumPy, a count outside 0 to 63 shifts every bit out."""
        apply, select = self.build.apply, self.build.select
        shifted = apply(op, value, count)
        if _known(value, count):
            return shifted
        emptied = 0 if op == "shl" else apply(op, value, 63)
        return select(self.launch.within(count, 64), shifted, emptied)

    def power(self, base: Any, exponent: Any) -> Number:
        apply = self.build.apply
        if _known(base, exponent):
            whole = widest(base, exponent) != "real" and 0 <= exponent <= 1024
            return _folded(operator.pow if whole else math.pow, base, exponent)
        if not isinstance(exponent, Node) and abs(exponent) <= 64 and exponent == int(exponent):
            result: Any = 1.0 if exponent < 0 or widest(base, exponent) == "real" else 1
            base = self.convert(base, kind(result))
            for bit in f"{abs(int(exponent)):b}":
                result = apply("mul", result, result)
                result = apply("mul", result, base) if bit == "1" else result
            return apply("div", 1.0, result) if exponent < 0 else result
        if not isinstance(exponent, Node) and exponent == 0.5:
            return apply("sqrt", base)
        return self.libm("pow", base, exponent)

    def libm(self, name: str, *values: Any) -> Number:
        if len(values) != _LIBM[name]:
            raise Refusal(f"{name} takes {_LIBM[name]} arguments in a kernel, not {len(values)}")
        if _known(*values):
            return _folded(getattr(math, name), *values)
        args = tuple(self.build.cast(value, "real") for value in values)
        if name == "exp" and isinstance(self.build, ApproximateBuilder):
            return self.build.exponential(args[0], functools.partial(self.libm, "exp2"))
        if name in self.inlined:
            form = elementary.FORMATS[self.build.program.real]
            return self.build.remember(
                (name, args), lambda: self.inline(self.inlined[name], *args, form)
            )
        return self.build.pure("call", "real", *args, detail=name)

    def log(self, x: Any, base: Any = None) -> Number:
        natural = self.libm("log", x)
        return natural if base is None else self.build.apply("div", natural, self.libm("log", base))

    def convert(self, value: Any, to: Any) -> Number:
        node = self.build.cast(value, to)
        return node.detail if node.op == "constant" else node

    def rounded(self, op: str, x: Any) -> Number:
        return self.convert(self.build.apply(op, x) if kind(x) == "real" else x, "int")

    def extreme(self, beats: str, first: Any, *others: Any) -> Number:
        values = (first, *others) if others else items(first)
        if not values:
            raise Refusal("an empty tuple has no least or greatest item")
        build = self.build
        return functools.reduce(lambda a, b: build.select(build.apply(beats, b, a), b, a), values)

    def range(self, first: Any, stop: Any = None, step: Any = 1) -> Range:
        start, stop = (0, first) if stop is None else (first, stop)
        if widest(start, stop, step) == "real":
            raise Refusal("range takes integers")
        if isinstance(step, Node) or step == 0:
            raise NeedsConstant("the step of a range must be a constant other than zero")
        return Range(start, stop, step)

    def index(self) -> tuple[Any, ...]:
        if not isinstance(self.launch.over, int):
            raise Refusal(
                "hpcsim.index() is for stencils: a range kernel's first parameter is its index"
            )
        if self.launch.bricks:
            return self.launch.bricks.index()
        return tuple(
            self.build.pure("index", "int", detail=a) for a in padded_axes(self.launch.over)
        )

    def vouch(self, ghost: bool, place: Node) -> Node:
        self.launch.vouched[place] = ghost
        return place

    def apart(self, function: Any, *arguments: Any) -> Node:
        """A product that two calls shared would not be fused as one that a single call makes."""
        with self.build.inside([]) as block:
            value = self.inline(function, *arguments)
        if not is_number(value) or any(node.op in EFFECTS - {"check"} for node in walk(block)):
            self.launch.place = definition_place(function)
            raise Refusal(f"{function.__name__} must return one number, and change nothing")
        self.build.block += block
        self.build.program.row_operations = sum(1 for _ in walk(block))
        return self.build.cast(value, "real")

    def row_body(self, function: Any, *arguments: Any) -> None:
        start = len(self.build.block)
        if self.inline(function, *arguments) is not None:
            self.launch.place = definition_place(function)
            raise Refusal(f"{function.__name__} must return nothing: write to a field")
        program = self.build.program
        program.row_operations = sum(
            (1 for _ in walk(self.build.block[start:])), program.row_operations or 0
        )

    def atomic(self, op: str, array: Any, where: Any, value: Any) -> Any:
        if not isinstance(array, ArrayParameter):
            raise Refusal(f"atomics work on arrays, not on {describe(array)}")
        return array.access(op, where, value)
