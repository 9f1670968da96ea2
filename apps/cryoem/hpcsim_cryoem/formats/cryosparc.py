"""cryoSPARC's particle files (.cs), as a table with RELION's labels and conventions."""

from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import hpcsim
from hpcsim_cryoem.formats.table import Table, distinct, words_of
from hpcsim_cryoem.imaging.poses import angles_of, turns

Fields = dict[str, npt.NDArray[Any]]

_SAME = {
    "blob/psize_A": "rlnImagePixelSize",
    "ctf/accel_kv": "rlnVoltage",
    "ctf/cs_mm": "rlnSphericalAberration",
    "ctf/amp_contrast": "rlnAmplitudeContrast",
    "ctf/df1_A": "rlnDefocusU",
    "ctf/df2_A": "rlnDefocusV",
    "ctf/bfactor": "rlnCtfBfactor",
    "ctf/cross_corr_ctffind4": "rlnCtfFigureOfMerit",
    "ctf/ctf_fit_to_A": "rlnCtfMaxResolution",
}
_RADIANS = {"ctf/df_angle_rad": "rlnDefocusAngle", "ctf/phase_shift_rad": "rlnPhaseShift"}
_UNCONVERTED = ("ctf/shift_A", "ctf/trefoil_A", "ctf/tetra_A", "ctf/anisomag")
"""cryoSPARC does not publish their conventions, and a wrong sign would double the fault."""


def read_cryosparc(path: Path) -> tuple[Table, int, list[str]]:
    """The particles with their optics, the sign that makes protein white, and what was left out."""
    fields = own = _load(path)
    for other in sorted(path.parent.glob("*passthrough*.cs")):
        if other != path and "uid" in fields:
            fields = _joined(fields, _load(other))
    if absent := [key for key in ("blob/path", "blob/idx", "blob/shape") if key not in fields]:
        raise hpcsim.InputError(
            f"{path} has no field {' or '.join(absent)}, nor has a passthrough file beside it: "
            "export the particles from cryoSPARC"
        )
    if any(key.startswith("filament/") for key in fields):
        raise hpcsim.InputError(f"{path} holds filaments, and helical data are not supported")
    try:
        # A passthrough file may hold an earlier job's alignments.
        columns = _columns(fields) | (_alignment(own, fields) or _alignment(fields, fields))
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise hpcsim.InputError(
            f"{path} is not laid out as cryoSPARC's files are: {error}"
        ) from None
    table = Table(path, "particles", {label: words_of(each) for label, each in columns.items()})
    # cryoSPARC's -1 is its usual light on dark, which is RELION's contrast too.
    dark = fields.get("blob/sign", np.array([-1])) > 0
    if dark.any() and not dark.all():
        raise hpcsim.InputError(
            f"{table.where(int((dark != dark[0]).argmax()))}: blob/sign differs from the first "
            "row's: export particles of one contrast"
        )
    return table, -1 if dark.any() else 1, [key for key in _UNCONVERTED if np.any(fields.get(key))]


def _load(path: Path) -> Fields:
    try:
        records = hpcsim.map_array(path)
    except hpcsim.InputError as error:
        advice = ": export the particles from cryoSPARC" * path.is_file()
        raise hpcsim.InputError(f"{error}{advice}") from None
    if not records.dtype.names or records.ndim != 1:
        raise hpcsim.InputError(f"{path} holds an array, not cryoSPARC's records")
    return {name: np.asarray(records[name]) for name in records.dtype.names}


def _joined(fields: Fields, passthrough: Fields) -> Fields:
    """A job's folder also has the passthrough files of its other outputs, which lack these uids."""
    uids = passthrough.get("uid")
    if uids is None or not np.isin(fields["uid"], uids).all():
        return fields
    order = np.argsort(uids)
    rows = order[np.searchsorted(uids, fields["uid"], sorter=order)]
    return {key: each[rows] for key, each in passthrough.items() if key not in fields} | fields


