"""Read the flags of a command `APP JOB` as changes to the job's settings."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpcsim.errors import InputError
from hpcsim.jobs.case import parse_value, split_change
from hpcsim.jobs.schema import fields_of, flags_of, kinds_of
from hpcsim.jobs.settings import Settings


def pair_up(words: Iterable[str]) -> dict[str, str | None]:
    """Each flag's name, and the word after it unless that is a flag too. The last repeat counts."""
    flags: dict[str, str | None] = {}
    waiting = None
    for word in words:
        if word.startswith("--"):
            name, value = split_change(word.removeprefix("--"))
            flags.pop(name, None)
            flags[name], waiting = value, name if value is None else None
        elif waiting is None:
            hint = ". Put a wildcard in quotes, or the shell gives each file" * os.path.isfile(word)
            raise InputError(f"{word}: settings are given as --KEY VALUE (see --help){hint}")
        else:
            flags[waiting], waiting = word, None
    return flags


def read_flags(model: type[Settings], flags: Mapping[str, str | None]) -> list[tuple[str, Any]]:
    fields = {key: field for key, field, _ in fields_of(model)}
    keys = {flag: key for key, field in fields.items() for flag in flags_of(field)}
    changes = []
    for name, text in flags.items():
        key = keys.get(name, name)
        kinds = kinds_of(fields[key]) if key in fields else set()
        # An unknown flag goes on too, to be refused as an unknown key.
        if text is None and bool not in kinds and (kinds or "." in key):
            raise InputError(f"--{name} needs a value (see --help)")
        if text == "" and Path in kinds:
            raise InputError(f"--{name} is empty: is a shell variable unset?")
        changes.append((key, True if text is None else _value(text, kinds)))
    return changes


def _value(text: str, kinds: set[Any]) -> Any:
    """Text as it was typed, a number in any usual spelling, and anything else as TOML."""
    if kinds and kinds <= {str, Path}:
        quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "\"'"
        return parse_value(text) if quoted else text
    if kinds and kinds <= {int, float}:
        for number in (int, float):
            with suppress(ValueError):
                return number(text)
    return parse_value(text)
