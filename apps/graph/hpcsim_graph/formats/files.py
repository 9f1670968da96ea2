"""Choose the reader for a graph's file."""

from pathlib import Path

import hpcsim
from hpcsim_graph.formats.cells import Weighing
from hpcsim_graph.formats.edge_list import EdgeList
from hpcsim_graph.formats.lines import OPENERS, TextFile
from hpcsim_graph.formats.lookalikes import refuse_format
from hpcsim_graph.formats.matrix_market import BANNER, MatrixMarket
from hpcsim_graph.formats.neighbour_list import NeighbourList
from hpcsim_graph.formats.reading import Reader, Reading
from hpcsim_graph.formats.sizes import check_size


def open_graph(path: Path, reading: Reading, weighing: Weighing) -> Reader:
    """It reads only the start of the file."""
    file = TextFile(path, reading.marked == "names")
    reader = _reader(file, reading, weighing)
    if weighing.lengths and reader.no_lengths:
        raise hpcsim.InputError(reader.no_lengths)
    vertices, edges = reader.size
    if vertices is not None or not file.compressed:  # A compressed list's length is a poor guess.
        check_size(str(path), vertices or 0, edges)
    return reader


def vertex_file(path: Path) -> Path | None:
    """Graphalytics' NAME.v beside NAME.e, if there is one."""
    plain = path.with_suffix("") if path.suffix.lower() in OPENERS else path
    endings = [spelt(f".v{end}") for spelt in (str.lower, str.upper) for end in ("", *OPENERS)]
    beside = (plain.with_name(plain.stem + ending) for ending in endings)
    return next(filter(Path.is_file, beside), None) if plain.suffix.lower() == ".e" else None


def _reader(file: TextFile, reading: Reading, weighing: Weighing) -> Reader:
    format = reading.format
    if format is None and any(map(BANNER.match, file.comments)):
        format = "mtx"
    if format == "mtx":
        _refuse_unused(file, reading, "a matrix", "separator", "columns", "vertices", "decimal")
        return MatrixMarket(file, reading, weighing)
    _refuse_unused(file, reading, "no matrix", "zeros")
    if file.suffix == ".v" and format is None:
        raise hpcsim.InputError(f"{file.path} lists vertices: give the file that ends in .e")
    vertices = reading.vertices or vertex_file(file.path)
    if format == "graphalytics" and file.suffix != ".e" and vertices is None:
        format = "adjacency"
    if format == "adjacency" or (format is None and file.suffix in (".adj", ".adjlist")):
        _refuse_unused(file, reading, "a list of neighbours", "separator", "columns", "decimal")
        return NeighbourList(file, reading, vertices)
    if format is None:
        refuse_format(file)
    elif format in ("graphalytics", "vertex_edge") and vertices is None:
        raise hpcsim.InputError(f"{file.path} has no NAME.v beside it: give --vertices")
    return EdgeList(file, reading, weighing, vertices)


def _refuse_unused(file: TextFile, reading: Reading, kind: str, *keys: str) -> None:
    for key in keys:
        if getattr(reading, key) is not None:
            raise hpcsim.InputError(f"{file.path} is {kind}, so --{key} does not apply")
