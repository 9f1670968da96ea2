"""Compiled code on disk, shared safely by ranks and runs.

A kernel's key holds the whole generated source, so an edit to a kernel or to anything that it calls
misses. Entries appear by rename and carry a checksum, so a torn or damaged one is built again.
"""

import fcntl
import hashlib
import os
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import platformdirs

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    return Path(os.environ.get("HPCSIM_CACHE_DIR") or platformdirs.user_cache_dir("hpcsim"))


def can_keep(folder: Path) -> bool:
    """Whether this user may write in `folder`, or make it."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK)


def place_cupy_cache() -> None:
    """Before CuPy's import, which fails if it cannot make its own cache in the home."""
    if "CUPY_CACHE_DIR" in os.environ or os.access(os.path.expanduser("~"), os.W_OK):
        return
    if can_keep(beside := cache_folder() / "cupy"):
        os.environ["CUPY_CACHE_DIR"] = str(beside.absolute())
    else:
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUPY_CACHE_DIR=os.sep)


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gives, from disk if it has run before. `key` holds all that it depends on."""
    entry = cache_folder() / hashlib.sha256(key.encode()).hexdigest()
    if code := _read(entry):
        return code
    with ExitStack() as held:
        # The lock only saves work: one process compiles while the others wait for its result.
        # Where the folder is read-only or the file system has no locks, each compiles for itself.
        with suppress(OSError):
            entry.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(held.enter_context(entry.with_suffix(".lock").open("w")), fcntl.LOCK_EX)
        if code := _read(entry):
            return code
        code = build()
        with suppress(OSError):
            write_by_rename(entry, hashlib.sha256(code).digest() + code)
            entry.with_suffix(".lock").unlink()
        return code


def write_by_rename(path: Path, content: bytes) -> None:
    """A reader finds the whole of one writer's content, however many write at once."""
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _read(entry: Path) -> bytes | None:
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return code if hashlib.sha256(code).digest() == checksum else None
