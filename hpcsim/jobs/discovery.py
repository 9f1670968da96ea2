"""Find apps, their examples and their jobs, and jobs in local files."""

import difflib
import functools
import importlib.metadata
import pkgutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from hpcsim.errors import Error, InputError
from hpcsim.jobs.local import import_file
from hpcsim.parallel.world import launched

if TYPE_CHECKING:  # Listing the apps waits for neither NumPy nor pydantic.
    from hpcsim.jobs.job import App, Job

_OWN_EXAMPLES = Path(__file__).parent.parent / "examples"


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word."""
    by_spelling = {each.lower(): each for each in known}
    longer = [each for each in by_spelling if each.startswith(f"{word.lower()}_")]
    if close := longer or difflib.get_close_matches(word.lower(), by_spelling, n=1):
        return f"did you mean {by_spelling[close[0]]}?"
    return f"choose from {', '.join(by_spelling.values())}" if by_spelling else "there are none"


@functools.cache
def _entry_points() -> importlib.metadata.EntryPoints:
    """The search reads a file of every installed package."""
    return importlib.metadata.entry_points(group="hpcsim.apps")


def app_names() -> list[str]:
    return sorted(_entry_points().names)


def load_app(name: str) -> "App":
    from hpcsim.jobs.job import App

    entries = _entry_points()
    if name not in entries.names:
        raise InputError(f"no app is named {name}: {suggestion(name, app_names())}")
    try:
        app = entries[name].load()
    except Exception as error:
        raise Error(f"the app {name} is installed, but does not load: {error!r}") from None
    if not isinstance(app, App):
        raise Error(f"the app {name} is installed, but {entries[name].value} is no hpcsim.App")
    return app


def example_files() -> dict[str, Path]:
    """By file name: case files, and the Python files that they name."""
    folders = [_OWN_EXAMPLES]
    for name in app_names():
        try:
            folders += filter(None, [load_app(name).examples])
        except Error as error:  # One broken app must not take the others down.
            if launched()[2] == 0:
                print(f"hpcsim: warning: {error}", file=sys.stderr)
    files: dict[str, Path] = {}
    for folder in folders:
        for path in sorted(Path(folder).glob("[!_.]*.*")):
            if path.suffix in (".toml", ".py"):
                files.setdefault(path.name, path)
    return files


def find_job(name: str, folder: Path) -> tuple["Job", str]:
    """`name` is "app.job", or "file.py:name" from `folder`. Also gives what to call it."""
    file, colon, attribute = name.rpartition(":")
    if colon:
        return _find_in_file(file, attribute, folder)
    if name.endswith(".py"):
        raise InputError(f'the job must be named within its file, as "{name}:name"')
    app_name, _, job = name.partition(".")
    app = load_app(app_name)
    if job not in app.jobs:
        raise InputError(
            f"no job is named {name}: {suggestion(name, (f'{app_name}.{j}' for j in app.jobs))}"
        )
    try:
        return pkgutil.resolve_name(app.jobs[job]), name
    except (ImportError, AttributeError) as error:
        raise Error(f"the job {name} is installed, but does not load: {error!r}") from None


def _find_in_file(file: str, name: str, folder: Path) -> tuple["Job", str]:
    from hpcsim.jobs.job import Job

    path, label = folder / file, f"{file}:{name}"
    if not path.exists() and (packaged := example_files().get(file)):
        path, label = packaged, f"{label} (hpcsim's own {file}: there is none beside the case)"
    jobs = {key: each for key, each in vars(import_file(path)).items() if isinstance(each, Job)}
    if name not in jobs:
        raise InputError(f"{path} has no hpcsim.Job named {name}: {suggestion(name, jobs)}")
    return jobs[name], label
