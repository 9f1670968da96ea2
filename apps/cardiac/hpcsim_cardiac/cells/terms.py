"""Expressions as a graph of shared terms: to evaluate, rewrite, differentiate and write as source.

A term holds operations and numbers alone, so nothing of a model's text can reach the source.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np

_INFIX: dict[str, Callable[..., Any]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power,
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "==": np.equal, "!=": np.not_equal, "and": np.logical_and, "or": np.logical_or,
}  # fmt: skip
_CALLS = [
    "exp",
    "expm1",
    "log",
    "sqrt",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "floor",
    "ceil",
    "abs",
    "minimum",
    "maximum",
]
_OPERATIONS: dict[str, Any] = (
    _INFIX
    | {name: getattr(np, name) for name in _CALLS}
    | {"neg": np.negative, "not": np.logical_not, "if": np.where}
)
_FORMS = {"neg": "(-{0})", "not": "(not {0})", "if": "({1} if {0} else {2})"}
_LONGEST_INLINE = 400


class Term:
    """Equal terms are one object. `value` is a number's value, or an input's source text."""

    _known: ClassVar[WeakValueDictionary[Any, "Term"]] = WeakValueDictionary()
    op: str
    args: tuple["Term", ...]
    value: Any
    inputs: frozenset["Term"]

    def __new__(cls, op: str, args: tuple["Term", ...] = (), value: Any = None) -> "Term":
        if (term := cls._known.get((op, args, value))) is None:
            term = cls._known[op, args, value] = super().__new__(cls)
            term.op, term.args, term.value = op, args, value
            own = [term] if op == "input" else []
            term.inputs = frozenset(own).union(*(each.inputs for each in args))
        return term

    def __add__(self, other: "Term | float") -> "Term":
        return apply("+", self, other)

    def __sub__(self, other: "Term | float") -> "Term":
        return apply("-", self, other)

    def __mul__(self, other: "Term | float") -> "Term":
        return apply("*", self, other)

    def __truediv__(self, other: "Term | float") -> "Term":
        return apply("/", self, other)

    def __neg__(self) -> "Term":
        return apply("neg", self)


def number(value: float) -> Term:
    return Term("number", value=float(value))


def given(text: str) -> Term:
    return Term("input", value=text)


ZERO, ONE = number(0), number(1)


def apply(op: str, *operands: Term | float) -> Term:
    """With constants worked out in double precision, and zeros and ones dropped."""
    args = tuple(each if isinstance(each, Term) else number(each) for each in operands)
    if all(each.op == "number" for each in args):
        with np.errstate(all="ignore"):
            return number(_OPERATIONS[op](*(each.value for each in args)))
    first, last = args[0], args[-1]
    if op == "if" and (first.op == "number" or args[1] is last):
        return last if first is ZERO else args[1]
    if op in ("and", "or") and "number" in (first.op, last.op):
        known, other = args if first.op == "number" else args[::-1]
        return other if bool(known.value) == (op == "and") else known
    if (op in ("*", "/") and first is ZERO) or (op == "*" and last is ZERO):
        return ZERO
    if (op in ("+", "-") and last is ZERO) or (op in ("*", "/", "**") and last is ONE):
        return first
    if (op == "+" and first is ZERO) or (op == "*" and first is ONE):
        return last
    if op == "-" and first is ZERO:
        return -last
    if op == "neg" and first.op == "neg":
        return first.args[0]
    if op == "/" and first is ONE and last.op == "/" and last.args[0] is ONE:
        return last.args[1]
    return Term(op, args)


def ordered(roots: Iterable[Term]) -> list[Term]:
    """All that the roots need, each after its operands."""
    done: dict[Term, None] = {}
    pending = list(roots)[::-1]
    while pending:
        if missing := [each for each in pending[-1].args if each not in done]:
            pending += missing[::-1]
        else:
            done[pending.pop()] = None
    return list(done)


def evaluate(roots: Iterable[Term], inputs: Mapping[Term, Any]) -> dict[Term, Any]:
    """The value of every term under the roots, for inputs that are numbers or arrays."""
    values = dict(inputs)
    with np.errstate(all="ignore"):
        for term in ordered(roots):
            if term.op == "number":
                values[term] = term.value
            elif term not in values:
                values[term] = _OPERATIONS[term.op](*(values[each] for each in term.args))
    return values


def rebuilt(term: Term, new: Mapping[Term, Term]) -> Term:
    args = tuple(new[each] for each in term.args)
    return term if args == term.args else apply(term.op, *args)


def substitute(roots: Sequence[Term], changes: Mapping[Term, Term]) -> list[Term]:
    new: dict[Term, Term] = {}
    for term in ordered(roots):
        new[term] = changes.get(term) or rebuilt(term, new)
    return [new[root] for root in roots]


def slopes(roots: Iterable[Term], by: Term) -> dict[Term, Term]:
    """The derivative of every term under the roots, by one of their inputs."""
    found = {by: ONE}
    for term in ordered(roots):
        if term is not by:
            moves = by in term.inputs
            found[term] = _slope(term, [found[each] for each in term.args]) if moves else ZERO
    return found


def _slope(term: Term, d: list[Term]) -> Term:
    x, y = term.args[0], term.args[-1]
    match term.op:
        case "+" | "-" | "neg":
            return apply(term.op, *d)
        case "*":
            return d[0] * y + x * d[1]
        case "/":
            return (d[0] - term * d[1]) / y
        case "**":
            return y * apply("**", x, y - 1) * d[0] + term * apply("log", x) * d[1]
        case "if":
            return apply("if", x, d[1], d[2])
        case "minimum" | "maximum":
            return apply("if", apply("==", term, x), *d)
        case "abs":
            return apply("if", apply("<", x, 0), -d[0], d[0])
        case "exp":
            return term * d[0]
        case "expm1":
            return (term + 1) * d[0]
        case "log":
            return d[0] / x
        case "sqrt":
            return d[0] / apply("maximum", term * 2, 1e-18)
        case "sin":
            return apply("cos", x) * d[0]
        case "cos":
            return -apply("sin", x) * d[0]
        case "tan":
            return (term * term + 1) * d[0]
        case "atan":
            return d[0] / (x * x + 1)
        case "asin" | "acos":
            return (d[0] if term.op == "asin" else -d[0]) / apply("sqrt", ONE - x * x)
    return ZERO  # Steps and conditions.


def write(signature: str, roots: Sequence[Term], result: str) -> str:
    """A function, valid in Python and in kernels, that returns `result` filled with the roots.

    A term with one use is written in place, so a branch that is not taken costs nothing.
    """
    terms = ordered(roots)
    uses = Counter(itertools.chain(roots, *(term.args for term in terms)))
    text: dict[Term, str] = {}
    lines: list[str] = []
    for term in terms:
        args = [text[each] for each in term.args]
        if term.op == "input":
            text[term] = term.value
        elif term.op == "number":
            literal = repr(term.value)
            text[term] = f"({literal if math.isfinite(term.value) else _SPECIAL[literal]})"
        elif term.op in _INFIX:
            whole = term.op == "**" and term.args[1].op == "number" and term.args[1].value % 1 == 0
            text[term] = (
                f"({args[0]} {term.op} {f'({term.args[1].value:.0f})' if whole else args[1]})"
            )
        elif term.op in _FORMS:
            text[term] = _FORMS[term.op].format(*args)
        else:
            text[term] = f"np.{term.op}({', '.join(args)})"
        if args and (uses[term] > 1 or len(text[term]) > _LONGEST_INLINE):
            lines.append(f"x{len(lines)} = {text[term]}")
            text[term] = f"x{len(lines) - 1}"
    lines.append("return " + result.format(*(text[root] for root in roots)))
    return f"def {signature}:\n" + "".join(f"    {line}\n" for line in lines)


_SPECIAL = {"inf": "np.inf", "-inf": "-np.inf", "nan": "np.nan"}
