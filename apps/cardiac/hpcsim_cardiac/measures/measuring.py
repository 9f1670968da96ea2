"""Take a run's measures as it goes, and turn them into its files and results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.measures import rhythm
from hpcsim_cardiac.measures.beats import Beats, Levels, Survey
from hpcsim_cardiac.measures.ecg import Electrodes, lead_fields, twelve_leads
from hpcsim_cardiac.measures.export import (
    BATH_SERIES,
    EXTRACELLULAR,
    OPENCARP_FILES,
    SERIES,
    export,
)
from hpcsim_cardiac.measures.maps import VELOCITY, maps_of
from hpcsim_cardiac.measures.plan import SPREAD_NODES, Plan
from hpcsim_cardiac.measures.probes import Probes, Readings
from hpcsim_cardiac.measures.report import Film, Signals, write_report
from hpcsim_cardiac.measures.view import Frames, sampled, section, view_of
from hpcsim_cardiac.tissue.domain import Domain
from hpcsim_cardiac.tissue.problem import Problem
from hpcsim_cardiac.tissue.settings import TissueSettings

MAP, TRACES, REPORT = "activation.vtkhdf", "traces.csv", "report.html"
ELECTROGRAMS, ECG, SINGULARITIES = "electrograms.csv", "ecg.csv", "singularities.csv"


def measured_files(settings: TissueSettings) -> list[str]:
    usual = [MAP, TRACES, REPORT, SERIES, ELECTROGRAMS, ECG, SINGULARITIES]
    usual += [BATH_SERIES, EXTRACELLULAR] * (settings.tissue.equations != "monodomain")
    return usual + OPENCARP_FILES * settings.output.opencarp


@dataclass(frozen=True)
class Run:
    """What is measured. `substrate` is rank 0's."""

    settings: TissueSettings
    problem: Problem
    substrate: Any
    domain: Domain
    clock: hpcsim.Counter
    threshold_mV: float
    levels: Sequence[Levels]


