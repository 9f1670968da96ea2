"""The command `batch`, and the options that describe a cluster."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from hpcsim.cli.options import (
    CASE,
    CHECKPOINT_EVERY,
    HALO_STEPS,
    OUTPUT,
    OVERLAP,
    PARTS,
    PRECISION,
    SET,
    TRACE,
    TRANSPORT,
    parse_changes,
)
from hpcsim.errors import InputError
from hpcsim.grid.partition import checked_parts
from hpcsim.jobs.case import Case, output_folder
from hpcsim.jobs.job import Estimate
from hpcsim.jobs.pipeline import check_pipeline, first_stages
from hpcsim.jobs.request import Request
from hpcsim.jobs.restart import refuse_another_run
from hpcsim.jobs.schema import settings_of
from hpcsim.jobs.stages import Pipeline, load_any
from hpcsim.jobs.summary import identity_of
from hpcsim.parallel.context import DEVICES
from hpcsim.parallel.world import launched
from hpcsim.storage.folder import read_summary
from hpcsim.studies.plan import size_on_site
from hpcsim.studies.prediction.projection import Decomposition
from hpcsim.studies.prediction.time_limit import with_predicted_time
from hpcsim.studies.site import MOST_A_NODE, MOST_NODES, Site, load_site, place
from hpcsim.studies.slurm import batch_script

_FLAGS = {"modules": ["--module"], "environment": ["--env"], "memory": ["--memory", "--mem"]}
_LISTS = ("modules", "environment", "sbatch")
_NUMBERS = ("warning_s", "cores_per_node", "gpus_per_node")

SITE: list[click.Parameter] = [
    click.Option(
        ["--site"],
        metavar="FILE",
        envvar="HPCSIM_SITE",
        help="A TOML file that holds any of the options below. Default: $HPCSIM_SITE.",
    ),
    *(
        click.Option(
            [*_FLAGS.get(key, [f"--{key.replace('_', '-')}"]), key],
            type=int if key in _NUMBERS else str,
            multiple=key in _LISTS,
            help=text.replace("Default: [].", "May be repeated."),
        )
        for key, text in settings_of(Site)
    ),
]


def take_site(options: dict[str, Any]) -> Site:
    """Remove the values of `SITE` from a command's `options`, and give the site that they make."""
    flags = {key: options.pop(key) for key in Site.model_fields}
    given = {key: value for key, value in flags.items() if value not in (None, ())}
    return load_site(options.pop("site"), given)


RANKS_PER_NODE = click.Option(
    ["--ranks-per-node"],
    type=click.IntRange(1, MOST_A_NODE),
    help="Default: one a GPU, or as many as fill the cores.",
)
PLACEMENT: list[click.Parameter] = [
    click.Option(["--nodes"], type=click.IntRange(1, MOST_NODES), help="Default: 1."),
    RANKS_PER_NODE,
    click.Option(
        ["--threads"],
        type=click.IntRange(1, MOST_A_NODE),
        help="For each rank. Default: its share of the cores.",
    ),
]
_DEVICE = click.Option(
    ["--device"],
    type=click.Choice(DEVICES),
    default="auto",
    help="auto takes the GPU if --gpus-per-node is set.",
)
# Kept as they were typed, since the script passes them on.
_SET = click.Option(["--set", "texts"], multiple=True, metavar=SET.metavar, help=SET.help)
_PASSED_ON = [_SET, OUTPUT, CHECKPOINT_EVERY, _DEVICE, PRECISION, TRANSPORT, OVERLAP, TRACE]


@click.command(params=[CASE, *PLACEMENT, *_PASSED_ON, PARTS, HALO_STEPS, *SITE])
def batch(
    case: str,
    nodes: int | None,
    ranks_per_node: int | None,
    threads: int | None,
    texts: tuple[str, ...],
    output: str | None,
    checkpoint_every: float | None,
    device: str,
    precision: str,
    transport: str,
    overlap: bool,
    trace: bool,
    parts: list[int] | None,
    halo_steps: int | None,
    **options: Any,
) -> None:
    """Print a Slurm script that runs CASE to its end, over as many time limits as it takes.

    Without a --time, it asks for 1.5 times the predicted solve, and for set-up and output.

    \b
    hpcsim batch niederer --nodes 2 --gpus-per-node 4 --time 1:00:00 > job.sh
    sbatch job.sh
    """
    site = take_site(options)
    Request(0, checkpoint_every=checkpoint_every)  # Refuses now what the run would refuse.
    placement = place(site, nodes or 1, ranks_per_node, threads, device, transport)
    if case.startswith(("/dev/fd/", "/dev/stdin", "/proc/")) or Path(case).is_fifo():
        raise InputError(f"{case} is a stream, which the job could not read: save it as a file")
    loaded, estimate = load_any(case, parse_changes(texts), output), Estimate()
    folder = output_folder(loaded.name, output)
    # What the run would refuse is refused now, and not after the wait in the queue.
    if isinstance(loaded, Pipeline):
        check_pipeline(loaded, precision)
        for stage in first_stages(loaded):
            size_on_site(stage.case, site, placement, precision)
    else:
        estimate = size_on_site(loaded, site, placement, precision).estimate
        if earlier := read_summary(folder):
            refuse_another_run(folder, earlier, identity_of(loaded, precision), loaded.job)
    if parts:
        checked_parts(parts, estimate.shape, placement.ranks)
    cut, remarks = Decomposition(tuple(parts or ()) or None, halo_steps, overlap), list[str]()
    if site.time is None and estimate.shape and isinstance(loaded, Case):
        site, remarks = with_predicted_time(loaded, site, placement, precision, transport, cut)
    arguments = ["run", f"./{case}" if case.startswith("-") else case, "--restart"]
    arguments += ["--output", str(folder), "--device", placement.device, "--precision", precision]
    arguments += ["--transport", transport] * (transport != "auto")
    arguments += ["--checkpoint-every", str(checkpoint_every)] * (checkpoint_every is not None)
    if site.time_s and not estimate.shape:  # An iteration may take longer than Slurm's notice.
        arguments += ["--time-limit", str(site.time_s - site.notice_s)]
    arguments += cut.flags.split() + ["--trace"] * trace
    arguments += [word for text in texts for word in ("--set", text)]
    script = batch_script(site, placement, loaded.name, arguments, requeue=folder, remarks=remarks)
    if launched()[2] == 0:
        sys.stdout.buffer.write(os.fsencode(script))  # Paths keep their bytes in any locale.
