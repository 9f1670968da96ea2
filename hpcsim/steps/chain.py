"""Find whether a step is one stencil and its swaps, and how many repeats of it can be fused."""

import math
from collections import Counter as Tally
from collections.abc import Iterable

from hpcsim.devices.device import Target
from hpcsim.kernels.form import Program, Reach, walk
from hpcsim.kernels.pipeline import Flow, Item, Moves, can_stream
from hpcsim.kernels.schedule import MOST_STEPS, Triple
from hpcsim.parallel.field import Field, Swap
from hpcsim.parallel.index_layout import IndexLayout
from hpcsim.parallel.layout import Layout
from hpcsim.parallel.recording import Operation
from hpcsim.steps.launch import Launch
from hpcsim.steps.values import Advance, Counter

# A GPU's launch takes 4,096 bytes of arguments. This leaves room for those of its boxes.
_ARGUMENT_WORDS = 380


def _fields_by_slot(launch: Launch, program: Program) -> dict[int, Field]:
    values = ((access.slot, launch.values[number]) for number, access in program.accesses.items())
    return {slot: value for slot, value in values if isinstance(value, Field)}


def _sources_of(operations: list[Operation]) -> dict[Field, Field]:
    """For each field that the swaps change, the one whose values it then holds."""
    held: dict[Field, Field] = {}
    for each in operations:
        if isinstance(each, Swap):
            first, second = each.first, each.second
            held[first], held[second] = held.get(second, second), held.get(first, first)
    return {field: source for field, source in held.items() if source is not field}


def _moves_of(fields: dict[int, Field], sources: dict[Field, Field]) -> Moves:
    slots = {field: slot for slot, field in fields.items()}
    return tuple((slots[a], slots[b]) for a, b in sources.items() if a in slots and b in slots)


