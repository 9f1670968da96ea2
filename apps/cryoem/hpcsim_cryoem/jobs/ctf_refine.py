"""The job `ctf-refine`: a defocus for each particle, against a refined map."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

import hpcsim
from hpcsim import Flag
from hpcsim_cryoem.formats.micrographs import MICROGRAPH
from hpcsim_cryoem.formats.mrc import Singles
from hpcsim_cryoem.formats.particles import ANGLES, Particles, read_particles
from hpcsim_cryoem.formats.star import read_star
from hpcsim_cryoem.formats.table import distinct
from hpcsim_cryoem.imaging.images import Images, require_ctf
from hpcsim_cryoem.imaging.lattice import Lattice
from hpcsim_cryoem.imaging.screening import require_views
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.settings import ParticleInput
from hpcsim_cryoem.maps.inputs import load_mask, load_reference, read_mask, read_reference
from hpcsim_cryoem.maps.masks import soft_sphere
from hpcsim_cryoem.preprocess.heights import TRIALS, Matching
from hpcsim_cryoem.preprocess.layers import likeliest_heights

_STAR = "particles_ctf_refine.star"
_Length = Annotated[float, Field(gt=0, le=1e5)]


class CtfRefine(ParticleInput):
    """Fit each particle's own defocus against a refined map."""

    half_map: Annotated[Path | None, Flag("m1")] = None
    """Unfiltered, of half set 1. Default: the one beside a refinement's _data.star."""
    other_half_map: Annotated[Path | None, Flag("m2")] = None
    """Of half set 2. Default: the same name with half2 for half1."""
    postprocess: Annotated[Path | None, Flag("f")] = None
    """A postprocess.star, which names half maps and a mask."""
    reference: Annotated[Path | None, Flag("ref")] = None
    """In place of half maps: one map, best made from other particles."""
    mask: Path | None = None
    """A soft mask, which takes the solvent's noise out of the maps."""
    particle_diameter_A: Annotated[_Length | None, Flag("particle_diameter")] = None
    """Of a sphere that serves if there is no mask."""
    fit_from_A: Annotated[_Length, Flag("kmin_defocus")] = 30
    """The lowest resolution in the fit. The highest is where images and map stop matching."""
    range_A: Annotated[float, Field(ge=10, le=1e4), Flag("bf_range")] = 2000
    """The most that a defocus may change."""

    @model_validator(mode="after")
    def _maps_of_one_kind(self) -> Self:
        if self.reference and (self.half_map or self.other_half_map):
            raise ValueError("give half maps as --m1 and --m2, or one map as --ref, not both")
        return self


def _maps(settings: CtfRefine) -> tuple[list[Path], Path | None]:
    """With the mask."""
    first, second, mask = settings.half_map, settings.other_half_map, settings.mask
    if path := settings.postprocess:
        if not (general := read_star(path).get("general")):
            raise hpcsim.InputError(f"{path} has no data_general, as a postprocess.star has")
        if "rlnMaskName" in general:
            mask = mask or settings.project / general.text("rlnMaskName")[0]
        if not first:
            labels = "rlnUnfilteredMapHalf1", "rlnUnfilteredMapHalf2"
            first, second = (settings.project / general.text(label)[0] for label in labels)
    if settings.reference:
        return [settings.reference], mask
    beside = settings.particles.name.removesuffix("_data.star") + "_half1_class001_unfil.mrc"
    given, first = first, first or settings.particles.with_name(beside)
    if not (given or first.exists()):
        raise hpcsim.InputError(
            f"{settings.particles} has no half maps beside it: give them as --m1 and --m2, or a "
            "postprocess.star as --f, or one map as --ref"
        )
    if (second := second or first.with_name(first.name.replace("half1", "half2"))) == first:
        raise hpcsim.InputError(f"{first} needs its other half: give --m2, or use --ref")
    return [first, second], mask


def _particles(settings: CtfRefine) -> Particles:
    return read_particles(settings.particles, settings.project, settings.pixel_size_A)


