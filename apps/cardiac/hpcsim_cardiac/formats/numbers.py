"""Read a text of numbers on all cores. NumPy's readers take 15 s for a heart's files."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hpcsim

Values = NDArray[Any]

WORD = 2.0**1000
"""A word that is no number reads as this times the code of its first two letters, in lower case."""

_SEGMENT = 1000
_POWERS = np.array([float(f"1e{power}") for power in range(301)])
_BLANK, _NEWLINE, _PLUS, _MINUS, _POINT, _ZERO, _E, _D, _LOWER = b" \n+-.0ed "


def word(letters: str) -> float:
    return WORD * ((ord(letters[0]) | _LOWER) * 256 + (ord(letters[1]) | _LOWER))


@hpcsim.range_kernel
def _count(segment: int, text: Values, words: Values, lines: Values) -> None:
    start, found, ended = segment * _SEGMENT, 0, 0
    before = text[start - 1] if start > 0 else _BLANK
    for at in range(start, min(start + _SEGMENT, len(text))):
        letter = text[at]
        found += int(letter > _BLANK and before <= _BLANK)
        ended += int(letter == _NEWLINE)
        before = letter
    words[segment], lines[segment] = found, ended


@hpcsim.range_kernel
def _parse(
    segment: int, text: Values, words: Values, lines: Values, powers: Values, values: Values,
    ends: Values,
) -> None:  # fmt: skip
    """Reads the words that start in a segment, and notes how many precede each line's end."""
    at, size = segment * _SEGMENT, len(text)
    stop, count, line = min(at + _SEGMENT, size), words[segment], lines[segment]
    before = text[at - 1] if at > 0 else _BLANK
    while at < stop:
        letter = text[at]
        if letter > _BLANK and before <= _BLANK:
            value, at, letter = _number(text, at, letter, powers)
            values[count] = value
            count += 1
        if letter == _NEWLINE and at < stop:
            ends[line] = count
            line += 1
        before = letter
        at += 1


def _letter(text: Values, at: int) -> int:
    return text[at] if at < len(text) else _BLANK


def _is_sign(letter: int) -> bool:
    return (letter == _MINUS) | (letter == _PLUS)


def _number(text: Values, start: int, first: int, powers: Values) -> tuple[float, int, int]:
    """The value of the word at `start`, and the place and the letter after it."""
    at, letter, digits, power, seen, fraction = start, first, 0, 0, False, False
    if _is_sign(letter):
        at += 1
        letter = _letter(text, at)
    while _ZERO <= letter <= _ZERO + 9 or (letter == _POINT and not fraction):
        if letter == _POINT:
            fraction = True
        else:
            seen, fits = True, digits < 10**17
            digits = digits * 10 + letter - _ZERO if fits else digits
            power += int(not fits) - int(fraction)
        at += 1
        letter = _letter(text, at)
    if seen and (letter | _LOWER == _E or letter | _LOWER == _D):
        at += 1
        letter = _letter(text, at)
        sign, exponent, seen = -1 if letter == _MINUS else 1, 0, False
        if _is_sign(letter):
            at += 1
            letter = _letter(text, at)
        while _ZERO <= letter <= _ZERO + 9:
            exponent, seen = min(exponent * 10 + letter - _ZERO, 9999), True
            at += 1
            letter = _letter(text, at)
        power += sign * exponent
    scale = powers[min(abs(power), len(powers) - 1)]
    value = digits / scale if power < 0 else digits * scale
    if -power >= len(powers):
        value = value / powers[min(1 - power - len(powers), len(powers) - 1)]
    if not seen or letter > _BLANK or value >= 1e300:
        while letter > _BLANK:
            at += 1
            letter = _letter(text, at)
        value = WORD * ((first | _LOWER) * 256 + (_letter(text, start + 1) | _LOWER))
    elif first == _MINUS:
        value = -value
    return value, at, letter


