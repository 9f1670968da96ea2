"""Particle files of RELION 3.0 to 5 are understood, kept whole, or refused with their row."""

import numpy as np
import pytest
from hpcsim_cryoem.formats.particles import read_particles
from hpcsim_cryoem.formats.star import read_star

import hpcsim

OLD = """data_
loop_
_rlnImageName
_rlnMagnification
_rlnDetectorPixelSize
_rlnOriginX
_rlnOriginY
_rlnBeamTiltX
_rlnMicrographName
_rlnAnglePsi
1@a.mrcs 10000 2 1.5 -1 0.3 m2 10
2@a.mrcs 20000 2 1.5 -1 0.3 m1 20
3@a.mrcs 10000 2 -2 0 0.3 m2 30
"""


@pytest.mark.parametrize(
    ("name", "groups", "pixel_A", "box"),
    [
        ("star/relion30_refine3d.star", [5], 1.035, 0),
        ("star/relion30_odd_block_name.star", [8, 9], 1.338, 0),
        ("star/relion31_particles.star", [5], 2.806, 256),
        ("star/relion31_optics_last.star", [5], 2.806, 256),
        ("star/six_optics_groups.star", [48, 29, 5, 7, 26, 24], 1.25, 196),
        ("star/relion4_class2d_data.star", [30], 3.54, 64),
        ("star/relion5_particles.star", [17], 0.89, 448),
        ("cryosparc/refined_particles.cs", [100], 2.95, 180),
        ("cryosparc/imported_particles.cs", [7], 1.31, 320),
    ],
)
def test_other_programs_files_have_their_published_figures(
    formats, tmp_path, name, groups, pixel_A, box
):
    particles = read_particles(formats / name, imaging=False)
    particles.write(tmp_path / "again.star")
    again = read_particles(tmp_path / "again.star", imaging=False)
    assert np.bincount(particles.group).tolist() == groups
    assert (particles.optics[0].pixel_A, particles.optics[0].box) == (
        pytest.approx(pixel_A, rel=1e-5),
        box,
    )
    assert again.optics == particles.optics
    for key in ("group", "ctf", "angles_deg", "origins_A", "half", "classes", "scale_group"):
        np.testing.assert_array_equal(getattr(again, key), getattr(particles, key))


def test_aberrations_are_read(formats):
    (optics,) = read_particles(formats / "star/relion5_particles.star").optics
    assert (optics.voltage_kV, optics.cs_mm, optics.amplitude_contrast) == (100, 1.6, 0.1)
    assert optics.beam_tilt_mrad == (0.043489, 0.014097)
    assert (optics.odd_zernike[2], optics.even_zernike[8]) == (-1.79877045848, -5.07283733403)
    assert optics.magnification == ((1.001833, -7.04404e-04), (-8.23335e-04, 1.000381))


def test_all_that_is_not_changed_is_written_as_it_was_read(edited, tmp_path):
    path = edited("data_optics", "data_general\n_own 01\ndata_optics")
    before = read_star(path)
    changes = {"rlnDefocusU": np.array([1.5, 2.5]), "rlnClassNumber": 3, "rlnRandomSubset": None}
    read_particles(path).take([3, 0]).write(tmp_path / "out.star", changes)
    after = read_star(tmp_path / "out.star")
    for name in ("general", "optics"):
        assert all(after[name].text(key) == before[name].text(key) for key in before[name].columns)
    assert {key: after["particles"].text(key) for key in after["particles"].columns} == {
        "rlnImageName": ["2@b c.mrc:mrcs", "000001@a.mrcs"],
        "rlnOpticsGroup": ["7", "7"],
        "rlnDefocusU": ["1.500000", "2.500000"],
        "rlnDefocusV": ["9004", "9001"],
        "rlnDefocusAngle": ["14", "11"],
        "rlnClassNumber": ["3", "3"],
    }


def test_relion_3_0_gets_optics_groups_and_origins_in_angstroms(project, tmp_path):
    (tmp_path / "old.star").write_text(OLD)
    particles = read_particles(tmp_path / "old.star", tmp_path)
    assert [(each.pixel_A, each.box, each.beam_tilt_mrad) for each in particles.optics] == [
        (2, 9, (0.3, 0)),
        (1, 9, (0.3, 0)),
    ]
    assert particles.group.tolist() == particles.scale_group.tolist() == [0, 1, 0]
    assert particles.scale_group_names == ("m2", "m1")
    assert particles.origins_A.tolist() == [[3, -2], [1.5, -1], [-4, 0]]
    assert particles.angles_deg.tolist() == [[0, 0, 10], [0, 0, 20], [0, 0, 30]]
    assert (particles.ctf, particles.half, particles.classes) == (None, None, None)
    with pytest.raises(hpcsim.InputError, match=r"old.star, row 1: the stack .*a.mrcs is missing"):
        read_particles(tmp_path / "old.star", tmp_path / "elsewhere")


