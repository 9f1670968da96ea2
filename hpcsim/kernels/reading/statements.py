"""Read the statements of the kernel language, and inline the functions that it calls."""

import ast
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from hpcsim.kernels.form import Block, Node
from hpcsim.kernels.reading.builder import Complex, as_complex, describe, is_number, kind, widest
from hpcsim.kernels.reading.expressions import ExpressionReader, outside_language
from hpcsim.kernels.reading.functions import Range, items
from hpcsim.kernels.reading.launch import Launch
from hpcsim.kernels.reading.parameters import ArrayParameter, FieldParameter, ReductionParameter
from hpcsim.kernels.reading.scope import (
    BREAK,
    CONTINUE,
    FLOW,
    RESULT,
    RETURN,
    RUNNING,
    SKIPPED,
    Scope,
    Unusable,
    flaw,
)
from hpcsim.kernels.reading.source import NeedsConstant, Refusal, default_value, syntax_tree

_DEEPEST_CALL = 24


class Reader(ExpressionReader):
    def __init__(self, launch: Launch, device: str) -> None:
        super().__init__(launch, device)
        self.calls: list[str] = []
        """Where each function that is now being read was called."""

    def inline(self, function: FunctionType, /, *arguments: Any, **keywords: Any) -> Any:
        if len(self.calls) == _DEEPEST_CALL:
            raise Refusal(f"{function.__name__} is recursive, or calls nest too deeply")
        tree = syntax_tree(function)
        try:
            bound = inspect.signature(function, follow_wrapped=False).bind(*arguments, **keywords)
        except TypeError as error:
            raise Refusal(f"{function.__name__}: {error}") from None
        outer = getattr(self, "scope", None)
        self.calls.append(self.launch.place)
        self.scope = Scope(function, {FLOW: RUNNING})
        self.assume(getattr, function, "__code__")  # A notebook's reloader replaces it in place.
        for name, parameter in bound.signature.parameters.items():
            if name not in bound.arguments and parameter.default is not parameter.empty:
                bound.arguments[name] = self.assume(default_value, function, name)
        bound.apply_defaults()
        self.scope.names |= bound.arguments
        self.statements(tree.body)
        names = self.scope.names
        if (
            names.get(RESULT) is not None
            and not _always_returns(tree.body)
            and names[FLOW] != RETURN
        ):
            raise Refusal(f"{function.__name__} returns a value on some paths only")
        if problem := flaw(names.get(RESULT)):
            raise Refusal(f"the result of {function.__name__} {problem.reason}")
        self.launch.place = self.calls.pop()
        if outer:
            self.scope = outer
        return names.get(RESULT)

    def statements(self, trees: list[ast.stmt]) -> None:
        for number, tree in enumerate(trees):
            if self.scope.names[FLOW] != RUNNING:
                self._if_running(lambda rest=trees[number:]: self.statements(rest))  # type: ignore[misc]
                return
            self._note_place(tree)
            self._statement(tree)

    def _note_place(self, tree: ast.stmt) -> None:
        self.launch.place = f"{self.scope.function.__code__.co_filename}, line {tree.lineno}"

    def _if_running(self, read: Callable[[], None]) -> None:
        """Read what only the points that have met no return, break or continue go on to do."""

        def running() -> None:
            self.scope.names[FLOW] = RUNNING
            read()

        def skipping() -> None:
            self.scope.names[SKIPPED] = True

        test = self.build.apply("eq", self.scope.names[FLOW], RUNNING)
        self.scope.branch(self.build, test, running, skipping)
        self.scope.names.pop(SKIPPED, None)

    def _statement(self, tree: ast.stmt) -> None:
        match tree:
            case ast.Pass() | ast.Expr(value=ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case ast.Expr(value=ast.Call() as call):
                self.value(call)
            case ast.Assign(targets=targets, value=source):
                value = self.value(source)
                for target in targets:
                    self.assign(target, value)
            case ast.AnnAssign(target=target, value=ast.expr() as source):
                self.assign(target, self.value(source))
            case ast.AugAssign():
                self._update(tree)
            case ast.If(test=test, body=then, orelse=otherwise):
                paths = (lambda: self.statements(then), lambda: self.statements(otherwise))
                self.scope.branch(self.build, self.value(test), *paths)
            case ast.For(orelse=[]):
                self._for(tree)
            case ast.While(orelse=[]):
                self._loop(tree, lambda: self.value(tree.test), lambda: None)
            case ast.For() | ast.While():
                raise Refusal("a loop's `else` is not part of the kernel language")
            case ast.Return(value=source):
                result = source and self.value(source)
                self.scope.names |= {RESULT: result, FLOW: RETURN}
            case ast.Break() | ast.Continue():
                self.scope.names[FLOW] = BREAK if isinstance(tree, ast.Break) else CONTINUE
            case _:
                raise outside_language(tree)

    def assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(id=name):
                self.scope.names[name] = value
            case ast.Tuple(elts=targets):
                if not isinstance(value, tuple) or len(value) != len(targets):
                    raise Refusal(f"{describe(value)} cannot be unpacked into {len(targets)} names")
                for each, item in zip(targets, value):
                    self.assign(each, item)
            case ast.Subscript(value=ast.Subscript() as point, slice=component) if isinstance(
                field := self.value(point.value), FieldParameter
            ):
                field.set(self.value(point.slice), value, self.value(component))
            case ast.Subscript(value=owner_tree, slice=index):
                owner = self.value(owner_tree)
                if isinstance(owner, FieldParameter):
                    owner.set(self.value(index), value)
                elif isinstance(owner, ArrayParameter):
                    owner.access("put", self.value(index), value)
                else:
                    raise Refusal(f"{describe(owner)} cannot be assigned to by index")
            case _:
                raise outside_language(target)

    def _update(self, tree: ast.AugAssign) -> None:
        target, operate = tree.target, self.functions.operate
        if isinstance(target, ast.Name) and isinstance(self.value(target), ReductionParameter):
            raise Refusal(f"{target.id} is a reduction: write {target.id}.add(...)")
        owner = self.value(target.value) if isinstance(target, ast.Subscript) else None
        if not (isinstance(target, ast.Subscript) and isinstance(owner, ArrayParameter)):
            self.assign(target, operate(tree.op, self.value(target), self.value(tree.value)))
            return
        index = self.value(target.slice)
        if owner.is_private(owner.own_axes(index)) and owner.memory not in self.launch.contested:
            owner.updated_plainly = True
            before = owner.access("fetch", index)
            owner.access("put", index, operate(tree.op, before, self.value(tree.value)))
        elif isinstance(tree.op, ast.Add | ast.Sub):
            # Other threads may be at the same item.
            owner.access("add", index, operate(tree.op, 0, self.value(tree.value)))
        else:
            raise Refusal(
                f"threads may meet at this item of {owner.name}, where only += and -= are safe: "
                "if they cannot meet, write a plain assignment"
            )

    def _for(self, tree: ast.For) -> None:
        """A range becomes a loop, unless its body needs the index at compile time."""
        visited = self.value(tree.iter)
        if isinstance(visited, Range):
            before = self.scope, dict(self.scope.names), len(self.calls)
            try:
                return self._counted_loop(tree, visited)
            except NeedsConstant:
                if isinstance(visited.start, Node) or isinstance(visited.stop, Node):
                    raise
                self.scope, self.scope.names = before[:2]
                del self.calls[before[2] :]
                self._note_place(tree)
        for item in items(visited):

            def round_(item: Any = item) -> None:
                self._note_place(tree)
                self.assign(tree.target, item)
                self.statements(tree.body)
                self._resume(CONTINUE)

            self._if_running(round_)
        self._resume(BREAK)

    def _resume(self, after: int) -> None:
        flow = self.scope.names[FLOW]
        self.scope.names[FLOW] = self.build.select(
            self.build.apply("eq", flow, after), RUNNING, flow
        )

    def _counted_loop(self, tree: ast.For, visited: Range) -> None:
        counter = f"<counter {tree.lineno}>"
        self.scope.names[counter] = visited.start
        apply = self.build.apply

        def test() -> Any:
            return apply(
                "lt" if visited.step > 0 else "gt", self.scope.names[counter], visited.stop
            )

        def enter() -> None:
            self.assign(tree.target, self.scope.names[counter])
            self.scope.names[counter] = apply("add", self.scope.names[counter], visited.step)

        self._loop(tree, test, enter, counter)
        del self.scope.names[counter]

    def _loop(
        self,
        tree: ast.For | ast.While,
        test: Callable[[], Any],
        enter: Callable[[], None],
        *own: str,
    ) -> None:
        """A loop that runs on the device. Names that it changes live in variables."""
        build, scope, before = self.build, self.scope, self.scope.names
        nodes = list(ast.walk(tree))
        if any(isinstance(node, ast.Return) for node in nodes):
            raise NeedsConstant("a loop of unknown length cannot return: set a name, and break")
        changed = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)]
        carried = [n for n in dict.fromkeys([FLOW, *own, *changed]) if _carriable(before.get(n))]
        start = tuple(before[name] for name in carried)
        variables = _map(lambda value: Node("variable", kind(value)), start)
        local = dict.fromkeys(
            changed,
            Unusable("is used outside the round of the loop that set it: give it a number first"),
        )
        widened = True
        while widened:  # `total = 0` turns out to be a real only when the body has been read.
            blocks: tuple[Block, Block] = ([], [])
            self.launch.writes += 1
            self._note_place(tree)
            with build.inside(blocks[0]):
                scope.names = before | local | dict(zip(carried, _map(build.read, variables)))
                going = build.apply("eq", scope.names[FLOW], RUNNING)
                condition = scope.branch(build, going, lambda: build.truth(test()), lambda: False)
                condition = build.cast(condition, "bool")
                with build.inside(blocks[1]):
                    scope.names[FLOW] = RUNNING
                    enter()
                    self.statements(tree.body)
                    self._resume(CONTINUE)
                    self._note_place(tree)
                    ends = tuple(scope.names[name] for name in carried)
                    earlier, variables = variables, _made_complex(variables, ends)
                    pairs = _pairs(variables, ends)
                    widened = variables != earlier or any(widest(*p) != p[0].kind for p in pairs)
                    for variable, value in pairs:
                        variable.kind = widest(variable, value)
                        build.assign(variable, value)
                if isinstance(tree, ast.While):
                    condition = self.launch.unless_faulted(condition)
        for variable, value in _pairs(variables, start):
            build.assign(variable, value)
        build.emit("loop", None, condition).blocks = blocks
        scope.names = before | local | dict(zip(carried, _map(build.read, variables)))
        scope.names[FLOW] = RUNNING


