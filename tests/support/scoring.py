"""Simulated campaigns through the real commands, scored against the simulator's truth.

Cars and tracks numbered below 300 have been looked at while tuning. Every figure comes from higher numbers.
"""

import csv
from collections import defaultdict

import numpy as np

from railedge.edge.config import DAY_S, load_config
from railedge.edge.measurements.spectrum import BANDS_MM
from railedge.edge.predictions.levels import LevelHistory
from railedge.train.simulation.campaign import write_recording
from railedge.train.simulation.car import Car
from railedge.train.simulation.ride import Ride, steady_trip
from railedge.train.simulation.track import Track, scatter_patches
from support.workspace import Workspace

LIMITS_UM = {"30_100": 30, "100_300": 60}
CALIBRATION_RUNS = [f"calibration-{kmh}.rail" for kmh in (30, 60, 80)]


def simulate(folder, *options):
    Workspace(folder.parent, config=None).run("simulate", "--out", folder, *options)
    return Workspace(folder, config=None)


def calibrated(folder, car, *options):
    """Calibrated on a track of its own, with the usual scatter, and then simulated on another."""
    yard = simulate(folder / "yard", "--car", car, "--seed", car, "--length-m", 500, "--runs", 1)
    yard.run("calibrate", "response", *CALIBRATION_RUNS)
    work = simulate(folder / "line", "--car", car, "--seed", car + 1000, *options)
    work.write("calibration.json", (yard / "calibration.json").read_bytes())
    return work


def runs_of(work):
    return sorted(path.name for path in work.folder.glob("run-*.rail"))


def with_truth(work, log="railedge.db"):
    """Each measured row, with the truth of the run that it belongs to."""
    truth = {(t["time"][:10], t["rail"], t["start_m"]): t for t in csv.DictReader((work / "truth.csv").open())}
    rows = [row for row in work.results(log) if row["rms_100_300_um"]]
    return [(row, truth[row["time"][:10], row["rail"], row["start_m"]]) for row in rows]


def errors_db(pairs, band):
    name = f"rms_{band}_um"
    return np.array([20 * np.log10(float(row[name] or "nan") / float(true[name])) for row, true in pairs])


def roughness_campaign(folder, car, *options):
    """Six runs between the calibration's speeds, in both directions, as the corrugation grows."""
    speeds = [option for kmh in (37, 45, 53, 66, 72, 77) for option in ("--speed-kmh", kmh)]
    shape = ("--length-m", 500, "--healthy-m", 100, "--runs", 6, "--every-days", 60, "--scatter-db", 0)
    work = calibrated(folder, car, *shape, *speeds, *options)
    work.run("analyze", *runs_of(work))
    return work


def chi_by_speed(folder, car):
    """For rail in one state: the spread of each corrugated segment's CHI, and the flags on healthy ones."""
    work = calibrated(folder, car, "--length-m", 50, "--runs", 1)
    config, patches = load_config(work / "railedge.toml"), scatter_patches(900, car, healthy_m=500)
    ride = Ride(Track(900, car + 2000, patches), Car.random(car), config, scatter_db=0)
    trips = [(0, 900, 60), (0, 900, 40), (900, 0, 40), (0, 900, 80), (900, 0, 80)]
    for number, trip in enumerate(trips):
        write_recording(work / f"{number}.rail", ride.blocks(steady_trip(*trip, 2000), 330, number), config)
    work.run("calibrate", "baseline", "0.rail", "--to-m", 250)
    work.run("analyze", *(f"{number}.rail" for number in range(1, 5)), "--time", "2026-01-01")
    chi, healthy = defaultdict(list), []
    for row in work.results():
        start_m = float(row["start_m"])
        if 250 <= start_m < 500:
            healthy.append(row["corrugated"])
        if any(p.rail == row["rail"] and p.start_m <= start_m <= p.end_m - 25 for p in patches):
            chi[row["rail"], start_m].append(float(row["chi_pass"]))
    return [np.ptp(values) / np.mean(values) for values in chi.values() if np.mean(values) >= 4], healthy


def dates_campaign(folder, car, weeks, length_m, *options):
    """Gives the cases 30 to 90 days before a limit, and the dates that healthy rail was given.

    A case has the passes so far, the true days, the three reported, and the days had the calibration no bias.
    """
    speeds = [option for kmh in (45, 70, 55) for option in ("--speed-kmh", kmh)]
    work = calibrated(folder, car, "--length-m", length_m, "--healthy-m", 100, "--runs", weeks, *speeds, *options)
    work.run("analyze", *runs_of(work))
    pairs, by_segment, cases, healthy = with_truth(work), defaultdict(list), [], []
    for row, true in pairs:
        by_segment[row["rail"], float(row["start_m"])].append((row, true))
    for (rail, start_m), history in by_segment.items():
        if start_m < 100:
            healthy += [float(row["days_to_limit"] or "inf") for row, _ in history]
        days = 7 * np.array([int(true["run"]) for _, true in history])
        shares = {b: np.array([float(t[f"rms_{b}_um"]) / um for _, t in history]) for b, um in LIMITS_UM.items()}
        band = max(shares, key=lambda each: shares[each][-1])
        if shares[band][-1] < 1:
            continue
        name, limit_day = f"rms_{band}_um", np.interp(1, shares[band], days)
        alike = [(r, t) for r, t in pairs if r["rail"] == rail and abs(float(r["start_m"]) - start_m) <= 50]
        bias_db = np.nanmean(errors_db([(r, t) for r, t in alike if float(t[name]) > LIMITS_UM[band] / 4], band))
        unbiased, limit = LevelHistory(), {f"rms {band.replace('_', '-')}": 20 * np.log10(LIMITS_UM[band]) + bias_db}
        for count, ((row, _), day) in enumerate(zip(history, days, strict=True), 1):
            cells = {f"rms {b}": row[f"rms_{b.replace('-', '_')}_um"] for b in BANDS_MM}
            unbiased.add(day * DAY_S, {k: 20 * np.log10(float(um)) for k, um in cells.items() if um}, limit, 7 * DAY_S)
            if count >= 12 and 30 <= limit_day - day <= 90:
                reported = [float(row[f"days_to_limit{end}"] or "inf") for end in ("_low", "", "_high")]
                better = unbiased.days_to_limit(day * DAY_S, limit, 7 * DAY_S)
                cases.append((count, limit_day - day, *reported, better[1] if better else np.inf))
    return np.array(cases).reshape(-1, 6), np.array(healthy)


def date_scores(cases):
    """A case with no date counts as a miss."""
    _, true, low, median, high, unbiased = cases.T
    return {
        "cases": len(cases),
        "median error": np.median(np.abs(median / true - 1)),
        "without calibration bias": np.median(np.abs(unbiased / true - 1)),
        "signed": np.median(median / true - 1),
        "coverage": np.mean((low <= true) & (true <= high)),
        "no date": np.mean(np.isinf(median)),
    }
