"""The report of `motion`: drift over all movies, and the paths of a few."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cryoem.imaging.poses import Reals
from hpcsim_cryoem.reports.series import list_skipped

_LISTED = 20


def write_drift_report(
    path: Path,
    names: Sequence[str],
    rows: Sequence[int],
    paths: Sequence[Reals],
    drift: Mapping[str, Reals],
    first_frame: int,
) -> None:
    """`names` are of all the movies, and the rest is in Å, for the `rows` that were not skipped."""
    report = hpcsim.Report("Motion")
    medians = {f"{name} (median, Å)": float(np.median(each)) for name, each in drift.items()}
    report.facts({"Micrographs": len(rows), "Skipped": len(names) - len(rows), **medians})
    shown = {name: drift[name] for name in ("Total", "Early", "Local")}
    report.curves("Drift of each movie", np.add(rows, 1), shown, "Movie", "Drift (Å)")

    steps = np.full((len(paths), max(map(len, paths)) - 1), np.nan)
    for own, places in zip(steps, paths):
        own[: len(places) - 1] = np.linalg.norm(np.diff(places, axis=0), axis=1)
    levels = dict(zip(("Median", "90th percentile"), np.nanpercentile(steps, (50, 90), 0)))
    frames = np.arange(steps.shape[1]) + first_frame + 1
    report.curves("Step into each frame", frames, levels, "Frame", "Step (Å)")

    order = np.argsort(-drift["Total"], kind="stable")
    for place, kind in {order[len(order) // 2]: "A typical", order[0]: "The longest"}.items():
        x, y = paths[place].T
        report.curves(f"{kind} path: {names[rows[place]]}", x, {"Path": y}, "x (Å)", "y (Å)")
    worst = order[:_LISTED]
    table = {f"{name} (Å)": each[worst] for name, each in drift.items()}
    report.table("The most drift", {"Movie": [names[rows[n]] for n in worst], **table})
    list_skipped(report, names, rows)
    report.write(path)
