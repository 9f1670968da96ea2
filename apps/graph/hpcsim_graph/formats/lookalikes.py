"""Refuse files that would parse as a list of edges, and mean something else."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import hpcsim
from hpcsim_graph.formats.cells import columns, is_number
from hpcsim_graph.formats.headings import likely_ends
from hpcsim_graph.formats.layout import ATTRIBUTES, Layout, rows_of
from hpcsim_graph.formats.lines import HEAD_LINES, Lines, TextFile
from hpcsim_graph.formats.reading import Edges, Reading

Rows = list[tuple[str, ...]]

_FIRST_LINES = {
    r"<(\?xml|graphml|gexf|!DOCTYPE|html)": "XML or HTML",
    r'[{\[]\s*($|["{\[])': "JSON",
    r'graph\s*(\[|$)|Creator "': "GML",
    r"(strict )?(di)?graph\b.*\{": "DOT",
    r"(?i)\*(vertices|network)": "Pajek's format",
    r"c( .*)?\n(c( .*)?\n)*p [a-z]+ \d+ \d+$|p [a-z]+ \d+ \d+$": "DIMACS' format",
    r"version https://git-lfs": "a Git LFS pointer",
    r"\(\d+, .*\) \(": "a list of tuples",
}
_SUFFIXES = {".graph": "METIS' format", ".metis": "METIS' format", ".sif": "Cytoscape's format"}
_EDGE_SUFFIXES = {".e", ".el", ".wel", ".edges", ".edgelist", ".csv", ".tsv", ".konect", ".mtx"}
STRAY = "a name is no whole number, though most are: mend it, or give --text_names"
_UNLESS = "If it is a list of edges, give --format edges"


def refuse_format(file: TextFile) -> None:
    start = "\n".join(text[:200] for text in file.head.text.to_pylist())
    found = [what for pattern, what in _FIRST_LINES.items() if re.match(pattern, start, re.M)]
    if what := next(iter(found), _SUFFIXES.get(file.suffix)):
        raise hpcsim.InputError(f"{file.path} looks like {what}, which is not read. {_UNLESS}")
    if file.comments and re.match(r"%\s*bip\b", file.comments[0]):
        raise hpcsim.InputError(
            f"{file.path} is bipartite, so one number names a different vertex in each column. "
            "To take them as the same, give --format edges"
        )


def refuse_marked(lines: Lines, layout: Layout) -> None:
    """Lines that would be edges, but that they start as comments do."""
    separator = layout.separator
    field, gap = (
        (f'("[^"]*"|[^{separator}]*)', f"[{separator}]") if separator else (r"\S*", r"\s+\S")
    )
    others = f"({gap}{field}){{{min(layout.width - 1, 99)}}}"
    lines = lines.rewritten(ATTRIBUTES, r"\1") if layout.attributes else lines
    lines.refuse(
        lines.matching(rf"^[#%][^\s#%{separator}]{field}{others}$"),
        "it may be a comment or an edge: give --marked comments or --marked names",
    )


def refuse_comments(file: TextFile, layout: Layout, reading: Reading) -> None:
    """Those above a list with no header may be its first edges, or head its columns otherwise."""
    rows = rows_of(file.above.rewritten(r"^[#%]+\s*", ""), layout.separator)
    if rows and len(rows[-1]) == layout.width and reading.columns is None:
        ends = likely_ends(rows[-1]) or layout.ends
        if ends != layout.ends:
            raise file.above.error(
                len(rows) - 1,
                f"it may head the columns (--columns {ends[0] + 1},{ends[1] + 1}), or be a "
                "comment alone (--columns 1,2)",
            )
    if rows and reading.marked is None and not layout.numeric:
        # Words above codes, such as #Drug Gene, are headings too.
        below = zip(*rows_of(file.head, layout.separator))
        coded = not layout.attributes and any(
            all(re.search(r"\d", cell) for cell in column) for column in below
        )
        headings = [
            bool(likely_ends(row) or (coded and not re.search(r"[\d#%]", "".join(row))))
            for row in rows
        ]
        refuse_marked(file.above.where(~np.array(headings)), layout)


def refuse_table(file: TextFile, layout: Layout) -> None:
    """Lines with equally many fields, whose first two are yet no edge."""
    lines = file.head.where(file.head.numbers > layout.after)
    lines = lines.where(~lines.matching(r"^[\s,;]*$"))
    if len(lines) < 2 or layout.attributes:
        return
    table = columns(lines, layout.separator, layout.width, range(min(layout.width, HEAD_LINES)))
    rows = list(zip(*(each.to_pylist() for each in table)))
    if layout.header is None:
        lines.refuse(
            [row[0].isdecimal() and bool(re.fullmatch(r"\d+(,\d+)+", row[1])) for row in rows],
            f"it seems to list several neighbours, which only blanks may part. {_UNLESS}",
        )
    if layout.width > 2:
        _refuse_triples(file, layout, rows)
        _refuse_matrix(file, layout, rows)
        _refuse_neighbours(file, layout, rows)


def _refuse_triples(file: TextFile, layout: Layout, rows: Rows) -> None:
    firsts, seconds, thirds = ({row[n] for row in rows} for n in range(3))
    arrows = all(re.fullmatch(r"<?[-=]+>?", cell) for cell in seconds)
    related = layout.text_weight and firsts & thirds and not seconds & (firsts | thirds)
    if layout.ends == (0, 1) and (arrows or related):
        raise hpcsim.InputError(
            f"{file.path}: its second column may hold relations (--columns 1,3), or the edges' "
            "ends (--columns 1,2)"
        )


def _refuse_matrix(file: TextFile, layout: Layout, rows: Rows) -> None:
    labelled = layout.header is not None and layout.ends == (1, 2)
    square = [row[labelled:] for row in rows]
    if len(square) == min(layout.width - labelled, HEAD_LINES) and all(
        is_number(cell) for row in square for cell in row
    ):
        diagonal = {row[n].strip("0.e+") for n, row in enumerate(square) if n < len(row)}
        if len(square) > 5 or (diagonal == {""} and len(square) > 2):
            raise hpcsim.InputError(
                f"{file.path} looks like a dense matrix: save it as Matrix Market. {_UNLESS}"
            )


def _refuse_neighbours(file: TextFile, layout: Layout, rows: Rows) -> None:
    """An adjacency list whose vertices all have the same degree."""
    if layout.separator or layout.header or file.suffix in _EDGE_SUFFIXES:
        return
    firsts = {row[0] for row in rows}
    # The start of a longer file cannot list every neighbour, but its vertices rise.
    whole = len(file.head) < HEAD_LINES
    if (
        len(firsts) == len(rows)
        and all(len(set(row)) == len(row) for row in rows)
        and all(firsts.issuperset(row) for row in (rows if whole else rows[50:60]))
    ):
        raise hpcsim.InputError(
            f"{file.path}: its lines may be edges with weights (--format edges), or vertices "
            "with their neighbours (--format adjacency)"
        )


def stray_words(edges: Edges) -> Any:
    """The names that are no integers, if they are so few that they may be slips. Else None."""
    names = edges.names
    if names.dtype != object or not any(map(str.isdecimal, names[:: len(names) // 100 + 1])):
        return None
    text = pa.array(names, pa.large_string())
    stray = ~np.asarray(pc.match_substring_regex(text, r"^-?\d+$"))
    # Leading zeros already show that the names are codes, which may well hold letters.
    most = 0.1 if pc.any(pc.match_substring_regex(text, r"^0\d+$")).as_py() else 0.5
    if not 0 < stray.mean() <= most:
        return None
    touched = np.count_nonzero(stray[edges.sources] | stray[edges.targets])
    return pa.array(names[stray], pa.string()) if 0 < touched <= most * len(edges.sources) else None


def refuse_counts(file: TextFile, edges: Edges) -> None:
    """A first line that gives the numbers of vertices and edges, or a matrix's size."""
    count = len(edges.sources) - 1
    found = re.fullmatch(rf"([0-9]{{1,18}})\s+(?:\1\s+)?{count}", file.head.text[0].as_py())
    if not found or edges.names.dtype.kind != "i" or count < 3:
        return
    vertices = int(found[1])
    largest = edges.names[max(np.max(edges.sources[1:]), np.max(edges.targets[1:]))]
    if len(found[0].split()) == 3 and largest <= vertices:
        raise file.head.error(
            0, "it may be a matrix's size (add the banner), or an edge (--header false)"
        )
    # A few edges among as many vertices may well look so by chance.
    if vertices - 1 <= largest <= vertices and (count > vertices or count >= 10):
        raise file.head.error(
            0, "it may count the vertices and edges (--header true), or be an edge (--header false)"
        )
