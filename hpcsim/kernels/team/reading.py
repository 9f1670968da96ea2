"""Read a team kernel, whose arguments may also be constants, variables, tables and tallies."""

import functools
import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from hpcsim.errors import KernelError
from hpcsim.kernels import passes
from hpcsim.kernels.form import Accesses, Kind, Memory, Node, Program, Total
from hpcsim.kernels.reading import parameters
from hpcsim.kernels.reading.builder import Builder, describe, is_number, kind
from hpcsim.kernels.reading.launch import Launch
from hpcsim.kernels.reading.parameters import ArrayParameter, FieldParameter, ReductionParameter
from hpcsim.kernels.reading.source import Assumption, NeedsConstant, Refusal, definition_place
from hpcsim.kernels.reading.statements import Reader
from hpcsim.kernels.signature import ArrayType, kind_of
from hpcsim.kernels.team import operations


@dataclass(frozen=True)
class Known:
    """No words: a value that is compiled in."""

    value: Hashable


@dataclass(frozen=True)
class Group:
    """A plain or named tuple: the words of its items."""

    items: tuple[Any, ...]
    named: type


@dataclass(frozen=True)
class VariablesType:
    """Their first values."""

    kinds: tuple[Kind, ...]


@dataclass(frozen=True)
class Table:
    """An array that each block has to itself, and must clear. A GPU keeps it in shared memory.

    Its words are those of an array, which on a CPU holds one table after another.
    """

    dtype: str
    length: int


@dataclass(frozen=True)
class TallyType:
    """Its value so far."""

    name: str


@dataclass(eq=False)
class TeamProgram(Program):
    """Its further nodes are `member`, with the name of an operation that tells who the thread
    is, and `team`, with the name of another and its `Memory`, `Total` or count of lanes."""

    tables: dict[int, Table] = field(default_factory=dict)
    """By the slot of the address."""


class _Variables(ArrayParameter):
    """Numbers that each thread keeps, and that helpers can change."""

    def start(self, of: VariablesType) -> None:
        self.variables = [Node("variable", each) for each in of.kinds]
        for variable, each in zip(self.variables, of.kinds):
            self.build.assign(variable, self.build.scalar(each))

    def own_axes(self, index: Any) -> set[tuple[int, int]]:
        return set()

    def access(self, op: str, index: Any, value: Any = None) -> Any:
        if isinstance(index, Node):
            raise NeedsConstant("a variable's number must be known when the kernel is compiled")
        build, variable = self.build, self.variables[index]
        if op == "fetch":
            return build.read(variable)
        return build.assign(
            variable, build.apply("add", build.read(variable), value) if op == "add" else value
        )


class _Tally(ReductionParameter):
    def start(self) -> None:
        first = self.build.scalar("real")
        self.total, self.variable = Total(first.detail, "sum"), Node("variable", "real")
        self.build.program.totals.append(self.total)
        self.build.assign(self.variable, first)

    def value(self) -> Node:
        return self.build.read(self.variable)


class _Launch(Launch):
    def unless_faulted(self, condition: Node) -> Node:
        """A thread that left the team's own loops would keep the others at a barrier."""
        return condition if self.trusted else super().unless_faulted(condition)