class Measures:
    """Collective throughout."""

    def __init__(self, run: Run, V: hpcsim.Field, states: hpcsim.Field) -> None:
        settings, problem, once = run.settings, run.problem, V.context.once
        self._run, self.plan = run, Plan.of(settings, problem)
        self.beats = Beats(V, run.threshold_mV, self.plan.beats)
        spread = sampled(problem, once(_spread, problem, run.substrate))
        self._probes = Probes(problem, V, states, self.beats, spread, run.clock)
        self._electrodes, self.frames = None, None
        if places := list(self.plan.electrodes_mm.values()):
            leads = lead_fields(settings, problem, run.substrate, run.domain, places)
            self._electrodes = Electrodes(V, leads, problem, run.clock, self.plan.electrode_steps)
        self._view: Any = None
        if settings.output.frames or settings.output.report:
            ids = once(self._choose_view)
        if settings.output.frames:
            self.frames = Frames(V, sampled(problem, ids), problem, settings.output.frames)

    def _choose_view(self) -> Any:
        self._view = view_of(self._run.problem, self._run.substrate)
        return self._view.ids

    @property
    def period(self) -> int:
        """`sample` has work only at multiples of so many steps."""
        electrodes = self.plan.electrode_steps if self._electrodes else 0
        return math.gcd(self._run.problem.sample_steps, electrodes)

    def sample(self) -> None:
        """After each step. This can be recorded."""
        self._probes.sample()
        if self._electrodes:
            self._electrodes.sample()

    def results(self, output: hpcsim.Output, scratch: hpcsim.Field) -> dict[str, Any]:
        run, problem, steps = self._run, self._run.problem, self._run.clock.value
        survey = self.beats.survey(scratch)
        maps = self._write_maps(output, scratch)
        readings = self._probes.read(steps)
        potentials = self._electrodes and self._electrodes.read()
        frames = self.frames and self.frames.read(steps)
        if readings is None:
            return {}
        traces = {f"V_{name}_mV": trace for name, trace in readings.traces_mV.items()}
        output.write_table(TRACES, {"time_ms": readings.times_ms, **traces})
        signals = self._write_signals(output, potentials) if self._electrodes else None
        film = self._write_singularities(output, *frames) if frames else None
        speeds = maps.get(VELOCITY, np.empty(0))
        speeds = speeds[np.isfinite(speeds)]
        results = {
            "activation_ms": {k: next(iter(ms), None) for k, ms in readings.activations_ms.items()},
            "activations_ms": readings.activations_ms,
            "repolarisations_ms": readings.repolarisations_ms,
            "apds_ms": readings.apds_ms,
            "activation_threshold_mV": run.threshold_mV,
            "repolarisation_thresholds_mV": [each.repolarised_mV for each in run.levels],
            "activated_fraction": survey.activated / problem.live_nodes,
            "last_activation_ms": survey.last_first_ms if survey.activated else None,
            "apd_ms": survey.apd_ms,
            VELOCITY: float(np.median(speeds)) if speeds.size else None,
            **self._rhythm(survey, readings),
            "phase_singularities": film.counts[-1] if film and film.counts else None,
            "end_ms": round(steps * problem.step_ms, 9),
            "stopped_quiet": steps < problem.steps,
            "final_states": readings.final_states,
        }
        if problem.trains and not survey.activated:
            results["warning"] = "no node was activated: is the stimulus too weak or too small?"
        if run.settings.output.opencarp:
            export(output, maps, problem, run.substrate, steps)
        if run.settings.output.report:
            shown = {k: v[self._view.ids] for k, v in maps.items()} if self.plan.all_maps else maps
            facts = {"nodes": problem.nodes, "step_ms": problem.step_ms, **results}
            write_report(output.path(REPORT), facts, self._view, shown, readings, signals, film)
        return results

    def _write_maps(self, output: hpcsim.Output, first: hpcsim.Field) -> dict[str, Any]:
        """Gives rank 0 the maps: at all nodes, or without `all_maps` at those of the view."""
        problem, domain, context = self._run.problem, self._run.domain, first.context
        fields, maps = {"activation_ms": first}, {}
        if self.plan.all_maps:
            gathered = self.beats.latest.gather(), self.beats.kept.gather()

            def names() -> list[str]:
                maps.update(maps_of(*gathered, problem, self._run.substrate))
                return [name for name in maps if name not in fields]

            for name in context.once(names):
                whole = maps[name].reshape(first.shape) if maps else None
                fields[name] = domain.layout.scatter(whole)
        elif self._run.settings.output.report:
            times = first.gather(section(problem.box) if problem.box else ())
            if times is not None:
                maps["activation_ms"] = times.ravel() if problem.box else times[self._view.ids]
        output.write_fields(MAP, fields, cells=domain.cells)
        return maps

    def _write_signals(self, output: hpcsim.Output, potentials: Any) -> Signals:
        interval = self.plan.electrode_steps * self._run.problem.step_ms
        times = (np.arange(potentials.shape[1]) * interval).round(9)
        unipolar = dict(zip(self.plan.electrodes_mm, potentials))
        leads = twelve_leads(unipolar) if self._run.settings.output.ecg is not False else {}
        for name, prefix, table in ((ELECTROGRAMS, "phi_", unipolar), (ECG, "", leads)):
            if columns := {f"{prefix}{key}_mV": each for key, each in table.items()}:
                output.write_table(name, {"time_ms": times, **columns})
        return Signals(times, unipolar, leads)

    def _write_singularities(
        self, output: hpcsim.Output, steps: Any, now: Any, before: Any
    ) -> Film:
        problem, level = self._run.problem, max(each.rearm_mV for each in self._run.levels)
        times = (steps * problem.step_ms).round(9)
        found = [rhythm.singularities(self._view, *pair, level) for pair in zip(now, before)]
        counts = [len(turns) for _, turns in found]
        if any(counts):
            places, turns = (np.concatenate(each) for each in zip(*found))
            columns = {f"{axis}_mm": each.round(6) for axis, each in zip("xyz", places.T)}
            table = {"time_ms": np.repeat(times, counts), **columns, "turn": turns}
            output.write_table(SINGULARITIES, table)
        span = min(c.rest_mV for c in problem.cells), max(c.peak_mV for c in problem.cells)
        return Film(times, now, span, counts if len(self._view.faces) else [])

    def _rhythm(self, survey: Survey, readings: Readings) -> dict[str, Any]:
        problem, steps = self._run.problem, self._run.clock.value
        pulse_ms = rhythm.last_pulse(problem.trains, steps) * problem.step_ms
        sustained = rhythm.is_sustained(survey, pulse_ms, steps * problem.step_ms)
        interval, frequency = problem.sample_steps * problem.step_ms, None
        if survey.cycle_ms:
            # An arrhythmia's own frequency is not that of the pacing which set it off.
            first = int(pulse_ms / interval) if sustained else 0
            frequency = rhythm.dominant_frequency_Hz(readings.spread_mV[:, first:], interval)
        return {
            "beats": survey.beats,
            "last_activity_ms": survey.last_ms if survey.activated else None,
            "sustained": sustained,
            "cycle_length_ms": survey.cycle_ms,
            "dominant_frequency_Hz": frequency,
        }


def _spread(problem: Problem, substrate: Any) -> Any:
    """By the golden ratio, which falls in step with no grid's rows."""
    places = (np.arange(1, SPREAD_NODES + 1) * 0.6180339887498949 % 1 * problem.live_nodes).astype(
        int
    )
    return np.flatnonzero(substrate.live)[places] if substrate else places
