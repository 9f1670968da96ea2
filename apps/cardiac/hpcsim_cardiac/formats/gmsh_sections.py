"""The sections of a Gmsh file, whose numbers are taken in the same way from text and binary."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.formats.headed import read_headed
from hpcsim_cardiac.formats.numbers import Values, as_type, parse

_START = re.compile(rb"\s*+(?:\$(\w{1,100})[ \t\r]*\n|\x1a?\Z)")
_LINE = re.compile(rb"\s*+([^\n]*)\n")
_INT, _REAL, _SIZE = map(np.dtype, ("<i4", "<f8", "<i8"))


class Section:
    """A cursor. Whatever does not fit raises a `ValueError`."""

    def __init__(
        self, path: Path, text: bytes, at: int, name: str, version: float, binary: bool
    ) -> None:
        self.path, self.name, self.version, self.binary = path, name, version, binary
        self._text, self._at = text, at
        if not (end := re.compile(rb"\$End%s(?!\S)" % name.encode()).search(text, at)):
            raise ValueError(f"${name} has no $End{name}")
        self._end, self._next = end.span()
        self._words: Values | None = None
        """Those of a text that are yet to be taken."""

    def line(self) -> str:
        """Counts and names are text in a binary file too."""
        if not (found := _LINE.match(self._text, self._at, self._end)):
            raise ValueError(f"${self.name} ends early")
        self._at = found.end()
        return found[1].decode(errors="replace").strip()

    def count(self) -> int:
        if not re.fullmatch("[0-9]{1,18}", line := self.line()):
            raise ValueError(f"${self.name} has {line!r:.40} in place of a count")
        return int(line)

    def integers(self, count: int) -> Values:
        return self._take(count, _INT)

    def reals(self, count: int) -> Values:
        return self._take(count, _REAL)

    def sizes(self, count: int) -> Values:
        return self._take(count, _SIZE)

    def size(self) -> int:
        return int(self.sizes(1)[0])

    def records(self, count: int, width: int) -> tuple[Values, Values]:
        """Rows of a whole number and `width` reals."""
        if self.binary:
            rows = self._take(count, np.dtype([("number", _INT), ("values", _REAL, (width,))]))
            return rows["number"], rows["values"]
        rows = self.reals(count * (1 + width)).reshape(count, 1 + width)
        return as_type(rows[:, 0], _SIZE), rows[:, 1:]

    def lines(self, count: int) -> tuple[Values, Values, Values]:
        """All the numbers of a text, and each line's start and length among them."""
        values, ends = self._parsed()
        widths = np.diff(ends, prepend=0)
        if (found := np.count_nonzero(widths)) != count:
            raise ValueError(f"${self.name} promises {count:,} lines, but {found:,} follow")
        return values, (ends - widths)[widths > 0], widths[widths > 0]

    def ahead(self, dtype: np.dtype[Any]) -> Values:
        """The rest of a binary section, without taking it."""
        count = (self._end - self._at) // dtype.itemsize
        return np.frombuffer(self._text, dtype, count, self._at)

    def skip(self) -> None:
        self._at = self._end

    def close(self) -> int:
        """Where the next section starts."""
        left = self._words is not None and len(self._words)
        if left or self._text[self._at : self._end].strip():
            raise ValueError(f"${self.name} holds more than its counts call for")
        return self._next

    def _parsed(self) -> tuple[Values, Values]:
        part = memoryview(self._text)[self._at : self._end]
        self.skip()
        return parse(part)

    def _take(self, count: int, dtype: np.dtype[Any]) -> Values:
        if self.binary:
            rest = self.ahead(dtype)
            self._at += count * dtype.itemsize
        else:
            rest = self._parsed()[0] if self._words is None else self._words
            self._words = rest[count:]
        if not 0 <= count <= len(rest):
            raise ValueError(f"${self.name} holds less than its counts call for")
        return rest[:count] if self.binary else as_type(rest[:count], dtype)


def sections(path: Path) -> Iterator[Section]:
    """Each must be read to its end, or skipped, before the next is asked for."""
    text = read_headed(path)
    at, layout = 0, None
    while (start := _START.match(text, at)) and start[1]:
        name = start[1].decode()
        section = Section(path, text, start.end(), name, *layout or (0, False))
        if name == "MeshFormat":
            layout = _layout(section)
        elif layout or name == "Comments":
            yield section
        else:
            break
        at = section.close()
    if layout is None:
        raise hpcsim.InputError(f"{path}: a Gmsh file must start with $MeshFormat")
    if not start:
        raise ValueError(f"no section starts after $End{name}")


def _layout(section: Section) -> tuple[float, bool]:
    """The file's version, and whether it is binary."""
    line = section.line()
    if not (found := re.fullmatch(r"(2(?:\.[0-2])?|4\.[12])\s+(0\s+[48]|1\s+8)", line)):
        raise ValueError(f"its format is {line!r:.40}: save it as version 4.2, 4.1 or 2.2")
    section.binary = found[2].startswith("1")
    if section.binary and section.integers(1)[0] != 1:
        raise ValueError("its bytes are in the other order: save it as text")
    return float(found[1]), section.binary
