"""A case is read as it was meant, or refused with the remedy."""

import re
from pathlib import Path

import numpy as np
import pytest

import hpcsim
from hpcsim.jobs.case import load_case, parse_value, split_change
from hpcsim.jobs.discovery import example_files
from hpcsim.jobs.stages import load_any


def changed(case, *texts):
    changes = [(key, parse_value(value)) for key, value in map(split_change, texts)]
    return load_case(case, changes).settings


@pytest.mark.parametrize("name", [name for name in example_files() if name.endswith(".toml")])
def test_every_example_loads_by_its_name(name):
    assert load_any(Path(name).stem).name == Path(name).stem


def test_a_file_saved_on_windows_reads_the_same(cable, tmp_path):
    (tmp_path / "a.toml").write_text(cable.read_text(), "utf-8-sig", newline="\r\n")
    assert load_case(tmp_path / "a.toml").settings == load_case(cable).settings


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "must begin with its job"),
        (b'[time]\njob = "cardiac.tissue"', "must begin with its job"),
        (b"job = 1\nend_s = 0,5", "not valid TOML.*line 2"),
        ('job = "cardiac.tissue"'.encode("utf-16"), "save it as UTF-8"),
        ("job =\N{NO-BREAK SPACE}1".encode(), r"'job =\\xa01'"),
        (b'job = "cardiak.tissue"', "did you mean cardiac"),
        (b'job = "./solver.py"', '"./solver.py:name"'),
        (b'job = "cardiac.tissue"', "geometry is missing"),
    ],
)
def test_a_broken_case_is_named_with_its_fault(tmp_path, content, words):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(hpcsim.InputError, match=f"a.toml: .*{words}"):
        load_case(tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("tme.end_ms=1", "did you mean time?"),
        ("end_ms=1", "did you mean time.end_ms?"),
        ("stimulus.end.duration_s=1", "did you mean duration_ms?"),
        ("tissue.conductivity_s_per_m=1", "did you mean conductivity_S_per_m?"),
        ("time.end_ms=true", "time.end_ms must be a number, not true"),
        ("time.end_ms=.5", "write 0.5, without quotes"),
        ("time.end_ms=1,5", 'must be a number, not "1,5"'),
        ("time.end_ms=nan", "must be a finite number"),
        ("time.end_ms=-1", "must be greater than 0, not -1"),
        (f"time.end_ms=1{'0' * 400}", "time.end_ms must be"),
        ("geometry.size_mm=[1, 2", "is not a TOML value"),
        ("geometry.size_mm.0=3", "size_mm is not a table"),
        ("tissue.conductivity_S_per_m.fibre=1", "conductivity_S_per_m is not a table"),
        ('output.probes_mm."é.1"=2', 'output.probes_mm."é.1" must be a list'),
        ("#=1", 'unknown key "#"'),
    ],
)
def test_a_bad_change_is_refused_with_the_remedy(cable, text, words):
    with pytest.raises(hpcsim.InputError, match=re.escape(words)):
        changed(cable, text)


@pytest.mark.parametrize(
    ("typed", "name"),
    [('"a=b"', "a=b"), ("'1.5 mm'", "1.5 mm"), ("épi", "épi"), ("$x,y", "$x,y"), ("1", "1")],
)
def test_a_change_can_name_any_probe(cable, typed, name):
    probes = changed(cable, f"output.probes_mm.{typed} = [1]").output.probes_mm
    assert probes == {"far": [2], name: [1]}


def test_the_last_change_wins_and_a_bare_word_is_text(cable):
    cell = "ten_tusscher_2006_mid"
    settings = changed(cable, "time.end_ms=1", f"tissue.cell={cell}", "time.end_ms=2e1")
    assert (settings.time.end_ms, settings.tissue.cell) == (20, cell)


def test_changes_take_numpy_values_and_leave_the_callers_alone(cable):
    time = {"end_ms": np.float32(2)}
    changes = {"time": time, "time.step_ms": 0.02, "geometry.size_mm": np.array([3])}
    settings = load_case(cable, changes.items()).settings
    assert (settings.time.end_ms, settings.geometry.size_mm) == (2, [3])
    assert time == {"end_ms": 2}


def test_a_path_in_a_case_is_relative_to_the_case(toy, tmp_path, monkeypatch):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/a.toml").write_text(f'job = "{toy["job"]}"\ntable = "data.txt"')
    (tmp_path / "study/data.txt").write_text("right")
    (tmp_path / "data.txt").write_text("wrong")
    monkeypatch.chdir(tmp_path)
    assert load_case("study/a.toml").settings.table.read_text() == "right"
    assert Path.cwd() == tmp_path
