"""The marker files by which RELION's pipeline learns how a job ended, and asks it to stop."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import hpcsim

_SUCCESS, _FAILURE, _ABORTED = (f"RELION_JOB_EXIT_{n}" for n in ("SUCCESS", "FAILURE", "ABORTED"))
_ABORT_NOW = "RELION_JOB_ABORT_NOW"


@contextmanager
def pipeline_control(command: hpcsim.Command) -> Iterator[None]:
    """Takes --pipeline_control out of a command, and marks how what runs within ends."""
    if "pipeline_control" not in command.flags:
        yield
        return
    if not (text := command.flags.pop("pipeline_control")):
        raise hpcsim.InputError("--pipeline_control needs the job's folder")
    folder = Path(text).expanduser().absolute()
    if folder.exists() and not folder.is_dir():
        raise hpcsim.InputError(f"--pipeline_control needs the job's folder, and {text} is a file")
    command.stop_file = folder / _ABORT_NOW
    if command.rank == 0:
        for name in (_SUCCESS, _FAILURE, _ABORTED, _ABORT_NOW):
            (folder / name).unlink(missing_ok=True)
    try:
        yield
    except BaseException as error:
        # From any rank, since one that fails alone ends the others. The error itself matters more.
        with suppress(OSError):
            stopped = isinstance(error, hpcsim.Stopped | KeyboardInterrupt)
            (folder / (_ABORTED if stopped else _FAILURE)).touch()
        raise
    if command.rank == 0:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _SUCCESS).touch()
