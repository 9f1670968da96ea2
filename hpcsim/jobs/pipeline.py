"""Run a pipeline's stages in turn, and on a restart only those that are out of date."""

import gc
import hashlib
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcsim.errors import InputError, Stopped
from hpcsim.jobs import signals
from hpcsim.jobs.case import PIPELINE, blaming
from hpcsim.jobs.progress import say, some_of
from hpcsim.jobs.request import Request
from hpcsim.jobs.restart import difference
from hpcsim.jobs.run import run_case
from hpcsim.jobs.sizing import check_precision, size_up
from hpcsim.jobs.stages import Pipeline, Stage, absent_inputs, listed_stamps, would_find
from hpcsim.jobs.summary import identity_of, machine_of, noting_failure, plain, skipped_remark
from hpcsim.parallel.context import Context
from hpcsim.storage.folder import REPLACED, SUMMARY, RunFolder, read_summary
from hpcsim.storage.journal import JOURNAL

_PHASES = ("setup", "solve", "output", "total")
_Stamps = Mapping[str, str | None]


def check_pipeline(pipeline: Pipeline, precision: str) -> None:
    """Refuse now what a late stage would refuse after hours, as far as that can be known."""
    earlier = read_summary(pipeline.folder)
    if earlier and earlier["job"] != PIPELINE:
        raise InputError(
            f"{pipeline.folder} holds a run of {earlier['job']}, not a pipeline: choose another "
            "--output"
        )
    for stage in pipeline.stages:
        with blaming(stage.case.origin):
            check_precision(stage.case, precision)
            known = read_summary(stage.folder).get("inputs", {})
            for path in absent_inputs(stage, pipeline):
                if str(path) not in known:
                    raise InputError(f"{path} is missing")


def first_stages(pipeline: Pipeline) -> list[Stage]:
    """Those that have yet to run and need no other's outputs, so that they can be sized now."""
    return [each for each in pipeline.stages if not (each.after or read_summary(each.folder))]


def has_finished(stage: Stage, pipeline: Pipeline, precision: str) -> bool:
    """Whether a restart would skip this stage, which names no other."""
    return _standing(stage, _grounds(stage, pipeline), precision)[0]


def run_pipeline(pipeline: Pipeline, context: Context, request: Request) -> dict[str, Any]:
    """Collective. Gives every rank the contents of the pipeline's own `summary.json`."""
    speaks = context.rank == 0 and not request.quiet
    context.once(check_pipeline, pipeline, context.precision)
    for index in context.once(lambda: [*map(pipeline.stages.index, first_stages(pipeline))]):
        size_up(pipeline.stages[index].case, context)
    ledger = _Ledger(pipeline, request, machine_of(context) | {"precision": context.precision})
    context.once(ledger.open)
    with (
        closing(ledger.folder) if context.rank == 0 else nullcontext(),
        noting_failure(ledger.folder) if context.rank == 0 else nullcontext(),
    ):
        for number, stage in enumerate(pipeline.stages, 1):
            grounds = context.once(_grounds, stage, pipeline)
            done, why = False, ""
            if request.restart:
                done, why = context.once(_standing, stage, grounds, context.precision)
            if speaks:
                remark = " has finished already" if done else f": {why}" * bool(why)
                say(f"Stage {number} of {len(pipeline.stages)}, {stage.name}{remark}")
            if why:
                context.once(_refuse_losses, stage, pipeline, grounds)
            if not done:
                _run_stage(stage, ledger, context, replace(request, grounds=grounds), bool(why))
            context.once(ledger.note, stage)
        summary = context.once(ledger.finish)
    if speaks:
        seconds = summary["seconds"]["total"]
        say(
            f"All stages have finished, in {seconds:.3g} s. Results are in {pipeline.folder}"
            + ledger.skipped_remarks()
        )
    return summary


def _run_stage(
    stage: Stage, ledger: "_Ledger", context: Context, request: Request, outdated: bool
) -> None:
    gc.collect()  # The last stage's arrays may be in cycles, and this one needs their memory.
    now, limit = time.perf_counter(), request.time_limit
    left = None if limit is None else request.started + limit - now
    reason = signals.requested() or ("the time limit" if left is not None and left <= 0 else None)
    if outdated:  # A stage that cannot run leaves the earlier results where they are.
        size_up(stage.case, context)
    context.once(ledger.start, stage)
    try:
        for each in filter(None, context.allgather(reason)):
            raise Stopped(f"stopped by {each} before stage {stage.name}: go on with --restart")
        if outdated:
            context.once(ledger.set_aside, stage)
        run_case(stage.case, context, stage.folder, replace(request, started=now, time_limit=left))
    except Stopped:
        context.once(ledger.stop, stage)
        raise


def _grounds(stage: Stage, pipeline: Pipeline) -> dict[str, Any]:
    """A finished run's summary never changes, and another run's is never the same.

    The files that a stage names would not do: a list of images can outlive the images.
    """
    summaries = {name: pipeline.folder / name / SUMMARY for name in stage.after}
    after = {name: hashlib.sha256(p.read_bytes()).hexdigest() for name, p in summaries.items()}
    return {"after": after, "listed": listed_stamps(stage)}


def _unmatched(files: _Stamps, others: _Stamps) -> Iterator[str]:
    """Those with no like among `others`. By names and stamps alone, so that files may move."""
    known = Counter((os.path.basename(path), stamp) for path, stamp in others.items())
    # Those that are where they were come first, so that a namesake is not blamed.
    for path, stamp in sorted(files.items(), key=lambda each: others.get(each[0]) != each[1]):
        known[key := (os.path.basename(path), stamp)] -= 1
        if stamp and known[key] < 0:
            yield path


