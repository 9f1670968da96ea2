"""The compile cache is never stale, and never in the way."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hpcsim.devices.cache import cached

SCRIPT = """
import hpcsim
from model import level

@hpcsim.range_kernel
def fill(i, out):
    out[i] = level(i)

context = hpcsim.default_context()
out = context.xp.zeros(4)
fill(4, out)
print(context.to_host(out).sum())
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HPCSIM_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def run_script(tmp_path, python, device):
    def run():
        done = python("script.py", env={"HPCSIM_DEVICE": device, "PYTHONDONTWRITEBYTECODE": "1"})
        assert done.returncode == 0, done.stderr
        return float(done.stdout)

    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "model.py").write_text("def level(i):\n    return 2 * i\n")
    return run


def test_a_second_run_compiles_nothing_but_an_edited_helper_is_seen(folder, run_script, tmp_path):
    def entries():
        return {entry: entry.stat().st_mtime_ns for entry in folder.iterdir()}

    assert run_script() == 12
    first = entries()
    assert run_script() == 12
    assert first and entries() == first
    (tmp_path / "model.py").write_text("def level(i):\n    return 3 * i\n")
    assert run_script() == 18


def test_processes_can_share_a_cold_cache(folder, run_script):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: run_script(), range(3))) == [12] * 3
    assert not [entry for entry in folder.iterdir() if entry.suffix not in ("", ".lock")]


def test_callers_that_arrive_together_compile_once(folder):
    builds = []

    def build():
        builds.append(time.sleep(0.1))
        return b"code"

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: cached("source, compiler", build), range(4))) == {b"code"}
    assert len(builds) == 1


def test_another_source_or_compiler_misses(folder):
    assert cached("source, compiler", lambda: b"first") == b"first"
    assert cached("source, newer compiler", lambda: b"second") == b"second"
    assert cached("other source, compiler", lambda: b"third") == b"third"
    assert cached("source, compiler", pytest.fail) == b"first"


@pytest.mark.parametrize("kept", [0, 10, 32, -1])
def test_a_damaged_entry_is_built_again(folder, kept):
    cached("source, compiler", lambda: b"first")
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:kept])
    assert cached("source, compiler", lambda: b"second") == b"second"
    assert cached("source, compiler", pytest.fail) == b"second"


def test_a_folder_that_cannot_be_written_only_costs_time(folder):
    folder.write_text("A file in the folder's place stops even root.")
    assert cached("source, compiler", lambda: b"first") == b"first"
    assert cached("source, compiler", lambda: b"second") == b"second"


def test_a_failed_build_leaves_no_entry(folder):
    with pytest.raises(ZeroDivisionError):
        cached("source, compiler", lambda: 1 / 0)
    assert cached("source, compiler", lambda: b"code") == b"code"


@pytest.mark.parametrize("cache", ["cache", "home/cache"])
def test_cupy_and_myokit_load_without_a_home_to_write_to(python, tmp_path, cache):
    pytest.importorskip("cupy")
    (tmp_path / "home").symlink_to("/proc/nowhere")  # Which stops even root.
    script = """
import os
from hpcsim.devices.cache import place_cupy_cache
from hpcsim_cardiac.cells.library import CELLS
os.environ.pop("CUPY_CACHE_DIR", None)
place_cupy_cache()
import cupy
assert CELLS["mitchell_schaeffer"].read()[0].count_states() == 2
"""
    env = {"HOME": str(tmp_path / "home"), "HPCSIM_CACHE_DIR": str(tmp_path / cache)}
    done = python("-c", script, env=env)
    assert done.returncode == 0, done.stderr
