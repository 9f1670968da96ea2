"""The job `demo`: simulate particles, refine them without their poses, and compare."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

import hpcsim
from hpcsim import Flag
from hpcsim_cryoem.formats.mrc import read_map, write_map
from hpcsim_cryoem.formats.particles import ANGLES, ORIGINS, read_particles
from hpcsim_cryoem.imaging.lattice import Lattice
from hpcsim_cryoem.imaging.poses import degrees_between, matrices_of
from hpcsim_cryoem.jobs import refine
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.settings import Refine
from hpcsim_cryoem.maps.spectra import fsc, last_shell_above
from hpcsim_cryoem.simulation.particles import Recipe, simulate_set
from hpcsim_cryoem.simulation.phantom import phantom

_WIDTH_A, _DIAMETER_A = 325, 280
_STACK, _PARTICLES = "particles.mrcs", "particles.star"
_TRUE_POSES, _TRUE_MAP = "true_poses.star", "true_map.mrc"
_SIMULATED = (_STACK, _PARTICLES, _TRUE_POSES, _TRUE_MAP)

# For each term of the padded transform: the references, sums and map-making of two half sets.
_REALS_A_TERM = 34


class Demo(hpcsim.Settings):
    """Simulate particles of the phantom, and refine them from its map at 60 Å, without poses."""

    count: Annotated[int, Field(ge=10, le=100_000)] = 1500
    """The number of particles."""
    box_px: Annotated[int, Field(ge=16, le=256)] = 64
    """The box spans 325 Å."""
    snr: Annotated[float, Field(ge=0, le=1e6)] = 0.05
    """The signal's variance over the whole box, over that of the white noise."""
    iterations: Annotated[int, Field(ge=1, le=9999), Flag("iter")] = 30
    """The most iterations. It stops by itself when it has converged."""
    seed: Annotated[int, Field(ge=0, lt=2**63), Flag("random_seed")] = 0
    """Of the particles, and of the refinement."""

    @property
    def pixel_A(self) -> float:
        return _WIDTH_A / self.box_px

    def refinement(self, project: Path) -> Refine:
        return Refine(
            particles=project / _PARTICLES,
            project=project,
            reference=project / _TRUE_MAP,
            initial_low_pass_A=60,
            particle_diameter_A=_DIAMETER_A,
            iterations=self.iterations,
            seed=self.seed,
        )


def estimate(settings: Demo) -> hpcsim.Estimate:
    box, count = settings.box_px, settings.count
    terms = int(np.prod(Lattice(box, 3, box // 2).shape))
    return hpcsim.Estimate(
        steps=settings.iterations,
        size=f"{count:,} particles of {box} pixels at {settings.pixel_A:.3g} Å",
        other_reals={"the references and their sums": _REALS_A_TERM * terms},
        notes={"stack": f"{4 * count * box**2 / 1e6:.3g} MB, and a temporary copy for each rank"},
    )


def setup(settings: Demo, context: hpcsim.Context) -> hpcsim.Simulation:
    # A set-up must leave the output folder alone, and hosts share no temporary one. The particles
    # follow from the seed, so each rank makes its own copy, and so does a restart.
    project = Path(hpcsim.closing(tempfile.TemporaryDirectory(prefix="hpcsim-demo-")))
    with context.split(context.rank).as_default():
        _simulate(settings, project)
    refinement = refine.setup(settings.refinement(project), context)

    def after_step(output: hpcsim.Output) -> str:
        if context.rank == 0 and refinement.clock.value == 1:
            for name in _SIMULATED:
                shutil.copyfile(project / name, output.path(name))
        assert refinement.after_step
        return refinement.after_step(output)

    def results(output: hpcsim.Output) -> dict[str, Any]:
        found = refinement.results(output)
        return {**found, **_against_the_truth(output, project)} if context.rank == 0 else {}

    return replace(refinement, after_step=after_step, results=results)


def _simulate(settings: Demo, project: Path) -> None:
    truth, pixel_A = phantom(settings.box_px, settings.pixel_A), settings.pixel_A
    write_map(project / _TRUE_MAP, truth, pixel_A)
    recipe = Recipe(count=settings.count, snr=settings.snr, seed=settings.seed)
    star = simulate_set(project, [truth], pixel_A, recipe, project).rename(project / _TRUE_POSES)
    read_particles(star, project).write(project / _PARTICLES, dict.fromkeys((*ANGLES, *ORIGINS)))


def _against_the_truth(output: hpcsim.Output, project: Path) -> dict[str, float]:
    """Of the files as they were written."""
    stars = project / _TRUE_POSES, output.path("run_data.star")
    true, found = (read_particles(star, project) for star in stars)
    assert true.angles_deg is not None and found.angles_deg is not None
    turned = degrees_between(matrices_of(true.angles_deg), matrices_of(found.angles_deg))
    moved = np.linalg.norm(true.origins_A - found.origins_A, axis=1)
    maps = project / _TRUE_MAP, output.path("run_class001.mrc")
    curve = fsc(*(hpcsim.default_context().xp.asarray(read_map(each).values) for each in maps))
    return {
        "resolution_against_truth_A": _WIDTH_A / max(last_shell_above(curve, 0.5), 1),
        "median_pose_error_deg": float(np.median(turned)),
        "median_shift_error_A": float(np.median(moved)),
    }


job = relion_job(
    Demo,
    estimate,
    setup,
    lambda settings: [*_SIMULATED, *refine.job.files_of(settings.refinement(Path()))],
)
