"""What a cluster asks of a job, from a site file and flags, and how ranks fill its nodes."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, cast

from pydantic import AfterValidator, Field, model_validator

from hpcsim.errors import InputError
from hpcsim.files import read_toml
from hpcsim.jobs.case import blaming
from hpcsim.jobs.schema import validate
from hpcsim.jobs.settings import Settings

WARNING_SECONDS = 120

MOST_NODES = 100_000
MOST_A_NODE = 4096


def _like(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"it must look like {example}, not {text!r:.60}")
        return text

    return AfterValidator(check)


def _has_words(text: str) -> str:
    if odd := re.search(r"[^\S \t]", text):
        raise ValueError(f"it holds {odd[0]!a}, which a shell does not take for a space")
    if not shlex.split(text):
        raise ValueError("it is empty: is a shell variable unset?")
    return text


_Name = Annotated[str, _like(r"\w[\w.,:@+/-]*", "a name of letters, digits and _ . , : @ + / -")]
_Time = Annotated[str, _like(r"(\d{1,4}-)?\d{1,6}(:\d\d?){0,2}", "90, 1:30:00 or 2-12:00:00")]
_Memory = Annotated[str, _like(r"(?i)\d{1,9}[KMGT]B?|0", "240G, with the unit K, M, G or T")]
_Option = Annotated[str, _like(r"--[a-z][a-z-]*(=.+)?", "--constraint=a100")]
_Variable = Annotated[str, _like(r"(?s)[A-Za-z_]\w*=.*", "NAME=VALUE")]
_Command = Annotated[str, AfterValidator(_has_words)]
_Module = Annotated[_Command, _like(r"(?!\s*(module|ml)\s).*", "cuda/13, with no `module load`")]
_Count = Annotated[int, Field(ge=1, le=MOST_A_NODE)]


class Site(Settings):
    """A site file. Whatever it leaves out is left to Slurm's own defaults."""

    account: _Name | None = None
    """The account to charge."""
    partition: _Name | None = None
    """The partition, or several with commas between."""
    qos: _Name | None = None
    """The quality of service."""
    time: _Time | None = None
    """The limit of one turn in the queue: minutes, H:MM:SS or D-H:MM:SS. batch can predict it."""
    profile: str | None = None
    """For that prediction: h100, or a file that calibrate wrote. Default: this machine, or h100."""
    warning_s: Annotated[int, Field(ge=1, le=65535)] | None = None
    """Seconds left for the checkpoint. Default: 120, or a quarter of a shorter time."""
    memory: _Memory | None = None
    """To ask for on each node, as in 240G. 0 is all of it."""
    cores_per_node: _Count | None = None
    """The cores to use on each node."""
    gpus_per_node: Annotated[int, Field(ge=0, le=MOST_A_NODE)] = 0
    """The GPUs to use on each node."""
    gpu_type: _Name | None = None
    """Slurm's name for them, as in a100."""
    gpu_memory: _Memory | None = None
    """Of one GPU, as in 80G, to check that a case fits."""
    modules: tuple[_Module, ...] = ()
    """What to `module load`, a line each."""
    environment: tuple[_Variable, ...] = ()
    """NAME=VALUE, to export after the modules."""
    sbatch: tuple[_Option, ...] = ()
    """Further options for sbatch, as in --constraint=a100."""
    launcher: _Command = "srun"
    """srun or mpirun, with any options of yours, as in 'srun --mpi=pmix'."""
    python: _Command | None = None
    """The command for Python on the nodes. Default: the one that writes the script."""

    @model_validator(mode="after")
    def _leaves_time_to_run(self) -> Self:
        if self.time_s and self.warning_s and self.warning_s >= self.time_s:
            raise ValueError(
                f"warning_s is {self.warning_s}, which leaves nothing of the time {self.time}"
            )
        return self

    @property
    def notice_s(self) -> int:
        """How long before the end of its time a job is warned."""
        return self.warning_s or min(WARNING_SECONDS, self.time_s // 4) or WARNING_SECONDS

    @property
    def time_s(self) -> int:
        """0 if there is no limit, or it is the partition's."""
        days, dash, clock = (self.time or "0").rpartition("-")
        parts = list(map(int, clock.split(":")))
        units = (3600, 60, 1) if dash or len(parts) == 3 else (60, 1)
        seconds = 86400 * int(days or 0) + sum(part * unit for part, unit in zip(parts, units))
        return -(-seconds // 60) * 60  # Slurm counts whole minutes.


def memory_bytes(text: str | None) -> int:
    """0 if it is not known. Slurm's units are powers of 1024."""
    found = re.match(r"(\d+)([KMGT])", (text or "").upper())
    return int(found[1]) * 1024 ** " KMGT".index(found[2]) if found else 0


def load_site(file: str | None, changes: Mapping[str, Any]) -> Site:
    """`changes` replace the file's values, except that their lists are added to its own."""
    site = Site()
    if file is not None:
        tables = read_toml(Path(file).expanduser())
        with blaming(f"the site file {file}"):
            site = cast(Site, validate(Site, tables))
    merged = site.model_dump()
    for key, value in changes.items():
        merged[key] = (*merged[key], *value) if isinstance(value, tuple) else value
    return cast(Site, validate(Site, merged))


@dataclass(frozen=True)
class Placement:
    nodes: int
    ranks_per_node: int
    threads: int | None
    """None takes whole nodes, and divides their cores among the ranks."""
    device: str
    """Either cpu or gpu."""

    @property
    def ranks(self) -> int:
        return self.nodes * self.ranks_per_node


def place(
    site: Site,
    nodes: int,
    ranks_per_node: int | None,
    threads: int | None,
    device: str,
    transport: str = "auto",
) -> Placement:
    """Fill in what is None or "auto": one rank a GPU if the site has GPUs, else one a core."""
    cores, gpus = site.cores_per_node, site.gpus_per_node
    if device == "gpu" or (device == "auto" and gpus):
        device, ranks_per_node = "gpu", ranks_per_node or gpus or 1
        if gpus and ranks_per_node > gpus:
            raise InputError(
                f"{ranks_per_node} ranks a node would share its {gpus} GPU{'s' * (gpus > 1)}: "
                "use one rank a GPU, and more nodes"
            )
        # One core drives the GPU, and one writes the output.
        threads = threads or (max(1, cores // (gpus or ranks_per_node)) if cores else 2)
    else:
        if transport not in ("auto", "staged"):
            raise InputError(
                f"the transport {transport} is for GPUs, and this job asks for none: give "
                "--gpus-per-node, or leave out --transport"
            )
        device = "cpu"
        ranks_per_node = ranks_per_node or max(1, (cores or 1) // (threads or 1))
        threads = threads or (max(1, cores // ranks_per_node) if cores else None)
    if cores and (needed := ranks_per_node * (threads or 1)) > cores:
        raise InputError(
            f"{ranks_per_node} x {threads} ranks and threads need {needed} cores, and a node has "
            f"{cores}: use fewer, on more nodes"
        )
    return Placement(nodes, ranks_per_node, threads, device)
