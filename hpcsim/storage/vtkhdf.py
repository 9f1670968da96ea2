"""Write arrays that are spread over the ranks as one VTKHDF image, which ParaView opens.

Rank 0 lays the file out, and every rank writes its own byte ranges, a slab at a time. That needs
no parallel HDF5, and no rank holds more than its slab.
"""

import itertools
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcsim.devices.device import Array, HostArray
from hpcsim.parallel.context import Context
from hpcsim.storage.folder import draft_of

IMAGE_FORMAT = 1

_SLAB_BYTES = 1 << 26


@dataclass(frozen=True)
class Image:
    """Each entry is for z, y and x, in that order. `start` is where this rank's block begins."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    start: tuple[int, ...]


def write_image(path: Path, image: Image, blocks: Mapping[str, Array], context: Context) -> None:
    """Collective. A block is indexed by z, y, x and, if it has several, the component."""
    draft = draft_of(path)
    try:
        offsets = context.once(_lay_out, draft, image, blocks)
        with draft.open("r+b", buffering=0) as file:
            for name, block in blocks.items():
                for part in _slabs(block):
                    slab = context.to_host(context.xp.ascontiguousarray(block[part]))
                    corner = np.add(image.start, [each.start for each in part])
                    _write_slab(file.fileno(), offsets[name], image, corner, slab)
            # A network file system reports a full disk only here.
            os.fsync(file.fileno())
        context.synchronize()
        context.once(os.replace, draft, path)
    except BaseException:
        if context.rank == 0:
            draft.unlink(missing_ok=True)
        raise


def _slabs(block: Array) -> Iterator[tuple[slice, ...]]:
    """Whole planes where one fits a slab, else rows, else parts of a row."""
    steps = [
        max(1, _SLAB_BYTES // (block.itemsize * math.prod(block.shape[axis + 1 :])))
        for axis in range(3)
    ]
    for corner in itertools.product(*(range(0, n, step) for n, step in zip(block.shape, steps))):
        yield tuple(slice(first, first + step) for first, step in zip(corner, steps))


def _lay_out(path: Path, image: Image, blocks: Mapping[str, Array]) -> dict[str, int]:
    import h5py

    # VTK misreads an axis of one point that comes before a longer one. Such axes therefore go last,
    # which moves no byte, and `Direction` turns them back.
    points, spacing = image.shape[::-1], image.spacing[::-1]
    order = sorted(range(3), key=lambda axis: points[axis] == 1)
    shape = tuple(n for n in image.shape if n > 1) or (1,)
    with h5py.File(path, "w", locking=False) as file:
        file.attrs["hpcsim_format"] = IMAGE_FORMAT
        root = file.create_group("VTKHDF")
        root.attrs["Version"] = (2, 0)
        root.attrs["Type"] = np.bytes_("ImageData")
        root.attrs["WholeExtent"] = [end for axis in order for end in (0, points[axis] - 1)]
        root.attrs["Origin"] = image.origin[::-1]
        root.attrs["Spacing"] = [spacing[axis] for axis in order]
        root.attrs["Direction"] = np.eye(3)[:, order].ravel()
        arrays = root.create_group("PointData")
        arrays.attrs["Scalars"] = np.bytes_(next(iter(blocks)).encode())
        offsets = {}
        for name, block in blocks.items():
            settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            dtype = np.uint8 if block.dtype == bool else block.dtype
            data = arrays.create_dataset(
                name, shape + block.shape[3:], dtype, dcpl=settings, fill_time="never"
            )
            offsets[name] = data.id.get_offset()
    return offsets


def _write_slab(file: int, offset: int, image: Image, corner: HostArray, slab: HostArray) -> None:
    point_bytes = slab.itemsize * math.prod(slab.shape[3:])
    # A run is contiguous in the file: it takes in every later axis that the block spans whole.
    outer = max((axis for axis in (1, 2) if slab.shape[axis] < image.shape[axis]), default=0)
    starts = np.ix_(
        *(corner[axis] + np.arange(slab.shape[axis] if axis < outer else 1) for axis in range(3))
    )
    positions = np.ravel_multi_index(starts, image.shape).ravel()
    for position, run in zip(positions.tolist(), slab.reshape(len(positions), -1).view(np.uint8)):
        at = offset + position * point_bytes
        while run.size:
            written = os.pwrite(file, run.data, at)
            at, run = at + written, run[written:]
