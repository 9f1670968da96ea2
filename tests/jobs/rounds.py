"""Jobs with no grid: Heron's square roots by iterations, and a copy of a file in one step."""

import os
import signal
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np

import hpcsim
from hpcsim.jobs import signals


class Roots(hpcsim.Settings):
    """Square roots of 1, 2, 3 and so on."""

    count: Annotated[int, hpcsim.Flag("n")] = 6
    """How many."""
    iterations: Annotated[int, hpcsim.Flag("iter")] = 5
    tolerance: Annotated[float, hpcsim.Flag("tol")] | None = None
    prefix: str = "run"
    rounded: bool = False
    scratch: Path | None = None


def estimate_roots(settings):
    size, held = f"{settings.count:,} roots", {"the roots": 2 * settings.count}
    return hpcsim.Estimate(steps=settings.iterations, size=size, other_reals=held)


@contextmanager
def staged(folder, rank):
    file = folder / f"staged-{rank}"
    file.touch()
    yield file
    file.unlink()
    (folder / f"released-{rank}").touch()


def asked(variable, number):
    return os.environ.get(variable) == str(number)


def setup_roots(settings, context):
    if settings.scratch:
        hpcsim.closing(staged(settings.scratch, context.rank))
    if asked("FAIL_AT", 0):
        raise hpcsim.InputError("the set-up was asked to fail")
    squares = np.arange(1.0, settings.count + 1)
    state = {"roots": np.ones(settings.count), "change": np.array(np.inf)}
    unstorable, went_on = [], threading.Semaphore(0)

    def iterate(number):
        unstorable.append(object())
        if asked("FAIL_AT", number):
            raise hpcsim.Error("an iteration was asked to fail")
        if asked("STOP_AT", number) and context.rank == context.size - 1:
            signals.request()
        better = (state["roots"] + squares / state["roots"]) / 2
        state["change"][...] = np.abs(better - state["roots"]).max()
        if asked("REBIND_AT", number):
            state["roots"] = better
        state["roots"][:] = better
        if unstorable[1:]:
            went_on.release()  # Only now may the files of the iteration before be written.
        return f"moved by {state['change']:.3g}"

    def record(output, number):
        def write(copy):
            assert went_on.acquire(timeout=20)
            if asked("LATER", f"fails at {number}"):
                raise hpcsim.Error("a file was asked to fail")
            output.write_table(f"{settings.prefix}_it{number:03}.csv", {"root": copy["roots"]})

        if "LATER" in os.environ:
            if number == settings.iterations or signals.requested():
                went_on.release()
            return output.later(write)
        output.write_table(f"{settings.prefix}_it{number:03}.csv", {"root": state["roots"]})
        if asked("KILL_AT", number):
            output.write_table(f"{settings.prefix}_half_done.csv", {"root": state["roots"]})
            os.kill(os.getpid(), signal.SIGKILL)

    def results(output):
        if asked("FAIL_AT", "results"):
            raise hpcsim.Error("the results were asked to fail")
        roots = state["roots"][:10]
        return {"roots": roots.round(2) if settings.rounded else roots, "ran": len(unstorable)}

    def finished():
        return state["change"] < settings.tolerance

    return hpcsim.Simulation.iterative(
        state, iterate, results, record=record, finished=finished if settings.tolerance else None
    )


roots = hpcsim.Job(
    Roots,
    estimate_roots,
    setup_roots,
    files=lambda settings: [f"{settings.prefix}_it*.csv"],
    extendable=["iterations"],
    changeable=["scratch"],
)


class Copy(hpcsim.Settings):
    """Copy a file, and after it the file `listed`, which is not known as a path."""

    source: Annotated[Path, hpcsim.Flag("i")]
    name: str = "copy.txt"
    listed: str = ""


def setup_copy(settings, context):
    texts = []

    def solve():
        texts.extend(Path(each).read_text() for each in (settings.source, settings.listed) if each)

    def results(output):
        if context.rank == 0:
            output.path(settings.name).write_text("".join(texts))
        return {"letters": sum(map(len, texts))}

    return hpcsim.Simulation.once(solve, results)


copy = hpcsim.Job(
    Copy,
    lambda settings: hpcsim.Estimate(size="a file"),
    setup_copy,
    files=lambda settings: [settings.name],
    reads=lambda settings: [Path(settings.listed)] * bool(settings.listed),
)
