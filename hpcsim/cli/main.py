"""The program `hpcsim`: its commands, and how a failure becomes one message and an exit status."""

import atexit
import gc
import io
import sys
import traceback
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout

import click

from hpcsim.cli.app import app_command
from hpcsim.cli.check import check
from hpcsim.cli.examples import examples
from hpcsim.cli.info import info
from hpcsim.cli.run import run
from hpcsim.errors import Error
from hpcsim.jobs.discovery import app_names
from hpcsim.parallel.world import fail, launched
from hpcsim.version import VERSION


class Commands(click.Group):
    """The framework's commands, and one for each installed app."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(dict.fromkeys([*self.commands, *app_names()]))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands and cmd_name in app_names():
            return app_command(cmd_name)
        return self.commands.get(cmd_name)


@click.group(
    cls=Commands,
    commands=[run, check, examples, info],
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
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name must not fail a finished run.
    # Imports make many objects and no garbage. Searching them, then and at exit, slows a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    repeats_help = launched()[2] > 0 and {"-h", "--help", "--version"} & set(sys.argv)
    try:
        with redirect_stdout(io.StringIO()) if repeats_help else nullcontext():
            program.main(prog_name="hpcsim", standalone_mode=False)
    except BaseException as error:
        report, status = _explain(error)
        fail(report, status)
        raise SystemExit(status) from None


def _explain(error: BaseException) -> tuple[Callable[[], None], int]:
    def saying(message: object) -> Callable[[], None]:
        return lambda: print(f"hpcsim: error: {message}", file=sys.stderr)

    match error:
        case click.ClickException():
            return error.show, error.exit_code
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
