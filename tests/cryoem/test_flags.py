"""Commands pasted from RELION's GUI give the settings that they mean, or a named refusal."""

import json
import os
import shlex
from pathlib import Path

import pytest
from hpcsim_cryoem.jobs import class2d
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.settings import AbInitio, Class2D, Class3D, ParticleInput, Refine

import hpcsim
from hpcsim.cli.flags import pair_up, read_flags
from hpcsim.jobs.schema import settings_of, validate

DISC = "--dont_combine_weights_via_disc --pool 3"
# As the GUI of RELION 5 writes them when only the inputs have been filled in.
DEFAULTS = {
    Class2D: f"""--o Class2D/job001/run --grad --class_inactivity_threshold 0.1 --grad_write_iter 10
        --iter 200 --i p.star {DISC} --pad 2 --ctf --tau2_fudge 2 --particle_diameter 200 --K 50
        --flatten_solvent --zero_mask --center_classes --oversampling 1 --psi_step 12
        --offset_range 5 --offset_step 2 --norm --scale --j 1""",
    AbInitio: f"""--o InitialModel/job001/run --iter 200 --grad --denovo_3dref --i p.star --ctf
        --K 1 --sym C1 --flatten_solvent --zero_mask {DISC} --pad 1 --particle_diameter 200
        --oversampling 1 --healpix_order 1 --offset_range 6 --offset_step 2 --auto_sampling
        --tau2_fudge 4 --j 1""",
    Class3D: f"""--o Class3D/job001/run --i p.star --ref r.mrc --firstiter_cc --trust_ref_size
        --ini_high 60 {DISC} --pad 2 --ctf --iter 25 --tau2_fudge 4 --particle_diameter 200 --K 1
        --flatten_solvent --zero_mask --oversampling 1 --healpix_order 2 --offset_range 5
        --offset_step 2 --sym C1 --norm --scale --j 1""",
    Refine: f"""--o Refine3D/job001/run --auto_refine --split_random_halves --i p.star --ref r.mrc
        --firstiter_cc --trust_ref_size --ini_high 60 {DISC} --pad 2 --ctf --particle_diameter 200
        --flatten_solvent --zero_mask --oversampling 1 --healpix_order 2
        --auto_local_healpix_order 4 --offset_range 5 --offset_step 2 --sym C1
        --low_resol_join_halves 40 --norm --scale --j 1""",
}


def read(kind, line, output=None, **options):
    """The settings, and the command as the job leaves it."""
    job = relion_job(kind, None, None, **options)
    command = hpcsim.Command(pair_up(shlex.split(line)), output, 0)
    with job.command(command):
        return validate(kind, dict(read_flags(kind, command.flags))), command


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", DEFAULTS)
def test_the_defaults_are_the_guis(kind):
    bare = "--i p.star" + " --ref r.mrc" * ("reference" in kind.model_fields)
    pasted, command = read(kind, DEFAULTS[kind])
    assert pasted.model_dump_json() == read(kind, bare)[0].model_dump_json()
    assert command.output.endswith("/job001")
    assert all(text.split("Default:")[0].strip() for _, text in settings_of(kind))


@pytest.mark.parametrize(
    ("kind", "more", "expected"),
    [
        (Class2D, '--gpu "" --preread_images --no_parallel_disc_io', {"iterations": 25}),
        (Class2D, "--iterations 7 --allow_coarser_sampling", {"iterations": 7}),
        (Class2D, "--strict_highres_exp 8 --skip_align", {"strict_highres_exp_A": 8}),
        (Class2D, "--maxsig -1 --random_seed -1", {"max_significant": 128, "seed": 0}),
        (Class3D, "--maxsig -1", {"max_significant": 2000}),
        (Class2D, "--no_norm --zero_mask false", {"norm": False, "zero_mask": False}),
        (Class3D, "--gpu 0:1 --fast_subsets --sigma_ang 1.66667", {"sigma_angle_deg": 1.66667}),
        (Class3D, "--ctf_corrected_ref --skip_gridding --iter 3 --K 4", {"classes": 4}),
        (Class3D, "--ini_high -1 --sym d2", {"initial_low_pass_A": 0, "symmetry": "d2"}),
        (Refine, "--auto_ignore_angles --auto_resol_angles --cpu", {"iterations": 100}),
        (Refine, "--auto_iter_max 9 --solvent_correct_fsc", {"iterations": 9}),
        (Refine, "--o a/001 --scratch_dir '/a b'", {"prefix": "001", "scratch_dir": Path("/a b")}),
    ],
)
def test_the_guis_other_choices_are_taken(kind, more, expected):
    settings, _ = read(kind, f"{DEFAULTS[kind]} {more}")
    assert {key: getattr(settings, key) for key in expected} == expected


