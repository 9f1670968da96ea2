"""Import a job's own file, with the modules beside it, as Python would run a script."""

import hashlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from hpcsim.errors import InputError, KernelError

# The folder that was put on `sys.path`, with the modules that were loaded until then.
_entered: dict[Path, set[str]] = {}


def import_file(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"the job's file {path} cannot be read: {error.strerror}") from None
    path = path.absolute()
    module = ModuleType(f"hpcsim_job_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    _enter(path.parent)
    sys.modules[module.__name__] = module
    try:
        # From its source, because cached byte code can miss an edit made within a second.
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except KernelError:
        raise
    except SyntaxError as error:
        raise InputError(f"{_place(error.filename or path, error.lineno)}: {error.msg}") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = next((each.lineno for each in frames[::-1] if each.filename == str(path)), None)
        raise InputError(f"{_place(path, line)}: {type(error).__name__}: {error}") from None
    return module


def _place(file: str | Path, line: int | None) -> str:
    return f"{file}, line {line}" if line else str(file)


def _enter(folder: Path) -> None:
    """Two studies often name their modules alike, and one must never run with the other's."""
    if folder in _entered:
        return
    if _entered:
        last, loaded = _entered.popitem()
        if str(last) in sys.path:
            sys.path.remove(str(last))
        beside = {name for name in set(sys.modules) - loaded if _lies_in(name, last)}
        for name in [name for name in sys.modules if name.partition(".")[0] in beside]:
            del sys.modules[name]
    sys.path.insert(0, str(folder))
    _entered[folder] = set(sys.modules)


def _lies_in(name: str, folder: Path) -> bool:
    spec = getattr(sys.modules[name], "__spec__", None)
    places = (spec.origin, *(spec.submodule_search_locations or ())) if spec else ()
    return "." not in name and any(place and Path(place).parent == folder for place in places)
