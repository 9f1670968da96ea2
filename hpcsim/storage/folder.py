"""A run's folder and its `summary.json`, kept so that nothing is lost by accident."""

import fcntl
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from hpcsim.errors import InputError

SUMMARY = "summary.json"
SUMMARY_FORMAT = 1

_LOCK = ".hpcsim.lock"


class RunFolder:
    """Locks the folder, and refuses it if the run would replace anything without leave.

    Nothing in it changes until `begin`, so a run that fails to set up leaves an older one whole.
    """

    def __init__(self, path: Path, names: Iterable[str], overwrite: bool) -> None:
        self.path = path
        self.summary: dict[str, Any] = {}
        self._created = [each for each in (path, *path.parents) if not each.exists()]
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock: IO[str] = (path / _LOCK).open("a")
        except OSError as error:
            reason = "it is a file" if path.is_file() else error.strerror
            raise InputError(f"{path} cannot be the output folder: {reason}") from None
        try:
            # The system drops the lock when the process ends, however it ends.
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise InputError(f"a run is going on in {path}: choose another --output") from None
        except OSError:
            pass  # No locks on this file system. The summary still marks the folder as taken.
        try:
            self._earlier = self._earlier_files(overwrite)
            for name in names:
                self._refuse_foreign(name)
        except InputError:
            self.close()
            raise

    def _earlier_files(self, overwrite: bool) -> list[str]:
        if not (self.path / SUMMARY).exists():
            return []
        try:
            earlier = json.loads((self.path / SUMMARY).read_text("utf-8"))
            status, files = earlier["status"], [Path(name).name for name in earlier["files"]]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.path / SUMMARY} is not a summary that hpcsim can read, and would be "
                "replaced: move it, or choose another --output"
            ) from None
        if not overwrite:
            raise InputError(
                f"{self.path} already holds a run ({status}): choose another --output, or add "
                "--overwrite to replace it"
            )
        return files

    def _refuse_foreign(self, name: str) -> None:
        path = self.path / name
        if (path.exists() or path.is_symlink()) and name not in self._earlier:
            raise InputError(
                f"{path} was not written by hpcsim, and the run would replace it: move it, or "
                "choose another --output"
            )

    def begin(self, summary: dict[str, Any]) -> None:
        for name in self._earlier:
            if (self.path / name).is_file():
                (self.path / name).unlink()
        self._created = []
        self.update(format=SUMMARY_FORMAT, **summary, files=[])

    def claim(self, name: str) -> None:
        """Record that the run writes this file, before it does."""
        if name not in self.summary["files"]:
            self.update(files=[*self.summary["files"], name])

    def update(self, **entries: Any) -> None:
        self.summary |= entries
        draft = self.path / f".{SUMMARY}.draft"
        text = json.dumps(self.summary, indent=2, ensure_ascii=False, allow_nan=False)
        draft.write_text(text + "\n", "utf-8")
        draft.replace(self.path / SUMMARY)

    def close(self) -> None:
        with suppress(OSError):
            (self.path / _LOCK).unlink()
            for folder in self._created:
                folder.rmdir()
        self._lock.close()
