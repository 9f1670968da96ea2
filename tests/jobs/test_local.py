"""A job in a local file runs with its own modules, and its faults are placed."""

import sys

import pytest

import hpcsim
from hpcsim.jobs.case import load_case

SOLVER = """
import hpcsim
from constants import RATE
class Heat(hpcsim.Settings):
    rate: int = RATE
heat = hpcsim.Job(Heat, print, print)
"""


def study(folder, solver=SOLVER, rate=1):
    folder.mkdir(exist_ok=True)
    (folder / "solver.py").write_text(solver)
    (folder / "constants.py").write_text(f"RATE = {rate}")
    (folder / "case.toml").write_text('job = "solver.py:heat"')
    return folder / "case.toml"


def test_each_study_gets_the_modules_beside_it(tmp_path, monkeypatch):
    study(tmp_path, rate=9)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    first, second = study(tmp_path / "a", rate=1), study(tmp_path / "b", rate=2)
    assert [load_case(case).settings.rate for case in (first, second, first)] == [1, 2, 1]


def test_an_edit_to_the_file_counts_at_once(tmp_path):
    for rate in (3, 4):
        case = study(tmp_path, SOLVER.replace("= RATE", f"= {rate}"))
        assert load_case(case).settings.rate == rate


@pytest.mark.parametrize(
    ("solver", "words"),
    [
        ("\ndef f(:", r"solver.py, line 2: "),
        ("\n\nimport nowhere", r"solver.py, line 3: ModuleNotFoundError"),
        ("x = 1\0", r"solver.py.*null bytes"),
        ("heat = 1", "has no hpcsim.Job named heat: there are none"),
        (SOLVER.replace("heat =", "heats ="), "did you mean heats?"),
        *(
            (SOLVER.replace("print)", f"print, {files})"), "line 6: .*a list of names")
            for files in ("'a.csv'", "['plots/a.png']", "['summary.json']")
        ),
    ],
)
def test_a_broken_file_is_refused_with_its_line(tmp_path, solver, words):
    with pytest.raises(hpcsim.InputError, match=words):
        load_case(study(tmp_path, solver))


def test_a_missing_file_is_looked_for_beside_the_case(tmp_path):
    case = study(tmp_path)
    (tmp_path / "solver.py").unlink()
    with pytest.raises(hpcsim.InputError, match=f"{tmp_path}/solver.py cannot be read"):
        load_case(case)
