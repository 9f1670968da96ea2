"""RELION's optics groups: their table, and its making from the particles of older files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.formats.star import read_star
from hpcsim_cryoem.formats.table import Reals, Table, distinct

_MICROSCOPE = {"rlnVoltage": 300, "rlnSphericalAberration": 2.7, "rlnAmplitudeContrast": 0.1}
"""With what stands in for them where no CTF is computed."""
_MATRIX = {"rlnMagMat00": 1, "rlnMagMat01": 0, "rlnMagMat10": 0, "rlnMagMat11": 1}
_OF_A_GROUP = (
    "rlnOpticsGroup", "rlnOpticsGroupName", *_MICROSCOPE, "rlnImagePixelSize", "rlnImageSize",
    "rlnImageDimensionality", "rlnDetectorPixelSize", "rlnMagnification", "rlnBeamTiltClass",
    "rlnBeamTiltX", "rlnBeamTiltY", "rlnOddZernike", "rlnEvenZernike", *_MATRIX, "rlnMtfFileName",
    "rlnMicrographOriginalPixelSize", "rlnCtfDataAreCtfPremultiplied", "rlnCtfDataArePhaseFlipped",
)  # fmt: skip


@dataclass(frozen=True)
class Optics:
    number: int
    name: str
    pixel_A: float
    box: int
    voltage_kV: float
    cs_mm: float
    amplitude_contrast: float
    beam_tilt_mrad: tuple[float, float] = (0, 0)
    odd_zernike: tuple[float, ...] = ()
    even_zernike: tuple[float, ...] = ()
    magnification: tuple[tuple[float, float], tuple[float, float]] = ((1, 0), (0, 1))
    mtf: tuple[Reals, Reals] | None = None
    """Rising frequencies in 1/Å, and the detector's response at them."""
    premultiplied: bool = False
    phase_flipped: bool = False


def split_optics(particles: Table) -> tuple[Table, Table]:
    """The optics table and the rest, of particles that each carry their own, as in RELION 3.0."""
    labels = [label for label in _OF_A_GROUP if label in particles]
    group = np.zeros(len(particles), np.int64)
    for label in labels:
        values, place = distinct(particles.columns[label])
        if len(values) > 1:
            group = distinct(group * len(values) + place)[1].astype(np.int64)
    firsts = particles.take(np.unique(group, return_index=True)[1])
    optics = firsts.changed({label: None for label in firsts.columns if label not in labels})
    numbers: npt.NDArray[np.int32] = np.arange(1, len(firsts) + 1, dtype=np.int32)
    if "rlnOpticsGroup" in optics and len(set(optics.integers("rlnOpticsGroup"))) == len(firsts):
        numbers = optics.integers("rlnOpticsGroup")
    optics = optics.changed({"rlnOpticsGroup": numbers})
    moved = dict.fromkeys(set(labels) - {"rlnBeamTiltClass"})
    return optics.changed({"rlnBeamTiltClass": None}), particles.changed(
        moved | {"rlnOpticsGroup": numbers[group]}
    )


def completed(optics: Table, pixel_A: float | None) -> Table:
    """With a name and a pixel size for each group. `pixel_A` is for a file that has none."""
    if "rlnOpticsGroupName" not in optics:
        names = [f"opticsGroup{number}" for number in optics.integers("rlnOpticsGroup")]
        optics = optics.changed({"rlnOpticsGroupName": names})
    if "rlnImagePixelSize" not in optics:
        if "rlnDetectorPixelSize" in optics and "rlnMagnification" in optics:
            detector = _positive(optics, "rlnDetectorPixelSize")
            pixels = 1e4 * detector / _positive(optics, "rlnMagnification")
            optics = optics.changed(
                {
                    "rlnImagePixelSize": pixels,
                    "rlnDetectorPixelSize": None,
                    "rlnMagnification": None,
                }
            )
        elif pixel_A is not None:
            optics = optics.changed({"rlnImagePixelSize": float(pixel_A)})
        else:
            raise hpcsim.InputError(
                f"{optics.path} has no pixel size (rlnImagePixelSize, or rlnDetectorPixelSize and "
                "rlnMagnification): give --angpix"
            )
    pixels = _positive(optics, "rlnImagePixelSize")
    if pixel_A is not None:
        reason = f"and --angpix, which is for files that have none, is {pixel_A:g}: leave it out"
        optics.refuse(abs(pixels - pixel_A) > 0.005 * pixels, "rlnImagePixelSize", reason)
    return optics.changed(
        {} if "rlnImageDimensionality" in optics else {"rlnImageDimensionality": 2}
    )


def places_of(optics: Table, table: Table) -> npt.NDArray[np.int32]:
    """For each row of `table`, the row of its optics group."""
    known = optics.integers("rlnOpticsGroup")
    order = np.argsort(known, kind="stable")
    again = np.isin(np.arange(len(known)), order[1:][np.diff(known[order]) == 0])
    optics.refuse(again, "rlnOpticsGroup", "as in an earlier row")
    wanted = table.integers("rlnOpticsGroup")
    table.refuse(~np.isin(wanted, known), "rlnOpticsGroup", "which data_optics lacks")
    return order[np.searchsorted(known[order], wanted)].astype(np.int32)


