"""The vertices that an edge list leaves out: those of a file that names them, or of a count."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

import hpcsim
from hpcsim import in_threads
from hpcsim_graph.formats.cells import BLANKS, MISSING, columns, is_number
from hpcsim_graph.formats.headings import plain
from hpcsim_graph.formats.lines import Lines, TextFile
from hpcsim_graph.formats.names import Block, block_of, numbered
from hpcsim_graph.formats.reading import Reading, joined

_HEADING = r"(node|vertex)?(id|name|label)|nodes?|vertex|vertices"


def with_vertices(
    ends: Sequence[Block],
    vertices: int | Path | None,
    origin: Path,
    separator: str,
    reading: Reading,
) -> tuple[NDArray[Any], list[NDArray[np.int32]]]:
    """Like `numbered`, for the ends of the edges in the file `origin`."""
    if isinstance(vertices, Path):
        file = TextFile(vertices, reading.marked == "names")
        listed = _listed(file, separator, reading.vertices_header, ends)
        names, places = numbered([*ends, *listed])
        known = np.zeros(len(names), np.bool_)
        known[joined(places[len(ends) :])] = True
        if not known.all():
            raise hpcsim.InputError(
                f"{origin} has an edge at the vertex {names[known.argmin()]!s:.60}, which "
                f"{vertices} does not list"
            )
        return names, places[: len(ends)]
    names, places = numbered(ends)
    if vertices is None or vertices == len(names):
        return names, places
    first = _first_name(names, vertices, origin)
    table = (names - first).astype(np.int32)
    return np.arange(first, first + vertices), list(in_threads(table.take, places))


def _first_name(names: NDArray[Any], count: int, origin: Path) -> int:
    fitting = [
        first
        for first in (0, 1)
        if names.dtype.kind == "i" and ((first <= names) & (names < first + count)).all()
    ]
    if len(fitting) == 1:
        return fitting[0]
    ranges = f"0 to {count - 1}", f"1 to {count}"
    how = "both {} and {}" if fitting else "neither {} nor {}"
    raise hpcsim.InputError(
        f"{origin}: its names fit {how.format(*ranges)}: give --vertices a file that lists them"
    )


def _listed(
    file: TextFile, separator: str, headed: bool | None, ends: Sequence[Block]
) -> list[Block]:
    """The first field of each line, split as the edges are."""
    head = file.head
    if separator == BLANKS and head.matching(r"^\S*,").all():
        separator = ","
    bare = head.rewritten('"[^"]*"', "x").text[-1].as_py()
    width = len(bare.split(separator or None))
    if headed is None:
        table = columns(head, separator, width, range(min(width, 20)))
        headed = _headed(head, [each.to_pylist() for each in table], ends)

    def block(lines: Lines) -> Block:
        lines = lines.without_comments()
        (cells,) = columns(lines, separator, width, [0])
        lines.refuse(pc.equal(cells, ""), "the vertex has no name")
        return block_of(cells)

    return file.parse(block, int(head.numbers[0]) * headed)


def _headed(head: Lines, table: list[list[str]], ends: Sequence[Block]) -> bool:
    """`table` has the columns of the first lines."""
    name, *below = table[0]
    # pandas heads a column that has no name with 0.
    unnamed = name == "0" and bool(below) and not any(map(is_number, below))
    texts = (block.dictionary for block in ends if not isinstance(block, np.ndarray))
    if (is_number(name) and not unnamed) or any(each.index(name).as_py() >= 0 for each in texts):
        return False
    if unnamed or any(
        (re.fullmatch(_HEADING, plain(top)) and top not in rest)
        or (rest and all(map(is_number, rest)) and not (is_number(top) or re.match(MISSING, top)))
        for top, *rest in table
    ):
        return True
    raise head.error(
        0, "it may be a heading or a vertex with no edge: give --vertices_header true or false"
    )
