"""A VTKHDF time series that is written in the background, and that opens at any moment.

The file has room for all its frames from the start. Readers go by its count of steps, which is
raised only over frames that are on the disk, so a kill never finds HDF5 moving anything.
VTK misreads a series of one step, so until its second frame the file is not a series.
"""

import shutil
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from hpcsim.errors import InputError
from hpcsim.parallel.context import Context
from hpcsim.parallel.redistribute import SLAB_BYTES
from hpcsim.storage.drafts import sync
from hpcsim.storage.shared import Writer, drafting, write_once
from hpcsim.storage.vtkhdf import DataSet, lay_out, show_frames, write_frame

# A rank's share of a frame may wait in host memory for the disk, up to this. Then the solve waits.
_MOST_AHEAD_BYTES = 1 << 30
_SHOW_SECONDS = 0.5


class SeriesFile:
    """Collective throughout. `data` gives views of the fields as they are at the time.

    Of its `frames`, which are `interval` apart, the first `kept` were written by an earlier run.
    Making it changes nothing, and refuses a series that cannot be completed.
    """

    def __init__(
        self,
        path: Path,
        data: Callable[[], DataSet],
        frames: int,
        interval: float,
        kept: int,
        context: Context,
    ) -> None:
        self._path, self._data, self._context = path, data, context
        self._frames, self._interval = frames, interval
        self.written = self._shown = kept
        self._shown_at = time.perf_counter()
        self._writer: Writer | None = None
        self._sizes = {name: each.nbytes for name, each in data().arrays.items()}
        self._offsets, self._room = context.once(self._inspect, data()) if kept else ({}, 0)
        context.once(self._check_space)

    def _inspect(self, data: DataSet) -> tuple[dict[str, int], int]:
        """The offsets in the earlier run's file, and how many frames it has room for."""
        import h5py

        try:
            with h5py.File(self._path, "r", locking=False) as file:
                steps, arrays = file["VTKHDF"].get("Steps"), file["VTKHDF/PointData"]
                room = steps["Values"].maxshape[0] if steps else 1
                shown = len(steps["Values"]) if steps else 1
                if shown >= self.written and all(
                    arrays[name].nbytes == room * size for name, size in self._sizes.items()
                ):
                    return {name: arrays[name].id.get_offset() for name in data.arrays}, room
        except (OSError, KeyError, RuntimeError):
            pass
        raise InputError(
            f"{self._path} is missing or damaged: it should hold the {self.written} frames up to "
            "the checkpoint. Put it back, or start again with --overwrite"
        )

    def _check_space(self) -> None:
        need = self._frames * (sum(self._sizes.values()) + 8) + self._data().geometry_bytes
        disk = shutil.disk_usage(self._path.parent)
        # The earlier file is written over or removed, unless it must be copied to a longer one.
        reused = self._path.exists() and not 0 < self._room < self._frames
        room = disk.free + (512 * self._path.stat().st_blocks if reused else 0)
        if need > room and disk.total:  # Some file systems report no size.
            raise InputError(
                f"{self._path} needs {need / 1e6:,.1f} MB for its {self._frames:,} frames, and the "
                f"disk has {room / 1e6:,.1f} MB: write fewer, or choose another --output"
            )

    def open(self) -> None:
        if self._room > 1:
            if self._room < self._frames:
                self._replace(append=False)
                return
            # Frames after the checkpoint will be written again.
            self._show(self._path, self.written)
            self._start_writer()

    def append(self) -> None:
        """Returns once the fields have been copied."""
        if not self._writer:
            self._replace(append=True)
            return
        write_frame(self._writer, self._data(), self._offsets, self.written, self._context)
        self.written += 1
        self._writer.mark(self.written)

    def _replace(self, append: bool) -> None:
        """Move to a larger file, with the frames so far and perhaps the present one."""
        context, path, count = self._context, self._path, self.written + append
        frames = self._frames if self._room else None
        with drafting(path, context) as draft:
            offsets = write_once(context, path, lay_out, draft, self._data(), frames)
            with closing(Writer(draft, path, context)) as writer:
                # A series keeps its second frame even if that came after the checkpoint.
                self._copy(writer, offsets, max(self.written, min(self._room, 2)))
                if append:
                    write_frame(writer, self._data(), offsets, self.written, context)
                if self._room:
                    self._show(draft, count)
                writer.finish()
        self._offsets, self._room = offsets, frames or 1
        self.written = self._shown = count
        if self._room > 1:
            self._start_writer()

    def _show(self, file: Path, count: int) -> None:
        write_once(self._context, self._path, show_frames, file, max(count, 2), self._interval)

    def _start_writer(self) -> None:
        share = sum(self._sizes.values()) // self._context.size
        self._writer = Writer(self._path, self._path, self._context, min(share, _MOST_AHEAD_BYTES))

    def _copy(self, writer: Writer, offsets: dict[str, int], frames: int) -> None:
        """Each rank takes its share of the bytes."""
        rank, ranks = self._context.rank, self._context.size
        for name, size in self._sizes.items():
            end = frames * size
            for at in range(rank * SLAB_BYTES, end, ranks * SLAB_BYTES):
                count, offset = min(SLAB_BYTES, end - at), self._offsets[name] + at
                writer.write(offsets[name] + at, np.fromfile(self._path, "u1", count, "", offset))

    def settle(self, wait: bool) -> None:
        """Let readers see the frames that have reached the disk, or wait for all of them."""
        if not self._writer or self._shown == self.written:
            return
        safe = self._writer.check(wait)
        due = time.perf_counter() > self._shown_at + _SHOW_SECONDS
        if safe > self._shown and (wait or self._context.allgather(due)[0]):
            self._show(self._path, safe)
            self._shown, self._shown_at = safe, time.perf_counter()

    def flush(self) -> None:
        """Returns when all frames so far, and their count, are on the disk."""
        self.settle(wait=True)
        write_once(self._context, self._path, sync, self._path)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
