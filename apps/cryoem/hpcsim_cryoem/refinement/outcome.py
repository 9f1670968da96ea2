"""What an iterative job says of itself at its end: its results, and its report."""

from typing import Any

import numpy as np

from hpcsim_cryoem.imaging.poses import angles_of
from hpcsim_cryoem.maps.spectra import last_shell_above
from hpcsim_cryoem.reconstruction.sharing import plain_bytes
from hpcsim_cryoem.refinement.model import HISTORY
from hpcsim_cryoem.refinement.run import Run
from hpcsim_cryoem.reports.report import Report

# The largest 3-D classes get pictures.
_MOST_MAPS = 12

_CURVES = {
    "Resolution": ("resolution_A", "Å"),
    "Change of pose": ("turned_deg", "degrees, median"),
    "Share that changed class": ("reassigned", "share"),
    "Probability of the best pose": ("best_probability", "mean"),
}


def results_of(run: Run) -> dict[str, Any]:
    model = run.model
    results = {
        "particles": len(run.half),
        "box_px": run.box,
        "pixel_size_A": run.pixel_A,
        "iterations": model.done,
        "resolution_A": model.course("resolution_A")[-1],
        "history": {name: model.course(name) for name in HISTORY},
    }
    if (ranks := run.context.size) > 1:
        maps = len(model.maps) * run.settings.classes
        plain = plain_bytes(run.box, run.dimensions, run.settings.pad, maps, ranks)
        # Before a restart, it may have run on one rank and sent nothing.
        sent = model.course("sent_bytes")
        results["sent_bytes_an_iteration"] = int(sent.sum() / max(np.count_nonzero(sent), 1))
        results["plain_reduction_bytes"] = plain
    if run.settings.classes > 1:
        results["class_shares"] = model.shares[0]
        results["class_resolutions_A"] = _resolutions(run)
    return results


def start_report(run: Run, title: str, **facts: object) -> Report:
    report = Report(f"{title} of {run.particles.path.name}")
    report.facts(
        {
            "Particles": f"{len(run.half):,}",
            "Box": f"{run.box} pixels of {run.pixel_A:g} Å",
            **({"Symmetry": run.problem.symmetry} if run.dimensions == 3 else {}),
            "Iterations": run.model.done,
            "Resolution": f"{run.model.course('resolution_A')[-1]:.3g} Å",
            **facts,
        }
    )
    return report


def show_classes(run: Run, report: Report) -> None:
    """The largest first, and without the empty ones."""
    model, resolutions = run.model, _resolutions(run)
    order = [k for k in np.argsort(-model.shares[0], kind="stable") if model.shares[0, k]]
    titles = [f"{k + 1}: {model.shares[0, k]:.1%}, {resolutions[k]:.3g}\xa0Å" for k in order]
    maps = run.context.to_host(model.maps[0])
    if run.dimensions == 2:
        report.gallery("Class averages", maps[order], titles)
        return
    angles = angles_of(model.matrices)
    for k, title in zip(order[:_MOST_MAPS], titles):
        report.slices(f"Class {title}", maps[k], run.pixel_A)
        members = angles[(model.classes == k) & (model.significant > 0)]
        report.directions(f"Views of class {k + 1}", members, run.problem.symmetry)


def show_convergence(run: Run, report: Report) -> None:
    for title, (name, unit) in _CURVES.items():
        if (course := run.model.course(name)).any():
            report.curves(title, np.arange(1, len(course) + 1), {title: course}, "iteration", unit)


def _resolutions(run: Run) -> list[float]:
    return [run.resolution_of(last_shell_above(each, 1)) for each in run.model.ratios[0]]
