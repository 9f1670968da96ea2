"""The job `mask`, against a ball and against RELION."""

import shutil
import subprocess

import mrcfile
import numpy as np
import pytest

import hpcsim

RADIUS = np.linalg.norm(np.indices((33, 33, 33)) - 16, axis=0)


@pytest.fixture
def make(tmp_path, context):
    """By default from a cone that falls from 1 at the centre to 0 at a radius of 16."""
    mrcfile.write(tmp_path / "cone.mrc", np.float32(1 - RADIUS / 16), voxel_size=2)

    def run(**settings):
        case = {"job": "cryoem.mask", "map": str(tmp_path / "cone.mrc"), **settings}
        hpcsim.run(case, output=tmp_path / "out", overwrite=True, context=context)
        return mrcfile.read(tmp_path / "out/mask.mrc")

    return run


def test_a_ball_is_extended_and_softened(make):
    mask = make(low_pass_A=0, threshold=0.5, extend_px=3, soft_edge_px=4)
    np.testing.assert_allclose(mask[16, 16, 25:32], [1, 1, 0.854, 0.5, 0.146, 0, 0], atol=0.07)
    assert (mask[RADIUS < 10] == 1).all()
    assert not mask[RADIUS > 15].any()
    inverse = make(low_pass_A=-1, threshold=0.5, extend_px=3, soft_edge_px=4, invert=True)
    np.testing.assert_allclose(inverse, 1 - mask)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"threshold": 2, "low_pass_A": 0},
            "leaves nothing in the mask: the map spans -0.7321 to 1",
        ),
        ({"threshold": -2}, "leaves everything in the mask: filtered to 15 Å, the map spans"),
        ({"extend_px": -30}, "extended by -30 pixels, leaves nothing"),
        ({"extend_px": 101}, "extend_px"),
    ],
)
def test_a_mask_with_no_boundary_is_refused_and_leaves_no_run(make, tmp_path, settings, message):
    with pytest.raises(hpcsim.InputError, match=message):
        make(**settings)
    assert not (tmp_path / "out").exists()


def test_a_header_with_no_pixel_size_needs_the_users(make, tmp_path):
    expected = make()
    mrcfile.write(tmp_path / "cone.mrc", np.float32(1 - RADIUS / 16), overwrite=True)
    with pytest.raises(hpcsim.InputError, match="no pixel size: give --angpix"):
        make()
    assert np.array_equal(make(pixel_size_A=2), expected)
    with mrcfile.open(tmp_path / "out/mask.mrc") as written:
        assert written.voxel_size.x == 2


def test_the_mask_of_beta_galactosidase_is_the_stored_one(make, reference_data):
    folder = reference_data / "cryoem/betagal"
    mask = make(map=str(folder / "relion_reconstruction.mrc"), threshold=0.0545, extend_px=1)
    # The stored one was made from another version's reconstruction.
    assert np.corrcoef(mask.ravel(), mrcfile.read(folder / "mask.mrc.gz").ravel())[0, 1] > 0.995


@pytest.mark.skipif(not shutil.which("relion_mask_create"), reason="RELION is not installed")
@pytest.mark.parametrize(("box", "extend", "edge", "ranks"), [(32, 3, 3, None), (33, -1.5, 4.5, 2)])
def test_a_pasted_command_gives_relions_mask(command, tmp_path, box, extend, edge, ranks):
    noise = np.random.default_rng(0).normal(size=RADIUS.shape) + (RADIUS < 8)
    mrcfile.write(tmp_path / "map.mrc", np.float32(noise[:box, :box, :box]), voxel_size=2)
    flags = "--i map.mrc --lowpass 12 --ini_threshold 0.3 --j 1"
    flags = f"{flags} --extend_inimask {extend} --width_soft_edge {edge}".split()
    theirs = ["relion_mask_create", *flags, "--o", "theirs.mrc"]
    subprocess.run(theirs, cwd=tmp_path, check=True, capture_output=True)
    done = command("cryoem", "mask", *flags, "--o", "MaskCreate/job005/soft.mrc", ranks=ranks)
    assert done.returncode == 0, done.stderr
    ours = mrcfile.read(tmp_path / "MaskCreate/job005/soft.mrc")
    np.testing.assert_allclose(ours, mrcfile.read(tmp_path / "theirs.mrc"), atol=1e-6)
    assert (tmp_path / "MaskCreate/job005/report.html").read_text().count("<img") == 18
