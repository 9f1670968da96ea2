"""VTK's XML files of unstructured grids (.vtu) and surfaces (.vtp), in all their encodings."""

import binascii
import itertools
import lzma
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.headed import read_headed
from hpcsim_cardiac.formats.mesh_file import MeshFile
from hpcsim_cardiac.formats.numbers import Values, as_type, integers, parse
from hpcsim_cardiac.formats.vtk_cells import NUMBER_TYPES, POLYDATA, Cells, vtk_mesh

DAMAGE = (
    ElementTree.ParseError, LookupError, OverflowError, TypeError, ValueError, zlib.error,
    lzma.LZMAError,
)  # fmt: skip

_EXPANDERS: dict[str, Any] = {
    "vtkZLibDataCompressor": zlib.decompressobj,
    "vtkLZMADataCompressor": lzma.LZMADecompressor,
}
_MOST_EXPANSION = 8000
"""More than either compressor can reach."""
_BLOCKS_A_TASK = 64
_ORDERS: dict[str, Literal["<", ">"]] = {"littleendian": "<", "bigendian": ">"}


def read_vtk_xml(path: Path) -> MeshFile:
    try:
        return _read(path)
    except hpcsim.InputError:
        raise
    except DAMAGE as error:
        raise hpcsim.InputError(
            f"{path}: this is no VTK XML file, or it is damaged or cut short ({error})"
        ) from None


def open_xml(path: Path) -> tuple[ElementTree.Element, "Decoder"]:
    """Raises one of `DAMAGE` for a damaged file, as the decoder does."""
    text, appended = read_headed(path), memoryview(b"")
    if (tag := text.find(b"<AppendedData")) >= 0:  # Raw bytes are no XML.
        start = text.index(b"_", text.index(b">", tag))
        text, appended = text[:start] + b"</AppendedData></VTKFile>", memoryview(text)[start + 1 :]
    root = ElementTree.fromstring(text)
    if (compressor := root.get("compressor", "")) not in ("", *_EXPANDERS):
        raise hpcsim.InputError(f"{path}: {compressor} is not supported: save it with ZLib")
    order = _ORDERS[root.get("byte_order", "LittleEndian").lower()]
    header = _dtype(root.get("header_type", "UInt32")).newbyteorder(order)
    raw = root.find("AppendedData[@encoding='raw']") is not None
    return root, Decoder(path, order, header, compressor, appended, raw)


def _dtype(name: str) -> np.dtype[Any]:
    if name.lower() not in NUMBER_TYPES:
        raise ValueError(f"{name:.30} is no type of number")
    return np.dtype(name.lower())


def _read(path: Path) -> MeshFile:
    root, decoder = open_xml(path)
    pieces = root.findall("UnstructuredGrid/Piece") + root.findall("PolyData/Piece")
    if len(pieces) != 1:
        raise hpcsim.InputError(
            f"{path}: it must hold an UnstructuredGrid or a PolyData in one piece, "
            f"not a {root.get('type')} in {len(root.findall('*/Piece'))}"
        )
    (piece,) = pieces

    def arrays(section: str, rows: int) -> dict[str, Values]:
        found = piece.findall(f"{section}/DataArray")
        numeric = [each for each in found if each.get("type") not in ("String", "Bit")]
        return {each.get("Name", ""): decoder.array(each, rows) for each in numeric}

    def cells(section: str, count: int, kind: int | None) -> Cells:
        parts = {each.get("Name"): each for each in piece.findall(f"{section}/DataArray")}

        def part(name: str, rows: int) -> Values:
            if name not in parts:
                raise ValueError(f"its {section} have no {name}")
            return decoder.array(parts[name], rows).reshape(rows)

        ends = integers(part("offsets", count), path, "offsets", np.int64)
        sizes = np.diff(ends, prepend=0)
        if kind is None:
            kinds = integers(part("types", count), path, "the cells' types")
        else:
            kinds = np.full(count, kind, np.uint8)
        return kinds, ends - sizes, sizes, part("connectivity", int(ends[-1]))

    sections = {"Cells": None} | {name.title(): kind for name, kind in POLYDATA.items()}
    counts = {name: int(piece.get(f"NumberOf{name}", 0)) for name in sections}
    lists = [cells(name, counts[name], kind) for name, kind in sections.items() if counts[name]]
    nodes = int(piece.attrib["NumberOfPoints"])
    points = next(iter(arrays("Points", nodes).values()), np.empty(0))
    if points.size != 3 * nodes:
        raise ValueError("each of its points must have three coordinates")
    cell_data = arrays("CellData", sum(counts.values()))
    return vtk_mesh(path, points, lists, cell_data, arrays("PointData", nodes))


