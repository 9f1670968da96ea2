"""Whether operations run at once, or are being collected into a step."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from hpcsim.errors import InputError


class Operation(Protocol):
    def run(self) -> None: ...


_collecting: list[list[Operation]] = []


def issue(operation: Operation) -> None:
    if _collecting:
        _collecting[-1].append(operation)
    else:
        operation.run()


@contextmanager
def collect() -> Iterator[list[Operation]]:
    _collecting.append([])
    try:
        yield _collecting[-1]
    finally:
        _collecting.pop()


def is_recording() -> bool:
    return bool(_collecting)


def refuse_while_recording(what: str) -> None:
    if _collecting:
        raise InputError(
            f"{what} cannot be recorded: it would happen once, now, and not as the step repeats. "
            "Do it between calls of repeat()"
        )
