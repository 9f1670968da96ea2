"""Write arrays that are spread over the ranks as a VTKHDF file, which ParaView opens."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from hpcsim.parallel.context import Context
from hpcsim.parallel.redistribute import Slabs, Spread
from hpcsim.storage.shared import Writer, allocate, drafting, write_once

FORMAT = 1


class DataSet(Protocol):
    """An image or an unstructured grid."""

    @property
    def arrays(self) -> Mapping[str, Spread]:
        """Each in the order of the file."""

    @property
    def geometry_bytes(self) -> int:
        """What the file holds beside the arrays. Rank 0 knows."""

    def describe(self, root: Any, frames: int | None) -> dict[str, tuple[int, ...]]:
        """On rank 0, write the geometry to an h5py group. Gives each array's shape there."""


def write_data_set(path: Path, data: DataSet, context: Context) -> None:
    """Collective."""
    with drafting(path, context) as draft:
        offsets = write_once(context, path, lay_out, draft, data)
        with closing(Writer(draft, path, context)) as writer:
            write_frame(writer, data, offsets, 0, context)
            writer.finish()


def write_frame(
    writer: Writer, data: DataSet, offsets: Mapping[str, int], frame: int, context: Context
) -> None:
    """Collective. Hand `writer` a copy of this rank's share of the arrays."""
    for name, spread in data.arrays.items():
        for slab, values in Slabs(spread, context).collect():
            writer.write(offsets[name] + frame * spread.nbytes + slab.offset, values)


def lay_out(path: Path, data: DataSet, frames: int | None = None) -> dict[str, int]:
    """Make the file, for one frame or a series of `frames`. Gives each array's offset."""
    import h5py

    with h5py.File(path, "w", locking=False) as file:
        file.attrs["hpcsim_format"] = FORMAT
        root = file.create_group("VTKHDF")
        root.attrs["Version"] = (2, 0)
        if frames:
            steps = root.create_group("Steps")
            steps.attrs["NSteps"] = 1
            # As one chunk, which is there from the start, so that growing allocates nothing.
            steps.create_dataset("Values", data=[0.0], maxshape=(frames,), chunks=(frames,))
        shapes = data.describe(root, frames)
        arrays = root.create_group("PointData")
        arrays.attrs["Scalars"] = np.bytes_(next(iter(data.arrays)).encode())
        return {
            name: allocate(arrays, name, shapes[name], spread.local.dtype)
            for name, spread in data.arrays.items()
        }


def show_frames(path: Path, count: int, interval: float) -> None:
    """Let readers see so many frames of a series. This moves nothing in the file."""
    import h5py

    with h5py.File(path, "r+", locking=False) as file:
        steps = file["VTKHDF/Steps"]
        times = steps["Values"]
        # In this order, since VTK overruns its memory if there are more times than steps.
        times.resize((kept := min(count, len(times)),))
        file.flush()
        steps.attrs.modify("NSteps", count)
        file.flush()
        times.resize((count,))
        times[kept:] = np.arange(kept, count) * interval