@dataclass(frozen=True)
class Decoder:
    path: Path
    order: Literal["<", ">"]
    header: np.dtype
    compressor: str
    appended: memoryview
    raw: bool

    def array(self, element: ElementTree.Element, rows: int) -> Values:
        """It must have just so many rows."""
        dtype, name = _dtype(element.attrib["type"]), element.get("Name", "an array")
        components = int(element.get("NumberOfComponents") or 1)
        count = rows * components
        # The numbers may come after a child, in which VTK keeps their range.
        inline = "".join([element.text or "", *(child.tail or "" for child in element)]).encode()
        if element.get("format", "ascii") == "ascii":
            values = as_type(parse(inline)[0], dtype)
        else:
            if element.get("format") == "appended":
                stream, raw = self.appended[int(element.attrib["offset"]) :], self.raw
            else:
                stream, raw = memoryview(inline.translate(None, b" \t\r\n")), False
            data = self._bytes(stream, raw, count * dtype.itemsize)
            values = np.require(np.frombuffer(data, dtype.newbyteorder(self.order)), dtype, "A")
        if len(values) != count or components < 1:
            raise ValueError(f"{name:.60} has {len(values):,} numbers in place of {count:,}")
        return values.reshape(-1, components) if components > 1 else values

    def _bytes(self, stream: memoryview, raw: bool, wanted: int) -> memoryview:
        """The contents of the array that `stream` starts with, which should be `wanted` bytes."""

        def length(size: int) -> int:
            return size if raw else -(-size // 3) * 4

        def take(start: int, size: int) -> memoryview:
            part = stream[start : start + length(size)]
            data = part if raw else memoryview(binascii.a2b_base64(part))
            if len(data) < size:
                raise ValueError("an array ends early")
            return data[:size]

        item = self.header.itemsize
        count = int(np.frombuffer(take(0, item), self.header)[0])
        if not self.compressor:
            # Writers differ in whether they encode the header apart from the data.
            apart = raw or stream[length(item) - 1] == ord("=")
            return take(length(item), count) if apart else take(0, item + count)[item:]
        size = (3 + count) * item
        _, full, last, *packed = np.frombuffer(take(0, size), self.header).tolist()
        starts = [0, *itertools.accumulate(packed)]
        data = take(length(size), starts[-1])
        total = count and (count - 1) * full + (last or full)
        if total != wanted or total > _MOST_EXPANSION * len(data):
            raise ValueError(f"an array of {wanted:,} bytes packs {total:,} in {len(data):,}")
        if total > hpcsim.host_memory() // 2:
            raise hpcsim.InputError(
                f"{self.path}: an array of {total / 1e9:,.0f} GB is over half of the host's memory"
            )
        whole = np.empty(total, np.uint8)

        def fill(blocks: slice) -> None:
            for k in range(count)[blocks]:
                place, expander = whole[k * full : (k + 1) * full], _EXPANDERS[self.compressor]()
                block = expander.decompress(data[starts[k] : starts[k + 1]], len(place) + 1)
                if len(block) != len(place) or not expander.eof:
                    raise ValueError("a block is not of the size that its array states")
                place[:] = np.frombuffer(block, np.uint8)

        list(hpcsim.in_threads(fill, hpcsim.chunks(count, _BLOCKS_A_TASK), most=8))
        return whole.data
