"""The program `hpcsim`: its commands, and how a failure becomes one message and an exit status."""

import atexit
import gc
import io
import pkgutil
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout

import click

from hpcsim import cli
from hpcsim.errors import Error, Stopped
from hpcsim.jobs import signals
from hpcsim.jobs.progress import say
from hpcsim.parallel.world import fail, launched
from hpcsim.version import VERSION

# Each is in the file of its name, which the list of commands does not wait for.
_COMMANDS = {
    "run": "Run a case: a TOML file, or an example.",
    "check": "Validate a case, and estimate its memory.",
    "examples": "List the examples, or print one to start from.",
    "info": "Show the ranks, threads, GPUs and MPI at hand.",
    "batch": "Print a Slurm script for a case.",
    "scale": "Time a case on more and more ranks.",
    "sweep": "Run a case for every combination of some settings.",
    "predict": "Predict a case's time, energy and scaling.",
    "calibrate": "Measure this machine, for predictions and schedules.",
    "tune": "Find a case's quickest schedules and sparse formats.",
}

# These stop at a checkpoint when they are asked to, as an app's jobs do. A signal ends the others.
_STOPPABLE = {"run", "sweep"}


class Commands(click.Group):
    """The framework's commands, and one for each installed app. Each loads when it is called."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from hpcsim.jobs.discovery import app_names

        return list(dict.fromkeys([*_COMMANDS, *app_names()]))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(
                (name, _COMMANDS.get(name, f"Run a job of the app {name} by flags."))
                for name in self.list_commands(ctx)
            )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS:
            return pkgutil.resolve_name(f"{cli.__name__}.{cmd_name}:{cmd_name}")
        from hpcsim.cli.app import AppCommands
        from hpcsim.jobs.discovery import app_names

        return AppCommands(cmd_name) if cmd_name in app_names() else None


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, prog_name="hpcsim")
def program() -> None:
    """Run simulations on GPUs, CPU threads and MPI ranks.

    \b
    To begin:   hpcsim run niederer
    On N ranks: mpirun -n N python -m hpcsim run niederer
    """


def main() -> None:
    """Commands find in click's `obj` when, by `perf_counter`, the program started."""
    started = time.perf_counter()
    # Before the slow imports, which is why this file makes none until a command is called.
    command = next(iter(sys.argv[1:]), "-")
    if command in _STOPPABLE or not (command in _COMMANDS or command.startswith("-")):
        signals.listen()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name must not fail a finished run.
    # Imports make many objects and no garbage. Searching them, then and at exit, slows a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    repeats_help = launched()[2] > 0 and {"-h", "--help", "--version"} & set(sys.argv)
    try:
        with redirect_stdout(io.StringIO()) if repeats_help else nullcontext():
            program.main(prog_name="hpcsim", standalone_mode=False, obj=started)
    except BaseException as error:
        report, status = _explain(error)
        fail(report, status)
        raise SystemExit(status) from None
    finally:
        signals.ignore()


def _explain(error: BaseException) -> tuple[Callable[[], None], int]:
    def saying(message: object) -> Callable[[], None]:
        return lambda: say(f"hpcsim: error: {message}", sys.stderr)

    match error:
        case click.ClickException():
            return error.show, error.exit_code
        case Stopped():
            return lambda: say(f"hpcsim: {error}", sys.stderr), error.status
        case Error():
            return saying(error), error.status
        case click.Abort() | KeyboardInterrupt():
            return saying("interrupted"), 1
        case SystemExit(__context__=BrokenPipeError()):
            return lambda: None, 1  # How click ends when the reader of a pipe has left.
        case SystemExit():
            return saying(f"the job called sys.exit({error.code!r}) before it had finished"), 1
        case MemoryError():
            return saying(f"out of memory: {error}"), 1
        case OSError():
            return saying(error), 1
    return lambda: traceback.print_exception(error), 1
