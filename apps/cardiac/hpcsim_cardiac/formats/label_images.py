"""Three-dimensional images of labels: NIfTI, NRRD, MetaImage, VTK and NumPy."""

import math
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

import hpcsim
from hpcsim_cardiac.formats.vtk_xml import COMPRESSORS, DAMAGE, Decoder

MOST_VOXELS = 10**9
"""In an image, or in the box round any tissue."""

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


def is_label_image(path: Path) -> bool:
    return path.name.lower().endswith(tuple(_READERS))


def read_label_image(path: Path) -> LabelImage:
    readers = [read for end, read in _READERS.items() if path.name.lower().endswith(end)]
    if not readers:
        raise hpcsim.InputError(f"{path}: a label image's name ends in {', '.join(_READERS)}")
    try:
        return readers[0](path)
    except KeyError as error:
        raise hpcsim.InputError(f"{path}: its header lacks {error}") from None
    except (OSError, EOFError, *DAMAGE) as error:
        cause = " ".join(str(error).split())
        raise hpcsim.InputError(f"{path} cannot be read as a label image: {cause}") from None


def _npy(path: Path) -> LabelImage:
    labels = np.lib.format.open_memmap(path, mode="r")
    return LabelImage(labels.reshape(_shape(labels.shape[::-1])), np.zeros(3), None)


def _nifti(path: Path) -> LabelImage:
    import nibabel

    try:
        image: Any = nibabel.load(path)
    except (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError) as error:
        raise ValueError(error) from None
    shape = _shape(image.shape)
    unit = {"meter": "m", "mm": "mm", "micron": "um"}.get(image.header.get_xyzt_units()[0])
    placed = image.header["sform_code"] or image.header["qform_code"]
    affine = image.affine if placed else np.diag([*image.header["pixdim"][1:4], 1.0])
    labels = np.asarray(image.dataobj).T.reshape(shape)
    return LabelImage(labels, affine[:3, 3], affine[:3, :3].T, unit)


def _nrrd(path: Path) -> LabelImage:
    with path.open("rb") as file:
        if not file.readline(16).startswith(b"NRRD"):
            raise ValueError("it does not start with NRRD")
        header = _header(file, ":", last="")
        if header["encoding"] not in ("raw", "gzip", "gz"):
            raise ValueError(f"its encoding is {header['encoding']}, not raw or gzip")
        if any(header.get(key, "0") != "0" for key in ("byteskip", "lineskip")):
            raise ValueError("a byte skip or a line skip is not supported")
        labels = _values(
            file,
            path.parent / header["datafile"] if "datafile" in header else None,
            _shape([int(size) for size in header["sizes"].split()]),
            _dtype(_NRRD_TYPES, header["type"], big=header.get("endian") == "big"),
            compressed=header["encoding"] != "raw",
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

    with path.open("rb") as file:
        header = _header(file, "=", last="elementdatafile")
        plain = {"elementnumberofchannels": "1", "headersize": "0", "binarydata": "true"}
        for key, value in plain.items():
            if header.get(key, value).lower() != value:
                raise ValueError(f"{key} = {header[key]} is not supported")
        big = first("", "binarydatabyteordermsb", "elementbyteordermsb").lower() == "true"
        name = header["elementdatafile"]
        labels = _values(
            file,
            None if name.upper() == "LOCAL" else path.parent / name,
            _shape([int(size) for size in header["dimsize"].split()]),
            _dtype(_META_TYPES, header["elementtype"], big),
            compressed=header.get("compresseddata", "").lower() == "true",
        )
    turn = _numbers(first("1 0 0 0 1 0 0 0 1", "transformmatrix", "rotation", "orientation"), 3, 3)
    sizes = first("", "elementspacing", "elementsize")
    origin = _numbers(first("0 0 0", "offset", "origin", "position"), 3)
    return LabelImage(labels, origin, _numbers(sizes, 3, 1) * turn if sizes else None)


def _vti(path: Path) -> LabelImage:
    """The labels are the active scalars, or the only array, of the cells or the points."""
    text, mark, rest = path.read_bytes().partition(b"<AppendedData")
    attributes, _, appended = rest.partition(b"_")
    root = ElementTree.fromstring(text + b"</VTKFile>" * bool(mark))
    image, pieces = root.find("ImageData"), root.findall("ImageData/Piece")
    if image is None or len(pieces) != 1:
        raise ValueError("it must hold an ImageData in one piece")
    if (compressor := root.get("compressor", "")) not in ("", *COMPRESSORS):
        raise ValueError(f"{compressor} is not supported: save it with ZLib")
    arrays = [(data, array) for data in pieces[0] for array in data.findall("DataArray")]
    active = [(data, array) for data, array in arrays if data.get("Scalars") == array.get("Name")]
    if len(active or arrays) != 1:
        raise ValueError(f"it has {len(arrays)} arrays, and does not mark one as its scalars")
    data, array = (active or arrays)[0]
    first, last = _numbers(pieces[0].attrib["Extent"], 3, 2).astype(int).T
    on_cells = data.tag == "CellData"
    shape = _shape(np.maximum(last - first + (not on_cells), 1).tolist())
    order: Any = ">" if root.get("byte_order") == "BigEndian" else "<"
    sizes = np.dtype(root.get("header_type", "UInt32").lower()).newbyteorder(order)
    decoder = Decoder(order, sizes, compressor, memoryview(appended), b"raw" in attributes)
    turn = _numbers(image.get("Direction", "1 0 0 0 1 0 0 0 1"), 3, 3).T
    steps = _numbers(image.attrib["Spacing"], 3, 1) * turn
    origin = _numbers(image.attrib["Origin"], 3) + (first + on_cells / 2) @ steps
    return LabelImage(decoder.array(array).reshape(shape), origin, steps)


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
    data, size = apart.read_bytes() if apart else file.read(), math.prod(shape) * dtype.itemsize
    if compressed:
        data = zlib.decompressobj(zlib.MAX_WBITS + 32).decompress(data, size)  # zlib or gzip
    if len(data) < size:
        raise ValueError(f"it holds {len(data):,} bytes of the {size:,} that its header promises")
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
        if re.fullmatch(names, name):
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
