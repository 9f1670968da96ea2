"""What the caller asks of a run, beside its case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hpcsim.errors import InputError


@dataclass(frozen=True)
class Request:
    started: float
    """By `perf_counter`. The set-up and the time limit count from here."""
    overwrite: bool = False
    restart: bool = False
    time_limit: float | None = None
    checkpoint_every: float | None = None
    trace: bool = False
    quiet: bool = False
    remarks: Sequence[str] = ()
    """Lines to print as the run starts."""
    grounds: Mapping[str, Any] = field(default_factory=dict)
    """For a stage of a pipeline: entries of its summary that say what it builds on."""

    def __post_init__(self) -> None:
        if self.restart and self.overwrite:
            raise InputError(
                "--restart goes on with an earlier run and --overwrite replaces it: choose one"
            )
        times = {"--time-limit": self.time_limit, "--checkpoint-every": self.checkpoint_every}
        for option, seconds in times.items():
            if seconds is not None and not seconds > 0:
                raise InputError(f"{option} must be a positive number of seconds, not {seconds:g}")
