"""A set of particles from a STAR or cryoSPARC file, held and written in RELION 3.1's layout."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.formats.cryosparc import read_cryosparc
from hpcsim_cryoem.formats.mrc import read_header
from hpcsim_cryoem.formats.optics import (
    Optics,
    completed,
    groups_of,
    lacking,
    places_of,
    split_optics,
    with_constants,
)
from hpcsim_cryoem.formats.star import read_star, write_star
from hpcsim_cryoem.formats.table import Reals, Table, distinct, text_of

__all__ = ["ANGLES", "ORIGINS", "Optics", "Particles", "image_names", "read_particles"]

Integers = npt.NDArray[np.int32]
A = TypeVar("A", bound=npt.NDArray[Any])

ANGLES = ("rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi")
ORIGINS = ("rlnOriginXAngst", "rlnOriginYAngst")

_UNSUPPORTED = {
    "rlnTomoName": "tomography",
    "rlnTomoParticleName": "tomography",
    "rlnTomoParticlesFile": "tomography",
    "rlnCtfImage": "tomography",
    "rlnHelicalTubeID": "helical",
}


@dataclass(frozen=True)
class ImageNames:
    stacks: list[str]
    """From the project's folder."""
    stack: Integers
    """Each particle's, as a place in `stacks`."""
    number: Integers
    """From 1, or 0 for a file of one image that is named with no number."""


def image_names(table: Table, label: str) -> ImageNames:
    """From `N@path`, `N@path:mrcs` or a bare path."""
    words = table.columns[label]
    if np.isin(words.astype("S1"), (b'"', b"'")).any():
        words = np.array([text_of(each).encode(errors="surrogateescape") for each in words])
    parts = np.char.partition(words, b"@")
    numbered = np.strings.isdigit(parts[:, 0]) & (parts[:, 1] != b"")
    number = np.where(numbered, parts[:, 0], b"0").astype(float)
    unfit = numbered & ((number < 1) | (number >= 2**31))
    table.refuse(unfit, label, "and a stack's images are numbered from 1")
    names, stack = distinct(np.where(numbered, parts[:, 2], words))
    stacks = [text_of(name).removesuffix(":mrcs").removesuffix(":mrc") for name in names]
    return ImageNames(stacks, _shared(stack), _shared(number.astype(np.int32)))


@dataclass(frozen=True, eq=False)
class Particles:
    """Its arrays are read-only, since all who read the file share them."""

    table: Table
    optics_table: Table
    optics: tuple[Optics, ...] = ()
    sign: int = 1
    """-1 where the images must be negated to make protein white."""
    other_blocks: Mapping[str, Table] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    """The aberrations of a cryoSPARC file that were not converted."""

    @property
    def path(self) -> Path:
        return self.table.path

    def __len__(self) -> int:
        return len(self.table)

    def has(self, label: str) -> bool:
        return label in self.table

    def numbers(self, label: str) -> Reals:
        return self.table.numbers(label)

    def require(self, *labels: str) -> None:
        self.table.require(*labels)

    def where(self, row: int) -> str:
        """The file and the row in it, for a message."""
        return self.table.where(row)

    def take(self, rows: npt.ArrayLike) -> Self:
        """By their indices, or by a mask. The optics groups stay as they are."""
        return replace(self, table=self.table.take(rows))

    @cached_property
    def group(self) -> Integers:
        """Places in `optics`."""
        return _shared(places_of(self.optics_table, self.table))

    @cached_property
    def ctf(self) -> Reals | None:
        """Rows of defocus U and V in Å, their angle and the phase shift in degrees, B, scale."""
        if not (self.has("rlnDefocusU") or self.has("rlnDefocusV")):
            return None
        # One defocus alone means no astigmatism. A part of the three is a column lost.
        if self.has("rlnDefocusV") or self.has("rlnDefocusAngle"):
            self.require("rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle")
        second = "rlnDefocusV" if self.has("rlnDefocusV") else "rlnDefocusU"
        zeros = dict.fromkeys(("rlnDefocusAngle", "rlnPhaseShift", "rlnCtfBfactor"), 0)
        columns = [self.numbers("rlnDefocusU"), self.numbers(second)]
        columns += [
            self.table.numbers(*each) for each in (*zeros.items(), ("rlnCtfScalefactor", 1))
        ]
        return _shared(np.stack(columns, -1))

    @cached_property
    def angles_deg(self) -> Reals | None:
        """Rows of rot, tilt and psi."""
        if not any(map(self.has, ANGLES)):
            return None
        return _shared(np.stack([self.table.numbers(label, 0) for label in ANGLES], -1))

    @cached_property
    def origins_A(self) -> Reals:
        if any(map(self.has, ORIGINS)):
            self.require(*ORIGINS)
        return _shared(np.stack([self.table.numbers(label, 0) for label in ORIGINS], -1))

    @cached_property
    def half(self) -> Integers | None:
        half = self.table.integers("rlnRandomSubset", 0)
        if not half.any():
            return None
        self.table.refuse((half < 1) | (half > 2), "rlnRandomSubset", "and must be 1 or 2")
        return _shared(half)

    @cached_property
    def classes(self) -> Integers | None:
        """From 1. A particle that was never classified has 0."""
        classes = np.maximum(self.table.integers("rlnClassNumber", 0), 0)
        return _shared(classes) if classes.any() else None

    @cached_property
    def _scale_groups(self) -> tuple[tuple[str, ...], Integers]:
        for label in ("rlnGroupName", "rlnMicrographName"):
            if self.has(label):
                words, place = distinct(self.table.columns[label])
                return tuple(map(text_of, words)), _shared(place)
        groups, place = distinct(self.group)
        return tuple(self.optics[group].name for group in groups), _shared(place)

    @property
    def scale_group(self) -> Integers:
        """Places in `scale_group_names`, of the particles that share a grey scale."""
        return self._scale_groups[1]

    @property
    def scale_group_names(self) -> tuple[str, ...]:
        return self._scale_groups[0]

    @cached_property
    def images(self) -> ImageNames:
        return image_names(self.table, "rlnImageName")

    def write(self, path: Path, changes: Mapping[str, Any] | None = None) -> None:
        """`changes` replace or add columns, and None removes one. All else is as it was read."""
        table = self.table.changed(changes or {})
        if self.sign < 0 and self.ctf is not None:
            # STAR files have no label for dark protein, but half a turn of phase negates the CTF.
            table = table.changed({"rlnPhaseShift": table.numbers("rlnPhaseShift", 0) + 180})
        write_star(path, {**self.other_blocks, "optics": self.optics_table, "particles": table})


