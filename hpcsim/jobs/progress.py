"""Show how far a run has come: a bar on a terminal, and plain lines in a log."""

import os
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TextIO

_LOG_SECONDS = 10


def say(line: str, stream: TextIO | None = None) -> None:
    """Print at once. A run outlives the reader of its output, such as `head`, and a full disk."""
    stream = stream or sys.stdout
    try:
        print(line, file=stream, flush=True)
    except OSError:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def some_of(names: Collection[str]) -> str:
    """The first three, and how many more there are."""
    return ", ".join(list(names)[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)


def warn(line: str) -> None:
    say(f"hpcsim: warning: {line}", sys.stderr)


@contextmanager
def progress(total: int, shown: bool, first: int = 0) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the steps done so far, which start at `first`."""
    if not shown:
        yield lambda done: None
    # Open MPI gives its ranks a terminal even when its own output goes to a log.
    elif sys.stdout.isatty() and "OMPI_COMM_WORLD_SIZE" not in os.environ:
        from rich.progress import Progress

        with Progress(transient=True, auto_refresh=False) as bar:
            task = bar.add_task("Solving", total=total, completed=first)
            yield lambda done: bar.update(task, completed=done, refresh=True)
    else:
        start = last = time.monotonic()

        def log(done: int) -> None:
            nonlocal last
            now = time.monotonic()
            # Ever more seldom, so that a run of days leaves a short log.
            if done < total and now - last >= max(_LOG_SECONDS, (now - start) / 10):
                last = now
                left = timedelta(seconds=round((now - start) * (total - done) / (done - first)))
                say(f"step {done:,} of {total:,} ({done / total:.0%}), {left} left")

        yield log
