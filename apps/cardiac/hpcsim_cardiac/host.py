"""Run kernels over NumPy arrays on this rank's cores, whatever device the simulation has."""

import functools
from typing import Any

import hpcsim


@functools.cache
def _context() -> hpcsim.Context:
    return hpcsim.Context("cpu", "double", hpcsim.default_context().lane().comm)


def on_host(kernel: hpcsim.Kernel, *arguments: Any) -> None:
    with _context().as_default():
        kernel(*arguments)
