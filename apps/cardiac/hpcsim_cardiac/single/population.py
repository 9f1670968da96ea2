"""The factors by which the members of a population differ."""

import csv
import io
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.single.settings import MOST_MEMBERS, Population

_MOST_BYTES = 512 << 20


def factors_of(population: Population) -> tuple[tuple[str, ...], Any]:
    """The constants' names, and (constants, members). A single cell is one member with none."""
    if population.file:
        try:
            return _read(population.file)
        except (UnicodeError, csv.Error) as error:
            raise hpcsim.InputError(f"{population.file}: it is not CSV text ({error})") from None
    lowest, highest = np.reshape(list(population.scales.values()), (-1, 2)).T
    # Member by member, so that a larger population begins with the smaller.
    shape = population.members or 1, len(lowest)
    drawn = np.random.default_rng(population.seed).uniform(lowest, highest, shape)
    return tuple(population.scales), drawn.T


def _read(path: Path) -> tuple[tuple[str, ...], Any]:
    text = hpcsim.read_plain(path, _MOST_BYTES).decode()
    # No name holds a separator, so the header shows which it is.
    found = re.match(r"[\s,;]*+[^,;\t\n]*+([,;\t])", text)
    separator = found[1] if found else ","
    table = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = filter(None, map(_filled, table))
    names = tuple(next(rows, ()))
    members: list[list[float]] = []
    for row in rows:
        try:
            # Spreadsheets part their fields by semicolons where a comma marks the decimals.
            factors = [float(each.replace(",", ".") if separator == ";" else each) for each in row]
        except ValueError:
            factors = []
        if len(factors) != len(names) or not all(map(math.isfinite, factors)):
            raise hpcsim.InputError(
                f"{path}: line {table.line_num} must have a finite number for each of the "
                f"header's {len(names)} names, with {separator!r} between"
            )
        if len(members) == MOST_MEMBERS:
            raise hpcsim.InputError(f"{path}: it has over {MOST_MEMBERS:,} members, the limit")
        members.append(factors)
    if not members:
        raise hpcsim.InputError(
            f"{path}: it needs a header of constants' names, and a row of factors for each member"
        )
    return names, np.transpose(members)


def _filled(row: list[str]) -> list[str]:
    """Without the empty cells that a spreadsheet adds on the right."""
    cells = [each.strip() for each in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
