"""Small cases in the command's folder, and ways to watch the command."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def cases(tmp_path):
    for name in ("toy.py", "cable.toml"):
        shutil.copy(Path(__file__).parent.parent / "jobs" / name, tmp_path)
    (tmp_path / "toy.toml").write_text('job = "toy.py:toy"\n')


@pytest.fixture
def contents(tmp_path):
    """Gives everything in the command's folder."""
    return lambda: {p: p.is_file() and p.read_bytes() for p in tmp_path.rglob("*")}


@pytest.fixture
def refused(command, contents):
    """Run a command that must exit 2, with one message and no trace left. Gives the message."""

    def run(*arguments, through=command, **options):
        before = contents()
        done = through(*arguments, timeout=60, **options)
        assert done.returncode == 2, done.stderr
        assert done.stdout == ""
        assert "Traceback" not in done.stderr
        lines = done.stderr.splitlines()
        (message,) = (line for line in lines if line.startswith(("hpcsim:", "Error:")))
        assert contents() == before
        return message

    return run


@pytest.fixture
def start(tmp_path):
    """Start the command, and leave it running."""
    started = []

    def run(*arguments, stdout=subprocess.PIPE, env=None):
        process = subprocess.Popen(
            [sys.executable, "-m", "hpcsim", *arguments],
            cwd=tmp_path,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield run
    for process in started:
        with process:
            process.kill()
