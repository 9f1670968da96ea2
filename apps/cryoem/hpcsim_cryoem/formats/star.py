"""STAR files as RELION reads and writes them: named blocks, and one row of a loop on a line."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cryoem.formats.table import Table, Words, words_of

__all__ = ["Table", "read_star", "write_star"]

LONGEST_VALUE = 4096
"""In bytes. A column takes the memory of its longest value for each row."""

_PIECE = 1 << 20
"""The bytes of a loop that are handled at a time, which then stay in the processor's cache."""

_MOST_GROWTH, _SMALL_BYTES = 16, 1 << 26
"""How many times its text a loop may take in memory, unless it is small even so."""

# A quote that is never closed takes the rest of its line, which keeps the search linear.
_QUOTED_OR_COMMENT = re.compile(
    rb"""[#'"](?<!\S.)(?:(?<=').*?'(?!\S)|(?<=").*?"(?!\S)|(?P<rest>.*))"""
)
_WORD = re.compile(rb"""'.*?'(?!\S)|".*?"(?!\S)|[#'"].*|\S+""")
_UNCLOSED = "a value starts with a quotation mark, and does not end with it"
_LOOP_END = re.compile(rb"\n[ \t]*(?:data_\S*|loop_)[ \t]*(?:(?<=\s)\#.*)?$", re.MULTILINE)


def read_star(path: Path) -> dict[str, Table]:
    """The blocks by name, without `data_`, and their labels without the underscore."""
    path = Path(path)
    tables = _Reader(path, hpcsim.read_plain(path)).tables()
    if not tables:
        raise hpcsim.InputError(f"{path} is not a STAR file: no line starts a data_ block")
    return tables


class _Reader:
    def __init__(self, path: Path, text: bytes) -> None:
        self.path, self.text = path, text
        self.start = self.end = 0
        """Of the present line."""

    def lines(self) -> Iterator[list[bytes]]:
        while self.end < len(self.text):
            self.start = self.end
            self.end = self.text.find(b"\n", self.start) + 1 or len(self.text)
            found = _WORD.findall(self.text, self.start, self.end)
            if words := [word for word in found if not word.startswith(b"#")]:
                yield words

    def error(self, reason: str, place: int | None = None) -> hpcsim.InputError:
        line = self.text.count(b"\n", 0, self.start if place is None else place) + 1
        return hpcsim.InputError(f"{self.path}, line {line}: {reason}")

    def tables(self) -> dict[str, Table]:
        tables: dict[str, Table] = {}
        columns: dict[str, Words] = {}
        name, loop = None, False
        for first, *others in self.lines():
            word = first.decode(errors="replace")
            if word.startswith("data_") and not others:
                name, loop, columns = word.removeprefix("data_"), False, {}
                name = name.lower() if name.lower() in ("optics", "particles") else name
                if "/" in name:
                    raise self.error(f"{word!r:.60} may start a block: put a path in quotes")
                if name in tables:
                    raise self.error(
                        f"{word} comes twice: join STAR files with relion_star_handler --combine"
                    )
                tables[name] = Table(self.path, name, columns, loop=False)
            elif name is None:
                continue  # RELION too passes over what comes before the first block.
            elif word == "loop_":
                if columns:
                    raise self.error(f"data_{name} already has a table, and a block holds one")
                loop, tables[name] = True, Table(self.path, name, columns)
            elif word.startswith("_"):
                word = word.partition("#")[0]
                if word[1:] in columns:
                    raise self.error(f"{word} comes twice in data_{name}")
                if not loop and len(others) != 1:
                    raise self.error(f"{word} needs one value, or a line loop_ above the labels")
                if not loop and others[0][0] in b"'\"" and not others[0].endswith(others[0][:1], 1):
                    raise self.error(_UNCLOSED)
                columns[word[1:]] = np.array([] if loop else others, "S")
            elif loop and columns:
                following = _LOOP_END.search(self.text, self.start)
                self.end = following.start() if following else len(self.text)
                columns.update(zip(list(columns), self.rows(name, len(columns))))
            else:
                raise self.error(f"{word!r:.60} is not a label, and no loop's labels are above it")
        return tables

    def rows(self, name: str, count: int) -> Iterator[Words]:
        """The columns of the loop between `start` and `end`."""
        pieces: list[list[Words]] = [[] for _ in range(count)]
        start, row, widest = self.start, 0, np.zeros(count, np.int64)
        while start < self.end:
            end = self.text.find(b"\n", start + _PIECE, self.end) + 1 or self.end
            piece = self.text[start:end]
            characters = np.frombuffer(piece + b"\n" * LONGEST_VALUE, np.uint8)
            solid = characters > ord(" ")
            if b"#" in piece or b"'" in piece or b'"' in piece:
                for match in _QUOTED_OR_COMMENT.finditer(piece):
                    quoted = not match[0].startswith(b"#")
                    if quoted and match["rest"] is not None:
                        raise self.error(_UNCLOSED, start + match.start())
                    solid[match.start() : match.end()] = quoted
            edges = np.flatnonzero(np.diff(solid, prepend=False))
            firsts, lengths = edges[::2], edges[1::2] - edges[::2]
            breaks = np.flatnonzero(characters[: len(piece) + 1] == ord("\n"))
            counts = np.diff(np.searchsorted(firsts, breaks), prepend=0)
            if (ragged := (counts != count) & (counts > 0)).any():
                line = ragged.argmax()
                raise self.error(
                    f"row {row + np.count_nonzero(counts[: line + 1])} of data_{name} has "
                    f"{counts[line]} values for {count} labels (is the file cut short, or has a "
                    "name a blank and no quotes?)",
                    start + int(breaks[line]),
                )
            if lengths.max(initial=0) > LONGEST_VALUE:
                place = start + int(firsts[lengths.argmax()])
                raise self.error(f"a value is longer than {LONGEST_VALUE} bytes", place)
            widths = lengths.reshape(-1, count).max(0, initial=0)
            row, widest = row + len(firsts) // count, np.maximum(widest, widths)
            if row * widest.sum() > max(_MOST_GROWTH * (self.end - self.start), _SMALL_BYTES):
                raise self.error(
                    f"data_{name} has a value of {widest.max():,} bytes among very short ones, "
                    f"which would take over {_MOST_GROWTH} times their size in memory"
                )
            for column, parts in enumerate(pieces if len(firsts) else ()):
                length, width = lengths[column::count], int(widths[column])
                windows: Words = np.ndarray(len(piece), f"S{width}", characters, strides=(1,))
                words = windows[firsts[column::count]]
                if length.min() < width:
                    letters = words.view(np.uint8).reshape(-1, width)
                    letters *= np.arange(width, dtype=np.int16) < length.astype(np.int16)[:, None]
                parts.append(words)
            start = end
        while pieces:
            yield np.concatenate(pieces.pop(0))


