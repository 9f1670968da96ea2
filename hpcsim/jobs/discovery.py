"""Find apps, their examples and their jobs, and jobs in local files."""

import difflib
import hashlib
import importlib.metadata
import pkgutil
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from hpcsim.errors import Error, InputError
from hpcsim.jobs.job import App, Job

_OWN_EXAMPLES = Path(__file__).parent.parent / "examples"


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word."""
    by_spelling = {each.lower(): each for each in known}
    longer = [each for each in by_spelling if each.startswith(f"{word.lower()}_")]
    if close := longer or difflib.get_close_matches(word.lower(), by_spelling, n=1):
        return f"did you mean {by_spelling[close[0]]}?"
    return f"choose from {', '.join(by_spelling.values())}"


def app_names() -> list[str]:
    return sorted(importlib.metadata.entry_points(group="hpcsim.apps").names)


def load_app(name: str) -> App:
    entries = importlib.metadata.entry_points(group="hpcsim.apps")
    if name not in entries.names:
        raise InputError(f"no app is named {name}: {suggestion(name, app_names())}")
    try:
        return entries[name].load()
    except Exception as error:
        raise Error(f"the app {name} is installed, but does not load: {error!r}") from None


def example_files() -> dict[str, Path]:
    """By file name: case files, and the Python files that they name."""
    folders = [_OWN_EXAMPLES]
    for name in app_names():
        try:
            folders += filter(None, [load_app(name).examples])
        except Error as error:  # One broken app must not take the others down.
            print(f"hpcsim: warning: {error}", file=sys.stderr)
    files = (path for folder in folders for path in sorted(folder.glob("[!_]*.*")))
    return {path.name: path for path in files if path.suffix in (".toml", ".py")}


def find_job(name: str, folder: Path) -> tuple[Job, str]:
    """`name` is "app.job", or "file.py:name" from `folder`. Also gives what to call it."""
    file, colon, attribute = name.rpartition(":")
    if colon:
        path, label = folder / file, name
        if not path.exists() and file in example_files():
            path, label = (
                example_files()[file],
                f"{name} (hpcsim's own {file}: there is none beside the case)",
            )
        jobs = {
            key: value for key, value in vars(_import_file(path)).items() if isinstance(value, Job)
        }
        if attribute not in jobs:
            hint = suggestion(attribute, jobs) if jobs else "it defines none"
            raise InputError(f"{path} has no hpcsim.Job named {attribute}: {hint}")
        return jobs[attribute], label
    app_name, _, job = name.partition(".")
    if job == "py":
        raise InputError(f'the job must be named within its file, as "{name}:name"')
    app = load_app(app_name)
    if job not in app.jobs:
        raise InputError(
            f"no job is named {name}: {suggestion(name, (f'{app_name}.{j}' for j in app.jobs))}"
        )
    return pkgutil.resolve_name(app.jobs[job]), name


def _import_file(path: Path) -> ModuleType:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"the job's file {path} cannot be read: {error.strerror}") from None
    path = path.absolute()
    module = ModuleType(f"hpcsim_job_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # For the modules that lie beside it.
    try:
        # From its source, because cached byte code can miss an edit made within a second.
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Error:
        raise
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
    except Exception as error:
        lines = [
            each.lineno
            for each in traceback.extract_tb(error.__traceback__)
            if each.filename == str(path)
        ]
        raise InputError(f"{path}, line {lines[-1]}: {type(error).__name__}: {error}") from None
    return module
