"""What a kernel's parameters stand for while it is read, and what indexing them does."""

import functools
import itertools
from typing import Any

from hpcsim.kernels import signature as types
from hpcsim.kernels.form import LISTED, Accesses, GridField, Memory, Node, Offset, Point, Total
from hpcsim.kernels.reading.builder import (
    Complex,
    Number,
    describe,
    is_number,
    kind,
    widest,
)
from hpcsim.kernels.reading.launch import Launch
from hpcsim.kernels.reading.source import NeedsConstant, Refusal
from hpcsim.kernels.signature import kind_of, padded_axes

_ATOMIC_DTYPES = {
    "add": ("float32", "float64", "complex64", "complex128", "int32", "int64"),
    "min": ("int32", "int64"),
}


class OwnPoint(tuple[int, ...]):
    """What a point kernel's first parameter is on a grid: the offset zero."""


class OwnPlace:
    """A vertex program's `vertex`. It is no number, since each rank renumbers its vertices."""

    description = (
        "the vertex, which only indexes the network's fields (for its number, pass "
        "ids=network.ids and write ids[vertex])"
    )


class Parameter:
    """An argument that is not a number or a tuple."""

    noun = ""

    def __init__(self, launch: Launch, name: str, accesses: Accesses) -> None:
        self.launch, self.build, self.name, self.accesses = launch, launch.build, name, accesses
        self.description = f"the {self.noun} {name}"


def _indices(index: Any, count: int, owner: Parameter) -> tuple[Any, ...]:
    indices = index if isinstance(index, tuple) else (index,)
    if len(indices) != count:
        raise Refusal(f"{owner.description} takes {count} indices, not {len(indices)}")
    if any(kind(each) == "real" for each in indices):
        raise Refusal(f"an index of {owner.description} is a real: use int() or //")
    return indices


class ArrayParameter(Parameter):
    noun = "array"

    def bind(self, of: types.ArrayType) -> None:
        self.memory = Memory(self.build.slot("address"), of.dtype)
        self.shape = tuple(self.build.scalar("int") for _ in range(of.dimensions))
        self.private_axes = set(itertools.product(range(of.dimensions), range(2)))
        """The `own_axes` that all writes so far have in common."""
        self.updated_plainly = False
        self._computed_index = False

    def own_axes(self, index: Any) -> set[tuple[int, int]]:
        """(axis, n) where `index` holds the kernel's nth own. A subset may hold an index twice."""
        indices = index if isinstance(index, tuple) else (index,)
        own = self.launch.own if self.launch.over != "subset" else ()
        return {(a, n) for a, each in enumerate(indices) for n, i in enumerate(own) if each is i}

    def is_private(self, axes: set[tuple[int, int]]) -> bool:
        """Whether no two of the kernel's indices can meet at items with these `own_axes`."""
        return bool(axes) and {n for _, n in axes} >= set(range(len(self.launch.own)))

    def access(self, op: str, index: Any, value: Any = None) -> Any:
        launch, apply = self.launch, self.build.apply
        if isinstance(index, OwnPoint):
            raise Refusal(f"on a grid, the point indexes only fields, and {self.name} is an array")
        if op in _ATOMIC_DTYPES:
            self._check_atomic(op, value)
        own = self.own_axes(index)
        # A branch or a loop may keep the kernel's index within an array that is shorter.
        certain = self.build.block is self.build.program.body and launch.over in ("count", "pair")
        if certain:
            self.accesses.by_own_index |= own
        known = {axis for axis, _ in own & self.accesses.by_own_index}
        problem = f"an index is outside the array {self.name}"
        flat: Any = 0
        checks = []
        for axis, given in enumerate(_indices(index, len(self.shape), self)):
            from_end = isinstance(given, int) and given < 0
            each = apply("add", self.shape[axis], given) if from_end else given
            if certain and not isinstance(given, Node):
                least = self.accesses.least_lengths
                need = -given if from_end else given + 1, f"{launch.place}: {problem}"
                least[axis] = max(least.get(axis, need), need)
            elif axis not in known:
                checks.append(launch.within(each, self.shape[axis]))
            flat = apply("add", apply("mul", flat, self.shape[axis]), each) if axis else each
            self._computed_index |= isinstance(given, Node)
        self.accesses.by_constants_only = not self._computed_index
        valid = functools.reduce(lambda a, b: apply("and", a, b), checks) if checks else True
        valid = launch.check(valid, problem)
        if op == "fetch":
            return launch.fetch(self.memory, flat, valid)
        self.accesses.written = True
        self.private_axes &= own
        return launch.write(op, self.memory, flat, value, valid)

    def _check_atomic(self, op: str, value: Any) -> None:
        dtype, allowed = self.memory.dtype, _ATOMIC_DTYPES[op]
        if dtype not in allowed:
            raise Refusal(
                f"an atomic {op} needs one of {', '.join(allowed)}, and {self.name} is {dtype}"
            )
        if kind_of(dtype) == "int" and kind(value) == "real":
            raise Refusal(f"{self.name} is {dtype}, so an atomic {op} takes no real: use int()")


