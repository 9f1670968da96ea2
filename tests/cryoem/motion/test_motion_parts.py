"""The steps of motion correction, against formulas."""

import itertools

import numpy as np
import pytest
from hpcsim_cryoem.formats.motion import Motion
from hpcsim_cryoem.motion.camera import Camera, read_defects
from hpcsim_cryoem.motion.coarse import likeliest_path
from hpcsim_cryoem.motion.correction import Treatment, correct
from hpcsim_cryoem.motion.sums import aligned_sums, dose_factors, mixed
from scipy import ndimage

import hpcsim


def test_frames_are_moved_by_the_model_in_relions_sense(context):
    def scene(x, y):
        return 100 + 50 * np.sin(0.9 * x + 0.3 * y) + 40 * np.cos(0.2 * x - 1.1 * y)

    y, x = np.indices((150, 203))
    shifts, model = np.array([[0, 0], [3.3, -1.6], [-7.5, 4.25]]), np.zeros((2, 6, 3))
    model[0, 1, 0], model[1, 5, 1], model[1, 4, 0] = 0.2, 0.1, -0.15
    u, v = x / 203 - 0.5, y / 150 - 0.5
    gain = np.random.default_rng(0).uniform(0.9, 1.1, x.shape).astype(np.float32)
    frames = [
        scene(x + dx + 0.2 * u * z, y + dy + 0.1 * u * v * z * z - 0.15 * v * v * z) / gain
        for z, (dx, dy) in enumerate(shifts)
    ]
    on_device = map(context.xp.asarray, (np.rint(frames).astype(np.uint8), gain))
    motion = Motion((3, 150, 203), 0, shifts, model, None, np.zeros((0, 2)))
    moved = context.to_host(aligned_sums(*on_device, motion, np.eye(3)))
    assert moved.shape == (3, 150, 203)
    assert (moved - scene(x, y))[:, 12:-12, 12:-12].std((1, 2)).max() < 0.03 * scene(x, y).std()
    assert abs(moved[0] - scene(x, y)).max() < 0.6


@pytest.mark.parametrize(("count", "dose", "shape"), [(40, 1.5, (48, 66)), (7, 9.0, (32, 44))])
def test_a_few_sums_give_the_dose_weighted_and_binned_sum_of_all_frames(
    context, count, dose, shape
):
    frames = np.random.default_rng(1).normal(2, 1, (count, 48, 66))
    of_frames, of_rates = dose_factors(count, dose)
    assert len(of_frames) <= 6
    sums = context.xp.asarray(np.tensordot(of_frames, frames, 1), np.float32)
    found = np.fft.rfft2(context.to_host(mixed(sums, 0.8, shape, of_rates)), norm="forward")
    k = np.hypot(np.fft.fftfreq(48, 0.8)[:, None], np.fft.rfftfreq(66, 0.8)) + 1e-9
    doses = dose * np.arange(1, count + 1)[:, None, None]
    weights = np.exp(-doses / (2 * (0.245 * k**-1.665 + 2.81)))
    expected = (weights * np.fft.rfft2(frames, norm="forward")).sum(0) / np.hypot.reduce(weights)
    kept = np.r_[-15:16], slice(22)
    assert abs(found[kept] - expected[kept]).mean() < 2e-3 * abs(expected[kept]).mean()


def test_the_likeliest_path_is_the_best_of_all_paths():
    random = np.random.default_rng(2)
    places = list(itertools.product(range(4), repeat=2))
    for _ in range(5):
        scores, steps = 3 * random.normal(size=(3, 4, 4)), random.integers(-5, 6, (2, 2))

        def worth(path, scores=scores, steps=steps):
            x, y = np.transpose(path)
            return scores[range(3), y, x].sum() - abs(np.diff(path, axis=0) + steps).sum()

        best = max(map(worth, itertools.product(places, repeat=3)))
        assert worth(likeliest_path(scores, steps, 1.0)) == pytest.approx(best)


def test_bad_pixels_come_to_look_like_their_neighbours(context, tmp_path):
    frames = np.random.default_rng(3).poisson(4, (30, 96, 128)).astype(np.uint8)
    before, gain = frames.copy(), np.ones((96, 128), np.float32)
    frames[:, 5, 7], frames[:, 60, 100], frames[:, 20:50, 30:60] = 255, 9, 200
    frames[:, :, 90], gain[:, 90], gain[0, 0] = 0, 0, np.nan
    (tmp_path / "defects.txt").write_bytes(b"\xef\xbb\xbf30 20 30 30\r\n\r\n")
    defects = read_defects(tmp_path / "defects.txt", gain.shape)
    frames = context.xp.asarray(frames)
    mended, hot = Camera(gain, defects).mend(frames)
    assert hot.tolist() == [[7, 5], [100, 60]]
    total = (context.to_host(frames) * context.to_host(mended)).sum(0)
    assert abs(total - 120).max() < 60
    assert total[defects].std() == pytest.approx(120**0.5, rel=0.3)
    assert (context.to_host(frames) != before).any(0).sum() == 900 + 96 + 3
    (tmp_path / "defects.txt").write_text("CameraSizeX 5760\n")
    with pytest.raises(hpcsim.InputError, match=r"line 1.*SerialEM"):
        read_defects(tmp_path / "defects.txt", gain.shape)


def test_a_jump_is_followed_past_stripes_the_beams_edge_and_a_dark_frame(context):
    random = np.random.default_rng(4)
    scene = ndimage.gaussian_filter(random.normal(size=(400, 440)), 2)
    path = np.cumsum(random.normal(0, 0.7, (10, 2)), 0) + np.outer(np.arange(10) > 5, [31, -22])
    path -= path[0]
    frames = [ndimage.shift(scene, -each[::-1])[50:351, 50:383] for each in path]
    camera = np.linspace(0.7, 1.3, 333) * random.normal(1, 0.05, (301, 1))
    camera *= np.clip((380 - np.hypot(*np.indices(camera.shape))) / 3, 0.02, 1)
    counts = random.poisson(3 * (1 + 0.8 * np.array(frames)) * camera).astype(np.uint8)
    counts[3] = 0
    even = Camera(np.ones(camera.shape, np.float32))
    done = correct(context.xp.asarray(counts), even, Treatment(2, patches=(1, 1)))
    assert done.motion.model is None
    assert abs(np.delete(done.motion.shifts - path, 3, 0)).max() < 0.3
    assert float(done.micrograph.mean()) == pytest.approx(counts.sum(0).mean(), rel=0.005)

    noise = random.poisson(3, counts.shape).astype(np.uint8)
    still = correct(context.xp.asarray(noise), even, Treatment(2, dose=1))
    assert np.isfinite(context.to_host(still.micrograph)).all()
    assert abs(still.motion.shifts).max() < 30
    assert done.error_px < 0.3 and still.error_px >= 5
