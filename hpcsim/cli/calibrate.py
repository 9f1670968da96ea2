"""The command `calibrate`."""

import os
import textwrap
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hpcsim.cli.options import DEVICE, TRANSPORT
from hpcsim.devices.cache import cache_folder, can_keep
from hpcsim.errors import InputError
from hpcsim.jobs.progress import say
from hpcsim.jobs.sizing import format_bytes
from hpcsim.parallel.context import Context

if TYPE_CHECKING:
    from hpcsim.performance.profile import Profile


@click.command(params=[DEVICE, TRANSPORT])
@click.option(
    "--output",
    metavar="PATH",
    help="Also write the profile here: to a FILE.toml, or as profile.toml in a folder.",
)
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
@click.option(
    "--trials",
    type=click.IntRange(1, 100),
    default=7,
    show_default=True,
    help="Of each micro-benchmark. The best counts, so take more on a busy machine.",
)
@click.pass_obj
def calibrate(
    started: float, device: str, transport: str, output: str | None, overwrite: bool, trials: int
) -> None:
    """Measure this machine, for predictions and the choice of schedules.

    Under mpirun it measures MPI too.
    """
    from hpcsim.performance.machines import calibrated_path
    from hpcsim.studies.calibration import study

    context = Context(device, transport=transport)
    copy = None if output is None else context.once(_file_of, output, overwrite)
    if not context.once(can_keep, cache_folder()):
        raise InputError(f"cannot write in {cache_folder()}: name a folder in HPCSIM_CACHE_DIR")
    for path in filter(None, (calibrated_path(context.device), copy)):
        context.once(study.check_writable, path)
    if transport != "auto":
        context.transport  # noqa: B018 (One that cannot be used is refused now.)

    def report(subject: str) -> None:
        if context.rank == 0:
            say(f"Measuring {subject}")

    profiles = study.calibrate(context, trials, report)

    def keep() -> None:
        for path, profile in profiles.items():
            study.install_profile(profile, path)
            say("\n".join(["", *_digest(profile), f"The profile is in {path}"]))
        if copy:
            study.write_profile(next(iter(profiles.values())), copy)
            say(f"A copy{' of the first' * (len(profiles) > 1)} is in {copy}")
        say(f"Calibrated in {time.perf_counter() - started:.3g} s")

    context.once(keep)


def _file_of(output: str, overwrite: bool) -> Path:
    if not output:
        raise InputError("--output is empty: is a shell variable unset?")
    path = Path(os.path.expanduser(output))
    path = path if path.suffix == ".toml" else path / "profile.toml"
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists: give --overwrite to replace it, or another --output")
    return path


def _digest(profile: "Profile") -> Iterator[str]:
    values = {key.removeprefix("processor."): each for key, each in profile.parameters().items()}
    yield profile.name + (f", {values['cores']} of its cores" if "cores" in values else "")
    yield f"{'':6}{'size':>10}{'read GB/s':>11}{'copy GB/s':>11}{'latency ns':>12}"
    for level in ("l1", "l2", "l3", "dram"):
        if size := values.get(f"{level}.size_bytes"):
            rates = (values[f"{level}.{kind}_bytes_per_s"] for kind in ("read", "copy"))
            yield (
                f"{level.upper():6}{format_bytes(size):>10}"
                + "".join(f"{rate / 1e9:11,.0f}" for rate in rates)
                + f"{values[f'{level}.latency_s'] * 1e9:12.1f}"
            )
    single, double = (
        2e-9 * values.get("cores", 1) * values[f"rates.{kind}_per_s"] for kind in ("fp32", "fp64")
    )
    yield f"{single:,.0f} GFLOP/s in single precision, and {double:,.0f} in double"
    if profile.assumed:
        yield textwrap.fill(f"Assumed, not measured: {', '.join(profile.assumed)}", 100)