class FieldParameter(Parameter):
    """Indexed by offsets in a stencil, and by the place of an item in a range kernel."""

    noun = "field"

    def bind(self, of: types.FieldType) -> None:
        build = self.build
        self.type = of
        self.memory = Memory(build.slot("address"), of.dtype)
        self.accesses.slot = self.memory.slot
        self.stride, self.length = build.scalar("int"), build.scalar("int")
        word = "real" if kind_of(of.dtype) == "real" else "int"
        faces = [(a, s) for a in range(3) for s in range(2) if of.walls[a][s] == "fixed"]
        fixed = tuple((face, build.slot(word)) for face in faces)
        self.on_grid = GridField(self.memory, self.stride.detail, of.walls, fixed, of.ends)
        if of.watched:
            self.alarm = Memory(build.slot("address"), "int64")
            self.clock = self.launch.counter()
        self.stencil = isinstance(self.launch.over, int)

    def get(self, index: Any) -> Any:
        index = self.launch.own[0] if isinstance(index, OwnPlace) else index
        values = tuple(self._load(index, each) for each in range(self.type.components or 1))
        return values if self.type.components else values[0]

    def set(self, index: Any, value: Any, component: Any = None) -> None:
        index = self.launch.own[0] if isinstance(index, OwnPlace) else index
        count = self.type.components
        if component is not None:
            if isinstance(component, Node):
                raise NeedsConstant("a component must be known when the kernel is compiled")
            if not (count and isinstance(component, int) and -count <= component < count):
                raise Refusal(f"{self.description} has no component {component}")
            values = {component % count: value}
        elif count is None:
            values = {0: value}
        elif isinstance(value, tuple) and len(value) == count:
            values = dict(enumerate(value))
        else:
            raise Refusal(f"{self.description} takes a tuple of {count}, not {describe(value)}")
        own = self._offset(index) == (0, 0, 0) if self.stencil else self._is_own(index)
        if not own:
            raise Refusal(f"a kernel writes {self.description} at its own point only")
        self.accesses.written = True
        if kind_of(self.type.dtype) == "int" and widest(*values.values()) == "real":
            raise Refusal(
                f"{self.description} is {self.type.dtype}, and would cut this real to a whole "
                "number: give it a real dtype, or write int()"
            )
        stored = {c: self.build.cast(v, kind_of(self.type.dtype)) for c, v in values.items()}
        for each, node in stored.items():
            if self.stencil:
                self.launch.writes += 1
                self.build.emit("store", None, node, detail=Point(self.on_grid, each))
            else:
                self._item(index, each, node)
        if self.type.watched:
            self._watch(stored)

    def _is_own(self, index: Any) -> bool:
        return self.launch.own == (index,)

    def _offset(self, index: Any) -> Offset:
        offsets = _indices(index, self.type.dimensions, self)
        if any(isinstance(each, Node) for each in offsets):
            raise NeedsConstant(
                f"the offsets of {self.description} must be known when the kernel is compiled"
            )
        padded = dict(zip(padded_axes(len(offsets)), offsets))
        return padded.get(0, 0), padded.get(1, 0), padded.get(2, 0)

    def _load(self, index: Any, component: int) -> Node:
        if not self.stencil:
            (item,) = _indices(index, 1, self)
            vouched = self.launch.vouched
            if not self._is_own(item) and vouched.get(item, True):
                self.accesses.reach |= {(component, LISTED if item in vouched else None)}
            return self._item(item, component)
        point = Point(self.on_grid, component, self._offset(index))
        if self.launch.bricks and any(point.offset):
            return self.launch.bricks.load(point, self.stride)
        return self.build.remember(
            (point, self.launch.writes),
            lambda: self.build.emit("load", kind_of(self.type.dtype), detail=point),
        )

    def _item(self, item: Any, component: int, value: Node | None = None) -> Any:
        launch, apply = self.launch, self.build.apply
        flat = apply("add", item, apply("mul", self.stride, component)) if component else item
        if own := self._is_own(item) and launch.over == "count":
            self.accesses.by_own_index |= {(0, 0)}
        inside = own or item in launch.vouched or launch.within(item, self.length)
        valid = launch.check(inside, f"an index is outside the field {self.name}")
        if value:
            return launch.write("put", self.memory, flat, value, valid)
        return launch.fetch(self.memory, flat, valid)

    def _watch(self, stored: dict[int, Any]) -> None:
        """Keep the least (clock, position, component) at which a stored value was not finite."""
        build, apply = self.build, self.build.apply

        def broken(value: Any) -> Number:
            return apply("xor", apply("lt", apply("abs", value), float("inf")), True)

        # One test of the sum serves all components on the usual path.
        with build.when(broken(functools.reduce(lambda a, b: apply("add", a, b), stored.values()))):
            first: Any = -1
            for component, value in sorted(stored.items(), reverse=True):
                first = build.select(broken(value), component, first)
            position = build.pure("position", "int") if self.stencil else self.launch.own[0]
            key = apply("add", apply("mul", self.clock, self.length), position)
            key = apply("add", apply("mul", key, self.type.components or 1), first)
            earlier = apply("lt", key, self.launch.fetch(self.alarm, 0))
            with build.when(apply("and", earlier, apply("ge", first, 0))):
                self.launch.write("min", self.alarm, 0, key)


