"""Write values by vertex as CSV, and graphs as Matrix Market."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

import hpcsim
from hpcsim import chunks, in_threads
from hpcsim_graph.adjacency import Adjacency
from hpcsim_graph.formats.lines import bytes_of

_ROWS = 1 << 17
_FORMULA = r"^(=|[-+@].*[^\w.+-])"
"""What a spreadsheet would run. @alice and -1 can call nothing, and stay as they are."""


def write_columns(path: Path, columns: Mapping[str, NDArray[Any]]) -> None:
    """Numbers have the fewest digits that keep their bits."""
    arrays = list(columns.values())
    rows = chunks(len(arrays[0]), _ROWS)
    _write(path, ",".join(columns), ",", lambda piece: [each[piece] for each in arrays], rows)


def write_matrix_market(path: Path, graph: Adjacency) -> None:
    """Of a graph whose weights, if it has any, are whole."""

    def entries(piece: slice) -> list[NDArray[Any]]:
        rows = graph.starts.searchsorted(np.arange(piece.start, piece.stop), side="right")
        columns = graph.targets[piece] + 1
        weights: list[Any] = (
            [] if graph.weights is None else [graph.weights[piece].astype(np.int64)]
        )
        kept = graph.directed | (columns < rows)
        return [rows[kept], columns[kept], *(each[kept] for each in weights)]

    heading = (
        f"%%MatrixMarket matrix coordinate {'pattern' if graph.weights is None else 'integer'} "
        f"{'general' if graph.directed else 'symmetric'}\n"
        f"{graph.vertices} {graph.vertices} {graph.edges}"
    )
    _write(path, heading, " ", entries, chunks(len(graph.targets), _ROWS))


def _write(
    path: Path,
    heading: str,
    separator: str,
    columns: Callable[[slice], list[NDArray[Any]]],
    rows: list[slice],
) -> None:
    def text(piece: slice) -> NDArray[np.uint8]:
        lines = pc.binary_join_element_wise(*map(_cells, columns(piece)), separator)
        return bytes_of(pc.binary_join_element_wise(lines, "", "\n"))

    with hpcsim.replacing(path) as file:
        file.buffer.write(f"{heading}\n".encode())
        for block in in_threads(text, rows):
            file.buffer.write(block.data)


def _cells(values: NDArray[Any]) -> Any:
    if values.dtype != object:
        return pa.array(values).cast(pa.string())
    text = pc.replace_substring_regex(pa.array(values, pa.string()), _FORMULA, r"'\1")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, '[",]'), quoted, text)
