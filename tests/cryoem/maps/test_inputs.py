"""A reference or a mask lands on the job's grid, or is refused with the reason."""

import mrcfile
import numpy as np
import pytest
from hpcsim_cryoem.maps.inputs import load_mask, load_reference

import hpcsim

pytestmark = pytest.mark.filterwarnings("ignore:Data array contains NaN")


def blob(box, pixel_A, width_A=6):
    places = np.moveaxis(np.indices([box] * 3) - box // 2, 0, -1) * pixel_A
    return np.exp(-((places - (4, -2, 3)) ** 2).sum(-1) / 2 / width_A**2).astype(np.float32)


@pytest.fixture
def stored(tmp_path):
    def store(values, pixel_A):
        mrcfile.write(tmp_path / "given.mrc", np.float32(values), voxel_size=pixel_A)
        return tmp_path / "given.mrc"

    return store


@pytest.mark.parametrize(("box", "pixel_A"), [(40, 2), (25, 2), (61, 2), (24, 3.1), (41, 1.3)])
def test_a_reference_is_resampled_cropped_or_padded_with_its_solvent(context, stored, box, pixel_A):
    loaded = load_reference(stored(blob(40, 2) + 5, 2), box, pixel_A)
    assert loaded.dtype == np.float32
    np.testing.assert_allclose(loaded, blob(box, pixel_A) + 5, atol=1e-3)


def test_noise_in_the_solvent_does_not_forbid_a_crop(context, stored):
    noisy = blob(64, 2) + np.random.default_rng(0).normal(0, 0.2, (64, 64, 64))
    loaded = load_reference(stored(noisy, 2), 32, 2)
    np.testing.assert_allclose(loaded, noisy[16:48, 16:48, 16:48], atol=1e-5)


@pytest.mark.parametrize("load", [load_reference, load_mask])
def test_the_right_box_needs_no_pixel_size(context, stored, load):
    assert np.array_equal(load(stored(blob(15, 4), 0), 15, 1.3), blob(15, 4))


def test_a_mask_is_interpolated_without_ringing(context, stored):
    loaded = load_mask(stored(blob(40, 2) > 0.1, 2), 51, 1.3)
    assert (loaded[blob(51, 1.3) > 0.4] > 0.9999).all()
    assert not loaded[blob(51, 1.3) < 0.01].any()
    assert loaded.sum() * 1.3**3 == pytest.approx((blob(40, 2) > 0.1).sum() * 2**3, rel=0.01)


@pytest.mark.parametrize("load", [load_reference, load_mask])
@pytest.mark.parametrize(
    ("values", "pixel_A", "message"),
    [
        (blob(20, 3)[:10], 3, "must be a cube.* 20 × 20 × 10"),
        (blob(20, 3)[10], 3, "must be a cube.* 20 × 20 × 1$"),
        (blob(24, 3), 0, "24 voxels with no pixel size, and the job one of 20 of 3 Å"),
        (blob(20, 3), 0.3, "20 voxels of 0.3 Å, and the job one of 20 of 3 Å.* 10-fold"),
        (blob(20, 3), 1, "programs write 1 Å"),
        (blob(40, 3, 25), 3, "40 voxels of 3 Å.* would be cut"),
        (np.zeros((20, 20, 20)), 3, "is empty"),
        (np.zeros((24, 24, 24)), 3, "is empty"),
        (np.where(blob(20, 3) > 0.9, np.nan, 0), 3, "has nan at x"),
    ],
)
def test_what_cannot_be_reconciled_is_refused(context, stored, load, values, pixel_A, message):
    with pytest.raises(hpcsim.InputError, match=f"given.mrc.*{message}"):
        load(stored(values, pixel_A), 20, 3)


def test_a_map_is_not_taken_for_a_mask(context, stored):
    with pytest.raises(hpcsim.InputError, match=r"between 0 and 1, and this spans -0\.5 to"):
        load_mask(stored(blob(20, 3) - 0.5, 3), 20, 3)
