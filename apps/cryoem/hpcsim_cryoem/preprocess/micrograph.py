"""One micrograph, from its file to the device, and at a coarser pixel."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.formats.micrographs import Micrographs
from hpcsim_cryoem.formats.mrc import Header, read_header

SMALLEST_SIDE = 32

NOT_FINITE = "it has pixels that are not finite numbers"
BLANK = "it is blank: all its pixels are alike"


def micrograph_header(path: Path) -> Header:
    """Of an MRC file that holds one whole image."""
    header = read_header(path)
    sections, rows, columns = header.shape
    if sections > 1:
        raise hpcsim.InputError(
            f"{path} is a stack of {sections:,} images, not one: the job motion sums a movie"
        )
    if min(rows, columns) < SMALLEST_SIDE:
        raise hpcsim.InputError(
            f"{path} has {columns} × {rows} pixels, and a side needs {SMALLEST_SIDE} or more"
        )
    size, end = path.stat().st_size, header.offset + header.section_bytes
    if size < end:
        raise hpcsim.InputError(
            f"{path} is cut short: it has {size:,} bytes, and its header calls for {end:,}"
        )
    return header


def largest_pixels(series: Micrographs) -> int:
    """Of a sample of the micrographs that can be read."""
    most = 0
    for path in series.paths[:: -(-len(series) // 16)]:
        with suppress(hpcsim.InputError):
            most = max(most, math.prod(micrograph_header(path).shape))
    return most


def read_micrograph(path: Path) -> Array:
    """On the device, [y, x] in float32."""
    header = micrograph_header(path)

    def fill(out: npt.NDArray[Any]) -> None:
        as_stored = header.dtype == out.dtype
        data = out.data.cast("B") if as_stored else bytearray(header.section_bytes)
        try:
            with path.open("rb") as file:
                file.seek(header.offset)
                count = file.readinto(data)
        except OSError as error:
            raise hpcsim.InputError(f"{path} cannot be read: {error.strerror}") from None
        if count < header.section_bytes:
            raise hpcsim.InputError(f"{path} was cut short while it was read")
        if not as_stored:
            out[...] = header.decode(data)[0]

    return hpcsim.default_context().filled(header.shape[1:], np.float32, fill)


def binned(image: Array, factor: int) -> Array:
    """The means of squares of `factor` pixels. Rows and columns that fill none are left out."""
    shape = image.shape[0] // factor, image.shape[1] // factor
    xp = hpcsim.default_context().xp
    strips, out = xp.empty((shape[0], image.shape[1]), np.float32), xp.empty(shape, np.float32)
    _sum_rows(strips.shape, strips, image, factor)
    _mean_of_columns(shape, out, strips, factor)
    return out


@hpcsim.range_kernel
def _sum_rows(at: Any, strips: Array, image: Array, factor: int) -> None:
    y, x = at
    total = 0.0
    for row in range(factor):
        total += image[y * factor + row, x]
    strips[y, x] = total


@hpcsim.range_kernel
def _mean_of_columns(at: Any, out: Array, strips: Array, factor: int) -> None:
    y, x = at
    total = 0.0
    for column in range(factor):
        total += strips[y, x * factor + column]
    out[y, x] = total / (factor * factor)
