"""Write arrays that are spread over the ranks as one VTKHDF image, which ParaView opens.

Rank 0 lays the file out, and every rank writes its own byte ranges, a slab at a time. That needs
no parallel HDF5, and no rank holds more than its slab.
"""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcsim.devices.device import Array, HostArray
from hpcsim.parallel.context import Context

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
    draft = path.with_name(f".{path.name}.draft")
    offsets = context.once(_lay_out, draft, image, blocks)
    file = os.open(draft, os.O_WRONLY)
    try:
        for name, block in blocks.items():
            planes = max(1, _SLAB_BYTES // block[0].nbytes)
            for first in range(0, len(block), planes):
                slab = context.to_host(context.xp.ascontiguousarray(block[first : first + planes]))
                _write_slab(file, offsets[name], image, first, slab)
    finally:
        os.close(file)
    context.comm.Barrier()
    context.once(os.replace, draft, path)


def _lay_out(path: Path, image: Image, blocks: Mapping[str, Array]) -> dict[str, int]:
    import h5py

    with h5py.File(path, "w", locking=False) as file:
        file.attrs["hpcsim_format"] = IMAGE_FORMAT
        root = file.create_group("VTKHDF")
        root.attrs["Version"] = (2, 0)
        root.attrs["Type"] = np.bytes_("ImageData")
        root.attrs["WholeExtent"] = [end for points in image.shape[::-1] for end in (0, points - 1)]
        root.attrs["Origin"] = image.origin[::-1]
        root.attrs["Spacing"] = image.spacing[::-1]
        root.attrs["Direction"] = np.eye(3).ravel()
        points = root.create_group("PointData")
        points.attrs["Scalars"] = np.bytes_(next(iter(blocks)).encode())
        # VTK expects the trailing axes of length one to be left out.
        shape = image.shape[next((axis for axis in (0, 1) if image.shape[axis] > 1), 2) :]
        offsets = {}
        for name, block in blocks.items():
            settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            dtype = np.uint8 if block.dtype == bool else block.dtype
            data = points.create_dataset(
                name, shape + block.shape[3:], dtype, dcpl=settings, fill_time="never"
            )
            offsets[name] = data.id.get_offset()
    return offsets


def _write_slab(file: int, offset: int, image: Image, first_plane: int, slab: HostArray) -> None:
    point_bytes = slab.itemsize * math.prod(slab.shape[3:])
    corner = np.add(image.start, (first_plane, 0, 0))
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
