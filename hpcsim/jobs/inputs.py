"""Know the files that a case names by their contents, so that a run can move with them."""

import functools
import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpcsim.jobs.job import Job
from hpcsim.jobs.settings import Settings


def input_files(job: Job, settings: Settings) -> list[Path]:
    """All that a run reads, and so must not replace."""
    return [*settings.named_paths(), *job.reads(settings)]


def input_digests(settings: Settings) -> dict[str, str]:
    """The SHA-256 of each plain file that a `Path` among the settings names."""
    digests = {}
    for path in settings.named_paths():
        with suppress(OSError):  # The job says what is wrong with a file that it cannot read.
            if path.is_file():
                status = path.stat()
                digests[str(path)] = _digest(path, status.st_size, status.st_ctime_ns)
    return digests


def by_contents(settings: Any, inputs: Mapping[str, str]) -> Any:
    """Settings as a summary holds them, with each input's digest in place of its path."""
    if isinstance(settings, dict):
        return {key: by_contents(value, inputs) for key, value in settings.items()}
    if isinstance(settings, list):
        return [by_contents(value, inputs) for value in settings]
    known = isinstance(settings, str) and settings in inputs
    return f"a file whose SHA-256 is {inputs[settings]}" if known else settings


@functools.lru_cache(maxsize=1024)
def _digest(path: Path, size: int, changed_ns: int) -> str:
    """A sweep reads a file once for all its cases."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
