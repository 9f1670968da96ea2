"""A set of noisy particles with known poses, as a stack and a STAR file."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import numpy.typing as npt
from pydantic import Field, model_validator

import hpcsim
from hpcsim_cryoem.formats.mrc import Singles, new_stack
from hpcsim_cryoem.formats.optics import Optics
from hpcsim_cryoem.formats.particles import ANGLES, ORIGINS
from hpcsim_cryoem.formats.star import write_star
from hpcsim_cryoem.imaging.halves import draw_halves
from hpcsim_cryoem.imaging.images import rows_in_a_batch
from hpcsim_cryoem.imaging.optics import ctf_coefficients
from hpcsim_cryoem.imaging.poses import Reals, angles_of, matrices_of, random_poses
from hpcsim_cryoem.imaging.slices import Spectrum
from hpcsim_cryoem.imaging.spectra import GroupOptics
from hpcsim_cryoem.maps.masks import soft_sphere
from hpcsim_cryoem.simulation.noise import add_noise
from hpcsim_cryoem.simulation.projections import project_images

_SAMPLE = 256
"""The first particles, on which the signal's variance is measured to about 1%."""

_BACKGROUND_RADIUS = 0.45
"""In boxes."""

_FLOAT16_SNR = 1000
"""No pixel is more than box · √snr, in units of the noise."""

_Defocus = Annotated[float, Field(ge=0, le=100)]