def with_constants(optics: Table, particles: Table, group: npt.NDArray[np.int32]) -> Table:
    """Some programs give the microscope's constants with each particle, beside an optics table."""
    for label in filter(particles.__contains__, _MICROSCOPE):
        own = particles.numbers(label)
        if label not in optics:
            shared = np.full(len(optics), own[0])
            shared[group] = own
            optics = optics.changed({label: shared})
        unlike = abs(own - optics.numbers(label)[group]) > 1e-3
        particles.refuse(unlike, label, "unlike its optics group's: remove one of the two columns")
    return optics


def lacking(optics: Table) -> list[str]:
    """Those of the labels that a CTF needs."""
    return [label for label in _MICROSCOPE if label not in optics]


def mtf_files(optics: Table, project: Path) -> list[Path | None]:
    """Each group's."""
    names = optics.text("rlnMtfFileName") if "rlnMtfFileName" in optics else [""] * len(optics)
    return [project / name if name not in ("", "None") else None for name in names]


def groups_of(optics: Table, project: Path, with_mtf: bool) -> tuple[Optics, ...]:
    voltage, cs, contrast = (optics.numbers(*each) for each in _MICROSCOPE.items())
    optics.refuse((voltage < 1) | (voltage > 3000), "rlnVoltage", "which is not a voltage in kV")
    optics.refuse((contrast < 0) | (contrast > 1), "rlnAmplitudeContrast", "not from 0 to 1")
    box = optics.integers("rlnImageSize", 0)
    if "rlnImageSize" in optics:
        optics.refuse(box < 2, "rlnImageSize", "which is not the side of an image")
    matrix = np.stack([optics.numbers(*each) for each in _MATRIX.items()], -1).reshape(-1, 2, 2)
    if (flat := abs(np.linalg.det(matrix)) < 1e-6).any():
        raise hpcsim.InputError(
            f"{optics.where(int(flat.argmax()))}: the matrix of rlnMagMat00 to rlnMagMat11 has no "
            "inverse (without distortion it is 1, 0, 0, 1)"
        )
    files = mtf_files(optics, project) if with_mtf else [None] * len(optics)
    columns = (
        optics.integers("rlnOpticsGroup").tolist(),
        optics.text("rlnOpticsGroupName"),
        *(
            each.tolist()
            for each in (optics.numbers("rlnImagePixelSize"), box, voltage, cs, contrast)
        ),
        zip(*(optics.numbers(f"rlnBeamTilt{axis}", 0).tolist() for axis in "XY")),
        _lists(optics, "rlnOddZernike"),
        _lists(optics, "rlnEvenZernike"),
        [tuple(map(tuple, each)) for each in matrix.tolist()],
        [file and _mtf(optics, row, file) for row, file in enumerate(files)],
        (optics.integers("rlnCtfDataAreCtfPremultiplied", 0) != 0).tolist(),
        (optics.integers("rlnCtfDataArePhaseFlipped", 0) != 0).tolist(),
    )
    return tuple(Optics(*fields) for fields in zip(*columns))


def read_mtf(path: Path) -> tuple[Reals, Reals]:
    """A detector's transfer: frequencies in waves a pixel, and its values there."""
    table = next(iter(read_star(path).values()))
    per_pixel, values = table.numbers("rlnResolutionInversePixel"), _positive(table, "rlnMtfValue")
    if len(table) < 2:
        raise hpcsim.InputError(f"{path} has {len(table)} rows, and an MTF needs at least 2")
    falling = np.diff(per_pixel, prepend=-np.inf) <= 0
    table.refuse(falling, "rlnResolutionInversePixel", "which is not above the row before")
    return per_pixel, values


def _positive(table: Table, label: str) -> Reals:
    values = table.numbers(label)
    table.refuse(values <= 0, label, "and must be above 0")
    return values


def _lists(optics: Table, label: str) -> list[tuple[float, ...]]:
    lists = []
    for text in optics.text(label) if label in optics else [""] * len(optics):
        inner = text.strip("[] ")
        try:
            lists.append(tuple(map(float, inner.split(","))) if inner else ())
        except ValueError:
            lists.append((np.nan,))
    unfit = np.array([not np.isfinite(each).all() for each in lists])
    optics.refuse(unfit, label, "which is not a list of numbers such as [0.1,0,2]")
    return lists


def _mtf(optics: Table, row: int, path: Path) -> tuple[Reals, Reals]:
    if not path.is_file():
        raise hpcsim.InputError(
            f"{optics.where(row)}: the MTF file {path} is missing: give the project's folder as "
            "--project, or remove the column rlnMtfFileName"
        )
    per_pixel, values = read_mtf(path)
    # The curve is the detector's, so its pixels are those of the movies.
    return per_pixel / _positive(optics, "rlnMicrographOriginalPixelSize")[row], values
