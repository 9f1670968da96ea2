"""Lines become columns of text, and columns become weights."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from hpcsim_graph.formats.lines import Lines, bytes_of, converted

BLANKS = ""
"""As a separator: any run of spaces and tabs, with no quoting."""

NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eEdD][-+]?\d+)?"
MISSING = r"(?i)^(|na|n/a|#n/a|nan|null|none|\\N|-)$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}([MARKS]\d{3})+([.,]\d+)?$"
_GROUPED = r"[-+]?\d{1,3}((\.\d{3})+,|(,\d{3})+\.)\d+"


@dataclass(frozen=True)
class Weighing:
    """What is asked of a graph's weights."""

    wanted: bool = True
    lengths: bool = False
    """Whether they are the lengths of edges, and so cannot be negative."""


def is_number(cell: str) -> bool:
    return len(cell) < 400 and bool(
        re.fullmatch(rf"{NUMBER}|{_GROUPED}|[-+]?(?i:inf(inity)?)", cell)
    )


def decimal_mark(cells: list[str]) -> str | None:
    """That of the first number whose mark cannot be one of thousands."""
    sure = (c for c in cells if is_number(c) and not re.match(_THOUSANDS.replace("MARKS", ".,"), c))
    return next((mark for cell in sure for mark in ".," if mark in cell), None)


def words(lines: Lines) -> Any:
    """A list for each line. A # that stands alone starts a comment."""
    if lines.holds("#"):
        lines = lines.rewritten(r"\s+#(\s.*)?$", "")
    return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines.text))


def columns(
    lines: Lines, separator: str, width: int, wanted: Sequence[int], advice: str = ""
) -> list[Any]:
    """The `wanted` ones. Every line must have `width` fields."""

    def check(widths: NDArray[Any]) -> None:
        if (wrong := widths != width).any():
            found = widths[row := int(wrong.argmax())]
            problem = f"it has {found} field{'s' * int(found != 1)}, not {width}"
            raise lines.error(row, problem + advice)

    if not len(lines):
        return [lines.text] * len(wanted)
    if separator == BLANKS:
        rows = words(lines)
        check(np.diff(rows.offsets))
        return [rows.values.take(np.arange(n, len(rows.values), width)) for n in wanted]
    quoted = f'(^|[{separator}])"([^"]|"")*"'
    if lines.holds('"'):
        if separator != " ":
            lines = lines.rewritten(f'([{separator}]) +"', r'\1"')
        field = f'("([^"]|"")*" *|[^"{separator}][^{separator}]*|)'
        whole = lines.matching(f"^{field}([{separator}]{field})*$")
        lines.refuse(~whole, "a quoted field does not end with its quotation mark")
    try:
        return _delimited(lines.text, separator, width, wanted)
    except pa.ArrowInvalid:
        check(np.asarray(pc.count_substring(lines.rewritten(quoted, r"\1").text, separator)) + 1)
        raise


def _delimited(text: Any, separator: str, width: int, wanted: Sequence[int]) -> list[Any]:
    ended = pc.binary_join_element_wise(text, "", "\n")
    data = ended.buffers()[2][: len(bytes_of(ended))]
    names, chosen = list(map(str, range(width))), list(map(str, wanted))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(delimiter=separator),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(chosen, pa.string()),
            include_columns=chosen,
        ),
    )
    return [pc.ascii_trim_whitespace(table[name].combine_chunks()) for name in chosen]


def numbers(
    lines: Lines, cells: Any, decimal: str | None = ".", sure: bool = False, advice: str = ""
) -> NDArray[np.float64]:
    """One for each line. A missing one is NaN.

    If the `decimal` mark is `sure`, the other marks thousands. With None, either will do.
    """
    if decimal != "," or not (bytes_of(cells) == ord(".")).any():
        with suppress(pa.ArrowInvalid):
            return np.asarray(cells.cast(pa.float64()))
    other = "." if decimal == "," else ","
    if sure:
        misplaced = rf"[{other}](\d{{0,2}}(\D|$)|\d{{4}})|^\W?0[{other}]"
        problem = f"the weight's {other!r} marks no thousands (see --decimal)"
        lines.refuse(pc.match_substring_regex(cells, misplaced), problem)
        cells = pc.replace_substring(cells, other, "")
    elif decimal:
        # Beside a comma, a point is in doubt too.
        marks = ".," if decimal == "." and (bytes_of(cells) == ord(",")).any() else other
        lines.refuse(
            pc.match_substring_regex(cells, _THOUSANDS.replace("MARKS", marks)),
            "the weight's mark may be one of decimals or thousands"
            + ": give --decimal point or --decimal comma" * bool(advice),
        )
    cells = pc.replace_substring(pc.replace_substring_regex(cells, MISSING, "nan"), ",", ".")
    cells = pc.replace_substring_regex(cells, r"([\d.])[dD]([-+]?\d)", r"\1e\2")  # Fortran's.
    problem = f"the weight is not a number{advice}"
    return np.asarray(converted(cells, pa.float64(), lambda row: lines.error(row, problem)))


def weights(
    lines: Lines, values: NDArray[np.float64], weighing: Weighing, advice: str = ""
) -> NDArray[Any] | None:
    """In single precision if that loses nothing."""
    if not weighing.wanted:
        return None
    lines.refuse(~np.isfinite(values), f"the weight is missing, or is not finite{advice}")
    if weighing.lengths:
        lines.refuse(values < 0, "the weight is negative, and shortest paths need 0 or more")
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values) else values
