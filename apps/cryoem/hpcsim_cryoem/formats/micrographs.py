"""A set of movies or micrographs from a STAR file or a wildcard, in RELION 3.1's layout."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.formats.optics import Optics, completed, groups_of, places_of, split_optics
from hpcsim_cryoem.formats.star import read_star, write_star
from hpcsim_cryoem.formats.table import Table

MOVIE, MICROGRAPH = "rlnMicrographMovieName", "rlnMicrographName"
MOVIE_PIXEL, MICROGRAPH_PIXEL = "rlnMicrographOriginalPixelSize", "rlnMicrographPixelSize"
SPECTRUM, NO_DW = "rlnCtfPowerSpectrum", "rlnMicrographNameNoDW"

_FLAGS = {
    MOVIE_PIXEL: "angpix", MICROGRAPH_PIXEL: "angpix", "rlnVoltage": "voltage",
    "rlnSphericalAberration": "cs", "rlnAmplitudeContrast": "amplitude_contrast",
}  # fmt: skip
_OPTIONAL = {SPECTRUM: ("--spectra", "--grouping_for_ps"), NO_DW: ("--use_noDW", "--save_noDW")}
"""The flag that asks for each of these columns, and that with which `motion` writes it."""
_OF_A_JOB = re.compile(r".*/job\d{3,}/")


@dataclass(frozen=True, eq=False)
class Micrographs:
    table: Table
    optics_table: Table
    label: str
    """The column that names the files: `MOVIE`, `MICROGRAPH`, or another such as a spectrum's."""
    project: Path
    whole_names: bool = False
    """`stems` keep all folders of names within the project, where RELION 3.1 looks for picks."""

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: npt.ArrayLike) -> Self:
        """By their indices, or by a mask. The optics groups stay as they are."""
        return replace(self, table=self.table.take(rows))

    @cached_property
    def names(self) -> list[str]:
        """As the STAR file has them."""
        return [name.removesuffix(":mrc") for name in self.table.text(self.label)]

    @cached_property
    def paths(self) -> list[Path]:
        return [self.project / name for name in self.names]

    @cached_property
    def stems(self) -> list[str]:
        """Where each one's results go in an output folder, with no ending: "Movies/a".

        As in RELION, that is what follows the folder of the job that made it. Other names keep
        the last folder that all of them share, and what follows it.
        """
        names = [os.path.normpath(name) for name in self.names]
        if all(map(_OF_A_JOB.match, names)):
            names = [_OF_A_JOB.sub("", name) for name in names]
        elif (far := any(name.startswith(("/", "../")) for name in names)) or not self.whole_names:
            if far:
                names = [os.path.abspath(self.project / name) for name in names]
            shared = os.path.dirname(os.path.commonpath([os.path.dirname(n) for n in names]))
            names = [name.removeprefix(shared).lstrip("/") for name in names]
        stems = [name.removesuffix(PurePosixPath(name).suffix) for name in names]
        first = {stem: row for row, stem in reversed(list(enumerate(stems)))}
        again = np.array([first[stem] != row for row, stem in enumerate(stems)])
        self.table.refuse(again, self.label, "whose results would replace an earlier row's")
        return stems

    @cached_property
    def group(self) -> npt.NDArray[np.int32]:
        """Places in `optics`."""
        return places_of(self.optics_table, self.table)

    @cached_property
    def optics(self) -> tuple[Optics, ...]:
        """With the pixel size of the files that `label` names, and no box."""
        pixels = self.optics_table.numbers(_pixel_label(self.label))
        self.optics_table.refuse(pixels <= 0, _pixel_label(self.label), "and must be above 0")
        table = completed(self.optics_table.changed({"rlnImagePixelSize": pixels}), None)
        return groups_of(table, self.project, with_mtf=False)

    def optics_of(self, row: int) -> Optics:
        return self.optics[self.group[row]]

    def write(
        self,
        path: Path,
        changes: Mapping[str, Any] | None = None,
        optics: Mapping[str, Any] | None = None,
    ) -> None:
        """`changes` and `optics` replace or add columns of the two tables, and None removes one."""
        table = self.table.changed(changes or {})
        block = "movies" if MOVIE in table and MICROGRAPH not in table else "micrographs"
        write_star(path, {"optics": self.optics_table.changed(optics or {}), block: table})


