"""Each term of the optics, against `relion_reconstruct` at 1 Å a pixel.

The images are white noise, so every frequency counts alike, and any term changes the whole map.
"""

import numpy as np
import pytest
from hpcsim_cryoem.formats.mrc import read_map
from hpcsim_cryoem.formats.star import write_star

import hpcsim

BOX, COUNT = 32, 600
GRID = {"rlnImageSize": BOX, "rlnImagePixelSize": 1.0}


def difference(ours, theirs):
    """Relative. The programs differ at the origin, in the last shells and at the box's rim."""
    radius = np.linalg.norm(np.mgrid[:BOX, :BOX, :BOX] - BOX // 2, axis=0)
    window, band = np.cos(np.pi / 2 * np.minimum(radius / 14, 1)) ** 2, abs(radius - 8.5) < 4.5
    a, b = (np.fft.fftshift(np.fft.fftn(each * window))[band] for each in (ours, theirs))
    return np.linalg.norm(a - b) / np.linalg.norm(b)


@pytest.fixture
def check(context, tmp_path, relion, write_set):
    """We agree with RELION on the `right` set, and would not on any of the `wrong` ones."""

    def write(name, groups=({},), flags=(), **columns):
        groups = [GRID | each for each in groups]
        return write_set(name, groups, COUNT // len(groups), **columns)[0], flags

    def ours(star, flags):
        case = {"job": "cryoem.reconstruct", "particles": str(star), "project": str(tmp_path)}
        hpcsim.run(case | dict.fromkeys(flags, True), output=tmp_path / star.stem, quiet=True)
        return read_map(tmp_path / star.stem / "map.mrc").values

    def run(right, *wrong):
        star, flags = write("right", **right)
        # On noise, its iterated weights differ from the plain quotient by 14%.
        extra = [f"--{each}" for each in ("skip_gridding", *flags)]
        relion("relion_reconstruct", "--i", star, "--o", "theirs.mrc", "--ctf", *extra)
        theirs = read_map(tmp_path / "theirs.mrc").values
        found = [difference(ours(*write(f"wrong{n}", **w)), theirs) for n, w in enumerate(wrong)]
        assert difference(ours(star, flags), theirs) < 0.02
        assert min(found) > 0.3

    return run


def optics(**labels):
    return {"groups": [labels]}


def listed(*values):
    return "[" + ",".join(map(str, values)) + "]"


def test_astigmatism(check):
    def turned(degrees):
        return {"rlnDefocusU": 12000.0, "rlnDefocusV": 11000.0, "rlnDefocusAngle": degrees}

    check(turned(30.0), turned(-30.0), turned(120.0))


def test_voltage_spherical_aberration_and_amplitude_contrast(check):
    right = {"rlnVoltage": 200.0, "rlnSphericalAberration": 1.4, "rlnAmplitudeContrast": 0.5}
    usual = {"rlnVoltage": 300.0, "rlnSphericalAberration": 2.7, "rlnAmplitudeContrast": 0.1}
    check(optics(**right), *(optics(**right | {label: usual[label]}) for label in right))


def test_phase_plate(check):
    check({"rlnPhaseShift": 70.0}, {"rlnPhaseShift": -70.0}, {})


def test_b_factor_and_scale_of_the_ctf(check):
    right = {"rlnCtfBfactor": 15.0, "rlnCtfScalefactor": 0.6}
    check(right, right | {"rlnCtfBfactor": 0.0}, right | {"rlnCtfScalefactor": 1.0})


def test_beam_tilt(check):
    def tilt(x, y):
        return optics(rlnBeamTiltX=x, rlnBeamTiltY=y)

    check(tilt(0.6, -0.4), tilt(-0.6, -0.4), tilt(0.6, 0.4), {})


@pytest.mark.parametrize(
    ("label", "coefficients"),
    [
        ("rlnOddZernike", (3, -4, 30, 1, -1.5, -40, 300, 2, 0.5, -0.6, -3, -250)),
        ("rlnEvenZernike", (0.7, 8, 0.9, -9, 90, 3, -0.8, -2.5, -100)),
    ],
)
def test_zernike_terms(check, label, coefficients):
    flipped = (np.where(np.arange(len(coefficients)) == n, -1, 1) for n in range(len(coefficients)))
    wrong = [optics(**{label: listed(*signs * coefficients)}) for signs in flipped]
    check(optics(**{label: listed(*coefficients)}), {}, *wrong)


def test_magnification(check):
    def matrix(values):
        labels = {f"rlnMagMat{ij}": x for ij, x in zip(("00", "01", "10", "11"), values.flat)}
        # These are functions of the specimen's frequency, not the image's.
        others = {"rlnBeamTiltX": 2.0, "rlnBeamTiltY": 0.0, "rlnEvenZernike": listed(0, 0, 20)}
        return optics(**labels, **others)

    right = np.array([[1.03, 0.04], [-0.02, 0.98]])
    check(*map(matrix, (right, right.T, np.linalg.inv(right), np.eye(2))))


def test_the_mtfs_of_two_detectors(check, tmp_path):
    frequency = np.linspace(0, 0.5, 200)
    for name, width in (("good", 0.7), ("poor", 0.2)):
        values = 1 / (1 + (frequency / width) ** 2)
        table = {"rlnResolutionInversePixel": frequency, "rlnMtfValue": values}
        write_star(tmp_path / f"{name}.star", {"mtf": table})

    def detectors(*names, pixel_A=0.8):
        movies = {"rlnMicrographOriginalPixelSize": pixel_A}
        return {"groups": [{"rlnMtfFileName": f"{name}.star"} | movies for name in names]}

    wrong = (
        detectors("poor", "good"),
        detectors("poor", "poor"),
        detectors("good", "poor", pixel_A=0.3),
    )
    check(detectors("good", "poor"), *wrong)


def test_premultiplied_images(check):
    def groups(*flags):
        return {"groups": [{"rlnCtfDataAreCtfPremultiplied": each} for each in flags]}

    check(groups(1, 0), groups(0, 0), groups(1, 1))


def test_flipped_phases(check):
    check({"flags": ["ctf_phase_flipped"]}, {})


def test_a_ctf_that_is_intact_up_to_its_first_peak(check):
    near_focus = {"defocus_A": (300, 900)}
    check(near_focus | {"flags": ["ctf_intact_first_peak"]}, near_focus)


def test_groups_with_their_own_pixel_size_and_box(check):
    def second(pixel_A):
        return {"groups": [{}, {"rlnImageSize": 40, "rlnImagePixelSize": pixel_A}]}

    check(second(0.8), second(0.85))
