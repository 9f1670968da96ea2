"""Write one file from all ranks, and have them agree on whether that worked.

Rank 0 lays the file out, and each rank writes byte ranges of it. That needs no parallel HDF5.
"""

import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from hpcsim.devices.device import HostArray
from hpcsim.errors import WriteError
from hpcsim.parallel.context import Context, default_context
from hpcsim.storage.drafts import draft_of, publish

T = TypeVar("T")

_WAITING_BYTES = 1 << 26


def allocate(group: Any, name: str, shape: tuple[int, ...], dtype: Any) -> int:
    """Give an h5py group a contiguous data set, without writing it. Returns its offset."""
    import h5py

    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    dtype = np.uint8 if np.dtype(dtype).kind == "b" else dtype
    data = group.create_dataset(name, shape, dtype, dcpl=settings, fill_time="never")
    return data.id.get_offset() or 0


def _failure(path: Path, error: Exception) -> WriteError:
    in_text = re.search(r"errno = (\d+)", str(error))  # How HDF5 reports it.
    number = getattr(error, "errno", None) or (in_text and int(in_text[1]))
    return WriteError(f"{path} could not be written: {os.strerror(number) if number else error}")


def write_once(context: Context, path: Path, function: Callable[..., T], *arguments: Any) -> T:
    """Collective. Rank 0 calls a function that writes `path`. If it fails, all ranks raise."""

    def attempt() -> T:
        try:
            return function(*arguments)
        except (OSError, RuntimeError) as error:  # h5py raises both.
            raise _failure(path, error) from None

    return context.once(attempt)


@contextmanager
def drafting(path: Path, context: Context) -> Iterator[Path]:
    """Collective. Gives a file to write, which then replaces `path` whole or not at all."""
    draft = draft_of(path)
    try:
        yield draft
        write_once(context, path, publish, draft, path)
    except BaseException:
        if context.rank == 0:
            with suppress(OSError):
                draft.unlink()
        raise


@contextmanager
def replacing_together(
    path: Path, size: int, *, context: Context | None = None
) -> Iterator[Callable[[int, HostArray], None]]:
    """Collective. A file of `size` bytes that appears whole when all ranks have left the block.

    Gives `write(offset, host_array)`, which any thread may call. It takes the array over.
    """
    path, context, lock = Path(path), context or default_context(), threading.Lock()

    def create(draft: Path) -> None:
        with draft.open("wb") as file:
            file.truncate(size)

    def write(offset: int, values: HostArray) -> None:
        if not 0 <= offset <= size - values.nbytes:
            raise ValueError(f"{path}: {values.nbytes} bytes at {offset} do not fit in {size}")
        with lock:
            writer.write(offset, np.ascontiguousarray(values))

    with drafting(path, context) as draft:
        write_once(context, path, create, draft)
        with closing(Writer(draft, path, context)) as writer:
            yield write
            writer.finish()


class Writer:
    """Writes this rank's byte ranges of `file` on a thread. Messages call the file `path`.

    A failure waits for `check`, so that the rank still takes its part in collective calls.
    `ahead` is how many bytes more than usual may wait in memory.
    """

    def __init__(self, file: Path, path: Path, context: Context, ahead: int = 0) -> None:
        self._path, self._context, self._room = path, context, _WAITING_BYTES + ahead
        self._thread = ThreadPoolExecutor(1)
        self._waiting: deque[tuple[Any, int]] = deque()
        self._error: Exception | None = None
        self._file = -1
        self._latest_mark = self._safe_mark = 0
        self._attempt(self._open, file)

    def write(self, offset: int, values: HostArray) -> None:
        """Takes `values` over. It waits only if too many bytes are waiting already."""
        self._submit(values.nbytes, self._write, offset, values.reshape(-1).view(np.uint8))

    def mark(self, number: int) -> None:
        """`check` gives `number` once all that was written before is on the disk."""
        self._latest_mark = number
        self._submit(0, self._sync, number)

    def check(self, wait: bool) -> int:
        """Collective. The last mark that all ranks have passed. If one has failed, all raise."""
        while wait and self._waiting:
            self._retire()
        own = self._safe_mark, self._error and str(_failure(self._path, self._error))
        marks, failures = zip(*self._context.allgather(own))
        if any(failures):
            # Nothing may reach the file once a rank goes on to remove it.
            self.close()
            self._context.allgather(None)
            raise WriteError(next(filter(None, failures)))
        return min(marks)

    def finish(self) -> None:
        """Collective. Returns when all ranks' bytes are on the disk."""
        self.mark(self._latest_mark + 1)
        self.check(wait=True)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        if self._file >= 0:
            with suppress(OSError):
                os.close(self._file)
            self._file = -1

    def _submit(self, nbytes: int, *call: Any) -> None:
        while self._waiting and (self._room < nbytes or self._waiting[0][0].done()):
            self._retire()
        self._waiting.append((self._thread.submit(self._attempt, *call), nbytes))
        self._room -= nbytes

    def _retire(self) -> None:
        task, nbytes = self._waiting.popleft()
        task.result()
        self._room += nbytes

    def _attempt(self, function: Callable[..., None], *arguments: Any) -> None:
        if not self._error:
            try:
                function(*arguments)
            except OSError as error:
                self._error = error

    def _open(self, file: Path) -> None:
        # An NFS client trusts the names that it has cached until their folder is opened. That of a
        # draft could still lead to the last checkpoint.
        os.close(os.open(file.parent, os.O_RDONLY))
        # Without O_DSYNC it also writes cached pages whole, over other hosts' bytes in them.
        self._file = os.open(file, os.O_WRONLY | os.O_DSYNC * (len(set(self._context.hosts)) > 1))

    def _write(self, offset: int, data: HostArray) -> None:
        while data.size:
            written = os.pwrite(self._file, data.data, offset)
            offset, data = offset + written, data[written:]

    def _sync(self, number: int) -> None:
        # Marks that come faster than the disk syncs share one. A network file system reports a
        # full disk only here.
        if number == self._latest_mark or number % 64 == 0:
            os.fsync(self._file)
            self._safe_mark = number