def name_from(project: Path, path: Path) -> str:
    """For a STAR file: from `project` if it lies within, and else absolute."""
    for start, whole in (
        (project.absolute(), path.absolute()),
        (project.resolve(), path.resolve()),
    ):
        if whole.is_relative_to(start) and ".." not in whole.relative_to(start).parts:
            return str(whole.relative_to(start))
    return os.path.abspath(path)


def _pixel_label(label: str) -> str:
    return MOVIE_PIXEL if label == MOVIE else MICROGRAPH_PIXEL


def read_micrographs(
    path: Path,
    project: Path = Path(),
    label: str = MICROGRAPH,
    given: Mapping[str, float | None] | None = None,
    needed: Sequence[str] = (),
) -> Micrographs:
    """From a STAR file, an image's file, or a pattern of such files with * or ?.

    `given` has values by the flags angpix, voltage, cs and amplitude_contrast, for input that
    lacks them. The pixel size must be known, and so must the labels of optics in `needed`.
    """
    path, project = Path(path), Path(project).absolute()
    table, optics = (
        _of_star(path, label) if path.suffix.lower() == ".star" else _of(path, project, label)
    )
    pixel = _pixel_label(label)
    if pixel not in optics and "rlnMagnification" in optics and "rlnDetectorPixelSize" in optics:
        optics = optics.changed({pixel: completed(optics, None).numbers("rlnImagePixelSize")})
    for column in (pixel, *list(_FLAGS)[2:]):
        flag = _FLAGS[column]
        value = (given or {}).get(flag)
        if column in optics and value is not None:
            own = optics.numbers(column)
            reason = f"and --{flag}, which is for files that have none, is {value:g}: leave it out"
            optics.refuse(abs(own - value) > 0.005 * abs(own), column, reason)
        elif value is not None:
            optics = optics.changed({column: float(value)})
        elif column not in optics and column in (pixel, *needed):
            raise hpcsim.InputError(f"{path} gives no {column}: give --{flag}")
    if "rlnOpticsGroupName" not in optics:
        names = [f"opticsGroup{number}" for number in optics.integers("rlnOpticsGroup")]
        optics = optics.changed({"rlnOpticsGroupName": names})
    found = Micrographs(table, optics, label, project)
    for name in ("stems", "group", "optics"):  # Bad values are refused now, before any work.
        getattr(found, name)
    return found


def _of_star(path: Path, label: str) -> tuple[Table, Table]:
    blocks, kind = read_star(path), "movies" if label == MOVIE else "micrographs"
    tables = [table for table in blocks.values() if label in table]
    if not tables and label in _OPTIONAL and any(MICROGRAPH in each for each in blocks.values()):
        flag, of_motion = _OPTIONAL[label]
        raise hpcsim.InputError(
            f"{path} has no column {label}: leave out {flag}, or run motion with {of_motion}"
        )
    if not tables:
        raise hpcsim.InputError(
            f"{path} lists no {kind}: none of its blocks has the column {label}"
        )
    table = replace(tables[0], loop=True)
    if "rlnImageName" in table:
        raise hpcsim.InputError(f"{path} lists particles, where a list of {kind} is needed")
    if not len(table):
        raise hpcsim.InputError(f"{path} lists no {kind}: its table is empty")
    if "optics" not in blocks:
        optics, table = split_optics(table)
        return table, optics
    optics = replace(blocks["optics"], loop=True)
    if len(optics) == 1 and "rlnOpticsGroup" not in table:
        table = table.changed({"rlnOpticsGroup": optics.integers("rlnOpticsGroup")})
    return table, optics


def _of(pattern: Path, project: Path, label: str) -> tuple[Table, Table]:
    escaped = str(pattern).replace("[", "[[]")
    files = sorted(filter(os.path.isfile, glob.glob(escaped)))
    if not files:
        hint = ": name its files, as in 'Movies/*.tif'" if pattern.is_dir() else ""
        raise hpcsim.InputError(f"no file matches {pattern}{hint}")
    names = [name_from(project, Path(file)) for file in files]
    table = Table(pattern, "", {}).changed({label: names}).changed({"rlnOpticsGroup": 1})
    return table, Table(pattern, "optics", {}).changed({"rlnOpticsGroup": [1]})
