"""Compare coarse grids with converged runs: `python correction.py DEVICE STUDY...`.

`niederer` is the slab. `sheets`, `cells`, `blocks` and `twist` time a wave from a point in eight
directions. `heart` refines the ventricles, and `walls` and `starts` show why they are late.
`pacing`, `spiral` and `rotors` show what is left at high rates, and `fit` what the set-up costs.
"""

import argparse
import dataclasses
import itertools
import tempfile
from pathlib import Path

import numpy as np
from hpcsim_cardiac.geometry.box_mesh import box_mesh
from hpcsim_cardiac.geometry.mesh_writing import write_opencarp

import hpcsim

CONVERGED_MS = np.array([1.22, 26.5, 31.6, 41.3, 8.3, 28.0, 32.8, 42.3, 19.6])
FIBRE, SHEET = 0.133418, 0.017606
TEN_TUSSCHER, COARSE_MM = "ten_tusscher_2006_epi", 0.4
OTHER_CELLS = ["courtemanche_1998", "ohara_rudy_2011_endo", "mitchell_schaeffer"]

# From the fibre. A velocity is taken between the two distances.
_ANGLES = np.radians(22.5 * np.arange(8))
IN_PLANE = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]
IN_SPACE = np.array(
    [[1, 0, 0], [2, 1, 0], [1, 1, 0], [0, 1, 0], [-1, 1, 0], [0, 0, 1], [0, 1, 1], [1, 1, 1]]
)
DISTANCES_MM, HALF_MM = (5, 10), 11.2


def run(case, context, changes=None):
    changes = (changes or {}) | {"output.report": False, "output.frames": 0}
    with tempfile.TemporaryDirectory() as folder:
        summary = hpcsim.run(case, changes, output=folder, context=context, quiet=True)
    return summary["results"] | {"seconds": summary["seconds"]}


def times_ms(results):
    return np.array(list(results["activation_ms"].values()), float)


def described(results):
    fit = results["correction"]
    foreseen = max(each["worst_error"] for each in fit["regions"].values())
    refined = f", with {fit['refined']}" if fit["refined"] else ""
    return f"widened {fit['widening']:g} times, {foreseen:.1%} foreseen{refined}"


def tissue(geometry, stimuli, probes, end_ms, cell=TEN_TUSSCHER, sigmas=(FIBRE, SHEET)):
    pulse = {"duration_ms": 2, "current_uA_per_cm2": 60}
    return {
        "job": "cardiac.tissue",
        "geometry": geometry,
        "tissue": {
            "cell": cell,
            "conductivity_S_per_m": dict(zip(("fibre", "sheet"), sigmas)),
            "grid_correction": True,
        },
        "stimulus": {f"s{n}": pulse | each for n, each in enumerate(stimuli)},
        "time": {"end_ms": end_ms, "step_ms": 0.01},
        "output": {
            "probes_mm": {f"p{n}": list(map(float, at)) for n, at in enumerate(probes)},
            "activation_threshold_mV": -30,
            "all_maps": False,
        },
    }


PLAIN = {"tissue.grid_correction": False}


def from_a_point(geometry, centre, ways, cell=TEN_TUSSCHER):
    ways = ways / np.linalg.norm(ways, axis=1, keepdims=True)
    probes = np.concatenate([centre + r * ways for r in DISTANCES_MM])
    site = {"sphere_mm": {"centre": list(centre), "radius": 1.5}}
    return tissue(geometry, [site], probes, 54 if cell == TEN_TUSSCHER else 95, cell)


def crossing_ms(results):
    near, far = times_ms(results).reshape(2, -1)
    return far - near


def corner(ways, spacing_mm, cell=TEN_TUSSCHER):
    """With fibres along x, a corner of the tissue stands for all of it."""
    geometry = {"size_mm": [HALF_MM] * ways.shape[1], "spacing_mm": spacing_mm}
    return from_a_point(geometry, [0] * ways.shape[1], abs(ways), cell)


def converged_sheet_ms(context, cell, spacing_mm):
    """The plain scheme at two spacings and steps, taken to zero at second order in the spacing."""
    coarse, fine = (
        crossing_ms(run(corner(IN_PLANE, h, cell), context, PLAIN | {"time.step_ms": 3.2 * h * h}))
        for h in (spacing_mm * 2**0.5, spacing_mm)
    )
    return 2 * fine - coarse


def turned(degrees, ways, spacing_mm=COARSE_MM, cell=TEN_TUSSCHER, **geometry):
    cos, sin, axes = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), ways.shape[1]
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])[:axes, :axes]
    if "mesh" not in geometry:
        geometry |= {"size_mm": [2 * HALF_MM] * axes, "spacing_mm": spacing_mm}
    if degrees:
        geometry["fibre_direction"] = turn[0].tolist()
    return from_a_point(geometry, [HALF_MM] * axes, ways @ turn, cell)


