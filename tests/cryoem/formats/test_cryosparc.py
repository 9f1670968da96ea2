"""cryoSPARC's files mean the same to us, and to RELION once we have written them."""

import shutil
import subprocess

import mrcfile
import numpy as np
import pytest
from hpcsim_cryoem.formats.particles import read_particles
from hpcsim_cryoem.formats.stacks import Stacks
from hpcsim_cryoem.imaging.poses import matrices_of
from scipy.spatial.transform import Rotation

import hpcsim

COUNT, BOX = 300, 24
POSES = Rotation.random(COUNT, random_state=0)
SHIFTS = np.random.default_rng(0).uniform(-2, 2, (COUNT, 2))
BLOB = {
    "uid": np.arange(COUNT, dtype=np.uint64) * 7,
    "blob/path": np.bytes_(">J1/a.mrc"),
    "blob/idx": np.arange(COUNT, dtype=np.uint32),
    "blob/shape": np.full((COUNT, 2), BOX, np.uint32),
    "blob/psize_A": 4.0,
}
CTF = {
    "ctf/exp_group_id": 23,
    "ctf/accel_kv": 300.0,
    "ctf/cs_mm": 2.7,
    "ctf/amp_contrast": 0.5,
    "ctf/df1_A": 110.0,
    "ctf/df2_A": 100.0,
    "ctf/df_angle_rad": np.pi / 4,
}
ALIGNED = {
    "alignments3D/pose": POSES.as_rotvec(),
    "alignments3D/shift": 2 * SHIFTS,
    "alignments3D/psize_A": 2.0,
    "alignments3D/split": np.arange(COUNT) % 2,
}


def save(path, fields, rows=slice(None)):
    arrays = {key: np.asarray(each) for key, each in fields.items()}
    records = np.zeros(COUNT, [(key, each.dtype, each.shape[1:]) for key, each in arrays.items()])
    for key, each in arrays.items():
        records[key] = each
    with path.open("wb") as file:
        np.save(file, records[rows])
    return path


def test_a_real_refinement_is_converted_as_cryodrgn_and_pyem_do(formats):
    records = np.load(path := formats / "cryosparc/refined_particles.cs")
    particles = read_particles(path)
    theirs = Rotation.from_rotvec(records["alignments3D/pose"]).as_matrix().transpose(0, 2, 1)
    np.testing.assert_allclose(matrices_of(particles.angles_deg), theirs, atol=1e-6)
    np.testing.assert_allclose(particles.origins_A, records["alignments3D/shift"] * 2.95, atol=1e-4)
    assert particles.ctf[1] == pytest.approx([45591.37, 45309.79, -78.1311, 0, 0, 1])
    assert (particles.half == records["alignments3D/split"] + 1).all()
    assert (particles.images.number == records["blob/idx"] + 1).all()
    assert particles.sign == 1


