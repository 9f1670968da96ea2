"""A run's folder and its `summary.json`, kept so that nothing is lost by accident."""

import fcntl
import fnmatch
import itertools
import json
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from hpcsim.errors import InputError
from hpcsim.storage.drafts import draft_of, replacing, sync
from hpcsim.storage.journal import JOURNAL, item_files

SUMMARY = "summary.json"
SUMMARY_FORMAT = 1
CHECKPOINT = "checkpoint.h5"
PREVIEW = "preview.png"
TRACE = "trace.json"
REPLACED = "replaced"
"""The folder in which a pipeline keeps the results that a restart has outdated."""

_LOCK = ".hpcsim.lock"


def is_file_name(name: object) -> bool:
    """Whether a run may write it, and a later one remove it."""
    return isinstance(name, str) and name not in ("", ".", "..", SUMMARY, _LOCK) and "/" not in name


def read_summary(folder: Path) -> dict[str, Any]:
    """Empty unless the folder holds a run of hpcsim's."""
    with suppress(OSError, ValueError):
        if _is_summary(content := json.loads((folder / SUMMARY).read_text("utf-8"))):
            return content
    return {}


def refuse_inputs(doomed: Iterable[Path], inputs: Callable[[], Iterable[Path]]) -> None:
    """`doomed` would be removed or replaced. `inputs` is asked only if one of them exists."""
    if files := {_identity(each): each for each in doomed if os.path.exists(each)}:
        for identity in filter(files.__contains__, map(_identity, inputs())):
            raise InputError(
                f"{files[identity]} is an input of this run, which would destroy it: choose "
                "another output folder"
            )


