"""Check a case's tables against a job's settings, and list those settings for help."""

import ast
import difflib
import functools
import inspect
import itertools
import json
import math
import re
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pydantic

from hpcsim.errors import InputError
from hpcsim.jobs.command import Flag
from hpcsim.jobs.discovery import suggestion
from hpcsim.jobs.settings import Settings

_BARE = r"[\w-]+"

_WORDING = {
    "Input should be a valid number": "must be a number",
    "Input should be a valid integer": "must be a whole number",
    "Input should be a valid string": "must be text",
    "Input should be a valid array": "must be a list",
    "Input should be a valid boolean": "must be true or false",
    "Input should be an object": "must be a table",
    "Input should be": "must be",
    "List should have": "must have",
    "Tuple should have": "must have",
    " after validation": "",
}


def validate(model: type[Settings], tables: Mapping[str, Any]) -> Settings:
    """Raises one `InputError`, for the problem that most likely caused the others."""
    # Through JSON, so that lists fill tuples and NumPy's values count, yet text is never a number.
    text = json.dumps(
        tables, default=lambda each: each.tolist() if hasattr(each, "tolist") else str(each)
    )
    try:
        return model.model_validate_json(text)
    except pydantic.ValidationError as error:
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key = "".join(map(_spelt, problem["loc"])).removeprefix(".")
    if problem["type"] == "extra_forbidden":
        raise InputError(f"unknown key {key}: {_right_key(model, problem['loc'])}")
    if key in model.model_fields and (flags := flags_of(model.model_fields[key])):
        key += f" (--{flags[0]})"
    if problem["type"] == "missing":
        raise InputError(f"{key} is missing")
    if problem["type"] == "value_error":
        raise InputError(f"{key}: " * bool(key) + problem["msg"].removeprefix("Value error, "))
    message = problem["msg"]
    for theirs, ours in _WORDING.items():
        message = message.replace(theirs, ours)
    counted = message != problem["msg"] and ", not " in message
    raise InputError(f"{key} {message}" + ("" if counted else _instead(problem["input"], message)))


def _spelt(part: int | str) -> str:
    """One part of a key, as TOML and `--set` would have it."""
    if isinstance(part, int):
        return f"[{part}]"
    return f".{part if re.fullmatch(_BARE, part) else json.dumps(part, ensure_ascii=False)}"


def _instead(value: Any, message: str) -> str:
    given = f", not {json.dumps(value, ensure_ascii=False, default=str):.60}"
    if isinstance(value, str) and message.endswith("number"):
        with suppress(ValueError):
            if math.isfinite(number := float(value)):
                return f"{given}: write {number:.15g}, without quotes"
    return given


def _right_key(model: type[Settings], location: tuple[int | str, ...]) -> str:
    *tables, word = (part for part in location if isinstance(part, str))
    keys = [key.split(".") for key, _ in settings_of(model)]

    def in_table(key: list[str]) -> bool:
        return len(key) > len(tables) and all(a in (b, "NAME") for a, b in zip(key, tables))

    siblings = [key[len(tables)] for key in keys if in_table(key)]
    elsewhere = [".".join(key) for key in keys if key[-1] == word]
    if word == "job":
        return "it belongs at the top, before any [table]"
    for key, field in model.model_fields.items():
        if not tables and difflib.get_close_matches(word, flags_of(field), cutoff=0.8):
            return f"did you mean {key} (--{flags_of(field)[0]})?"
    return f"did you mean {elsewhere[0]}?" if elsewhere else suggestion(word, siblings)


def settings_of(model: type[pydantic.BaseModel]) -> Iterator[tuple[str, str]]:
    """Every dotted key, with its help."""
    for key, field, owner in fields_of(model):
        name = key.removesuffix(".NAME").rpartition(".")[2]
        text = field.description or _docstrings(owner).get(name, "")
        if text or not _table_of(field):
            yield key, _with_default(" ".join(text.split()), field)


def fields_of(model: type[pydantic.BaseModel], prefix: str = "") -> Iterator[tuple[str, Any, type]]:
    """Every dotted key, its field and its table. NAME stands for a name that the user chooses."""
    for name, field in model.model_fields.items():
        key = prefix + name + ".NAME" * (get_origin(field.annotation) is dict)
        yield key, field, model
        if table := _table_of(field):
            yield from fields_of(table, f"{key}.")


def _table_of(field: Any) -> type[pydantic.BaseModel] | None:
    kinds = (field.annotation, *get_args(field.annotation))
    return next(
        (k for k in kinds if isinstance(k, type) and issubclass(k, pydantic.BaseModel)), None
    )


def flags_of(field: Any) -> list[str]:
    """A key's other flags."""
    nested = (getattr(each, "__metadata__", ()) for each in get_args(field.annotation))
    marks = itertools.chain(field.metadata, *nested)
    return [each.name for each in marks if isinstance(each, Flag)]


def kinds_of(field: Any) -> set[Any]:
    """The types that a key's value may have, other than None."""

    def within(annotation: Any) -> set[Any]:
        origin, parts = get_origin(annotation), get_args(annotation)
        if origin in (Union, UnionType):
            return set().union(*map(within, parts))
        if origin is Annotated:
            return within(parts[0])
        return set(map(type, parts)) if origin is Literal else {origin or annotation}

    return within(field.annotation) - {NoneType}


@functools.lru_cache(maxsize=64)
def _docstrings(model: type) -> dict[str, str]:
    """The text under each key. Pydantic's own search for it slows every start by half a second."""
    found = {}
    for owner in reversed(model.__mro__[: model.__mro__.index(pydantic.BaseModel)]):
        with suppress(OSError, TypeError, SyntaxError):
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(owner))).body
            for pair in itertools.pairwise(getattr(definition, "body", ())):
                match pair:
                    case ast.AnnAssign(ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                        found[key] = text
    return found


def _with_default(text: str, field: Any) -> str:
    if field.is_required():
        return f"{text} Required.".strip()
    default = field.get_default(call_default_factory=True)
    if default is None or isinstance(default, dict | pydantic.BaseModel):
        return text
    return f"{text} Default: {json.dumps(default, default=str)}.".strip()
