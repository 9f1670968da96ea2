"""Write values at nodes for openCARP's tools: a series as IGB, and one map as .dat."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.rows import write_rows

_HEADER_BYTES = 1024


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
    with hpcsim.replacing(path) as file:
        write_rows(file, "%.9g" if values.itemsize == 4 else "%.17g", np.nan_to_num(values, nan=-1))
