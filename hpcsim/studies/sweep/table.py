"""A sweep's `results.csv`."""

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hpcsim.jobs.output import text_cell
from hpcsim.storage.drafts import replacing

TABLE = "results.csv"

# A spreadsheet has 16,384 columns. A case's own summary holds all its results.
MOST_RESULTS = 1000


@dataclass
class Row:
    case: str
    """Its folder's name."""
    values: Mapping[str, Any]
    status: str = "waiting"
    error: str = ""
    seconds: float | None = None
    results: Mapping[str, Any] = field(default_factory=dict)


def scalars(results: Mapping[str, Any], prefix: str = "results") -> Iterator[tuple[str, Any]]:
    """By dotted key, leaving lists out. A name that holds a dot is quoted, as in TOML."""
    for name, value in results.items():
        key = f"{prefix}.{shown(name) if '.' in name else name}"
        if isinstance(value, Mapping):
            yield from scalars(value, key)
        elif not isinstance(value, list):
            yield key, value


def shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def write_table(path: Path, rows: Sequence[Row]) -> None:
    own = ["status", "error", "seconds"]
    results = list(dict.fromkeys(key for row in rows for key in row.results))[:MOST_RESULTS]
    taken = {"case", *own, *results}
    varied = [f"settings.{key}" if key in taken else key for key in rows[0].values]
    with replacing(path) as file:
        table = csv.writer(file)
        table.writerow(map(_cell, ["case", *varied, *own, *results]))
        for row in rows:
            state = row.status, row.error, row.seconds and round(row.seconds, 3)
            cells = row.case, *row.values.values(), *state, *map(row.results.get, results)
            table.writerow(map(_cell, cells))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return text_cell(value)
    return value if type(value) in (int, float, type(None)) else shown(value)
