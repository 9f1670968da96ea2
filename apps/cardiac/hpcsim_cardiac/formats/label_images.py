"""Three-dimensional images of labels: NIfTI, NRRD, MetaImage, VTK and NumPy."""

import io
import logging
import math
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

import hpcsim
from hpcsim_cardiac.formats.headed import read_headed
from hpcsim_cardiac.formats.numbers import integers
from hpcsim_cardiac.formats.vtk_xml import DAMAGE, open_xml

MOST_VOXELS = 10**9
"""In an image, or in the box round any tissue."""
_MOST_HEADER_BYTES = 64 << 20

_NRRD_TYPES = {
    "i1": "signed char|int8(_t)?",
    "u1": "uchar|unsigned char|uint8(_t)?",
    "i2": "(signed )?short( int)?|int16(_t)?",
    "u2": "ushort|unsigned short( int)?|uint16(_t)?",
    "i4": "(signed )?int|int32(_t)?",
    "u4": "uint|unsigned int|uint32(_t)?",
    "i8": "longlong|(signed )?long long( int)?|int64(_t)?",
    "u8": "ulonglong|unsigned long long( int)?|uint64(_t)?",
    "f4": "float",
    "f8": "double",
}
_META_TYPES = {
    "i1": "MET_CHAR",
    "u1": "MET_UCHAR",
    "i2": "MET_SHORT",
    "u2": "MET_USHORT",
    "i4": "MET_INT|MET_LONG",
    "u4": "MET_UINT|MET_ULONG",
    "i8": "MET_LONG_LONG",
    "u8": "MET_ULONG_LONG",
    "f4": "MET_FLOAT",
    "f8": "MET_DOUBLE",
}


@dataclass(frozen=True, eq=False)
class LabelImage:
    """The centre of `labels[k, j, i]` is at origin + (i, j, k) @ steps."""

    labels: NDArray[Any]
    origin: NDArray[Any]
    steps: NDArray[Any] | None
    """None if the file does not say how large a voxel is."""
    unit: str | None = None


def read_label_image(path: Path) -> LabelImage:
    readers = [read for end, read in _READERS.items() if path.name.lower().endswith(end)]
    if not readers:
        raise hpcsim.InputError(f"{path}: a label image's name ends in {', '.join(_READERS)}")
    try:
        return readers[0](path)
    except hpcsim.InputError:
        raise
    except KeyError as error:
        raise hpcsim.InputError(f"{path}: its header lacks {error}") from None
    except (OSError, *DAMAGE) as error:
        cause = " ".join(str(error).split())
        raise hpcsim.InputError(f"{path} cannot be read as a label image: {cause}") from None


def _npy(path: Path) -> LabelImage:
    labels = hpcsim.map_array(path)
    return LabelImage(labels.reshape(_shape(labels.shape[::-1])), np.zeros(3), None)


def _nifti(path: Path) -> LabelImage:
    import nibabel

    gzipped = path.suffix.lower() == ".gz"
    start = hpcsim.read_start(path, nibabel.Nifti2Header.sizeof_hdr, gzipped=gzipped)
    kinds = nibabel.Nifti1Image, nibabel.Nifti2Image
    kind: Any = next((k for k in kinds if k.header_class.may_contain_header(start)), None)
    if kind is None:
        raise ValueError("it has no header of NIfTI")
    # It logs each fault of a header, and raises for those that matter.
    logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)
    try:
        header = kind.header_class(start[: kind.header_class.sizeof_hdr])
        shape = _shape(header.get_data_shape())
        if (offset := header.get_data_offset()) > _MOST_HEADER_BYTES:
            raise ValueError(f"its header has over {_MOST_HEADER_BYTES >> 20} MiB")
        size = offset + math.prod(shape) * header.get_data_dtype().itemsize
        image = kind.from_bytes(hpcsim.read_promised(path, size, gzipped=gzipped))
    except nibabel.spatialimages.HeaderDataError as error:
        raise ValueError(error) from None
    unit = {"meter": "m", "mm": "mm", "micron": "um"}.get(image.header.get_xyzt_units()[0])
    placed = image.header["sform_code"] or image.header["qform_code"]
    affine = image.affine if placed else np.diag([*image.header["pixdim"][1:4], 1.0])
    labels = np.asarray(image.dataobj).T.reshape(shape)
    return LabelImage(labels, affine[:3, 3], affine[:3, :3].T, unit)


def _nrrd(path: Path) -> LabelImage:
    with io.BytesIO(read_headed(path)) as file:
        if not file.readline(16).startswith(b"NRRD"):
            raise ValueError("it does not start with NRRD")
        header = _header(file, ":", last="")
        if (encoding := header["encoding"].lower()) not in ("raw", "gzip", "gz"):
            raise ValueError(f"its encoding is {encoding:.30}, not raw or gzip")
        if any(header.get(key, "0") != "0" for key in ("byteskip", "lineskip")):
            raise ValueError("a byte skip or a line skip is not supported")
        labels = _values(
            file,
            path.parent / header["datafile"] if "datafile" in header else None,
            _shape([int(size) for size in header["sizes"].split()]),
            _dtype(_NRRD_TYPES, header["type"], _flag(header, "endian", "little", "big")),
            compressed=encoding != "raw",
        )
    steps = None
    if "spacedirections" in header:
        steps = _numbers(header["spacedirections"], 3, 3)
    elif "spacings" in header:
        steps = np.diag(_numbers(header["spacings"], 3))
    units = set(header.get("spaceunits", "").replace('"', "").split())
    origin = _numbers(header.get("spaceorigin", "0 0 0"), 3)
    return LabelImage(labels, origin, steps, units.pop() if len(units) == 1 else None)


