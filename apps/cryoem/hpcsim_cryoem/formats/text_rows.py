"""Short lists that people type or save from a spreadsheet, with a row of fields on each line."""

import re
from collections.abc import Iterator
from pathlib import Path

import hpcsim

_MOST_BYTES = 64 << 20
_SEPARATOR = re.compile(r"\s*+[^\s,;]*+\s*+([,;])")


def text_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that has any. A # starts a comment.

    What ends a line's first field parts them all, so a decimal comma leaves a field that is no
    number, and never two that are.
    """
    lines = hpcsim.read_plain(path, _MOST_BYTES).decode(errors="replace").split("\n")
    for number, line in enumerate(lines, 1):
        line = line.partition("#")[0].rstrip(",; \t\x1a")
        separator = _SEPARATOR.match(line)
        fields = [each.strip('" \t') for each in line.split(separator and separator[1])]
        if any(fields):
            yield number, fields
