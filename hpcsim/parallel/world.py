"""Start MPI, and see that a failure on one rank ends them all, with one message."""

import functools
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from types import TracebackType
from typing import Any

from hpcsim.errors import Error, InputError

# Each launcher's variables for the number of ranks and for this one's. Slurm's come last, because
# an `mpirun` inside an allocation inherits them.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)

# How long a failed rank waits to see whether all the others fail too.
_PATIENCE_SECONDS = 2.0


@dataclass(frozen=True)
class World:
    mpi: Any
    """The module `mpi4py.MPI`."""
    failures: Any
    """A communicator that only `fail` uses."""


_started: list[World] = []


def launched() -> tuple[str, int, int]:
    """The launcher's variable for the number of ranks, that number, and this process's rank."""
    for size, rank in _LAUNCHERS:
        with suppress(KeyError, ValueError):
            return size, int(os.environ[size]), int(os.environ.get(rank, 0))
    return "", 1, 0


def world() -> World:
    if not _started:
        _started.append(_start())
    return _started[0]


def library_name(mpi: Any) -> str:
    return " ".join(mpi.Get_library_version().splitlines()[0].split(",")[0].split()).strip("\0")


def _start() -> World:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "no MPI library was found: load your site's MPI module, or `pip install mpich` "
            f"({str(error).splitlines()[0]})"
        ) from None
    variable, size, _ = launched()
    if size > 1 and MPI.COMM_WORLD.size == 1:
        raise InputError(
            f"the launcher started {size} processes ({variable}={size}), but each is alone in "
            f"MPI_COMM_WORLD: the launcher and the MPI library ({library_name(MPI)}) come from "
            "different MPIs. Use that library's own mpirun, give srun the right --mpi= (pmi2 for "
            "MPICH), or name the launcher's library in MPI4PY_LIBMPI"
        )
    if MPI.COMM_WORLD.size > 1:
        sys.excepthook = functools.partial(_end_script, sys.excepthook)
    return World(MPI, MPI.COMM_WORLD.Dup())


def _end_script(
    show: Callable[..., None],
    kind: type[BaseException],
    error: BaseException,
    trace: TracebackType | None,
) -> None:
    status = error.status if isinstance(error, Error) else 1
    fail(lambda: show(kind, error, trace), status)


def fail(report: Callable[[], None], status: int) -> None:
    """Call `report` on one rank. Return if every rank has failed; otherwise abort them all."""
    _, size, rank = launched()
    if size > 1 and not _started:
        with suppress(Error):
            world()
    if not _started:
        if rank == 0:
            report()
        else:
            time.sleep(_PATIENCE_SECONDS)  # A launcher kills rank 0 when another exits.
        return
    failures = _started[0].failures
    everyone = failures.Ibarrier()
    # Of several failed ranks, the lowest gives up first, and its abort silences the others.
    deadline = time.monotonic() + _PATIENCE_SECONDS * (1 + failures.rank / failures.size)
    while not (together := everyone.Test()) and time.monotonic() < deadline:
        time.sleep(0.002)
    if failures.rank == 0 or not together:
        if not together:
            print(f"hpcsim: rank {failures.rank} of {failures.size} failed:", file=sys.stderr)
        report()
        sys.stdout.flush()
        sys.stderr.flush()
    if not together:
        time.sleep(0.1)  # An abort can overtake the message on its way through the launcher.
        _started[0].mpi.COMM_WORLD.Abort(status)
    failures.Barrier()
