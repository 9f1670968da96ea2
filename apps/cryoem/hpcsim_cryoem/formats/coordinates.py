"""Picks: a file of coordinates for each micrograph, and the lists that tie the two together."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

import hpcsim
from hpcsim_cryoem.formats.micrographs import MICROGRAPH, Micrographs
from hpcsim_cryoem.formats.star import read_star
from hpcsim_cryoem.formats.table import Reals, Table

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
    try:
        lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise hpcsim.InputError(f"{path} cannot be read: {error.strerror}") from None
    count, rows = 4 if path.suffix == ".box" else 2, list[list[float]]()
    filled = [(n, line) for n, line in enumerate(lines, 1) if line.partition("#")[0].strip()]
    if path.suffix == ".star" and filled:  # RELION leaves an empty file where it finds nothing.
        tables = list(read_star(path).values())
        table = next((each for each in tables if COORDINATES[0] in each), tables[0])
        if len(table):
            places_in(table)
        return table
    for number, line in filled:
        words = line.partition("#")[0].split()
        if number == filled[0][0] and [word.lower() for word in words[:2]] == ["x", "y"]:
            continue
        try:
            rows.append([float(words[n]) for n in range(count)])
        except (ValueError, IndexError):
            raise hpcsim.InputError(
                f"{path}, line {number}: {line!r:.60} does not start with {count} numbers, with "
                "blanks between them"
            ) from None
    values = np.reshape(rows, (-1, count))
    centres = values[:, :2] + (values[:, 2:] // 2 if count == 4 else 0)
    table = Table(path, "", {}).changed(dict(zip(COORDINATES, centres.T)))
    places_in(table)
    return table


def rows_of(series: Micrographs, names: Sequence[str]) -> list[int | None]:
    """Where each of these distinct micrographs is in the series: by its path or else, as after
    another run of the motion correction, by a file name that no other has on either side."""

    def whole(name: str) -> str:
        return os.path.normpath(series.project / name)

    listed = series.table.text(MICROGRAPH)
    by_path = {whole(name): row for row, name in enumerate(listed)}
    ours, theirs = ([PurePosixPath(name).stem for name in each] for each in (listed, names))
    own, other = Counter(ours), Counter(theirs)
    by_stem = {stem: row for row, stem in enumerate(ours) if own[stem] == other[stem] == 1}
    return [by_path.get(whole(name), by_stem.get(stem)) for name, stem in zip(names, theirs)]


def files_in_list(series: Micrographs, table: Table) -> dict[int, Path]:
    """By row of the series, from a list such as autopick.star."""
    names = table.text(MICROGRAPH)
    counts = Counter(names)
    table.refuse(np.array([counts[name] > 1 for name in names]), MICROGRAPH, "as in another row")
    pairs = zip(rows_of(series, names), table.text(COORDINATE_FILE))
    return {row: series.project / name for row, name in pairs if row is not None}


def files_by_suffix(series: Micrographs, folder: Path | None, suffix: str) -> dict[int, Path]:
    """Those that exist: beside the micrographs, or in `folder` as RELION or `pick` puts them."""
    files, names = {}, Counter(path.stem for path in series.paths)
    for row, (name, path, stem) in enumerate(zip(series.names, series.paths, series.stems)):
        bare = [path.stem] * (names[path.stem] == 1)
        within = [stem, name.removesuffix(path.suffix).lstrip("/"), *bare]
        starts = [folder / each for each in within] if folder else [path.with_suffix("")]
        if found := next(filter(os.path.isfile, (f"{each}{suffix}" for each in starts)), None):
            files[row] = Path(found)
    return files