def test_angpix_serves_a_file_with_no_pixel_size_and_overrides_none(edited):
    with pytest.raises(hpcsim.InputError, match=r"1\.50', and --angpix.* is 2"):
        read_particles(edited(), pixel_A=2)
    path = edited("_rlnImagePixelSize", "_other")
    with pytest.raises(hpcsim.InputError, match=r"no pixel size.*--angpix"):
        read_particles(path)
    assert read_particles(path, pixel_A=2).optics[0].pixel_A == 2


def test_a_constant_that_only_the_particles_carry_is_their_groups(edited):
    path = edited("_rlnVoltage", "_other", "_rlnRandomSubset", "_rlnVoltage", " 1\n", " 2\n")
    assert read_particles(path).optics[0].voltage_kV == 2


def test_an_mtf_is_in_the_pixels_of_the_detector(edited, tmp_path):
    labels = "Contrast\n_rlnMtfFileName\n_rlnMicrographOriginalPixelSize\n"
    path = edited("Contrast\n", labels, "2.7 0.1", "2.7 0.1 mtf.star 0.5")
    with pytest.raises(hpcsim.InputError, match=r"row 1 of data_optics: the MTF file .* missing"):
        read_particles(path, tmp_path)
    curve = "data_mtf\nloop_\n_rlnResolutionInversePixel\n_rlnMtfValue\n0 1\n0.5 0.25\n"
    (tmp_path / "mtf.star").write_text(curve)
    np.testing.assert_array_equal(read_particles(path, tmp_path).optics[0].mtf, [[0, 1], [1, 0.25]])


def test_a_file_is_read_once_until_it_changes(edited):
    path = edited()
    assert read_particles(path) is read_particles(path)
    assert read_particles(edited("10003", "120003")).ctf[2].tolist() == [120003, 9003, 13, 0, 0, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("10003", "10003,5", "row 3: rlnDefocusU is '10003,5', which is not a number"),
        ("9004", "nan", "row 4: rlnDefocusV is 'nan', which is not a finite number"),
        ("15 1", "15 3", "row 5: rlnRandomSubset is '3', and must be 1 or 2"),
        ("one.mrc 7", "one.mrc 2", "row 6: rlnOpticsGroup is '2', which data_optics lacks"),
        ("one.mrc 7", "one.mrc 7.5", "row 6: rlnOpticsGroup is '7.5', which is not a whole"),
        ("3@a", "0@a", "row 3: rlnImageName is '0@a.mrcs', and .* from 1"),
        ("0.1\n", "0.1\n7 b 1 9 300 2.7 0.1\n", "row 2 of data_optics: .* as in an earlier row"),
        ("1.50", "0", "row 1 of data_optics: rlnImagePixelSize is '0'"),
        (" 300 ", " 300000 ", "not a voltage in kV"),
        ("2.7 0.1", "2.7 10", "rlnAmplitudeContrast is '10', not from 0 to 1"),
        ("_rlnRandomSubset", "_rlnVoltage", "row 1: rlnVoltage is '1', unlike its optics group's"),
        ("_rlnVoltage", "_other", "no column rlnVoltage in data_optics"),
        ("_rlnDefocusAngle", "_other", "no column rlnDefocusAngle"),
        ("_rlnDefocusV", "_other", "no column rlnDefocusV"),
        ("_rlnImageName", "_other", "no column rlnImageName"),
        ("_rlnRandomSubset", "_rlnOriginXAngst", "no column rlnOriginYAngst"),
        ("_rlnRandomSubset", "_rlnHelicalTubeID", "helical data are not supported"),
        ("_rlnImageName", "_rlnTomoName", "tomography data are not supported"),
        ("_rlnImageSize", "_rlnImageDimensionality", "3-D images are not supported"),
        ("000001@", "data_x\nloop_\n_a\n000001@", "has 6 values for 1 labels"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(edited, old, new, message):
    with pytest.raises(hpcsim.InputError, match=f"particles.star.*{message}"):
        read_particles(edited(old, new))
