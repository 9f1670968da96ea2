"""Tell whether a file has changed, without reading all of it."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

_WHOLE, _PIECE = 1 << 18, 1 << 14
"""In bytes: the largest file that is read whole, and each piece of a larger one."""


def file_stamp(path: str | Path) -> str | None:
    """Its size, and a hash of all of a small file or of a large one's start, middle and end.

    Files may be terabytes of movies, so they are not read whole. The size alone would miss an image
    that was made again, and times change when a project is copied. None if it cannot be read.
    """
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size
                count = size if size <= _WHOLE else _PIECE
                starts = sorted({0, (size - count) // 2, size - count})
                sample = b"".join(os.pread(file.fileno(), count, start) for start in starts)
            return f"{size}:{hashlib.sha256(sample).hexdigest()[:16]}"
    return None
