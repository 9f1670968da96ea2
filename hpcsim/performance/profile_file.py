"""A profile as a TOML file, which people read and edit."""

import difflib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

from hpcsim.errors import InputError
from hpcsim.files import read_toml
from hpcsim.performance.profile import CpuProfile, GpuProfile, Profile

FORMAT = 1

_PROCESSORS = {"gpu": GpuProfile, "cpu": CpuProfile}

# By the ending of a key, its unit and range. These hold any machine, and catch a wrong prefix.
_UNITS = {
    "bytes_per_s": ("bytes a second", 1e6, 1e17),
    "_per_s": ("operations a second", 1e5, 1e18),
    "_s": ("seconds", 1e-11, 0.1),
    "_hz": ("hertz", 1e7, 1e11),
    "_watts": ("watts", 0.1, 1e4),
    "_joules": ("joules", 1e-16, 1e-7),
    "joules_per_byte": ("joules a byte", 1e-16, 1e-7),
    "vector_bytes": ("bytes", 16, 64),
    "dram.size_bytes": ("bytes", 1 << 26, 1e16),
    "size_bytes": ("bytes", 4096, 1e12),
    "shared_bytes_per_block": ("bytes", 4096, 1e9),
    "shared_bytes_per_multiprocessor": ("bytes", 4096, 1e9),
    "registers_per_multiprocessor": ("registers", 32768, 1e7),
    "threads_per_multiprocessor": ("threads", 1024, 1e6),
    "": ("", 0, 1e15),
}


def read_profile(path: Path) -> Profile:
    tables = read_toml(path)
    try:
        if (found := tables.pop("format", None)) != FORMAT:
            raise InputError(
                f"format must be {FORMAT}, not {_shown(found)}: is it a profile, of this version?"
            )
        kind = tables.pop("device", None)
        if kind not in list(_PROCESSORS):
            raise InputError(f'device must be "gpu" or "cpu", not {_shown(kind)}')
        return _consistent(_table(Profile, tables, "", processor=_PROCESSORS[kind]))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _consistent(profile: Profile) -> Profile:
    processor, network = profile.processor, profile.network
    if isinstance(processor, CpuProfile):
        if processor.vector_bytes not in (16, 32, 64):
            raise InputError("processor.vector_bytes must be 16, 32 or 64")
        return profile
    if not re.fullmatch("[0-9]{2,3}", processor.capability):
        raise InputError('processor.capability must be digits, such as "90" for 9.0')
    for key in ("host_device", "between_gpus"):
        if getattr(network, key) is None:
            raise InputError(f"network.{key} is missing")
    return profile


def _table(kind: Any, table: Any, prefix: str, **kinds: Any) -> Any:
    if not isinstance(table, dict):
        raise InputError(f"{prefix[:-1]} must be a table")
    known = {field.name: field for field in fields(kind)}
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key, known, 1, 0.5)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
            raise InputError(f"unknown key {prefix}{key}: {hint}")
    for key, field in known.items():
        if key not in table and field.default is MISSING:
            raise InputError(f"{prefix}{key} is missing")
    return kind(**{k: _value(kinds.get(k, known[k].type), v, prefix + k) for k, v in table.items()})


def _value(kind: Any, value: Any, key: str) -> Any:
    if get_origin(kind) is UnionType:
        (kind,) = set(get_args(kind)) - {NoneType}
    if is_dataclass(kind):
        return _table(kind, value, f"{key}.")
    if get_origin(kind) is tuple:
        if not isinstance(value, list):
            raise InputError(f"{key} must be a list, not {_shown(value)}")
        return tuple(_value(get_args(kind)[0], each, key) for each in value)
    if kind in (str, bool):
        if not isinstance(value, kind):
            words = "text" if kind is str else "true or false"
            raise InputError(f"{key} must be {words}, not {_shown(value)}")
        return value
    unit, least, most = next(rule for ending, rule in _UNITS.items() if key.endswith(ending))
    if type(value) not in (int, float) or not (value > 0 and least <= value <= most):
        number = f"number of {unit}, from {least:g} to {most:g}" if unit else "positive number"
        raise InputError(f"{key} must be a {number}, not {_shown(value)}")
    if kind is int and value != int(value):
        raise InputError(f"{key} must be a whole number, not {_shown(value)}")
    return kind(value)


def _shown(value: Any) -> str:
    if value is None:
        return "missing"
    return f"{json.dumps(value, ensure_ascii=False, default=str):.60}"


def profile_text(profile: Profile) -> str:
    head = [f"format = {FORMAT}", f'device = "{profile.target.kind}"']
    return "\n".join([*head, *_lines(profile, "")]) + "\n"


def _lines(table: Any, prefix: str) -> Iterator[str]:
    values = {field.name: getattr(table, field.name) for field in fields(table)}
    for key, value in values.items():
        if value is not None and not is_dataclass(value):
            yield f"{key} = {_spelt(value)}"
    for key, value in values.items():
        if is_dataclass(value):
            yield f"\n[{prefix}{key}]"
            yield from _lines(value, f"{prefix}{key}.")


def _spelt(value: Any) -> str:
    """Four digits of a float, with an exponent that an SI prefix would stand for."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spelt, value))}]"
    if isinstance(value, float):
        exponent = 3 * math.floor(math.log10(float(f"{value:.4g}")) / 3)
        return f"{value / 10**exponent:.4g}" + f"e{exponent}" * bool(exponent)
    if type(value) is int:
        return f"{value:_}"
    # JSON's strings are TOML's, but for this one character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