class _TeamReader(Reader):
    def __init__(self, program: TeamProgram, device: str) -> None:
        super().__init__(_Launch(Builder(program), "team", trusted=True), device)
        self.program, self.fields = program, list[FieldParameter]()
        self.tallies: dict[str, _Tally] = {}
        build, launch = self.build, self.launch
        members = (operations.block, operations.blocks, operations.place_in_block)
        updates = ("fetch_add", "fetch_min", "fetch_max", "exchange", "replace", "claim")
        self.functions.table |= {
            **{f: lambda f=f: build.pure("member", "int", detail=f.__name__) for f in members},
            **{getattr(operations, n): functools.partial(self._update_item, n) for n in updates},
            operations.barrier: lambda gate: self._effect("barrier", gate.memory, None),
            operations.block_barrier: lambda: self._effect("block_barrier", None, None),
            operations.from_lane: lambda value, lane, lanes: self._among(
                "from_lane", lanes, value, lane
            ),
            operations.any_lane: lambda truth, lanes: self._among("any_lane", lanes, truth),
            operations.item: lambda array, at, valid: launch.fetch(array.memory, at, valid),
            operations.as_item: self._as_item,
            operations.drain: lambda tally, array, at: self._effect(
                "drain", (tally.total, array.memory), None, build.cast(at, "int")
            ),
            operations.settle: lambda tally, value: build.assign(tally.variable, value),
            operations.visit: self._visit,
        }

    def assume(self, look_up: Callable[[Any, str], Any], owner: Any, name: str) -> Any:
        """The framework's own constants do not change."""
        if self.launch.trusted:
            return look_up(owner, name)
        return super().assume(look_up, owner, name)

    def bind(self, name: str, of: Any) -> Any:
        launch = self.launch
        match of:
            case Known():
                return of.value
            case Group():
                names = getattr(of.named, "_fields", [name] * len(of.items))
                return getattr(of.named, "_make", tuple)(map(self.bind, names, of.items))
            case VariablesType():
                (variables := _Variables(launch, name, Accesses())).start(of)
                variables.memory = Memory(-1, "int64")
                return variables
            case TallyType():
                (tally := _Tally(launch, name, Accesses())).start()
                return self.tallies.setdefault(of.name, tally)
            case Table():
                table = self.bind(name, ArrayType(of.dtype, 1))
                self.program.tables[table.memory.slot] = of
                return table
        bound = parameters.bind(launch, name, of, Accesses())
        if isinstance(bound, FieldParameter):
            self.fields.append(bound)
        return bound

    def _effect(self, name: str, detail: Any, result: Kind | None, *args: Node) -> Node:
        self.launch.writes += 1
        return self.build.emit("team", result, *args, detail=(name, detail))

    def _update_item(self, name: str, array: ArrayParameter, at: Any, *values: Any) -> Node:
        stored, cast = kind_of(array.memory.dtype), self.build.cast
        args = (cast(value, stored) for value in values)
        return self._effect(name, array.memory, stored, cast(at, "int"), *args)

    def _among(self, name: str, lanes: int, value: Any, *others: Any) -> Any:
        if lanes == 1:
            return value
        args = [self.build.cast(each, kind(each)) for each in (value, *others)]
        return self._effect(name, lanes, kind(value), *args)

    def _as_item(self, array: ArrayParameter, value: Any) -> Any:
        dtype = array.memory.dtype
        if not is_number(value) or (kind(value), kind_of(dtype)) == ("real", "int"):
            function = self._visited
            self.launch.place = definition_place(function)
            given = "a real" if is_number(value) else describe(value)
            raise Refusal(f"{function.__name__} must return one {dtype}, not {given}")
        return self.build.cast(value, kind_of(dtype))

    def _visit(
        self, function: FunctionType, vertex: Any, given: Any, named: Any, **provided: Any
    ) -> Any:
        launch, known = self.launch, provided | named._asdict()
        given = given if vertex is None else (parameters.OwnPlace(), *given)
        further = list(inspect.signature(function).parameters)[len(given) :]
        launch.trusted, launch.own = False, () if vertex is None else (vertex,)
        launch.vouched = dict.fromkeys(launch.own, False)
        launch.place, self._visited = definition_place(function), function
        result = self.inline(function, *given, **{n: known[n] for n in further if n in known})
        for each in self.fields:
            if each.accesses.reach:
                launch.place = definition_place(function)
                raise Refusal(
                    f"{function.__name__} uses the field {each.name} away from its own vertex: "
                    "only messages pass between vertices"
                )
        launch.trusted, launch.own = True, ()
        return result


def read_team(
    function: FunctionType, arguments: Group, real: str, device: str
) -> tuple[TeamProgram, list[Assumption]]:
    """The typed form, and the values from outside users' functions that it holds."""
    program = TeamProgram(function.__name__, real, approximate=False)
    reader = _TeamReader(program, device)
    try:
        reader.inline(function, *reader.bind("", arguments))
    except Refusal as refusal:
        raise KernelError(f"{reader.launch.place}: {refusal}") from None
    passes.prune(program.body)
    passes.fuse_multiply_adds(program.body)
    return program, list(reader.assumptions.values())