def estimate(settings: CtfRefine) -> hpcsim.Estimate:
    particles, (maps, mask) = _particles(settings), _maps(settings)
    particles.require(*ANGLES)
    require_views(particles)
    require_ctf(particles)
    if any(each.premultiplied or each.phase_flipped for each in particles.optics):
        raise hpcsim.InputError(
            f"the images of {particles.path} were already corrected for their CTF, so it cannot "
            "change: extract them again"
        )
    if len(maps) == 2 and particles.half is None:
        raise hpcsim.InputError(
            f"{particles.path} has no rlnRandomSubset, which says whose half map is whose: give "
            "the refinement's own _data.star, or one map as --ref"
        )
    box, pixel_A = particles.optics[0].box, particles.optics[0].pixel_A
    if settings.fit_from_A <= 2 * pixel_A:
        raise hpcsim.InputError(f"--kmin_defocus must be above Nyquist's {2 * pixel_A:g} Å")
    for path in maps:
        read_reference(path, box, pixel_A)
    if mask:
        read_mask(mask, box, pixel_A)
    shared = (
        "One map serves both half sets. If it was made from them, they are independent no longer: "
        "give half maps as --m1 and --m2"
    )
    return hpcsim.Estimate(
        size=f"{len(particles):,} particles",
        other_reals={
            "the maps' transforms": (6 + 2 * len(maps))
            * math.prod(Lattice(box, 3, box // 2).shape),
            "the particles' scores": TRIALS * len(particles),
        },
        warnings=[shared] * (len(maps) == 1 and particles.half is not None),
    )


def _masked_maps(settings: CtfRefine, box: int, pixel_A: float) -> list[Singles]:
    paths, mask = _maps(settings)
    maps = [load_reference(path, box, pixel_A) for path in paths]
    if mask:
        weights = load_mask(mask, box, pixel_A)
    elif settings.particle_diameter_A:
        sphere = soft_sphere(box, 3, settings.particle_diameter_A / 2 / pixel_A, 3)
        weights = hpcsim.default_context().to_host(sphere)
    else:
        return maps
    return [(each * weights).astype(np.float32) for each in maps]


def setup(settings: CtfRefine, context: hpcsim.Context) -> hpcsim.Simulation:
    particles = _particles(settings)
    box, pixel_A = particles.optics[0].box, particles.optics[0].pixel_A
    maps = _masked_maps(settings, box, pixel_A)
    half = np.ones(len(particles), np.int32) if particles.half is None else particles.half
    reserved = 4 * (6 + 2 * len(maps)) * math.prod(Lattice(box, 3, box // 2).shape)
    images = Images(
        particles, settings, context, ctf=False, own_terms=True, parts=half, reserved_bytes=reserved
    )
    hpcsim.closing(images)
    matching = Matching(images, maps, half, box // 2)
    matching.calibrate(math.ceil(box * pixel_A / settings.fit_from_A))
    offsets_A, scores = np.linspace(-1, 1, TRIALS) * settings.range_A, list[Singles]()

    def write(output: hpcsim.Output) -> dict[str, Any]:
        assert particles.ctf is not None
        names = particles.table.columns[MICROGRAPH] if particles.has(MICROGRAPH) else None
        owner = np.zeros(len(particles), np.int32) if names is None else distinct(names)[1]
        heights = likeliest_heights(scores[0], owner, offsets_A)
        u, v, angle = particles.ctf[:, :3].T
        changes = heights.offsets_A
        columns = {"rlnDefocusU": u + changes, "rlnDefocusV": v + changes, "rlnDefocusAngle": angle}
        particles.write(output.path(_STAR), columns)
        found = {
            "particles": len(particles),
            "mean_defocus_A": ((u + v) / 2 + changes).mean(),
            "rms_change_A": np.sqrt((changes**2).mean()),
            "spread_in_a_micrograph_A": heights.within_A,
            "spread_of_micrographs_A": heights.between_A,
            "fit_resolution_A": box * pixel_A / matching.shell,
        }
        report = hpcsim.Report("CTF refinement")
        report.facts(
            {
                "Input": particles.path,
                "Particles": len(particles),
                "Change, RMS": f"{found['rms_change_A']:.0f} Å",
                "Spread in a micrograph": f"{heights.within_A:.0f} Å",
                "Fitted to": f"{found['fit_resolution_A']:.1f} Å",
            }
        )
        counts, edges = np.histogram(changes, 41)
        middles = (edges[1:] + edges[:-1]) / 2
        report.curves("Changes of defocus", middles, {"": counts}, "Change (Å)", "Particles")
        means = np.bincount(owner, changes) / np.bincount(owner)
        places = np.arange(len(means)) + 1
        report.curves("By micrograph", places, {"": means}, "Micrograph", "Mean change (Å)")
        report.write(output.path("report.html"))
        return found

    return hpcsim.Simulation.once(
        lambda: scores.append(matching.likelihoods(offsets_A)),
        lambda output: context.once(write, output),
    )


def _reads(settings: CtfRefine) -> list[Path]:
    maps, mask = _maps(settings)
    return [*maps, *filter(None, [mask])]


job = relion_job(
    CtfRefine,
    estimate,
    setup,
    [_STAR, "report.html"],
    ignored=("fit_mode", "pad", "ctf_pad", "bf0", "bf1", "bf_only", "max_defocus_iters"),
    implied=("fit_defocus",),
    refused=dict.fromkeys(
        ("fit_bfacs", "fit_beamtilt", "fit_aberr", "fit_aniso", "legacy_astig"),
        "hpcsim fits the defocus alone, and applies what relion_ctf_refine finds",
    ),
    reads=_reads,
    extendable=(),
)
