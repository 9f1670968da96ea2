"""The tutorial's package, built and run as its page says."""

import csv
import json
import math
import re
from pathlib import Path

import h5py
import numpy as np
import pytest

PAGE = (Path(__file__).parent.parent / "docs" / "tutorial.md").read_text("utf-8")


def test_the_tutorial_s_app_gets_every_command(shell, tmp_path):
    for name, text in re.findall(r"^```(?:toml|python)\n# (\S+)\n(.*?)^```", PAGE, re.S | re.M):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    shell("".join(re.findall(r"^```sh\n(.*?)^```", PAGE, re.S | re.M)))

    def exact(threshold):
        return pytest.approx((1 - 2 * threshold) / math.sqrt(2), rel=0.01)

    def summary(folder):
        return json.loads((tmp_path / folder / "summary.json").read_text())

    def density(folder):
        with h5py.File(tmp_path / folder / "density.vtkhdf") as file:
            return file["VTKHDF/PointData/density"][()]

    assert summary("first")["results"]["speed_km_per_year"] == exact(0.25)
    assert f"finds {summary('first')['results']['speed_km_per_year']:.3f} km" in PAGE
    assert summary("second")["results"]["speed_km_per_year"] == exact(0.1)
    assert summary("long")["ranks"] == 2
    np.testing.assert_array_equal(density("long"), density("first"))
    with open(tmp_path / "thresholds" / "results.csv") as file:
        speeds = [float(row["results.speed_km_per_year"]) for row in csv.DictReader(file)]
    assert speeds == [exact(0.1), exact(0.3), exact(0.6)]
    assert (tmp_path / "scaling" / "scaling.png").exists()
    assert "#SBATCH --nodes=2" in (tmp_path / "job.sh").read_text()
