"""The job `reconstruct`: a map, its half maps and their FSC from known poses."""

import math
from contextlib import closing
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

import hpcsim
from hpcsim import Flag
from hpcsim_cryoem.formats.mrc import Singles, write_map
from hpcsim_cryoem.formats.particles import ANGLES, Particles, read_particles
from hpcsim_cryoem.formats.star import write_star
from hpcsim_cryoem.formats.unset import UNSET
from hpcsim_cryoem.imaging.halves import half_sets
from hpcsim_cryoem.imaging.images import Images, require_ctf
from hpcsim_cryoem.imaging.lattice import Lattice
from hpcsim_cryoem.imaging.poses import Reals, matrices_of
from hpcsim_cryoem.imaging.screening import require_views, shared_images
from hpcsim_cryoem.imaging.symmetry import point_group
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.settings import FileName, ParticleInput
from hpcsim_cryoem.maps.spectra import GOLD_STANDARD, fsc, last_shell_above
from hpcsim_cryoem.reconstruction.sharing import Sharing
from hpcsim_cryoem.reconstruction.sums import Sums, total_of
from hpcsim_cryoem.reports.report import Report

_HALF_MAPS = ("half1.mrc", "half2.mrc")
_OTHER_FILES = (*_HALF_MAPS, "fsc.star")

_SUMS_AT_THE_END = 3
"""Beside the lanes': the other half's, and the arrays of symmetry and of the transform."""

_LACKING = {
    "Ewald sphere correction": (
        "ewald", "mask_diameter", "width_mask_edge", "reverse_curvature", "newbox", "sectors",
        "skip_mask", "skip_weighting",
    ),
    "helical processing": ("nr_helical_asu",),
    "signal subtraction": ("subtract",),
    "weights for particles or shells": ("fom_weighting", "read_weights", "fsc"),
    "reconstructions of the CTF or of noise": ("reconstruct_ctf", "ctf2", "reconstruct_noise"),
    "added errors": ("angular_error", "shift_error"),
}  # fmt: skip


class Reconstruct(ParticleInput):
    """Make a map, half maps and their FSC from particles with known poses."""

    map_name: FileName = "map.mrc"
    """Of the map from all chosen particles."""
    symmetry: Annotated[str, Flag("sym")] = "C1"
    """The point group: Cn, Dn, T, O or I."""
    ctf: bool = True
    """Correct for the CTF."""
    ctf_intact_first_peak: bool = False
    """Leave the amplitudes as they are up to the CTF's first peak."""
    ctf_phase_flipped: bool = False
    """The images have had their phases flipped."""
    pad: Annotated[int, Field(ge=1, le=2)] = 2
    """The oversampling of the map's transform: 1 or 2. 1 takes an eighth of the memory."""
    max_resolution_A: Annotated[
        Annotated[float, Field(ge=0.01, le=1e5)] | None, UNSET, Flag("maxres")
    ] = None
    """The finest detail to keep. Default: Nyquist's."""
    subset: Annotated[Annotated[int, Field(ge=1, le=2)] | None, UNSET] = None
    """Use only this half set, 1 or 2, and make no half maps."""
    class_number: Annotated[Annotated[int, Field(ge=1)] | None, UNSET, Flag("class")] = None
    """Use only the particles with this rlnClassNumber."""
    seed: Annotated[int, Field(ge=0, lt=2**63), Flag("random_seed")] = 0
    """Of the half sets, for a file without rlnRandomSubset."""


def _choose(settings: Reconstruct) -> tuple[Particles, hpcsim.Array]:
    """The particles to use, and their half sets."""
    particles = read_particles(settings.particles, settings.project, settings.pixel_size_A)
    particles.require(*ANGLES)
    if settings.ctf:
        require_ctf(particles)
    half, kept = half_sets(particles, settings.seed), np.ones(len(particles), bool)
    wanted = []
    if settings.subset:
        kept &= half == settings.subset
        wanted.append(f"half set {settings.subset}")
    if settings.class_number:
        kept &= particles.numbers("rlnClassNumber") == settings.class_number
        wanted.append(f"class {settings.class_number}")
    if not kept.any():
        raise hpcsim.InputError(f"{particles.path} has no particle of {' and '.join(wanted)}")
    return (particles if kept.all() else particles.take(kept)), half[kept]


