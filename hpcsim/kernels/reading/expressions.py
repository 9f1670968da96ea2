"""Read the expressions of the kernel language."""

import ast
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from hpcsim.kernels.form import Node
from hpcsim.kernels.reading.builder import Complex, as_complex, describe, is_number, kind
from hpcsim.kernels.reading.functions import Functions, items
from hpcsim.kernels.reading.launch import Launch
from hpcsim.kernels.reading.parameters import (
    ArrayParameter,
    FieldParameter,
    Parameter,
    ReductionParameter,
    SubsetParameter,
)
from hpcsim.kernels.reading.scope import Scope, flaw
from hpcsim.kernels.reading.source import Assumption, NeedsConstant, Refusal, outer_name


@dataclass(frozen=True)
class _Method:
    call: Callable[..., Any]
    description = "a method"


def outside_language(tree: ast.AST) -> Refusal:
    text = ast.unparse(tree).splitlines()[0]
    return Refusal(f"`{text}` is not part of the kernel language")


def _constant(value: Any, name: str) -> Any:
    """A Python object from outside the kernel, as a compile-time value."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, complex):
        return Complex(value.real, value.imag)
    if isinstance(value, tuple):
        converted = [_constant(item, name) for item in value]
        return type(value)(*converted) if hasattr(value, "_fields") else tuple(converted)
    if isinstance(value, list | dict | set) or hasattr(type(value), "__array__"):
        raise Refusal(
            f"{name} is a {type(value).__name__}, which could change unseen: pass it as an "
            "argument, or make it a tuple"
        )
    return value


class ExpressionReader(ABC):
    scope: Scope

    def __init__(self, launch: Launch, device: str) -> None:
        self.launch, self.build = launch, launch.build
        self.functions = Functions(launch, device, self.inline)
        self.assumptions: dict[Hashable, Assumption] = {}

    @abstractmethod
    def inline(self, function: FunctionType, /, *arguments: Any, **keywords: Any) -> Any: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Any) -> None: ...

    def value(self, tree: ast.expr) -> Any:
        build = self.build
        match tree:
            case ast.Constant(value=bool() | int() | float() | None):
                return tree.value
            case ast.Constant(value=complex() as number):
                return Complex(number.real, number.imag)
            case ast.Name(id=name):
                return self._name(name)
            case ast.Tuple(parts) | ast.List(parts):
                return self._spread(parts)
            case ast.Attribute(value=owner, attr=name):
                return self._attribute(self.value(owner), name)
            case ast.Subscript(value=owner, slice=index):
                return self.item(self.value(owner), self.value(index))
            case ast.Slice(lower=lower, upper=upper, step=step):
                return slice(
                    *(part and self._whole(self.value(part)) for part in (lower, upper, step))
                )
            case ast.BinOp(left=left, op=op, right=right):
                return self.functions.operate(op, self.value(left), self.value(right))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return build.apply("xor", build.truth(self.value(operand)), True)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self.functions.negate(self.value(operand))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.functions.operate(ast.Add(), self.value(operand), 0)
            case ast.UnaryOp(op=ast.Invert(), operand=operand):
                if kind(value := self.value(operand)) == "bool":
                    raise Refusal("~ of a truth value is -1 or -2 in Python: write `not`")
                return build.apply("xor", value, -1)
            case ast.BoolOp(op=op, values=operands):
                return self._short_circuit(isinstance(op, ast.And), operands)
            case ast.Compare(left=left, ops=ops, comparators=rights):
                return self._compare(self.value(left), ops, rights)
            case ast.IfExp(test=test, body=then, orelse=otherwise):
                return self._either(
                    self.value(test), lambda: self.value(then), lambda: self.value(otherwise)
                )
            case ast.GeneratorExp(element, clauses) | ast.ListComp(element, clauses):
                names = dict(self.scope.names)
                generated = self._generate(element, clauses)
                self.scope.names = names
                return generated
            case ast.Call():
                return self._call(tree)
        raise outside_language(tree)

    def item(self, owner: Any, index: Any) -> Any:
        if isinstance(owner, FieldParameter):
            return owner.get(index)
        if isinstance(owner, ArrayParameter):
            return owner.access("fetch", index)
        if not isinstance(owner, tuple):
            raise Refusal(f"{describe(owner)} cannot be indexed")
        try:
            return owner[index if isinstance(index, slice) else self._whole(index)]
        except (IndexError, ValueError):
            raise Refusal(f"{describe(owner)} has no item {index}") from None

    def _whole(self, value: Any) -> int:
        if isinstance(value, Node):
            raise NeedsConstant("a tuple's index must be known when the kernel is compiled")
        if kind(value) == "real":
            raise Refusal("a tuple's index must be an integer")
        return value

    def _name(self, name: str) -> Any:
        function = self.scope.function
        if name in self.scope.names:
            value = self.scope.names[name]
            if problem := flaw(value):
                raise Refusal(f"{name} {problem.reason}")
            return value
        if name in (*function.__code__.co_varnames, *function.__code__.co_cellvars):
            raise Refusal(f"{name} is used before it is set")
        return self.assume(outer_name, function, name)

    def assume(self, look_up: Callable[[Any, str], Any], owner: Any, name: str) -> Any:
        value = look_up(owner, name)
        if not self.scope.function.__globals__.get("__name__", "").startswith("hpcsim.kernels."):
            self.assumptions[look_up, id(owner), name] = Assumption(look_up, owner, name, value)
        return _constant(value, name)

    def _attribute(self, owner: Any, name: str) -> Any:
        match owner, name:
            case ArrayParameter(), "shape":
                return owner.shape
            case ReductionParameter(), "value":
                return owner.value()
            case (ReductionParameter(), "add") | (SubsetParameter(), "append"):
                return _Method(getattr(owner, name))
        numeric = is_number(owner) or isinstance(owner, Complex)
        if numeric and name in ("real", "imag"):
            return getattr(as_complex(owner), name)
        if numeric and name == "conjugate":
            return _Method(functools.partial(self.functions.complex.conjugate, owner))
        if isinstance(owner, Parameter) or numeric or not hasattr(owner, name):
            raise Refusal(f"{describe(owner)} has no attribute {name} in a kernel")
        return self.assume(getattr, owner, name)

    def _spread(self, parts: list[ast.expr]) -> tuple[Any, ...]:
        values: list[Any] = []
        for part in parts:
            starred = isinstance(part, ast.Starred)
            values += items(self.value(part.value)) if starred else [self.value(part)]  # type: ignore[attr-defined]
        return tuple(values)

    def _either(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        value = self.scope.branch(self.build, test, then, otherwise)
        if problem := flaw(value):
            raise Refusal(f"this expression {problem.reason}")
        return value

    def _short_circuit(self, needs_all: bool, operands: list[ast.expr]) -> Any:
        first = self.value(operands[0])
        if len(operands) == 1:
            return first
        paths = (lambda: self._short_circuit(needs_all, operands[1:]), lambda: first)
        return self._either(first, *(paths if needs_all else paths[::-1]))

    def _compare(self, left: Any, ops: list[ast.cmpop], rights: list[ast.expr]) -> Any:
        right = self.value(rights[0])
        if isinstance(ops[0], ast.Is | ast.IsNot) and right is None:
            holds = (left is None) == isinstance(ops[0], ast.Is)
        else:
            holds = self.functions.operate(ops[0], left, right)
        if len(ops) == 1:
            return holds
        return self._either(holds, lambda: self._compare(right, ops[1:], rights[1:]), lambda: False)

    def _generate(self, element: ast.expr, clauses: list[ast.comprehension]) -> tuple[Any, ...]:
        if not clauses:
            return (self.value(element),)
        generated: list[Any] = []
        for item in items(self.value(clauses[0].iter)):
            self.assign(clauses[0].target, item)
            tests = [self.value(test) for test in clauses[0].ifs]
            if any(isinstance(test, Node) for test in tests):
                raise NeedsConstant("a generator's `if` must be known when the kernel is compiled")
            if all(tests):
                generated += self._generate(element, clauses[1:])
        return tuple(generated)

    def _call(self, tree: ast.Call) -> Any:
        function = self.value(tree.func)
        built_in = self.functions.table.get(function) if isinstance(function, Hashable) else None
        if isinstance(function, _Method):
            built_in = function.call
        if not (built_in or isinstance(function, FunctionType)):
            raise Refusal(
                f"{ast.unparse(tree.func)} cannot be called in a kernel, which calls `math`, "
                "a few built-ins, NumPy's commonest functions of numbers and plain Python functions"
            )
        if any(keyword.arg is None for keyword in tree.keywords):
            raise outside_language(tree)
        arguments = self._spread(tree.args)
        keywords = {str(keyword.arg): self.value(keyword.value) for keyword in tree.keywords}
        if not built_in:
            return self.inline(function, *arguments, **keywords)
        try:
            inspect.signature(built_in).bind(*arguments, **keywords)
        except TypeError as error:
            raise Refusal(f"{ast.unparse(tree.func)} in a kernel: {error}") from None
        return built_in(*arguments, **keywords)
