"""Single-particle cryo-EM, in and out of a RELION project."""

from pathlib import Path

import hpcsim

_JOBS = (
    "inspect", "simulate", "reconstruct", "class2d", "select", "abinitio", "class3d", "refine",
    "ctf", "pick", "extract", "ctf-refine", "mask", "postprocess", "demo",
    "motion",
)  # fmt: skip

app = hpcsim.App(
    description="Single-particle cryo-EM: from extracted particles to a sharpened map.",
    jobs={name: f"hpcsim_cryoem.jobs.{name.replace('-', '_')}:job" for name in _JOBS},
    examples=Path(__file__).parent / "examples",
)
