"""Read a user's map or mask, and bring it onto a job's grid or say why it cannot be."""

from pathlib import Path
from typing import NoReturn

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.formats.mrc import Map, read_map
from hpcsim_cryoem.maps.filters import resample

Volume = npt.NDArray[np.float32]

SMALLEST_BOX = 4
WIDEST_RATIO = 3
"""Of two fields of view. Beyond it, a pixel size is taken to be wrong."""
MOST_CUT = 0.02
"""The share of a molecule or a mask that may lie outside the new box."""


def read_cube(path: Path) -> Map:
    """A map as it is stored."""
    found = read_map(path)
    shape = found.values.shape
    if len(set(shape)) > 1 or shape[0] < SMALLEST_BOX:
        raise hpcsim.InputError(
            f"{path}: a map must be a cube of {SMALLEST_BOX} voxels a side or more, and this is "
            + " × ".join(map(str, shape[::-1]))
        )
    return found


def read_density(path: Path) -> Map:
    """A cube that holds something."""
    found = read_cube(path)
    if found.values.min() == found.values.max():
        raise hpcsim.InputError(f"{path}: the map is empty: every voxel is {found.values.max():g}")
    return found


def read_halves(first: Path, second: Path) -> tuple[Map, Map]:
    """Two different maps on one grid."""
    a, b = read_density(first), read_density(second)
    pixels_differ = a.pixel_A and b.pixel_A and abs(a.pixel_A / b.pixel_A - 1) > 1e-3
    if len(a.values) != len(b.values) or pixels_differ:
        raise hpcsim.InputError(
            f"half maps must share a grid, but {first} has {_grid(a)}, and {second} has {_grid(b)}"
        )
    if np.array_equal(a.values, b.values):
        raise hpcsim.InputError(f"{first} and {second} are the same map, not independent halves")
    return a, b


def _grid(found: Map) -> str:
    pixel = f"of {found.pixel_A:g} Å" if found.pixel_A else "with no pixel size"
    return f"a box of {len(found.values)} voxels {pixel}"


def pixel_size(path: Path, found: Map, given_A: float | None) -> float:
    """The user's, or else the header's."""
    if not (pixel_A := given_A or found.pixel_A):
        raise hpcsim.InputError(
            f"{path}: the header has no pixel size: give --angpix (pixel_size_A)"
        )
    return pixel_A


def read_reference(path: Path, box: int, pixel_A: float) -> tuple[Map, float | None]:
    """As it is stored, with its pixel size if it must be resampled. Needs no device."""
    found = read_density(path)
    return found, _pixel_to_leave(path, found, box, pixel_A, tolerance=1e-4)


def load_reference(path: Path, box: int, pixel_A: float) -> Volume:
    """Resampled, cropped or padded with its solvent's level. The grey scale is kept."""
    found, own_A = read_reference(path, box, pixel_A)
    if own_A is None:
        return found.values
    faces = [found.values.take([0, -1], axis) for axis in range(3)]
    solvent = np.float32(np.median([face.ravel() for face in faces]))
    density, width_A = found.values - solvent, len(found.values) * own_A
    if width_A > box * pixel_A:
        # Blurred, so that noise in the solvent does not count as molecule.
        coarse = min(len(density), 24)
        blurred = np.abs(_resampled(density, own_A, coarse, width_A / coarse))
        if _share_cut(blurred > blurred.max() / 3, width_A / coarse, box * pixel_A) > MOST_CUT:
            _refuse(path, found, box, pixel_A, "the molecule would be cut")
    return _resampled(density, own_A, box, pixel_A) + solvent


def read_mask(path: Path, box: int, pixel_A: float) -> tuple[Map, float | None]:
    """As `read_reference`."""
    found = read_cube(path)
    low, high = found.values.min(), found.values.max()
    if low < -1e-3 or high > 1 + 1e-3:
        raise hpcsim.InputError(
            f"{path}: a mask must lie between 0 and 1, and this spans {low:.4g} to {high:.4g}: "
            "the job `mask` makes one from a map"
        )
    # In the right box, a pixel size a few per cent off is a calibration of the same grid.
    return found, _pixel_to_leave(path, found, box, pixel_A, tolerance=0.05)


def load_mask(path: Path, box: int, pixel_A: float) -> Volume:
    """Interpolated linearly, cropped or padded with 0."""
    found, own_A = read_mask(path, box, pixel_A)
    values = found.values.clip(0, 1)
    if own_A is not None and values.any():
        if _share_cut(values, own_A, box * pixel_A) > MOST_CUT:
            _refuse(path, found, box, pixel_A, "the mask would be cut")
        values = _resampled(values, own_A, box, pixel_A, linear=True).clip(0, 1)
    if not values.any():
        raise hpcsim.InputError(f"{path}: the mask is empty: every voxel is 0")
    return values


def _pixel_to_leave(
    path: Path, found: Map, box: int, pixel_A: float, tolerance: float
) -> float | None:
    """The map's own pixel size, or None if it is on the wanted grid already."""
    own_box, own_A = len(found.values), found.pixel_A
    if own_box == box and (not own_A or abs(own_A / pixel_A - 1) <= tolerance):
        return None
    if not own_A:
        _refuse(path, found, box, pixel_A, "it cannot be resampled")
    ratio = own_box * own_A / (box * pixel_A)
    mismatch = max(ratio, 1 / ratio)
    if mismatch > WIDEST_RATIO:
        _refuse(path, found, box, pixel_A, f"the widths differ {mismatch:.2g}-fold")
    if own_box == box and own_A == 1 and mismatch > 1.25:
        _refuse(path, found, box, pixel_A, "programs write 1 Å when they do not know the size")
    return own_A


def _refuse(path: Path, found: Map, box: int, pixel_A: float, reason: str) -> NoReturn:
    raise hpcsim.InputError(
        f"{path}: it has {_grid(found)}, and the job one of {box} of {pixel_A:g} Å: {reason}. "
        "If the header is wrong, set its pixel size, for instance with "
        "relion_image_handler --force_header_angpix"
    )


def _share_cut(amount: npt.NDArray[np.generic], pixel_A: float, width_A: float) -> float:
    kept = np.abs(np.arange(len(amount)) - len(amount) // 2) * pixel_A <= width_A / 2
    return float(1 - amount[np.ix_(kept, kept, kept)].sum(dtype=float) / amount.sum(dtype=float))


def _resampled(
    values: Volume, pixel_A: float, box: int, new_pixel_A: float, linear: bool = False
) -> Volume:
    context = hpcsim.default_context()
    moved = resample(context.xp.asarray(values), pixel_A, box, new_pixel_A, linear=linear)
    return context.to_host(moved)
