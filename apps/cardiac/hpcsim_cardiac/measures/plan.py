"""What a case measures, with the defaults that follow from its size, and the memory for it."""

from collections.abc import Mapping
from dataclasses import dataclass

import hpcsim
from hpcsim_cardiac.measures.beats import LATEST
from hpcsim_cardiac.measures.ecg import electrodes_of
from hpcsim_cardiac.measures.view import most_view_nodes
from hpcsim_cardiac.tissue.problem import Problem
from hpcsim_cardiac.tissue.settings import TissueSettings

SPREAD_NODES = 16
"""So many nodes, all over the tissue, give its dominant frequency."""

# Beyond this, a plain grid by default has nothing that needs all of its nodes on one host.
_MOST_MAPPED = 2**23
_USUAL_BEATS = 8
_MAPS_BESIDE_BEATS = 6


@dataclass(frozen=True)
class Plan:
    all_maps: bool
    beats: int
    electrodes_mm: Mapping[str, tuple[float, ...]]
    electrode_steps: int

    @staticmethod
    def of(settings: TissueSettings, problem: Problem) -> "Plan":
        output, small = settings.output, problem.nodes <= _MOST_MAPPED
        all_maps = output.all_maps
        if all_maps is None:
            all_maps = small or not problem.box or output.opencarp or bool(output.beats)
        if not all_maps and (output.opencarp or output.beats):
            raise hpcsim.InputError("output.opencarp and output.beats need output.all_maps")
        # A multiple of the traces' period keeps the step's cycle, and so its CUDA graph, short.
        ratio = output.electrodes_every_ms / (problem.sample_steps * problem.step_ms)
        period = problem.sample_steps * round(min(ratio, 1e9))
        if ratio < 1:
            period = max(1, round(output.electrodes_every_ms / problem.step_ms))
        beats = output.beats or (_USUAL_BEATS if small and all_maps else 1)
        return Plan(all_maps, beats, electrodes_of(settings), period)

    @property
    def reals_per_node(self) -> int:
        maps = (3 * self.beats + _MAPS_BESIDE_BEATS) * self.all_maps
        return len(LATEST) + 2 * self.beats + maps + len(self.electrodes_mm)

    def other_reals(self, settings: TissueSettings, problem: Problem) -> dict[str, int]:
        probed = sum(map(len, problem.probes.values())) * (1 + len(LATEST)) + SPREAD_NODES
        signals = len(self.electrodes_mm) * (problem.steps // self.electrode_steps + 1)
        gathered = (len(LATEST) + 5 * self.beats + 3 * _MAPS_BESIDE_BEATS) * self.all_maps
        frames = 4 * settings.output.frames * most_view_nodes(problem)
        return {
            "the probes' traces (see output.trace_every_ms)": 3 * probed * problem.samples,
            "the electrograms (see output.electrodes_every_ms)": 3 * signals,
            "the maps (see output.all_maps and output.beats)": gathered * problem.nodes,
            "the animation (see output.frames)": frames,
        }
