"""VTK's XML files of unstructured grids (.vtu) and surfaces (.vtp), in all their encodings."""

import binascii
import lzma
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.mesh_file import MeshFile
from hpcsim_cardiac.formats.numbers import WORD, Values, parse, read_bytes
from hpcsim_cardiac.formats.vtk_cells import POLYDATA, Cells, vtk_mesh

COMPRESSORS = ("vtkZLibDataCompressor", "vtkLZMADataCompressor")
_BLOCKS_A_TASK = 64
DAMAGE = (
    ElementTree.ParseError, KeyError, IndexError, TypeError, ValueError, zlib.error, lzma.LZMAError,
)  # fmt: skip


def read_vtk_xml(path: Path) -> MeshFile:
    try:
        return _read(path)
    except DAMAGE as error:
        raise hpcsim.InputError(
            f"{path}: this is no VTK XML file, or it is damaged or cut short ({error})"
        ) from None


def _read(path: Path) -> MeshFile:
    text = read_bytes(path)
    appended = memoryview(b"")
    if (tag := text.find(b"<AppendedData")) >= 0:  # Raw bytes are no XML.
        start = text.index(b"_", text.index(b">", tag))
        text, appended = text[:start] + b"</AppendedData></VTKFile>", memoryview(text)[start + 1 :]
    root = ElementTree.fromstring(text)
    pieces = root.findall("UnstructuredGrid/Piece") + root.findall("PolyData/Piece")
    if len(pieces) != 1:
        raise hpcsim.InputError(
            f"{path}: it must hold an UnstructuredGrid or a PolyData in one piece, "
            f"not a {root.get('type')} in {len(root.findall('*/Piece'))}"
        )
    if (compressor := root.get("compressor", "")) not in ("", *COMPRESSORS):
        raise hpcsim.InputError(f"{path}: {compressor} is not supported: save it with ZLib")
    order: Literal["<", ">"] = ">" if root.get("byte_order") == "BigEndian" else "<"
    header = np.dtype(root.get("header_type", "UInt32").lower()).newbyteorder(order)
    raw = root.find("AppendedData[@encoding='raw']") is not None
    decoder = Decoder(order, header, compressor, appended, raw)

    def arrays(section: str) -> dict[str, Values]:
        found = pieces[0].findall(f"{section}/DataArray")
        numeric = [each for each in found if each.get("type") not in ("String", "Bit")]
        return {each.get("Name", ""): decoder.array(each) for each in numeric}

    def cells(section: str, kind: int | None) -> Cells:
        parts = arrays(section)
        ends = parts["offsets"].astype(np.int64, copy=False)
        sizes = np.diff(ends, prepend=0)
        kinds = parts["types"] if kind is None else np.full(len(ends), kind, np.uint8)
        return kinds, ends - sizes, sizes, parts["connectivity"]

    sections = {"Cells": None} | {name.title(): kind for name, kind in POLYDATA.items()}
    lists = [
        cells(name, kind)
        for name, kind in sections.items()
        if int(pieces[0].get(f"NumberOf{name}", 0))
    ]
    points = next(iter(arrays("Points").values()), np.empty(0))
    return vtk_mesh(path, points, lists, arrays("CellData"), arrays("PointData"))


@dataclass(frozen=True)
class Decoder:
    order: Literal["<", ">"]
    header: np.dtype
    compressor: str
    appended: memoryview
    raw: bool

    def array(self, element: ElementTree.Element) -> Values:
        dtype = np.dtype(element.attrib["type"].lower())
        # The numbers may come after a child, in which VTK keeps their range.
        inline = "".join([element.text or "", *(child.tail or "" for child in element)]).encode()
        if element.get("format", "ascii") == "ascii":
            values = parse(inline)[0]
            if dtype.kind != "f" and (values.max(initial=0) >= WORD or (values % 1).any()):
                raise ValueError(f"{element.get('Name')} holds more than whole numbers")
            values[values >= WORD] = np.nan
        else:
            if element.get("format") == "appended":
                data = self._bytes(self.appended[int(element.attrib["offset"]) :], self.raw)
            else:
                data = self._bytes(memoryview(inline.translate(None, b" \t\r\n")), False)
            values = np.frombuffer(data, dtype.newbyteorder(self.order))
        values = np.require(values, dtype, "A")
        components = int(element.get("NumberOfComponents") or 1)
        return values.reshape(-1, components) if components > 1 else values

    def _bytes(self, stream: memoryview, raw: bool) -> memoryview:
        """The contents of the array that `stream` starts with."""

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
        starts = [0, *np.cumsum(packed).tolist()]
        data = take(length(size), starts[-1])
        expand = zlib.decompress if self.compressor == COMPRESSORS[0] else lzma.decompress
        whole = np.empty(count and (count - 1) * full + (last or full), np.uint8)

        def fill(first: int) -> None:
            for k in range(first, min(first + _BLOCKS_A_TASK, count)):
                block = expand(data[starts[k] : starts[k + 1]])
                whole[k * full : (k + 1) * full] = np.frombuffer(block, np.uint8)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(fill, range(0, count, _BLOCKS_A_TASK)))
        return whole.data
