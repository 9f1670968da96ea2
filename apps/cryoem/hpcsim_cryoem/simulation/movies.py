"""One movie: a weak phase object in ice that drifts, bulges and fades, seen by a counting camera.

A frame at y shows the specimen at y + shift(y), which is RELION's sense of a shift. The first frame
has none.
"""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
import numpy.typing as npt
from pydantic import Field, model_validator

import hpcsim
from hpcsim import Array, Flag
from hpcsim_cryoem.formats.mrc import Singles
from hpcsim_cryoem.imaging.dose import fading, harm
from hpcsim_cryoem.imaging.images import rows_in_a_batch
from hpcsim_cryoem.imaging.optics import ctf_coefficients, wavelength_A
from hpcsim_cryoem.imaging.poses import Reals, matrices_of
from hpcsim_cryoem.imaging.slices import Spectrum
from hpcsim_cryoem.motion.reduced import fast_shape, signed
from hpcsim_cryoem.simulation.noise import add_noise, poisson
from hpcsim_cryoem.simulation.particles import Recipe
from hpcsim_cryoem.simulation.projections import project_images
from hpcsim_cryoem.simulation.scenes import Scene, draw_scene

_RADIANS_A_VOLT_A = 6.5e-4
"""An electron's phase at 300 kV."""
_ICE_A2 = 0.004
"""The power of the ice's phase. Undamaged, its rings would be 0.6 of the shot noise of 40 e/Å²."""
_Side = Annotated[int, Field(ge=64, le=16384)]


class MovieRecipe(Recipe):
    movies: Annotated[int, Field(ge=0, le=100_000)] = 0
    """Make this many movies in place of a stack of particles. The keys below are theirs."""
    frames: Annotated[int, Field(ge=1, le=1000)] = 40
    """In a movie."""
    width_px: _Side = 1024
    """Of a frame."""
    height_px: _Side | None = None
    """Default: the width."""
    dose_per_frame_e_per_A2: Annotated[float, Field(gt=0, le=100), Flag("dose_per_frame")] = 1
    """It sets the shot noise and the damage."""
    particles_per_movie: Annotated[int, Field(ge=0, le=100_000)] | None = None
    """Default: as many as cover a quarter of the area that their centres may take."""
    potential_V: Annotated[float, Field(ge=0, le=100)] = 2
    """The molecule's mean inner potential above that of ice, which sets its contrast."""
    defocus_spread_um: Annotated[float, Field(ge=0, le=1)] = 0.02
    """The particles' heights are uniform over this range."""
    phase_shift_deg: Annotated[float, Field(ge=0, le=180)] = 0
    """Of a phase plate."""
    drift_A: Annotated[float, Field(ge=0, le=1000)] = 20
    """About how far the whole frame moves: fast at first, then steadily, with some jitter."""
    local_drift_A: Annotated[float, Field(ge=0, le=100)] = 4
    """About how much further the edges move, as the ice bulges."""
    gain: bool = True
    """Give the camera an uneven response, and write the reference that undoes it."""
    hot_pixels: Annotated[int, Field(ge=0, le=4096)] = 20
    """They are the same in all movies."""
    movie_format: Literal["tiff", "mrc"] = "tiff"
    """A TIFF is compressed with LZW."""

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.height_px or self.width_px, self.width_px

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        stack = ("count", "snr", "shift_px", "ctf", "float16")
        movie = [key for key in MovieRecipe.model_fields if key not in Recipe.model_fields]
        for key in stack if self.movies else movie:
            if getattr(self, key) != MovieRecipe.model_fields[key].default:
                remedy = "is not for movies: leave it out" if self.movies else "needs movies too"
                raise ValueError(f"{key} {remedy}")
        return self


@dataclass(frozen=True)
class Camera:
    gain: Singles
    """What counts are multiplied by, to be even."""
    hot: npt.NDArray[np.int64]
    """Rows of (x, y)."""


def draw_camera(recipe: MovieRecipe) -> Camera:
    random, (height, width) = np.random.default_rng([recipe.seed, *b"camera"]), recipe.frame_shape
    gain = np.ones((height, width), np.float32)
    if recipe.gain:
        gain += 0.1 * (random.random(gain.shape, np.float32) - 0.5)
        gain *= 1 + random.normal(0, 0.02, width) + np.linspace(-0.05, 0.05, height)[:, None]
    y, x = np.divmod(np.sort(random.choice(gain.size, recipe.hot_pixels, replace=False)), width)
    return Camera(gain, np.stack([x, y], -1))


