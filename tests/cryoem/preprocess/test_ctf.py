"""The job `ctf`, against formulas, RELION's images and real files."""

import json
import shutil

import mrcfile
import numpy as np
import pytest
import tifffile
from hpcsim_cryoem.formats.star import read_star, write_star

import hpcsim

MICROSCOPE = {"voltage_kV": 300, "cs_mm": 2.7, "amplitude_contrast": 0.1}
OPTICS = {"rlnOpticsGroupName": ["a"], "rlnOpticsGroup": 1, "rlnVoltage": 300.0}
OPTICS |= {"rlnSphericalAberration": 2.7, "rlnAmplitudeContrast": 0.1}
LABELS = "rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle"


def ice(shape, pixel_A, u, v, angle_deg, phase_deg=0):
    """White noise through a CTF, under shot noise of twice its power, on a slope."""
    random = np.random.default_rng(1)
    ky, kx = np.meshgrid(*(np.fft.fftfreq(n, pixel_A) for n in shape), indexing="ij")
    defocus = (u + v) / 2 + (u - v) / 2 * np.cos(2 * (np.arctan2(ky, kx) - np.radians(angle_deg)))
    wave, s2 = 0.019687, kx**2 + ky**2
    phase = np.pi * wave * s2 * (defocus - 2.7e7 * wave**2 * s2 / 2) + np.radians(phase_deg)
    rings = np.fft.ifft2(np.fft.fft2(random.normal(size=shape)) * np.sin(phase + np.arcsin(0.1)))
    return np.float32(rings.real + random.normal(size=shape) + np.linspace(50, 60, shape[1]))


def assert_near(table, truth):
    """Rows of U, V and the angle: the mean within 1%, and the angle within 5°."""
    found, truth = np.stack(list(map(table.numbers, LABELS)), -1), np.atleast_2d(truth)
    np.testing.assert_allclose(found[:, :2], truth[:, :2], rtol=0.01)
    assert abs((found[:, 2] - truth[:, 2] + 90) % 180 - 90).max() < 5


@pytest.fixture
def fit(tmp_path, context):
    def run(files, **keys):
        case = {"job": "cryoem.ctf", "micrographs": str(tmp_path / files), "project": str(tmp_path)}
        run.summary = hpcsim.run(case | keys, output=tmp_path / "ctf", overwrite=True, quiet=True)
        return read_star(tmp_path / "ctf/micrographs_ctf.star")["micrographs"]

    return run


@pytest.mark.parametrize(
    ("shape", "pixel_A", "truth"),
    [
        ((741, 1022), 0.9, (21000, 19500, 25)),
        ((512, 512), 1.5, (5200, 4000, 170)),
        ((768, 640), 3, (52000, 48000, 100)),
    ],
)
def test_defocus_and_angle_are_found(fit, tmp_path, shape, pixel_A, truth):
    mrcfile.write(tmp_path / "a.mrc", ice(shape, pixel_A, *truth))
    assert_near(fit("a.mrc", pixel_size_A=pixel_A, **MICROSCOPE), truth)
    assert fit.summary["results"]["mean_defocus_A"] == pytest.approx(np.mean(truth[:2]), rel=0.005)
    # The picture's fit, in its first rows, has the rings of the opposite quarter's spectrum.
    picture = mrcfile.read(tmp_path / "ctf/a.ctf").squeeze()
    middle, reach = len(picture) // 2, len(picture) // 4
    model = picture[middle - reach : middle, middle - reach : middle]
    seen = picture[middle + reach : middle : -1, middle + reach : middle : -1]
    assert np.corrcoef(model.ravel(), seen.ravel())[0, 1] > 0.1


@pytest.mark.parametrize("degrees", [75, 3])
def test_a_phase_shift_is_found(fit, tmp_path, degrees):
    mrcfile.write(tmp_path / "a.mrc", ice((768, 768), 1.5, 9000, 8000, 60, degrees))
    table = fit("a.mrc", pixel_size_A=1.5, phase_shift=True, **MICROSCOPE)
    assert_near(table, (9000, 8000, 60))
    assert table.numbers("rlnPhaseShift") == pytest.approx([degrees], abs=4)