class ReductionParameter(Parameter):
    noun = "reduction"

    def bind(self, of: types.ReductionType) -> None:
        self.result = Memory(self.build.slot("address"), "float64")
        self.total = Total(self.build.slot("address"), of.operation)
        self.read = False

    def add(self, value: Any) -> None:
        if self.total not in self.build.program.totals:
            self.build.program.totals.append(self.total)
        self.accesses.written = True
        # An integer goes straight to double precision: single would round it above 2**24.
        term = self.build.cast(value, widest(value, 0))
        self.build.emit("reduce", None, term, detail=self.total)

    def value(self) -> Node:
        self.read = True
        return self.launch.fetch(self.result, 0)


class SubsetParameter(Parameter):
    noun = "subset"

    def bind(self, of: types.SubsetType) -> None:
        self.indices = Memory(self.build.slot("address"), "int64")
        self.count = Memory(self.build.slot("address"), "int64")
        self.capacity = self.build.scalar("int")

    def append(self, item: Any) -> None:
        if not is_number(item) or kind(item) == "real":
            raise Refusal(f"{self.description} holds integers")
        launch = self.launch
        self.accesses.written = True
        place = launch.write("add", self.count, 0, 1)
        room = self.build.apply("lt", place, self.capacity)
        room = launch.check(room, f"the subset {self.name} is full")
        launch.write("put", self.indices, place, item, room)


class SelectionParameter(Parameter):
    noun = "selection"

    def bind(self, of: types.SelectionType) -> None:
        self.marks = bind(self.launch, self.name, of.marks, Accesses())
        listed = bind(self.launch, self.name, types.SubsetType(), Accesses())
        self.build.program.selection = listed.indices.slot, listed.count.slot


_PARAMETERS: dict[type, Any] = {
    types.ArrayType: ArrayParameter,
    types.FieldType: FieldParameter,
    types.ReductionType: ReductionParameter,
    types.SubsetType: SubsetParameter,
    types.SelectionType: SelectionParameter,
}


def bind(launch: Launch, name: str, of: types.Type, accesses: Accesses) -> Any:
    """Claim an argument's slots, and give what its name stands for."""
    if isinstance(of, types.ScalarType):
        scalar = launch.build.scalar
        return Complex(scalar("real"), scalar("real")) if of.kind == "complex" else scalar(of.kind)
    if isinstance(of, types.CounterType):
        return launch.counter()
    if isinstance(of, types.TupleType):
        make = getattr(of.named, "_make", tuple)
        return make(bind(launch, name, item, accesses) for item in of.items)
    parameter = _PARAMETERS[type(of)](launch, name, accesses)
    parameter.bind(of)
    return parameter
