"""Write values at nodes for openCARP's tools: a series as IGB, and one map as .dat."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim

_HEADER_BYTES = 1024
_ROWS = 2**16


def write_igb(
    path: Path, frames: Iterable[Any], nodes: int, count: int, interval_ms: float
) -> None:
    """`count` frames of potentials in mV, from time 0.

    The header is lines of key:value, padded to a block that ends in a form feed.
    """
    lines = [
        f"x:{nodes} y:1 z:1 t:{count} type:float systeme:little_endian",
        f"org_t:0 inc_t:{interval_ms:.9g} dim_t:{(count - 1) * interval_ms:.9g}",
        "unites_x:um unites_y:um unites_z:um unites_t:ms unites:mV",
        "facteur:1 zero:0",
    ]
    text = "".join(f"{line} \r\n" for line in lines + [" " * 69] * 14)
    with hpcsim.replacing(path) as file:
        file.buffer.write(f"{text[: _HEADER_BYTES - 4]} \r\n\f".encode("ascii"))
        for frame in frames:
            file.buffer.write(np.ascontiguousarray(frame, "<f4").data)


def write_dat(path: Path, values: Any) -> None:
    """A line for each node. NaN becomes -1, as in openCARP's own activation maps."""
    line = "%.9g\n" if values.itemsize == 4 else "%.17g\n"
    with hpcsim.replacing(path) as file:
        for first in range(0, len(values), _ROWS):
            part = np.nan_to_num(values[first : first + _ROWS], nan=-1)
            file.write(line * len(part) % tuple(part.tolist()))
