"""Picking by templates: class averages at every turn, or a map's projections."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim import Array
from hpcsim_cryoem.formats.mrc import Singles, read_map
from hpcsim_cryoem.formats.particles import image_names
from hpcsim_cryoem.formats.star import read_star
from hpcsim_cryoem.imaging.poses import Reals, matrices_of
from hpcsim_cryoem.imaging.slices import Spectrum
from hpcsim_cryoem.maps.filters import cosine_edge, resample
from hpcsim_cryoem.preprocess.contrast import FREQUENCIES, Contrast, ring_of_terms
from hpcsim_cryoem.preprocess.peaks import FLOOR, Picks, Rules, chosen_picks, separate_peaks
from hpcsim_cryoem.simulation.projections import project_images

_LABELS = ("rlnReferenceImage", "rlnImageName")
_WITH_ICE = 1.5
"""The most power that counts as noise, over the camera's own. Any more is the particles'."""


@dataclass(frozen=True)
class References:
    values: Singles
    """(count, y, x), or (count, z, y, x) for maps. Protein is white."""
    numbers: Any
    """Each one's place in the input, from 1. Empty classes are left out."""
    pixel_A: float

    @property
    def diameter_A(self) -> float:
        """Of the ball that holds nearly all of the strong density."""
        from scipy.ndimage import gaussian_filter

        axes, box = tuple(range(1, self.values.ndim)), self.values.shape[-1]
        # Without the blur, an average's noise would reach to the edge of its mask.
        smooth = gaussian_filter(self.values, box / 24, axes=axes, mode="constant")
        strong = (smooth >= 0.3 * smooth.max(axes, keepdims=True)).sum(0)
        radii = np.linalg.norm(np.argwhere(strong) - len(strong) // 2, axis=1)
        return (2 * float(np.quantile(radii.repeat(strong[strong > 0]), 0.98)) + 1) * self.pixel_A

    def poses(self, psi_step_deg: float, healpix_order: int) -> tuple[Reals, Any]:
        """Rows of rot, tilt and psi, and each one's reference."""
        views = 12 * 4**healpix_order if self.values.ndim == 4 else 1
        turns = math.ceil(360 / psi_step_deg - 1e-9)
        owner, view, turn = np.indices((len(self.values), views, turns)).reshape(3, -1)
        # A spiral of the golden angle spreads any number of views evenly.
        tilt = np.degrees(np.arccos(1 - (2 * view + 1) / views)) * (views > 1)
        return np.stack([view * 137.50776 % 360, tilt, turn * 360 / turns], -1), owner


def read_references(path: Path, project: Path, pixel_A: float | None) -> References:
    """From a stack (.mrcs), a map or an image, or a STAR file that lists them."""
    listed: list[tuple[Path, int]] = [(path, 0)]
    if path.suffix.lower() == ".star":
        tables = [(t, label) for label in _LABELS for t in read_star(path).values() if label in t]
        if not tables or not len(tables[0][0]):
            raise hpcsim.InputError(f"{path} lists no references: it has no rows of {_LABELS[0]}")
        names = image_names(*tables[0])
        listed = [(project / names.stacks[s], n) for s, n in zip(names.stack, names.number)]
    files, images = {file: read_map(file) for file in dict(listed)}, list[Singles]()
    for file, number in listed:
        values = files[file].values
        if number > len(values):
            raise hpcsim.InputError(f"{path} names image {number} of {file}, which has fewer")
        is_map = not number and file.suffix.lower() != ".mrcs" and len(set(values.shape)) == 1
        images.extend([values] if is_map else values[number - 1 : number] if number else values)
    if len({each.shape for each in images}) > 1 or len(set(images[0].shape)) > 1:
        raise hpcsim.InputError(f"{path}: references must be squares or cubes, all of one size")
    if not (pixel_A := pixel_A or files[listed[0][0]].pixel_A):
        raise hpcsim.InputError(f"{listed[0][0]}: the header has no pixel size: give --angpix_ref")
    kept = np.flatnonzero([each.max() > max(each.min(), 0) for each in images])
    if not len(kept):
        raise hpcsim.InputError(f"{path}: no reference has density above 0: protein must be white")
    return References(np.array(images)[kept], kept + 1, pixel_A)


@dataclass(frozen=True)
class Tiling:
    """Tiles of a coarse micrograph overlap by a template's box, so the templates' transforms are
    small, and serve micrographs of any size."""

    factor: int
    box: int
    tile: int

    @classmethod
    def of(cls, pixel_A: float, diameter_A: float, low_pass_A: float) -> "Tiling":
        factor = max(1, int(min(low_pass_A / 2, diameter_A / 12) / pixel_A))
        box = 2 * math.ceil(0.55 * diameter_A / (factor * pixel_A)) + 4
        return cls(factor, box, 1 << math.ceil(math.log2(3 * box)))


class Templates:
    """For micrographs of one pixel size."""

    def __init__(
        self,
        references: References,
        poses: tuple[Reals, Any],
        pixel_A: float,
        low_pass_A: float,
        rules: Rules,
    ) -> None:
        xp, self.rules = hpcsim.default_context().xp, rules
        self.tiling = tiling = Tiling.of(pixel_A, rules.most_diameter_A, low_pass_A)
        self.pixel_A, box, tile = pixel_A * tiling.factor, tiling.box, tiling.tile
        self.frequencies = FREQUENCIES / self.pixel_A
        """In 1/Å."""
        self._low_pass = cosine_edge((self.frequencies * low_pass_A - 0.8) / 0.3)
        sizes = references.pixel_A, box, self.pixel_A
        coarse = xp.stack([resample(xp.asarray(each), *sizes) for each in references.values])
        spectrum, (angles, owner) = Spectrum(coarse, box // 2), poses
        steps = np.arange(box) - box // 2
        window = xp.asarray(cosine_edge((np.hypot(steps, steps[:, None]) + 3 - box / 2) / 3), "f4")
        self._transforms = xp.empty((len(angles), tile, tile // 2 + 1), np.complex64)
        for rows in self._batches():
            matrices = matrices_of(angles[rows])
            images = project_images(spectrum, matrices, np.zeros((len(matrices), 2)), owner[rows])
            self._transforms[rows] = hpcsim.fft.rfftn(images * window, (tile, tile)).conj()
        self._powers = abs(self._transforms.reshape(len(angles), -1)) ** 2
        self._rings = ring_of_terms((tile, tile)).ravel()
        # Each pose is a further try for the noise, as is each place that fine detail tells apart.
        self._floor = math.sqrt(FLOOR**2 + 2 * math.log(4 * len(angles)))

    def _batches(self) -> list[slice]:
        rows = max(1, hpcsim.default_context().working_bytes // (4 * self._transforms[0].nbytes))
        return [slice(start, start + rows) for start in range(0, len(self._transforms), rows)]

    def pick(self, image: Array, ctf: Reals | float = 1) -> Picks:
        """`ctf` is at `frequencies`. A pick's `template` is its row of the poses."""
        xp, box, tile = hpcsim.default_context().xp, self.tiling.box, self.tiling.tile
        contrast = Contrast(image, self.tiling.factor, box * 2 // 3, self.rules.dark)
        # What is far wider than a particle is the ice's thickness.
        narrow = -np.expm1(-((2 * self.frequencies * self.rules.most_diameter_A) ** 2))
        # Full whitening would leave only the detail, which a template of another view lacks.
        gains = ctf * self._low_pass * narrow / np.sqrt(contrast.power)
        noise = gains**2 * np.minimum(contrast.power, _WITH_ICE) / len(self._rings)
        squares = xp.asarray(noise[self._rings, None], np.float32)
        norms = 1 / xp.sqrt(hpcsim.matmul(self._powers, squares)[:, 0] + 1e-30)
        filtered = contrast.filtered(gains)
        scores = xp.full(filtered.shape, -np.inf, np.float32)
        which, stride = xp.zeros(filtered.shape, np.int32), tile - box
        first, sides = contrast.margin - 1 - box // 2, np.add(contrast.shape, 2)
        for place in np.ndindex(*-(-sides // stride)):
            top, left = (first + stride * each for each in place)
            part = hpcsim.fft.rfftn(filtered[top : top + tile, left : left + tile], (tile, tile))
            kept = np.minimum(stride, sides - stride * np.array(place)).tolist()
            for rows in self._batches():
                matches = hpcsim.fft.irfftn(self._transforms[rows] * part, (tile, tile))
                corner = top + box // 2, left + box // 2
                _keep_best(tuple(kept), scores, which, matches, norms, rows.start, corner)
        peaks = separate_peaks(contrast, scores, which, self.pixel_A, self.rules)
        picks = chosen_picks(contrast, peaks, self._floor, self.rules)
        return replace(picks, places=contrast.in_micrograph(picks.places))


@hpcsim.range_kernel
def _keep_best(
    at: Any, scores: Array, which: Array, matches: Array, norms: Array, first: int, corner: Any
) -> None:
    row, column = at
    y, x = corner[0] + row, corner[1] + column
    best, template = scores[y, x], which[y, x]
    for n in range(matches.shape[0]):
        score = matches[n, row, column] * norms[first + n]
        if score > best:
            best, template = score, first + n
    scores[y, x] = best
    which[y, x] = template
