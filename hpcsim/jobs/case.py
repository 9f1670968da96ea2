"""Read a case: a TOML file or an example, with changes from the command line."""

import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcsim.errors import InputError, KernelError
from hpcsim.files import read_toml
from hpcsim.jobs.discovery import example_files, find_job, suggestion
from hpcsim.jobs.job import Job
from hpcsim.jobs.schema import validate
from hpcsim.jobs.settings import Settings
from hpcsim.parallel.context import Context

PIPELINE = "pipeline"
"""In place of a job's name, for a case of several stages."""

# As in TOML, but a bare name may hold any letter, since a shell eats the quotes around it.
_NAME = r"""\s*(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^\s."'=][^."=]*)\s*"""
_KEY = re.compile(rf"{_NAME}(?:\.{_NAME})*")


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


@dataclass(frozen=True)
class Text:
    """A case with its changes made, before any job has seen it."""

    origin: str
    name: str
    folder: Path
    """Where its paths start."""
    job_name: str
    tables: Mapping[str, Any]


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
    source: str | os.PathLike[str] | Mapping[str, Any],
    changes: Iterable[tuple[str, Any]] = (),
    context: Context | None = None,
) -> Case:
    """`source` is a file, an example's name, or a case's tables. A change's key is dotted.

    With a `context` this is collective, and rank 0 reads for all: a pipe can be read only once.
    """
    return case_of(read_case(source, changes, context))


def read_case(
    source: str | os.PathLike[str] | Mapping[str, Any],
    changes: Iterable[tuple[str, Any]],
    context: Context | None,
) -> Text:
    if isinstance(source, Mapping):
        origin, path, tables = "", None, _as_tables(source)
    else:
        origin = os.fspath(source)
        path, tables = context.once(open_case, origin) if context else open_case(origin)
    with blaming(origin):
        for key, value in changes:
            _change(tables, key, _as_tables(value))
        job_name = tables.pop("job", PIPELINE if "stage" in tables else None)
        if not isinstance(job_name, str):
            raise InputError(
                'it must begin with its job, before any [table]: job = "cardiac.tissue", or '
                'job = "solver.py:name"'
            )
    name = path.stem if path else job_name.rpartition(":")[2]
    return Text(origin, name, path.parent if path else Path(), job_name, tables)


def case_of(text: Text) -> Case:
    with blaming(text.origin):
        if text.job_name == PIPELINE:
            raise InputError(
                "a pipeline is for run, check and batch: for this command, put one of its stages "
                "in a case of its own"
            )
        job, label = find_job(text.job_name, text.folder)
        with chdir(text.folder):
            settings = validate(job.settings, text.tables)
    return Case(text.origin, text.name, text.job_name, label, job, settings)


def output_folder(name: str, given: str | os.PathLike[str] | None) -> Path:
    return Path("results", name) if given is None else Path(given).expanduser()


def split_change(text: str) -> tuple[str, str | None]:
    """The two sides of KEY=VALUE, where a quoted name in the key may itself hold an =."""
    key = _KEY.match(text)
    if key and text[key.end() :].startswith("="):
        return key.group(), text[key.end() + 1 :]
    return text, None


def parse_value(text: str) -> Any:
    """A TOML value. A bare word is text, since the shell has eaten its quotes."""
    try:
        (value,) = tomllib.loads(f"value = {text}").values()
    except (ValueError, RecursionError):
        if text.lstrip().startswith(("[", "{", '"', "'")):
            raise InputError(
                f'{text} is not a TOML value: write "text" in quotes, 0.5 with its zero, '
                "and the whole in 'quotes' for the shell"
            ) from None
        return text.strip()
    return value


def _as_tables(value: Any) -> Any:
    """A copy that changes can alter, without touching the caller's."""
    if isinstance(value, Mapping):
        return {key: _as_tables(item) for key, item in value.items()}
    return value


def open_case(name: str) -> tuple[Path, dict[str, Any]]:
    path = _locate(name)
    return path, read_toml(path)


def _locate(name: str) -> Path:
    if os.path.exists(name) and not os.path.isdir(name):
        return Path(name)
    examples = {path.stem: path for path in example_files().values() if path.suffix == ".toml"}
    if name in examples:
        return examples[name]
    problem = (
        "is a folder, not a case file"
        if os.path.isdir(name)
        else "is neither a file nor an example"
    )
    nearby = [str(path) for path in Path(name).parent.glob("*.toml")][:20]
    raise InputError(f"{name} {problem}: {suggestion(name, [*nearby, *examples])}")


def _change(tables: dict[str, Any], key: str, value: Any) -> None:
    if not _KEY.fullmatch(key):
        raise InputError(f"{key!r} is not a key such as time.end_ms")
    words = [word.strip() for word in re.findall(_NAME, key)]
    *parents, last = (parse_value(word) if word[0] in "\"'" else word for word in words)
    for name in parents:
        tables = tables.setdefault(name, {})
        if not isinstance(tables, dict):
            raise InputError(f"{key} cannot be set, since {name} is not a table: set all of {name}")
    tables[last] = value
