"""Read a pipeline: a case whose stages are jobs that name each other's outputs."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcsim.errors import InputError
from hpcsim.jobs.case import PIPELINE, Case, Text, blaming, case_of, output_folder, read_case
from hpcsim.jobs.discovery import find_job, suggestion
from hpcsim.parallel.context import Context
from hpcsim.storage.folder import REPLACED, SUMMARY
from hpcsim.storage.stamps import file_stamp

MOST_STAGES = 200

_NAME = r"\w[\w-]{0,63}"
_OUTPUT = re.compile(rf"@({_NAME})?/(.*)", re.DOTALL)
_WILDCARDS = {"*", "?"}


@dataclass(frozen=True)
class Stage:
    name: str
    case: Case
    folder: Path
    after: Sequence[str]
    """The earlier stages whose outputs it names."""


@dataclass(frozen=True)
class Pipeline:
    origin: str
    name: str
    folder: Path
    stages: Sequence[Stage]


def load_any(
    source: str | os.PathLike[str] | Mapping[str, Any],
    changes: Iterable[tuple[str, Any]] = (),
    output: str | os.PathLike[str] | None = None,
    context: Context | None = None,
) -> Case | Pipeline:
    """As `load_case`, but a pipeline too. Its stages' outputs will be within `output`."""
    text = read_case(source, changes, context)
    if text.job_name != PIPELINE:
        return case_of(text)
    folder, stages = output_folder(text.name, output), list[Stage]()
    with blaming(text.origin):
        shared, listed = _tables_of(text.tables)
    for name, tables in listed.items():
        stages.append(_stage(text, name, tables, shared, folder, stages, list(listed)))
    known = [key for each in stages for key in type(each.case.settings).model_fields]
    for key in shared.keys() - known:
        with blaming(text.origin):
            raise InputError(f"all.{key} is a key of no stage: {suggestion(key, known)}")
    return Pipeline(text.origin, text.name, folder, stages)


def _tables_of(tables: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    for key in tables.keys() - {"all", "stage"}:
        raise InputError(f"unknown key {key}: a pipeline has tables [stage.NAME], and one [all]")
    shared, listed = tables.get("all", {}), tables.get("stage")
    if not isinstance(shared, dict):
        raise InputError("all must be a table, of the settings that stages share")
    if not (isinstance(listed, dict) and listed):
        raise InputError("a pipeline needs a table [stage.NAME] for each of its jobs")
    if len(listed) > MOST_STAGES:
        raise InputError(f"a pipeline has at most {MOST_STAGES} stages, not {len(listed):,}")
    for name, stage in listed.items():
        if not re.fullmatch(_NAME, name) or name == REPLACED:
            raise InputError(
                f"a stage's name is its folder's: up to 64 letters, digits, _ and -, other than "
                f"{REPLACED}. {name!r:.80} will not do"
            )
        if not (isinstance(stage, dict) and isinstance(stage.get("job"), str)):
            others = [each for each in listed if each != name]
            raise InputError(
                f'[stage.{name}] must be a table with a job, as in job = "cryoem.refine"'
                + f". If it should be another stage, {suggestion(name, others)}" * bool(others)
            )
        if stage["job"] == PIPELINE:
            raise InputError(f"stage {name} cannot be a pipeline itself: list its stages here")
    return shared, listed


def _stage(
    whole: Text,
    name: str,
    tables: Mapping[str, Any],
    shared: Mapping[str, Any],
    root: Path,
    earlier: Sequence[Stage],
    names: Sequence[str],
) -> Stage:
    origin = ": ".join(filter(None, [whole.origin, f"stage {name}"]))
    before, named = {each.name: each for each in earlier}, set()

    def resolved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: resolved(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(resolved, value))
        if not (isinstance(value, str) and (found := _OUTPUT.fullmatch(value))):
            return value
        stage, file = found.groups("")
        if stage:
            _check_output(value, stage, file, before, names)
            named.add(stage)
        return os.path.abspath(f"{root}/{stage}/{file}")

    with blaming(origin):
        keys = find_job(tables["job"], whole.folder)[0].settings.model_fields
        own = resolved({key: shared[key] for key in shared if key in keys} | dict(tables))
    case = case_of(Text(origin, name, whole.folder, own.pop("job"), own))
    # A stage's folder may also be named by its plain path.
    paths = [each.resolve() for each in case.settings.named_paths()]
    for other in names:
        if any(each.is_relative_to((root / other).resolve()) for each in paths):
            with blaming(origin):
                _check_output(f"a file in {root / other}", other, "", before, names)
            named.add(other)
    return Stage(name, case, root / name, sorted(named))


def _check_output(
    text: str, stage: str, file: str, before: Mapping[str, Stage], names: Sequence[str]
) -> None:
    if stage not in names:
        raise InputError(f"{text} names no stage: {suggestion(stage, names)}")
    if stage not in before:
        raise InputError(f"{text} is not written yet: a stage can use only those above it")
    case = before[stage].case
    files = case.job.files_of(case.settings)
    is_plain = file and not {*_WILDCARDS, "/"} & set(file)  # No job lists the files of its items.
    patterns = (each.replace("[", "[[]") for each in (*files, SUMMARY))
    if files and is_plain and not any(fnmatch.fnmatchcase(file, each) for each in patterns):
        raise InputError(f"{text} is not among {stage}'s files: {suggestion(file, files)}")


def absent_inputs(stage: Stage, pipeline: Pipeline) -> Iterator[Path]:
    """The files that its settings name, which no stage writes and which are not there."""
    root, folders = pipeline.folder.resolve(), [each.folder.resolve() for each in pipeline.stages]
    for path in stage.case.settings.named_paths(without=stage.case.job.changeable):
        ours = path.resolve() == root or any(map(path.resolve().is_relative_to, folders))
        if not (ours or _WILDCARDS & set(str(path)) or os.path.exists(path)):
            yield path


def listed_stamps(stage: Stage) -> dict[str, str | None]:
    """Of the files that its job finds through lists and wildcards. None for one that is gone."""
    with suppress(InputError, OSError):  # The list is gone, or the job will say what is wrong.
        paths = map(os.path.abspath, stage.case.job.reads(stage.case.settings))
        return {path: file_stamp(path) for path in paths}
    return {}


def would_find(stage: Stage, path: Path) -> bool:
    """Whether one of its wildcards or folders would give this file, if it were there."""
    named = stage.case.settings.named_paths(without=stage.case.job.changeable)
    patterns = (os.path.abspath(each).replace("[", "[[]") for each in named)
    return any(path.match(each) or path.parent.match(each) for each in patterns)
