"""One call of a kernel: its checks, the exchange hidden behind its interior, and its reductions."""

import dataclasses
import functools
from collections.abc import Hashable, Iterable, Sequence
from types import FunctionType
from typing import Any, ClassVar, Protocol

import numpy as np

from hpcsim.devices.device import Device, Target
from hpcsim.errors import KernelError
from hpcsim.kernels.form import Reach
from hpcsim.kernels.pipeline import Moves
from hpcsim.kernels.plan import Plan
from hpcsim.kernels.reading.read import read_kernel
from hpcsim.kernels.schedule import Box, Frame, Schedule, choose_schedule
from hpcsim.kernels.signature import ArrayType, Signature
from hpcsim.parallel.context import Context
from hpcsim.parallel.exchange import Exchange
from hpcsim.parallel.field import Field
from hpcsim.parallel.layout import Layout
from hpcsim.performance.machines import profile_for
from hpcsim.performance.profile import Profile
from hpcsim.performance.tuned import has_any, tuned
from hpcsim.performance.workload import Workload
from hpcsim.steps.arguments import precision, types_of, words_of
from hpcsim.steps.lane import MOST_PLANS, Lanes
from hpcsim.steps.overlap import regions, run_sweep
from hpcsim.steps.passes import Pass
from hpcsim.steps.values import Chosen, Counter, Reduction, Subset
from hpcsim.steps.workload import slots_of

_CHANGING = Field | Counter | Reduction
"""The arguments whose words change between runs."""


@functools.lru_cache(maxsize=1024)
def radius_of(reach: Reach) -> int:
    return max((abs(shift) for _, offset in reach for shift in offset or ()), default=0)


class Launchable(Protocol):
    """What a launch needs of its kernel."""

    function: FunctionType
    approximate: bool
    parameters: list[str]
    by_bands: bool
    alternates: bool
    writes_scratch: bool
    schedule: Schedule | None

    def translate(self, signature: Signature, context: Context) -> Lanes: ...
    def error(self, problem: str) -> KernelError: ...
    def fold(self, partials: Any, reductions: Sequence[Reduction]) -> "Launch": ...


