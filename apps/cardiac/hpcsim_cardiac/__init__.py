"""Cardiac electrophysiology on hpcsim."""

from pathlib import Path

import hpcsim

app = hpcsim.App(
    description="Cardiac electrophysiology.",
    jobs={
        "tissue": "hpcsim_cardiac.tissue.job:tissue",
        "cell": "hpcsim_cardiac.single.job:cell",
        "mesh": "hpcsim_cardiac.geometry.mesh_job:job",
    },
    examples=Path(__file__).parent / "examples",
)
