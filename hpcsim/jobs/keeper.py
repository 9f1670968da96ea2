"""Keep a run's work between its stretches: frames, checkpoints, the preview, and a stop."""

import functools
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hpcsim.devices.device import HostArray
from hpcsim.errors import Stopped, WriteError
from hpcsim.jobs import signals
from hpcsim.jobs.data_sets import data_set_of
from hpcsim.jobs.energy import Meter
from hpcsim.jobs.loop import Loop
from hpcsim.jobs.output import Output
from hpcsim.jobs.preview import refresh_preview
from hpcsim.jobs.progress import say, warn
from hpcsim.jobs.request import Request
from hpcsim.jobs.restart import IDENTITY
from hpcsim.jobs.scribe import Scribe
from hpcsim.jobs.state import State
from hpcsim.jobs.summary import Stopwatch
from hpcsim.jobs.timetable import Timetable
from hpcsim.parallel.context import Context, default_context
from hpcsim.storage.checkpoint import Stored
from hpcsim.storage.folder import CHECKPOINT, PREVIEW, SUMMARY, TRACE, RunFolder
from hpcsim.storage.journal import JOURNAL
from hpcsim.storage.series import SeriesFile
from hpcsim.storage.shared import write_once
from hpcsim.storage.trace import write_trace


class Keeper:
    """Collective throughout. `folder` is rank 0's, and `chosen` is what the set-up remembers."""

    def __init__(
        self,
        path: Path,
        folder: RunFolder | None,
        loop: Loop,
        request: Request,
        stopwatch: Stopwatch,
        meter: Meter,
        chosen: Mapping[str, Any],
    ) -> None:
        self._path, self._folder, self._request = path, folder, request
        self._stopwatch, self._meter, self._chosen = stopwatch, meter, chosen
        self._simulation, self._steps = loop.simulation, loop.estimate.steps
        self._context, self._balance = loop.context, loop.balance
        self._series: list[tuple[SeriesFile, int]] = []
        self._stored_step: int | None = None
        self._output = Output(path, folder, loop.context)
        self._out_of_time = False
        self._scribe = Scribe(loop.context)
        self._copy: dict[str, HostArray] | None = None
        """Of the state, while the scribe works from it. It is empty except on rank 0."""
        self._storing: int | None = None

    def begin(self, opening: Mapping[str, Any], stored: Stored | None) -> None:
        """Take up the checkpoint, if there is one. The folder changes once nothing is refused."""
        simulation, context = self._simulation, self._context
        self._identity = {key: opening[key] for key in IDENTITY}
        self._state = State(simulation, context)
        if stored:
            self._state.restore(stored)
            self._stored_step = step = simulation.clock.value
            seconds = stored.notes["seconds"]
            opening = {**opening, "step": step, "restarted_at": step, "seconds": seconds}
        for each in simulation.series:
            period = int(each.period)
            file = SeriesFile(
                self._path / each.name,
                data_set_of(each.name, each.fields, each.cells, context),
                frames=self._steps // period + 1,
                interval=period * simulation.time_step,
                kept=simulation.clock.value // period + 1 if stored else 0,
                context=context,
            )
            self._series.append((file, period))
        items, resumed = simulation.items, bool(stored)
        if items:
            context.once(RunFolder.refuse_foreign_items, self._folder, items.files)
            # After a kill too, since the journal says what is done.
            resumed = self._request.restart
        self._on_folder(lambda folder: folder.begin(dict(opening), resumed=resumed))
        if items:
            self._output.path(JOURNAL)
            # The checkpoint's count may take in items that are outdated, or no longer listed.
            simulation.clock.advance(items.begin(self._path) - simulation.clock.value)
            items.stopping = self._stop_is_due
        if stored and simulation.after_step:
            self._on_folder(lambda folder: folder.keep_only(stored.notes["files"]))
        for each, (file, _) in zip(simulation.series, self._series):
            self._output.path(each.name)
            file.open()
        self._timetable = Timetable(self._request, self._state.nbytes, bool(simulation.after_step))

    def _stop_is_due(self, seconds: float) -> bool:
        """Not collective. Once it is true, the next `attend` stops the run."""
        self._out_of_time |= self._timetable.due(seconds, stepped=False).stop
        return self._out_of_time or bool(signals.requested())

    def attend(self, done: int, pace: float, over: bool) -> float:
        """As `Loop.solve` asks. Raises `Stopped` at a step on which all ranks agree."""
        self._stopwatch.enter("output")
        self._wait_for_scribe()
        if over:
            self._meter.end_solve()
        writes = self._simulation.writes
        if done in writes:
            writes[done](self._output)
        most = min((step - done for step in writes if step > done), default=math.inf)
        for file, period in self._series:
            if done == file.written * period:
                file.append()
            file.settle(wait=over)
            most = min(most, period - done % period)
        if pace and self._simulation.after_step:
            start = time.perf_counter()
            self._end_iteration(done, self._simulation.after_step(self._output), pace)
            pace += time.perf_counter() - start
            if over:  # Its results may take long, or fail.
                self._try_checkpoint(done)
        if not over:  # After the last step, the results are the quickest way to be safe.
            most = min(most, self._keep(done, pace, stepped=pace > 0))
            self._stopwatch.enter("solve")
            return most
        self._wind_up()
        return most

    def close(self) -> None:
        self._scribe.close()
        for file, _ in self._series:
            file.close()

    def _end_iteration(self, done: int, line: str, seconds: float) -> None:
        while self._output.put_off:
            if self._copy is None:
                self._copy = {} if self._context.rank else self._state.copy()
            self._scribe.add(functools.partial(self._output.put_off.pop(0), self._copy))
        if self._context.rank == 0 and not self._request.quiet:
            say(f"iteration {done:,} ({seconds:.3g} s)" + (f": {line}" if line else ""))

    def _wait_for_scribe(self) -> None:
        """Until then, the folder is the scribe's alone."""
        failure, seconds = self._scribe.wait()
        if self._folder and seconds:
            summary = self._folder.summary
            summary["written_behind_seconds"] = summary.get("written_behind_seconds", 0) + seconds
        step, self._storing, self._copy = self._storing, None, None
        if step is None:
            return
        self._timetable.checkpointed(seconds)
        if failure:
            self._warn(f"{failure}. The run goes on, and {self._safety()}")
        else:
            self._stored_step = step

    def _wind_up(self) -> None:
        """At the last step, or a stop. A run is not lost for want of room for these."""
        self._wait_for_scribe()
        if self._context.once(lambda folder: PREVIEW in folder.summary["files"], self._folder):
            refresh_preview(self._simulation, self._steps, self._folder)
        balance = self._balance()
        if self._folder:
            self._folder.summary["parallel"] = balance
        if self._request.trace:
            try:
                self._on_folder(lambda folder: folder.claim(TRACE))
                write_trace(self._path / TRACE, self._context)
            except WriteError as error:
                self._warn(str(error))

    def _keep(self, done: int, pace: float, stepped: bool) -> float:
        timetable = self._timetable
        own = signals.requested() or ("the time limit" if self._out_of_time else None)
        ranks = self._context.allgather((own, timetable.due(pace, stepped)))
        due = ranks[0][1]
        reasons = [signal for signal, _ in ranks if signal] + ["the time limit"] * due.stop
        if reasons:
            self._stop(done, reasons[0])
        if due.checkpoint:
            self._try_checkpoint(done)
        if due.preview:
            start = time.perf_counter()
            refresh_preview(self._simulation, self._steps, self._folder)
            timetable.previewed(time.perf_counter() - start)
        if not (due.checkpoint or due.preview):
            return due.steps
        # That took time, in which a stop may have fallen due.
        return self._keep(done, pace, stepped=False)

    def flush_series(self) -> None:
        """For a checkpoint, which relies on the frames before it, and for a look at a failure."""
        for file, _ in self._series:
            file.flush()

    def _try_checkpoint(self, done: int) -> None:
        if self._copy is not None:
            self._storing = done
            self._scribe.add(functools.partial(self._store_copy, self._copy, self._notes(done)))
            return
        start = time.perf_counter()
        self.flush_series()
        try:
            self._checkpoint(done)
        except WriteError as error:
            self._warn(f"{error}. The run goes on, and {self._safety()}")
        self._timetable.checkpointed(time.perf_counter() - start)

    def _checkpoint(self, done: int) -> None:
        if done != self._stored_step:
            self._store(self._state.save, self._notes(done), self._context)
            self._stored_step = done

    def _store_copy(self, copy: Mapping[str, HostArray], notes: dict[str, Any]) -> str | None:
        """The scribe's task. Gives why it failed, if it did."""
        alone = default_context()
        try:
            self._store(functools.partial(self._state.save_copy, copy, alone=alone), notes, alone)
        except WriteError as error:
            return str(error)
        return None

    def _notes(self, done: int) -> dict[str, Any]:
        costs = {"seconds": self._stopwatch.read(), "energy": self._meter.spans()}
        return {**self._identity, "step": done, "chosen": self._chosen, **costs}

    def _store(
        self, save: Callable[[Path, Any], None], notes: dict[str, Any], context: Context
    ) -> None:
        on_folder = functools.partial(write_once, context, self._path / SUMMARY)
        on_folder(RunFolder.claim, self._folder, CHECKPOINT)
        if self._simulation.after_step:  # A restart does not write these files again.
            notes["files"] = write_once(context, self._path, RunFolder.sync, self._folder)
        save(self._path / CHECKPOINT, notes)
        on_folder(lambda f: f.update(step=notes["step"], seconds=notes["seconds"]), self._folder)

    def _stop(self, done: int, reason: str) -> None:
        place = f"by {reason} at step {done:,} of {self._steps:,}"
        self._wait_for_scribe()
        try:
            self.flush_series()
            self._checkpoint(done)
        except WriteError as error:
            raise WriteError(f"stopped {place}, but {error}; {self._safety()}") from None
        self._wind_up()
        costs = {"gpu_energy_joules": self._meter.joules(), "seconds": self._stopwatch.read()}
        self._on_folder(lambda f: f.update(status="stopped", stopped_by=reason, **costs))
        raise Stopped(f"stopped {place}, with a checkpoint in {self._path}: go on with --restart")

    def _safety(self) -> str:
        if self._stored_step is None:
            return "there is no checkpoint"
        return f"the checkpoint is that of step {self._stored_step:,}"

    def _on_folder(self, action: Callable[[Any], None]) -> None:
        write_once(self._context, self._path / SUMMARY, action, self._folder)

    def _warn(self, line: str) -> None:
        if self._context.rank == 0:
            warn(line)
