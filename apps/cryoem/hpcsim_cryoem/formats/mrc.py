"""Maps and stacks in the MRC2014 format, read with the faults that real programs write."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import hpcsim

Singles = npt.NDArray[np.float32]

_FIELDS = {
    "size": ("3i4", 0), "mode": ("i4", 12), "samples": ("3i4", 28), "cell": ("3f4", 40),
    "angles": ("3f4", 52), "axes": ("3i4", 64), "range_and_mean": ("3f4", 76),
    "space_group": ("i4", 88), "extension": ("i4", 92), "version": ("i4", 108),
    "map": ("S4", 208), "stamp": ("4u1", 212), "deviation": ("f4", 216), "end": ("u1", 1023),
}  # fmt: skip
_HEADER = np.dtype(_FIELDS).newbyteorder("<")  # type: ignore[call-overload]
_PACKED = 101
"""The mode with two pixels in a byte."""
_TYPES = {0: "i1", 1: "i2", 2: "f4", 6: "u2", 12: "f2", _PACKED: "u1"}


@dataclass(frozen=True)
class Map:
    values: Singles
    """[z, y, x]. An image has one section."""
    pixel_A: float | None
    """None if the header has none that makes sense."""


@dataclass(frozen=True)
class Header:
    shape: tuple[int, int, int]
    """As stored: sections, rows, columns."""
    dtype: np.dtype[Any]
    packed: bool
    offset: int
    """Of the first pixel."""

    @property
    def section_bytes(self) -> int:
        _, rows, columns = self.shape
        return rows * ((columns + 1) // 2 if self.packed else columns * self.dtype.itemsize)

    def decode(self, data: Any) -> npt.NDArray[Any]:
        """Whole sections, from their bytes."""
        values = np.frombuffer(data, self.dtype)
        if self.packed:
            values = np.stack([values & 15, values >> 4], -1)
        sections = len(data) // self.section_bytes
        return values.reshape(sections, self.shape[1], -1)[..., : self.shape[2]]


def _parse(path: Path, data: bytes) -> tuple[Header, Any]:
    # The machine stamp is often wrong, but sizes and mode make sense in one byte order alone.
    fits = []
    for order in "<>" if len(data) >= _HEADER.itemsize else "":
        fields = np.frombuffer(data, _HEADER.newbyteorder(order), 1)[0]
        size, mode = fields["size"].tolist(), int(fields["mode"])
        if min(size) > 0 and 0 <= mode <= _PACKED and fields["extension"] >= 0:
            fits.append((math.prod(size), order, size, mode, fields))
    if not fits:
        raise hpcsim.InputError(f"{path} is not an MRC file: it has no header of that format")
    _, order, (columns, rows, sections), mode, fields = min(fits)
    if mode not in _TYPES:
        raise hpcsim.InputError(
            f"{path} has MRC mode {mode}, and only those of real numbers are read "
            f"({', '.join(map(str, _TYPES))})"
        )
    dtype, offset = np.dtype(order + _TYPES[mode]), _HEADER.itemsize + int(fields["extension"])
    return Header((sections, rows, columns), dtype, mode == _PACKED, offset), fields


def read_header(path: Path) -> Header:
    """Of a stack, which is read in parts and so cannot be compressed."""
    data = hpcsim.read_start(path, _HEADER.itemsize)
    if path.suffix.lower() == ".gz":
        raise hpcsim.InputError(f"{path} is compressed, which a stack cannot be: gunzip it")
    return _parse(path, data)[0]


def read_stack(path: Path) -> Singles:
    """All the pixels in the order of the file, whatever the header says of their geometry."""
    return _read(Path(path))[0]


def _read(path: Path) -> tuple[Singles, Any]:
    gzipped = path.suffix.lower() == ".gz"
    header, fields = _parse(path, hpcsim.read_start(path, _HEADER.itemsize, gzipped=gzipped))
    end = header.offset + header.shape[0] * header.section_bytes
    needed = end + 4 * math.prod(header.shape)
    # A file that is merely cut short gets the plainer message.
    if gzipped or path.stat().st_size >= end:
        size = " by ".join(map(str, header.shape[::-1]))
        hpcsim.check_host_memory(needed, f"{path} has {size} pixels, which need")
    data = hpcsim.read_promised(path, end, gzipped=gzipped)
    return header.decode(memoryview(data)[header.offset : end]).astype(np.float32), fields


def read_map(path: Path) -> Map:
    """A map, an image or a whole stack, which may be gzipped."""
    values, fields = _read(Path(path))
    angles = fields["angles"]
    if (angles > 0).all() and abs(angles - 90).max() > 0.01:
        raise hpcsim.InputError(
            f"{path} has an oblique cell ({', '.join(f'{each:g}' for each in angles)} degrees), "
            "as a crystal's map has: resample it on a cubic grid"
        )
    if sorted(stored := fields["axes"].tolist()[::-1]) == [1, 2, 3]:
        values = np.ascontiguousarray(values.transpose([stored.index(axis) for axis in (3, 2, 1)]))
    if not (finite := np.isfinite(values)).all():
        z, y, x = np.unravel_index(finite.argmin(), values.shape)
        raise hpcsim.InputError(f"{path} has {values[z, y, x]} at x = {x}, y = {y}, z = {z}")
    # A stack's cell says nothing sure about z.
    axes = 3 if fields["space_group"] and fields["samples"][2] == len(values) > 1 else 2
    cell = zip(fields["cell"].tolist()[:axes], fields["samples"].tolist())
    pixels = [length / count for length, count in cell if count > 0 and 0 < length < math.inf]
    if pixels and max(pixels) > 1.01 * min(pixels):
        raise hpcsim.InputError(
            f"{path} has voxels of {' by '.join(f'{each:g}' for each in pixels)} Å: resample it on "
            "a cubic grid, or correct its header"
        )
    return Map(values, float(f"{pixels[0]:.7g}") if pixels else None)


def _header(
    shape: tuple[int, ...], pixel_A: float, stack: bool, values: Singles | None, mode: int = 2
) -> bytes:
    fields = np.zeros((), _HEADER)
    fields["size"], fields["mode"], fields["space_group"] = shape[::-1], mode, not stack
    fields["samples"] = (shape[2], shape[1], 1 if stack else shape[0])
    fields["cell"], fields["angles"], fields["axes"] = fields["samples"] * pixel_A, 90, (1, 2, 3)
    fields["version"], fields["map"], fields["stamp"] = 20140, b"MAP ", (0x44, 0x44, 0, 0)
    if values is None:
        fields["range_and_mean"], fields["deviation"] = (0, -1, -2), -1  # The format's "unknown".
    else:
        # Piece by piece, each of which stays in the processor's cache.
        pieces = (values.ravel()[part] for part in hpcsim.chunks(values.size, 1 << 19))
        low, high, means, variances, sizes = np.array(
            [(s.min(), s.max(), s.mean(), s.var(), s.size) for s in pieces]
        ).T
        mean = np.average(means, weights=sizes)
        fields["range_and_mean"] = low.min(), high.max(), mean
        fields["deviation"] = np.sqrt(np.average(variances + (means - mean) ** 2, weights=sizes))
    return fields.tobytes()


def _write(path: Path, values: npt.ArrayLike, pixel_A: float, stack: bool, mode: int = 2) -> None:
    array = np.ascontiguousarray(values, "<f4")
    array = array[None] if array.ndim == 2 else array
    if mode == 12 and abs(array).max() > np.finfo(np.float16).max:
        raise hpcsim.InputError(f"{path} would have values too large for float16")
    with hpcsim.replacing(Path(path)) as file:
        file.buffer.write(_header(array.shape, pixel_A, stack or len(array) == 1, array, mode))
        file.buffer.write(array.astype("<" + _TYPES[mode], copy=False).data)


def write_map(path: Path, values: npt.ArrayLike, pixel_A: float, *, float16: bool = False) -> None:
    """A host array [z, y, x] or [y, x]. The file appears whole or not at all."""
    _write(path, values, pixel_A, stack=False, mode=12 if float16 else 2)


def write_stack(path: Path, images: npt.ArrayLike, pixel_A: float) -> None:
    """As `write_map`, for [image, y, x]."""
    _write(path, images, pixel_A, stack=True)


def write_counts(path: Path, frames: npt.NDArray[Any], pixel_A: float) -> None:
    """As `write_stack`, for counts: in mode 0 if all are below 128, and else in mode 6."""
    mode = 0 if frames.max() < 128 else 6
    with hpcsim.replacing(Path(path)) as file:
        file.buffer.write(_header(frames.shape, pixel_A, True, None, mode))
        file.buffer.writelines(frame.astype("<" + _TYPES[mode]).data for frame in frames)


@contextmanager
def new_stack(
    path: Path,
    shape: tuple[int, int, int],
    pixel_A: float,
    context: hpcsim.Context | None = None,
    *,
    float16: bool = False,
) -> Iterator[Callable[[int, npt.ArrayLike], None]]:
    """Collective. Gives `fill(first_row, host_images)`, which any thread of any rank may call.

    The stack takes its name when all ranks have left the block.
    """
    context = context or hpcsim.default_context()
    mode = 12 if float16 else 2
    dtype = np.dtype("<" + _TYPES[mode])
    image_bytes = dtype.itemsize * shape[1] * shape[2]
    size = _HEADER.itemsize + shape[0] * image_bytes
    with hpcsim.replacing_together(path, size, context=context) as write:

        def fill(first_row: int, images: npt.ArrayLike) -> None:
            array = np.array(images, dtype)
            if array.shape[1:] != shape[1:] or not 0 <= first_row <= shape[0] - len(array):
                raise ValueError(f"{array.shape} at row {first_row} does not fit {shape}")
            write(_HEADER.itemsize + first_row * image_bytes, array)

        if context.rank == 0:
            write(0, np.frombuffer(_header(shape, pixel_A, True, None, mode), np.uint8))
        yield fill
