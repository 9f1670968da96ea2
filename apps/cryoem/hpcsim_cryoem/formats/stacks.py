"""The particles' pixels, read from their stacks or from a copy on a local disk."""

import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.formats.mrc import Header, Singles, read_header
from hpcsim_cryoem.formats.particles import Particles
from hpcsim_cryoem.formats.table import Rows

T = TypeVar("T")

_STAGED_AT_ONCE = 16 << 20
"""Bytes, for each thread."""


class Stacks:
    """No file stays open between reads, so there may be any number of them."""

    def __init__(self, particles: Particles, project: Path = Path()) -> None:
        self._particles, self._names = particles, particles.images
        self._paths = [Path(project, name) for name in self._names.stacks]
        self._boxes = np.array([optics.box for optics in particles.optics])[particles.group]
        self._index = np.maximum(self._names.number.astype(np.int64) - 1, 0)
        self._headers: dict[int, Header] = {}
        self._staged: tuple[int, Rows] | None = None
        """The open copy, and where each particle starts in it."""

    def missing(self) -> list[Path]:
        return list(dict.fromkeys(path for path in self._paths if not os.path.exists(path)))

    def check(self) -> None:
        """Refuse a stack that is missing, short or of another box. Reads no pixels."""
        stack = self._names.stack
        firsts = np.unique(stack, return_index=True)[1].tolist()
        headers = [self._header(row) for row in firsts]
        count, height, width = np.array([each.shape for each in headers]).reshape(-1, 3).T
        whole = np.array(
            [
                max(path.stat().st_size - header.offset, 0) // header.section_bytes
                for path, header in zip(self._paths, headers)
            ]
        )
        unfit = (self._index >= np.minimum(count, whole)[stack]) | (height != width)[stack]
        unfit |= (width[stack] != self._boxes) | ((self._names.number == 0) & (count[stack] > 1))
        if unfit.any():
            raise self._fault(int(unfit.argmax()))

    def read(self, rows: npt.ArrayLike, out: Singles) -> None:
        """Fill `out`, (rows, box, box) and C-contiguous, with protein white. Thread-safe."""
        rows = np.asarray(rows, np.int64)
        boxes = self._boxes[rows]
        fits = out.dtype == np.float32 and out.flags.c_contiguous and len(out) == len(rows)
        if not fits or (boxes[:, None] != out.shape[1:]).any():
            raise ValueError(f"{len(rows)} images of {set(boxes.tolist())} do not fill {out.shape}")
        if not len(rows):
            return
        if self._staged:
            descriptor, offsets = self._staged
            for start, end in _runs(np.diff(rows) == 1):
                if not _read_at(descriptor, out[start:end], int(offsets[rows[start]])):
                    raise hpcsim.Error("the copy of the images in --scratch_dir was cut short")
            return
        stack, index = self._names.stack[rows], self._index[rows]
        runs: dict[int, list[tuple[int, int]]] = {}
        for start, end in _runs((np.diff(stack) == 0) & (np.diff(index) == 1)):
            runs.setdefault(int(stack[start]), []).append((start, end))
        for number, spans in runs.items():
            self._read_stack(self._paths[number], spans, rows, out)
        # Unlike isfinite, these need no array as large as the images.
        if not (np.isfinite(out.min()) and np.isfinite(out.max())):
            place, y, x = np.argwhere(~np.isfinite(out))[0]
            raise self._error(
                int(rows[place]),
                f"has a pixel that is {'NaN' if np.isnan(out[place, y, x]) else 'infinite'} in "
                f"image {index[place] + 1}, at x = {x}, y = {y}: remove the row",
            )
        if self._particles.sign < 0:
            np.negative(out, out=out)

    def _read_stack(
        self, path: Path, spans: list[tuple[int, int]], rows: Rows, out: Singles
    ) -> None:
        first = int(rows[spans[0][0]])
        header = self._header(first)
        if header.shape[1:] != out.shape[1:]:
            raise self._fault(first)
        size, direct = header.section_bytes, header.dtype == out.dtype
        try:
            with path.open("rb", buffering=0) as file:
                for start, end in spans:
                    index, count = int(self._index[rows[start]]), end - start
                    target: Any = out[start:end] if direct else np.empty(count * size, np.uint8)
                    whole = _read_at(file.fileno(), target, header.offset + index * size)
                    if header.shape[0] > 1 and not self._names.number[rows[start]]:
                        raise self._fault(int(rows[start]))
                    if not whole or index + count > header.shape[0]:
                        raise self._fault(int(rows[end - 1]))
                    if not direct:
                        out[start:end] = header.decode(target)
        except OSError as error:
            raise self._error(first, f"cannot be read: {error.strerror}") from None

    def _header(self, row: int) -> Header:
        stack = int(self._names.stack[row])
        if stack not in self._headers:
            try:
                self._headers[stack] = read_header(self._paths[stack])
            except hpcsim.InputError as error:
                if os.path.exists(self._paths[stack]):
                    raise hpcsim.InputError(f"{self._particles.where(row)}: {error}") from None
                raise self._error(
                    row,
                    f"is missing ({len(self.missing()):,} of {len(self._paths):,} stacks are). "
                    "Image paths start from --project",
                ) from None
        return self._headers[stack]

    def _fault(self, row: int) -> hpcsim.InputError:
        """Why this particle's stack does not hold it."""
        (count, height, width), box = self._header(row).shape, self._boxes[row]
        number = self._names.number[row]
        if (height, width) != (box, box):
            reason = f"has images of {width} by {height} pixels, and the group's box is {box}"
        elif not number and count > 1:
            reason = f"has {count} sections: name one as N@path. 3-D images are not supported"
        elif number > count:
            reason = f"has {count:,} images, and the row asks for image {number:,}"
        else:
            reason = f"is cut short: it ends before image {max(number, 1):,} of its {count:,}"
        return self._error(row, reason)

    def _error(self, row: int, reason: str) -> hpcsim.InputError:
        path = self._paths[self._names.stack[row]]
        return hpcsim.InputError(f"{self._particles.where(row)}: the stack {path} {reason}")

    @contextmanager
    def staged(
        self, scratch_dir: Path | None, context: hpcsim.Context | None = None
    ) -> Iterator[Self]:
        """Collective. Within, `read` uses a copy in the folder, if any, one for each host.

        The copy has no name once it is open, so that even a killed run leaves nothing behind.
        """
        if scratch_dir is None:
            yield self
            return
        context = context or hpcsim.default_context()
        mates = [rank for rank, host in enumerate(context.hosts) if host == context.host]
        offsets = np.concatenate([[0], np.cumsum(4 * self._boxes.astype(np.int64) ** 2)])

        def together(function: Callable[[], T]) -> list[T]:
            result: Any
            try:
                result = function()
            except OSError as error:
                result = hpcsim.InputError(
                    f"{offsets[-1] / 1e9:.3g} GB of images cannot be staged in {scratch_dir} on "
                    f"{context.host}: {error.strerror}. Choose another --scratch_dir, or none"
                )
            except hpcsim.InputError as error:
                result = error
            results = context.allgather(result)
            for each in results:
                if isinstance(each, Exception):
                    raise each
            return results

        with ExitStack() as opened:
            with ExitStack() as named:

                def create() -> str:
                    if context.rank != mates[0]:
                        return ""
                    scratch_dir.mkdir(parents=True, exist_ok=True)
                    file = tempfile.NamedTemporaryFile(dir=scratch_dir, prefix="hpcsim-")  # noqa: SIM115
                    return named.enter_context(file).name

                name, files = together(create)[mates[0]], []
                together(lambda: files.append(opened.enter_context(open(name, "r+b", 0))))
            descriptor = files[0].fileno()
            share = np.array_split(np.arange(len(self._boxes)), len(mates))[
                mates.index(context.rank)
            ]
            together(lambda: self._copy(share, descriptor, offsets, context.threads))
            self._staged = descriptor, offsets
            try:
                yield self
            finally:
                self._staged = None

    def _copy(self, rows: Rows, descriptor: int, offsets: Rows, threads: int) -> None:
        def copy_run(span: tuple[int, int]) -> None:
            part = rows[slice(*span)]
            images = np.empty((len(part), *[self._boxes[part[0]]] * 2), np.float32)
            self.read(part, images)
            _write_at(descriptor, images, int(offsets[part[0]]))

        joined = (np.diff(self._boxes[rows]) == 0) & (
            np.diff(offsets[rows] // _STAGED_AT_ONCE) == 0
        )
        with ThreadPoolExecutor(min(threads, 8)) as pool:
            list(pool.map(copy_run, _runs(joined) if len(rows) else ()))


def _runs(joined: npt.NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    """Starts and ends, where `joined` says whether each item but the first goes on a run."""
    cuts = (np.flatnonzero(~joined) + 1).tolist()
    return zip([0, *cuts], [*cuts, len(joined) + 1])


def _write_at(descriptor: int, array: Singles, offset: int) -> None:
    """All of it, though one call may write less."""
    data = array.data.cast("B")
    while data:
        count = os.pwrite(descriptor, data, offset)
        data, offset = data[count:], offset + count


def _read_at(descriptor: int, array: npt.NDArray[Any], offset: int) -> bool:
    """Whether the file had enough bytes. One call may read fewer than it has."""
    data = array.data.cast("B")
    while data and (count := os.preadv(descriptor, [data], offset)):
        data, offset = data[count:], offset + count
    return not data
