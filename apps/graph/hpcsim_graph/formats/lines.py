"""A text file as blocks of numbered lines, which threads can parse side by side."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

import hpcsim
from hpcsim import in_threads
from hpcsim_graph.formats.sizes import check_size

T = TypeVar("T")

BLOCK_BYTES = 1 << 22
HEAD_BYTES = 1 << 16
HEAD_LINES = 200
LONGEST_LINE = 1 << 28
"""In bytes: an adjacency list of some 30 M neighbours."""

MOST_EXPANSION, SMALL_BYTES = 200, 1 << 26
"""How many times its size a compressed file may hold, unless that is small even so."""

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_FOREIGN = {
    rb"\x1f\x8b": "compressed by gzip: end its name with .gz",
    rb"PK\x03\x04": "a zip archive or a workbook: unpack it, or save it as CSV",
    rb"(?s).{257}ustar(\x00|  \x00)": "a tar archive: unpack it, and name the graph's own file",
    rb"\xff\xfe|\xfe\xff": "UTF-16 text: save it as UTF-8",
}


@dataclass(frozen=True)
class Lines:
    """Arrow's strings, and their numbers in the file."""

    path: Path
    text: Any
    numbers: NDArray[np.int64]
    marked_names: bool = False
    """Whether a name may start with # or %, so that a comment needs a blank after its mark."""

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, kept: Any) -> "Lines":
        kept = np.asarray(kept)
        if kept.all():
            return self
        return replace(self, text=self.text.filter(kept), numbers=self.numbers[kept])

    def holds(self, character: str) -> bool:
        return bool((bytes_of(self.text) == ord(character)).any())

    def matching(self, pattern: str) -> NDArray[np.bool_]:
        return np.asarray(pc.match_substring_regex(self.text, pattern))

    def rewritten(self, pattern: str, replacement: str) -> "Lines":
        return replace(self, text=pc.replace_substring_regex(self.text, pattern, replacement))

    def error(self, row: int, problem: str) -> hpcsim.InputError:
        shown = self.text[int(row)].as_buffer()[:60].to_pybytes().decode(errors="replace")
        return hpcsim.InputError(f"{self.path}, line {self.numbers[row]} ({shown!r}): {problem}")

    def refuse(self, bad: Any, problem: str) -> None:
        """Name the first line that is `bad`, if any is."""
        if (bad := np.asarray(bad)).any():
            raise self.error(int(bad.argmax()), problem)

    def without_comments(self) -> "Lines":
        """All that is left is UTF-8."""
        firsts = first_bytes(self.text)
        if self.marked_names:
            lines = self.where(~self.matching(r"^[\s\v]*([#%]+(\s|$)|$)"))
        elif (firsts == ord("\t")).any():
            lines = self.where(~self.matching(r"^[\s\v]*([#%]|$)"))
        else:
            lines = self.where((firsts != ord("#")) & (firsts != ord("%")))
        if bytes_of(lines.text).max(initial=0) < 128:
            return lines
        raw = lines.text.view(pa.binary())
        converted(raw, pa.string(), lambda row: lines.error(row, "not UTF-8: save it as UTF-8"))
        trimmed = replace(lines, text=pc.utf8_trim(lines.text, "\ufeff\xa0 "))
        return trimmed.where(pc.not_equal(trimmed.text, ""))


def offsets_of(text: Any) -> NDArray[np.int32]:
    return np.frombuffer(text.buffers()[1], np.int32, len(text) + 1, 4 * text.offset)


def bytes_of(text: Any) -> NDArray[np.uint8]:
    """Those of all the strings, one after another."""
    offsets = offsets_of(text)
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]


def first_bytes(text: Any) -> NDArray[np.uint8]:
    """Of strings that are not empty."""
    offsets = offsets_of(text)
    return bytes_of(text)[offsets[:-1] - offsets[0]]


def converted(cells: Any, kind: Any, error: Callable[[int], Exception]) -> Any:
    """Arrow's cast. It does not say which cell failed, so bisection finds the first."""
    try:
        return cells.cast(kind)
    except pa.ArrowInvalid:
        low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            cells[low:middle].cast(kind)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    raise error(low)


