"""The names of one function being read, and how they merge where two paths meet."""

from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

from hpcsim.kernels.form import EFFECTS, Block, Node
from hpcsim.kernels.reading.builder import Builder, Complex, as_complex, describe, is_number, widest

FLOW, RESULT, SKIPPED = "<flow>", "<result>", "<skipped>"
"""Names that no user can write: why statements are being skipped, the value to return, and a mark
on the path that skips them."""
RUNNING, CONTINUE, BREAK, RETURN = range(4)

# Both sides of a branch this short are computed, and one is selected: a jump would cost more.
_SHORT_BRANCH = 6
_UNSAFE_TO_SPECULATE = EFFECTS | {"fetch", "faulted", "if", "loop", "assign", "quotient", "call"}


@dataclass(frozen=True)
class Unusable:
    """A name without one value on all paths. Only using it is an error."""

    reason: str


@dataclass
class Scope:
    function: FunctionType
    names: dict[str, Any]

    def branch(
        self, build: Builder, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> Any:
        """Read both paths from the present names, and merge their names and their values."""
        condition = build.truth(condition)
        if not isinstance(condition, Node):
            return then() if condition else otherwise()
        before = self.names
        blocks: tuple[Block, Block] = ([], [])
        values, after = [], []
        for block, path in zip(blocks, (then, otherwise)):
            self.names = dict(before)
            with build.inside(block):
                values.append(path())
            after.append(self.names)
        join = _Join(build, condition, blocks)
        self.names = {name: _merge_name(join, name, after) for name in {**after[0], **after[1]}}
        return join.merge(*values)


def either(
    build: Builder, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]
) -> Any:
    """The value of one of two paths that set no names."""
    blocks: tuple[Block, Block] = ([], [])
    values = []
    for block, path in zip(blocks, (then, otherwise)):
        with build.inside(block):
            values.append(path())
    return _Join(build, build.cast(condition, "bool"), blocks).merge(*values)


def _merge_name(join: "_Join", name: str, after: list[dict[str, Any]]) -> Any:
    first, second = after
    if name in first and name in second:
        # What a path holds when it returns must not change the type of what the other goes on with.
        going_on = [each for each in after if each[FLOW] != RETURN]
        if len(going_on) != 1 or name in (FLOW, RESULT) or first[name] is second[name]:
            return join.merge(first[name], second[name])
        has = going_on[0]
    else:
        has = first if name in first else second
    lacks = second if has is first else first
    left = SKIPPED in lacks or (isinstance(lacks[FLOW], int) and lacks[FLOW] != RUNNING)
    if not (left or name == RESULT):
        return Unusable("is set on one side of a branch only")
    # The path that lacks the name never uses it.
    value = has[name]
    return join.merge(*((value, _blank(value)) if has is first else (_blank(value), value)))


def _blank(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_blank, value))
    if isinstance(value, Complex):
        return Complex(*map(_blank, value.parts))
    return False if isinstance(value, Node) else value


class _Join:
    """Puts a branch into the program, and makes one value of each pair that comes out of it."""

    def __init__(self, build: Builder, condition: Node, blocks: tuple[Block, Block]) -> None:
        self.build, self.condition, self.blocks = build, condition, blocks
        nodes = [*blocks[0], *blocks[1]]
        self.short = len(nodes) <= _SHORT_BRANCH and not any(
            node.op in _UNSAFE_TO_SPECULATE for node in nodes
        )
        if self.short:
            build.block += nodes
        else:
            build.emit("if", None, condition).blocks = blocks

    def merge(self, first: Any, second: Any) -> Any:
        constants = isinstance(first, int | float) and isinstance(second, int | float)
        if first is second or (constants and repr(first) == repr(second)):
            return first
        if isinstance(first, tuple) and isinstance(second, tuple) and len(first) == len(second):
            return tuple(map(self.merge, first, second))
        if not (is_number(first) and is_number(second)):
            if all(is_number(each) or isinstance(each, Complex) for each in (first, second)):
                return Complex(*map(self.merge, as_complex(first).parts, as_complex(second).parts))
            unusable = [each for each in (first, second) if isinstance(each, Unusable)]
            differs = f"is {describe(first)} on one path and {describe(second)} on another"
            return unusable[0] if unusable else Unusable(differs)
        if self.short:
            return self.build.select(self.condition, first, second)
        variable = Node("variable", widest(first, second))
        for block, value in zip(self.blocks, (first, second)):
            with self.build.inside(block):
                self.build.assign(variable, value)
        return self.build.read(variable)


def flaw(value: Any) -> Unusable | None:
    """The reason why `value`, or an item of it, cannot be used, if there is one."""
    if isinstance(value, tuple):
        return next(filter(None, map(flaw, value)), None)
    return value if isinstance(value, Unusable) else None
