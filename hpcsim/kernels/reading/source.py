"""Get at a function's syntax tree and at the names that it can see."""

import ast
import builtins
import hashlib
import inspect
import linecache
import os
import time
import tokenize
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from hpcsim.errors import KernelError

_STARTED = time.time()
_TREES: WeakKeyDictionary[FunctionType, tuple[CodeType, ast.FunctionDef]] = WeakKeyDictionary()


class Refusal(Exception):
    """Something that the language does not allow. The reader adds the file and line."""


class NeedsConstant(Refusal):
    """A value is needed at compile time, and is not known then. Unrolling a loop may help."""


def definition_place(function: FunctionType) -> str:
    """A generated function may stand for the user's."""
    function = getattr(function, "stands_for", function)
    return f"{function.__code__.co_filename}, line {function.__code__.co_firstlineno}"


def syntax_tree(function: FunctionType) -> ast.FunctionDef:
    """The definition of `function`, with the line numbers of its file."""
    code = function.__code__
    if function in _TREES and _TREES[function][0] is code:
        return _TREES[function][1]
    if code.co_name == "<lambda>":
        raise Refusal("a lambda cannot be part of a kernel: write it with def")
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Refusal("an async function cannot be part of a kernel")
    edited = Refusal(f"the file of {function.__name__} has changed since its import: reload it")
    # Not by `inspect.getsourcelines`, whose search of all modules imports the lazy ones.
    linecache.checkcache(code.co_filename)
    if not (text := linecache.getlines(code.co_filename, function.__globals__)):
        raise Refusal(
            f"the source of {function.__name__} cannot be read: put it in a file, or build it "
            "with hpcsim.function_from_source"
        )
    try:
        lines = inspect.getblock(text[code.co_firstlineno - 1 :])
        # Under an `if`, a definition parses at any indentation, whatever its comments do.
        nested = lines[0][0].isspace()
        tree: ast.AST = ast.parse("if 1:\n" * nested + "".join(lines)).body[0]
        if _was_edited(code):
            raise edited
    except (IndexError, SyntaxError, tokenize.TokenError):
        raise edited from None
    if isinstance(tree, ast.If):
        tree = tree.body[0]
    if not isinstance(tree, ast.FunctionDef) or tree.name != code.co_name:
        raise edited
    ast.increment_lineno(tree, code.co_firstlineno - 1 - nested)
    _TREES[function] = code, tree
    return tree


def _was_edited(code: CodeType) -> bool:
    """Whether the file's text now means something else than the function that Python holds."""
    path = code.co_filename
    # Notebooks and import hooks compile in their own ways, so an untouched file is trusted.
    if not os.path.isfile(path) or os.path.getmtime(path) < _STARTED:
        return False
    pending = [compile("".join(linecache.getlines(path)), path, "exec", dont_inherit=True)]
    while pending and pending[-1] != code:
        pending += [each for each in pending.pop().co_consts if isinstance(each, CodeType)]
    return not pending


def function_from_source(source: str, names: Mapping[str, Any] | None = None) -> Callable[..., Any]:
    """The function that generated `source` defines, for use as a kernel or a helper.

    `source` is one `def` with plain parameters. It sees `names`. None of it is executed.
    """
    filename = f"<generated {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    try:
        tree = ast.parse(source, filename)
        module = compile(tree, filename, "exec")
    except SyntaxError as error:
        raise KernelError(f"generated source, line {error.lineno}: {error.msg}") from None
    match tree.body:
        case [ast.FunctionDef(name=name, decorator_list=[], args=args) as definition] if not any(
            (*args.defaults, *args.kw_defaults)
        ):
            code = next(c for c in module.co_consts if getattr(c, "co_name", None) == name)
        case _:
            raise KernelError("generated source must be one def, without decorators or defaults")
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    function = FunctionType(code, {"__builtins__": builtins, **(names or {})})
    _TREES[function] = code, definition  # Anyone may clear the line cache.
    return function


def outer_name(function: FunctionType, name: str) -> Any:
    """What `name` means in the closure, the module or the built-ins of `function`."""
    free = function.__code__.co_freevars
    try:
        if name in free and function.__closure__:
            return function.__closure__[free.index(name)].cell_contents
        if name in function.__globals__:
            return function.__globals__[name]
        return getattr(builtins, name)
    except (AttributeError, ValueError):
        raise Refusal(f"{name} is not defined") from None


def default_value(function: FunctionType, name: str) -> Any:
    """The default of a parameter. This is asked at every launch, and `inspect` is slow."""
    code = function.__code__
    positional = zip(
        code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1]
    )
    return {**dict(positional), **(function.__kwdefaults__ or {})}.get(name)


@dataclass(frozen=True)
class Assumption:
    """A value from outside that was compiled in. If it changes, the kernel is read again."""

    look_up: Callable[[Any, str], Any]
    owner: Any
    name: str
    value: Any

    def holds(self) -> bool:
        try:
            now = self.look_up(self.owner, self.name)
        except (Refusal, AttributeError):
            return False
        if now is self.value:
            return True
        # A property makes an equal number or tuple anew each time.
        plain = type(now) is type(self.value) and isinstance(now, int | float | complex | tuple)
        return plain and repr(now) == repr(self.value)