def _meta_image(path: Path) -> LabelImage:
    def first(default: str, *keys: str) -> str:
        return next((header[key] for key in keys if key in header), default)

    with io.BytesIO(read_headed(path)) as file:
        header = _header(file, "=", last="elementdatafile")
        plain = {"elementnumberofchannels": "1", "headersize": "0", "binarydata": "true"}
        for key, value in plain.items():
            if header.get(key, value).lower() != value:
                raise ValueError(f"{key} = {header[key]} is not supported")
        big = _flag(header, "binarydatabyteordermsb") or _flag(header, "elementbyteordermsb")
        name = header["elementdatafile"]
        labels = _values(
            file,
            None if name.upper() == "LOCAL" else path.parent / name,
            _shape([int(size) for size in header["dimsize"].split()]),
            _dtype(_META_TYPES, header["elementtype"], big),
            compressed=_flag(header, "compresseddata"),
        )
    turn = _numbers(first("1 0 0 0 1 0 0 0 1", "transformmatrix", "rotation", "orientation"), 3, 3)
    sizes = first("", "elementspacing", "elementsize")
    origin = _numbers(first("0 0 0", "offset", "origin", "position"), 3)
    return LabelImage(labels, origin, _numbers(sizes, 3, 1) * turn if sizes else None)


def _vti(path: Path) -> LabelImage:
    """The labels are the active scalars, or the only array, of the cells or the points."""
    root, decoder = open_xml(path)
    image, pieces = root.find("ImageData"), root.findall("ImageData/Piece")
    if image is None or len(pieces) != 1:
        raise ValueError("it must hold an ImageData in one piece")
    arrays = [(data, array) for data in pieces[0] for array in data.findall("DataArray")]
    active = [(data, array) for data, array in arrays if data.get("Scalars") == array.get("Name")]
    if len(active or arrays) != 1:
        raise ValueError(f"it has {len(arrays)} arrays, and does not mark one as its scalars")
    data, array = (active or arrays)[0]
    first, last = integers(_numbers(pieces[0].attrib["Extent"], 3, 2), path, "its extent").T
    on_cells = data.tag == "CellData"
    shape = _shape(np.maximum(last.astype(np.int64) - first + (not on_cells), 1).tolist())
    turn = _numbers(image.get("Direction", "1 0 0 0 1 0 0 0 1"), 3, 3).T
    steps = _numbers(image.attrib["Spacing"], 3, 1) * turn
    origin = _numbers(image.attrib["Origin"], 3) + (first + on_cells / 2) @ steps
    return LabelImage(decoder.array(array, math.prod(shape)).reshape(shape), origin, steps)


def _flag(header: dict[str, str], key: str, no: str = "false", yes: str = "true") -> bool:
    if (value := header.get(key, no).lower()) not in (no, yes, "0", "1"):
        raise ValueError(f"its {key} is {value:.30}, not {no} or {yes}")
    return value in (yes, "1")


def _header(file: BinaryIO, between: str, last: str) -> dict[str, str]:
    """Up to the key `last`. Keys lose their capitals and spaces."""
    header = {}
    for line in file:
        key, _, value = line.decode(errors="replace").partition(between)
        key = "".join(key.lower().split())
        header[key] = value.strip()
        if key == last:
            break
    return header


def _values(
    file: BinaryIO, apart: Path | None, shape: tuple[int, ...], dtype: Any, compressed: bool
) -> NDArray[Any]:
    data = hpcsim.read_bytes(apart) if apart else file.read()
    size = math.prod(shape) * dtype.itemsize
    if compressed:
        expander = zlib.decompressobj(zlib.MAX_WBITS + 32)  # zlib or gzip
        data = expander.decompress(data, size + 1)
        if len(data) == size and not expander.eof:
            raise ValueError("its compressed values are cut short")
    if len(data) < size:
        raise ValueError(f"it holds {len(data):,} bytes of the {size:,} that its header promises")
    # Some writers end a file with a line's end.
    if len(data) > size and (compressed or data[size : size + 3] not in (b"\n", b"\r\n")):
        raise ValueError(f"it holds more than the {size:,} bytes of its header's sizes and type")
    return np.frombuffer(data, dtype, math.prod(shape)).reshape(shape)


def _shape(sizes: Sequence[int]) -> tuple[int, ...]:
    """From sizes with the fastest axis first."""
    shown = " x ".join(map(str, sizes))
    if len(sizes) < 3 or min(sizes) < 1 or math.prod(sizes[3:]) != 1:
        raise ValueError(f"it is {shown or 'one number'}, and three axes are needed")
    if math.prod(map(int, sizes)) > MOST_VOXELS:
        raise ValueError(f"it has {shown} voxels, and the limit is {MOST_VOXELS:,}")
    return tuple(sizes[2::-1])


def _dtype(types: dict[str, str], name: str, big: bool) -> Any:
    for code, names in types.items():
        if re.fullmatch(names, name, re.IGNORECASE):
            return np.dtype((">" if big else "<") + code)
    raise ValueError(f"its values are of the unknown type {name!r}")


def _numbers(text: str, *shape: int) -> NDArray[Any]:
    numbers = np.array(re.sub("[(),]", " ", text).split(), float)
    if numbers.size != math.prod(shape):
        raise ValueError(f"its header has {text!r} where {math.prod(shape)} numbers belong")
    return numbers.reshape(shape)


_READERS: dict[str, Callable[[Path], LabelImage]] = {
    ".nii": _nifti,
    ".nii.gz": _nifti,
    ".nrrd": _nrrd,
    ".nhdr": _nrrd,
    ".mha": _meta_image,
    ".mhd": _meta_image,
    ".vti": _vti,
    ".npy": _npy,
}