@pytest.mark.parametrize("sign", [-1, 1])
def test_protein_is_white_to_us_and_to_relion(tmp_path, sign):
    centre = np.array([4, -2, 1])
    x, y = (POSES.inv().apply(centre)[:, :2] - SHIFTS).T[..., None, None]
    along = np.arange(BOX) - BOX // 2
    white = np.exp(-((along - x) ** 2 + (along[:, None] - y) ** 2) / 4).astype(np.float32)
    (tmp_path / "J1").mkdir()
    mrcfile.write(tmp_path / "J1/a.mrc", -sign * white)
    particles = read_particles(save(tmp_path / "a.cs", BLOB | CTF | ALIGNED | {"blob/sign": sign}))
    Stacks(particles, tmp_path).read(np.arange(COUNT), images := np.empty_like(white))
    np.testing.assert_array_equal(images, white)
    if not shutil.which("relion_reconstruct"):
        pytest.skip("RELION is not installed")
    particles.write(tmp_path / "a.star")
    line = ["relion_reconstruct", "--i", "a.star", "--o", "map.mrc", "--ctf"]
    subprocess.run(line, cwd=tmp_path, check=True, capture_output=True)
    volume = mrcfile.read(tmp_path / "map.mrc")
    assert volume[tuple(centre[::-1] + BOX // 2)] == abs(volume).max() > 0.3


def test_a_passthrough_file_is_joined_by_uid(tmp_path):
    path = save(tmp_path / "J2_003_particles.cs", {"uid": BLOB["uid"]} | ALIGNED, slice(5, 9))
    save(tmp_path / "J2_passthrough_particles_class_0.cs", BLOB, slice(5))
    with pytest.raises(hpcsim.InputError, match=r"no field blob/path.*passthrough"):
        read_particles(path)
    save(tmp_path / "J2_passthrough_particles_class_1.cs", BLOB | CTF, slice(None, 4, -1))
    particles = read_particles(path)
    assert particles.images.number.tolist() == [6, 7, 8, 9]
    assert particles.ctf[0] == pytest.approx([110, 100, 45, 0, 0, 1])
    np.testing.assert_allclose(particles.origins_A, 4 * SHIFTS[5:9], atol=1e-6)


def test_a_files_own_classes_come_before_those_passed_through(tmp_path):
    flat = {"alignments2D/pose": np.pi / 2, "alignments2D/class": 4}
    save(tmp_path / "J3_passthrough_particles.cs", BLOB | ALIGNED)
    particles = read_particles(save(tmp_path / "J3_particles.cs", {"uid": BLOB["uid"]} | flat))
    assert (particles.classes[0], particles.angles_deg[0].tolist()) == (5, [0, 0, 90])


@pytest.mark.parametrize("together", [False, True])
def test_of_several_classes_the_likeliest_gives_the_pose(tmp_path, together):
    best = np.arange(COUNT) % 3 == 0
    parts = {"class_posterior": [1.0 - best, 1.0 * best], "shift": [SHIFTS, -SHIFTS]}
    fields = {f"alignments_class_{k}/{key}": parts[key][k] for key in parts for k in (0, 1)}
    if together:
        fields = {f"alignments3D_multi/{key}": np.stack(parts[key], 1) for key in parts}
    particles = read_particles(save(tmp_path / "a.cs", BLOB | fields))
    assert (particles.classes == 1 + best).all()
    np.testing.assert_allclose(particles.origins_A.T, SHIFTS.T * (4 - 8 * best), atol=1e-6)


def test_exposure_groups_keep_their_beam_tilt_and_name_what_is_left_out(tmp_path):
    group = np.arange(COUNT) % 2
    tilts = {"ctf/exp_group_id": group, "ctf/tilt_A": np.outer(group, [27000, -13500.0])}
    particles = read_particles(save(tmp_path / "a.cs", BLOB | CTF | tilts | {"ctf/tetra_A": 1}))
    assert (particles.group == group).all()
    assert [each.beam_tilt_mrad for each in particles.optics] == [(0, 0), (1, -0.5)]
    assert particles.left_out == ("ctf/tetra_A",)


@pytest.mark.parametrize("trefoil", [0.0, 300.0])
def test_a_job_warns_of_the_aberrations_that_it_leaves_out(tmp_path, capsys, trefoil):
    (tmp_path / "J1").mkdir()
    shape = COUNT, *np.ravel(BLOB["blob/shape"])[:2]
    mrcfile.write(tmp_path / "J1/a.mrc", np.random.default_rng(0).random(shape, "f"))
    poses = {"alignments3D/pose": np.ones((COUNT, 3)), "ctf/trefoil_A": trefoil}
    case = {"particles": save(tmp_path / "a.cs", BLOB | CTF | poses), "project": tmp_path}
    summary = hpcsim.run({"job": "cryoem.reconstruct", **case}, output=tmp_path / "out")
    for text in (capsys.readouterr().err, str(summary.get("warnings"))):
        assert ("ctf/trefoil_A" in text) == bool(trefoil)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"note": np.array(None)}, "plain NumPy data"),
        ({"filament/filament_uid": 1}, "helical"),
        ({"blob/sign": np.resize([1, 1, -1], COUNT)}, "row 3: blob/sign differs"),
        ({"ctf/df1_A": np.resize([1, np.nan], COUNT)}, "row 2: rlnDefocusU is 'nan'"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_is_unpickled(tmp_path, fields, message):
    with pytest.raises(hpcsim.InputError, match=message):
        read_particles(save(tmp_path / "a.cs", BLOB | CTF | fields))
