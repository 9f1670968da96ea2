"""A job over independent items, such as files, which the task farm shares out."""

import json
import os
import queue
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcsim.errors import Error, InputError, KernelError
from hpcsim.jobs import signals
from hpcsim.jobs.progress import some_of, warn
from hpcsim.parallel.context import Context
from hpcsim.parallel.farm.lanes import Outcome
from hpcsim.parallel.farm.master import Crew, farm
from hpcsim.storage import journal
from hpcsim.storage.stamps import file_stamp


@dataclass(frozen=True)
class Item:
    name: str
    """For messages, and to know it again after a restart."""
    files: Sequence[str] = ()
    """What its work writes, from the output folder. They may lie in folders of their own."""
    source: Path | None = None
    """The file that it reads. A restart does it again if that has changed."""
    stamp: str = ""
    """Likewise: a hash of whatever else its work depends on, beside the settings."""


def _still_holds(entry: Mapping[str, Any], item: Item, folder: Path) -> bool:
    """A source that has been archived since has not changed."""
    return (
        entry.get("stamp") == item.stamp
        and all(os.path.exists(folder / name) for name in item.files)
        and (not item.source or file_stamp(item.source) in (None, entry.get("source")))
    )


class Items:
    """Made by `Simulation.over_items`. `records` and `skipped` are rank 0's, by place."""

    def __init__(
        self,
        items: Sequence[Item],
        read: Callable[[int], Any],
        work: Callable[[int, Any, list[Path]], Any],
        lanes: int,
        ahead: int,
        context: Context,
    ) -> None:
        self.files = [name for item in items for name in item.files]
        names = [item.name for item in items]
        if not all(map(journal.is_within, self.files)):
            raise Error("the files of a job's items must lie within its output folder")
        if len({*names}) < len(names) or len({*self.files}) < len(self.files):
            raise Error("each of a job's items needs a name and files of its own")
        self._items, self._read, self._work, self._context = items, read, work, context
        share = -(-len(items) // context.size)
        self._lanes = max(1, min(lanes, share, context.device.most_lanes))
        self._ahead = ahead
        self.records: dict[int, Any] = {}
        self.skipped: dict[int, str] = {}
        self._folder: Path | None = None
        self.stopping: Callable[[float], bool] = lambda seconds: False
        """Asked on rank 0, with the time that the items in hand may still take."""
        self.report: Callable[[int], None] = lambda done: None

    def begin(self, folder: Path) -> int:
        """Collective. Take up the folder's journal, and give how many items are done.

        Those that were skipped are tried again.
        """
        self._folder = folder
        return self._context.once(self._take_up, folder)

    def _take_up(self, folder: Path) -> int:
        done, outdated = journal.records(folder), []
        for n, item in enumerate(self._items):
            if entry := done.pop(item.name, None):
                if _still_holds(entry, item, folder):
                    self.records[n] = entry["record"]
                else:
                    outdated.append(item.name)
        if done:
            warn(f"items that were done are no longer listed, and are left out: {some_of(done)}")
        # Before their files are replaced, since the inputs may change back after a kill.
        journal.append(folder, [{"files": self.files, "outdated": outdated}])
        return len(self.records)

    def advance(self, count: int) -> int:
        """Collective. Work until `count` items are over, or a stop is due. Gives how many are."""
        context = self._context
        left = sorted(set(range(len(self._items))) - self.records.keys() - self.skipped.keys())
        left = left[: max(0, count - len(self.records) - len(self.skipped))]
        self._failure: str | None = None
        self._slowest = 0.0
        with ExitStack() as stack:
            # A study that only times the job gives it no folder.
            folder = self._folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
            compute = self._computing(stack)

            def task(n: int, _: Context) -> tuple[str | None, ...]:
                item = self._items[n]
                paths = [folder / name for name in item.files]
                source = file_stamp(item.source) if item.source else None  # First: it may grow.
                try:
                    record, reason = compute(n, [self._read(n)], paths), None
                except KernelError:
                    raise
                except InputError as error:
                    record, reason = None, str(error)
                return record, source, reason, signals.requested()

            farm(
                task,
                left,
                context,
                Crew(tuple(context.allgather(self._lanes + self._ahead))),
                report=lambda outcomes: self._note(left, outcomes),
                stopping=lambda: bool(self._failure) or self.stopping(self._slowest),
            )
        return context.once(self._count)

    def _computing(self, stack: ExitStack) -> Callable[[int, list[Any], list[Path]], str]:
        """A lane keeps its thread, for which libraries keep their plans and their teams."""
        import threadpoolctl

        free: queue.SimpleQueue[Context] = queue.SimpleQueue()
        for lane in self._context.lanes(self._lanes):
            free.put(lane)
        blas, own = threadpoolctl.ThreadpoolController().select(user_api="blas"), threading.local()
        stack.enter_context(blas.limit(limits=lane.threads))

        def start() -> None:
            own.lane = free.get()
            blas.limit(limits=lane.threads)  # Some libraries keep the limit for each thread.

        def work(n: int, held: list[Any], paths: list[Path]) -> str:
            for path in paths:
                path.parent.mkdir(parents=True, exist_ok=True)
            with own.lane.as_default():
                try:
                    record = self._work(n, held[0], paths)
                finally:
                    own.lane.device.synchronize()  # Before its reader's stream gets the memory.
                    held.clear()
            return json.dumps(record, default=lambda each: each.tolist())

        threads = stack.enter_context(ThreadPoolExecutor(self._lanes, "hpcsim-items", start))
        return lambda *arguments: threads.submit(work, *arguments).result()

    def _note(self, places: Sequence[int], outcomes: list[Outcome]) -> None:
        entries = []
        for outcome in outcomes:
            n = places[outcome.number]
            name = self._items[n].name
            if outcome.error is not None:
                self._failure = self._failure or f"{name}: {outcome.error}\n{outcome.trace}".strip()
                continue
            record, source, reason, signal = outcome.result
            if signal:
                signals.request(signal)
            if reason is None:
                self.records[n] = json.loads(record)
                inputs = {"source": source, "stamp": self._items[n].stamp}
                entries.append({"done": name, **inputs, "record": self.records[n]})
            else:
                self.skipped[n] = reason
                warn(f"skipped: {reason}")
        self._slowest = max(outcome.seconds or 0 for outcome in outcomes)
        try:
            if self._folder:
                journal.append(self._folder, entries)
        except OSError as error:  # Raised here, it would leave the other ranks waiting.
            self._failure = f"{journal.JOURNAL} cannot be written: {error.strerror}"
        self.report(len(self.records) + len(self.skipped))

    def _count(self) -> int:
        if self._failure:
            raise Error(self._failure)
        if self._items and len(self.skipped) == len(self._items):
            raise Error(f"all {len(self._items):,} were skipped. The first: {self.skipped[0]}")
        return len(self.records) + len(self.skipped)

    def reasons(self) -> Mapping[str, str]:
        """Why items were skipped, by their names."""
        return {self._items[n].name: self.skipped[n] for n in sorted(self.skipped)}
