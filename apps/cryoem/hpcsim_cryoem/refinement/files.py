"""A model, in the files that RELION writes for one."""

from pathlib import Path
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cryoem.alignment.sampling import Sampling
from hpcsim_cryoem.formats.mrc import write_map, write_stack
from hpcsim_cryoem.formats.star import write_star
from hpcsim_cryoem.imaging.poses import angles_of
from hpcsim_cryoem.maps.spectra import last_shell_above, shell_power
from hpcsim_cryoem.refinement.control import grid_of, optimiser_of
from hpcsim_cryoem.refinement.model import Model
from hpcsim_cryoem.refinement.run import Run


class RunFiles:
    """Those whose names start with `root`. `last` is for a run's end. Only rank 0 may use it.

    `model` is the run's as it was after an iteration.
    """

    def __init__(
        self, run: Run, model: Model, output: hpcsim.Output, root: str, last: bool = True
    ) -> None:
        self._last = last
        self._run, self._model, self._output, self._root = run, model, output, root

    def path(self, ending: str) -> Path:
        return self._output.path(f"{self._root}_{ending}")

    def name(self, ending: str) -> str:
        """As other files refer to it: from the project's folder, if it lies there."""
        path, project = self.path(ending).absolute(), self._run.settings.project
        return str(path.relative_to(project) if path.is_relative_to(project) else path)

    def write_iteration(self, sampling: Sampling, converged: bool = False) -> None:
        halves = ["half1_", "half2_"] if len(self._model.maps) == 2 else [""]
        for half, label in enumerate(halves):
            self.write_model(label, half, self._model.maps[half])
        self.write_data()
        self.write_control(sampling, [f"{label}model.star" for label in halves], converged)

    def write_data(self) -> None:
        run, model = self._run, self._model
        rot, tilt, psi = angles_of(model.matrices).T
        changes = {
            "rlnGroupNumber": run.particles.scale_group + 1,
            # As in RELION, a particle that no mini-batch has held is in class 0.
            "rlnClassNumber": (model.classes + 1) * (model.significant > 0),
            "rlnAngleRot": rot,
            "rlnAngleTilt": tilt,
            "rlnAnglePsi": psi,
            "rlnOriginXAngst": model.origins_px[:, 0] * run.pixel_A,
            "rlnOriginYAngst": model.origins_px[:, 1] * run.pixel_A,
            "rlnNormCorrection": model.norms,
            "rlnLogLikeliContribution": model.log_likelihood,
            "rlnMaxValueProbDistribution": model.best_probability,
            "rlnNrOfSignificantSamples": model.significant,
        }
        if len(model.maps) == 2:
            changes["rlnRandomSubset"] = run.half + 1
        run.particles.write(self.path("data.star"), changes)

    def write_model(self, label: str, half: int, maps: hpcsim.Array) -> None:
        """The maps, and the model.star that lists them."""
        run, model, classes = self._run, self._model, range(1, len(maps) + 1)
        if run.dimensions == 2:
            write_stack(self.path("classes.mrcs"), maps, run.pixel_A)
            names = [f"{k:06}@{self.name('classes.mrcs')}" for k in classes]
        else:
            endings = [f"{label}class{k:03}.mrc" for k in classes]
            for ending, values in zip(endings, maps):
                write_map(self.path(ending), values, run.pixel_A)
            names = [self.name(ending) for ending in endings]
        reached = [last_shell_above(ratios, 1) for ratios in model.ratios[half]]
        shells = np.arange(run.box // 2 + 1)
        spectrum = {"rlnSpectralIndex": shells, "rlnResolution": shells / run.box / run.pixel_A}
        angstroms = np.append(999, 1 / spectrum["rlnResolution"][1:])
        groups = run.particles.scale_group_names
        power = shell_power(run.context.xp.asarray(maps), run.dimensions)
        priors = run.settings.tau2_fudge * power / (2 * run.box**4)
        noise = [{**spectrum, "rlnSigma2Noise": each / run.box**4} for each in model.noise[half]]
        blocks: dict[str, Any] = {
            "model_general": self._general(half, max(reached)),
            "model_classes": {
                "rlnReferenceImage": names,
                "rlnClassDistribution": model.shares[half],
                "rlnAccuracyRotations": model.accuracy[half, :, 0],
                "rlnAccuracyTranslationsAngst": model.accuracy[half, :, 1] * run.pixel_A,
                "rlnEstimatedResolution": [run.resolution_of(shell) for shell in reached],
            },
            **{
                f"model_class_{k}": {
                    **spectrum,
                    "rlnAngstromResolution": angstroms,
                    "rlnSsnrMap": ratios,
                    "rlnGoldStandardFsc": model.fsc,
                    "rlnReferenceTau2": variances,
                    "rlnReferenceSigma2": variances / np.maximum(ratios, 1e-6),
                }
                for k, ratios, variances in zip(classes, model.ratios[half], priors)
            },
            "model_groups": {
                "rlnGroupNumber": np.arange(1, len(groups) + 1),
                "rlnGroupName": groups,
                "rlnGroupNrParticles": np.bincount(run.particles.scale_group, None, len(groups)),
                "rlnGroupScaleCorrection": model.scales[half],
            },
            **{f"model_optics_group_{number}": each for number, each in enumerate(noise, 1)},
        }
        if self._last:  # RELION 3.1 wants the noise by micrograph, which makes a long file.
            firsts = np.unique(run.particles.scale_group, return_index=True)[1]
            optics = enumerate(run.particles.group[firsts], 1)
            blocks |= {f"model_group_{number}": noise[group] for number, group in optics}
        write_star(self.path(f"{label}model.star"), blocks)

    def _general(self, half: int, shell: int) -> dict[str, Any]:
        run, model = self._run, self._model
        return {
            "rlnReferenceDimensionality": run.dimensions,
            "rlnDataDimensionality": 2,
            "rlnOriginalImageSize": run.box,
            "rlnCurrentResolution": run.resolution_of(shell),
            "rlnCurrentImageSize": 2 * shell,
            "rlnPaddingFactor": float(run.settings.pad),
            "rlnIsHelix": 0,
            "rlnFourierSpaceInterpolator": 1,
            "rlnMinRadiusNnInterpolation": 10,
            "rlnPixelSize": run.pixel_A,
            "rlnNrClasses": run.settings.classes,
            "rlnNrBodies": 1,
            "rlnNrGroups": len(run.particles.scale_group_names),
            "rlnNrOpticsGroups": len(run.particles.optics),
            "rlnTau2FudgeFactor": float(run.settings.tau2_fudge),
            "rlnNormCorrectionAverage": model.norms.mean(),
            "rlnSigmaOffsetsAngst": model.offset_sigma_px[half] * run.pixel_A,
            "rlnOrientationalPriorMode": 0,
            "rlnSigmaPriorRotAngle": 0.0,
            "rlnSigmaPriorTiltAngle": 0.0,
            "rlnSigmaPriorPsiAngle": 0.0,
            "rlnLogLikelihood": model.log_likelihood.sum(),
            "rlnAveragePmax": model.best_probability.mean(),
        }

    def write_control(self, sampling: Sampling, models: list[str], converged: bool) -> None:
        """sampling.star, and the optimiser.star by which RELION's jobs find the other files."""
        write_star(self.path("sampling.star"), {"sampling_general": grid_of(self._run, sampling)})
        folder = self.name("data.star").removesuffix(f"{self._root}_data.star")
        control = {
            "rlnOutputRootName": folder + self._run.settings.prefix,
            **dict(zip(("rlnModelStarFile", "rlnModelStarFile2"), map(self.name, models))),
            "rlnExperimentalDataStarFile": self.name("data.star"),
            "rlnOrientSamplingStarFile": self.name("sampling.star"),
            "rlnDoSplitRandomHalves": int(len(models) == 2),
            "rlnHasConverged": int(converged),
            **optimiser_of(self._run, self._model, sampling),
        }
        write_star(self.path("optimiser.star"), {"optimiser_general": control})
