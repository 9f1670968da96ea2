"""Run the kernels of a set-up on this rank's CPU, whatever device it computes on."""

import functools
from typing import Any

from hpcsim.parallel.context import Context
from hpcsim.parallel.world import is_alone, world
from hpcsim.steps.kernel import Kernel


@functools.cache
def host_context(precision: str = "single") -> Context:
    """This rank alone, on its CPU. It is not collective."""
    return Context("cpu", precision, None if is_alone() else world().mpi.COMM_SELF)


def run_on_host(kernel: Kernel, count: int, *arguments: Any) -> None:
    with host_context().as_default():
        kernel(int(count), *arguments)
