"""What a job's set-up gives the run: its state, its steps and its output."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hpcsim.devices.device import Array
from hpcsim.errors import Error, InputError
from hpcsim.jobs.items import Item, Items
from hpcsim.jobs.output import Output
from hpcsim.parallel.context import default_context
from hpcsim.parallel.field import Field
from hpcsim.steps.values import Counter
from hpcsim.storage.cells import Cells
from hpcsim.storage.folder import CHECKPOINT, PREVIEW, TRACE, is_file_name

if TYPE_CHECKING:
    from hpcsim.steps.step import Step


@dataclass(frozen=True)
class Series:
    """Fields of one layout, written to the file `name` at step 0 and every `period` steps."""

    name: str
    fields: Mapping[str, Field]
    period: int
    cells: Cells | None = None
    """Rank 0's, for fields of an index layout."""

    def __post_init__(self) -> None:
        if not is_file_name(self.name) or self.name in (CHECKPOINT, PREVIEW, TRACE):
            raise InputError(f"a series needs a name of its own with no folder, not {self.name!r}")
        if self.period < 1 or self.period != int(self.period):
            raise InputError(f"{self.name}: a period is 1 or more whole steps, not {self.period}")


@dataclass(frozen=True)
class Simulation:
    """A run that is set up. Its functions are called on every rank."""

    state: Mapping[str, Field | Array]
    """Fields, in which a NaN or an infinity stops the run, and arrays that all ranks hold alike."""
    clock: Counter
    """The steps taken so far."""
    advance: Callable[[int], None]
    """Take this many steps."""
    results: Callable[[Output], Mapping[str, Any]]
    """Write the files. What rank 0 returns goes into `summary.json`."""
    steps: Sequence["Step"] = ()
    """The recorded steps that `advance` repeats. They are compiled before the timing starts."""
    time_step: float = 1
    time_unit: str = ""
    length_unit: str = ""
    component_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    series: Sequence[Series] = ()
    writes: Mapping[int, Callable[[Output], None]] = field(default_factory=dict)
    """Each writes files once so many steps are done, and again if a restart begins there."""
    state_is_whole: bool = False
    """Whether a checkpoint holds `state` and the clock alone, and nothing is searched for."""
    after_step: Callable[[Output], str] | None = None
    """Writes the last step's files and gives its line for the log. A checkpoint follows."""
    finished: Callable[[], bool] | None = None
    """Whether the run is over before the estimate's steps."""
    finished_every: int = 1
    """`finished` is asked only when the clock is a multiple of this."""
    worst_case: Callable[[int], None] | None = None
    """If the work of `advance` follows its results: the slowest way to take so many steps.
    Predictions are of this."""
    items: Items | None = None
    """If its steps are items. `advance` then returns early when a stop is due."""

    @classmethod
    def once(
        cls, solve: Callable[[], object], results: Callable[[Output], Mapping[str, Any]]
    ) -> Self:
        """A job of one step, which cannot stop part way."""
        clock = Counter()

        def advance(steps: int) -> None:
            solve()
            clock.advance()

        return cls({}, clock, advance, results, state_is_whole=True)

    @classmethod
    def iterative(
        cls,
        state: Mapping[str, Array],
        iterate: Callable[[int], str],
        results: Callable[[Output], Mapping[str, Any]],
        *,
        record: Callable[[Output, int], object],
        finished: Callable[[], bool] | None = None,
    ) -> Self:
        """A job whose steps are iterations, counted from 1, each with its files and a checkpoint.

        `state` is all that a checkpoint holds. All ranks hold its arrays alike, and change them in
        place. A restart fills them after the set-up. `iterate` gives a line for the log.
        """
        clock, arrays, line = Counter(), dict(state), ""

        def advance(steps: int) -> None:
            nonlocal line
            for _ in range(steps):
                line = iterate(clock.value + 1)
                clock.advance()
            for name in state.keys() | arrays.keys():
                if state.get(name) is not arrays.get(name):
                    raise Error(f"an iteration must change {name} in place, not bind another array")

        def after_step(output: Output) -> str:
            record(output, clock.value)
            return line

        return cls(
            arrays,
            clock,
            advance,
            results,
            state_is_whole=True,
            after_step=after_step,
            finished=finished,
        )

    @classmethod
    def over_items(
        cls,
        items: Sequence[Item],
        read: Callable[[int], Any],
        work: Callable[[int, Any, list[Path]], Any],
        results: Callable[[Output, dict[int, Any]], Mapping[str, Any]],
        *,
        lanes: int = 1,
        ahead: int = 1,
    ) -> Self:
        """A job whose steps are independent items, each done on one rank.

        `work(n, read(n), paths)` writes the item's files, and gives a record that JSON can hold.
        An `InputError` from either skips the item. Rank 0 alone calls `results`, with the records
        by place, in order. A rank works on up to `lanes` items at once, and reads `ahead` more.
        """
        context, clock = default_context(), Counter()
        farmed = Items(items, read, work, lanes, ahead, context)

        def advance(steps: int) -> None:
            clock.advance(max(0, farmed.advance(clock.value + steps) - clock.value))

        def gathered(output: Output) -> Mapping[str, Any]:
            return context.once(results, output, dict(sorted(farmed.records.items())))

        return cls({}, clock, advance, gathered, state_is_whole=True, items=farmed)

    @property
    def fields(self) -> dict[str, Field]:
        """Those of its state."""
        return {name: each for name, each in self.state.items() if isinstance(each, Field)}