class Recipe(hpcsim.Settings):
    """How the particles are drawn and imaged."""

    count: Annotated[int, Field(ge=1, le=10_000_000)] = 2000
    """The number of particles."""
    snr: Annotated[float, Field(ge=0, le=1e6)] = 0.05
    """The signal's variance over the whole box, over that of the white noise. 0 is pure noise."""
    shift_px: Annotated[float, Field(ge=0, le=1000)] = 3
    """Origins are uniform within this distance, in x and in y."""
    ctf: bool = True
    """Apply a CTF."""
    defocus_min_um: _Defocus = 1
    """The mean defocus is uniform from this one."""
    defocus_max_um: _Defocus = 2.5
    """To this one."""
    astigmatism_um: _Defocus = 0
    """Defocus U less V is uniform up to this, at a random angle."""
    voltage_kV: Annotated[float, Field(ge=1, le=3000)] = 300
    """Of the microscope."""
    cs_mm: Annotated[float, Field(ge=0, le=100)] = 2.7
    """The spherical aberration."""
    amplitude_contrast: Annotated[float, Field(ge=0, le=1)] = 0.1
    """As a fraction."""
    seed: Annotated[int, Field(ge=0, lt=2**63), hpcsim.Flag("random_seed")] = 0
    """Of poses, defocus, classes, half sets and noise."""
    float16: bool = False
    """Write the stack in half precision, which RELION reads from version 4 on."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.defocus_min_um > self.defocus_max_um:
            raise ValueError(
                f"defocus_min_um is {self.defocus_min_um:g}, which is above defocus_max_um, "
                f"{self.defocus_max_um:g}"
            )
        if self.ctf and not (self.defocus_max_um or self.cs_mm or self.amplitude_contrast):
            raise ValueError(
                "with no defocus, Cs or amplitude contrast, the CTF is 0: set ctf false"
            )
        if self.float16 and self.snr > _FLOAT16_SNR:
            raise ValueError(f"float16 could overflow with an snr above {_FLOAT16_SNR:,}")
        return self


@dataclass(frozen=True)
class Truth:
    """A row for each particle."""

    angles_deg: Reals
    origins_px: Reals
    ctf: Reals
    """As `Particles.ctf`."""
    classes: npt.NDArray[np.int32]
    """From 0."""


def draw_truth(recipe: Recipe, count: int, classes: int) -> Truth:
    """A row does not depend on `count`, so a larger set starts with a smaller one."""
    poses = random_poses(np.random.default_rng([recipe.seed, *b"poses"]), count)
    draws = np.random.default_rng([recipe.seed, *b"particles"]).random((count, 6))
    focus, stigma, angle, kind = draws[:, 2:].T
    mean = recipe.defocus_min_um + focus * (recipe.defocus_max_um - recipe.defocus_min_um)
    half = stigma * recipe.astigmatism_um / 2
    columns = np.broadcast_arrays(1e4 * (mean + half), 1e4 * (mean - half), 180 * angle, 0, 0, 1)
    origins = recipe.shift_px * (2 * draws[:, :2] - 1)
    return Truth(angles_of(poses), origins, np.stack(columns, -1), (kind * classes).astype("i4"))


class SimulatedSet:
    """Particles of cubic host `maps`, each of which is equally likely.

    One grey scale serves the whole set. It gives the background a mean of 0 and a standard
    deviation of 1, and an image's signal is `gain` times the map's projection.
    """

    def __init__(self, maps: Sequence[Singles], pixel_A: float, recipe: Recipe) -> None:
        self._context = context = hpcsim.default_context()
        self.recipe, self.box, self.pixel_A = recipe, len(maps[0]), pixel_A
        microscope = recipe.voltage_kV, recipe.cs_mm, recipe.amplitude_contrast
        self.optics = Optics(1, "opticsGroup1", pixel_A, self.box, *microscope)
        self._drawn = draw_truth(recipe, max(recipe.count, _SAMPLE), len(maps))
        first = {name: rows[: recipe.count] for name, rows in vars(self._drawn).items()}
        self.truth = replace(self._drawn, **first)
        # Of order 1, so that no square leaves the range of single precision.
        peak = max(float(np.abs(each).max()) for each in maps) or 1
        self._spectrum = Spectrum(context.xp.asarray(np.stack(maps) / peak, "f4"), self.box // 2)
        terms = self._spectrum.terms
        self._group = GroupOptics(self.optics, [self.optics], terms, pixel_A, context.xp)
        self._batch = rows_in_a_batch(self._group.bytes_a_particle, context)
        self._levels = context.once(self._choose_levels)
        self.gain = self._levels[1] / peak

    def _spans(self, count: int) -> list[slice]:
        return hpcsim.chunks(count, self._batch)

    def _signal(self, rows: slice) -> hpcsim.Array:
        drawn, ctf = self._drawn, None
        if self.recipe.ctf:
            coefficients = ctf_coefficients(drawn.ctf[rows], self.recipe.voltage_kV)
            on_device = self._context.xp.asarray(coefficients, np.float32)
            ctf = self._group.ctf(on_device, len(self._spectrum.terms))
        matrices = matrices_of(drawn.angles_deg[rows])
        origins, classes = drawn.origins_px[rows], drawn.classes[rows]
        return project_images(self._spectrum, matrices, origins, classes, ctf)

    def _choose_levels(self) -> tuple[float, float, float]:
        """The signal's offset and gain, and the noise's standard deviation."""
        outside = soft_sphere(self.box, 2, _BACKGROUND_RADIUS * self.box, 0) == 0
        moments = []
        for rows in self._spans(_SAMPLE):
            signal = self._signal(rows).astype(float)
            rim = signal[:, outside]
            each = self._context.xp.stack([signal.var((1, 2)), rim.mean(1), (rim**2).mean(1)], -1)
            moments.append(self._context.to_host(each))
        variance, offset, square = np.concatenate(moments).mean(0).tolist()
        if not variance > 0:
            raise hpcsim.InputError("the maps give blank images, so no SNR can be set")
        power = self.recipe.snr / variance
        deviation = (1 + power * (square - offset**2)) ** -0.5
        return offset, deviation * power**0.5, deviation

    def images(self, rows: slice) -> hpcsim.Array:
        """On the device. `rows` has a start and a stop."""
        images = self._signal(rows)
        add_noise(images, rows.start, self.recipe.seed, *self._levels)
        return images

    def write_stack(self, path: Path) -> None:
        """Collective."""
        context, count = self._context, self.recipe.count
        spans = self._spans(count)
        lanes = max(1, context.free_bytes() // (16 * self._batch * self._group.bytes_a_particle))
        # Nothing is read: the feed only shares the work among ranks and lanes.
        feed = hpcsim.batches([(1,)] * len(spans), lambda *_: None, cache_bytes=0, lanes=lanes)
        stack = new_stack(
            path, (count, self.box, self.box), self.pixel_A, float16=self.recipe.float16
        )
        with closing(feed), stack as fill:

            def work(lane: int, n: int, unused: hpcsim.Array) -> None:
                fill(spans[n].start, hpcsim.default_context().to_host(self.images(spans[n])))

            feed.run(work)

    def write_star(self, path: Path, stack: Path, project: Path = Path()) -> None:
        """The stack is named from `project` if it lies within, and else by its absolute path."""
        truth, count, stack = self.truth, self.recipe.count, stack.resolve()
        if stack.is_relative_to(project.resolve()):
            stack = stack.relative_to(project.resolve())
        optics = {
            "rlnOpticsGroupName": [self.optics.name],
            "rlnOpticsGroup": 1,
            "rlnVoltage": float(self.optics.voltage_kV),
            "rlnSphericalAberration": float(self.optics.cs_mm),
            "rlnAmplitudeContrast": float(self.optics.amplitude_contrast),
            "rlnImagePixelSize": float(self.pixel_A),
            "rlnImageSize": self.box,
            "rlnImageDimensionality": 2,
        }
        defocus = ("rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle") if self.recipe.ctf else ()
        particles: dict[str, Any] = {
            "rlnImageName": [f"{row:06}@{stack}" for row in range(1, count + 1)],
            # RELION fits one grey scale to each micrograph.
            "rlnMicrographName": "simulated.mrc",
            "rlnOpticsGroup": 1,
            **dict(zip(defocus, truth.ctf.T)),
            **dict(zip(ANGLES, truth.angles_deg.T)),
            **dict(zip(ORIGINS, truth.origins_px.T * self.pixel_A)),
            "rlnClassNumber": truth.classes + 1,
            "rlnRandomSubset": draw_halves(count, self.recipe.seed),
        }
        write_star(path, {"optics": optics, "particles": particles})


def simulate_set(
    folder: Path, maps: Sequence[Singles], pixel_A: float, recipe: Recipe, project: Path = Path()
) -> Path:
    """Collective. Write particles.mrcs and particles.star into a folder, and give the latter."""
    context, made = hpcsim.default_context(), SimulatedSet(maps, pixel_A, recipe)
    stack, star = folder / "particles.mrcs", folder / "particles.star"
    folder.mkdir(parents=True, exist_ok=True)
    made.write_stack(stack)
    context.once(made.write_star, star, stack, project)
    return star
