"""Another distribution's app is found by its entry point."""

import os

import pytest

APP = """
from pathlib import Path
import hpcsim
jobs = {"toy": "toy:toy", "lost": "nowhere:job"}
app = hpcsim.App("Things to play with.", jobs, Path(__file__).parent / "cases")
"""


@pytest.fixture
def installed(tmp_path):
    """The environment in which `play` is installed, beside two apps that are broken."""
    site = tmp_path / "site"
    files = {
        "play-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: play\nVersion: 1.0\n",
        "play-1.0.dist-info/entry_points.txt": (
            "[hpcsim.apps]\nplay = play:app\nbroken = nowhere:app\nodd = play:jobs\n"
        ),
        "play.py": APP,
        "toy.py": (tmp_path / "toy.py").read_text(),
        "cases/seven.toml": '# Seven steps.\njob = "play.toy"\nsteps = 7\n',
        "cases/empty.toml": "",
    }
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    paths = filter(None, [str(site), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths), "HPCSIM_DEVICE": "cpu"}


def test_an_installed_app_gets_flags_help_and_examples(command, installed):
    assert "play" in command("--help", env=installed).stdout
    assert "Seven steps." in command("examples", env=installed).stdout
    assert "steps: 5" in command("play", "toy", "--steps", "5", env=installed).stdout
    assert "steps: 7" in command("run", "seven", env=installed).stdout


@pytest.mark.parametrize("words", ["broken job", "odd job", "play lost"])
def test_a_broken_app_is_named_without_a_traceback(command, installed, words):
    done = command(*words.split(), env=installed)
    assert done.returncode == 1
    (message,) = done.stderr.splitlines()
    assert words.split()[0] in message
    assert "is installed, but" in message