class Chain:
    """A step's one stencil, and how its fields pass from each repeat to the next."""

    def __init__(self, operations: list[Operation], launch: Launch, target: Target) -> None:
        program, self._kind = launch.workload(target).program, target.kind
        assert isinstance(launch.over, Layout)
        self.operations, self.launch, self.program = operations, launch, program
        self.layout = launch.over
        self.fields, self._sources = _fields_by_slot(launch, program), _sources_of(operations)
        self._written = [launch.values[n] for n, each in program.accesses.items() if each.written]
        self._flow = Flow(program, 1, ())
        used = {slot: self.fields[slot] for slot in self._flow.fields}
        self.moves = launch.moves = _moves_of(used, self._sources)
        loads = [node.detail.offset for node in walk(program.body) if node.op == "load"]
        planes, rows, columns = (max((abs(at[a]) for at in loads), default=0) for a in range(3))
        self.radii: Triple = planes, rows, columns

    @staticmethod
    def of(operations: list[Operation], target: Target | None = None) -> "Chain | None":
        """As it would run on `target`. Only counters may change before the stencil."""
        rest = [each for each in operations if not isinstance(each, Advance)]
        launch = rest.pop(0) if rest else None
        if not (isinstance(launch, Launch) and all(isinstance(each, Swap) for each in rest)):
            return None
        target = target or launch.context.device.target
        if launch.stencil and not (isinstance(launch.over, IndexLayout) or launch.selections):
            return Chain(operations, launch, target)
        if rest:  # It cannot be fused, but its swaps still decide what it finds in the caches.
            fields = _fields_by_slot(launch, launch.workload(target).program)
            launch.moves = _moves_of(fields, _sources_of(operations))
        return None

    def most_steps(self) -> int:
        """The same on every rank."""
        # Points are visited in another order, and some twice.
        only_fields = self._written and all(isinstance(each, Field) for each in self._written)
        if not only_fields or self.layout.frame.column or not self._arrays_hold():
            return 1
        most = MOST_STEPS
        if self._kind == "gpu":
            most = min(most, _ARGUMENT_WORDS // len(self.program.slots) - 1) * self._can_stream()
        while most > 1 and not self._ghosts_suffice(most):
            most -= 1
        return max(1, most)

    def _arrays_hold(self) -> bool:
        """Whether its arrays are the same at each step, and for whichever rank computes a point."""
        xp = self.launch.context.xp
        arrays = [each for each in self.launch.values if isinstance(each, xp.ndarray)]
        if arrays and self.ghost_reads(1):
            return False
        changing = [field.storage.array for field in self.changing()]
        return not any(xp.may_share_memory(each, field) for each in arrays for field in changing)

    def particulars(self) -> object:
        """A rank computes some of its neighbours' points, so theirs must be equal to its own."""
        numbers = [
            each.count if isinstance(each, Counter) else repr(each)
            for each in self.launch.values
            if not isinstance(each, Field)
        ]
        gains = [each.by for each in self.operations if isinstance(each, Advance)]
        return self.launch.translation.constants(), numbers, gains, self.moves

    def round_of_passes(self, steps: int) -> int:
        """After so many, each field has the memory that plain steps would give it."""
        if self._kind == "cpu":
            return 1
        cycles = (len(self._cycle(field)) for field in self._sources)
        return math.lcm(2, *(length // math.gcd(length, steps) for length in cycles))

    def _can_stream(self) -> bool:
        """Whether all that changes passes whole through the kernel, which can then keep it."""
        used = {self.fields[slot] for slot in self._flow.fields}
        if not (can_stream(self.program) and used >= set(self._sources)):
            return False
        # Where no step reads what another wrote, a pass would have nothing to store.
        if not (flow := Flow(self.program, 2, self.moves)).results:
            return False
        evolving = self._fields_of(flow.evolving)
        return set(self._whole(self._flow.stored)) >= set(self._written) and set(evolving) >= set(
            self._sources
        )

    def _fields_of(self, items: Iterable[Item]) -> list[Field]:
        return [self.fields[item.field.memory.slot] for item in items]

    def _whole(self, items: Iterable[Item]) -> list[Field]:
        """The fields all of whose components are among them."""
        counts = Tally(self._fields_of(items))
        return [field for field, count in counts.items() if count == (field.components or 1)]

    def _ghosts_suffice(self, steps: int) -> bool:
        split = [axis for axis in range(3) if self.layout.splits[axis] and self.radii[axis]]
        walls = next(iter(self.fields.values())).type.walls
        # A ghost across a periodic face would be given an index outside the grid.
        indices = {node.detail for node in walk(self.program.body) if node.op == "index"}
        return not any(
            steps * self.radii[axis] > self.layout.halo
            or (axis in indices and walls[axis][0] in ("ghost", "periodic"))
            for axis in split
        )

    def ghost_reads(self, steps: int) -> list[tuple[Field, Reach]]:
        """What must be fresh before a pass. Ghosts are computed too, from all that is read."""
        planes, rows = (steps * self.radii[axis] * self.layout.splits[axis] for axis in (0, 1))
        if not (planes or rows):
            return []
        corners = {(i * planes, j * rows, 0) for i in (-1, 1) for j in (-1, 1)}
        passed_on = (each for each in self._sources if each not in self._overwritten())
        return [
            (field, frozenset((n, at) for n in range(field.components or 1) for at in corners))
            for field in dict.fromkeys([*self._fields_of(self._flow.reads), *passed_on])
        ]

    def _overwritten(self) -> list[Field]:
        """The fields whose values before a step play no part."""
        return self._whole(item for item in self._flow.stored if item not in self._flow.reads)

    def changing(self) -> list[Field]:
        return list(dict.fromkeys([*self._written, *self._sources]))

    def twins(self, steps: int) -> list[tuple[Field, Field | None]]:
        """For a GPU: each field that a pass stores, and an idle one whose memory can take it."""
        results = Flow(self.program, steps, self.moves).results
        idle, pairs = self._overwritten(), []
        for field in dict.fromkeys(self._fields_of(results)):
            twin = next((each for each in idle if each in self._cycle(field)), None)
            idle = [each for each in idle if each is not twin]
            pairs.append((field, twin))
        return pairs

    def _cycle(self, field: Field) -> list[Field]:
        cycle = [field]
        while (source := self._sources.get(cycle[-1], field)) is not field:
            cycle.append(source)
        return cycle