@dataclasses.dataclass
class Launch(Pass):
    """`over` is a stencil's grid, or a range kernel's layout, count, pair or subset."""

    kernel: Launchable
    over: Layout | int | tuple[int, int] | Subset
    stencil: bool
    values: tuple[Any, ...]
    context: Context
    moves: Moves = dataclasses.field(default=(), init=False)
    """Of the swaps that follow it, once its step has found that it is the only launch."""

    holds_faults: bool = dataclasses.field(default=False, init=False)
    """A failed check does not raise."""

    reads_ghosts: ClassVar[bool] = True
    """If not, it reads only what its rank owns, whatever its indices."""
    gathers: ClassVar[int] = 0
    """The calls of `allgather` that it makes, other than for its reductions."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Launch) and self._identities() == other._identities()

    def _identities(self) -> list[Any]:
        """Numbers count by value, arrays by the memory that they view, and the rest as objects."""
        return [
            repr(words_of(each, self.context))
            if isinstance(each, int | float | complex | tuple | self.context.xp.ndarray)
            else id(each)
            for each in (self.kernel, self.over, *self.values)
        ]

    @property
    def selections(self) -> list[Chosen]:
        return [each for each in self.values if isinstance(each, Chosen)]

    def signature(self) -> Signature:
        if [each.layout for each in self.selections] not in ([], [self.over]):
            raise self.kernel.error("it takes one selection at most, of the layout it runs over")
        try:
            arguments = types_of(self.values, self.kernel.parameters, self.context)
        except KernelError as error:
            raise self.kernel.error(str(error)) from None
        over: Any = "subset" if isinstance(self.over, Subset) else "count"
        brick_bits = 0
        if isinstance(self.over, tuple):
            over = "pair"
        elif self.stencil and isinstance(self.over, Layout):
            over, brick_bits = self.over.dimensions, self.over.brick_bits
        real, by_bands = precision(arguments, self.context), self.kernel.by_bands and over == "pair"
        return Signature(over, arguments, real, by_bands=by_bands, brick_bits=brick_bits)

    def bind(self) -> None:
        """Translate the kernel for the arguments as they are now, and check them against it."""
        signature, self._schedule = self.signature(), self.kernel.schedule
        lanes = self.kernel.translate(signature, self.context)
        self.translation, self._lane = lanes.translation, lanes.current(self.context.device)
        accesses = self.translation.program.accesses
        self._passed: list[Any] = []
        self._arrays: dict[int, tuple[int, int]] = {}
        """By argument, the first and the last address of each that is not empty."""
        for number in accesses:
            value = self.values[number]
            words: Any = (
                value if isinstance(value, _CHANGING) else list(words_of(value, self.context))
            )
            self._passed.append(words)
            if type(signature.arguments[number]) is ArrayType and value.size:
                self._arrays[number] = words[0], words[0] + value.nbytes - 1
                if words[0] % value.itemsize and value.dtype.kind == "c":
                    raise self.kernel.error(
                        f"{self.kernel.parameters[number]} does not start at a multiple of its "
                        "item's size: pass a copy"
                    )
        self._written = []
        self.ghost_reads = []
        self._reductions: list[Reduction] = []
        self._plans: dict[bool, tuple[Plan, list[Launch]]] = {}
        vars(self).pop("_totals", None)
        counts = self.counts()
        for number, access in accesses.items():
            value, name = self.values[number], self.kernel.parameters[number]
            if access.by_own_index:
                self._check_lengths(value, name, access.by_own_index, counts)
            for axis, (least, fault) in access.least_lengths.items():
                if value.shape[axis] < least and all(counts):
                    raise KernelError(fault)
            if access.by_constants_only and self.stencil:
                self._check_not_a_field(value, name)
            if isinstance(value, Field):
                if access.written:
                    self._written.append(value)
                if access.reach:
                    radius = radius_of(access.reach)
                    if refusal := value.layout.refusal(radius):
                        raise self.kernel.error(f"{name} {refusal}")
                    if self.reads_ghosts and value.layout.reads_ghosts(radius):
                        self.ghost_reads.append((value, access.reach))
            elif access.written and isinstance(value, Reduction):
                self._reductions.append(value)
            elif access.written and value is self.over:
                raise self.kernel.error(
                    f"{name} is the subset that it runs over: append to another"
                )
            elif access.written and isinstance(value, self.context.xp.ndarray):
                self._check_writable(number)

    def _check_not_a_field(self, array: Any, name: str) -> None:
        if isinstance(self.over, Layout) and self.over.has_shape(array.shape):
            raise self.kernel.error(
                f"{name} is an array of the grid's shape, so its indices are not offsets, and "
                f"every point would use the same item: pass grid.field({name})"
            )

    def _check_writable(self, number: int) -> None:
        array, names = self.values[number], self.kernel.parameters
        if isinstance(array, np.ndarray) and not array.flags.writeable:
            raise self.kernel.error(f"{names[number]} is written, but is read-only")
        first, last = self._arrays.get(number, (0, -1))
        for each, (start, end) in self._arrays.items():
            if start <= last and first <= end and each != number:
                other = self.values[each]
                if (start, other.shape, other.dtype) != (first, array.shape, array.dtype):
                    raise self.kernel.error(
                        f"{names[number]} is written and shares memory with {names[each]}, so the "
                        "result would depend on the order of the indices: pass a copy"
                    )

    def counts(self) -> tuple[int, ...]:
        """Of a range kernel's indices. An empty pair has neither rows nor columns."""
        over = self.over
        if isinstance(over, Layout):
            return (over.box.stop[2],)
        if isinstance(over, Subset):
            return (over.capacity,)
        return (over,) if isinstance(over, int) else over if all(over) else (0, 0)

    def rows_and_columns(self) -> tuple[int, int]:
        *rows, columns = self.counts()
        return rows[0] if rows else 1, columns

    def _check_lengths(
        self, value: Any, name: str, axes: Iterable[tuple[int, int]], counts: tuple[int, ...]
    ) -> None:
        if isinstance(value, Field):
            if value.layout is not self.over:
                raise self.kernel.error(
                    f"the field {name} is indexed by the kernel's index, so the kernel must run "
                    "over that field's index layout or over a subset. For a grid, write a stencil"
                )
            return
        for axis, number in axes:
            if value.shape[axis] < counts[number]:
                noun = ("rows", "columns")[number] if len(counts) == 2 else "indices"
                raise self.kernel.error(
                    f"it runs over {counts[number]} {noun}, but {name} has {value.shape[axis]}"
                    + f" along axis {axis}" * (value.ndim > 1)
                )

    def plan(self, overlapped: bool) -> tuple[Plan, list["Launch"]]:
        """The compiled boxes, and the launches that fold their partial results."""
        # A sum's rounding follows the boxes, and must not depend on whether ghosts were fresh.
        overlapped |= bool(self._reductions and self.ghost_reads)
        if overlapped not in self._plans:
            plan = self._find_plan(overlapped)
            partial = self._reductions and plan.units > 1
            folds = [self.kernel.fold(plan.partials, self._reductions)] if partial else []
            self._plans[overlapped] = plan, folds
        return self._plans[overlapped]

    def _find_plan(self, overlapped: bool) -> Plan:
        over, translation = self.over, self.translation
        key: Hashable
        if isinstance(over, Layout):
            plans, key = over.plans, (translation, self._schedule, overlapped)
        else:
            plans, key = self._lane.plans, (self.rows_and_columns(), self._schedule, False)
        if key not in plans:
            if len(plans) >= MOST_PLANS:
                del plans[next(iter(plans))]
            if isinstance(over, Layout):
                schedule = self.schedule()
                boxes = regions(over, translation.program, self.ghost_reads if overlapped else ())
                plans[key] = Plan(translation, over.frame, boxes, schedule)
            else:
                plans[key] = Plan.of_rows(translation, *self.rows_and_columns(), self._for_size())
        return plans[key]

    def _for_size(self) -> Schedule:
        """Counts that follow the data are new at every call, and choosing takes longer than it.

        A sum's rounding follows its schedule, and a tuned one holds for its own counts alone.
        """
        program, known = self.translation.program, self._lane.schedules
        size = self._schedule, *((n.bit_length(), n & 1) for n in self.rows_and_columns())
        if size in known:
            return known[size]
        schedule = self.schedule()
        if not (program.totals or program.fields or has_any(program.name)):
            known[size] = schedule
        return schedule

    def workload(self, target: Target) -> Workload:
        """What the model may know of this launch, were it made on `target`."""
        signature, over, device = self.signature(), self.over, self.context.device
        if target.kind == device.target.kind:
            program = self.kernel.translate(signature, self.context).translation.program
        else:
            kernel = self.kernel
            program, _ = read_kernel(kernel.function, signature, target.kind, kernel.approximate)
        if isinstance(over, Layout):
            frame, box = over.frame, over.box
        else:
            rows, columns = self.rows_and_columns()
            frame, box = Frame.line(columns), Box((0, 0, 0), (1, rows, columns))
        leading = [over] if self.stencil or isinstance(over, Subset) else []
        slots = slots_of(program, leading, self.values, self.context)
        return Workload(program, frame, box, slots, self.kernel.alternates, self.moves)

    def schedule(self, most_steps: int = 1) -> Schedule:
        """On its own device."""
        device = self.context.device
        own = self._own_schedule(most_steps)
        return own or self.schedule_on(
            self.workload(device.target), profile_for(device), device, most_steps
        )

    def schedule_on(
        self, workload: Workload, profile: Profile, device: Device | None, most_steps: int
    ) -> Schedule:
        """The kernel's own, or one that was tuned on `device`, or else the model's."""
        if own := self._own_schedule(most_steps):
            return own
        if self.selections:  # The model does not know how many points there will be.
            return choose_schedule(
                workload.program, profile.target, workload.frame, [workload.box], None
            )
        from hpcsim.performance.choice import first_choice  # Help does not wait for the model.

        found = device and tuned(workload, device, most_steps)
        return found or first_choice(workload, profile, most_steps)

    def _own_schedule(self, most_steps: int) -> Schedule | None:
        """One that fuses steps does not serve a single one."""
        own = self.kernel.schedule
        if own and own.steps > most_steps:
            return dataclasses.replace(own, steps=most_steps) if most_steps > 1 else None
        return own

    def forget_plans(self) -> None:
        """So that its schedule is chosen again. A step that holds it must be rewritten."""
        self.bind()
        (self.over.plans if isinstance(self.over, Layout) else self._lane.plans).clear()
        self._lane.schedules.clear()

    @functools.cached_property
    def _totals(self) -> list[tuple[Reduction, Any, "Launch"]]:
        """For each reduction: room for every rank's value, and the launch that folds those."""
        every = {r: self.context.xp.zeros(self.context.size, "float64") for r in self._shared()}
        return [(r, values, self.kernel.fold(values[None], [r])) for r, values in every.items()]

    def _shared(self) -> list[Reduction]:
        """The reductions that other ranks add to."""
        return [each for each in self._reductions if each.across_ranks and self.context.size > 1]

    @property
    def communicates(self) -> bool:
        return bool(self.ghost_reads or self._shared())

    def is_current(self) -> bool:
        """Whether binding again would give the same code."""
        return self._schedule == self.kernel.schedule and self.translation.is_current()

    def prepare(self) -> None:
        """Do now the compiling, allocating and connecting that `run` may need."""
        self.bind()
        self.plan(False)
        self.context.timeline.prepare(self.communicates)
        if self.ghost_reads:
            self.plan(self.context.overlap)
            Exchange.of(self.ghost_reads)
        for reduction, values, _ in self._totals if self.context.size > 1 else ():
            if self.context.transport.capturable:  # Its first use connects, which no graph can.
                self.context.transport.allgather(reduction.result, values)

    def run(self) -> None:
        if not hasattr(self, "translation"):
            self.bind()
        self._run_here()
        if self.context.size == 1 or not self._reductions:
            return
        for reduction, values, fold in self._totals:
            self.allgather(reduction.result, values)
            fold._run_here()  # In order of rank on every rank, so that all get the same bits.

    def allgather(self, own: Any, every: Any) -> None:
        timeline = self.context.timeline
        timeline.expect_wait()
        timeline.idle()
        with timeline.span("reduce"):
            self.context.transport.allgather(own, every)
        timeline.ready()

    def arguments(self) -> bytes:
        """As a run would pass them now."""
        return self.translation.pack(self._words(self.plan(False)[0]), self._lane.fault_address)

    def _run_here(self) -> None:
        stale = self._stale()
        hidden = bool(stale) and self.context.overlap
        plan, folds = self.plan(hidden)
        sweep = plan.next_sweep() if self.kernel.alternates else plan.forward
        sweep = sweep if hidden else sweep.in_turn()
        arguments = self.translation.pack(self._words(plan), self._lane.fault_address)
        run_sweep(self.translation.program.name, sweep, arguments, stale, self.context)
        self._mark_ghosts()
        for field in self._written if not self.stencil else ():
            if field.type.ends.copies:
                field.layout.copy_row_ends(field.storage.array)
        for fold in folds:
            fold._run_here()
        self.expect_faults()

    def expect_faults(self) -> None:
        if not self.holds_faults:
            self._lane.expect_faults(self.context.device)

    def _words(self, plan: Plan) -> list[Any]:
        over: Any = self.over
        words = list(over.words()) if self.stencil or isinstance(over, Subset) else []
        for value in self._passed:
            if type(value) is list:
                words += value
            elif not isinstance(value, Reduction):
                words += words_of(value, self.context)
            elif plan.units > 1 and value in self._reductions:
                partials = plan.partials[self._reductions.index(value)]
                words += value.address, self.context.device.address(partials)
            else:
                words += value.address, value.address
        return words
