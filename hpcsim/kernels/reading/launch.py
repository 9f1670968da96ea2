"""The loads, stores and checks of a kernel that is being read, which all its parameters share."""

from dataclasses import dataclass, field
from typing import Any

from hpcsim.kernels.form import Memory, Node
from hpcsim.kernels.reading.bricks import BrickLookup
from hpcsim.kernels.reading.builder import (
    Builder,
    Complex,
    Number,
    as_complex,
)
from hpcsim.kernels.reading.scope import either
from hpcsim.kernels.signature import kind_of


@dataclass
class Launch:
    """What all parameters of one reading share."""

    build: Builder
    over: int | str
    own: tuple[Node, ...] = ()
    """A range kernel's index, or its row and column."""
    place: str = ""
    """The file and line being read."""
    writes: int = 0
    """Changes whenever memory may have, so that no earlier load is reused."""
    contested: frozenset[Memory] = frozenset()
    """Arrays in which one index may write the items of another."""
    trusted: bool = False
    bricks: BrickLookup | None = None
    """For a stencil on a masked grid."""
    vouched: dict[Node, bool] = field(default_factory=dict)
    """Places that lie within every field, and whether each may be a ghost's."""

    def __post_init__(self) -> None:
        self.build.slot("address")  # For faults.

    def check(self, valid: Any, problem: str) -> Any:
        """Report the problem where `valid` is false. Gives where an access may go ahead."""
        build, faults = self.build, self.build.program.faults
        if valid is True or self.trusted:
            return True
        message = f"{self.place}: {problem}"
        if message not in faults:
            faults.append(message)
        test, number = build.cast(valid, "bool"), faults.index(message) + 1
        build.remember(("check", test), lambda: build.emit("check", None, test, detail=number))
        return valid

    def unless_faulted(self, condition: Node) -> Node:
        """The zero that a failed check gives could keep a loop going for ever."""
        build = self.build
        if not build.program.faults:
            return condition
        sound = build.apply("xor", build.emit("faulted", "bool"), True)
        return build.cast(build.apply("and", condition, sound), "bool")

    def fetch(self, memory: Memory, index: Any, valid: Any = True) -> Any:
        """No branch guards it, so that a thread's loads are in flight together."""
        build = self.build
        args = build.cast(index, "int"), build.cast(valid, "bool")
        return build.remember(
            (memory, args, self.writes),
            lambda: self._item(build.emit("fetch", kind_of(memory.dtype), *args, detail=memory)),
        )

    def write(self, op: str, memory: Memory, index: Any, value: Any, valid: Any = True) -> Any:
        """`op` is "put", or the operation of an atomic."""
        build, stored = self.build, kind_of(memory.dtype)
        if valid is not True:
            return either(build, valid, lambda: self.write(op, memory, index, value), lambda: 0)
        self.writes += 1
        if stored == "complex":
            parts = [build.cast(part, "real") for part in as_complex(value).parts]
        else:
            parts = [build.cast(value, stored)]
        args = build.cast(index, "int"), *parts
        if op == "put":
            build.emit("put", None, *args, detail=memory)
            return 0
        return self._item(build.emit("atomic", stored, *args, detail=(memory, op)))

    def _item(self, node: Node) -> Node | Complex:
        if node.kind != "complex":
            return node
        return Complex(*(self.build.pure("part", "real", node, detail=n) for n in range(2)))

    def counter(self) -> Number:
        on_device = self.fetch(Memory(self.build.slot("address"), "int64"), 0)
        return self.build.apply("add", on_device, self.build.scalar("int"))

    def within(self, index: Any, length: Any) -> Number:
        if not (isinstance(index, Node) or isinstance(length, Node)):
            return 0 <= index < length
        return self.build.pure(
            "below", "bool", *(self.build.cast(n, "int") for n in (index, length))
        )
