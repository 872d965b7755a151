"""Whole commands on an input and on ten times as much: their time, and their peak memory."""

import shutil
import subprocess
import sys
import time
from collections import defaultdict

from passes import big
from rigs import cost

from support.big_log import multiply
from support.workspace import Workspace


def analyze(top):
    for length_m in (1500, 15_000):
        work = Workspace(top / f"csv-{length_m}", config=None)
        if not (work / "calibration.json").exists():
            shape = ("--length-m", length_m, "--runs", 1, "--speed-kmh", 80, "--rate-hz", 8000, "--format", "csv")
            top.run("simulate", "--out", work.folder, "--car", 601, "--seed", 601, *shape)
            work.run("calibrate", "response", *sorted(work.folder.glob("calibration-*.csv")))
            work.run("calibrate", "baseline", "calibration-60.csv", "--to-m", 250)
        taken_s, peak_mb = sorted(cost(work, "analyze", "run-000.csv", "--log", f"{time.time()}.db") for _ in range(3))[
            1
        ]
        for path in work.folder.glob("*.db"):
            path.unlink()
        speedup = length_m / (80 / 3.6) / taken_s
        print(f"analyze, {length_m} m of CSV: {taken_s:.2f} s, {speedup:.0f}× real time, {peak_mb:.0f} MB")


def readers(top):
    small, logs = big(top), (top / "tenth.db", top / "big/railedge.db")
    if not logs[0].exists():
        multiply(small / "railedge.db", logs[0], 20)
    print("On 160,000 and on 1.6 million passes:")
    for command in (
        ("status",),
        ("results", "--grinding-list"),
        ("results", "--latest", "--format", "geojson"),
        ("results",),
        ("results", "--out", "all.parquet"),
        ("results", "--partition", "--out", "partitioned"),
        ("report", "--out", "report.html"),
        ("doctor",),
    ):
        costs = (cost(small, *command, "--log", log) for log in logs)
        print(
            f"  {' '.join(command):45}",
            " | ".join(f"{taken_s:6.2f} s {mb:5.0f} MB" for taken_s, mb in costs),
            flush=True,
        )
    for log in logs:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", f"from railedge.edge import api; api.results({str(log)!r})"], check=True)
        print(f"  api.results, {log.name}: {time.perf_counter() - started:.1f} s")


def writers(top):
    small, costs = big(top), defaultdict(list)
    for length_km in (1, 10):
        work = Workspace(top / f"writers-{length_km}", config=None)
        for name in ("railedge.toml", "calibration.json"):
            shutil.copy(small / name, work.folder)
        multiply(small / "railedge.db", work / "railedge.db", length_km)
        span = ("--from-m", 0, "--to-m", 200 * length_km)
        for command in (
            ("simulate", "--out", "line", "--length-m", 2000 * length_km, "--runs", 1, "--healthy-m", 20_000),
            ("calibrate", "baseline", "line/run-000.rail", "--log", "none.db"),
            ("analyze", "line/run-000.rail", "--log", "new.db"),
            ("mark", "ground", *span, "--time", "2026-06-03"),
            ("recompute",),
            ("merge", "railedge.db", "--log", "office.db"),
            ("merge", "railedge.db", "--into", "office.db"),
        ):
            costs[command[0] + " again" * ("--into" in command)].append(cost(work, *command))
        shutil.rmtree(work.folder)
    print("On 2 and 20 km of recording, or on 8,000 and 80,000 passes:")
    for name, both in costs.items():
        print(f"  {name:14}", " | ".join(f"{taken_s:6.2f} s {mb:5.0f} MB" for taken_s, mb in both))
