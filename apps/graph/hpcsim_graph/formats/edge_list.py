"""Files with an edge on each line: SNAP's, KONECT's, CSV and Graphalytics' NAME.e."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

import hpcsim
from hpcsim_graph.formats.cells import BLANKS, Weighing, columns, numbers, weights
from hpcsim_graph.formats.layout import ATTRIBUTES, find_layout
from hpcsim_graph.formats.lines import Lines, TextFile, first_bytes
from hpcsim_graph.formats.lookalikes import (
    STRAY,
    refuse_comments,
    refuse_counts,
    refuse_marked,
    refuse_table,
    stray_words,
)
from hpcsim_graph.formats.names import Block, block_of
from hpcsim_graph.formats.reading import Edges, Reading, joined
from hpcsim_graph.formats.vertex_list import with_vertices

_VALUE = r"""['"]KEY['"]: (?:np\.\w+\()?(?P<weight>[^,})]*)"""
_SPREADSHEET_ERROR = r"^#(N/A|REF!|DIV/0!|VALUE!|NAME\?|NUM!|NULL!)"


class EdgeList:
    def __init__(
        self, file: TextFile, reading: Reading, weighing: Weighing, vertices: int | Path | None
    ) -> None:
        self.file, self.reading, self.weighing, self.vertices = file, reading, weighing, vertices
        self.layout = layout = find_layout(file.head, reading)
        self.size = vertices if isinstance(vertices, int) else None, file.likely_lines()
        self.kind = "a list of edges" + " with a header" * bool(layout.header)
        self.no_lengths = None
        ends = f"--columns {layout.ends[0] + 1},{layout.ends[1] + 1}"
        self.advice = f" ({ends} leaves the weights out)"
        self.attribute = _VALUE.replace("KEY", re.escape(layout.key or ""))
        if layout.text_weight or layout.rivals:
            problem = "the column for weights holds no numbers"
            if layout.rivals:
                problem = f"the weights may be in {' or '.join(layout.rivals):.200}"
            self.no_lengths = (
                f"{file.path}: {problem}: name the weights, as in {ends},NAME, or give {ends} "
                "for a length of 1"
            )
        if layout.header is None:
            refuse_comments(file, layout, reading)
        self._block(file.head.where(file.head.numbers > layout.after))
        if reading.format is None and reading.columns is None:
            refuse_table(file, layout)

    def read(self) -> Edges:
        if self.layout.key and self.reading.columns:
            self._confirm_key()
        tails, heads, values = map(list, zip(*self.file.parse(self._block, self.layout.after)))
        names, places = with_vertices(
            tails + heads, self.vertices, self.file.path, self.layout.separator, self.reading
        )
        if not len(names):
            raise hpcsim.InputError(f"{self.file.path} has a header, and no edges (see --header)")
        sources, targets = joined(places[: len(tails)]), joined(places[len(tails) :])
        edges = Edges(names, sources, targets, joined(values, np.float32), self.no_lengths)
        self._confirm_header(edges)
        if self.reading.header is None and self.layout.header is None and not self.vertices:
            refuse_counts(self.file, edges)
        if not self.reading.text_names and (strays := stray_words(edges)) is not None:
            self.file.parse(lambda lines: self._refuse_names(lines, strays), self.layout.after)
        return edges

    def _refuse_names(self, lines: Lines, strays: Any) -> None:
        lines = self._edge_lines(lines)
        found = [pc.is_in(each, strays) for each in self._cells(lines)[:2]]
        lines.refuse(pc.or_(*found), STRAY)

    def _block(self, lines: Lines) -> tuple[Block, Block, Any]:
        layout, values = self.layout, None
        lines = self._edge_lines(lines)
        if layout.key and self.weighing.wanted:
            found = pc.struct_field(pc.extract_regex(lines.text, self.attribute), 0)
            values = self._weights(lines, found.fill_null("1"), ".")
        cells = self._cells(lines)
        for each in cells[:2] if layout.separator != BLANKS else ():
            lines.refuse(pc.equal(each, ""), "a vertex has no name")
        # With no header, a word in place of a weight may show that a line is split wrongly.
        if layout.weight is not None and (self.weighing.wanted or layout.header is None):
            values = self._weights(lines, cells[2], layout.decimal)
        return block_of(cells[0]), block_of(cells[1]), values

    def _weights(self, lines: Lines, cells: Any, likely: str) -> Any:
        given = {"point": ".", "comma": ",", None: None}[self.reading.decimal]
        decimal = given or (likely if self.weighing.wanted else None)
        values = numbers(lines, cells, decimal, bool(given), self.advice)
        return weights(lines, values, self.weighing, self.advice)

    def _confirm_key(self) -> None:
        def has_key(lines: Lines) -> bool:
            return bool(lines.matching(self.attribute).any())

        if not (has_key(self.file.head) or any(self.file.parse(has_key))):
            raise hpcsim.InputError(
                f"{self.file.path}: no edge has the attribute {self.layout.key!r:.40} (--columns)"
            )

    def _cells(self, lines: Lines) -> list[Any]:
        """The sources, the targets and any weights."""
        layout = self.layout
        if layout.attributes:
            lines = lines.rewritten(ATTRIBUTES, r"\1")
        wanted = [n for n in (*layout.ends, layout.weight) if n is not None]
        unsure = layout.separator == BLANKS and self.reading.format is None
        advice = " (for a vertex and its neighbours on each line, give --format adjacency)"
        return columns(lines, layout.separator, layout.width, wanted, advice * unsure)

    def _edge_lines(self, lines: Lines) -> Lines:
        separator = self.layout.separator
        if lines.holds("#") or lines.holds("%"):
            lines.refuse(lines.matching(_SPREADSHEET_ERROR), "a spreadsheet's error is no vertex")
            if self.reading.marked is None and not self.layout.numeric:
                refuse_marked(lines, self.layout)
        lines = lines.without_comments()
        if separator != BLANKS and np.isin(first_bytes(lines.text), list(b",;")).any():
            lines = lines.where(~lines.matching(r"^[\s,;]*$"))  # A spreadsheet's empty rows.
        if (header := self.layout.header) is not None:
            # Files that were joined repeat it, with quotes or without.
            bare = header.replace('"', "")
            quoted = separator.join(f'"{cell}"' for cell in bare.split(separator or None))
            for each in {header, bare, quoted}:
                lines = lines.where(pc.not_equal(lines.text, each))
        return lines

    def _confirm_header(self, edges: Edges) -> None:
        layout = self.layout
        if not layout.headings:
            return
        if layout.header is not None:
            settled = not any((edges.names == each).any() for each in layout.headings)
        else:
            source, target = edges.sources[0], edges.targets[0]
            touching = np.isin(edges.sources, [source, target]) | np.isin(
                edges.targets, [source, target]
            )
            settled = bool(
                (touching & ((edges.sources != source) | (edges.targets != target))).any()
            )
        if not settled:
            head = self.file.head
            raise head.error(
                int(np.searchsorted(head.numbers, layout.after + (layout.header is None))),
                "it may be a header or an edge: give --header true or --header false",
            )
