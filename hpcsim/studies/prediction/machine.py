"""Choose the profile of the machine that a prediction is for."""

from hpcsim.devices.choice import count_gpus, open_device
from hpcsim.devices.device import Device
from hpcsim.errors import InputError
from hpcsim.parallel.context import DEVICES, TRANSPORTS, setting
from hpcsim.performance.estimates import with_threads
from hpcsim.performance.machines import load_profile, profile_for
from hpcsim.performance.profile import CpuProfile, Profile
from hpcsim.performance.scaling import best_transport
from hpcsim.steps.host import host_context


def choose_machine(
    name: str | None, kind: str, threads: int | None
) -> tuple[Profile, Device | None]:
    """The named profile, or else this machine's with its device, or else the H100's.

    `kind` is "cpu", "gpu" or "auto". `threads` are those of a CPU's rank.
    """
    if name is not None:
        profile = load_profile(name)
        if kind not in ("auto", own := profile.target.kind):
            raise InputError(
                f"the profile {name} is of a {own.upper()}, but the run is to be on the "
                f"{kind.upper()}: change --device or --profile"
            )
        return with_threads(profile, threads) if threads else profile, None
    kind = setting("device", kind, DEVICES)
    on_gpu = kind != "cpu" and count_gpus()[0] > 0
    if kind == "gpu" and not on_gpu:
        return load_profile("h100"), None
    device = open_device("gpu" if on_gpu else "cpu", 0, threads or host_context().threads)
    return profile_for(device), device


def choose_transport(wish: str, profile: Profile) -> str:
    wish = setting("transport", wish, TRANSPORTS)
    if profile.target.kind == "cpu" and wish not in ("auto", "staged"):
        raise InputError(f"the transport {wish} is for GPUs, and this predicts a run on the CPU")
    return best_transport(profile) if wish == "auto" else wish


def full_host(profile: Profile) -> int:
    """The ranks that one of its hosts has room for."""
    if isinstance(cpu := profile.processor, CpuProfile):
        return max(1, cpu.cores // cpu.threads)
    return profile.network.devices_per_host
