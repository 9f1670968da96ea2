"""Find all that a job's `advance` can reach, and the place where each value is kept."""

import functools
import inspect
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import (
    BuiltinMethodType,
    FunctionType,
    GeneratorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from hpcsim.jobs.simulation import Simulation

_PLAIN = (int, float, complex, str, bytes, type(None), np.generic)


@dataclass(frozen=True)
class Place:
    """`holder` has `value` under `key`. With no holder, no other value can be put there."""

    value: Any
    holder: Any = None
    key: Any = None

    def can_be_put_at(self, earlier: "Place") -> bool:
        """Whether `earlier.put` would change this very place."""
        return self.holder is not None and self.holder is earlier.holder

    def put(self, value: Any) -> None:
        if isinstance(self.holder, dict | list | deque):
            self.holder[self.key] = value
        else:
            setattr(self.holder, self.key, value)


def reachable(root: Callable[..., Any]) -> dict[str, Place]:
    """By the path of names that leads to it, each place that the function `root` can reach.

    The search stays within the package of `root` and files that are not installed.
    """
    package = str(_module(getattr(root, "func", root))).partition(".")[0]

    def is_own(value: Any) -> bool:
        module = str(_module(value))
        top, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None)
        installed = not file or _is_installed(file)
        if top == "hpcsim":
            return value is root and isinstance(root, FunctionType)
        return top == package or not installed

    found: dict[str, Place] = {}
    entered: dict[int, Any] = {}
    seen: dict[tuple[int, Any], Place] = {}
    queue = deque([("", Place(root))])
    while queue:
        path, place = queue.popleft()
        value, slot = place.value, (id(place.holder), place.key)
        if isinstance(value, Simulation) and package == "hpcsim":  # A study has wrapped the job's.
            return reachable(value.advance)
        if place.holder is not None and seen.setdefault(slot, place) is not place:
            continue
        unique = path
        while unique in found:
            unique += "'"
        found[unique] = place
        if not is_flat(value) and id(value) not in entered:
            entered[id(value)] = value
            parts = _parts(value, is_own)
            queue.extend(((path + name).removeprefix("."), each) for name, each in parts)
    return found


def is_constant(value: Any) -> bool:
    return isinstance(value, _PLAIN) or (type(value) is tuple and all(map(is_constant, value)))


def is_flat(value: Any) -> bool:
    """Whether it is a constant, or a container of nothing else, and so needs no search."""
    if isinstance(value, dict | list | deque):
        return all(map(is_constant, value.values() if isinstance(value, dict) else value))
    return is_constant(value)


def _module(value: Any) -> str | None:
    """Not the one that an object claims: a kernel takes that of its function."""
    if isinstance(value, ModuleType):
        return value.__name__
    named = isinstance(value, FunctionType | MethodType | type)
    return getattr(value if named else type(value), "__module__", None)


@functools.cache
def _is_installed(file: str) -> bool:
    return "-packages" in file or file.startswith(sysconfig.get_path("stdlib"))


def _parts(value: Any, is_own: Callable[[Any], bool]) -> Iterator[tuple[str, Place]]:
    match value:
        case MethodType() | BuiltinMethodType():
            yield ".self", Place(value.__self__)
            yield "", Place(getattr(value, "__func__", None))
        case functools.partial():
            for name in ("func", "args", "keywords"):
                yield f".{name}", Place(getattr(value, name))
        case property() | staticmethod() | classmethod():
            yield "", Place(getattr(value, "fget", None) or getattr(value, "__func__", None))
        case FunctionType() if is_own(value):
            for name, cell in zip(value.__code__.co_freevars, value.__closure__ or ()):
                with suppress(ValueError):  # It has not been assigned yet.
                    yield f".{name}", Place(cell.cell_contents, cell, "cell_contents")
            yield from _globals(value.__globals__, list(_names(value.__code__)), is_own, [])
            yield ".defaults", Place((value.__defaults__, value.__kwdefaults__))
        case GeneratorType():
            for name, each in inspect.getgeneratorlocals(value).items():
                yield f".{name}", Place(each)
        case dict():
            for number, (key, each) in enumerate(value.items()):
                yield f"[{key if isinstance(key, int | str) else number}]", Place(each, value, key)
        case list() | deque() | tuple():
            holder = None if isinstance(value, tuple) else value
            for number, each in enumerate(value):
                yield f"[{number}]", Place(each, holder, number)
        case type() if is_own(value):
            for name, each in vars(value).items():
                if name == "__call__" or not name.startswith("__"):
                    yield f".{name}", Place(each, value, name)
            yield ".bases", Place(value.__bases__)
        case type() | ModuleType():
            pass
        case _ if is_own(value) or isinstance(value, SimpleNamespace):
            kind, members = type(value), getattr(value, "__dict__", {})
            for name, each in members.items():
                # What a cached property holds follows from the rest.
                if not isinstance(getattr(kind, name, None), functools.cached_property):
                    yield f".{name}", Place(each, members, name)
            for name, slot in inspect.getmembers(kind, inspect.ismemberdescriptor):
                if not name.startswith("__") and hasattr(value, slot.__name__):
                    yield f".{name}", Place(getattr(value, name), value, name)
            yield f".{kind.__name__}", Place(kind)


def _globals(
    scope: dict[str, Any], names: list[str], is_own: Callable[[Any], bool], within: list[Any]
) -> Iterator[tuple[str, Place]]:
    """Those that a function names, also in its own modules and in those with a random generator."""
    for name in dict.fromkeys(name for name in names if name in scope):
        if not isinstance(value := scope[name], ModuleType):
            yield f".{name}", Place(value, scope, name)
        elif value not in within:
            value = np.random if value is np and "random" in names else value
            if is_own(value) or value.__name__ in ("numpy.random", "random"):
                for path, each in _globals(vars(value), names, is_own, [*within, value]):
                    yield f".{name}{path}", each


def _names(code: Any) -> Iterator[str]:
    yield from code.co_names
    for each in filter(inspect.iscode, code.co_consts):
        yield from _names(each)