class TextFile:
    """Making one reads only the start of the file. Lines lose their outer spaces."""

    def __init__(self, path: Path, marked_names: bool = False) -> None:
        self.path, self.marked_names = path, marked_names
        if not path.is_file():
            kind = "is not a plain file" if path.exists() else "does not exist"
            raise hpcsim.InputError(f"{path} {kind}")
        self.compressed = path.suffix.lower() in OPENERS
        self.suffix = (path.with_suffix("") if self.compressed else path).suffix.lower()
        self.bytes = path.stat().st_size
        self.comments: list[str] = []
        """Those before the first line of `head`."""
        comment_numbers: list[int] = []
        texts: list[Any] = []
        numbers: list[NDArray[np.int64]] = []
        with closing(self._blocks(HEAD_BYTES)) as blocks:
            for first, block in blocks:
                lines = self._lines(first, block)
                data = lines.without_comments()
                if not any(map(len, numbers)):
                    above = lines.where(lines.numbers < data.numbers.min(initial=2**62))
                    raw = above.text[:HEAD_LINES].view(pa.binary()).to_pylist()
                    self.comments += [each.decode(errors="replace") for each in raw]
                    comment_numbers += above.numbers[:HEAD_LINES].tolist()
                texts.append(data.text)
                numbers.append(data.numbers)
                if sum(map(len, numbers)) >= HEAD_LINES or sum(t.nbytes for t in texts) > 1 << 22:
                    break
        if not any(map(len, numbers)):
            raise hpcsim.InputError(f"{path} is empty, or holds only comments")
        self.head = Lines(
            path, pa.concat_arrays(texts)[:HEAD_LINES], np.concatenate(numbers)[:HEAD_LINES]
        )
        """The first lines that are no comments."""
        self.above = Lines(path, pa.array(self.comments, pa.string()), np.array(comment_numbers))

    def parse(self, function: Callable[[Lines], T], after: int = 0) -> list[T]:
        """Call `function` on each block of the lines past the number `after`, comments too."""

        def work(block: tuple[int, bytes]) -> T:
            lines = self._lines(*block)
            return function(lines.where(lines.numbers > after))

        return list(in_threads(work, self._blocks(BLOCK_BYTES)))

    def likely_lines(self) -> int:
        """A guess from the file's size, and the lengths of lines at its start and middle."""
        length = len(bytes_of(self.head.text)) / len(self.head) + 1
        if self.compressed:
            return int(3 * self.bytes / length)
        with self.path.open("rb") as file:
            file.seek(self.bytes // 2)
            sample = file.read(HEAD_BYTES)
        return int(self.bytes / max(length, len(sample) / (sample.count(b"\n") + 1)))

    def _blocks(self, size: int) -> Generator[tuple[int, bytes], None, None]:
        """Each block of whole lines, and the number of its first."""
        try:
            with OPENERS.get(self.path.suffix.lower(), open)(self.path, "rb") as file:
                yield from self._cut(file, size)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            reason = getattr(error, "strerror", None) or error
            raise hpcsim.InputError(f"{self.path} cannot be read: {reason}") from None

    def _cut(self, file: Any, size: int) -> Iterator[tuple[int, bytes]]:
        first, rest = 1, file.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
        while more := file.read(max(size, len(rest))):
            if self.compressed:
                self._check_expansion(file.tell(), first)
            block = rest + more
            for pattern, what in _FOREIGN.items() if first == 1 else ():
                if re.match(pattern, block):
                    raise hpcsim.InputError(f"{self.path} is {what}")
            if (zero := block.find(b"\0")) >= 0:
                line = first + np.count_nonzero(_line_ends(block[:zero]))
                raise hpcsim.InputError(f"{self.path} is not a text file, from line {line} on")
            # A carriage return at the very end may be half of a line's end.
            end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            block, rest = block[:end], block[end:]
            if block:
                yield first, block
                first += int(np.count_nonzero(_line_ends(block)))
            if len(rest) > LONGEST_LINE:
                raise hpcsim.InputError(f"{self.path}, line {first}: over {LONGEST_LINE:,} bytes")
        if rest:
            yield first, rest + b"\n"

    def _check_expansion(self, unpacked: int, lines: int) -> None:
        """A compressed file's length is known only as it is read."""
        if unpacked > max(MOST_EXPANSION * self.bytes, SMALL_BYTES):
            raise hpcsim.InputError(
                f"{self.path} unpacks to over {MOST_EXPANSION} times its size, which is the "
                "limit: if it is a graph, unpack it first"
            )
        if unpacked > SMALL_BYTES:
            check_size(f"{self.path}, up to line {lines:,}", 0, lines)

    def _lines(self, first: int, block: bytes) -> Lines:
        offsets = np.concatenate([[0], np.flatnonzero(_line_ends(block)) + 1], dtype=np.int32)
        count = len(offsets) - 1
        text = pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(block))
        # Tabs may bound an empty cell. Old programs end a file with Ctrl-Z.
        text = pc.ascii_trim(text, " \r\n\f\v\x1a")
        lines = Lines(self.path, text, first + np.arange(count), self.marked_names)
        return lines.where(np.diff(offsets_of(lines.text)) > 0)


def _line_ends(block: bytes) -> NDArray[np.bool_]:
    """Line feeds, and carriage returns that none follows."""
    codes = np.frombuffer(block, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in block:
        returns = codes == ord("\r")
        returns[:-1] &= ~ends[1:]
        ends |= returns
    return ends
