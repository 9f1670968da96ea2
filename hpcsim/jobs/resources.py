"""Release what a job's set-up has opened, however its run ends."""

import atexit
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar, overload


class _Closable(Protocol):
    def close(self) -> object: ...


T = TypeVar("T")
C = TypeVar("C", bound=_Closable)

_of_script = ExitStack()
atexit.register(_of_script.close)
_held: ContextVar[ExitStack] = ContextVar("held", default=_of_script)


@overload
def closing(resource: AbstractContextManager[T]) -> T: ...
@overload
def closing(resource: C) -> C: ...
def closing(resource: AbstractContextManager[object] | _Closable) -> object:
    """In a job's set-up: enter a context manager, or take anything that has a `close`.

    It is released when the run finishes, stops or fails; the last one first. That must not be
    collective, since a rank may fail alone. Outside a run, it is released as Python exits.
    """
    if isinstance(resource, AbstractContextManager):
        return _held.get().enter_context(resource)
    _held.get().callback(resource.close)
    return resource


@contextmanager
def releasing() -> Iterator[None]:
    """At its end, releases what `closing` was given within. Nothing there can swallow an error."""
    stack = ExitStack()
    token = _held.set(stack)
    try:
        yield
    finally:
        _held.reset(token)
        stack.close()
