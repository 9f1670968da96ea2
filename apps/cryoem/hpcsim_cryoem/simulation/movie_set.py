"""A set of simulated movies, with RELION's STAR files and the truth."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cryoem.formats.micrographs import (
    MICROGRAPH,
    MICROGRAPH_PIXEL,
    MOVIE,
    MOVIE_PIXEL,
    name_from,
)
from hpcsim_cryoem.formats.motion import Motion, Tracks, write_motion
from hpcsim_cryoem.formats.movies import write_movie
from hpcsim_cryoem.formats.mrc import Singles, write_map
from hpcsim_cryoem.formats.particles import ANGLES, ORIGINS
from hpcsim_cryoem.formats.star import write_star
from hpcsim_cryoem.imaging.halves import draw_halves
from hpcsim_cryoem.reports.report import Report
from hpcsim_cryoem.simulation.movies import Microscope, MovieRecipe
from hpcsim_cryoem.simulation.scenes import Scene

_CTF = ("rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle", "rlnPhaseShift")
_TRACKS = 5
"""Along each side, in the files of true motion."""


def files(recipe: MovieRecipe) -> list[str]:
    gain = ["gain.mrc"] * recipe.gain
    return ["movies.star", "true_micrographs.star", "true_particles.star", *gain]


def _reals(recipe: MovieRecipe) -> int:
    return math.prod(recipe.frame_shape) * (16 + recipe.frames // 2)


def estimate(
    recipe: MovieRecipe, box: int, pixel_A: float, others: Mapping[str, int]
) -> hpcsim.Estimate:
    height, width = recipe.frame_shape
    if box > min(height, width):
        raise hpcsim.InputError(
            f"a box of {box} pixels does not fit a frame of {width} by {height}: raise width_px"
        )
    if (electrons := recipe.dose_per_frame_e_per_A2 * pixel_A**2) > 20_000:
        raise hpcsim.InputError(
            f"a pixel would count {electrons:,.0f} electrons a frame, too many for 16 bits: lower "
            "the dose or the pixel size"
        )
    if (recipe.drift_A + recipe.local_drift_A) / pixel_A > min(height, width) / 2:
        raise hpcsim.InputError("the drift is over half of a frame: lower drift_A or local_drift_A")
    return hpcsim.Estimate(
        steps=recipe.movies,
        size=f"{recipe.movies:,} movie{'s' * (recipe.movies > 1)} of {recipe.frames} frames of "
        f"{width} by {height} pixels",
        other_reals={**others, "a movie": _reals(recipe)},
    )


def simulation(
    recipe: MovieRecipe, maps: Mapping[str, Singles], pixel_A: float, project: Path
) -> hpcsim.Simulation:
    """`maps` goes by the names of their files."""
    microscope = Microscope(list(maps.values()), pixel_A, recipe)
    microscope.scene(0)  # Too many particles are refused now.
    ending = ".tif" if recipe.movie_format == "tiff" else ".mrc"
    stems = [f"movie_{n + 1:05}" for n in range(recipe.movies)]
    items = [
        hpcsim.Item(stem, [f"Movies/{stem}{ending}", f"Truth/{stem}.mrc", f"Truth/{stem}.star"])
        for stem in stems
    ]

    def work(n: int, scene: Scene, paths: list[Path]) -> None:
        movie, still = microscope.expose(scene)
        write_movie(paths[0], movie, pixel_A)
        write_map(paths[1], still, pixel_A)
        general = {
            MOVIE: name_from(project, paths[0]),
            MOVIE_PIXEL: float(pixel_A),
            "rlnMicrographDoseRate": float(recipe.dose_per_frame_e_per_A2),
            "rlnVoltage": float(recipe.voltage_kV),
        }
        write_motion(paths[2], _motion(scene, microscope), general)

    def results(output: hpcsim.Output, done: dict[int, None]) -> dict[str, Any]:
        folder, scenes = output.path("movies.star").parent, [microscope.scene(n) for n in done]
        names = np.array([[name_from(project, folder / f) for f in items[n].files] for n in done])
        _write_lists(output, microscope, scenes, names)
        if recipe.gain:
            write_map(output.path("gain.mrc"), microscope.camera.gain, pixel_A)
        found = {
            "movies": len(done),
            "particles": sum(len(scene.positions) for scene in scenes),
            "box_px": microscope.box,
            "pixel_size_A": pixel_A,
            "particle_diameter_A": microscope.diameter_px * pixel_A,
        }
        report = Report("Simulated movies")
        dose = f"{recipe.frames} frames of {recipe.dose_per_frame_e_per_A2:g} e/Å²"
        report.facts({"Movies": len(done), "Particles": found["particles"], "Dose": dose})
        for name, values in maps.items():
            write_map(output.path(name), values, pixel_A)
            report.slices(name, values, pixel_A)
        report.write(output.path("report.html"))
        return found

    lanes = hpcsim.default_context().free_bytes() // (8 * _reals(recipe))
    return hpcsim.Simulation.over_items(items, microscope.scene, work, results, lanes=max(1, lanes))


def _motion(scene: Scene, microscope: Microscope) -> Motion:
    recipe = microscope.recipe
    v, u = (np.indices((_TRACKS, _TRACKS)).reshape(2, -1) + 0.5) / _TRACKS - 0.5
    places = (np.stack([u, v], -1) + 0.5) * recipe.frame_shape[::-1]
    tracks = Tracks(places, np.arange(recipe.frames), scene.local_shifts(u, v))
    shape = recipe.frames, *recipe.frame_shape
    return Motion(shape, 0, scene.shifts, None, tracks, microscope.camera.hot)


def _write_lists(
    output: hpcsim.Output, microscope: Microscope, scenes: Sequence[Scene], names: Any
) -> None:
    recipe, pixel_A = microscope.recipe, float(microscope.pixel_A)
    group = {"rlnOpticsGroup": 1}
    optics = {
        "rlnOpticsGroupName": ["opticsGroup1"],
        **group,
        MOVIE_PIXEL: pixel_A,
        "rlnVoltage": float(recipe.voltage_kV),
        "rlnSphericalAberration": float(recipe.cs_mm),
        "rlnAmplitudeContrast": float(recipe.amplitude_contrast),
    }
    movies, micrographs, motions = names.T
    write_star(output.path("movies.star"), {"optics": optics, "movies": {MOVIE: movies, **group}})
    optics[MICROGRAPH_PIXEL] = pixel_A
    ctf = np.array([scene.ctf for scene in scenes])
    listed = {
        MICROGRAPH: micrographs,
        "rlnMicrographMetadata": motions,
        **group,
        **dict(zip(_CTF, ctf.T)),
    }
    write_star(output.path("true_micrographs.star"), {"optics": optics, "micrographs": listed})

    def joined(name: str) -> Any:
        return np.concatenate([getattr(scene, name) for scene in scenes])

    owner = np.arange(len(scenes)).repeat([len(scene.positions) for scene in scenes])
    own = ctf[owner] + np.outer(joined("heights_A"), [1, 1, 0, 0, 0, 0])
    particles = {
        MICROGRAPH: micrographs[owner],
        **dict(zip(("rlnCoordinateX", "rlnCoordinateY"), joined("positions").T.astype(float))),
        **group,
        **dict(zip(_CTF, own.T)),
        **dict(zip(ANGLES, joined("angles_deg").T)),
        **dict.fromkeys(ORIGINS, 0.0),
        "rlnClassNumber": joined("classes") + 1,
        "rlnRandomSubset": draw_halves(len(owner), recipe.seed),
    }
    optics |= {"rlnImagePixelSize": pixel_A, "rlnImageSize": microscope.box}
    optics["rlnImageDimensionality"] = 2
    write_star(output.path("true_particles.star"), {"optics": optics, "particles": particles})