def _columns(fields: Fields) -> dict[str, Any]:
    stacks, place = _paths(fields["blob/path"])
    # RELION takes a file named .mrc for one volume, unless it is told otherwise.
    named = np.array([f"@{each}" + ":mrcs" * (not each.endswith(".mrcs")) for each in stacks], str)
    numbers = np.strings.zfill((fields["blob/idx"].astype(np.int64) + 1).astype("U10"), 6)
    columns: dict[str, Any] = {"rlnImageName": np.strings.add(numbers, named[place])}
    columns["rlnImageSize"] = fields["blob/shape"][:, 0]
    columns |= {label: fields[key] for key, label in _SAME.items() if key in fields}
    columns |= {label: np.degrees(fields[key]) for key, label in _RADIANS.items() if key in fields}
    if "location/micrograph_path" in fields:
        micrographs, place = _paths(fields["location/micrograph_path"])
        columns["rlnMicrographName"] = np.array(micrographs)[place]
    if "ctf/exp_group_id" in fields:
        columns["rlnOpticsGroup"] = fields["ctf/exp_group_id"].astype(np.int64) + 1
    if np.any(fields.get("ctf/tilt_A")):
        with np.errstate(all="ignore"):
            tilt = 1e3 * np.arcsin(fields["ctf/tilt_A"] / (1e7 * fields["ctf/cs_mm"][:, None]))
        columns["rlnBeamTiltX"], columns["rlnBeamTiltY"] = tilt.T
    return columns


def _paths(paths: npt.NDArray[Any]) -> tuple[list[str], npt.NDArray[np.int32]]:
    names, place = distinct(paths.astype("S", copy=False))
    # An exported file starts each path with ">".
    return [name.decode(errors="surrogateescape").removeprefix(">") for name in names], place


def _alignment(source: Fields, fields: Fields) -> dict[str, Any]:
    found = _likeliest(source) or _part(source, "alignments3D") or _part(source, "alignments2D")
    columns: dict[str, Any] = {}
    if "pose" in found and found["pose"].ndim == 1:
        columns["rlnAnglePsi"] = np.degrees(found["pose"])
    elif "pose" in found:
        # `turns` rotates the axes, so it gives the transpose of cryoSPARC's matrix: RELION's.
        angles = angles_of(turns(np.degrees(found["pose"].astype(float))))
        columns.update(zip(("rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"), angles.T))
    if "shift" in found:
        # In pixels of the images that were aligned, which may have been of another size.
        pixel_A = found["psize_A"] if "psize_A" in found else fields["blob/psize_A"]
        columns["rlnOriginXAngst"], columns["rlnOriginYAngst"] = found["shift"].T * pixel_A
    if np.any(found.get("split")) and not found["split"].all():
        columns["rlnRandomSubset"] = found["split"].astype(np.int64) + 1
    if "class" in found:
        columns["rlnClassNumber"] = found["class"].astype(np.int64) + 1
    return columns


def _part(fields: Fields, name: str) -> Fields:
    return {
        key.partition("/")[2]: each for key, each in fields.items() if key.startswith(f"{name}/")
    }


def _likeliest(fields: Fields) -> Fields:
    """Of a job with several classes, each particle's alignment to its best one."""
    each_class = _part(fields, "alignments3D_multi")
    classes: list[Fields] = []
    while part := _part(fields, f"alignments_class_{len(classes)}"):
        classes.append(part)
    if classes:
        each_class = {key: np.stack([part[key] for part in classes], 1) for key in classes[0]}
    # An exported refinement also has the alignments of the classification before it.
    if not each_class or "alignments3D/pose" in fields:
        return {}
    best = each_class["class_posterior"].argmax(1)
    rows = np.arange(len(best))
    found = {key: each[rows, best] if each.ndim > 1 else each for key, each in each_class.items()}
    return found | {"class": best}
