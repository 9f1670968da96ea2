"""Run the kernels of a matrix's set-up on this rank's CPU, whatever device it computes on."""

import functools
from typing import Any

from hpcsim.parallel.context import Context
from hpcsim.parallel.world import is_alone, world
from hpcsim.steps.kernel import Kernel


@functools.cache
def _context() -> Context:
    return Context("cpu", comm=None if is_alone() else world().mpi.COMM_SELF)


def run_on_host(kernel: Kernel, count: int, *arguments: Any) -> None:
    with _context().as_default():
        kernel(int(count), *arguments)
