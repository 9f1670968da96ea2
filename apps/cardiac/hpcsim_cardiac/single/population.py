"""The factors by which the members of a population differ."""

import csv
import math
from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.single.settings import MOST_MEMBERS, Population


def factors_of(population: Population) -> tuple[tuple[str, ...], Any]:
    """The constants' names, and (constants, members). A single cell is one member with none."""
    if population.file:
        try:
            return _read(population.file)
        except (OSError, UnicodeError, csv.Error) as error:
            cause = getattr(error, "strerror", None) or f"it is not CSV text ({error})"
            raise hpcsim.InputError(f"{population.file}: {cause}") from None
    lowest, highest = np.reshape(list(population.scales.values()), (-1, 2)).T
    # Member by member, so that a larger population begins with the smaller.
    shape = population.members or 1, len(lowest)
    drawn = np.random.default_rng(population.seed).uniform(lowest, highest, shape)
    return tuple(population.scales), drawn.T


def _read(path: Path) -> tuple[tuple[str, ...], Any]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        table = csv.reader(file)
        rows = (row for row in table if any(map(str.strip, row)))
        names = tuple(name.strip() for name in next(rows, ()))
        members: list[list[float]] = []
        for row in rows:
            try:
                factors = [float(each) for each in row]
            except ValueError:
                factors = []
            if len(factors) != len(names) or not all(map(math.isfinite, factors)):
                raise hpcsim.InputError(
                    f"{path}: line {table.line_num} must have a finite number for each of the "
                    f"header's {len(names)} names, with commas between"
                )
            if len(members) == MOST_MEMBERS:
                raise hpcsim.InputError(f"{path}: it has over {MOST_MEMBERS:,} members, the limit")
            members.append(factors)
    if not members:
        raise hpcsim.InputError(
            f"{path}: it needs a header of constants' names, and a row of factors for each member"
        )
    return names, np.transpose(members)
