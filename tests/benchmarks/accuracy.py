"""The simulated figures of docs/figures.md. Run: PYTHONPATH=tests python tests/benchmarks/accuracy.py"""

import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from railedge.edge.measurements.roughness.track_model import rigid_gain
from railedge.edge.measurements.spectrum import BANDS_MM, BIN_CENTRES, band_rms
from support import scoring

CARS = range(300, 312)


def each_car(campaign, *options, cars=CARS):
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda car: campaign(Path(folder) / str(car), car, *options), cars))


def roughness_errors(folder, car):
    work = scoring.roughness_campaign(folder, car)
    pairs = scoring.with_truth(work)
    query = "SELECT spectrum, ground_speed_mps FROM passes JOIN segments s ON s.id = segment_id ORDER BY time_s, s.rail"
    stored = sqlite3.connect(work / "railedge.db").execute(query).fetchall()
    plain = np.array([band_rms(np.frombuffer(bins, "<f4") / rigid_gain(BIN_CENTRES * speed)) for bins, speed in stored])
    bands = [band.replace("-", "_") for band in BANDS_MM]
    true = np.array([[float(each[f"rms_{band}_um"]) for band in bands] for _, each in pairs])
    return np.column_stack([scoring.errors_db(pairs, band) for band in bands]), 20 * np.log10(plain / true)


def main():
    ours, plain = (np.abs(np.concatenate(each)) for each in zip(*each_car(roughness_errors), strict=True))
    for column, band in list(enumerate(BANDS_MM))[1:]:
        median, worst = np.nanpercentile(ours[:, column], [50, 95])
        print(
            f"{band} mm, {len(ours)} passes: median {median:.2f} dB, 95th {worst:.2f} dB, "
            f"{np.isnan(ours[:, column]).mean():.1%} empty; double integration {np.median(plain[:, column]):.1f} dB"
        )
    spreads, flags = (np.concatenate(each) for each in zip(*each_car(scoring.chi_by_speed), strict=True))
    print(f"CHI range over 40 and 80 km/h, both ways: median {np.median(spreads):.1%} of {len(spreads)} segments")
    print(f"Healthy passes flagged: {(flags != 'false').sum()} of {len(flags)}")
    for growth, cars in (("s_curve", CARS), ("fast_flat_fast", CARS[:4])):
        results = each_car(scoring.dates_campaign, 90, 500, "--growth", growth, cars=cars)
        cases, healthy = (np.concatenate(each) for each in zip(*results, strict=True))
        for label, fewest, most in (("all", 12, 999), ("12–19 passes", 12, 19), ("20 or more", 20, 999)):
            scores = scoring.date_scores(cases[(cases[:, 0] >= fewest) & (cases[:, 0] <= most)])
            print(f"{growth}, {label}:", ", ".join(f"{name} {value:.3g}" for name, value in scores.items()))
        print(f"Healthy passes given a date within a year: {(healthy < 365).sum()} of {len(healthy)}")


if __name__ == "__main__":
    main()