def _lattice(settings: Reconstruct, particles: Particles) -> Lattice:
    box, pixel_A = particles.optics[0].box, particles.optics[0].pixel_A
    shell = math.ceil(box * pixel_A / (settings.max_resolution_A or pixel_A))
    return Lattice(box, 3, min(shell, box // 2), settings.pad)


def _reals_in_sums(lattice: Lattice) -> int:
    return 3 * math.prod(lattice.shape)


def _files(settings: Reconstruct) -> list[str]:
    return [settings.map_name, "report.html", *(() if settings.subset else _OTHER_FILES)]


def estimate(settings: Reconstruct) -> hpcsim.Estimate:
    if not settings.map_name.endswith(".mrc"):
        raise hpcsim.InputError(
            f"the map's name must end in .mrc, unlike {settings.map_name!r}: give --o "
            "FOLDER/NAME.mrc, or --output FOLDER"
        )
    if settings.map_name in _HALF_MAPS and not settings.subset:
        raise hpcsim.InputError(f"{settings.map_name} is a half map's name: choose another")
    point_group(settings.symmetry)
    particles, half = _choose(settings)
    require_views(particles)
    reals = (1 + _SUMS_AT_THE_END) * _reals_in_sums(_lattice(settings, particles))
    return hpcsim.Estimate(
        size=f"{len(particles):,} particles",
        other_reals={"the sums of slices (pad = 1 or max_resolution_A shrinks them)": reals},
        warnings=shared_images(particles, half),
    )


class _Reconstruction:
    def __init__(self, settings: Reconstruct, context: hpcsim.Context) -> None:
        self.settings, self.context = settings, context
        self.particles, self.half = _choose(settings)
        self.lattice = _lattice(settings, self.particles)
        sums_bytes = 4 * _reals_in_sums(self.lattice)
        images = Images(
            self.particles,
            settings,
            context,
            ctf=settings.ctf,
            phase_flipped=settings.ctf_phase_flipped,
            intact_first_peak=settings.ctf_intact_first_peak,
            own_terms=True,
            parts=self.half,
            summed_bytes=sums_bytes,
            reserved_bytes=_SUMS_AT_THE_END * sums_bytes,
        )
        self.images = hpcsim.closing(images)
        self.images.run(lambda *_: None)  # So that a bad image is refused before the work starts.
        self.maps: dict[str, Singles] = {}
        self.curve: Reals | None = None

    def _sum(self, half: int) -> Sums:
        """Collective. One half at a time, so that a lane holds one lattice."""
        images, particles, lattice, xp = self.images, self.particles, self.lattice, self.context.xp
        angles, copies = particles.angles_deg, self.context.copies_for(images.feed.lanes)
        assert angles is not None
        sums = [Sums(1, lattice.box, 3, lattice.shell, lattice.pad) for _ in range(copies)]

        def work(lane: int, n: int, raw: hpcsim.Array) -> None:
            rows = images.rows[n]
            origins = particles.origins_A[rows] / images.pixel_A
            found = images.spectra(n, raw, origins, shell=lattice.shell)
            sums[lane % copies].insert(
                xp.asarray(matrices_of(angles[rows]), np.float32),
                xp.zeros(len(rows), np.int32),
                found.gain * found.values,
                found.gain * found.ctf,
                images.frequencies(n),
            )

        images.feed.run(work, [n for n, r in enumerate(images.rows) if self.half[r[0]] == half])
        with closing(Sharing(self.context)) as sharing:
            sharing.add_up([total_of(sums)], [0], lambda _: None)
        return sums[0]

    def solve(self) -> None:
        group, to_host = point_group(self.settings.symmetry), self.context.to_host
        sums = [self._sum(half) for half in np.unique(self.half).tolist()]
        self.images.close()
        if self.context.rank:
            return
        halves = [each.folded(group) for each in sums]
        if len(halves) == 2:
            first, second = (each.maps()[0] for each in halves)
            self.curve = fsc(first, second)
            self.curve[self.lattice.shell + 1 :] = 0  # Only the mask has put anything there.
            self.maps.update(zip(_HALF_MAPS, (to_host(first), to_host(second))))
        total_of(sums)
        self.maps[self.settings.map_name] = to_host(replace(halves[0]).maps()[0])

    def results(self, output: hpcsim.Output) -> dict[str, Any]:
        return self.context.once(self._write, output)

    def _write(self, output: hpcsim.Output) -> dict[str, Any]:
        settings, box, pixel_A = self.settings, self.images.box, self.images.pixel_A
        for name, values in self.maps.items():
            write_map(output.path(name), values, pixel_A)
        resolution_A = None
        if self.curve is not None:
            shell = last_shell_above(self.curve, GOLD_STANDARD)
            resolution_A = box * pixel_A / shell if shell else None
            write_star(output.path("fsc.star"), {"fsc": _fsc_table(self.curve, box * pixel_A)})
        report = Report("Reconstruction")
        report.facts(
            {
                "Input": self.particles.path,
                "Particles": len(self.particles),
                "Symmetry": settings.symmetry,
                "Box": f"{box} pixels of {pixel_A:g} Å",
                "CTF corrected": settings.ctf,
                "Resolution, unmasked": resolution_A and f"{resolution_A:.2f} Å",
            }
        )
        report.slices(settings.map_name, self.maps[settings.map_name], pixel_A)
        if self.curve is not None:
            report.fsc("Half maps", {"unmasked": self.curve}, box, pixel_A)
        assert self.particles.angles_deg is not None
        report.directions("Directions of view", self.particles.angles_deg)
        report.write(output.path("report.html"))
        return {
            "particles": len(self.particles),
            "box_px": box,
            "pixel_size_A": pixel_A,
            "resolution_A": resolution_A,
        }


def _fsc_table(curve: Reals, width_A: float) -> dict[str, Any]:
    shells = np.arange(len(curve))
    return {
        "rlnSpectralIndex": shells,
        "rlnResolution": shells / width_A,
        "rlnAngstromResolution": np.append(999, width_A / shells[1:]),  # RELION's infinity.
        "rlnFourierShellCorrelation": curve,
    }


def setup(settings: Reconstruct, context: hpcsim.Context) -> hpcsim.Simulation:
    run = _Reconstruction(settings, context)
    return hpcsim.Simulation.once(run.solve, run.results)


job = relion_job(
    Reconstruct,
    estimate,
    setup,
    _files,
    name_key="map_name",
    ignored=("skip_gridding", "iter", "blob_?", "NN", "jomp"),
    refused={name: f"hpcsim lacks {what}" for what, names in _LACKING.items() for name in names},
    extendable=(),
)
