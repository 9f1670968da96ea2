"""Turn SIGUSR1, SIGTERM, SIGHUP and Ctrl-C into a request to stop, which every run polls."""

import os
import signal
from pathlib import Path
from types import FrameType

_SIGNALS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

_received: list[str] = []
_stop_files: list[Path] = []


def listen() -> None:
    """From the main thread, before it starts others. A second Ctrl-C ends the process at once."""
    for number in _SIGNALS:
        under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
        if not under_nohup:
            signal.signal(number, _note)
    # Libraries that are starting up, as MPI is, may not expect a system call to be cut short.
    signal.siginterrupt(signal.SIGTERM, False)
    # A library may take over the handlers. LLVM does, and MPI can load it through hwloc and OpenCL.
    # It passes the others on, but swallows this one. Blocked, it stays pending whoever handles it.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])


def watch(stop_file: Path | None) -> None:
    """Take this file, once it exists, as one more signal."""
    _stop_files[:] = [stop_file] if stop_file else []


def requested() -> str | None:
    """From any thread: the name of the first signal that came, if one has."""
    pending = "SIGUSR1" if signal.SIGUSR1 in signal.sigpending() else None
    files = (each.name for each in _stop_files if os.path.exists(each))
    return next(iter(_received), pending) or next(files, None)


def request(name: str = "SIGUSR1") -> None:
    """As if that signal had come."""
    _received.append(name)


def ignore() -> None:
    """Python drops its handlers as it exits, and a signal would then replace the exit status."""
    for number in _SIGNALS:
        if signal.getsignal(number) is _note:
            signal.signal(number, signal.SIG_IGN)


def _note(number: int, frame: FrameType | None) -> None:
    request(signal.Signals(number).name)
    if number == signal.SIGINT:
        signal.signal(number, signal.SIG_DFL)
