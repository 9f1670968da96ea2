"""Calibrate each kind of hardware that a context's ranks have, and install the profiles."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from hpcsim.errors import InputError
from hpcsim.parallel.context import Context
from hpcsim.performance import machines
from hpcsim.performance.profile import CpuProfile, Profile
from hpcsim.performance.profile_file import profile_text, read_profile
from hpcsim.storage.drafts import publish, sync
from hpcsim.studies.calibration.bench import Measured
from hpcsim.studies.calibration.cpu import measure_core, measure_host
from hpcsim.studies.calibration.cpu_kernels import measure_kernels
from hpcsim.studies.calibration.gpu import measure_gpu
from hpcsim.studies.calibration.network import (
    group_of,
    measure_exchanges,
    measure_links,
    measure_lockstep,
)

# What the driver or the operating system tells needs no measurement.
_TOLD = (
    *("multiprocessors", "_per_multiprocessor", "_per_block"),
    *("vector_bytes", "size_bytes", "shared_by_cores"),
)

_PREVIOUS = ".previous.toml"


def calibrate(context: Context, trials: int, report: Callable[[str], None]) -> dict[Path, Profile]:
    """Collective. Each profile by the place where `profile_for` will find it, rank 0's first."""
    paths = context.allgather(machines.calibrated_path(context.device))
    leaders = [paths.index(path) for path in dict.fromkeys(paths)]
    if context.size > 1:
        report("MPI")
    measured = measure_links(context, trials)
    profile = _starting_point(context)
    for leader in leaders:
        host = [rank for rank, name in enumerate(context.hosts) if name == context.hosts[leader]]
        report(f"{context.allgather(profile.name)[leader]}, on {context.hosts[leader]}")
        if isinstance(profile.processor, CpuProfile):
            with group_of(context, host) as group:
                measured |= measure_host(group, profile.processor, trials) if group else {}
                measured |= measure_lockstep(group, trials) if group else {}
        with group_of(context, [leader]) as alone:
            measured |= _measure_alone(alone, profile, trials) if alone else {}
    devices = set(context.allgather((context.host, context.device.identity)))
    # A job within one host may have been given only some of its GPUs.
    if len(set(context.hosts)) > 1 or isinstance(profile.processor, CpuProfile):
        measured["network.devices_per_host"] = sum(host == context.host for host, _ in devices)
    profiles = context.allgather(with_measured(profile, measured))
    return {paths[leader]: profiles[leader] for leader in leaders}


def _starting_point(context: Context) -> Profile:
    """An estimate. An earlier calibration may have had the ranks to measure more of the network."""
    fresh = machines.estimated(context.device).with_values({"assumed": ("processor", "network")})
    try:
        earlier = machines.calibrated(context.device)
    except InputError:
        # It would stop the kernels that are timed here, as it stops all others.
        path, earlier = machines.calibrated_path(context.device), None
        with suppress(FileNotFoundError):
            path.replace(path.with_suffix(_PREVIOUS))
    if not earlier:
        return fresh
    kept = (name for name in earlier.assumed if name.startswith("network"))
    return fresh.with_values({"network": earlier.network, "assumed": ("processor", *kept)})


def _measure_alone(context: Context, profile: Profile, trials: int) -> Measured:
    if isinstance(profile.processor, CpuProfile):
        measured = measure_core(context, profile.processor, trials)
        measured |= measure_kernels(context, profile.processor, trials)
    else:
        measured = measure_gpu(context, trials)
    return measured | measure_exchanges(context, trials)


def with_measured(profile: Profile, measured: Measured) -> Profile:
    """What was assumed stays so unless it has been measured. Whole tables are named as such."""
    profile = profile.with_values(measured)
    names = list(profile.parameters())
    assumed = {
        name
        for name in names
        if any(each in profile.assumed for each in _tables_down_to(name))
        and name not in measured
        and not name.endswith(_TOLD)
    }
    known = {each for name in names if name not in assumed for each in _tables_down_to(name)}
    widest = (next(t for t in _tables_down_to(n) if t not in known) for n in names if n in assumed)
    return profile.with_values({"assumed": tuple(dict.fromkeys(widest))})


def _tables_down_to(name: str) -> Iterator[str]:
    parts = name.split(".")
    return (".".join(parts[: n + 1]) for n in range(len(parts)))


def check_writable(path: Path) -> None:
    """Before the measuring, so that none of it is lost."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        (draft := _draft_of(path)).touch()
        draft.unlink()
    except OSError as error:
        raise InputError(f"cannot write in {path.parent}: {error.strerror}") from None
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder")


def write_profile(profile: Profile, path: Path) -> None:
    """By rename, so that runs and other calibrations meanwhile see one whole profile or another."""
    draft = _draft_of(path)
    try:
        draft.write_text(profile_text(profile), "utf-8")
        read_profile(draft)  # An absurd measurement must not stop every later run.
        sync(draft)
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def install_profile(profile: Profile, path: Path) -> None:
    """The one before is kept beside it, since it may have been edited."""
    with suppress(FileNotFoundError):
        shutil.copyfile(path, path.with_suffix(_PREVIOUS))
    write_profile(profile, path)
    machines.profile_for.cache_clear()


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.draft")