def test_the_defocus_of_relions_images_is_found(fit, relion, tmp_path):
    truth = [(14000, 12000, 30), (9000, 8000, 125)]
    noise = np.random.default_rng(0).normal(size=(2, 384, 384)).astype("f4")
    mrcfile.write(tmp_path / "noise.mrcs", noise)
    optics = OPTICS | {"rlnImagePixelSize": 2.0, "rlnImageSize": 384, "rlnImageDimensionality": 2}
    rows = {"rlnImageName": ["1@noise.mrcs", "2@noise.mrcs"], "rlnOpticsGroup": 1}
    rows |= dict(zip(LABELS, np.transpose(truth).astype(float)))
    write_star(tmp_path / "a.star", {"optics": optics, "particles": rows})
    relion("relion_ctf_toolbox", "--i", "a.star", "--o", "ctf")
    for n, image in enumerate(mrcfile.read(tmp_path / "noise_ctf.mrcs")):
        mrcfile.write(tmp_path / f"image{n}.mrc", image)
    assert_near(fit("image?.mrc", pixel_size_A=2, **MICROSCOPE), truth)


def test_a_tiff_is_read_from_its_last_row(fit, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", ice((384, 384), 2, 12000, 10000, 40)[::-1])
    assert_near(fit("a.tif", pixel_size_A=2, **MICROSCOPE), (12000, 10000, 40))


def test_real_files(fit, reference_data, tmp_path):
    folder = reference_data / "cryoem/micrograph"
    fit(folder / "apoferritin.mrc", pixel_size_A=1.5, **MICROSCOPE | {"cs_mm": 0.001})
    assert fit.summary["results"]["mean_defocus_A"] == pytest.approx(19440, rel=0.03)
    keys = MICROSCOPE | {"voltage_kV": 200, "cs_mm": 1.4, "spectra": True}
    shutil.copy(folder / "betagal_00021_spectrum.mrc", tmp_path / "ps.mrc")
    for pixel_A in (1.39955, 0.885):  # The spectrum's own, and the movie's.
        assert_near(fit("ps.mrc", pixel_size_A=pixel_A, **keys), (10865, 10571, 79.1))
    listed = read_star(folder / "betagal_micrographs_ctf.star")
    listed["micrographs"] = (
        listed["micrographs"].take([0]).changed({"rlnCtfPowerSpectrum": "ps.mrc"})
    )
    write_star(tmp_path / "a.star", listed)
    table = fit("a.star", spectra=True)
    assert_near(table, (10865, 10571, 79.1))
    assert table.numbers("rlnCtfMaxResolution") == pytest.approx([4.84], rel=0.15)


def test_a_list_without_spectra_or_plain_sums_is_refused_with_the_remedy(fit, tmp_path):
    write_star(tmp_path / "a.star", {"micrographs": {"rlnMicrographName": ["a.mrc"]}})
    for key, flag in {"spectra": "--grouping_for_ps", "use_noDW": "--save_noDW"}.items():
        with pytest.raises(
            hpcsim.InputError, match=f"leave out --{key}, or run motion with {flag}"
        ):
            fit("a.star", **{key: True})


def test_bad_micrographs_are_listed_and_skipped(fit, tmp_path):
    good = ice((256, 256), 2, 9000, 8000, 0)
    images = {
        "good": good,
        "shows no Thon rings": np.random.default_rng(0).normal(size=good.shape).astype("f4"),
        "is blank": np.full_like(good, 3),
        "not finite": good,
        "is cut short": good,
        "is a stack": np.stack([good, good]),
    }
    for name, image in images.items():
        mrcfile.write(tmp_path / f"{name}.mrc", image)
    with (
        open(tmp_path / "not finite.mrc", "r+b") as first,
        open(tmp_path / "is cut short.mrc", "r+b") as second,
    ):
        first.seek(2000)
        first.write(np.float32("nan").tobytes())
        second.truncate(5000)
    assert fit("*.mrc", pixel_size_A=2, **MICROSCOPE).text("rlnMicrographName") == ["good.mrc"]
    skipped = json.loads((tmp_path / "ctf/summary.json").read_text())["skipped"]
    assert len(skipped) == 5
    for name, reason in skipped.items():
        assert reason.count(name.removesuffix(".mrc")) == 2
        assert name in (tmp_path / "ctf/report.html").read_text()
    with pytest.raises(hpcsim.Error, match="shows no Thon rings"):
        fit("good.mrc", pixel_size_A=2, spectra=True, **MICROSCOPE)
    with pytest.raises(hpcsim.InputError, match="give --voltage"):
        fit("good.mrc", pixel_size_A=2)
