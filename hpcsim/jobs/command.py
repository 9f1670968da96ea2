"""How a job shapes its command line: other names for its keys, and flags of its own."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Flag:
    """Another flag for a key, as in `diameter_A: Annotated[float, Flag("diameter")]`."""

    name: str


@dataclass
class Command:
    """A command `APP JOB`, which the job's `command` may change before it is read."""

    flags: dict[str, str | None]
    """As they were typed, by name without the dashes. None for a flag with no value."""
    output: str | None
    rank: int
    remarks: list[str] = field(default_factory=list)
    """Lines to print as the run starts."""
    stop_file: Path | None = None
    """Once it exists, the run stops as it does at a signal."""
