"""A report stands alone, keeps text as text, and draws what it is given."""

import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from hpcsim_cryoem.reports.charts import direction_counts
from hpcsim_cryoem.reports.report import Report
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hpcsim.storage.charts import round_ticks


class Page(HTMLParser):
    def __init__(self, report, folder):
        super().__init__()
        self.tags, self.texts = [], []
        report.write(folder / "report.html")
        self.feed((folder / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def pictures(self):
        sources = [each["src"].split(",")[1] for tag, each in self.tags if tag == "img"]
        return [np.array(Image.open(io.BytesIO(base64.b64decode(each)))) for each in sources]

    def outlines(self, kind):
        return [each["d"] for _, each in self.tags if each.get("class") == kind]

    def cells(self):
        filled = [each for tag, each in self.tags if tag == "path" and "fill" in each]
        return [(points(each["d"]), each["fill"]) for each in filled]


def points(outline):
    return np.array(re.findall(r"[-\d.]+", outline), float).reshape(-1, 2)


def test_users_text_stays_text_and_nothing_is_fetched(tmp_path):
    text = """"><script src='x'>&amp;</svg>"""
    report = Report(text)
    report.facts({text: text, "file": "caf\udce9.mrc"})
    report.table(text, {text: [text]})
    report.gallery(text, np.ones((1, 4, 4)), [text])
    report.slices(text, np.ones((5, 5, 5)), 1)
    report.curves(text, [1, 2], {text: [1, 2], "other": [2, 1]}, text, text)
    report.fsc(text, {text: [1, 0.5, 0], "other": [1, 0, 0]}, 4, 1)
    report.directions(text, np.zeros((1, 3)))
    page = Page(report, tmp_path)
    assert sum(text in each for each in page.texts) == 17
    assert not {tag for tag, _ in page.tags} & {"script", "link", "a"}
    assert all(each["src"].startswith("data:") for _, each in page.tags if "src" in each)


def test_pictures_hold_the_images_and_the_sections(tmp_path):
    ramp, volume, report = np.arange(256).reshape(16, 16), np.zeros((9, 9, 9)), Report("")
    volume[4, 2, 7] = 1
    report.gallery("", [3.0 * ramp - 7, np.full((16, 16), np.nan)], ["a", "b"])
    report.gallery("", np.ones((1, 400, 400)), ["large"])
    report.slices("", volume, 1)
    shown, empty, large, *views = Page(report, tmp_path).pictures()
    assert np.array_equal(shown, ramp)
    assert not empty.any()
    assert large.shape == (100, 100)
    bright = [np.argwhere(each).tolist() for each in views]
    assert bright == [[[2, 7]], [], [], [[2, 7]], [[4, 7]], [[4, 2]]]


def test_an_fsc_meets_the_threshold_at_the_right_resolution(tmp_path):
    report = Report("")
    report.fsc("", {"curve": [1, 0.9, 0.5, 0.143, 0, 0, 0]}, 12, 2.5)
    page = Page(report, tmp_path)
    x, y = points(*page.outlines("line"))[3]
    assert f" {y}H" in page.outlines("level")[0]
    labels = [each for tag, each in page.tags if tag == "text"]
    assert float(labels[3]["x"]) == x
    assert page.texts[page.texts.index("∞") + 3] == "10"


@pytest.mark.parametrize(
    ("y", "pieces"),
    [([], 0), ([5], 1), ([0, 0], 1), ([np.nan], 0), ([1, np.inf, 2, 3], 2), ([1e-30, 2e-30], 1)],
)
def test_short_flat_and_broken_curves_are_drawn(tmp_path, y, pieces):
    report = Report("")
    report.curves("", range(len(y)), {"y": y}, "", "")
    (line,) = Page(report, tmp_path).outlines("line")
    assert line.count("M") == pieces
    assert len(points(line)) == np.isfinite(y).sum()


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1))
def test_a_few_distinct_ticks_span_any_values(values):
    ticks = round_ticks(np.array(values))
    slack = (max(ticks) - min(ticks)) * 1e-6
    assert 2 <= len(set(ticks.values())) == len(ticks) <= 10
    assert min(ticks) - slack <= min(values) <= max(values) <= max(ticks) + slack


def test_uniform_views_fill_the_cells_evenly():
    views = np.random.default_rng(0).normal(size=(200_000, 3))
    counts = direction_counts(views / np.linalg.norm(views, axis=1, keepdims=True), 10)
    assert counts.mean() == 1000
    assert counts.std() == pytest.approx(1000**0.5, rel=0.15)


@pytest.mark.parametrize(("symmetry", "copies"), [("C1", 1), ("D2", 4)])
def test_a_view_colours_its_own_cell_among_cells_of_equal_area(tmp_path, symmetry, copies):
    report = Report("")
    report.directions("", [(100, 40, 7)], symmetry)
    cells = Page(report, tmp_path).cells()
    areas = [abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) for x, y in (each.T for each, _ in cells)]
    assert max(areas) / min(areas) < 1.1
    middle = np.mean([each.mean(0) for each, _ in cells], 0)
    dark = [np.sign(each.mean(0) - middle).tolist() for each, fill in cells if fill != cells[0][1]]
    assert len(dark) == copies
    assert [1, -1] in dark  # To the right and above.
