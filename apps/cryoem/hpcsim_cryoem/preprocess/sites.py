"""Where particles are to be cut out, and what is known of them: from picks or from a refinement."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.formats.coordinates import COORDINATES, places_in, read_coordinates, rows_of
from hpcsim_cryoem.formats.micrographs import MICROGRAPH, MICROGRAPH_PIXEL, Micrographs
from hpcsim_cryoem.formats.optics import places_of
from hpcsim_cryoem.formats.particles import ANGLES, ORIGINS, read_particles
from hpcsim_cryoem.formats.star import read_star
from hpcsim_cryoem.formats.table import Reals, Table, distinct, text_of
from hpcsim_cryoem.imaging.poses import matrices_of

_OF_THE_CTF = (
    "rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle", "rlnPhaseShift", "rlnCtfBfactor",
    "rlnCtfScalefactor", "rlnCtfMaxResolution", "rlnCtfFigureOfMerit",
)  # fmt: skip


@dataclass(frozen=True)
class Sites:
    series: Micrographs
    table: Table
    """A row for each particle."""
    optics_table: Table
    owner: npt.NDArray[np.int64]
    """Each one's row in the series."""
    warnings: tuple[str, ...] = ()

    @property
    def pixels_A(self) -> Reals:
        """Of each one's micrograph."""
        return np.array([each.pixel_A for each in self.series.optics])[
            self.series.group[self.owner]
        ]

    def with_ctf(self, replacing: bool) -> Self:
        """With their micrographs' CTF, if they have none or if `replacing`."""
        given = self.series.table.columns
        if "rlnDefocusU" not in given or ("rlnDefocusU" in self.table and not replacing):
            return self
        columns = {key: given[key][self.owner] if key in given else None for key in _OF_THE_CTF}
        return replace(self, table=self.table.changed(columns))

    def recentred(self, centre_A: Reals) -> Self:
        """Moved by whole pixels onto that point of the map. Their origins keep the remainder."""
        table, pixels_A = self.table, self.pixels_A[:, None]
        if not (ORIGINS[0] in table or centre_A.any()):
            return self
        origins_A = np.stack([table.numbers(label, 0) for label in ORIGINS], -1)
        if centre_A.any():
            origins_A -= (
                matrices_of(np.stack(list(map(table.numbers, ANGLES)), -1))[:, :2] @ centre_A
            )
        steps = np.rint(origins_A / pixels_A)
        moved = np.hstack([places_in(table) - steps, origins_A - steps * pixels_A])
        return replace(self, table=table.changed(dict(zip(COORDINATES + ORIGINS, moved.T))))


def picked_sites(series: Micrographs, files: Mapping[int, Path]) -> Sites:
    """With the columns that all files of coordinates have."""
    tables = {row: table for row in sorted(files) if len(table := read_coordinates(files[row]))}
    if not tables:
        raise hpcsim.InputError(f"none of the {len(files):,} files of coordinates holds a pick")
    first, *others = tables.values()
    shared = [label for label in first.columns if all(label in each for each in others)]
    columns = {key: np.concatenate([t.columns[key] for t in tables.values()]) for key in shared}
    owner = np.repeat(list(tables), list(map(len, tables.values())))
    columns["rlnOpticsGroup"] = series.table.columns["rlnOpticsGroup"][owner]
    return Sites(series, Table(first.path, "particles", columns), series.optics_table, owner)


def refined_sites(series: Micrographs, path: Path) -> Sites:
    """From one table of particles that names their micrographs. Its own optics are kept."""
    blocks = read_star(path)
    table = next((each for each in blocks.values() if COORDINATES[0] in each), None)
    if table is None or not len(table):
        raise hpcsim.InputError(f"{path} has no rows with {' and '.join(COORDINATES)}")
    table, optics = replace(table, loop=True), blocks.get("optics")
    if "rlnImageName" in table:  # This also turns RELION 3.0's origins into Å.
        particles = read_particles(path, series.project, imaging=False)
        table, optics = particles.table, particles.optics_table
    table.require(MICROGRAPH, *COORDINATES)
    names, place = distinct(table.columns[MICROGRAPH])
    rows, warnings = rows_of(series, list(map(text_of, names)))
    owner = np.array([-1 if row is None else row for row in rows])[place]
    if not (kept := owner >= 0).any():
        raise hpcsim.InputError(
            f"none of the micrographs of {path}, such as {text_of(names[0])}, is in "
            f"{series.table.path}"
        )
    table, owner = table.take(kept), owner[kept]
    if optics is None or "rlnOpticsGroup" not in table:
        table = table.changed({"rlnOpticsGroup": series.table.columns["rlnOpticsGroup"][owner]})
        optics = series.optics_table
    if lost := (~kept).sum():
        warnings.append(f"{lost:,} particles are left out: {series.table.path} lacks their files")
    sites = Sites(series, table, replace(optics, loop=True), owner, tuple(warnings))
    if MICROGRAPH_PIXEL not in optics:
        return sites
    # A few per cent are a new calibration of the same pixels. More is another binning.
    ratios = optics.numbers(MICROGRAPH_PIXEL)[places_of(optics, table)] / sites.pixels_A
    if not (rebinned := abs(ratios - 1) > 0.1).any():
        return sites
    places = np.rint(np.trunc(places_in(table)) * np.where(rebinned, ratios, 1)[:, None])
    return replace(sites, table=table.changed(dict(zip(COORDINATES, places.T))))
