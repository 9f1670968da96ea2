"""Decide what `--restart` goes on from, and give a job's set-up the choices that it made before."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcsim.errors import Error, InputError
from hpcsim.jobs.inputs import by_contents
from hpcsim.jobs.job import Job
from hpcsim.storage.checkpoint import Stored, open_checkpoint
from hpcsim.storage.folder import CHECKPOINT, RunFolder

IDENTITY = ("job", "precision", "settings", "inputs")
"""The entries of `identity_of`."""

_chosen: ContextVar[tuple[Mapping[str, Any], dict[str, Any]]] = ContextVar("chosen")


def remember(name: str, choose: Callable[[], Any]) -> Any:
    """In a job's set-up: what `choose` gives, or after a restart what it gave the first time.

    For a value that is fitted, drawn or computed on the device, and so may not come out the same
    again. It is numbers, text, or lists and dictionaries of them, and the same on every rank.
    """
    earlier, chosen = _chosen.get(({}, {}))
    if name in chosen:
        raise Error(f"the job remembers two values as {name!r}: give each its own name")
    value = earlier[name] if name in earlier else choose()
    try:
        text = json.dumps(value, default=lambda each: each.tolist())
    except (AttributeError, TypeError):
        raise Error(f"{name} cannot be remembered, since JSON cannot hold {value!r:.60}") from None
    chosen[name] = json.loads(text)
    return json.loads(text)


@contextmanager
def remembering(earlier: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Gives what `remember` is asked for within."""
    chosen: dict[str, Any] = {}
    token = _chosen.set((earlier, chosen))
    try:
        yield chosen
    finally:
        _chosen.reset(token)


def find_restart(
    folder: RunFolder, opening: Mapping[str, Any], job: Job
) -> tuple[dict[str, Any] | None, Stored | None]:
    """The summary of the folder's finished run, or its checkpoint, or neither: then it starts."""
    earlier = folder.earlier
    if earlier.get("status") == "finished":
        refuse_another_run(folder.path, earlier, opening, job)
        return earlier, None
    if folder.holds(CHECKPOINT):
        stored = open_checkpoint(folder.path / CHECKPOINT)
        _refuse_another(stored.path, stored.notes, opening, job)
        return None, stored
    if earlier:
        refuse_another_run(folder.path, earlier, opening, job)
        if earlier.get("step"):
            raise InputError(
                f"{folder.path / CHECKPOINT} is missing, though the run had stored step "
                f"{earlier['step']}: put it back, or start again with --overwrite"
            )
    return None, None


def refuse_another_run(
    path: Path, earlier: Mapping[str, Any], now: Mapping[str, Any], job: Job
) -> None:
    """`earlier` is the summary in the folder `path`."""
    if earlier["status"] == "finished":
        advice = "A finished run keeps no checkpoint and is never changed: "
        _refuse_another(
            f"the finished run in {path}", earlier, now, replace(job, extendable=()), advice
        )
    else:
        _refuse_another(f"the run in {path}", earlier, now, job)


def _refuse_another(
    what: str | Path,
    earlier: Mapping[str, Any],
    now: Mapping[str, Any],
    job: Job,
    advice: str = "Restart with the same case, ",
) -> None:
    if found := difference(earlier, now, job):
        key, there, here = found
        raise InputError(
            f"{what} is of another case: {key} is {there} there and {here} here"
            + ", and may only grow" * (key in job.extendable)
            + f". {advice}choose another --output, or replace the run with --overwrite"
        )


def difference(
    earlier: Mapping[str, Any], now: Mapping[str, Any], job: Job
) -> tuple[str, str, str] | None:
    """The first thing that makes one identity another run's, with its two values as text."""
    pairs = [(f"the {key}", earlier[key], now[key]) for key in ("job", "precision")]
    settings = (by_contents(each["settings"], each.get("inputs", {})) for each in (earlier, now))
    for key, there, here in (*pairs, *_leaves("", *settings)):
        numbers = all(isinstance(each, int | float) for each in (there, here))
        allowed = key in job.changeable or (key in job.extendable and numbers and here > there)
        if there != here and not allowed:
            there, here = (json.dumps(each, ensure_ascii=False)[:200] for each in (there, here))
            return key, there, here
    return None


def _leaves(key: str, there: Any, here: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(there, dict) and isinstance(here, dict):
        for name in there | here:
            yield from _leaves(f"{key}.{name}" if key else name, there.get(name), here.get(name))
    else:
        yield key, there, here
