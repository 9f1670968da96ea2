"""Movies as MRC stacks and as TIFF, whose rows go from the top where MRC's go from the bottom."""

import logging
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.formats.mrc import Header, Singles, read_header, write_counts

Frames = npt.NDArray[Any]

_MOST_FRAMES, _MOST_PIXELS = 1000, 16384**2
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_EER_COMPRESSIONS = (65000, 65001, 65002)
_PACKED_FRAMES = {(8184, 11520), (11520, 8184), (7420, 7676), (7676, 7420)}
"""The K3's and the K2's in super-resolution. SerialEM marks two pixels in a byte only by a TIFF
that is half as wide."""
_FOREIGN = {
    ".eer": "is an EER movie, which hpcsim cannot read: convert it with relion_convert_to_tiff",
    ".gain": "is the gain reference of EER movies, which hpcsim cannot read: "
    "relion_convert_to_tiff converts it with them",
    **dict.fromkeys((".dm3", ".dm4"), "is in Gatan's format: convert it with IMOD's dm2mrc"),
    **dict.fromkeys((".bz2", ".xz", ".zst", ".gz"), "is compressed as a whole: unpack it"),
}


def refuse_foreign(path: Path) -> None:
    """By its name alone."""
    if reason := _FOREIGN.get(path.suffix.lower()):
        raise hpcsim.InputError(f"{path} {reason}")


@dataclass(frozen=True)
class Movie:
    """A file that holds all that its header promises."""

    path: Path
    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    """Of the frames as they are read: one that kernels take."""
    header: Header | None
    """None for a TIFF."""

    def read(self, out: Frames, first: int = 0) -> Frames:
        """Fill `out` with the frames from `first` on."""
        fill = self.reader(first)
        for number, frame in enumerate(out):
            fill(number, frame)
        return out

    def reader(self, first: int = 0) -> Callable[[int, Frames], None]:
        """Gives what fills an array with a frame, counted from `first`, on any thread.

        A TIFF is read whole here.
        """
        read = self._section if self.header else partial(self._page, hpcsim.read_bytes(self.path))
        return lambda number, out: read(first + number, out)

    def _section(self, number: int, out: Frames) -> None:
        assert self.header
        size, plain = self.header.section_bytes, self.header.dtype == out.dtype
        plain &= not self.header.packed
        data = out.reshape(-1).view(np.uint8) if plain else np.empty(size, np.uint8)
        try:
            with self.path.open("rb") as file:
                file.seek(self.header.offset + number * size)
                if file.readinto(data.data) < size:
                    raise hpcsim.InputError(f"{self.path} is cut short in frame {number + 1}")
        except OSError as error:
            raise hpcsim.InputError(f"{self.path} cannot be read: {error.strerror}") from None
        if not plain:
            out[...] = self.header.decode(data)[0]

    def _page(self, data: bytes, number: int, out: Frames) -> None:
        import imagecodecs

        # libtiff decodes LZW nearly twice as fast as tifffile, and a whole page without the GIL.
        try:
            page = imagecodecs.tiff_decode(data, index=number)[::-1]
        except (RuntimeError, ValueError, IndexError) as error:
            raise hpcsim.InputError(
                f"{self.path} is damaged in frame {number + 1}: {error}"
            ) from None
        if page.shape == out.shape:
            out[...] = page
        else:
            out[:, ::2], out[:, 1::2] = page & 15, page >> 4


def open_movie(path: Path) -> Movie:
    """The format goes by the contents."""
    refuse_foreign(path)
    is_tiff, size = hpcsim.read_start(path, 4) in _TIFF_MARKS, path.stat().st_size
    if not size:
        raise hpcsim.InputError(f"{path} is empty")
    header = None if is_tiff else read_header(path)
    if header:
        shape, dtype = header.shape, header.dtype
        end = header.offset + shape[0] * header.section_bytes
    else:
        shape, dtype, end = _pages(path, size)
    if size < end:
        raise hpcsim.InputError(
            f"{path} is cut short: it has {size:,} bytes, and needs at least {end:,}"
        )
    if shape[0] > _MOST_FRAMES or shape[1] * shape[2] > _MOST_PIXELS:
        raise hpcsim.InputError(
            f"{path} has {shape[0]:,} frames of {shape[2]} by {shape[1]} pixels, and the limit is "
            f"{_MOST_FRAMES:,} of 16,384²"
        )
    counts = dtype.kind in "iu" and dtype.itemsize <= 2
    return Movie(path, shape, dtype.newbyteorder("=") if counts else np.dtype("f4"), header)


def _pages(path: Path, size: int) -> tuple[tuple[int, int, int], np.dtype[Any], int]:
    """The shape and type of a TIFF's frames, and the bytes that they need."""
    import tifffile

    # It logs a broken chain of pages and goes on. That is found below.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        with tifffile.TiffFile(path) as tiff:
            pages = [page.aspage() for page in tiff.pages[: _MOST_FRAMES + 1]]
            tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
            link = tiff.filehandle.read(tiff.tiff.offsetsize)
            end = max(int(np.add(page.dataoffsets, page.databytecounts).max()) for page in pages)
    except (ValueError, LookupError, TypeError, ArithmeticError, OSError, struct.error):
        raise hpcsim.InputError(f"{path} is cut short or damaged: its pages are lost") from None
    first = pages[0]
    if first.compression in _EER_COMPRESSIONS:
        raise hpcsim.InputError(f"{path} {_FOREIGN['.eer']}")
    if link != bytes(tiff.tiff.offsetsize):
        raise hpcsim.InputError(f"{path} is cut short or damaged after frame {len(pages)}")
    if any((page.shape, page.dtype) != (first.shape, first.dtype) for page in pages):
        raise hpcsim.InputError(f"{path} has pages that differ in size or type")
    if len(first.shape) != 2 or first.dtype is None or first.dtype.kind not in "iuf":
        raise hpcsim.InputError(f"{path} has pages that are not plain grey images")
    height, width = first.shape
    packed = first.dtype == np.uint8 and (height, 2 * width) in _PACKED_FRAMES
    return (len(pages), height, width * (1 + packed)), first.dtype, end


def read_image(path: Path) -> Singles:
    """A file of one frame, such as a gain reference."""
    found = open_movie(path)
    if found.shape[0] != 1:
        raise hpcsim.InputError(f"{path} has {found.shape[0]} images, where one is needed")
    return found.read(np.empty(found.shape, np.float32))[0]


def write_movie(path: Path, frames: Frames, pixel_A: float) -> None:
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
