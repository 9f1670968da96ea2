"""What an app or a researcher's file defines, so that hpcsim can check and run it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hpcsim.errors import InputError
from hpcsim.jobs.command import Command
from hpcsim.jobs.settings import Settings
from hpcsim.jobs.simulation import Simulation
from hpcsim.parallel.context import PRECISIONS, Context
from hpcsim.storage.folder import CHECKPOINT, SUMMARY, is_file_name


@dataclass(frozen=True)
class Estimate:
    """A run's size, found without allocating it."""

    shape: tuple[int, ...] = ()
    """Of its grid, if it has one; or (n,), for n items that the ranks share out."""
    reals_per_point: int = 0
    """Over all its fields and their components."""
    steps: int = 1
    thinnest_block: int = 1
    """The halo, or one more with `ZeroFlux(on_point=True)`."""
    other_reals: Mapping[str, int] = field(default_factory=dict)
    """What else a rank may hold, by the words that a message would use for it."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """Further lines for `check`."""
    size: str = ""
    """In words, for a job with no grid: "20,000 particles"."""
    warnings: Sequence[str] = ()
    """What may spoil the results without stopping the run. The log and the summary repeat them."""

    @property
    def points(self) -> int:
        return math.prod(self.shape) if self.shape else 0


@dataclass(frozen=True)
class Job:
    settings: type[Settings]
    estimate: Callable[[Any], Estimate]
    """Also the place to refuse settings that cannot work, with an `InputError`."""
    setup: Callable[[Any, Context], Simulation]
    files: Sequence[str] | Callable[[Any], Sequence[str]] = ()
    """The names that it will write, so that a clash is found before the run. They may hold the
    wildcards * and ?, and follow from the settings."""
    grow: Callable[[Any, int], Mapping[str, Any]] | None = None
    """For weak scaling: the changes, by dotted key, that give a step so many times the work."""
    extendable: Sequence[str] = ()
    """The dotted keys that a restart may raise, since they only say when the run ends."""
    changeable: Sequence[str] = ()
    """The dotted keys that a restart may change, since they only say where or how fast it runs."""
    reads: Callable[[Any], Iterable[Path]] = lambda settings: ()
    """The files that it reads besides those that its settings name. No run replaces either."""
    command: Callable[[Command], AbstractContextManager[object]] = nullcontext
    """Entered on each rank around a run by flags, which it may change first."""
    flags_help: Mapping[str, str] = field(default_factory=dict)
    """For `--help`: the flags that `command` takes."""
    precisions: Sequence[str] = tuple(PRECISIONS)
    """Those that it can compute in. Another is refused."""

    def __post_init__(self) -> None:
        if not callable(self.files):
            self.files_of(None)

    def files_of(self, settings: Settings | None) -> Sequence[str]:
        names = self.files(settings) if callable(self.files) else self.files
        if isinstance(names, str) or not all(map(is_file_name, names)) or CHECKPOINT in names:
            raise InputError(
                f"a job's files are a list of names with no folder, other than {SUMMARY} and "
                f"{CHECKPOINT}, not {names!r:.200}"
            )
        return names


@dataclass(frozen=True)
class App:
    """What an entry point of the group `hpcsim.apps` names."""

    description: str
    jobs: Mapping[str, str]
    """Each job's name, and where it is defined, as "package.module:name"."""
    examples: Path | None = None
    """A folder of case files."""