def compare(title, case, converged_ms, context):
    results = run(case, context)
    errors = 100 * (converged_ms / crossing_ms(results) - 1)
    plain = run(case, context, PLAIN | {"time.end_ms": 4 * case["time"]["end_ms"]})
    print(
        f"{title}: worst {abs(errors).max():.1f}% ({' '.join(f'{e:+.1f}' for e in errors)}); plain "
        f"{abs(converged_ms / crossing_ms(plain) - 1).max():.0%}; {described(results)}",
        flush=True,
    )


def niederer(context, options):
    for title, changes in {
        "0.5 mm": {"geometry.spacing_mm": 0.5},
        "0.5 mm, multi-rate": {"geometry.spacing_mm": 0.5, "time": {"end_ms": 70}},
        "0.4 mm": {"geometry.spacing_mm": 0.4},
        "0.2 mm": {},
        "0.1 mm": {"geometry.spacing_mm": 0.1},
        **{
            f"{elements} at {h:.2g} mm": {"geometry.spacing_mm": h, "geometry.elements": elements}
            for elements in ("voxels", "tetrahedra")
            for h in (1 / 2, 1 / 3, 1 / 4)
        },
    }.items():
        results = run("niederer", context, changes)
        times = times_ms(results)
        print(
            f"Niederer, {title}: {' | '.join(f'{t:.2f}' for t in times)}; worst "
            f"{abs(times - CONVERGED_MS).max():.2f} ms; {described(results)}",
            flush=True,
        )


def sheets(context, options):
    converged = converged_sheet_ms(context, TEN_TUSSCHER, options.fine_mm)
    for degrees in (0, 15, 30, 45):
        compare(f"sheet, fibres at {degrees}°", turned(degrees, IN_PLANE), converged, context)
    for degrees in (0, 30):
        case = turned(degrees, IN_PLANE, elements="tetrahedra")
        compare(f"triangles, fibres at {degrees}°", case, converged, context)
    for degrees in (0, 30):
        case = turned(degrees, IN_PLANE, 4 * options.fine_mm)
        compare(f"sheet at {4 * options.fine_mm:g} mm, {degrees}°", case, converged, context)


def cells(context, options):
    for cell in options.cells:
        converged = converged_sheet_ms(context, cell, options.fine_mm)
        for degrees in (0, 30):
            case = turned(degrees, IN_PLANE, cell=cell)
            compare(f"{Path(cell).stem}, fibres at {degrees}°", case, converged, context)


def blocks(context, options):
    """The reference is corrected too, at a spacing whose error `sheets` gives."""
    converged = crossing_ms(run(corner(IN_SPACE, 4 * options.fine_mm), context))
    for degrees in (0, 30, 45):
        compare(f"block, fibres at {degrees}°", turned(degrees, IN_SPACE), converged, context)
    for degrees in (0, 30):
        case = turned(degrees, IN_SPACE, elements="tetrahedra")
        compare(f"tetrahedra, fibres at {degrees}°", case, converged, context)
    mesh = box_mesh([2 * HALF_MM] * 3, COARSE_MM)
    inner = (mesh.points_mm > 0) & (mesh.points_mm < 2 * HALF_MM)
    mesh.points_mm[...] += inner * np.random.default_rng(0).uniform(-0.06, 0.06, inner.shape)
    with tempfile.TemporaryDirectory() as folder:
        write_opencarp(Path(folder, "rough"), mesh)
        case = turned(0, IN_SPACE, mesh=f"{folder}/rough.pts", mesh_unit="um")
        compare("tetrahedra with displaced nodes", case, converged, context)


def twist(context, options, depth_mm=4.8, layers=241):
    """Voxels whose fibres turn from -60° to 60° through a wall. The reference is as in `blocks`."""
    mesh = box_mesh([1, 1, layers], 1)
    points = mesh.points_mm * [2 * HALF_MM, 2 * HALF_MM, depth_mm / layers]
    angles = np.radians(120 * (np.ceil(mesh.centres_mm()[:, 2]) - 0.5) / layers - 60)
    fibres = np.c_[np.cos(angles), np.sin(angles), 0 * angles].astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        wall = dataclasses.replace(mesh, points_mm=points, fibres=fibres, sheets=None)
        write_opencarp(Path(folder, "wall"), wall)
        geometry = {"mesh": f"{folder}/wall.pts", "mesh_unit": "um", "spacing_mm": COARSE_MM}
        centre, ways = [HALF_MM, HALF_MM, depth_mm / 2], np.pad(IN_PLANE, ((0, 0), (0, 1)))
        case = from_a_point(geometry, centre, ways)
        converged = crossing_ms(run(case, context, {"geometry.spacing_mm": 4 * options.fine_mm}))
        compare("twisting fibres", case, converged, context)


