"""One micrograph, from its file to the device, and at a coarser pixel."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.formats.micrographs import Micrographs
from hpcsim_cryoem.formats.movies import Movie, open_movie

SMALLEST_SIDE = 32

NOT_FINITE = "it has pixels that are not finite numbers"
BLANK = "it is blank: all its pixels are alike"


def open_micrograph(path: Path) -> Movie:
    """An MRC or TIFF file that holds one whole image."""
    found = open_movie(path)
    sections, rows, columns = found.shape
    if sections > 1:
        raise hpcsim.InputError(
            f"{path} is a stack of {sections:,} images, not one: the job motion sums a movie"
        )
    if min(rows, columns) < SMALLEST_SIDE:
        raise hpcsim.InputError(
            f"{path} has {columns} × {rows} pixels, and a side needs {SMALLEST_SIDE} or more"
        )
    return found


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """For work that finds fault with an image whose file it does not know."""
    try:
        yield
    except hpcsim.KernelError:
        raise
    except hpcsim.InputError as error:
        raise hpcsim.InputError(f"{path}: {error}") from None


def largest_pixels(series: Micrographs) -> int:
    """Of a sample of the micrographs that can be read."""
    most = 0
    for path in series.paths[:: -(-len(series) // 16)]:
        with suppress(hpcsim.InputError):
            most = max(most, math.prod(open_micrograph(path).shape))
    return most


def read_micrograph(path: Path) -> Array:
    """On the device, [y, x] in float32."""
    found = open_micrograph(path)
    return hpcsim.default_context().filled(found.shape, np.float32, found.reader())[0]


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
