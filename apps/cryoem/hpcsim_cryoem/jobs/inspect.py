"""The job `inspect`: what a particle file holds, and whether its images are there."""

from typing import Any

import numpy as np

import hpcsim
from hpcsim_cryoem.formats.mrc import Singles
from hpcsim_cryoem.formats.optics import lacking, mtf_files
from hpcsim_cryoem.formats.particles import Optics, Particles, read_particles
from hpcsim_cryoem.formats.stacks import Stacks
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.settings import ParticleInput
from hpcsim_cryoem.reports.report import Report

_SHOWN = 18
_LISTED = 20
"""Of the missing files, in the report. The summary has them all."""


class Inspect(ParticleInput):
    """Count a file's particles and optics groups, and list the stacks that are missing."""


def _read(settings: Inspect) -> Particles:
    return read_particles(
        settings.particles, settings.project, settings.pixel_size_A, imaging=False
    )


def estimate(settings: Inspect) -> hpcsim.Estimate:
    return hpcsim.Estimate(size=f"{len(_read(settings)):,} particles")


def setup(settings: Inspect, context: hpcsim.Context) -> hpcsim.Simulation:
    particles = _read(settings)
    missing = Stacks(particles, settings.project).missing()
    absent = set(missing)
    found = np.array([settings.project / name not in absent for name in particles.images.stacks])
    rows = np.flatnonzero(found[particles.images.stack])
    # A file of RELION 3.0 leaves the box to its stacks, and a group may have lost them all.
    boxes = np.array([optics.box for optics in particles.optics])[particles.group]
    rows = rows[boxes[rows] > 0]
    shown, images = rows[:0], np.empty((0, 0, 0), np.float32)
    if len(rows):
        Stacks(particles.take(rows), settings.project).check()
        rows = rows[boxes[rows] == boxes[rows[0]]]
        shown = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SHOWN)).astype(int)]
        images = np.empty((len(shown), *[boxes[rows[0]]] * 2), np.float32)
        Stacks(particles, settings.project).read(shown, images)

    def results(output: hpcsim.Output) -> dict[str, Any]:
        if context.rank:
            return {}
        mtfs = dict.fromkeys(mtf_files(particles.optics_table, settings.project))
        facts = _facts(particles) | {
            # The terminal shows no lists.
            "stacks_not_found": len(missing),
            "missing_stacks": list(map(str, missing)),
            "missing_mtf_files": [str(path) for path in mtfs if path and not path.is_file()],
        }
        report = _report(particles, facts, images, [f"row {row + 1:,}" for row in shown])
        report.write(output.path("report.html"))
        return facts

    return hpcsim.Simulation.once(lambda: None, results)


def _facts(particles: Particles) -> dict[str, Any]:
    first, ctf, angles = particles.optics[0], particles.ctf, particles.angles_deg
    half, classes = particles.half, particles.classes
    return {
        "particles": len(particles),
        "optics_groups": len(particles.optics),
        "pixel_size_A": first.pixel_A,
        "box": first.box or None,
        "has_ctf": ctf is not None,
        # Picking and 2-D classification leave psi alone, with rot and tilt absent or 0.
        "has_poses": angles is not None and bool(angles[:, :2].any()),
        "has_in_plane_angles": angles is not None and bool(angles[:, 2].any()),
        "half_sets": None if half is None else np.bincount(half, minlength=3)[1:].tolist(),
        "classes": 0 if classes is None else len(np.unique(classes[classes > 0])),
        "defocus_A": None if ctf is None else [float(ctf[:, :2].min()), float(ctf[:, :2].max())],
        "stacks": len(particles.images.stacks),
        "missing_columns": [] if ctf is None else lacking(particles.optics_table),
        "aberrations_left_out": list(particles.left_out),
    }


def _report(
    particles: Particles, facts: dict[str, Any], images: Singles, captions: list[str]
) -> Report:
    report = Report(f"Particles of {particles.path.name}")
    halves, defocus = facts["half_sets"], facts["defocus_A"]
    report.facts(
        {
            "Particles": len(particles),
            "Pixel (Å)": facts["pixel_size_A"],
            "Box (pixels)": facts["box"] or "unknown",
            "Poses": "3-D" if facts["has_poses"] else "2-D" * facts["has_in_plane_angles"] or None,
            "Defocus (µm)": defocus and f"{defocus[0] / 1e4:.2f} to {defocus[1] / 1e4:.2f}",
            "Half sets": halves and f"{halves[0]:,} and {halves[1]:,}",
            "Classes": facts["classes"] or None,
            "Stacks": facts["stacks"],
            "Missing stacks": facts["stacks_not_found"],
        }
    )
    for key, title in {
        "missing_stacks": "Missing stacks (their paths start from --project)",
        "missing_mtf_files": "Missing MTF files",
        "missing_columns": "Columns that the CTF needs, and the file lacks",
        "aberrations_left_out": "cryoSPARC's aberrations that are not applied",
    }.items():
        if names := facts[key]:
            more = [f"and {len(names) - _LISTED:,} more"] * (len(names) > _LISTED)
            report.table(title, {"Name": names[:_LISTED] + more})
    report.table("Optics groups", _optics_columns(particles))
    if captions:
        report.gallery("Images, binned. Protein should be white", _binned(images), captions)
    if particles.ctf is not None:
        counts, edges = np.histogram(particles.ctf[:, :2].mean(1) / 1e4, 30)
        middles = (edges[1:] + edges[:-1]) / 2
        report.curves("Defocus", middles, {"particles": counts}, "Mean defocus (µm)", "Particles")
    if particles.angles_deg is not None and facts["has_poses"]:
        report.directions("Directions of view", particles.angles_deg)
    return report


def _optics_columns(particles: Particles) -> dict[str, Any]:
    groups = particles.optics

    def stated(label: str) -> Any:
        table = particles.optics_table
        return table.numbers(label) if label in table else [None] * len(groups)

    return {
        "Group": [each.number for each in groups],
        "Name": [each.name for each in groups],
        "Particles": np.bincount(particles.group, minlength=len(groups)),
        "Pixel (Å)": [each.pixel_A for each in groups],
        "Box": [each.box or "unknown" for each in groups],
        "Voltage (kV)": stated("rlnVoltage"),
        "Cs (mm)": stated("rlnSphericalAberration"),
        "Amplitude contrast": stated("rlnAmplitudeContrast"),
        "Also": list(map(_further_optics, groups)),
    }


def _further_optics(optics: Optics) -> str:
    terms = {
        "beam tilt": any(optics.beam_tilt_mrad),
        "Zernike terms": any(optics.odd_zernike + optics.even_zernike),
        "magnification": optics.magnification != ((1, 0), (0, 1)),
        "premultiplied": optics.premultiplied,
        "phases flipped": optics.phase_flipped,
    }
    return ", ".join(name for name, present in terms.items() if present)


def _binned(images: Singles) -> Singles:
    """To about 32 pixels, without which noise is all that the eye sees."""
    factor = max(1, images.shape[1] // 32)
    side = images.shape[1] // factor
    kept = images[:, : side * factor, : side * factor]
    return kept.reshape(-1, side, factor, side, factor).mean((2, 4))


job = relion_job(Inspect, estimate, setup, files=["report.html"], extendable=())
