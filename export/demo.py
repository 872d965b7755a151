"""The whole path on simulated track, through the same code that a real car runs."""

import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from railedge.edge.config import DAY_S, Config, load_config
from railedge.edge.log.database import open_log
from railedge.edge.log.marks import enter_mark
from railedge.edge.log.results import read_results
from railedge.edge.log.runs import read_status
from railedge.edge.predictions.facts import Mark
from railedge.edge.service.installation import load_installation
from railedge.edge.service.start import analyze_files
from railedge.export.bundling import export_bundle
from railedge.firmware_bridge.errors import RailedgeError
from railedge.firmware_bridge.link.pseudo_terminal import PseudoTerminal
from railedge.firmware_bridge.link.replay import play
from railedge.firmware_bridge.options import tell
from railedge.firmware_bridge.recordings.recording import Recording
from railedge.train.datasets.load import load_dataset
from railedge.train.fitting.networks import train_life, train_trend
from railedge.train.simulation.campaign import write_config, write_run
from railedge.train.simulation.car import Car
from railedge.train.simulation.damage import Patch
from railedge.train.simulation.ride import Ride, steady_trip
from railedge.train.simulation.track import RAILS, Track

_MARKER = ".railedge-demo"
_SEGMENT_M, _SPEED_KMH, _WORN_UM = 25.0, 60.0, 50.0
_TRAINING_WEEKS, _SERVICE_WEEKS = 52, 26


def run_demo(out: Path) -> None:
    _prepare(out)
    config_path, bundle, log = (write_config(out, line="demo", rate_hz=2000), out / "bundle", out / "railedge.db")
    config, car = load_config(config_path), Car.random(1)

    tell("1/4 Simulating a year of weekly runs over a line whose rails wear out.")
    worn, began_s = Ride(_line(300, seed=1), car, config), time.time() - _TRAINING_WEEKS * 7 * DAY_S
    history = out / "training.db"
    analyze_files(
        load_installation(config_path, None), _weekly(worn, _TRAINING_WEEKS, began_s, out / "training"), history, None
    )
    with closing(open_log(history)) as db:
        enter_mark(db, Mark(began_s, "renewed"), "demo", RAILS, (0, worn.track.length_m))
        for patch in worn.track.patches:
            failure = Mark(began_s + _life_days(patch) * DAY_S, "failed")
            enter_mark(db, failure, "demo", [patch.rail], (patch.start_m, patch.end_m))

    tell("2/4 Training both networks on those lives, and exporting them.")
    dataset = load_dataset([history])
    train_life(dataset, out / "checkpoints", epochs=15, seed=0)
    train_trend(dataset, out / "checkpoints", epochs=15, seed=0)
    export_bundle(out / "checkpoints", bundle)

    tell("3/4 Analysing half a year of runs over another line, which the networks never saw.")
    ride, age_days = Ride(_line(150, seed=2), car, config), 7 * (_SERVICE_WEEKS - 1)
    *earlier, today = _weekly(ride, _SERVICE_WEEKS, time.time() - age_days * DAY_S, out / "service")
    analyze_files(load_installation(config_path, bundle), earlier, log, None)

    tell("4/4 Running the daemon on today's run, over a pseudo-terminal.")
    _serve(today, config, ["--config", str(config_path), "--models", str(bundle), "--log", str(log)])
    truth = {(p.start_m, p.rail): max(0.0, 1 - age_days / _life_days(p)) for p in ride.track.patches}
    _show(log, truth)


def _prepare(out: Path) -> None:
    if (out / _MARKER).exists():
        for name in ("training", "service", "checkpoints", "bundle"):
            shutil.rmtree(out / name, ignore_errors=True)
        for pattern in ("training*.db*", "railedge*.db*", "railedge.toml"):
            for path in out.glob(pattern):
                path.unlink()
    elif out.exists() and any(out.iterdir()):
        raise RailedgeError(f"{out} holds other files. Give a new or empty folder with --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()


def _line(length_m: float, seed: int) -> Track:
    uniform = np.random.default_rng(seed).uniform
    patches = [
        Patch(rail, start_m, start_m + _SEGMENT_M, uniform(70, 90), uniform(2, 3), doubling_days=uniform(38, 70))
        for rail in RAILS
        for start_m in np.arange(0, length_m, _SEGMENT_M).tolist()
    ]
    return Track(length_m, seed, patches)


def _life_days(patch: Patch) -> int:
    return next(day for day in range(10_000) if patch.rms_um(day) >= _WORN_UM)


def _weekly(ride: Ride, weeks: int, began_s: float, folder: Path) -> list[Path]:
    trip = steady_trip(0, ride.track.length_m, _SPEED_KMH, ride.config.sensor.rate_hz)
    return [
        write_run(
            folder / f"week-{week:02}.rail", ride.blocks(trip, 7 * week, week, began_s + 7 * week * DAY_S), ride.config
        )
        for week in range(weeks)
    ]


def _serve(recording: Path, config: Config, options: list[str]) -> None:
    with PseudoTerminal() as terminal:
        daemon = subprocess.Popen([sys.executable, "-m", "railedge.edge", "run", "--port", terminal.path, *options])
        terminal.wait_for_reader(give_up=lambda: daemon.poll() is not None)
        play(Recording(recording, config).blocks(), terminal, config, "railedge", speedup=2)
    if daemon.wait():
        raise RailedgeError("the daemon failed. Its message is above.")


def _show(log: Path, truth: dict[tuple[float, Any], float]) -> None:
    with closing(open_log(log)) as db:
        status, rows = read_status(db), list(read_results(db))
    table = Table("From m", "Rail", "Wave mm", "CHI", "Next week", "Life left", "True", "Latency ms")
    table.title = "Today's run, on SIMULATED track"
    for row in rows[-status["passes"] :]:
        cells = [row["wavelength_mm"], row["chi"], row["chi_forecast"], row["life_left"]]
        cells += [truth[row["start_m"], row["rail"]], row["latency_ms"]]
        digits = (0, 1, 1, 2, 2, 1)
        table.add_row(f"{row['start_m']:g}", row["rail"], *(f"{c:.{n}f}" for c, n in zip(cells, digits, strict=True)))
    console = Console(highlight=False, markup=False)
    console.print(table)
    console.print(
        "{samples_received:,} samples received, {samples_lost} lost, {deadline_misses} deadlines missed, "
        "on {backend}.".format(**status)
    )
    console.print(f"The track is simulated, and says nothing of real rail. Try: railedge results --log {log}")