def test_the_three_phases_of_relion_3s_initial_model_add_up_to_the_mini_batches():
    settings, _ = read(
        AbInitio,
        """--sgd_ini_iter 25 --sgd_inbetween_iter 100 --sgd_fin_iter 25 --sgd_write_iter 10
        --sgd_ini_resol 35 --sgd_fin_resol 15 --sgd_ini_subset 100 --sgd_fin_subset 500 --sgd
        --denovo_3dref --i p.star --skip_gridding""",
    )
    assert settings.iterations == 150


def test_the_run_says_what_it_does_otherwise_than_asked():
    line = DEFAULTS[Class2D].replace("--zero_mask", "--gpu 1 --pipeline_control job/")
    remarks = "\n".join(read(Class2D, line)[1].remarks)
    for words in ("mini-batches", "--pool", "CUDA_VISIBLE_DEVICES", "--zero_mask is off"):
        assert words in remarks
    assert "--ctf" not in remarks


@pytest.mark.parametrize(
    ("kind", "flag", "key"),
    [
        (Class2D, "--center_classes", "center_classes"),
        (Class2D, "--ctf", "ctf"),
        (AbInitio, "--flatten_solvent", "flatten_solvent"),
        (Class3D, "--zero_mask", "zero_mask"),
        (Refine, "--ini_high 60", "initial_low_pass_A"),
    ],
)
def test_what_the_gui_leaves_out_is_off(kind, flag, key):
    default, without = read(kind, DEFAULTS[kind])[0], DEFAULTS[kind].replace(flag, "")
    assert getattr(default, key) and read(kind, without)[0] == default
    pasted = f"{without} --pipeline_control job/"
    assert read(kind, pasted)[0] == default.model_copy(update={key: 0})
    assert read(kind, f"{pasted} {flag}")[0] == default
    assert read(kind, f"{pasted} --{key} {json.dumps(getattr(default, key))}")[0] == default


