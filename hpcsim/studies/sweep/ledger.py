"""Rank 0's record of a sweep: which cases are to run, and how each has ended."""

import functools
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcsim.errors import Error, InputError, Stopped
from hpcsim.jobs.progress import say, warn
from hpcsim.jobs.request import Request
from hpcsim.jobs.sizing import Size
from hpcsim.parallel.farm.lanes import Outcome
from hpcsim.storage.folder import RunFolder, refuse_inputs
from hpcsim.studies.sweep.folders import assign, earlier_runs, read_run, remove_runs
from hpcsim.studies.sweep.runner import digest
from hpcsim.studies.sweep.table import TABLE, Row, shown, write_table


@dataclass(frozen=True)
class Checked:
    """A case has a size or a refusal. A valid one has an identity, even if it does not fit."""

    values: Mapping[str, Any]
    identity: str | None = None
    size: Size | None = None
    refusal: str = ""
    pictures: int = 0
    inputs: Callable[[], list[Path]] = list


def inputs_of(checked: Sequence[Checked]) -> list[Path]:
    return [path for each in checked for path in each.inputs()]


def spell(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={shown(value)}" for key, value in values.items())


class Ledger:
    """Making it begins the sweep in its folder."""

    def __init__(
        self,
        folder: RunFolder,
        opening: dict[str, Any],
        checked: Sequence[Checked],
        request: Request,
    ) -> None:
        self._folder, self._path = folder, folder.path.absolute()
        earlier = self._take_over(request, checked)
        names = assign([each.identity for each in checked], earlier)
        if others := len(earlier.keys() - set(names)):
            warn(f"{others:,} of the runs in {folder.path} have other settings, and are left out")
        self._rows = [Row(name, each.values) for name, each in zip(names, checked)]
        self._runs, self._traces = {*earlier, *names}, {""}
        self.cut_short = False
        """Whether a worker has met a signal or the time limit."""
        self.queue: list[tuple[Row, Size]] = []
        retried = set()
        for row, each in zip(self._rows, checked):
            summary = read_run(self._path / row.case)
            if summary.get("status") == "finished":
                row.status, row.seconds, row.results = digest(summary)
            elif not each.size:
                row.status, row.error = "failed", each.refusal
                self._announce(row)
            else:
                self.queue.append((row, each.size))
                if summary.get("status") == "failed":
                    retried.add(row.case)
        # The largest first: no long case is left for the end, and freed memory fits the next. But
        # one that may well fail again must not use up every turn of a requeued job.
        self.queue.sort(
            key=lambda e: (e[0].case in retried, -e[1].rank_bytes, -e[1].estimate.steps)
        )
        folder.begin(opening | {"step": self._progress()})
        folder.claim(TABLE)
        write_table(self._path / TABLE, self._rows)

    def _take_over(self, request: Request, checked: Sequence[Checked]) -> dict[str, str]:
        """The runs that stay in the folder."""
        path, earlier = self._folder.path, earlier_runs(self._path)
        if request.restart and self._folder.earlier.get("job", "sweep") != "sweep":
            raise InputError(f"{path} holds a run, not a sweep: choose another --output")
        if request.overwrite:
            doomed = (
                path / run / name for run in earlier for name in read_run(path / run)["files"]
            )
            refuse_inputs(doomed, functools.partial(inputs_of, checked))
            remove_runs(path, list(earlier))
            return {}
        if earlier and not request.restart:
            raise InputError(
                f"{path} already holds a sweep's cases: choose another --output, or add --restart "
                "to go on with them, or --overwrite to replace them"
            )
        return earlier

    def _progress(self) -> int:
        """The steps stored, under any settings. A batch script requeues only while they grow."""
        return sum(read_run(self._path / name).get("step", 0) for name in self._runs)

    def record(self, outcomes: Sequence[Outcome]) -> None:
        for outcome in outcomes:
            row, _ = self.queue[outcome.number]
            if outcome.error is None:
                row.status, row.seconds, row.results = outcome.result
                self.cut_short |= row.status != "finished"
            else:
                row.status, row.error, row.seconds = "failed", outcome.error, outcome.seconds
            self._announce(row)
            if outcome.trace not in self._traces:
                self._traces.add(outcome.trace)
                print(outcome.trace, end="", file=sys.stderr)
        # A disk that is full for a moment must not end the cases that run. `end` writes it again.
        with suppress(OSError):
            write_table(self._path / TABLE, self._rows)

    def _announce(self, row: Row) -> None:
        if row.status == "failed":
            warn(f"{row.case} ({spell(row.values)}) failed: {row.error}")
        elif row.status != "waiting":
            say(f"{row.case} ({spell(row.values)}) {row.status}")

    def end(self, seconds: float) -> None:
        """Raises unless every case has finished."""
        counts, total = Counter(row.status for row in self._rows), len(self._rows)
        left, failed = counts["waiting"] + counts["stopped"], counts["failed"]
        write_table(self._path / TABLE, self._rows)
        self._folder.update(
            status="stopped" if left else "failed" if failed else "finished",
            step=self._progress(),
            seconds={"total": seconds},
            results=dict(counts),
        )
        table = self._folder.path / TABLE
        say(f"{counts['finished']:,} of {total:,} cases finished, in {seconds:.3g} s. See {table}")
        if left:
            raise Stopped(f"stopped with {left:,} of {total:,} cases to do: go on with --restart")
        if failed:
            raise Error(f"{failed:,} of {total:,} cases failed: {table} says why")
