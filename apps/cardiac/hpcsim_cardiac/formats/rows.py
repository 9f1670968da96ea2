"""Write rows of numbers as text. `numpy.savetxt` formats them one at a time, which is slower."""

from typing import Any, TextIO

from numpy.typing import NDArray

import hpcsim

_ROWS = 2**16


def write_rows(file: TextIO, row: str, table: NDArray[Any]) -> None:
    """`row` is the format of a line, such as "Tr %d %d %d"."""
    for part in (table[rows] for rows in hpcsim.chunks(len(table), _ROWS)):
        file.write(f"{row}\n" * len(part) % tuple(part.ravel().tolist()))