def parse(text: bytes | memoryview) -> tuple[Values, Values]:
    """Every word's value, and the number of words up to the end of each line."""
    letters = np.frombuffer(text, np.uint8)
    segments = -(-len(letters) // _SEGMENT)
    words, lines = np.zeros((2, segments + 1), np.int64)
    hpcsim.run_on_host(_count, segments, letters, words[1:], lines[1:])
    words, lines = words.cumsum(), lines.cumsum()
    values, ends = np.empty(words[-1]), np.empty(lines[-1] + 1, np.int64)
    hpcsim.run_on_host(_parse, segments, letters, words, lines, _POWERS, values, ends)
    ends[-1] = len(values)
    return values, ends


def as_type(values: Values, dtype: np.dtype[Any]) -> Values:
    """What `parse` gave, as the type that a file states. Among reals, a word becomes NaN."""
    with np.errstate(invalid="ignore", over="ignore"):
        typed = values.astype(dtype, copy=False)
    if dtype.kind == "f":
        typed[values >= WORD] = np.nan
    elif not (typed == values).all():
        raise ValueError(f"an array holds more than whole numbers that fit its type, {dtype}")
    return typed


def integers(values: Values, path: Path, what: str, dtype: Any = np.int32) -> Values:
    """Some programs write whole numbers as 4.0."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(dtype, order="C", copy=False)
    if whole is not values and not (same := whole == values).all():
        found = values[~same][0]
        raise hpcsim.InputError(
            f"{path}: {what} must be whole numbers of {8 * whole.itemsize} bits, not "
            + ("words" if float(found) >= WORD else f"{found:.10g}")
        )
    return whole


@dataclass(frozen=True)
class Lines:
    """The lines of a file that hold anything, without the comments that start at a #."""

    path: Path
    text: bytes
    values: Values
    starts: Values
    """Where each line starts in `values`, and where the last one ends."""

    @classmethod
    def read(cls, path: Path) -> "Lines":
        text = hpcsim.read_plain(path)
        if b"#" in text:
            text = re.sub(rb"#[^\n]*", b"", text)
        values, ends = parse(text)
        if not len(values):
            raise hpcsim.InputError(f"{path}: the file is empty")
        return cls(path, text, values, np.r_[0, ends[np.diff(ends, prepend=0) > 0]])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, lines: slice) -> "Lines":
        first, stop, _ = lines.indices(len(self))
        return Lines(self.path, self.text, self.values, self.starts[first : stop + 1])

    @cached_property
    def widths(self) -> Values:
        return np.diff(self.starts)

    def error(self, line: int | np.integer[Any], problem: str) -> hpcsim.InputError:
        number = int(np.searchsorted(parse(self.text)[1], self.starts[line], "right"))
        breaks = np.r_[-1, np.flatnonzero(np.frombuffer(self.text, np.uint8) == _NEWLINE)]
        shown = self.text[breaks[number] + 1 :][:60].partition(b"\n")[0].decode(errors="replace")
        return hpcsim.InputError(f"{self.path}, line {number + 1} ({shown.strip()!r}): {problem}")

    def counted(self, things: str) -> "Lines":
        """The lines after the first, which starts with their number."""
        count = self.values[self.starts[0]]
        if count >= WORD or count != int(count):
            raise self.error(0, f"the file must start with the number of {things}")
        if count != len(self) - 1:
            raise self.error(
                0, f"{int(count):,} {things} are promised, but {len(self) - 1:,} follow"
            )
        return self[1:]

    def table(self, *widths: int) -> Values:
        """(lines, width) finite numbers, with one of `widths` if any are given."""
        width = int(self.widths[0]) if len(self) else max(widths, default=1)
        if widths and width not in widths:
            counts = " or ".join(map(str, widths))
            raise self.error(0, f"a line must hold {counts} numbers, with blanks between them")
        if (other := self.widths != width).any():
            raise self.error(other.argmax(), f"the lines before hold {width} numbers")
        table = self.values[self.starts[0] : self.starts[-1]].reshape(-1, width)
        if table.max(initial=0) >= WORD:
            raise self.error((table >= WORD).any(1).argmax(), "this is not all finite numbers")
        return table
