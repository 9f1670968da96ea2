"""A small RELION project, written without the package."""

import mrcfile
import numpy as np
import pytest

PARTICLES = """
data_optics
loop_
_rlnOpticsGroup
_rlnOpticsGroupName
_rlnImagePixelSize
_rlnImageSize
_rlnVoltage
_rlnSphericalAberration
_rlnAmplitudeContrast
7 007 1.50 9 300 2.7 0.1

data_particles
loop_
_rlnImageName
_rlnOpticsGroup
_rlnDefocusU
_rlnDefocusV
_rlnDefocusAngle
_rlnRandomSubset
000001@a.mrcs 7 10001 9001 11 1
000002@a.mrcs 7 10002 9002 12 2
3@a.mrcs 7 10003 9003 13 1
"2@b c.mrc:mrcs" 7 10004 9004 14 2
1@user@host.mrcs 7 10005 9005 15 1
one.mrc 7 10006 9006 16 2
"""


@pytest.fixture
def project(tmp_path):
    """Gives the images of particles.star in `tmp_path`, in the order of its rows."""
    images = np.random.default_rng(0).integers(-99, 99, (7, 9, 9)).astype(np.float32)
    mrcfile.write(tmp_path / "a.mrcs", images[:3])
    mrcfile.write(tmp_path / "b c.mrc", images[[6, 3]].astype(np.float16))
    mrcfile.write(tmp_path / "user@host.mrcs", images[4:5].astype(">f4"))
    mrcfile.write(tmp_path / "one.mrc", images[5].astype(np.int16))
    (tmp_path / "particles.star").write_text(PARTICLES)
    return images[:6]


@pytest.fixture
def edited(project, tmp_path):
    """Replace pairs of texts in particles.star, and give its path."""

    def edit(*pairs):
        text = PARTICLES
        for old, new in zip(pairs[::2], pairs[1::2]):
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "particles.star").write_text(text)
        return tmp_path / "particles.star"

    return edit


@pytest.fixture
def formats(reference_data):
    return reference_data / "cryoem/formats"
