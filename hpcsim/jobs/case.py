"""Read a case: a TOML file or an example, with changes from the command line."""

import copy
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcsim.errors import InputError, KernelError
from hpcsim.jobs.discovery import example_files, find_job, suggestion
from hpcsim.jobs.job import Job, Settings
from hpcsim.jobs.schema import validate

MOST_CASE_BYTES = 4 << 20


@dataclass(frozen=True)
class Case:
    origin: str
    """The file or example that messages name."""
    name: str
    """Of its default output folder."""
    job_name: str
    job_label: str
    job: Job
    settings: Settings


@contextmanager
def blaming(origin: str) -> Iterator[None]:
    """Name the case in any complaint about input. A kernel's names its own file."""
    try:
        yield
    except InputError as error:
        if isinstance(error, KernelError) or not origin:
            raise
        raise InputError(f"{origin}: {error}") from None


def load_case(
    source: str | os.PathLike[str] | Mapping[str, Any], changes: Iterable[tuple[str, Any]] = ()
) -> Case:
    """`source` is a file, an example's name, or a case's tables. A change's key is dotted."""
    path = None if isinstance(source, Mapping) else _locate(os.fspath(source))
    origin = "" if isinstance(source, Mapping) else os.fspath(source)
    with blaming(origin):
        tables = _read(path) if path else copy.deepcopy(dict(source))  # type: ignore[arg-type]
        for key, value in changes:
            _change(tables, key, value)
        job_name = tables.pop("job", None)
        if not isinstance(job_name, str):
            raise InputError(
                'it must begin with its job, before any [table]: job = "cardiac.tissue", or '
                'job = "solver.py:name"'
            )
        job, label = find_job(job_name, path.parent if path else Path())
        name = path.stem if path else job_name.rpartition(":")[2]
        return Case(origin, name, job_name, label, job, validate(job.settings, tables))


def parse_value(text: str) -> Any:
    """A TOML value. A bare word is text, since the shell has eaten its quotes."""
    try:
        (value,) = tomllib.loads(f"value = {text}").values()
    except (ValueError, RecursionError):
        if text.lstrip().startswith(("[", "{", '"', "'")):
            raise InputError(
                f"{text} is not a TOML value (does the shell need it in quotes?)"
            ) from None
        return text.strip()
    return value


def _locate(name: str) -> Path:
    if Path(name).exists() and not Path(name).is_dir():
        return Path(name)
    examples = {path.stem: path for path in example_files().values() if path.suffix == ".toml"}
    if name in examples:
        return examples[name]
    problem = (
        "is a folder, not a case file"
        if Path(name).is_dir()
        else "is neither a file nor an example"
    )
    nearby = [str(path) for path in Path(name).parent.glob("*.toml")][:20]
    raise InputError(f"{name} {problem}: {suggestion(name, [*nearby, *examples])}")


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_CASE_BYTES + 1)
        if len(content) > MOST_CASE_BYTES:
            raise InputError(f"a case file holds at most {MOST_CASE_BYTES >> 20} MiB")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"it is not valid TOML: {error}") from None


def _change(tables: dict[str, Any], key: str, value: Any) -> None:
    try:
        nested: Any = tomllib.loads(f"{key} = 0")
    except (ValueError, RecursionError):
        raise InputError(f"{key} is not a key such as time.end_ms") from None
    while True:
        name, nested = next(iter(nested.items()))
        if nested == 0:
            tables[name] = value
            return
        if not isinstance(tables.get(name), dict):
            tables[name] = {}
        tables = tables[name]
