"""What the model knows of a machine: plain numbers, in the units that end their names."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

from hpcsim.devices.device import Target
from hpcsim.errors import InputError


@dataclass(frozen=True)
class GpuLevel:
    """One level of memory. Rates are the whole GPU's; a copy's counts bytes read plus written."""

    size_bytes: int
    """L1: one multiprocessor's, shared memory included."""
    read_bytes_per_s: float
    write_bytes_per_s: float
    copy_bytes_per_s: float
    latency_s: float


@dataclass(frozen=True)
class GpuRates:
    """Instructions a second, summed over all threads. A fused multiply-add is one."""

    fp32_per_s: float
    fp64_per_s: float
    integer_per_s: float
    special_per_s: float
    """The hardware's reciprocal, root, exponential, logarithm and sine."""
    atomic_per_s: float
    """Additions to consecutive words in L2."""
    scattered_atomic_per_s: float
    contended_atomic_per_s: float
    """Additions to one word."""


@dataclass(frozen=True)
class Power:
    """A launch takes `busy_watts` for its time, plus the joules of its bytes and instructions."""

    idle_watts: float
    busy_watts: float
    limit_watts: float
    dram_joules_per_byte: float
    """Beyond what the byte costs in L2."""
    l2_joules_per_byte: float
    l1_joules_per_byte: float
    fp32_joules: float
    fp64_joules: float


@dataclass(frozen=True)
class GpuProfile:
    capability: str
    multiprocessors: int
    clock_hz: float
    """Under load."""
    registers_per_multiprocessor: int
    threads_per_multiprocessor: int
    blocks_per_multiprocessor: int
    shared_bytes_per_multiprocessor: int
    shared_bytes_per_block: int
    """The most that a kernel can ask for."""
    shared_bytes_per_s: float
    shared_latency_s: float
    blocks_per_s: float
    """The rate at which empty blocks start and end."""
    launch_s: float
    """The host's time for one launch from Python, without a kernel's checks of its arguments."""
    graph_launch_s: float
    """One empty launch within a CUDA graph."""
    l1: GpuLevel
    l2: GpuLevel
    dram: GpuLevel
    rates: GpuRates
    power: Power
    python_s: float = 15e-6
    """Python's whole time for one launch of a recorded step, where no CUDA graph holds it."""


@dataclass(frozen=True)
class CpuLevel:
    """One level of memory. A copy's rate counts bytes read plus written, by ordinary stores."""

    size_bytes: int
    """Of one cache."""
    shared_by_cores: int
    core_read_bytes_per_s: float
    """One core's, while the others are idle."""
    core_copy_bytes_per_s: float
    read_bytes_per_s: float
    """The sum of all `CpuProfile.cores`, at once."""
    copy_bytes_per_s: float
    latency_s: float


@dataclass(frozen=True)
class CpuRates:
    """Vector lanes a second on one core, while all are busy. A fused multiply-add is one."""

    fp32_per_s: float
    fp64_per_s: float
    integer_per_s: float
    fp32_division_per_s: float
    fp64_division_per_s: float
    gather_per_s: float
    """Of 4-byte items in L1."""


@dataclass(frozen=True)
class CpuKernels:
    """One core's times in compiled kernels, for one item that is in L1 unless a name says not."""

    launch_s: float
    """Python's part of one launch in a recorded step."""
    argument_s: float
    """What each field adds to that."""
    gather_s: float
    scatter_s: float
    update_s: float
    """An atomic addition by a lone thread, which needs no lock."""
    locked_update_s: float
    shared_update_s: float
    """One to a line that another core has just updated."""
    library_call_s: float
    """The mean of `atan` and `pow`."""
    l3_line_s: float
    """An item gathered from a line in L3, with as many in flight as the core allows."""
    dram_line_s: float
    l3_usable_share: float
    """Data of this share of L3's size stream at a speed halfway between its own and DRAM's."""


@dataclass(frozen=True)
class CpuProfile:
    cores: int
    """Of a host, as many as were measured together. A hardware thread counts as a core."""
    threads: int
    """Of a rank."""
    vector_bytes: int
    avx512: bool
    clock_hz: float
    core_fp32_per_s: float
    """As in `rates`, while the other cores are idle."""
    launch_s: float
    """One call of compiled code from Python, without a kernel's checks of its arguments."""
    team_s: float
    """What waking the team and waiting for it adds to a launch."""
    l1: CpuLevel
    l2: CpuLevel
    l3: CpuLevel
    dram: CpuLevel
    rates: CpuRates
    kernels: CpuKernels


@dataclass(frozen=True)
class Link:
    """A message takes `latency_s + bytes / bytes_per_s`, one way."""

    latency_s: float
    bytes_per_s: float


@dataclass(frozen=True)
class Exchange:
    """What one exchange of a tiny halo adds to a step, packing included, by transport."""

    staged_s: float
    """On CPUs, plain MPI."""
    nccl_s: float | None = None
    cuda_mpi_s: float | None = None
    staged_in_turn_s: float | None = None
    """Without overlap."""
    own_bytes_per_s: float = 12e9
    """Of MPI from a rank to itself."""
    crowded_s: float | None = None
    """On CPUs, between all the ranks of a host."""
    lockstep: float | None = None
    """On CPUs: the time of work that they all do between exchanges, over a lone core's best."""


@dataclass(frozen=True)
class Network:
    devices_per_host: int
    """GPUs, or 1 for CPUs."""
    within_host: Link
    """MPI, from host memory."""
    between_hosts: Link
    exchange: Exchange
    host_device: Link | None = None
    between_gpus: Link | None = None
    """Of one host, directly."""


@dataclass(frozen=True)
class Profile:
    name: str
    processor: GpuProfile | CpuProfile
    network: Network
    assumed: tuple[str, ...] = ()
    """The parameters, or whole tables of them, that were not measured."""

    @property
    def target(self) -> Target:
        if isinstance(self.processor, GpuProfile):
            return Target("gpu")
        return Target("cpu", self.processor.vector_bytes, self.processor.avx512)

    def parameters(self) -> dict[str, float]:
        """Every number, by a name such as "processor.dram.read_bytes_per_s"."""
        return dict(_numbers(self, ""))

    def scaled(self, name: str, factor: float) -> "Profile":
        """With one parameter multiplied. Counts and sizes stay whole, and at least 1."""
        value = self.parameters().get(name)
        if value is None:
            raise InputError(f"the profile {self.name} has no parameter {name}")
        new = max(1, round(value * factor)) if isinstance(value, int) else value * factor
        return self.with_values({name: new})

    def with_values(self, values: dict[str, Any]) -> "Profile":
        """With what these dotted names stand for replaced."""
        profile = self
        for name, value in values.items():
            profile = _replaced(profile, name.split("."), value)
        return profile


def _numbers(table: Any, prefix: str) -> Iterator[tuple[str, float]]:
    for field in fields(table):
        value = getattr(table, field.name)
        if is_dataclass(value):
            yield from _numbers(value, f"{prefix}{field.name}.")
        elif isinstance(value, int | float) and not isinstance(value, bool):
            yield prefix + field.name, value


def _replaced(table: Any, path: list[str], value: Any) -> Any:
    first, *rest = path
    new = _replaced(getattr(table, first), rest, value) if rest else value
    return replace(table, **{first: new})
