"""What an app or a researcher's file defines, so that hpcsim can check and run it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pydantic

from hpcsim.jobs.output import Output
from hpcsim.parallel.context import Context
from hpcsim.parallel.field import Field
from hpcsim.steps.step import Step
from hpcsim.steps.values import Counter


class Settings(pydantic.BaseModel):
    """A table of a case file. The docstring under a key is its help."""

    model_config = pydantic.ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )


@dataclass(frozen=True)
class Estimate:
    """A run's size, found without allocating it."""

    shape: tuple[int, ...]
    """Of its grid."""
    reals_per_point: int
    """Over all its fields and their components."""
    steps: int
    thinnest_block: int = 1
    """The halo, or one more with `ZeroFlux(on_point=True)`."""
    other_reals: Mapping[str, int] = field(default_factory=dict)
    """What else a rank may hold, by the words that a message would use for it."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """Further lines for `check`."""


@dataclass(frozen=True)
class Simulation:
    """A run that is set up. Its functions are called on every rank."""

    state: Mapping[str, Field]
    """A NaN or an infinity that a kernel writes to one of these stops the run."""
    clock: Counter
    """The steps taken so far."""
    advance: Callable[[int], None]
    """Take this many steps."""
    results: Callable[[Output], Mapping[str, Any]]
    """Write the files. What rank 0 returns goes into `summary.json`."""
    steps: Sequence[Step] = ()
    """The recorded steps that `advance` repeats. They are compiled before the timing starts."""
    time_step: float = 1
    time_unit: str = ""
    length_unit: str = ""
    component_names: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    settings: type[Settings]
    estimate: Callable[[Any], Estimate]
    """Also the place to refuse settings that cannot work, with an `InputError`."""
    setup: Callable[[Any, Context], Simulation]
    files: Sequence[str] = ()
    """The names that `results` may write, so that a clash is found before the run."""


@dataclass(frozen=True)
class App:
    """What an entry point of the group `hpcsim.apps` names."""

    description: str
    jobs: Mapping[str, str]
    """Each job's name, and where it is defined, as "package.module:name"."""
    examples: Path | None = None
    """A folder of case files."""
