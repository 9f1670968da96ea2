"""Small cases to run in this process."""

from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def toy():
    return {"job": f"{HERE / 'toy.py'}:toy"}


@pytest.fixture
def cable():
    return HERE / "cable.toml"