def pacing(context, options, beats=6):
    """A plane wave's velocity in its last beat. Across the fibres, all lengths are to scale."""

    def velocity(period_ms, across=False, changes=None, **geometry):
        unit = (SHEET / FIBRE) ** 0.5 if across else 1
        geometry = {"size_mm": [24 * unit, 0.8], "spacing_mm": COARSE_MM} | geometry
        rest = len(geometry["size_mm"]) - 1
        site = {"box_mm": [[0] * (rest + 1), [4 * unit, *[1] * rest]], "period_ms": period_ms}
        probes = [[x * unit, *[0.4] * rest] for x in (10, 20)]
        sigmas = (SHEET, FIBRE) if across else (FIBRE, SHEET)
        end_ms = (beats - 1) * period_ms + 150
        case = tissue(geometry, [site | {"pulses": beats}], probes, end_ms, options.paced, sigmas)
        near, far = run(case, context, changes)["activations_ms"].values()
        return 10 / (far[-1] - near[-1]) if len(far) == beats else np.nan

    for period_ms in options.periods_ms:
        converged = velocity(period_ms, False, PLAIN, size_mm=[24], spacing_mm=2 * options.fine_mm)
        line = f"every {period_ms:g} ms: {converged:.3f} m/s"
        for across in (False, True):
            found = [
                velocity(period_ms, across, PLAIN),
                velocity(period_ms, across),
                velocity(period_ms, across, elements="voxels"),
            ]
            errors = " / ".join(f"{each / converged - 1:+.1%}" for each in found)
            line += f"; {'across' if across else 'along'} {errors}"
        print(f"{line} (plain / corrected grid / corrected voxels)", flush=True)


def spiral(context, options, side_mm=48):
    """The converged sheet is isotropic: stretching it along the fibres changes no time."""

    def period(title, fibre, spacing_mm, changes=None, **geometry):
        size = np.array([side_mm * (fibre / SHEET) ** 0.5, side_mm])
        first = {"box_mm": [[0, 0], (size * [0.04, 1]).tolist()]}
        second = {"box_mm": [[0, 0], (size * [0.6, 0.5]).tolist()], "start_ms": 400}
        geometry |= {"size_mm": size.tolist(), "spacing_mm": spacing_mm}
        probes = size * [[0.1, 0.1], [0.9, 0.1], [0.1, 0.9], [0.9, 0.9]]
        case = tissue(geometry, [first, second], probes, options.spiral_ms, sigmas=(fibre, SHEET))
        results = run(case, context, changes)
        cycles = [np.diff(each)[2:] for each in results["activations_ms"].values()]
        found = " ".join(f"{each:.0f}" for each in cycles[-1])
        print(f"spiral, {title}: {np.concatenate(cycles).mean():.1f} ms ({found})", flush=True)

    period("corrected grid", FIBRE, COARSE_MM)
    period("plain", FIBRE, COARSE_MM, PLAIN)
    period("corrected voxels", FIBRE, COARSE_MM, elements="voxels")
    period("converged", SHEET, 1.6 * options.fine_mm, PLAIN)


def rotors(context, options):
    """The example `spiral`. A rotor meanders, so only the mean of many turns is its period."""
    corners = {f"p{x}_{y}": [x, y] for x in (2, 48) for y in (2, 48)}
    for spacing_mm in options.rotors_mm:
        time = {"end_ms": 4000, "step_ms": min(0.05, spacing_mm / 5)}
        changes = {"geometry.spacing_mm": spacing_mm, "time": time}
        changes |= {"output": {"probes_mm": corners, "all_maps": False}}
        for title, scheme in (("corrected", {}), ("plain", PLAIN)):
            beats = run("spiral", context, changes | scheme)["activations_ms"].values()
            cycles = np.concatenate([np.diff(each[3:]) for each in beats])
            print(
                f"{title} at {spacing_mm:g} mm: {cycles.mean():.2f} ms, in "
                f"{len(cycles) // len(corners)} turns of {cycles.min():.0f} to {cycles.max():.0f}",
                flush=True,
            )


def heart(context, options):
    """When the last node of the ventricles activates."""
    for spacing_mm in options.hearts_mm:
        changes = {"geometry.spacing_mm": spacing_mm, "geometry.elements": options.elements}
        changes |= {"output": {"ecg": False, "all_maps": False}, "time.end_ms": 150}
        results = run("ventricles", context, changes | (PLAIN if options.plain else {}))
        line = f"ventricles at {spacing_mm:g} mm: {results['last_activation_ms']:.1f} ms"
        print(line if options.plain else f"{line}; {described(results)}", flush=True)


