"""Several steps of a stencil in one pass over a CPU's memory."""

import functools
import struct
from collections.abc import Sequence

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.kernels.emitters.llvm_tasks import emit_tasks
from hpcsim.kernels.form import bytes_moved
from hpcsim.kernels.schedule import Box, Frame, Schedule
from hpcsim.kernels.skewing import Axis, shares, skewed_tasks, usual_tile
from hpcsim.kernels.tiling import SLICES, launch_words
from hpcsim.kernels.translation import TRANSLATING, Translation

_CACHE_BYTES = 1 << 20


class Wavefront:
    """Runs a stencil over the boxes of `skewing`, in place.

    `radii` is the stencil's reach along each axis, and `periodic` says which axes wrap within the
    block. `ghosts[axis][side]` says which faces have a neighbour. Their ghosts must be fresh to a
    depth of steps * radius, edges included, in every field that is read.
    """

    def __init__(
        self,
        translation: Translation,
        schedule: Schedule,
        frame: Frame,
        box: Box,
        radii: Sequence[int],
        periodic: Sequence[bool],
        ghosts: Sequence[Sequence[bool]],
    ) -> None:
        from hpcsim.devices.cpu import Cpu  # Help does not wait for LLVM.

        device, program = translation.device, translation.program
        assert isinstance(device, Cpu)
        # Tiles lean by whole vectors along the rows.
        leans = *radii[:2], -(-radii[2] // schedule.width) * schedule.width
        grains = schedule.depth, 1, schedule.width
        self._axes = list(map(Axis, box.start, box.stop, leans, periodic, ghosts, grains))
        self._tile = schedule.tile
        if not all(self._tile):
            self._tile = usual_tile(self._axes, schedule.steps, bytes_moved(program), _CACHE_BYTES)
        self._device, self._frame_words = device, launch_words(frame, 0, False, range(SLICES))
        with TRANSLATING:
            source = emit_tasks(program, schedule, device.target, frame.strides, radii)
            self._function = device.load(source)
        self._rounds = functools.cache(self._find_rounds)

    def _find_rounds(self, steps: int) -> list[tuple[HostArray, HostArray]]:
        """For each round, all its boxes, and where among them each task starts."""
        counts = shares(self._axes, steps, self._device.threads)
        return [
            (np.concatenate(tasks), np.cumsum([0, *map(len, tasks)]))
            for tasks in skewed_tasks(self._axes, steps, self._tile, counts)
        ]

    def run(self, arguments: Sequence[bytes]) -> None:
        """One step for each of the packed `arguments`."""
        launches = b"".join([self._frame_words, *arguments])
        for boxes, starts in self._rounds(len(arguments)):
            taken, tasks = np.zeros(1, np.int64), len(starts) - 1
            addresses = map(self._device.address, (boxes, starts, taken))
            self._function(struct.pack("4q", *addresses, tasks) + launches, tasks, int(tasks == 1))
