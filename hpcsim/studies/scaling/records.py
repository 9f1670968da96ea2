"""What a scaling study stores: its plan, and one measurement for each of its runs."""

import json
import statistics
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, PositiveInt

from hpcsim.errors import InputError
from hpcsim.jobs.case import Case
from hpcsim.storage.drafts import replacing
from hpcsim.studies.base import Base

FORMAT = 1
PLAN = "study.json"

_Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Record(pydantic.BaseModel):
    """A JSON file that appears whole or not at all."""

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True)

    format: int = FORMAT

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            # TOML's dates become text, as they do on their way to a job's settings.
            print(json.dumps(self.model_dump(), indent=2, default=str), file=file)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
            if (found := content["format"]) == FORMAT:
                return cls.model_validate(content)
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, RecursionError):
            raise InputError(f"{path} is damaged, or is not from hpcsim scale") from None
        raise InputError(f"{path} has format {found!r:.20}, and this hpcsim reads {FORMAT}")


class Trial(pydantic.BaseModel):
    """One run of a study."""

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True)

    ranks: PositiveInt
    threads: PositiveInt | None
    """None shares out the cores of whole nodes."""
    nodes: PositiveInt | None = None
    """None takes as few as hold the ranks."""
    growth: PositiveInt = 1

    @property
    def name(self) -> str:
        return f"ranks{self.ranks}" + (f"-threads{self.threads}" if self.threads else "")

    @property
    def file(self) -> str:
        return f"{self.name}.json"


class Study(Record):
    """It holds the case's tables, so that editing the case cannot change jobs in the queue."""

    id: str
    origin: str
    """The case as it was typed, for messages."""
    path: str
    """Where it was, since its own paths start from there."""
    tables: dict[str, Any]
    changes: list[tuple[str, Any]]
    device: str
    precision: str
    transport: str
    weak: bool
    steps: PositiveInt | None
    """In each timing. None leaves each run to find its own number."""
    trials: list[Trial] = Field(min_length=1)

    @property
    def name(self) -> str:
        return Path(self.path).stem

    def case(self, growth: int = 1) -> Case:
        base = Base(Path(self.path), self.tables, self.changes)
        return base.case(self.origin, self.weak, growth)


class Timing(pydantic.BaseModel):
    """The machine and the work are those that the run really had."""

    model_config = pydantic.ConfigDict(frozen=True, defer_build=True)

    nodes: PositiveInt
    threads: PositiveInt
    gpus: int
    """0 on CPUs."""
    device_name: str
    oversubscribed: bool
    points: PositiveInt
    """For a job with no grid, how many times the work of the case as it was given."""
    size: str | None = None
    """In words, for a job with no grid."""
    case_steps: PositiveInt
    steps: PositiveInt
    seconds: list[_Seconds] = Field(min_length=1)
    """Of each timing of `steps` steps, on the slowest rank."""
    no_overlap_seconds: list[_Seconds]
    """Empty on one rank or with no grid, where no halo is exchanged."""
    predicted_step_seconds: _Seconds | None = None
    """By the profile of the machine that it ran on. None for a job that cannot be predicted."""

    @property
    def step_seconds(self) -> float:
        return statistics.median(self.seconds) / self.steps

    @property
    def no_overlap_step_seconds(self) -> float:
        return statistics.median(self.no_overlap_seconds or self.seconds) / self.steps


class Measurement(Record):
    study: str
    """The `id` of the study that it belongs to."""
    status: Literal["timed", "does not fit", "refused", "failed", "unfinished", "missing"]
    reason: str = ""
    timing: Timing | None = None
