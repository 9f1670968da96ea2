"""Get at a function's syntax tree and at the names that it can see."""

import ast
import builtins
import hashlib
import inspect
import linecache
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from hpcsim.errors import KernelError

_TREES: WeakKeyDictionary[FunctionType, tuple[CodeType, ast.FunctionDef]] = WeakKeyDictionary()


class Refusal(Exception):
    """Something that the language does not allow. The reader adds the file and line."""


class NeedsConstant(Refusal):
    """A value is needed at compile time, and is not known then. Unrolling a loop may help."""


def syntax_tree(function: FunctionType) -> ast.FunctionDef:
    """The definition of `function`, with the line numbers of its file."""
    code = function.__code__
    if function in _TREES and _TREES[function][0] is code:
        return _TREES[function][1]
    if code.co_name == "<lambda>":
        raise Refusal("a lambda cannot be part of a kernel: write it with def")
    try:
        lines, first = inspect.getsourcelines(code)
    except OSError:
        raise Refusal(
            f"the source of {function.__name__} cannot be read: put it in a file, or build it "
            "with hpcsim.function_from_source"
        ) from None
    # Under an `if`, a definition parses at any indentation, whatever its comments and strings do.
    nested = lines[0][0].isspace()
    tree: ast.AST = ast.parse("if 1:\n" * nested + "".join(lines)).body[0]
    if isinstance(tree, ast.If):
        tree = tree.body[0]
    if not isinstance(tree, ast.FunctionDef) or tree.name != code.co_name:
        raise Refusal(f"the file no longer holds {function.__name__} where it was imported from")
    ast.increment_lineno(tree, first - 1 - nested)
    _TREES[function] = code, tree
    return tree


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
        case [ast.FunctionDef(name=name, decorator_list=[], args=ast.arguments(defaults=[]))]:
            code = next(c for c in module.co_consts if getattr(c, "co_name", None) == name)
        case _:
            raise KernelError("generated source must be one def, without decorators or defaults")
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    return FunctionType(code, {"__builtins__": builtins, **(names or {})})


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
        # A property makes an equal number or tuple anew each time.
        plain = type(now) is type(self.value) and isinstance(now, int | float | tuple)
        return now is self.value or (plain and repr(now) == repr(self.value))
