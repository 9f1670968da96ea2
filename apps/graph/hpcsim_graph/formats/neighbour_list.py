"""Files with a vertex and its neighbours on each line, as Graphalytics and NetworkX write them."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from hpcsim_graph.formats.cells import BLANKS, words
from hpcsim_graph.formats.lines import Lines, TextFile, bytes_of
from hpcsim_graph.formats.lookalikes import STRAY, stray_words
from hpcsim_graph.formats.names import Block, block_of
from hpcsim_graph.formats.reading import Edges, Reading, joined
from hpcsim_graph.formats.vertex_list import with_vertices


class NeighbourList:
    kind = "a list of neighbours"
    no_lengths = None

    def __init__(self, file: TextFile, reading: Reading, vertices: int | Path | None) -> None:
        self.file, self.reading, self.vertices = file, reading, vertices
        self.after = int(file.head.numbers[0]) if reading.header else 0
        name_bytes = len(bytes_of(file.head.text)) / len(words(file.head).values) + 1
        entries = int(file.bytes * (3 if file.compressed else 1) / name_bytes)
        self.size = vertices if isinstance(vertices, int) else None, entries

    def read(self) -> Edges:
        blocks, widths = zip(*self.file.parse(_block, self.after))
        names, places = with_vertices(blocks, self.vertices, self.file.path, BLANKS, self.reading)
        # Each vertex is also given as its own first neighbour, and such loops are dropped later.
        sources = [np.repeat(ends[np.cumsum(n) - n], n) for ends, n in zip(places, widths)]
        edges = Edges(names, joined(sources), joined(places), None)
        if not self.reading.text_names and (strays := stray_words(edges)) is not None:
            self.file.parse(lambda lines: _refuse_names(lines, strays), self.after)
        return edges


def _refuse_names(lines: Lines, strays: Any) -> None:
    lines = lines.without_comments()
    rows = words(lines)
    if len(found := np.flatnonzero(pc.is_in(rows.values, strays))):
        raise lines.error(int(np.searchsorted(rows.offsets, found[0], "right")) - 1, STRAY)


def _block(lines: Lines) -> tuple[Block, Any]:
    lines = lines.without_comments()
    if any(map(lines.holds, ",;:")):
        lines.refuse(lines.matching(r"^[^#]*(\d[,;]|:(\s|$))"), "only blanks may part the names")
    rows = words(lines)
    return block_of(rows.values), np.diff(rows.offsets)