def strip(context, spacing_mm, degrees, changes=None, width_mm=4.8, length_mm=44):
    """How much faster a wave runs along the fibres of a strip of voxels than in open tissue."""
    along = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), 0])
    across, corner = np.cross([0, 0, 1], along), np.array([width_mm, -spacing_mm / 2, 0])
    side = round((length_mm + width_mm) / spacing_mm)
    points = spacing_mm * np.indices((side, side, 1)).T - corner
    mask = (np.floor([points @ along / length_mm, points @ across / width_mm]) == 0).all(0)
    site, *probes = (corner + x * along + width_mm / 2 * across for x in (0, 16, 36))
    sphere = {"sphere_mm": {"centre": site.tolist(), "radius": width_mm}}
    with tempfile.TemporaryDirectory() as folder:
        np.save(image := Path(folder, "strip.npy"), mask.astype(np.uint8))
        geometry = {"image": image, "spacing_mm": spacing_mm, "fibre_direction": along.tolist()}
        results = run(tissue(geometry, [sphere], probes, 90, sigmas=(0.3, 0.1)), context, changes)
    told = results["correction"]["regions"]["tissue"]
    open_tissue = told["corrected_m_per_s" if told["applied"] else "uncorrected_m_per_s"]
    return 20 / crossing_ms(results)[0] / open_tissue["fibre"] - 1


def walls(context, options):
    for h, changes in itertools.product((0.8, 0.4), ({}, PLAIN)):
        errors = (f"{n}° {strip(context, h, n, changes):+.1%}" for n in (0, 15, 30, 45))
        print(f"{'plain' if changes else 'corrected'} at {h:g} mm: {', '.join(errors)}", flush=True)


def starts(context, options):
    """Across the fibres of Niederer's slab: from its corner, and from the whole of that face."""
    for elements, h in itertools.product(("voxels", "tetrahedra"), (0.5, 0.25)):
        changes = {"geometry.spacing_mm": h, "geometry.elements": elements, "time.end_ms": 35}
        face = {"stimulus.corner.box_mm": [[0, 0, 0], [20, 1.5, 3]], "geometry.size_mm": [1, 7, 1]}
        face |= {"output.probes_mm": {"P2": [0, 7, 0]}}
        fine = {"geometry.spacing_mm": 0.025, "geometry.size_mm": [0.05, 7, 0.05]}
        curved, plane, converged = (
            run("niederer", context, each)["activation_ms"]["P2"]
            for each in (changes, changes | face, face | fine | {"time.step_ms": 0.0025})
        )
        print(
            f"{elements} at {h:g} mm: P2 is {curved - CONVERGED_MS[1]:+.1f} ms from the corner, "
            f"and {plane - converged:+.1f} ms from the face",
            flush=True,
        )


def fit(context, options):
    """The set-up of the ventricles, once the cache is warm."""
    for elements, spacing_mm in (("voxels", COARSE_MM), ("tetrahedra", 2 * COARSE_MM)):
        changes = {"geometry.spacing_mm": spacing_mm, "geometry.elements": elements}
        changes |= {"time": {"end_ms": 0.1}}
        # A case is posed anew when its settings change.
        _, plain, fitted = (run("ventricles", context, changes | more) for more in ({}, PLAIN, {}))
        print(
            f"{fitted['nodes']:,} nodes of {elements}: set-up {fitted['seconds']['setup']:.1f} s, "
            f"plain {plain['seconds']['setup']:.1f} s; {described(fitted)}",
            flush=True,
        )


def main():
    functions = (
        niederer,
        sheets,
        cells,
        blocks,
        twist,
        heart,
        walls,
        starts,
        pacing,
        spiral,
        rotors,
        fit,
    )
    studies = {each.__name__: each for each in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument("studies", nargs="+", choices=list(studies))
    parser.add_argument("--fine-mm", type=float, default=0.025, help="scales the references")
    parser.add_argument("--cells", nargs="+", default=OTHER_CELLS, help="names or files")
    parser.add_argument("--hearts-mm", nargs="+", type=float, default=[1.2, 0.8, 0.4, 0.28])
    parser.add_argument("--elements", default="voxels", help="of the heart")
    parser.add_argument("--plain", action="store_true", help="the heart without correction")
    parser.add_argument("--paced", default=TEN_TUSSCHER, help="the cell")
    parser.add_argument("--periods-ms", nargs="+", type=float, default=[400, 340, 320])
    parser.add_argument("--spiral-ms", type=float, default=2000)
    parser.add_argument("--rotors-mm", nargs="+", type=float, default=[0.5, 0.4, 0.25, 0.125])
    options = parser.parse_args()
    context = hpcsim.Context(options.device)
    for name in options.studies:
        studies[name](context, options)


if __name__ == "__main__":
    main()