def _refuse_losses(stage: Stage, pipeline: Pipeline, grounds: dict[str, Any]) -> None:
    """Before it runs again: the files that it had, and still asks for, must not drop out."""
    earlier, now = read_summary(stage.folder), grounds["listed"]
    before = earlier.get("after", {})
    remade = [
        os.path.abspath(pipeline.folder / name)
        for name, version in grounds["after"].items()
        if before.get(name) != version
    ]
    lost = [
        path
        for path in _unmatched(earlier.get("listed", {}), now)
        if not (os.path.exists(path) or any(map(Path(path).is_relative_to, remade)))
        and (path in now or would_find(stage, Path(path)))
    ]
    if lost:
        with blaming(stage.case.origin):
            raise InputError(
                f"it has to run again, and would lose the results of files that are gone: "
                f"{some_of(lost)}. Put them back. To go on without them, give it a list that "
                f"lacks them, or move {stage.folder} away"
            )


def _standing(stage: Stage, grounds: dict[str, Any], precision: str) -> tuple[bool, str]:
    """Whether the stage's folder holds its results, and why not if it holds those of another."""
    if not (earlier := read_summary(stage.folder)):
        return False, ""
    if earlier["status"] == "replaced":
        return False, "its earlier results were being moved"
    now, after = identity_of(stage.case, precision), grounds["after"]
    # An input that has been archived since has not changed.
    gone = {path: each for path, each in earlier["inputs"].items() if not os.path.exists(path)}
    now["inputs"] = gone | now["inputs"]
    for name, version in after.items():
        if name in earlier.get("after", {}) and earlier["after"][name] != version:
            return False, f"{name} has run again"
    finished = earlier["status"] == "finished"
    job = replace(stage.case.job, extendable=()) if finished else stage.case.job
    if found := difference(earlier, now, job):
        return False, "{} was {} and is now {}".format(*found)
    if earlier.get("after", {}) != after:
        return False, "its folder holds a run from outside this pipeline"
    # A job over items that has not finished takes up new and changed ones as it goes on.
    if "listed" in earlier and (finished or JOURNAL not in earlier["files"]):
        for new in _unmatched(grounds["listed"], earlier["listed"]):
            return False, f"{new} is new or has changed"
    return finished, ""


class _Ledger:
    """Rank 0's: the pipeline's folder and summary. They change only once something else does."""

    folder: RunFolder

    def __init__(self, pipeline: Pipeline, request: Request, machine: dict[str, Any]) -> None:
        self._pipeline, self._request, self._machine = pipeline, request, machine
        self._stages: dict[str, dict[str, Any]] = {}
        self._step = self._stage_step = 0

    def open(self) -> None:
        overwrite, restart = self._request.overwrite, self._request.restart
        self.folder = RunFolder(self._pipeline.folder, (), overwrite, restart)
        self._step = self.folder.earlier.get("step", 0) if restart else 0
        try:
            for stage in self._pipeline.stages:
                names = stage.case.job.files_of(stage.case.settings)
                RunFolder(stage.folder, names, overwrite, restart).close()
        except BaseException:
            self.folder.close()
            raise

    def start(self, stage: Stage) -> None:
        self._stage_step = read_summary(stage.folder).get("step", 0) * self._request.restart
        self._step += bool(self.folder.summary)  # The stage before this one has just ended.
        self._write(status="running", stage=stage.name)

    def set_aside(self, stage: Stage) -> None:
        with closing(RunFolder(stage.folder, (), overwrite=True)) as folder:
            place = folder.set_aside(self._pipeline.folder / REPLACED)
        self._stage_step = 0
        if not self._request.quiet:
            say(f"Its earlier results are now in {place}")

    def note(self, stage: Stage) -> None:
        self._stages[stage.name] = read_summary(stage.folder)

    def stop(self, stage: Stage) -> None:
        """`step` grows whenever work has been stored, which is what a Slurm script asks."""
        self._step += max(0, read_summary(stage.folder).get("step", 0) - self._stage_step)
        self._write(status="stopped")

    def finish(self) -> dict[str, Any]:
        earlier, entries = self.folder.earlier, self._entries()
        unchanged = all(earlier.get(key) == entries[key] for key in ("settings", "seconds"))
        if unchanged and earlier["status"] == "finished" and not self.folder.summary:
            return earlier
        self._step += 1
        self._write(status="finished", stage=self._pipeline.stages[-1].name)
        return self.folder.summary

    def skipped_remarks(self) -> str:
        return "".join(skipped_remark(each, name) for name, each in self._stages.items())

    def _entries(self) -> dict[str, Any]:
        settings = {
            each.name: {"job": each.case.job_name, **each.case.settings.model_dump(mode="json")}
            for each in self._pipeline.stages
        }
        done = self._stages
        return {
            "step": self._step,
            "settings": {"stage": plain(settings)},
            "seconds": {key: sum(s["seconds"][key] for s in done.values()) for key in _PHASES},
            "results": {name: each["results"] for name, each in done.items()},
            "skipped": {name: s["skipped"] for name, s in done.items() if s.get("skipped")},
        }

    def _write(self, **state: str) -> None:
        if self.folder.summary:
            self.folder.update(**state, **self._entries())
        else:
            self.folder.begin({"job": PIPELINE, **state, **self._machine, **self._entries()})
