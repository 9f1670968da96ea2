"""The bidomain beside the monodomain: `python bidomain.py DEVICE STUDY...`.

| Study | Gives |
| --- | --- |
| slab, bath, heart, mesh | The cost of 2 M nodes while a wave travels, and the potential's error |
| refinement | The iterations as the spacing is halved twice: on a grid, then on tetrahedra |

The error is against a run that solves at every step to 1e-4. It is the root mean square over the
nodes, as a share of that run's, in the worst frame.
"""

import argparse
import tempfile
from pathlib import Path

import h5py
import numpy as np
from hpcsim_cardiac.geometry.ventricles import EARLY_SITES

import hpcsim

TIGHT = {"tolerance": 1e-4, "coupling_tolerance_mV": 0}


def slab(size_mm, spacing_mm, end_ms, **geometry):
    """With Niederer's conductivities and stimulus."""
    corner = [[0] * len(size_mm), [1.5] * len(size_mm)]
    return {
        "job": "cardiac.tissue",
        "geometry": {"size_mm": size_mm, "spacing_mm": spacing_mm, **geometry},
        "tissue": {
            "equations": "bidomain",
            "intracellular_S_per_m": {"fibre": 0.17, "sheet": 0.019},
            "extracellular_S_per_m": {"fibre": 0.62, "sheet": 0.24},
        },
        "stimulus": {"s": {"box_mm": corner, "duration_ms": 2, "current_uA_per_cm3": 50000}},
        "time": {"end_ms": end_ms, "step_ms": 0.01},
        "output": {"potential_every_ms": end_ms / 4, "report": False, "all_maps": False},
    }


def heart(spacing_mm, end_ms, **geometry):
    stimuli = {
        name: {
            "sphere_mm": {"centre": list(site.centre_mm), "radius": 4},
            "duration_ms": 2,
            "current_uA_per_cm2": 60,
        }
        for name, site in EARLY_SITES.items()
    }
    return changed(slab([1], 1, end_ms), output={"ecg": False}) | {
        "geometry": {"heart": "ventricles", "spacing_mm": spacing_mm, **geometry},
        "stimulus": stimuli,
    }


def changed(case, **tables):
    return case | {name: case.get(name, {}) | keys for name, keys in tables.items()}


def frames(path, name):
    with h5py.File(path, locking=False) as file:
        count = len(file["VTKHDF/Steps/Values"])
        values = file[f"VTKHDF/PointData/{name}"][...]
    return values.reshape(count, -1) if values.ndim == 1 else values[:count].squeeze()


def run(case, context):
    """Its summary, and the extracellular potential by frame."""
    with tempfile.TemporaryDirectory() as own:
        folder = Path(context.once(str, own))
        summary = hpcsim.run(case, output=folder, context=context, quiet=True)
        solved = "extracellular" in summary["results"]
        phi = context.once(frames, folder / "potential.vtkhdf", "phi_e_mV") if solved else None
    return summary, phi


def error(phi, tight):
    squares = (np.nansum(each.reshape(len(phi), -1)[1:] ** 2, 1) for each in (phi - tight, tight))
    return float(np.sqrt(np.divide(*squares)).max())


def cost(case, context, say):
    def timed(title, **tables):
        summary, phi = run(changed(case, **tables), context)
        results, seconds = summary["results"], summary["seconds"]
        line = f"{title}: {1e6 * seconds['solve'] / results['steps']:.0f} µs a step"
        if counts := results.get("extracellular"):
            line += f", {seconds['solve'] / plain:.2f} times the monodomain; {counts}"
        say(f"{line}; {results['nodes']:,} nodes, set up in {seconds['setup']:.1f} s")
        return seconds["solve"], phi

    plain = timed("monodomain", tissue={"equations": "monodomain"})[0]
    phi = timed("bidomain")[1]
    say(f"error {error(phi, timed('tight', extracellular=TIGHT)[1]):.2%}")
    timed("pseudo-bidomain", tissue={"equations": "pseudo-bidomain"})


def refinement(context, say, size_mm=(8, 4, 2), end_ms=5, **geometry):
    """Gives the iterations a step, by default and for tight solves."""
    counts = []
    for spacing in 0.4, 0.2, 0.1:
        case = slab(list(size_mm), spacing, end_ms, **geometry)
        runs = [run(changed(case, extracellular=each), context)[0] for each in ({}, TIGHT)]
        found = [each["results"]["extracellular"] for each in runs]
        counts.append([each["iterations"] / runs[0]["results"]["steps"] for each in found])
        say(f"{spacing} mm: {counts[-1][0]:.3f} and {counts[-1][1]:.3f} iterations a step; {found}")
    return np.array(counts)


def cases(coarser, end_ms):
    box = slab([40, 20, 20], 0.2 * coarser, end_ms)
    return {
        "slab": box,
        "bath": changed(box, extracellular={"bath_mm": [0, 0, 2]}),
        "heart": heart(0.42 * coarser, end_ms),
        "mesh": heart(0.43 * coarser, end_ms, elements="tetrahedra"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument("studies", nargs="+", choices=[*cases(1, 1), "refinement"])
    parser.add_argument("--coarser", type=float, default=1, help="a factor for the spacing")
    parser.add_argument("--end-ms", type=float, default=40)
    parser.add_argument("--plain", action="store_true", help="without grid correction")
    options = parser.parse_args()
    context = hpcsim.Context(options.device)
    for study in options.studies:

        def say(line, study=study):
            if context.rank == 0:
                print(f"{study}, {line}", flush=True)

        if study == "refinement":
            refinement(context, say)
            refinement(context, say, elements="tetrahedra", fibre_direction=[2, 1, 0])
        else:
            case = cases(options.coarser, options.end_ms)[study]
            cost(changed(case, tissue={"grid_correction": not options.plain}), context, say)


if __name__ == "__main__":
    main()
