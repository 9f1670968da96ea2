"""The command `run`."""

from collections.abc import Mapping
from typing import Any

import click

from hpcsim.cli.options import CASE, HALO_STEPS, PARTS, RUNNING
from hpcsim.jobs.request import Request
from hpcsim.parallel.context import Context


def start(
    case: str | Mapping[str, Any],
    changes: list[tuple[str, Any]],
    output: str | None,
    device: str,
    precision: str,
    transport: str,
    overlap: bool,
    parts: list[int] | None = None,
    halo_steps: int | None = None,
    **options: Any,
) -> None:
    """Run CASE: a TOML file, or the name of an example."""
    from hpcsim.jobs.start import start_case

    request = Request(click.get_current_context().obj, **options)
    context = Context(
        device, precision, transport=transport, overlap=overlap, parts=parts, halo_steps=halo_steps
    )
    start_case(case, changes, output, context, request)


run = click.command("run", params=[CASE, *RUNNING, PARTS, HALO_STEPS])(start)
