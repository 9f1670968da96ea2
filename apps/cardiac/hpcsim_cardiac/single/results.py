"""The tables, the picture and the summary of `cardiac.cell`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import hpcsim
from hpcsim_cardiac.single.beat import APD90, EXCITED, MEASURES
from hpcsim_cardiac.single.protocol import Protocol

TRACES, BEATS, POPULATION, PICTURE = "traces.csv", "beats.csv", "population.csv", "cell.png"
S1S2, DYNAMIC = "restitution_s1s2.csv", "restitution_dynamic.csv"


def write_results(
    protocol: Protocol, arrays: Mapping[str, Any], output: hpcsim.Output
) -> dict[str, Any]:
    """On rank 0."""
    measures, beats = arrays["measures"], arrays["beats"].astype(int)
    samples = protocol.samples if protocol.beats == 1 else protocol.cycle // protocol.every + 1
    time_ms = (np.arange(samples) * protocol.every * protocol.step_ms).round(9)
    traces = arrays["traces"][:samples]
    names = [f"V_{each}_mV" for each in range(protocol.traced)] if protocol.varying else ["V_mV"]
    output.write_table(TRACES, {"time_ms": time_ms, **dict(zip(names, traces.T))})
    history = _columns(arrays["history"][: beats[0], :, 0].T)
    output.write_table(BEATS, {"beat": np.arange(beats[0]) + 1, **history})

    columns = _columns(measures)
    columns["alternans_ms"] = np.abs(measures[APD90] - arrays["previous_measures"][APD90])
    for name, steps, file, interval in (
        ("s1s2", protocol.s2, S1S2, "s2_ms"),
        ("dynamic", protocol.cycles, DYNAMIC, "cycle_ms"),
    ):
        if steps:
            table = {"member": np.repeat(np.arange(protocol.members), len(steps))}
            table[interval] = np.tile(np.multiply(steps, protocol.step_ms).round(9), len(beats))
            points = (each.T.ravel() for each in arrays[name])
            table |= zip(("diastole_ms", "apd90_ms", "previous_apd90_ms"), points)
            output.write_table(file, table)
            columns[f"{name}_slope"] = _steepest(*arrays[name][:2])
    _draw(protocol, arrays, time_ms, traces, output)

    failed, excited = np.isnan(measures[0]), measures[EXCITED] == 1
    summary: dict[str, Any] = {name: _median(each) for name, each in columns.items()}
    counts = {"excited": excited} | (
        {"steady": arrays["steady"] == 1} if protocol.tolerance else {}
    )
    if protocol.varying:
        table = {"member": np.arange(protocol.members)}
        table |= zip((f"scale_{name}" for name in protocol.varying), protocol.factors)
        counts["failed"] = failed
        flags = {name: each.astype(int) for name, each in counts.items()}
        output.write_table(POPULATION, table | columns | flags | {"beats": beats})
        summary |= {"members": protocol.members} | {k: int(v.sum()) for k, v in counts.items()}
    else:
        summary |= {name: bool(each[0]) for name, each in counts.items()}
    return summary | {"beats": int(beats.max()), "step_ms": protocol.step_ms}


def _columns(measures: Any) -> dict[str, Any]:
    return dict(zip(MEASURES, measures)) | {"excited": (measures[EXCITED] == 1).astype(int)}


def _median(values: Any) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if known.size else None


def _steepest(diastole: Any, apd: Any) -> Any:
    """Of (points, members): the largest slope between two neighbours along the diastolic axis."""
    order = np.argsort(diastole, axis=0)
    run, rise = (np.diff(np.take_along_axis(each, order, 0), axis=0) for each in (diastole, apd))
    return np.fmax.reduce(rise / np.where(run > 0, run, np.nan), axis=0, initial=np.nan)


def _draw(
    protocol: Protocol, arrays: Mapping[str, Any], time_ms: Any, traces: Any, output: hpcsim.Output
) -> None:
    """Of the members that have traces, but for the histogram."""
    apd90 = arrays["measures"][APD90]
    shown = True, protocol.beats > 1, bool(protocol.s2 or protocol.cycles), bool(protocol.varying)
    with output.figure(PICTURE, inches=(8, 1 + 2.6 * sum(shown))) as figure:
        panels = iter(figure.subplots(sum(shown), squeeze=False)[:, 0])
        axes = next(panels)
        # A member that breaks down would squash the others.
        axes.plot(time_ms, np.where(np.abs(traces) < 1000, traces, np.nan), lw=1)
        axes.set(title=protocol.cell.title[:80], xlabel="time (ms)", ylabel="potential (mV)")
        axes.margins(x=0)
        if shown[1]:
            history = arrays["history"][: int(arrays["beats"][0]), APD90, 0]
            axes = next(panels)
            axes.plot(np.arange(len(history)) + 1, history, ".")
            axes.set(xlabel="beat", ylabel="APD90 (ms)")
        if shown[2]:
            axes = next(panels)
            for name, label, style in (("s1s2", "S1-S2", "C0o-"), ("dynamic", "dynamic", "C1s-")):
                if (points := arrays[name][:2, :, : protocol.traced]).size:
                    along = np.take_along_axis(points, np.argsort(points[:1], axis=1), axis=1)
                    axes.plot(*along, style, ms=3, lw=0.7)[0].set_label(label)
            axes.set(xlabel="diastolic interval (ms)", ylabel="APD90 (ms)")
            axes.legend(frameon=False)
        if shown[3]:
            axes = next(panels)
            axes.hist(apd90[np.isfinite(apd90)].astype(float), 40)
            axes.set(xlabel="APD90 (ms)", ylabel="members")
