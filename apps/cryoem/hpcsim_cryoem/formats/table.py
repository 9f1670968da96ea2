"""A block of a STAR file. Its values stay the text that was read, so that they are written back."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import numpy.typing as npt

import hpcsim

Words = npt.NDArray[np.bytes_]
"""Values as a file spells them, quotes included."""
Reals = npt.NDArray[np.float64]
Rows = npt.NDArray[np.int64]

_KEYWORDS = ("#", "_", ";", "$", "'", '"', "data_", "loop_")


@dataclass(frozen=True, eq=False)
class Table:
    """A loop, or a block of keys and values, which has one row."""

    path: Path
    name: str
    columns: Mapping[str, Words] = field(repr=False)
    loop: bool = True
    source_rows: Rows | None = field(default=None, repr=False)
    """Where each row is in the file, if they are not all there in order."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __contains__(self, label: str) -> bool:
        """In other capitals, a column would count as absent, and a default take its place."""
        if label in self.columns:
            return True
        for own in self.columns:
            if own.lower() == label.lower():
                raise hpcsim.InputError(f"{self.path} has {own}, which must be spelt {label}")
        return False

    def where(self, row: int) -> str:
        """The file and its row, counted from 1, for a message."""
        number = 1 + (row if self.source_rows is None else self.source_rows[row])
        block = "" if self.name in ("", "particles") else f" of data_{self.name}"
        return f"{self.path}, row {number}{block}"

    def require(self, *labels: str) -> None:
        if absent := [label for label in labels if label not in self]:
            block = "" if self.name in ("", "particles") else f" in data_{self.name}"
            raise hpcsim.InputError(f"{self.path} has no column {' or '.join(absent)}{block}")

    def refuse(self, bad: npt.NDArray[np.bool_], label: str, reason: str) -> None:
        """Raise for the first row that is `bad`, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            value = text_of(self.columns[label][row])
            raise hpcsim.InputError(f"{self.where(row)}: {label} is {value!r:.100}, {reason}")

    def text(self, label: str) -> list[str]:
        self.require(label)
        return [text_of(word) for word in self.columns[label].tolist()]

    def numbers(self, label: str, default: float | None = None, finite: bool = True) -> Reals:
        """Without a `default`, the column must be there."""
        if default is not None and label not in self:
            return np.full(len(self), float(default))
        self.require(label)
        words = self.columns[label]
        try:
            values = words.astype(float)
        except ValueError:
            values = np.empty(len(words))
            for row, text in enumerate(self.text(label)):
                try:
                    values[row] = float(text)
                except ValueError:
                    self.refuse(np.arange(len(words)) == row, label, "which is not a number")
        if finite:
            self.refuse(~np.isfinite(values), label, "which is not a finite number")
        return values

    def integers(self, label: str, default: int | None = None) -> npt.NDArray[np.int32]:
        values = self.numbers(label, default)
        unfit = (values != np.rint(values)) | (abs(values) >= 2**31)
        self.refuse(unfit, label, "which is not a whole number of 32 bits")
        return values.astype(np.int32)

    def take(self, rows: npt.ArrayLike) -> Self:
        """By their indices, or by a mask."""
        index = np.asarray(rows)
        index = index if index.dtype == bool else index.astype(np.int64)
        source = np.arange(len(self)) if self.source_rows is None else self.source_rows
        columns = {label: words[index] for label, words in self.columns.items()}
        return replace(self, columns=columns, source_rows=source[index])

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """With columns replaced or added. One value fills its column, and None removes it."""
        columns = dict(self.columns)
        for label, values in changes.items():
            if values is None:
                columns.pop(label, None)
            else:
                words = words_of(values)
                columns[label] = np.broadcast_to(words, len(self) if self.columns else words.shape)
        return replace(self, columns=columns)


def distinct(values: npt.NDArray[Any]) -> tuple[list[Any], npt.NDArray[np.int32]]:
    """The values in the order of their first rows, and each row's place among them."""
    # Names come in long runs, and sorting a million of them takes a second.
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    places: dict[Any, int] = {}
    runs = [places.setdefault(each, len(places)) for each in values[starts].tolist()]
    return list(places), np.array(runs, np.int32)[np.cumsum(starts) - 1]


def text_of(word: bytes) -> str:
    if len(word) > 1 and word[0] == word[-1] and word[0] in b"'\"":
        word = word[1:-1]
    return word.decode(errors="surrogateescape")


def word_of(text: str) -> bytes:
    if any(character < " " and character != "\t" for character in text):
        raise hpcsim.InputError(f"a STAR file cannot hold the control character in {text!r}")
    if not text or text.startswith(_KEYWORDS) or " " in text or "\t" in text:
        # Only a quote before a blank ends a value.
        fit = [mark for mark in "\"'" if f"{mark} " not in text and f"{mark}\t" not in text]
        if not fit:
            raise hpcsim.InputError(f"a STAR file has no way to quote {text!r}")
        text = f"{fit[0]}{text}{fit[0]}"
    return text.encode(errors="surrogateescape")


def words_of(values: Any) -> Words:
    """Numbers or text, as a column. Bytes are taken to be words already."""
    array = np.atleast_1d(values)
    if array.ndim != 1:
        raise ValueError(f"a column is 1-D, not of shape {array.shape}")
    if array.dtype.kind == "S":
        return array
    if not len(array):
        return np.empty(0, "S1")
    if array.dtype.kind in "biu":
        return _digits(array.astype(np.int64), 0)
    if array.dtype.kind != "f":
        texts, places = distinct(array)
        return np.array([word_of(str(text)) for text in texts])[places]
    # As RELION: six decimals, or an exponent where they would keep too few digits.
    reals = array.astype(float)
    plain = (reals == 0) | ((abs(reals) >= 1e-3) & (abs(reals) < 1e9))
    words = _digits(np.rint(np.where(plain, reals, 0) * 1e6).astype(np.int64), 6)
    if not plain.all():
        words = words.astype(f"S{max(words.itemsize, 14)}")
        words[~plain] = [b"%.6e" % each for each in reals[~plain].tolist()]
    return words


def _digits(whole: Rows, decimals: int) -> Words:
    """`whole` / 10**decimals, a digit of all rows at a time: many times as fast as printf."""
    rest = abs(whole)
    count = max(len(str(rest.max())), decimals + 1)
    characters = np.full((count + bool(decimals) + 1, len(whole)), ord(" "), np.uint8)
    place, sign = len(characters) - 1, np.where(whole < 0, ord("-"), ord(" ")).astype(np.uint8)
    for power in range(count + 1):
        if decimals and power == decimals:
            characters[place] = ord(".")
            place -= 1
        higher = rest // 10
        characters[place] = rest - 10 * higher + ord("0")
        if power > decimals:
            ended = rest == 0
            np.copyto(characters[place], sign, where=ended)
            sign[ended] = ord(" ")
        rest, place = higher, place - 1
    return np.strings.lstrip(characters.T.copy().view(f"S{len(characters)}")[:, 0])
