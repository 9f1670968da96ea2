"""Read a user's file within a limit. Every error names the file."""

import codecs
import gzip
import os
import re
import tomllib
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsim.devices.limits import host_memory
from hpcsim.errors import InputError

MOST_TOML_BYTES = 4 << 20

_PIECE_BYTES = 1 << 20
_DEEPEST = 32
_LONG_KEY = re.compile(
    rf"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*){{{_DEEPEST}}}"""
)


def read_start(path: Path, count: int, *, gzipped: bool = False) -> bytes:
    """The first `count` bytes, or all if there are fewer. Only what it finds takes memory."""
    parts = []
    try:
        with (gzip.open if gzipped else open)(path, "rb") as file:
            # Pipes and compressed files do not tell their length.
            size = max(os.fstat(file.fileno()).st_size, _PIECE_BYTES)
            while count > 0 and (part := file.read(min(size, count))):
                parts.append(part)
                count, size = count - len(part), _PIECE_BYTES
    except (OSError, EOFError, ValueError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: it cannot be read: {reason}") from None
    return b"".join(parts)


def read_promised(path: Path, size: int, *, gzipped: bool = False) -> bytes:
    """At least the `size` bytes that a file's header calls for."""
    found = size if gzipped else path.stat().st_size
    if found >= size:
        # Only at its end does gzip verify its checksum. Some programs pad their files a little.
        found = len(content := read_start(path, size + _PIECE_BYTES * gzipped, gzipped=gzipped))
    if not size <= found < size + _PIECE_BYTES:
        state = f"is cut short: it has {found:,}" if found < size else f"has over {found:,}"
        raise InputError(f"{path} {state} bytes, and its header calls for {size:,}")
    return content


def read_bytes(path: Path, most: int | None = None, *, gzipped: bool = False) -> bytes:
    """All of a file of at most `most` bytes: by default, half of the host's memory."""
    limit, size = most or host_memory() // 2, 0
    with suppress(OSError, ValueError):  # Opening it will say why.
        size = os.stat(path).st_size
    if size > limit or len(content := read_start(path, limit + 1, gzipped=gzipped)) > limit:
        what = "the limit for such a file" if most else "half of this host's memory"
        raise InputError(f"{path}: it holds over {limit >> 20:,} MiB, which is {what}")
    return content


def read_plain(path: Path, most: int | None = None, *, gzipped: bool = False) -> bytes:
    """As `read_bytes`, for text: with no byte-order mark, and each line's end a line feed."""
    text = read_bytes(path, most, gzipped=gzipped).removeprefix(codecs.BOM_UTF8)
    if b"\0" in text:
        raise InputError(f"{path}: it is not plain text: unpack it, or save it as UTF-8")
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def map_array(path: Path) -> NDArray[Any]:
    """A file of NumPy's format, read as it is used. One that holds a pickle is refused."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise InputError(f"{path}: it cannot be read: {error.strerror}") from None
    except Exception as error:  # Its header is Python, whose parser has many classes of error.
        raise InputError(f"{path} is no whole file of plain NumPy data ({error!s:.80})") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        text = read_plain(path, MOST_TOML_BYTES).decode()
    except UnicodeDecodeError:
        raise InputError(f"{path}: it is not UTF-8 text: save it as UTF-8") from None
    try:
        # The time and memory that tomllib takes grow as the square of a key's length.
        if not _LONG_KEY.search(text) and _depth(tables := tomllib.loads(text)) <= _DEEPEST:
            return tables
    except ValueError as error:
        raise InputError(f"{path}: it is not valid TOML: {error}{_quoted(text, error)}") from None
    except RecursionError:
        pass
    raise InputError(f"{path}: its tables and lists are nested over {_DEEPEST} deep")


def _depth(value: Any) -> int:
    within = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(_depth, within), default=0) if isinstance(within, list) else 0


def _quoted(text: str, error: Exception) -> str:
    """With escapes, since the fault is often a pasted space or quote that only looks right."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else ""
    advice = ' (write a path with /, as in "data/heart.vtu")' * ("\\" in line)
    return f": {line[:100]!a}{advice}" if place else ""
