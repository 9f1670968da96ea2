"""Movies as MRC stacks and as TIFF, whose rows go from the top where MRC's go from the bottom."""

from pathlib import Path
from typing import Any

import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.formats.mrc import write_counts


def write_movie(path: Path, frames: npt.NDArray[Any], pixel_A: float) -> None:
    """Counts: as TIFF with LZW if the name ends in .tif, and else as MRC."""
    if path.suffix != ".tif":
        return write_counts(path, frames, pixel_A)
    import tifffile

    with hpcsim.replacing(path) as file:
        tifffile.imwrite(
            file.buffer,
            frames[:, ::-1],
            bigtiff=frames.nbytes > 2**31,
            photometric="minisblack",
            compression="lzw",
            resolution=(1e8 / pixel_A, 1e8 / pixel_A),
            resolutionunit="centimeter",
            metadata=None,
            maxworkers=hpcsim.default_context().threads,
        )
