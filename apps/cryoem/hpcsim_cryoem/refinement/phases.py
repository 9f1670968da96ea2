"""Where the time of an iteration goes."""

import time
from collections.abc import Sequence
from typing import Self

import hpcsim

PHASES = ("references", "images", "search", "sums", "exchange", "model", "maps")
"""The references' transforms and slices; the images' spectra; the search; the back-projection;
the particles' results between ranks; all of the model but its maps; and those, from all ranks."""


class Phases:
    def __init__(self) -> None:
        self.seconds, self._since = dict.fromkeys(PHASES, 0.0), time.perf_counter()

    def restarted(self) -> Self:
        """The time since the last phase ended belongs to none."""
        self._since = time.perf_counter()
        return self

    def end(self, name: str) -> None:
        """Waits for this thread's launches."""
        self.seconds[name] += self._lap()

    def share(self, lanes: Sequence["Phases"]) -> None:
        """End a stretch in which lanes worked side by side, and share it out as their time was."""
        lap, total = self._lap(), sum(sum(each.seconds.values()) for each in lanes)
        for name in PHASES:
            self.seconds[name] += lap * sum(each.seconds[name] for each in lanes) / (total or 1)

    def _lap(self) -> float:
        hpcsim.default_context().device.synchronize()
        since, self._since = self._since, time.perf_counter()
        return self._since - since
