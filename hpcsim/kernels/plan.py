"""A translated kernel laid out over a rank's points: boxes, schedules and partial results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from hpcsim.kernels.form import Program
from hpcsim.kernels.pipeline import Moves, pipeline_of
from hpcsim.kernels.schedule import Box, Frame, Regions, Schedule, choose_schedule
from hpcsim.kernels.tiling import SLICES, launch_words, tile
from hpcsim.kernels.translation import Translation

# Fewer operations than this take less time than waking a team of threads. A loop counts as many.
_SHARED_WORK, _LOOP_OPERATIONS = 200_000, 1000

# A slice of this many operations takes long beside the call that starts it.
_SLICE_WORK = 2_000_000

# About two waves of a large GPU, and few enough to cost little when no point is listed.
_LISTED_BLOCKS = 2048

# A GPU takes all of a boundary in one launch, of code that has room for this many boxes.
_MOST_BOXES = 6


def wakes_team(program: Program, points: int, units: int) -> bool:
    """Whether a CPU shares a launch among its threads."""
    return units > 1 and _work(program, points) >= _SHARED_WORK


def _work(program: Program, points: int) -> int:
    operations = program.operations
    return points * (operations.total() + (_LOOP_OPERATIONS - 1) * operations["loop"])


class Piece:
    """Boxes that one launch covers, compiled. Only a GPU takes more than one."""

    def __init__(
        self,
        translation: Translation,
        schedule: Schedule,
        frame: Frame,
        boxes: Sequence[Box],
        first_unit: int = 0,
        backwards: bool = False,
        moves: Moves = (),
    ) -> None:
        program, target = translation.program, translation.device.target
        room = 1 if len(boxes) == 1 else _MOST_BOXES
        self._function = translation.function(schedule, room, moves)
        pipeline = pipeline_of(program, schedule, moves) if target.kind == "gpu" else None
        core = pipeline.core if pipeline else None
        self.units, words = 0, b""
        for box in boxes:
            tiling = tile(program, schedule, target, box, self.units, core)
            self.units, words = self.units + tiling.units, words + tiling.words
        if spare := room - len(boxes):
            words += tile(program, schedule, target, boxes[0], self.units, core).words * spare
        if program.selection and target.kind == "gpu":
            self.units = min(self.units, _LISTED_BLOCKS)
        self._words = lambda slices: launch_words(frame, first_unit, backwards, slices) + words
        self._whole = self._words(range(SLICES))
        self._threads, self._stride = schedule.threads, SLICES
        if target.kind == "cpu":
            points = boxes[0].points
            self._threads = int(not wakes_team(program, points, self.units))  # 0 is for all.
            work = _work(program, points)
            self._stride = min(SLICES, -(-SLICES * _SLICE_WORK // max(1, work)))

    def launch(self, arguments: bytes) -> None:
        self._function(self._whole + arguments, self.units, self._threads)

    def launch_polling(self, arguments: bytes, poll: Callable[[], bool]) -> None:
        """On a CPU, work in slices, and call `poll` before each until it gives True."""
        if self._stride == SLICES:
            return self.launch(arguments)
        done = 0
        while done < SLICES:
            slices = range(done, SLICES if poll() else min(done + self._stride, SLICES))
            self._function(self._words(slices) + arguments, self.units, self._threads)
            done = slices.stop


@dataclass(frozen=True)
class Sweep:
    """The launches for each of the `Regions`."""

    interior: list[Piece]
    boundary: list[Piece]
    rest: list[Piece]

    def in_turn(self) -> "Sweep":
        """The same launches, for when there is nothing to hide."""
        return Sweep([], [], self.interior + self.boundary + self.rest) if self.interior else self


class Plan:
    """Successive sweeps run opposite ways, so that each starts with what the cache still holds.

    `regions` are those of a forward and of a backward sweep.
    """

    def __init__(
        self,
        translation: Translation,
        frame: Frame,
        regions: Sequence[Regions],
        wish: Schedule | None = None,
        moves: Moves = (),
    ) -> None:
        device, program = translation.device, translation.program
        every = [box for each in regions for boxes in each.groups() for box in boxes]
        schedule = choose_schedule(program, device.target, frame, every, wish)
        self._sweeps: list[Sweep] = []
        for backwards, each in zip((False, True), regions):
            if backwards and each is regions[0] and not device.asynchronous:
                self._sweeps *= 2  # A CPU takes its units in one order.
                break
            self.units, sweep = 0, Sweep([], [], [])
            for pieces, boxes in zip(vars(sweep).values(), each.groups()):
                at_once = boxes and device.asynchronous and pieces is sweep.boundary
                for part in [boxes] if at_once else ([box] for box in boxes):
                    pieces.append(
                        Piece(translation, schedule, frame, part, self.units, backwards, moves)
                    )
                    self.units += pieces[-1].units
            self._sweeps.append(sweep)
        self.forward = self._sweeps[0]
        self.partials: Any = None
        """For each reduction, what each unit of work leaves. Both sweeps must have equal boxes."""
        if program.totals:
            self.partials = device.xp.empty((len(program.totals), self.units), "float64")

    @staticmethod
    def of_rows(
        translation: Translation, rows: int, length: int, wish: Schedule | None = None
    ) -> "Plan":
        """For a kernel that takes its places from its indices alone."""
        whole = Regions(rest=Box((0, 0, 0), (1, rows, length)))
        return Plan(translation, Frame.line(length), [whole] * 2, wish)

    def next_sweep(self) -> Sweep:
        self._sweeps.reverse()
        return self._sweeps[1]
