"""The journal of a job over items: which files are the items', and which items are done.

It is lines of JSON that are only ever appended, so a kill loses at most the last.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpcsim.errors import InputError

JOURNAL = "items.jsonl"
_FORMAT = 1


def is_within(name: object) -> bool:
    """Whether it is a path that cannot leave the folder from which it starts."""
    return isinstance(name, str) and not {"", ".", ".."} & set(name.split("/"))


def append(folder: Path, entries: Iterable[Mapping[str, Any]]) -> None:
    with (folder / JOURNAL).open("a", encoding="ascii") as file:
        # The first break ends a line that a kill has cut short.
        file.writelines("\n" + json.dumps({"format": _FORMAT, **each}) for each in entries)
        file.flush()
        os.fsync(file.fileno())


def _entries(folder: Path) -> Iterator[dict[str, Any]]:
    with suppress(FileNotFoundError), (folder / JOURNAL).open("rb") as file:
        for line in file:
            try:
                entry = json.loads(line)
            except ValueError:
                continue
            if isinstance(entry, dict):
                if entry.get("format") != _FORMAT:
                    raise InputError(f"{folder / JOURNAL} is of another version of hpcsim")
                yield entry


def records(folder: Path) -> dict[str, dict[str, Any]]:
    """By the name of each item that is done: its `record`, and the `source` and `stamp` it had."""
    done: dict[str, dict[str, Any]] = {}
    for entry in _entries(folder):
        for name in entry.get("outdated", ()):
            done.pop(name, None)
        if "done" in entry:
            done[entry["done"]] = entry
    return done


def item_files(folder: Path) -> list[Path]:
    """Those that the run may have written. A link or a folder of that name is somebody's own."""
    names = dict.fromkeys(name for entry in _entries(folder) for name in entry.get("files", ()))
    paths = (folder / name for name in names if is_within(name))
    return [path for path in paths if not (path.is_symlink() or path.is_dir())]
