"""The job `simulate`: particles with known poses, or movies with known drift."""

import math
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

import hpcsim
from hpcsim import Flag
from hpcsim_cryoem.formats.mrc import write_map
from hpcsim_cryoem.imaging.lattice import Lattice
from hpcsim_cryoem.imaging.symmetry import point_group
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.reports.report import Report
from hpcsim_cryoem.simulation import movie_set
from hpcsim_cryoem.simulation.movies import MovieRecipe
from hpcsim_cryoem.simulation.particles import SimulatedSet
from hpcsim_cryoem.simulation.phantom import phantom
from hpcsim_cryoem.simulation.points import Volume
from hpcsim_cryoem.simulation.sources import LARGEST_BOX, SMALLEST_BOX, choose_grid, load_sources

_SHOWN = 20


class Simulate(MovieRecipe):
    """Make particles or movies with a known truth from maps, atomic models or a phantom."""

    source: Annotated[Path | None, Flag("i")] = None
    """An MRC map, or a PDB or mmCIF model. Default: the phantom."""
    mixed_with: Annotated[list[Path], Field(max_length=998)] = []  # noqa: RUF012
    """More maps or models, for classes 2 and on. All classes are equally likely."""
    box_px: Annotated[int, Field(ge=SMALLEST_BOX, le=LARGEST_BOX)] | None = None
    """Default: a map's own, or 64; with pixel_size_A, what keeps the field of view."""
    pixel_size_A: Annotated[Annotated[float, Field(ge=0.01, le=1000)] | None, Flag("angpix")] = None
    """Default: what keeps a map's field of view, fits a model, or spans 325 Å for the phantom."""
    b_factor_A2: Annotated[float, Field(ge=0, le=1e5)] = 100
    """The blur of the atoms of a model, and of the phantom's."""
    symmetry: Annotated[str, Flag("sym")] = "C1"
    """The phantom's point group."""
    phantom_seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Of the phantom's detail."""
    project: Path = Path()
    """The folder from which the paths in STAR files start."""

    @property
    def sources(self) -> list[Path]:
        return [self.source, *self.mixed_with] if self.source else []

    @property
    def map_names(self) -> list[str]:
        classes = range(1, len(self.sources) + 1)
        return [f"true_class{k:03}.mrc" for k in classes] if self.mixed_with else ["true_map.mrc"]


def estimate(settings: Simulate) -> hpcsim.Estimate:
    if settings.mixed_with and not settings.source:
        raise hpcsim.InputError("mixed_with needs a source too, which is class 1")
    if len(point_group(settings.symmetry)) > 1 and settings.source:
        raise hpcsim.InputError(
            f"symmetry is for the phantom, and {settings.source} is imaged as it is: leave it out"
        )
    box, pixel_A = choose_grid(settings.sources, settings.box_px, settings.pixel_size_A)
    lattice = math.prod(Lattice(box, 3, box // 2).shape)
    transforms = {"the maps' transforms": 8 * lattice * len(settings.map_names)}
    if settings.movies:
        return movie_set.estimate(settings, box, pixel_A, transforms)
    if settings.shift_px > box / 2:
        raise hpcsim.InputError(f"shift_px is {settings.shift_px:g}, past half of the box of {box}")
    stack_GB = settings.count * box**2 * (2 if settings.float16 else 4) / 1e9
    return hpcsim.Estimate(
        size=f"{settings.count:,} particles of {box} pixels at {pixel_A:g} Å",
        other_reals={**transforms, "the particles' table": 100 * settings.count},
        notes={"stack": f"{stack_GB:.3g} GB"},
    )


def setup(settings: Simulate, context: hpcsim.Context) -> hpcsim.Simulation:
    box, pixel_A = context.once(
        choose_grid, settings.sources, settings.box_px, settings.pixel_size_A
    )
    maps = context.once(_maps, settings, box, pixel_A)
    if settings.movies:
        named = dict(zip(settings.map_names, maps))
        return movie_set.simulation(settings, named, pixel_A, settings.project)
    made = SimulatedSet(maps, pixel_A, settings)

    def results(output: hpcsim.Output) -> dict[str, Any]:
        stack = output.path("particles.mrcs")
        made.write_stack(stack)
        context.once(_write_the_rest, output, settings, made, maps, stack)
        return {
            "particles": settings.count,
            "classes": len(maps),
            "box_px": box,
            "pixel_size_A": pixel_A,
            "grey_scale": made.gain,
        }

    # The images go to the disk as they are made, so all of the work is output.
    return hpcsim.Simulation.once(lambda: None, results)


def _maps(settings: Simulate, box: int, pixel_A: float) -> list[Volume]:
    if settings.source:
        return load_sources(settings.sources, box, pixel_A, settings.b_factor_A2)
    return [phantom(box, pixel_A, settings.phantom_seed, settings.symmetry, settings.b_factor_A2)]


def _write_the_rest(
    output: hpcsim.Output, settings: Simulate, made: SimulatedSet, maps: list[Volume], stack: Path
) -> None:
    made.write_star(output.path("particles.star"), stack, settings.project)
    report = Report("Simulated particles")
    defocus = f"{settings.defocus_min_um:g} to {settings.defocus_max_um:g} µm"
    report.facts(
        {
            "Source": ", ".join(each.name for each in settings.sources) or "the phantom",
            "Particles": settings.count,
            "Box": f"{made.box} pixels of {made.pixel_A:g} Å",
            "SNR": settings.snr,
            "Defocus": defocus if settings.ctf else "no CTF",
            "Seed": str(settings.seed),
        }
    )
    shown = min(settings.count, _SHOWN)
    images = hpcsim.default_context().to_host(made.images(slice(0, shown)))
    report.gallery("The first particles", images, [str(row + 1) for row in range(shown)])
    for name, values in zip(settings.map_names, maps):
        write_map(output.path(name), values, made.pixel_A)
        report.slices(name, values, made.pixel_A)
    report.directions("Directions of view", made.truth.angles_deg)
    report.write(output.path("report.html"))


def _files(settings: Simulate) -> list[str]:
    own = movie_set.files(settings) if settings.movies else ["particles.mrcs", "particles.star"]
    return [*own, "report.html", *settings.map_names]


job = relion_job(Simulate, estimate, setup, _files, extendable=())
