"""Every block of the README and the manual runs, page by page, as a reader would run it.

A page's blocks share one folder, and run in their order:

- Commands run in a shell. Where they start with `$ `, the other lines must be among their output.
- A file whose first line is `# NAME` is saved under that name, for the commands to use.
- Any other script or case runs by itself.

`pages.toml` gives what a page takes its reader to have, what surrounds each fragment, and the few
commands that are not run. All that is slow, so quick tests read every block as well.
"""

import ast
import re
import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path

import click
import pytest

import hpcsim
from hpcsim.cli.app import JobCommand
from hpcsim.cli.flags import pair_up, read_flags
from hpcsim.cli.main import program
from hpcsim.jobs.discovery import example_files
from hpcsim.jobs.stages import load_any

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PLAN = tomllib.loads((HERE / "pages.toml").read_text("utf-8"))
PAGES = {path.stem: path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
SUFFIXES = {"python": "py", "toml": "toml"}
RUNNABLE = r"(hpcsim|mpirun|python|cat|cd) |pip install \.$"
NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?"


@dataclass(frozen=True)
class Block:
    page: str
    language: str
    text: str

    @property
    def name(self):
        named = re.match(r"# ([\w/.-]+\.(?:py|toml))\n", self.text)
        return named and named[1]

    @property
    def surroundings(self):
        """What `pages.toml` runs for a fragment."""
        fragments = PLAN.get(self.page, {}).get("fragments", {})
        return next((run for start, run in fragments.items() if self.text.startswith(start)), None)

    @property
    def is_shell(self):
        return self.language in ("", "sh", "console") and self.surroundings is None

    def commands(self):
        """Each one, and the lines of its output that the page shows."""
        text = self.text.replace("\\\n", "")
        if text.startswith("$ "):
            parts = (each.splitlines() for each in re.split(r"^\$ ", text, flags=re.M)[1:])
            return [(command, shown) for command, *shown in parts]
        text, _, shown = text.partition("\n...\n")
        lines = re.findall(r"^.*<<END\n(?:.*\n)*?END$|^.+$", text, re.M)
        return [(line, shown.splitlines() * (line == lines[-1])) for line in lines]


def blocks(page):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", PAGES[page].read_text("utf-8"), re.S | re.M)
    return [Block(page, *each) for each in found]


def commands(page):
    return [line for block in blocks(page) if block.is_shell for line, _ in block.commands()]


def is_run(command):
    return not any(re.match(pattern, command) for pattern in PLAN["not_run"])


def shows(printed, line):
    """The same words and whole numbers, and other numbers within 2%."""
    pattern = f"({NUMBER})".join(map(re.escape, re.split(NUMBER, " ".join(line.split()))))
    shown = [each.replace(",", "") for each in re.findall(NUMBER, line)]
    wanted = [pytest.approx(float(each), rel=0.02 * ("." in each), abs=0) for each in shown]
    found = re.finditer(pattern, " ".join(printed.split()))
    return any([float(n.replace(",", "")) for n in each.groups()] == wanted for each in found)


WITH_BLOCKS = sorted(page for page in PAGES if blocks(page))
RUN_HERE = [page for page in WITH_BLOCKS if "tested_in" not in PLAN.get(page, {})]


@pytest.mark.long
@pytest.mark.parametrize("page", RUN_HERE)
def test_a_page_runs_from_top_to_bottom(page, shell, tmp_path, monkeypatch):
    monkeypatch.setenv("CHECKOUT", str(ROOT))
    if any(re.search(r"hpcsim (calibrate|tune)", line) for line in commands(page)):
        monkeypatch.setenv("HPCSIM_CACHE_DIR", str(tmp_path / "cache"))  # They keep what they find.
        monkeypatch.delenv("HPCSIM_TUNED_DIR", raising=False)
    given = 'given() { python "$CHECKOUT/tests/manual/given.py" "$@"; }\n'
    plan = PLAN.get(page, {})
    shell(given + plan.get("before", ""))
    for block in blocks(page):
        if block.is_shell:
            pending = []  # A block's commands share a shell, up to each one with output.
            for command, shown in block.commands():
                pending += [command] * is_run(command)
                if shown:
                    printed, pending = shell("\n".join(["exec 2>&1", *pending])), []
                    assert not [line for line in shown if not shows(printed, line)], printed
            shell("\n".join(pending))
            continue
        path = tmp_path / (block.name or f"block.{SUFFIXES.get(block.language, 'txt')}")
        path.write_text(block.text, "utf-8")
        if block.surroundings is not None:
            shell(given + block.surroundings)
        elif not block.name:
            shell({".py": "python block.py", ".toml": "hpcsim run block.toml"}[path.suffix])
    shell(given + plan.get("after", ""))


@pytest.mark.parametrize("page", WITH_BLOCKS)
def test_each_block_is_whole_or_has_its_surroundings(page):
    for block in blocks(page):
        if block.is_shell:
            for command in filter(is_run, (line for line, _ in block.commands())):
                assert re.match(RUNNABLE, command), f"add it to pages.toml: {command}"
            continue
        if block.language == "python":
            whole = isinstance(ast.parse(block.text).body[0], ast.Import | ast.ImportFrom)
        else:
            whole = block.language == "toml" and "job" in tomllib.loads(block.text)
        assert whole or block.name or block.surroundings, f"add it to pages.toml:\n{block.text}"


def test_the_plan_lists_nothing_that_the_manual_lacks():
    everything = [command for page in WITH_BLOCKS for command in commands(page)]
    for pattern in PLAN["not_run"]:
        assert any(re.match(pattern, command) for command in everything), pattern
    for page in PLAN.keys() - {"not_run"}:
        assert (ROOT / PLAN[page].get("tested_in", PAGES[page])).exists()
        for start in PLAN[page].get("fragments", {}):
            assert sum(block.text.startswith(start) for block in blocks(page)) == 1, (page, start)


def parse(words):
    """Take a command as far as its settings, where those need none of the reader's files."""
    command, context = program, click.Context(program)
    while isinstance(command, click.Group) and words:
        _, command, words = command.resolve_command(context, words)
    if not words or "--help" in words:
        return
    given = command.make_context(command.name, words).params
    if isinstance(command, JobCommand):
        line = hpcsim.Command(pair_up(given["flags"]), given["output"], 0)
        with command.job.command(line):
            changes = read_flags(command.job.settings, line.flags)
            load_any({"job": command.job_name}, [*changes, *given["changes"]])
    elif f"{given.get('case')}.toml" in example_files():
        varied = [(key, values[0]) for key, values in given.get("varied", [])]
        load_any(given["case"], [*given.get("changes", []), *varied])


@pytest.mark.parametrize("page", sorted(PAGES.keys() - {"tutorial", "CHANGELOG"}))
def test_each_command_names_things_that_exist(page, tmp_path, monkeypatch):
    """Those within sentences too, unless they have a placeholder."""
    monkeypatch.chdir(tmp_path)
    prose = re.sub(r"```.*?```", "", PAGES[page].read_text("utf-8"), flags=re.S)
    quoted = [each for each in re.findall(r"`([^`]+)`", prose) if "..." not in each]
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    for line in [*commands(page), *quoted]:
        if call := re.match(r"(?:mpirun -n \d+ )?(?:python -m )?hpcsim ([a-z][^>|#]*)", line):
            if not re.search(r"(?<![\w-])[A-Z]{3,}(?![\w/])", call[1]):
                parse(shlex.split(call[1]))
        elif call := re.match(r"make ([a-z -]+)", line):
            assert set(call[1].split()) <= set(targets), line
        elif re.match(r"(python|pytest) ", line):
            for path in re.findall(r"\b(?:benchmarks|tests|docs)/[\w/.]+", line):
                assert (ROOT / path).exists(), line


@pytest.mark.parametrize(
    "line", ["rn niederer", "run niederer --set time.end=1", "cryoem mask --i a.mrc --treshold 1"]
)
def test_a_wrong_command_would_be_noticed(line):
    with pytest.raises((click.UsageError, hpcsim.InputError)):
        parse(line.split())


def test_so_would_wrong_output():
    assert shows("Solved.\n  apd_ms:  293.9\n", "apd_ms: 293.58")
    assert not any(shows(each, "apd_ms: 293.58") for each in ("apd_ms: 310.0", "apd: 293.58"))
    assert not shows("edges: 909254", "edges: 909255")