def _shared(array: A) -> A:
    array.flags.writeable = False
    return array


def read_particles(
    path: Path, project: Path = Path(), pixel_A: float | None = None, *, imaging: bool = True
) -> Particles:
    """`project` is where the file's paths start, and `pixel_A` is for a file that has none.

    Without `imaging`, what only the work on pixels needs may be missing: the microscope's
    constants, the MTF files, which are not read, and the box, which is then 0.
    """
    try:
        status = Path(path).stat()
    except OSError as error:
        raise hpcsim.InputError(f"{path} cannot be read: {error.strerror}") from None
    version = (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    return _read(Path(path), Path(project).absolute(), pixel_A, imaging, version)


@functools.lru_cache(1)
def _read(
    path: Path, project: Path, pixel_A: float | None, imaging: bool, version: object
) -> Particles:
    sign, left_out = 1, list[str]()
    if path.suffix.lower() == ".cs":
        table, sign, left_out = read_cryosparc(path)
        blocks = {"particles": table}
    else:
        blocks = read_star(path)
    _refuse_unsupported(blocks)
    table = replace(blocks.pop(_particle_block(path, blocks)), name="particles", loop=True)
    if not len(table):
        raise hpcsim.InputError(f"{path} holds no particles: its table is empty")
    if "optics" in blocks:
        optics = replace(blocks.pop("optics"), loop=True)
        if len(optics) == 1 and "rlnOpticsGroup" not in table:
            table = table.changed({"rlnOpticsGroup": optics.integers("rlnOpticsGroup")})
    else:
        optics, table = split_optics(table)
    particles = Particles(table, completed(optics, pixel_A), (), sign, blocks, tuple(left_out))
    particles = _with_boxes(_in_angstroms(particles), project, imaging)
    optics = with_constants(particles.optics_table, particles.table, particles.group)
    particles = replace(particles, optics_table=optics, optics=groups_of(optics, project, imaging))
    # Bad values are refused now, before any work.
    for name in ("images", "group", "ctf", "angles_deg", "origins_A", "half", "classes"):
        getattr(particles, name)
    if imaging and particles.ctf is not None:
        optics.require(*lacking(optics))
    return particles


def _refuse_unsupported(blocks: Mapping[str, Table]) -> None:
    for table in blocks.values():
        for label, kind in _UNSUPPORTED.items():
            if label in table:
                raise hpcsim.InputError(
                    f"{table.path} has {label}, and {kind} data are not supported"
                )
        solid = table.integers("rlnImageDimensionality", 2) != 2
        table.refuse(solid, "rlnImageDimensionality", "and 3-D images are not supported")


def _particle_block(path: Path, blocks: Mapping[str, Table]) -> str:
    if "particles" in blocks:
        blocks["particles"].require("rlnImageName")
        return "particles"
    names = [name for name, table in blocks.items() if "rlnImageName" in table]
    if len(names) > 1:
        raise hpcsim.InputError(
            f"{path} has particles in data_{names[0]} and data_{names[1]}: join them in one block"
        )
    if not names:
        raise hpcsim.InputError(
            f"{path} holds no particles: none of its blocks has the "
            "column rlnImageName. A run's particles are in its _data.star"
        )
    return names[0]


def _in_angstroms(particles: Particles) -> Particles:
    pixel_A = particles.optics_table.numbers("rlnImagePixelSize")[particles.group]
    changes: dict[str, Any] = {}
    for label in ("rlnOriginX", "rlnOriginY", "rlnOriginXPrior", "rlnOriginYPrior"):
        if particles.has(label) and not particles.has(f"{label}Angst"):
            changes |= {f"{label}Angst": particles.numbers(label) * pixel_A, label: None}
    return replace(particles, table=particles.table.changed(changes))


def _with_boxes(particles: Particles, project: Path, needed: bool) -> Particles:
    """RELION 3.0 leaves the box to the stacks."""
    optics = particles.optics_table
    if "rlnImageSize" in optics:
        return particles
    names, boxes = particles.images, np.zeros(len(optics), np.int32)
    for group in np.unique(particles.group):
        rows = np.flatnonzero(particles.group == group)
        paths = (project / names.stacks[stack] for stack in distinct(names.stack[rows])[0])
        path = next(filter(os.path.exists, paths), None)
        if not path and needed:
            raise hpcsim.InputError(
                f"{particles.where(rows[0])}: the stack "
                f"{project / names.stacks[names.stack[rows[0]]]} is missing. Image paths start "
                "from --project"
            )
        if not path:
            return particles
        boxes[group] = read_header(path).shape[2]
    boxes[boxes == 0] = boxes.max()  # Of groups that no particle is in.
    return replace(particles, optics_table=optics.changed({"rlnImageSize": boxes}))