def _identity(path: Path) -> tuple[int, int] | Path:
    """The same for all the names and links of one file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return path
    return status.st_dev, status.st_ino


class RunFolder:
    """Locks the folder, and refuses it if the run would replace anything without leave.

    Nothing in it changes until `begin`, so a run that fails to set up leaves an older one whole.
    `names` are the files to come, and may hold wildcards. `inputs` gives those that the run reads.
    """

    def __init__(
        self,
        path: Path,
        names: Iterable[str],
        overwrite: bool,
        restart: bool = False,
        inputs: Callable[[], Iterable[Path]] = tuple,
    ) -> None:
        self.path, self._inputs = path, inputs
        self._unsynced: set[str] = set()
        self.earlier: dict[str, Any] = {}
        """The summary of the run that the folder held, if it held one."""
        self.summary: dict[str, Any] = {}
        self._created = [each for each in (path, *path.parents) if not os.path.lexists(each)]
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = self._take_lock()
        except OSError as error:
            self._remove_created()
            reason = "it is a file" if os.path.isfile(path) else error.strerror
            raise InputError(f"{path} cannot be the output folder: {reason}") from None
        try:
            self._earlier = self._earlier_files(overwrite or restart)
            if restart and not self.earlier and os.path.lexists(path / CHECKPOINT):
                raise InputError(
                    f"{path / CHECKPOINT} is not beside its run's {SUMMARY}: copy the whole folder"
                )
            names = [each for name in names for each in self._matching(name)]
            self._of_items = item_files(path) if JOURNAL in self._earlier else []
            doomed = [*(path / name for name in (*self._earlier, *names)), *self._of_items]
            refuse_inputs(doomed, inputs)
            for name in names:
                self._refuse_foreign(name)
        except BaseException:
            self.close()
            raise

    def _take_lock(self) -> IO[str]:
        while True:
            lock = (self.path / _LOCK).open("a")
            try:
                # The system drops the lock when the process ends, however it ends.
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                lock.close()
                raise InputError(
                    f"a run is going on in {self.path}: choose another --output"
                ) from None
            except OSError:
                return lock  # No locks on this file system. The summary still marks the folder.
            # A run that ended meanwhile has removed this file, and a lock on it would stop nobody.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(lock.fileno()), (self.path / _LOCK).stat()):
                    return lock
            lock.close()

    def _earlier_files(self, allowed: bool) -> list[str]:
        if not os.path.lexists(self.path / SUMMARY):
            return []
        if not (earlier := read_summary(self.path)):
            raise InputError(
                f"{self.path / SUMMARY} is not a summary that this hpcsim can read, and would be "
                "replaced: move it, or choose another --output"
            )
        self.earlier = earlier
        if not allowed:
            status = "unfinished" if earlier["status"] == "running" else earlier["status"]
            go_on = "--restart to go on with it, or " * (status != "finished")
            raise InputError(
                f"{self.path} already holds a run ({status}): choose another --output, or add "
                f"{go_on}--overwrite to replace it"
            )
        # A run writes plain files. A link or a folder of the same name is somebody's own.
        paths = (self.path / name for name in earlier["files"])
        return [each.name for each in paths if not (each.is_symlink() or each.is_dir())]

    def _matching(self, name: str) -> list[str]:
        if not {"*", "?"} & set(name):
            return [name]
        return sorted(fnmatch.filter(os.listdir(self.path), name.replace("[", "[[]")))

    def _refuse_foreign(self, name: str) -> None:
        if os.path.lexists(self.path / name) and name not in self._earlier:
            raise InputError(
                f"{self.path / name} was not written by hpcsim, and the run would replace it: "
                "move it, or choose another --output"
            )

    def refuse_foreign_items(self, names: Iterable[str]) -> None:
        """The files of a job's items, which its journal records in place of the summary."""
        own = set(self._of_items)
        for name in (JOURNAL, *names):
            if self.path / name not in own:
                self._refuse_foreign(name)

    def holds(self, name: str) -> bool:
        """Whether the earlier run left this file."""
        return name in self._earlier and (self.path / name).exists()

    def begin(self, summary: dict[str, Any], resumed: bool = False) -> None:
        """The earlier run's files are removed, unless this one goes on from its checkpoint."""
        if not resumed and self.holds(CHECKPOINT):
            # First, so that it is never found beside another run's summary.
            (self.path / CHECKPOINT).unlink()
        # In this order, a kill at any point leaves no finished summary whose files are gone.
        self.update(format=SUMMARY_FORMAT, **summary, files=self._earlier)
        self._created = []
        for name in self._earlier:
            draft_of(self.path / name).unlink(missing_ok=True)
        if not resumed:
            self.remove(self._earlier)

    def set_aside(self, parent: Path) -> Path:
        """Move the earlier run to a numbered folder in `parent`, and give that folder."""
        places = (parent / f"{self.path.name}.{n}" for n in itertools.count(1))
        place = next(each for each in places if not os.path.lexists(each))
        place.mkdir(parents=True)
        # After a kill, what is left must not pass for a finished run, nor for anybody's own files.
        shutil.copy2(self.path / SUMMARY, place)
        self.update(**self.earlier | {"status": "replaced"})
        for path in filter(os.path.exists, self._of_items):
            target = place / path.relative_to(self.path)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)
        if self._of_items:
            self._remove_items()  # Their drafts, and the folders that are now empty.
        for name in filter(self.holds, self._earlier):
            shutil.move(self.path / name, place)
        (self.path / SUMMARY).unlink()
        return place

    def remove(self, names: Iterable[str]) -> None:
        """Those of these files that a run wrote."""
        if own := set(names) & set(self.summary["files"]):
            if JOURNAL in own:
                self._remove_items()
            for name in own:
                (self.path / name).unlink(missing_ok=True)
            self.update(files=[name for name in self.summary["files"] if name not in own])

    def _remove_items(self) -> None:
        files = item_files(self.path)
        for path in (*files, *map(draft_of, files)):
            path.unlink(missing_ok=True)
        folders = {each for path in files for each in path.relative_to(self.path).parents[:-1]}
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):  # It holds something else.
                (self.path / folder).rmdir()

    def keep_only(self, names: Collection[str]) -> None:
        """Remove the run's other files: those that it wrote after its checkpoint."""
        self.remove(set(self.summary["files"]) - set(names))

    def claim(self, name: str) -> None:
        """Record that the run writes this file, before it does."""
        self._unsynced.add(name)
        if name in self.summary["files"]:
            return
        if os.path.lexists(path := self.path / name):
            refuse_inputs([path], self._inputs)
            # It came while the run went on. A refusal now would lose the run, so both are kept.
            places = (path.with_stem(f"{path.stem}.kept{n}") for n in itertools.count(1))
            kept = path.rename(next(each for each in places if not os.path.lexists(each)))
            print(f"hpcsim: warning: {path} was in the way, and is now {kept}", file=sys.stderr)
        self.update(files=[*self.summary["files"], name])

    def update(self, **entries: Any) -> None:
        summary = self.summary | entries
        text = json.dumps(summary, indent=2, ensure_ascii=False, allow_nan=False)
        with replacing(self.path / SUMMARY) as file:
            print(text, file=file)
        self.summary = summary

    def sync(self, everything: bool = False) -> list[str]:
        """Wait until the files claimed since the last call are on the disk. Lists all the run's."""
        for name in self.summary["files"] if everything else self._unsynced:
            with suppress(FileNotFoundError):
                sync(self.path / name)
        self._unsynced.clear()
        return list(self.summary["files"])

    def close(self) -> None:
        with suppress(OSError):
            (self.path / _LOCK).unlink()
        self._lock.close()
        self._remove_created()

    def _remove_created(self) -> None:
        for folder in self._created:
            with suppress(OSError):
                folder.rmdir()


def _is_summary(content: Any) -> bool:
    """Other programs write a summary.json too, and their lists of files are not ours to remove."""
    return (
        isinstance(content, dict)
        and content.keys() >= {"job", "status", "ranks", "precision", "settings"}
        and content.get("format") == SUMMARY_FORMAT
        and isinstance(content.get("files"), list)
        and all(map(is_file_name, content["files"]))
    )
