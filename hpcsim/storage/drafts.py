"""Write a file so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO


def draft_of(path: Path) -> Path:
    """Where a file is written, until it is whole."""
    return path.with_name(f".{path.name}.draft")


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def publish(draft: Path, path: Path) -> None:
    """Rename a draft whose bytes are on the disk, in a way that outlasts a power cut."""
    draft.replace(path)
    # Some file systems cannot sync a folder, and the file has been replaced all the same.
    with suppress(OSError):
        sync(path.parent)


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A text file that appears whole when the block ends, or not at all."""
    draft = draft_of(path)
    try:
        with draft.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)
