"""A movie's motion, and the STAR file from which RELION's polishing takes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from hpcsim_cryoem.formats.star import write_star
from hpcsim_cryoem.formats.table import Reals

_NOT_OBSERVED = -9999.0
_SHIFT = "rlnMicrographShiftX", "rlnMicrographShiftY"
_PLACE = "rlnCoordinateX", "rlnCoordinateY"


@dataclass(frozen=True)
class Tracks:
    """What some places of a frame do beyond the whole."""

    places: Reals
    """Rows of (x, y)."""
    frames: npt.NDArray[np.int64]
    """From the first that is used."""
    shifts: Reals
    """(places, frames, 2)."""


@dataclass(frozen=True)
class Motion:
    """In the movie's pixels. The aligned image at x is the frame at x less the shift."""

    shape: tuple[int, int, int]
    """Of the whole movie."""
    first: int
    """The first frame that is used, from 0."""
    shifts: Reals
    """A row of (x, y) for each frame that is used."""
    model: Reals | None
    """The further shift: (2, 6, 3) factors, for x and y, of 1, u, u², v, v² and u v times z, z² and
    z³. Over a frame u and v run from -0.5 to 0.5, and z counts frames from `first`."""
    tracks: Tracks | None
    hot: npt.NDArray[np.int64]
    """Rows of (x, y)."""


def write_motion(path: Path, motion: Motion, general: Mapping[str, Any]) -> None:
    """`general` has the movie's name, and further keys of that block."""
    count, height, width = motion.shape
    shifts = np.full((count, 2), _NOT_OBSERVED)
    shifts[motion.first : motion.first + len(motion.shifts)] = motion.shifts
    blocks: dict[str, Mapping[str, Any]] = {
        "general": {
            "rlnImageSizeX": width,
            "rlnImageSizeY": height,
            "rlnImageSizeZ": count,
            **general,
            "rlnMicrographStartFrame": motion.first + 1,
            "rlnMotionModelVersion": int(motion.model is not None),
        },
        "global_shift": {
            "rlnMicrographFrameNumber": np.arange(count) + 1,
            **dict(zip(_SHIFT, shifts.T)),
        },
    }
    if motion.model is not None:
        blocks["local_motion_model"] = {
            "rlnMotionModelCoeffsIdx": np.arange(motion.model.size),
            "rlnMotionModelCoeff": [f"{each:.8e}" for each in motion.model.flat],
        }
    if len(motion.hot):
        blocks["hot_pixels"] = dict(zip(_PLACE, motion.hot.T.astype(float)))
    if tracks := motion.tracks:
        numbers = np.tile(tracks.frames, len(tracks.places)) + motion.first + 1
        blocks["local_shift"] = {
            "rlnMicrographFrameNumber": numbers,
            **dict(zip(_PLACE, tracks.places.repeat(len(tracks.frames), 0).T)),
            **dict(zip(_SHIFT, tracks.shifts.reshape(-1, 2).T)),
        }
    write_star(path, blocks)
