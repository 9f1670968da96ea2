"""The manual's scripts run, and its table of settings is whole."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from hpcsim_cardiac.tissue.settings import TissueSettings

from hpcsim.jobs.schema import settings_of

ROOT = Path(__file__).parent.parent
# Those whose scripts are whole, and the ranks to run them on.
PAGES = {
    "kernels": None,
    "cardiac-cells": None,
    "grids": 2,
    "fusing": 2,
    "communication": 2,
    "arrays": 2,
    "sparse": 2,
    "networks": 2,
    "solvers": 2,
    "tuning": 2,
    "predict": 2,
    "cryoem-imaging": 2,
    "graph": 2,
}


def scripts(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M)


def test_the_readme_script_gives_the_same_bits_on_any_number_of_ranks(python, tmp_path, device):
    ending = "if result is not None:\n    np.save('result', result)\n"
    (tmp_path / "script.py").write_text(scripts("README.md")[0] + ending)
    results = []
    for ranks in (None, 2, 3, 4):
        done = python("script.py", ranks=ranks, env={"HPCSIM_DEVICE": device})
        assert done.returncode == 0, done.stderr
        results.append(np.load(tmp_path / "result.npy"))
        (tmp_path / "result.npy").unlink()
    assert len({each.tobytes() for each in results}) == 1
    u = np.random.default_rng(0).random((96, 64, 48), dtype=np.float32).astype(float)
    for _ in range(100):
        u += 0.1 * (sum(np.roll(u, s, axis) for axis in range(3) for s in (-1, 1)) - 6 * u)
    np.testing.assert_allclose(results[0], u, atol=1e-6)


@pytest.mark.parametrize(
    ("script", "ranks"),
    [
        pytest.param(script, ranks, id=f"{page}-{number}")
        for page, ranks in PAGES.items()
        for number, script in enumerate(scripts(f"docs/{page}.md"))
    ],
)
def test_a_script_of_the_manual_runs(python, tmp_path, device, script, ranks):
    (tmp_path / "script.py").write_text(script)
    done = python("script.py", ranks=ranks, env={"HPCSIM_DEVICE": device})
    assert done.returncode == 0, done.stderr


def test_the_reference_of_settings_is_up_to_date():
    page = runpy.run_path(ROOT / "docs" / "settings.py")["page"]()
    assert (ROOT / "docs" / "settings.md").read_text("utf-8") == f"{page}\n", "run `make docs`"


def test_every_link_leads_to_a_page_and_its_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
        return {"", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)}

    broken, reached = [], set()
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.S)
        for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            reached |= {target} - {page}
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken
    assert set(ROOT.glob("docs/*.md")) <= reached


def test_the_manual_names_every_cardiac_setting():
    pages = ROOT.glob("docs/cardiac*.md")
    words = {word for page in pages for word in re.findall(r"\w+", page.read_text("utf-8"))}
    assert {word for key, _ in settings_of(TissueSettings) for word in key.split(".")} <= words
