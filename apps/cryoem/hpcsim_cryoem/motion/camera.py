"""A camera's faults: its uneven response, and pixels that are dead or hot."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.formats.movies import Frames, read_image
from hpcsim_cryoem.formats.mrc import Singles
from hpcsim_cryoem.formats.text_rows import text_rows
from hpcsim_cryoem.preprocess.micrograph import BLANK, NOT_FINITE

_HOT_DEVIATIONS = 6
_AT_ONCE = 8
"""Frames in one pass. They lie a power of 2 apart, so more would evict each other from a cache."""


def oriented(gain: Singles, rotation: int, flip: int) -> Singles:
    """As in RELION: quarter turns clockwise with row 0 on top, and then 1 flips y, or 2 flips x."""
    turned = np.rot90(gain, -rotation)
    return np.flip(turned, flip - 1) if flip else turned


def clear_match(
    gain: Singles, counts: Frames, rotation: int, flip: int
) -> tuple[tuple[int, int], bool] | None:
    """The rotation and flip at which the gain clearly has the counts' pattern, and if it undoes it.

    None if there is none, or if the given ones do about as well at undoing it.
    """

    def detail(image: Any) -> Any:
        y, x = (max(0, side // 2 - 256) for side in image.shape[-2:])
        middle = np.nan_to_num(image[..., y : y + 512, x : x + 512], True, 0, 0, 0).astype(float)
        steps = np.diff(middle.sum(0) if middle.ndim == 3 else middle, axis=0)
        steps = np.diff(steps, axis=1).ravel()
        limit = np.percentile(abs(steps), 99)
        steps = steps.clip(-limit, limit)
        return steps / (np.linalg.norm(steps) or 1)

    seen, fits = detail(counts), {}
    for way in [(rotation, flip), *((turns, mirror) for mirror in (0, 1) for turns in range(4))]:
        if (turned := oriented(gain, *way)).shape == counts.shape[1:]:
            fits[way] = -float(detail(turned) @ seen) * math.sqrt(len(seen))
    best = max(fits, key=lambda way: abs(fits[way]))
    return (best, fits[best] > 0) if abs(fits[best]) > max(12, 4 * fits[rotation, flip]) else None


def read_defects(path: Path, shape: tuple[int, ...]) -> npt.NDArray[np.bool_]:
    """From an image that is not 0 at them, or a .txt file with a box on each line: x y w h."""
    if path.suffix.lower() != ".txt":
        if (bad := read_image(path) != 0).shape != shape:
            raise hpcsim.InputError(
                f"the defect map {path} is {size_of(bad.shape)}, and frames are {size_of(shape)}"
            )
        return bad
    bad = np.zeros(shape, bool)
    for number, words in text_rows(path):
        try:
            x, y, width, height = map(int, words)
            bad[max(y, 0) : max(y + height, 0), max(x, 0) : max(x + width, 0)] = True
        except ValueError:
            raise hpcsim.InputError(
                f"{path}, line {number}: a defect is four whole numbers, x y w h. IMOD's "
                "`clip defect` turns SerialEM's list into a defect map"
            ) from None
    return bad


def size_of(shape: tuple[int, ...]) -> str:
    return f"{shape[-1]} by {shape[-2]} pixels"


class Camera:
    """Counts are multiplied by `gain`. Where that is not above 0, a pixel is dead."""

    def __init__(self, gain: Singles, defects: npt.NDArray[np.bool_] | None = None) -> None:
        dead = ~(np.isfinite(gain) & (gain > 0))
        dead = dead if defects is None else dead | defects
        if 2 * np.count_nonzero(dead) > dead.size:
            raise hpcsim.InputError(
                f"{dead.mean():.0%} of the pixels are defects or have no gain above 0: are the "
                "gain reference and the defect map the right files?"
            )
        context = hpcsim.default_context()
        self.shape = gain.shape
        self._gain = context.xp.asarray(np.where(dead, 0, gain), np.float32, order="C")
        context.to_host(self._gain[0])  # Other streams will read it.

    def mend(self, frames: Array, find_hot: bool = True) -> tuple[Array, npt.NDArray[np.int64]]:
        """Give each bad pixel of each frame the count of another neighbour, in place.

        Gives the gain for those frames, and rows of (x, y) for the hot pixels.
        """
        context = hpcsim.default_context()
        xp, gain = context.xp, self._gain.copy()
        total = xp.zeros(self.shape, np.float32)
        for start in range(0, len(frames), _AT_ONCE):
            _add_up(self.shape, total, frames[start : start + _AT_ONCE], gain)
        if not math.isfinite(whole := float(total.sum())):
            raise hpcsim.InputError(NOT_FINITE)
        # The gain would give an even frame a pattern, so the counts themselves are asked.
        if not (whole or total.any()) or all(each.min() == each.max() for each in frames):
            raise hpcsim.InputError(BLANK)
        hot = xp.zeros(0, np.int64)
        if find_hot:
            sample = context.to_host(total.ravel()[:: 1 + 2 * (total.size // 200_000)])
            hot = xp.flatnonzero(total > _threshold(sample))
            hot = hot[: 0 if len(hot) > total.size // 100 else None]  # So many are the specimen.
            gain.ravel()[hot] = 0
        good = gain > 0
        bad = xp.flatnonzero(~good)
        for each in frames, gain[None]:
            _borrow((len(each), len(bad)), each, good, bad)
        y, x = np.divmod(context.to_host(hot), self.shape[1])
        return gain, np.stack([x, y], -1)


def _threshold(sample: Singles) -> float:
    """Found twice, so that the hottest pixels hide no others. Dead pixels are 0 in `sample`."""
    level, sample = math.inf, sample[sample != 0] if sample.any() else sample
    for _ in range(2):
        kept = sample[sample <= level].astype(float)
        level = float(kept.mean() + _HOT_DEVIATIONS * kept.std())
    return level


@hpcsim.range_kernel
def _add_up(at: Any, total: Array, frames: Array, gain: Array) -> None:
    y, x = at
    count = 0.0
    for frame in range(len(frames)):
        count += frames[frame, y, x]
    total[y, x] += count * gain[y, x] if gain[y, x] > 0 else 0


@hpcsim.range_kernel
def _borrow(at: Any, frames: Array, good: Array, bad: Array) -> None:
    """The search spirals out by the golden angle, from another side in each frame."""
    frame, number = at
    height, width = good.shape
    y, x = bad[number] // width, bad[number] % width
    row, column, tries = y, x, 0
    while not good[row, column] and tries < 200:
        angle, reach = 2.39996 * (frame + tries + number % 89), 1.6 + tries * tries / 8
        row = (y + round(reach * math.sin(angle))) % height
        column = (x + round(reach * math.cos(angle))) % width
        tries += 1
    frames[frame, y, x] = frames[frame, row, column] if good[row, column] else 0
