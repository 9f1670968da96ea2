"""The command `check`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import click

from hpcsim.cli.batch import PLACEMENT, SITE, take_site
from hpcsim.cli.options import CASE, DEVICE, OUTPUT, PRECISION, SET
from hpcsim.devices.choice import count_gpus
from hpcsim.errors import InputError
from hpcsim.jobs.case import Case
from hpcsim.jobs.pipeline import check_pipeline, has_finished
from hpcsim.jobs.progress import warn
from hpcsim.jobs.run import describe_machine
from hpcsim.jobs.sizing import Size, format_bytes, size_up
from hpcsim.jobs.stages import Pipeline, load_any
from hpcsim.parallel.context import Context
from hpcsim.parallel.world import launched
from hpcsim.studies.plan import memory_limit, size_on_site
from hpcsim.studies.site import MOST_A_NODE, MOST_NODES, Placement, Site, memory_bytes, place

_Findings = tuple[dict[str, str], Sequence[str]]
"""The lines to print, by their headings, and any warnings."""

_RANKS = click.Option(
    ["--ranks"], type=click.IntRange(1, MOST_NODES * MOST_A_NODE), help="In all, of a planned run."
)


@click.command(params=[CASE, SET, OUTPUT, DEVICE, PRECISION, _RANKS, *PLACEMENT, *SITE])
def check(
    case: str,
    changes: list[tuple[str, Any]],
    output: str | None,
    device: str,
    precision: str,
    ranks: int | None,
    nodes: int | None,
    ranks_per_node: int | None,
    threads: int | None,
    **options: Any,
) -> None:
    """Validate CASE and estimate its memory, without running it.

    That is for the ranks that it is started on. Given --ranks, --nodes or a site, or --device gpu
    where there is none, it is for a run on a cluster, and this machine plays no part.
    """
    site = take_site(options)
    planned = ranks or nodes or ranks_per_node or threads or site != Site()
    if planned or (device == "gpu" and launched()[1] == 1 and not count_gpus()[0]):
        placement = _spread(site, ranks, nodes, ranks_per_node, threads, device)
        loaded, ranks = load_any(case, changes, output), ranks or placement.ranks
        report = _report(loaded, precision, partial(_on_site, site, placement, precision, ranks))
    else:
        context = Context(device, precision)
        with context.as_default():
            loaded = load_any(case, changes, output, context)
            report = _report(loaded, precision, partial(_here, context))
    if launched()[2] == 0:
        for lines, warnings in report:
            width = max(map(len, lines))
            print(*(f"{key:{width}}  {text}" for key, text in lines.items()), sep="\n")
            for line in warnings:
                warn(line)
            if len(report) > 1:
                print()
        print(f"{case} is ready to run.")


def _report(
    loaded: Case | Pipeline, precision: str, examine: Callable[[Case], _Findings]
) -> list[_Findings]:
    if isinstance(loaded, Case):
        return [examine(loaded)]
    check_pipeline(loaded, precision)
    report: list[_Findings] = []
    for stage in loaded.stages:
        lines = {"stage": stage.name, "job": stage.case.job_label}
        if stage.after:
            report.append((lines | {"size": f"known after {', '.join(stage.after)}"}, ()))
        elif has_finished(stage, loaded, precision):  # Its inputs may have been archived.
            report.append((lines | {"status": f"finished, in {stage.folder}"}, ()))
        else:
            found, warnings = examine(stage.case)
            report.append((lines | found, warnings))
    return report


def _here(context: Context, case: Case) -> _Findings:
    size = size_up(case, context)
    return _describe(case, size, context.size, describe_machine(context)), size.estimate.warnings


def _on_site(site: Site, placement: Placement, precision: str, ranks: int, case: Case) -> _Findings:
    size = size_on_site(case, site, placement, precision, ranks)
    machine = f"{ranks:,} {placement.device.upper()} rank{'s' * (ranks > 1)} of a cluster"
    lines = _describe(case, size, ranks, f"{machine}, {precision} precision")
    key, limit = memory_limit(site, placement)
    lines["limit"] = (
        f"it fits the {key} of {limit}"
        if memory_bytes(limit)
        else f"not checked: give --{key.replace('_', '-')}"
    )
    return lines, size.estimate.warnings


def _spread(
    site: Site,
    ranks: int | None,
    nodes: int | None,
    ranks_per_node: int | None,
    threads: int | None,
    device: str,
) -> Placement:
    if not ranks:
        return place(site, nodes or 1, ranks_per_node, threads, device)
    if nodes or ranks_per_node:
        raise InputError("give either --ranks, or --nodes and --ranks-per-node")
    full = place(site, 1, None, threads, device)
    nodes = -(-ranks // full.ranks_per_node)
    return replace(full, nodes=nodes, ranks_per_node=-(-ranks // nodes))


def _describe(case: Case, size: Size, ranks: int, machine: str) -> dict[str, str]:
    points = size.estimate.points
    extent = {"points": f"{points:,}"} if points else {"size": size.estimate.size or "not stated"}
    return {
        "job": case.job_label,
        **extent,
        "steps": f"{size.estimate.steps:,}",
        **size.estimate.notes,
        "machine": machine,
        "memory": f"{format_bytes(size.rank_bytes)} a rank"
        + (f", {size.rank_bytes * ranks / points:.0f} bytes a point" if points else ""),
    }
