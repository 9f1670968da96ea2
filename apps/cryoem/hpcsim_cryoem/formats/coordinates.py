"""Picks: a file of coordinates for each micrograph, and the lists that tie the two together."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

import hpcsim
from hpcsim_cryoem.formats.micrographs import MICROGRAPH, Micrographs
from hpcsim_cryoem.formats.star import read_star
from hpcsim_cryoem.formats.table import Reals, Table
from hpcsim_cryoem.formats.text_rows import text_rows

COORDINATES = ("rlnCoordinateX", "rlnCoordinateY")
"""In the micrograph's pixels, from 0 at the first that its file holds."""
COORDINATE_FILE = "rlnMicrographCoordinates"


def places_in(table: Table) -> Reals:
    """Rows of (x, y)."""
    columns = [table.numbers(label) for label in COORDINATES]
    for label, values in zip(COORDINATES, columns):
        table.refuse(abs(values) > 1e6, label, "which is no place in a micrograph")
    return np.stack(columns, -1)


def read_coordinates(path: Path) -> Table:
    """A STAR file, EMAN's .box with each corner and size, or plain rows that start with x and y."""
    suffix, filled = path.suffix.lower(), text_rows(path)
    count, rows = 4 if suffix == ".box" else 2, list[list[float]]()
    if suffix == ".star" and any(filled):  # RELION leaves an empty file where it finds nothing.
        tables = list(read_star(path).values())
        table = next((each for each in tables if COORDINATES[0] in each), tables[0])
        if len(table):
            places_in(table)
        return table
    for number, words in filled:
        if not rows and [word.lower() for word in words[:2]] == ["x", "y"]:
            continue
        try:
            rows.append([float(words[n]) for n in range(count)])
        except (ValueError, IndexError):
            raise hpcsim.InputError(
                f"{path}, line {number}: {' '.join(words)!r:.60} does not start with {count} "
                "numbers, whose decimals follow a point"
            ) from None
    values = np.reshape(rows, (-1, count))
    with np.errstate(all="ignore"):  # What is not finite is refused below.
        centres = values[:, :2] + (values[:, 2:] // 2 if count == 4 else 0)
    table = Table(path, "", {}).changed(dict(zip(COORDINATES, centres.T)))
    places_in(table)
    return table


def rows_of(series: Micrographs, names: Sequence[str]) -> tuple[list[int | None], list[str]]:
    """Where each of these distinct micrographs is in the series, and a warning.

    If no path is on both sides, they may be those of another run of the motion correction. The ends
    of the paths then decide: the file's name, with as many folders as tell each side's apart.
    Folders that lie side by side are taken for different grids, which reuse their files' names.
    """
    ours, theirs = (
        [Path(os.path.normpath(series.project / name)) for name in each]
        for each in (series.table.text(MICROGRAPH), names)
    )
    by_path = {path: row for row, path in enumerate(ours)}
    folders = [{path.parent for path in each} for each in (ours, theirs)]
    shared = {f.parent for f in folders[0]} & {f.parent for f in folders[1]}
    if shared or not by_path.keys().isdisjoint(theirs):
        return list(map(by_path.get, theirs)), []
    depth = max(
        len(f.relative_to(os.path.commonpath(each)).parts) for each in folders for f in each
    )
    own, other = (
        [(*p.parent.parts, p.stem)[-1 - depth :] for p in each] for each in (ours, theirs)
    )
    counts, by_end = Counter(own + other), {end: row for row, end in enumerate(own)}
    rows = [by_end.get(end) if counts[end] == 2 else None for end in other]
    pairs = (f"{n} is taken to be {series.names[r]}" for n, r in zip(names, rows) if r is not None)
    warning = "No micrograph has the same path in both lists, so their names decide: "
    return rows, [warning + pair for pair in islice(pairs, 1)]


def files_in_list(series: Micrographs, table: Table) -> tuple[dict[int, Path], list[str]]:
    """By row of the series, from a list such as autopick.star. With a warning."""
    names = table.text(MICROGRAPH)
    counts = Counter(names)
    table.refuse(np.array([counts[name] > 1 for name in names]), MICROGRAPH, "as in another row")
    rows, warnings = rows_of(series, names)
    pairs = zip(rows, table.text(COORDINATE_FILE))
    return {row: series.project / name for row, name in pairs if row is not None}, warnings


def files_by_suffix(series: Micrographs, folder: Path | None, suffix: str) -> dict[int, Path]:
    """Those that exist: beside the micrographs, or in `folder` as RELION or `pick` puts them."""
    files, together = {}, len({path.parent for path in series.paths}) == 1
    for row, (name, path, stem) in enumerate(zip(series.names, series.paths, series.stems)):
        within = [name.removesuffix(path.suffix).lstrip("/"), stem, *[path.stem] * together]
        starts = [folder / each for each in within] if folder else [path.with_suffix("")]
        if found := next(filter(os.path.isfile, (f"{each}{suffix}" for each in starts)), None):
            files[row] = Path(found)
    return files
