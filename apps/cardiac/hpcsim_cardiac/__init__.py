"""Cardiac electrophysiology on hpcsim."""

from pathlib import Path

import hpcsim

app = hpcsim.App(
    description="Cardiac electrophysiology.",
    jobs={"tissue": "hpcsim_cardiac.tissue.job:tissue"},
    examples=Path(__file__).parent / "examples",
)
