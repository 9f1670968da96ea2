"""The base of every table of a case file, and the paths that a table names."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import pydantic


class Settings(pydantic.BaseModel):
    """A table of a case file. The docstring under a key is its help.

    A `Path` is taken from the case file's folder, and reaches the job as an absolute path.
    """

    model_config = pydantic.ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @pydantic.model_validator(mode="after")
    def _anchor_paths(self) -> Self:
        vars(self).update(_anchored(vars(self)))
        return self

    def named_paths(self, without: Sequence[str] = ()) -> list[Path]:
        """Every `Path` in this table and those within it, but for some dotted keys."""
        return [path for key, path in _paths(self.model_dump(), "") if key[1:] not in without]


def _paths(value: Any, key: str) -> Iterator[tuple[str, Path]]:
    if isinstance(value, Path):
        yield key, value
    elif isinstance(value, dict):
        for name, each in value.items():
            yield from _paths(each, f"{key}.{name}")
    elif isinstance(value, list | tuple | set):
        for each in value:
            yield from _paths(each, key)


def _anchored(value: Any) -> Any:
    if isinstance(value, Path):
        return value.expanduser().absolute()
    if type(value) is dict:
        return {key: _anchored(item) for key, item in value.items()}
    return type(value)(map(_anchored, value)) if type(value) in (list, tuple, set) else value