def _measure(maps: Sequence[Singles]) -> tuple[float, float]:
    """The factor that gives the molecule a mean of 1, and its diameter in pixels.

    A globular protein fills about two thirds of the ball that has its radius of gyration.
    """
    mean, box = np.mean(maps, 0, float), len(maps[0])
    if not mean.max() > 0:
        raise hpcsim.InputError("the maps have no density above 0, so no contrast can be set")
    inside = mean > 0.05 * mean.max()
    offsets, weights = np.argwhere(inside) - box // 2, mean[inside]
    gyration2 = np.average((offsets - np.average(offsets, 0, weights)) ** 2, 0, weights).sum()
    volume = 2 / 3 * 4 / 3 * np.pi * (5 / 3 * gyration2 + 0.4) ** 1.5
    reach = np.linalg.norm(offsets[weights > 0.2 * mean.max()], axis=1).max()
    return volume / weights.sum(), min(2 * float(reach) + 1, box)


class Microscope:
    """Movies of cubic host `maps`, each of which is equally likely."""

    def __init__(self, maps: Sequence[Singles], pixel_A: float, recipe: MovieRecipe) -> None:
        xp = hpcsim.default_context().xp
        self.recipe, self.pixel_A, self.box = recipe, pixel_A, len(maps[0])
        self.camera, self._classes = draw_camera(recipe), len(maps)
        scale, self.diameter_px = _measure(maps)
        scale *= recipe.potential_V * _RADIANS_A_VOLT_A * pixel_A
        phases = xp.asarray(np.stack(maps) * np.float64(scale), np.float32)
        self._spectrum = Spectrum(phases, self.box // 2)
        self._electrons = recipe.dose_per_frame_e_per_A2 * pixel_A**2
        exposure = self._electrons / self.camera.gain
        exposure[self.camera.hot[:, 1], self.camera.hot[:, 0]] += 5 + 10 * self._electrons**0.5
        self._exposure = xp.asarray(exposure, np.float32)

    def scene(self, number: int) -> Scene:
        sizes = self.pixel_A, self.box, self.diameter_px
        return draw_scene(self.recipe, number, *sizes, self._classes)

    def expose(self, scene: Scene) -> tuple[npt.NDArray[Any], Singles]:
        """On the host: the counts, and the dose-weighted sum that no drift at all would give."""
        context, recipe, shape = hpcsim.default_context(), self.recipe, self.recipe.frame_shape
        xp, count = context.xp, recipe.frames
        margin = math.ceil(abs(scene.shifts).max() + abs(scene.bulge).sum(1).max()) + 16
        canvas = fast_shape(*(side + 2 * margin for side in shape))
        image = self._image(scene, canvas, margin)
        steps = 1 / (canvas[1] * self.pixel_A), 1 / (canvas[0] * self.pixel_A)
        dose = recipe.dose_per_frame_e_per_A2 * harm(recipe.voltage_kV)
        moved = xp.empty_like(image)

        def contrast(first: int, last: int, shift: Reals) -> Array:
            turns = float(shift[0] / canvas[1]), float(shift[1] / canvas[0])
            _age(image.shape, moved, image, steps, turns, first * dose, last * dose)
            return hpcsim.fft.irfftn(moved, canvas)

        movie = np.empty((count, *shape), np.uint8 if self._electrons < 50 else np.uint16)
        frame, most = xp.empty(shape, movie.dtype), int(np.iinfo(movie.dtype).max)
        keys = np.random.default_rng(scene.key).integers(1 << 62, size=count)
        for n in range(count):
            bulge = tuple(map(tuple, (scene.bulge * scene.progress[n]).tolist()))
            seen = contrast(n, n + 1, scene.shifts[n])
            _count(shape, frame, seen, self._exposure, margin, bulge, most, int(keys[n]))
            movie[n] = context.to_host(frame)
        inner = slice(margin, margin + shape[0]), slice(margin, margin + shape[1])
        total = self._electrons * count
        still = total * (1 + contrast(0, count, np.zeros(2))[inner])
        add_noise(still[None], 0, scene.key, 0.0, 1.0, math.sqrt(total))
        return movie, context.to_host(still)

    def _image(self, scene: Scene, canvas: Sequence[int], margin: int) -> Array:
        """The transform of the undamaged contrast.

        A particle's own height adds δ to the CTF's phase χ, and sin(χ + δ) has two terms. Only δ is
        applied in its box, so fringes reach as far as they should.
        """
        context, recipe, box = hpcsim.default_context(), self.recipe, self.box
        xp, wavelength = context.xp, float(wavelength_A(recipe.voltage_kV))
        parts = xp.zeros((2, *canvas), np.float32)
        add_noise(parts[:1], 1, scene.key, 0.0, 0.0, math.sqrt(_ICE_A2) / self.pixel_A)
        terms = self._spectrum.terms
        k2 = (terms.frequencies[:, : len(terms)] ** 2).sum(0) / (box * self.pixel_A) ** 2
        batch = rows_in_a_batch(32 * box**2, context)
        for start in range(0, len(scene.positions), batch):
            rows = slice(start, start + batch)
            delta = np.pi * wavelength * np.outer(scene.heights_A[rows], k2)
            poses = matrices_of(scene.angles_deg[rows]), np.zeros((len(delta), 2))
            for part, wave in zip(parts, (np.cos, np.sin)):
                factors = xp.asarray(wave(delta), np.float32)
                images = project_images(self._spectrum, *poses, scene.classes[rows], factors)
                for (x, y), image in zip(scene.positions[rows] + margin - box // 2, images):
                    part[y : y + box, x : x + box] += image
        spectra = hpcsim.fft.rfftn(parts, axes=(1, 2))
        xx, xy, yy, shift = ctf_coefficients(scene.ctf, recipe.voltage_kV)[:4].tolist()
        shift += math.asin(recipe.amplitude_contrast)
        spherical = math.pi / 2 * 1e7 * recipe.cs_mm * wavelength**3
        steps = 1 / (canvas[1] * self.pixel_A), 1 / (canvas[0] * self.pixel_A)
        image = xp.empty_like(spectra[0])
        _focus(image.shape, image, spectra, steps, (xx, xy, yy, shift, spherical))
        return image


@hpcsim.range_kernel
def _focus(at: Any, image: Array, parts: Array, steps: Any, lens: Any) -> None:
    row, column = at
    x, y = column * steps[0], signed(row, image.shape[0]) * steps[1]
    xx, xy, yy, shift, spherical = lens
    phase = xx * x * x + xy * x * y + yy * y * y + shift - spherical * (x * x + y * y) ** 2
    wave = math.sin(phase) * parts[0, row, column] + math.cos(phase) * parts[1, row, column]
    image[row, column] = -2 * wave if row + column else 0


@hpcsim.range_kernel
def _age(
    at: Any, moved: Array, image: Array, steps: Any, turns: Any, first: float, last: float
) -> None:
    """The amplitude is the root mean square from the dose `first` to `last`."""
    row, column = at
    y = signed(row, image.shape[0])
    rate = 2 * fading((column * steps[0]) ** 2 + (y * steps[1]) ** 2)
    span = rate * (last - first)
    left = math.sqrt(-math.exp(-rate * first) * math.expm1(-span) / span)
    ramp = cmath.exp(2j * math.pi * (column * turns[0] + y * turns[1]))
    moved[row, column] = image[row, column] * left * ramp


def _cubic(t: float) -> tuple[float, ...]:
    """Catmull and Rom's weights of the samples at -1, 0, 1 and 2."""
    s = 1 - t
    return -t * s * s / 2, 1 + t * t * (1.5 * t - 2.5), 1 + s * s * (1.5 * s - 2.5), -s * t * t / 2


@hpcsim.range_kernel
def _count(
    at: Any,
    frame: Array,
    seen: Array,
    exposure: Array,
    margin: int,
    bulge: Any,
    most: int,
    key: int,
) -> None:
    row, column = at
    u, v = column / frame.shape[1] - 0.5, row / frame.shape[0] - 0.5
    dx, dy = [a * u + b * v + c * u * u + d * u * v + e * v * v for a, b, c, d, e in bulge]
    x, y = column + margin + math.floor(dx) - 1, row + margin + math.floor(dy) - 1
    contrast = 0.0
    for j, down in enumerate(_cubic(dy - np.floor(dy))):
        for i, across in enumerate(_cubic(dx - np.floor(dx))):
            contrast += down * across * seen[y + j, x + i]
    mean = exposure[row, column] * max(1 + contrast, 0)
    frame[row, column] = min(poisson(mean, key, row * frame.shape[1] + column), most)
