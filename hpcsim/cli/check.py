"""The command `check`."""

import math
from typing import Any

import click

from hpcsim.cli.options import CASE, DEVICE, PRECISION, SET
from hpcsim.jobs.case import load_case
from hpcsim.jobs.run import describe_machine
from hpcsim.jobs.sizing import format_bytes, size_up
from hpcsim.parallel.context import Context


@click.command(params=[CASE, SET, DEVICE, PRECISION])
def check(case: str, changes: list[tuple[str, Any]], device: str, precision: str) -> None:
    """Validate CASE and estimate its memory, without running it."""
    context = Context(device, precision)
    with context.as_default():
        loaded = load_case(case, changes, context)
        size = size_up(loaded, context)
    points = math.prod(size.estimate.shape)
    lines = {
        "job": loaded.job_label,
        "points": f"{points:,}",
        "steps": f"{size.estimate.steps:,}",
        **size.estimate.notes,
        "machine": describe_machine(context),
        "memory": f"{format_bytes(size.rank_bytes)} a rank, "
        f"{size.rank_bytes * context.size / points:.0f} bytes a point",
    }
    if context.rank == 0:
        width = max(map(len, lines))
        print(*(f"{key:{width}}  {text}" for key, text in lines.items()), sep="\n")
        print(f"{case} is ready to run.")
