"""A translated kernel laid out over a rank's points: boxes, schedules and partial results."""

import struct
from dataclasses import dataclass
from typing import Any

from hpcsim.kernels.schedule import Box, Frame, Schedule, choose_schedule, tile
from hpcsim.kernels.translation import Translation


class Piece:
    """One box, compiled and ready to launch."""

    def __init__(
        self,
        translation: Translation,
        frame: Frame,
        box: Box,
        schedule: Schedule | None,
        first_unit: int,
    ) -> None:
        target = translation.device.target
        self.schedule = choose_schedule(translation.program, target, frame, box, schedule)
        tiling = tile(translation.program, self.schedule, target, frame, box)
        self.units, self._threads = tiling.units, tiling.threads
        self._function = translation.function(self.schedule)
        self._geometry = [tiling.words + struct.pack("2q", first_unit, back) for back in (0, 1)]

    def launch(self, arguments: bytes) -> None:
        self._function(self._geometry[0] + arguments, self.units, self._threads)
        # The next sweep runs the other way, and so starts with what the cache still holds.
        self._geometry.reverse()


@dataclass(eq=False)
class Plan:
    """The first box needs no ghosts. The others wait for the exchange."""

    translation: Translation
    frame: Frame
    boxes: list[Box]
    schedule: Schedule | None = None

    def __post_init__(self) -> None:
        self.pieces: list[Piece] = []
        self.units = 0
        for box in self.boxes:
            self.pieces.append(Piece(self.translation, self.frame, box, self.schedule, self.units))
            self.units += self.pieces[-1].units
        xp, totals = self.translation.device.xp, self.translation.program.totals
        self.partials: Any = xp.empty((len(totals), self.units), "float64") if totals else None
        """For each reduction, what each unit of work leaves."""
