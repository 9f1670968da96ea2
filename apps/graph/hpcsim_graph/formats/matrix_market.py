"""Matrix Market files: the entry in row i and column j is an edge from vertex i to vertex j."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import hpcsim
from hpcsim_graph.adjacency import MOST_VERTICES
from hpcsim_graph.formats.cells import BLANKS, Weighing, columns, numbers, weights, words
from hpcsim_graph.formats.lines import Lines, TextFile, converted
from hpcsim_graph.formats.reading import Edges, Reading, joined

# Network Repository's banners have a single %.
BANNER = re.compile(r"%+\s*MatrixMarket", re.IGNORECASE)
_WORDS = (
    ("matrix",),
    ("coordinate", "array"),
    ("real", "double", "integer", "unsigned-integer", "complex", "pattern"),
    ("general", "symmetric", "skew-symmetric", "hermitian"),
)
_COUNT = r"[0-9]{1,100}"


class MatrixMarket:
    def __init__(self, file: TextFile, reading: Reading, weighing: Weighing) -> None:
        self.file, self.reading, self.weighing = file, reading, weighing
        layout, self.field, self.symmetry = self._banner()
        self.dense, self.kind = layout == "array", f"a {self.symmetry} Matrix Market matrix"
        self.values = {"pattern": 0, "complex": 2}.get(self.field, 1)
        if self.dense and not self.values:
            raise hpcsim.InputError(f"{file.path}, line 1: an array cannot be a pattern")
        self.no_lengths = None
        if self.field == "complex":
            self.no_lengths = f"{file.path} is complex, and shortest paths need real weights"
        self.vertices, self.entries, self.after = self._size()
        self.size = self.vertices, self.entries
        self.width = self.values + 2 * (not self.dense)
        entries = words(file.head.where(file.head.numbers > self.after))
        if not self.values and len(entries):  # Some patterns carry a column of ones or times.
            self.width = max(2, int(np.bincount(np.diff(entries.offsets)).argmax()))

    def _banner(self) -> list[str]:
        banner = next(filter(BANNER.match, self.file.comments), None)
        if banner is None:
            raise hpcsim.InputError(
                f"{self.file.path} does not start with %%MatrixMarket: for a list of edges, "
                "give --format edges"
            )
        found = BANNER.sub("", banner).lower().split()
        for word, known in zip([*found, *["nothing"] * len(_WORDS)], _WORDS):
            if word not in known:
                raise hpcsim.InputError(
                    f"{self.file.path}, line 1: the banner has {word:.30} in place of "
                    + " or ".join(known)
                )
        return found[1:4]

    def _size(self) -> tuple[int, int, int]:
        """The vertices, the entries, and the number of the last line before those."""
        head = self.file.head
        counts, after = words(head)[0].as_py(), int(head.numbers[0])
        hidden = re.fullmatch(rf"%+\s*({_COUNT}\s+{_COUNT}\s+{_COUNT})\s*", self.file.comments[-1])
        if hidden and not self.values and len(counts) == 2:
            counts, after = hidden[1].split(), after - 1
        if len(counts) != 3 - self.dense or not all(re.fullmatch(_COUNT, n) for n in counts):
            wanted = "rows and columns" if self.dense else "rows, columns and entries"
            raise head.error(0, f"expected the numbers of {wanted}")
        rows, width, *stated = map(int, counts)
        if rows != width:
            raise head.error(0, f"the matrix is {rows:,} by {width:,}, and a graph's is square")
        if not 0 < rows <= MOST_VERTICES:
            raise head.error(0, f"a graph has 1 to {MOST_VERTICES:,} vertices, not {rows:,}")
        triangle = rows * (rows - 1) // 2 + rows * (self.symmetry != "skew-symmetric")
        entries = stated[0] if stated else rows * rows if self.symmetry == "general" else triangle
        # Small files are counted, which gives the plainer message.
        room = self.file.bytes * (1000 if self.file.compressed else 1) // 2
        if entries > max(room, 1 << 20):
            raise head.error(
                0, f"a file of {self.file.bytes:,} bytes cannot hold {entries:,} entries"
            )
        return rows, entries, after

    def read(self) -> Edges:
        blocks = self.file.parse(self._block, self.after)
        if (found := sum(block[0] for block in blocks)) != self.entries:
            raise hpcsim.InputError(
                f"{self.file.path}, line {self.file.head.numbers[0]}: it states {self.entries:,} "
                f"entries, and the file has {found:,}"
                + ": is it cut short?"
                * (found < self.entries)
            )
        _, tails, heads, values, zeros = (list(each) for each in zip(*blocks))
        sources, targets = self._places() if self.dense else (joined(tails), joined(heads))
        names = np.arange(1, self.vertices + 1)
        edges = Edges(names, sources, targets, joined(values, np.float32), self.no_lengths)
        return self._mirrored(self._without_zeros(edges, joined(zeros, np.bool_)))

    def _block(self, lines: Lines) -> tuple[int, Any, Any, Any, Any]:
        lines = lines.without_comments()
        cells = columns(lines, BLANKS, self.width, range(self.values + 2 * (not self.dense)))
        ends = [None] * 2 if self.dense else [self._indices(lines, cells.pop(0)) for _ in "ij"]
        parts = [numbers(lines, each) for each in cells]
        values = weights(lines, parts[0], self.weighing) if self.values == 1 else None
        if values is not None and self.weighing.lengths and self.symmetry == "skew-symmetric":
            lines.refuse(values > 0, "its mirror's weight is negative, in a skew-symmetric matrix")
        judged = parts and (self.dense or self.reading.zeros == "drop")
        return len(lines), ends[0], ends[1], values, ~np.any(parts, axis=0) if judged else None

    def _indices(self, lines: Lines, cells: Any) -> NDArray[np.int32]:
        problem = f"rows and columns are whole numbers from 1 to {self.vertices:,}"
        values = np.asarray(converted(cells, pa.int32(), lambda row: lines.error(row, problem)))
        lines.refuse((values < 1) | (values > self.vertices), problem)
        return values - 1

    def _places(self) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """An array is listed column by column, and a symmetric one from the diagonal down."""
        across, down = (
            np.indices((self.vertices,) * 2, np.int32).reshape(2, -1)
            if self.symmetry == "general"
            else np.triu_indices(self.vertices, self.symmetry == "skew-symmetric")
        )
        return down.astype(np.int32), across.astype(np.int32)

    def _without_zeros(self, edges: Edges, zeros: NDArray[np.bool_] | None) -> Edges:
        if zeros is None or self.reading.zeros == "keep":
            return edges
        if self.reading.zeros is None and (zeros & (edges.sources != edges.targets)).any():
            raise hpcsim.InputError(
                f"{self.file.path} is a dense array with zeros off its diagonal: give --zeros drop "
                "if those are no edges, or --zeros keep"
            )
        values = None if edges.weights is None else edges.weights[~zeros]
        return replace(
            edges, sources=edges.sources[~zeros], targets=edges.targets[~zeros], weights=values
        )

    def _mirrored(self, edges: Edges) -> Edges:
        skew = self.symmetry == "skew-symmetric"
        if self.symmetry == "general" or not (self.reading.directed or skew):
            return edges
        values = edges.weights
        if values is not None:
            values = joined([values, -values if skew else values], np.float32)
        ends = [edges.sources, edges.targets]
        return replace(edges, sources=joined(ends), targets=joined(ends[::-1]), weights=values)