def write_star(path: Path, blocks: Mapping[str, Table | Mapping[str, Any]]) -> None:
    """A mapping of single values is a block of keys, and one with arrays is a loop.

    The file appears whole or not at all.
    """
    with hpcsim.replacing(Path(path)) as file:
        for name, block in blocks.items():
            # Without this line, RELION takes a file to be of version 3.0.
            file.buffer.write(f"\n# version 30001\n\ndata_{name}\n\n".encode())
            if isinstance(block, Table):
                loop, columns = block.loop, block.columns
            else:
                shape = np.broadcast_shapes(*map(np.shape, block.values()))
                loop = bool(shape)
                columns = {
                    label: np.broadcast_to(words_of(values), shape or 1)
                    for label, values in block.items()
                }
            file.buffer.writelines(_loop(columns) if loop else _keys(columns))
            file.buffer.write(b"\n")


def _keys(columns: Mapping[str, Words]) -> Iterator[bytes]:
    for label, words in columns.items():
        yield f"_{label:<40} ".encode() + words[0] + b"\n"


def _loop(columns: Mapping[str, Words]) -> Iterator[bytes]:
    yield b"loop_\n"
    for number, label in enumerate(columns, 1):
        yield f"_{label} #{number}\n".encode()
    line = np.dtype([("", f"S{words.itemsize + 1}") for words in columns.values()])
    rows, step = len(next(iter(columns.values()), ())), 1 + _PIECE // (line.itemsize or 1)
    for start in range(0, rows, step):
        lines = np.empty(min(step, rows - start), line)
        for name, words in zip(line.names or (), columns.values()):
            lines[name] = words[start : start + step]
        characters = lines.view(np.uint8).reshape(len(lines), -1)
        characters += (characters == 0).view(np.uint8) * ord(" ")
        characters[:, -1] = ord("\n")
        yield characters.tobytes()
