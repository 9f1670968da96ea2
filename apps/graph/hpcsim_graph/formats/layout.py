"""Tell from an edge list's first lines where its fields are, or say which flag must."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

import hpcsim
from hpcsim_graph.formats.cells import BLANKS, MISSING, decimal_mark, is_number, words
from hpcsim_graph.formats.headings import (
    DATE,
    ROW_NAMES,
    WEIGHTS,
    Row,
    find_ends,
    known_ends,
    likely_ends,
    plain,
)
from hpcsim_graph.formats.lines import Lines
from hpcsim_graph.formats.reading import Reading

ATTRIBUTES = r"^([^\s{]+\s+[^\s{]+|[^\t,;|{]+[\t,;|][^\t,;|{]+)[\s,;|]+\{.*\}\s*$"
"""A line of NetworkX's `write_edgelist`."""

_SEPARATORS = {"tab": "\t", ";": ";", ",": ",", "|": "|"}
_TIMES = ("timestamp", "timeset", "date", "year", "start", "end")
_NO_WEIGHTS = (*ROW_NAMES, *_TIMES, "type", "label", "key")


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    ends: tuple[int, int]
    weight: int | None
    text_weight: bool
    """Whether the column where weights are expected holds something else."""
    rivals: tuple[str, ...]
    """The headings of columns that may hold the weights, if the file does not say which does."""
    decimal: str
    """The weights' decimal mark, as far as the first lines show it."""
    attributes: bool
    """Whether each line ends in NetworkX's dictionary."""
    key: str | None
    """That of the weights in those dictionaries."""
    after: int
    """The number of the last line before the edges."""
    header: str | None
    headings: tuple[str, ...]
    """The ends of the first line, if the rest of the file may yet show it to be misjudged: as a
    header by naming them again, or as an edge by never doing so."""
    numeric: bool
    """Whether the first edges' ends and first fields are all numbers."""


def find_layout(head: Lines, reading: Reading) -> Layout:
    attributes = bool(head.matching(ATTRIBUTES).all())
    keys = _numeric_keys(head) if attributes else []
    head = head.rewritten(ATTRIBUTES, r"\1") if attributes else head
    filled = head.where(~head.matching(r"^[\s,;]*$"))
    if not len(filled):
        raise hpcsim.InputError(f"{head.path} has only empty fields")
    separator = _separator(filled, reading)
    rows = rows_of(filled, separator)
    header = False if attributes else reading.header
    top = _first_row(rows) if header is not False else 0
    first, rest = rows[top], [row for row in rows[top + 1 :] if row != rows[top]]
    headed, sure = (header, True) if header is not None else _headed(first, rest)
    data = rest if headed else rows[top:]
    width = Counter(map(len, data or [first])).most_common(1)[0][0]
    if width < 2:
        row = next(n for n in range(top, len(rows)) if len(rows[n]) < 2)
        raise filled.error(row, "an edge needs two fields (see --separator and --format)")
    # R leaves out the heading of its rows' names.
    titles = [""] * (len(first) == width - 1 > 1) + first if headed else []
    whole = [row for row in data if len(row) == width]
    key = None
    if reading.columns is not None:
        names = [each.strip() for each in reading.columns.split(",")]
        key = names.pop() if attributes and len(names) == 3 else None
        source, target, *chosen = _chosen(head, titles, width, names)
        weight, text_weight, rivals = next(iter(chosen), None), False, tuple[str, ...]()
    else:
        known = titles if len(titles) == width else []
        source, target = find_ends(head, known, whole)
        weight, text_weight, rivals = _weight(known, whole, width, (source, target))
        if attributes:
            named = [each for each in keys if each in WEIGHTS]
            key = named[0] if len(named) == 1 else "weight"
            rivals = () if key in keys else tuple(keys)
    lengths = [] if weight is None else [row[weight] for row in whole]
    ends = titles if len(titles) == width else first
    return Layout(
        separator,
        width,
        (source, target),
        weight,
        text_weight,
        rivals,
        decimal_mark(lengths) or ("," if separator == ";" else "."),
        attributes,
        key,
        int(filled.numbers[top]) - (not headed),
        filled.text[top].as_py() if headed else None,
        () if sure else tuple(ends[n] for n in (source, target) if n < len(ends)),
        bool(whole) and all(is_number(row[n]) for row in whole for n in (0, source, target)),
    )


def _numeric_keys(head: Lines) -> list[str]:
    text = "\n".join(head.text.to_pylist())
    return sorted(set(re.findall(r"""['"]([^'"\n]*)['"]: (?:np\.\w+\()?[-\d]""", text)))


def _is_value(cell: str) -> bool:
    return is_number(cell) or bool(re.fullmatch(DATE, cell))


def _is_missing(cell: str) -> bool:
    return bool(re.match(MISSING, cell))


def rows_of(lines: Lines, separator: str) -> list[Row]:
    if separator == BLANKS:
        return words(lines).to_pylist()
    try:
        return [
            [cell.strip() for cell in row]
            for text in lines.text.to_pylist()
            for row in csv.reader([text], delimiter=separator, skipinitialspace=True)
        ]
    except csv.Error as error:
        raise hpcsim.InputError(f"{lines.path} is no list of edges: {error}") from None