@pytest.mark.parametrize(
    ("kind", "more", "message"),
    [
        (Refine, "--blush", "--blush is not supported: hpcsim lacks Blush"),
        (Refine, "--helix --helical_outer_diameter 200", "--helix .* helical"),
        (Class2D, "--helical_outer_diameter 200 --bimodal_psi", "--helical_outer_diameter"),
        (Refine, "--ios set.star", "--ios .* tomography"),
        (Class3D, "--tomograms t.star", "--tomograms .* tomography"),
        (Refine, "--multibody_masks b.star", "multi-body"),
        (Class3D, "--relax_sym C2", "--relax_sym"),
        (Refine, "--solvent_mask2 m.mrc", "--solvent_mask2"),
        (AbInitio, "--sigma_tilt 5", "--sigma_tilt"),
        (Refine, "--continue run_it005_optimiser.star", "--continue .* with --restart"),
        (Class3D, "--auto_refine", "belongs to the job refine"),
        (Class3D, "--grad", "mini-batches"),
        (Refine, "--K 3", r"classes \(--K\): refine makes one map"),
        (Refine, "--pad 3", "pad must be less than or equal to 2"),
        (Class2D, "--particle_diamter 100", r"did you mean particle_diameter_A"),
        (Class2D, "--o ''", "--o is empty"),
        (Class2D, "--prefix a/b --o c/", "no folder"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(kind, more, message):
    with pytest.raises(hpcsim.InputError, match=message):
        read(kind, f"{DEFAULTS[kind]} {more}")


@pytest.mark.parametrize(
    ("kind", "given", "output", "prefix"),
    [
        (Class2D, "'a b/c/it'", "a b/c", "it"),
        (Class2D, "a/b/", "a/b/", "run"),
        (Class2D, "mine", ".", "mine"),
        (Class2D, "/mine", "/", "mine"),
        (ParticleInput, "a/b", "a/b", None),
    ],
)
def test_o_is_a_folder_and_a_name(kind, given, output, prefix):
    settings, command = read(kind, f"--i 001.star --o {given}")
    assert (command.output, getattr(settings, "prefix", None)) == (output, prefix)
    assert settings.particles == Path.cwd() / "001.star"
    with pytest.raises(hpcsim.InputError, match="choose one"):
        read(kind, f"--i p.star --o {given}", output="elsewhere")


APP = """
import os
from pathlib import Path
import numpy as np
import hpcsim
from hpcsim_cryoem.jobs import class2d
from hpcsim_cryoem.jobs.flags import relion_job
from hpcsim_cryoem.jobs.settings import Refine

def setup(settings, context):
    def iterate(number):
        if os.environ.get("ABORT_AT") == str(number):
            Path("Refine3D/job001/RELION_JOB_ABORT_NOW").touch()
        return ""

    def record(output, number):
        if context.rank == 0:
            output.path(f"{settings.prefix}_it{number:03}_data.star").touch()

    return hpcsim.Simulation.iterative({"a": np.zeros(1)}, iterate, lambda _: {}, record=record)

job = relion_job(Refine, lambda settings: hpcsim.Estimate(steps=settings.iterations), setup)
app = hpcsim.App("The flags of refine, round a job that only counts.", {"refine": "counting:job"})
"""

STAR = """
data_optics
loop_
_rlnOpticsGroup
_rlnImagePixelSize
_rlnImageSize
1 2.0 8

data_particles
loop_
_rlnImageName
_rlnOpticsGroup
1@{stack} 1
"""


@pytest.fixture
def pasted(command, tmp_path):
    """Run the GUI's command, in a job's folder as the GUI leaves it. Gives the markers too."""
    files = {
        "site/counting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: counting\n",
        "site/counting-1.0.dist-info/entry_points.txt": "[hpcsim.apps]\ncounting = counting:app\n",
        "site/counting.py": APP,
        "p.star": STAR.format(stack="p.mrcs"),
        **{f"Refine3D/job001/{name}": "the GUI's" for name in ("note.txt", "job.star", "run.out")},
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    paths = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))

    def run(more="", ranks=None, **variables):
        line = f'{DEFAULTS[Refine]} --gpu "" --iter 3 --pipeline_control Refine3D/job001/ {more}'
        environment = {"PYTHONPATH": paths, **variables}
        done = command("counting", "refine", *shlex.split(line), ranks=ranks, env=environment)
        markers = tmp_path.glob("Refine3D/job001/RELION_JOB_EXIT_*")
        return done, [each.name.rpartition("_")[2] for each in markers]

    return run


def test_the_pipeline_can_abort_a_run_and_learns_how_each_ends(pasted, tmp_path):
    done, markers = pasted("--blush")
    assert (done.returncode, markers) == (2, ["FAILURE"])
    done, markers = pasted(ranks=2, ABORT_AT="2")
    assert (done.returncode, markers) == (75, ["ABORTED"]), done.stderr
    done, markers = pasted("--restart --iter 4 --memory_GB 1 --scratch_dir site --project site")
    assert (done.returncode, markers) == (0, ["SUCCESS"]), done.stderr
    folder = tmp_path / "Refine3D/job001"
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["restarted_at"], summary["step"]) == (2, 4)
    assert (folder / "run_it004_data.star").exists()
    assert (folder / "note.txt").read_text() == "the GUI's"


def test_neither_relions_iterations_nor_a_stack_in_use_is_replaced(pasted, tmp_path):
    assert pasted()[0].returncode == 0
    (tmp_path / "p.star").write_text(STAR.format(stack="Refine3D/job001/run_it001_data.star"))
    assert "run_it001_data.star is an input of this run" in pasted("--overwrite")[0].stderr
    (tmp_path / "Refine3D/job001/old_it025_data.star").touch()
    (tmp_path / "p.star").write_text(STAR.format(stack="p.mrcs"))
    done, _ = pasted("--overwrite --o Refine3D/job001/old")
    assert "old_it025_data.star was not written by hpcsim" in done.stderr


def test_help_shows_both_names(pasted):
    text = pasted("--help")[0].stdout
    for words in ("--particle_diameter_A, --particle_diameter", "--particles, --i", "--o FOLDER"):
        assert words in text


def test_help_lists_each_of_relions_other_flags_once():
    words = class2d.job.flags_help["RELION's other flags"].rstrip(".").split(", ")
    assert len(words) == len(set(words))