def _carriable(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_carriable, value))
    return is_number(value) or isinstance(value, Complex)


def _map(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Complex):
        return Complex(*map(function, value.parts))
    return tuple(_map(function, v) for v in value) if isinstance(value, tuple) else function(value)


def _made_complex(variables: Any, values: Any) -> Any:
    """The variables, with an imaginary part for each that is given a complex value."""
    if isinstance(variables, tuple) and isinstance(values, tuple) and len(variables) == len(values):
        return tuple(map(_made_complex, variables, values))
    if isinstance(variables, Node) and isinstance(values, Complex):
        return Complex(variables, Node("variable", "real"))
    return variables


def _pairs(variables: Any, values: Any) -> list[tuple[Node, Any]]:
    if isinstance(variables, Complex) and (is_number(values) or isinstance(values, Complex)):
        return _pairs(variables.parts, as_complex(values).parts)
    if isinstance(variables, Node) and is_number(values):
        return [(variables, values)]
    if isinstance(variables, tuple) and isinstance(values, tuple) and len(variables) == len(values):
        return [pair for each in zip(variables, values) for pair in _pairs(*each)]
    if problem := flaw(values):
        raise NeedsConstant(f"a name that this loop carries {problem.reason}")
    raise NeedsConstant(f"this loop turns {describe(variables)} into {describe(values)}")


def _always_returns(trees: list[ast.stmt]) -> bool:
    return any(
        isinstance(tree, ast.Return)
        or (
            isinstance(tree, ast.If) and _always_returns(tree.body) and _always_returns(tree.orelse)
        )
        for tree in trees
    )