def _separator(head: Lines, reading: Reading) -> str:
    if reading.separator in _SEPARATORS:
        return _SEPARATORS[reading.separator]
    blanks = " " if head.matching(r'^"[^"]*" | "').any() else BLANKS
    if reading.separator == "space" or reading.format == "snap":
        return blanks
    tried = {each: rows_of(head, each) for each in _SEPARATORS.values() if head.holds(each)}
    fitting = [each for each, rows in tried.items() if _splits(rows)]
    if fitting[:1] == ["\t"]:
        # Programs mix tabs and spaces between numbers.
        mixed = (
            all(len(row) > 1 and all(map(is_number, row)) for row in rows_of(head, BLANKS))
            and not head.matching(r"^\t|\t\t").any()
        )
        return BLANKS if mixed else "\t"
    if len(fitting) > 1:
        # A header, or one name with no comma, shows which is the separator.
        even = [each for each in fitting if len(set(map(len, tried[each]))) == 1]
        numeric = [each for each in fitting if all(map(is_number, tried[each][-1][:2]))]
        commas = fitting == [";", ","] and all(
            len(row) > 2 and is_number(row[2]) for row in tried[";"][1:]
        )
        fitting = [";"] if commas else next((f for f in (numeric, even) if len(f) == 1), fitting)
    if len(fitting) > 1:
        raise head.error(0, f"its fields may end at {' or '.join(fitting)}: give --separator")
    return fitting[0] if fitting else blanks


def _splits(rows: list[Row]) -> bool:
    """Whether most lines have fields, of which the first two are not pairs of numbers."""
    good = sum(
        len(row) > 1
        and any(row[1:2])
        and not any(re.match(r"-?[\d.]+\s+-?[\d.]+(\s|,|$)", cell) for cell in row[:2])
        for row in rows
    )
    return 2 * good >= len(rows)


def _first_row(rows: list[Row]) -> int:
    """Titles may stand above headings that are known."""
    for number, row in enumerate(rows[:10]):
        if likely_ends(row):
            return number
        if sum(map(bool, row)) > 1:
            break
    return 0


def _headed(first: Row, rest: list[Row]) -> tuple[bool, bool]:
    """Whether the first row holds headings, and whether that is certain."""
    numeric = [
        n
        for n in range(len(first))
        if 2 * sum(n < len(row) and _is_value(row[n]) for row in rest) > len(rest)
    ]
    if len(first) > 2 and not first[0] and len({row[0] for row in rest}) == len(rest):
        # Above the names of rows, from pandas or R.
        return True, True
    worded = (not any(is_number(cell) for row in rest for cell in row[n : n + 1]) for n in (0, 1))
    if first == list(map(str, range(len(first)))) and len(first) > 1 and rest and any(worded):
        # What pandas writes above columns that have no names.
        return True, False
    if all(map(is_number, first[:2])) or any(_is_value(first[n]) for n in numeric if n > 1):
        return False, True
    if not any(map(str.isalpha, "".join(first))):
        return False, True
    # Names such as src_a and dst_a pair as headings do, but on other lines too.
    if known_ends(first) or (likely_ends(first) and not any(map(likely_ends, rest))):
        return True, bool(numeric)
    titled = [n for n in numeric if not _is_value(first[n]) and not _is_missing(first[n])]
    recurs = any(name in row[:2] for row in rest for name in first[:2])
    headed = not recurs and not any(map(is_number, first[:2])) and bool(titled)
    return headed, headed and titled != [0] and titled != [1]


def _weight(
    titles: Row, rows: list[Row], width: int, ends: tuple[int, int]
) -> tuple[int | None, bool, tuple[str, ...]]:
    """A `Layout`'s `weight`, `text_weight` and `rivals`."""
    names = list(map(plain, titles))
    spare = [n for n in range(width) if n not in ends] if names else [2] * (width > 2)
    named = [n for n in spare if names and names[n] in WEIGHTS]
    found = [n for n in named if names[n] == WEIGHTS[0]] or named
    if len(found) == 1:
        held = [row[found[0]] for row in rows if not _is_missing(row[found[0]])]
        worded = bool(held) and not any(re.fullmatch(r"[-+\d.,eEdD]+", cell) for cell in held)
        return None if worded else found[0], worded, ()
    if not found:
        cells = {
            n: [row[n] for row in rows if not _is_missing(row[n])]
            for n in spare
            if not (names and names[n] in _NO_WEIGHTS)
        }
        filled = [n for n in cells if cells[n]]
        found = [n for n in filled if 2 * sum(map(is_number, cells[n])) >= len(cells[n])]
        following = [n for n in filled if n > max(ends)]
        if not found:
            return None, bool(following), ()
        if found == following[:1]:
            return found[0], False, ()
    return None, False, tuple(titles[n] for n in found)


def _chosen(head: Lines, titles: Row, width: int, names: Row) -> list[int]:
    # Headings may be numbers too, as pandas' are from 0.
    counted = set(names) <= set(map(str, range(1, width + 1)))
    chosen = [_column(head, each, [] if counted else titles, width) for each in names]
    if len(chosen) not in (2, 3) or len(set(chosen)) < len(chosen):
        raise hpcsim.InputError(f"--columns takes two or three columns, not {','.join(names)}")
    return chosen


def _column(head: Lines, name: str, titles: Row, width: int) -> int:
    if name in titles[:width]:
        return titles.index(name)
    if re.fullmatch(r"[0-9]{1,9}", name) and 1 <= int(name) <= width:
        return int(name) - 1
    known = f", or one of {', '.join(titles):.200}" if titles else " (see --header)"
    raise hpcsim.InputError(f"{head.path} has no column {name!r}: give 1 to {width}{known}")
