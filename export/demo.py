"""The whole path on simulated track, through the same code that a real car runs."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from railedge.edge.calibration.calibration_file import update_calibration
from railedge.edge.calibration.response import fit_responses
from railedge.edge.calibration.sources import recorded_passes
from railedge.edge.config import DAY_S, Config, load_config
from railedge.edge.log.database import open_log
from railedge.edge.log.marks import enter_mark
from railedge.edge.log.results import read_results
from railedge.edge.log.runs import read_status
from railedge.edge.position.survey import Survey
from railedge.edge.predictions.facts import Mark
from railedge.edge.service.installation import load_installation
from railedge.edge.service.recorded_runs import open_runs
from railedge.edge.service.start import analyze_runs
from railedge.export.bundling import export_bundle
from railedge.firmware_bridge.errors import RailedgeError
from railedge.firmware_bridge.link.pseudo_terminal import PseudoTerminal
from railedge.firmware_bridge.link.replay import play
from railedge.firmware_bridge.options import tell
from railedge.firmware_bridge.recordings.recording import Recording
from railedge.firmware_bridge.settings import RAILS
from railedge.train.datasets.load import load_dataset
from railedge.train.fitting.checkpoints import load_models
from railedge.train.fitting.folder import train_into
from railedge.train.settings import LifeSettings, TrendSettings
from railedge.train.simulation.campaign import Campaign, write_config
from railedge.train.simulation.car import Car
from railedge.train.simulation.damage import Patch
from railedge.train.simulation.ride import Ride
from railedge.train.simulation.track import Track

_MARKER = ".railedge-demo"
_SEGMENT_M, _SPEEDS_KMH = 25.0, (50.0, 70.0, 60.0)
_TRAINING_WEEKS, _SERVICE_WEEKS = 46, 22
_COLUMNS = {  # the result's name, its heading and its decimals
    "rms_30_100_um": ("RMS µm", 0),
    "chi": ("CHI", 1),
    "chi_forecast": ("Next week", 1),
    "life_left": ("Life left", 2),
    "true_life_left": ("True", 2),
    "days_to_limit": ("Days left", 0),
    "true_days": ("True", 0),
    "latency_ms": ("Latency ms", 1),
}


def run_demo(out: Path) -> None:
    _prepare(out)
    car, bundle, log, history = Car.random(1), out / "bundle", out / "railedge.db", out / "training" / "training.db"
    config_path = write_config(out, car.wheel_diameter_m)
    config = load_config(config_path)

    def campaign(name: str, length_m: float, weeks: int) -> Campaign:
        ride = Ride(_line(length_m, seed=weeks), car, config)
        return Campaign(ride, out / name, time.time() - (weeks - 1) * 7 * DAY_S, seed=weeks)

    def analyze(paths: Iterable[Path], into: Path, models: Path | None) -> None:
        analyze_runs(load_installation(config_path, models), open_runs(list(paths), config), into)

    tell("1/5 Calibrating a simulated car from runs at three speeds.")
    worn = campaign("training", 250, _TRAINING_WEEKS)
    runs = [recorded_passes(run, Survey(config)) for run in open_runs(worn.write_calibration_runs(), config)]
    update_calibration(config_path, responses=[response for response, _ in fit_responses(runs, config, {}, None)])

    tell(f"2/5 Logging {_TRAINING_WEEKS} weekly runs while the rails corrugate up to their limit.")
    analyze(worn.write_runs(range(0, 7 * _TRAINING_WEEKS, 7), _SPEEDS_KMH), history, None)
    with closing(open_log(history)) as db:
        enter_mark(db, Mark(worn.began_s - 1, "renewed"), config.track.line, RAILS, (0, worn.ride.track.length_m))

    tell("3/5 Training both networks on those lives, and exporting them.")
    dataset = load_dataset([history])
    life = LifeSettings(reads=("changes",), members=1, folds=3, epochs=30)  # smaller than the default, to be quick
    for settings in (life, TrendSettings(members=1, folds=2, epochs=15)):
        train_into(out / "checkpoints", dataset, settings, seed=0)
    export_bundle(load_models(out / "checkpoints"), bundle)

    tell(f"4/5 Logging {_SERVICE_WEEKS - 1} weekly runs over another line, which the networks never saw.")
    service = campaign("service", 150, _SERVICE_WEEKS)
    *earlier, today = service.write_runs(range(0, 7 * _SERVICE_WEEKS, 7), _SPEEDS_KMH)
    analyze(earlier, log, bundle)

    tell("5/5 Running the daemon on today's run, over a pseudo-terminal.")
    _serve(today, config, ["--config", str(config_path), "--models", str(bundle), "--log", str(log)])
    _show(log, service.ride.track, config)


def _prepare(out: Path) -> None:
    if (out / _MARKER).exists():
        for name in ("training", "service", "checkpoints", "bundle"):
            shutil.rmtree(out / name, ignore_errors=True)
        for path in (*out.glob("railedge*.db*"), *out.glob("calibration*.json")):
            path.unlink()
    elif out.exists() and any(out.iterdir()):
        raise RailedgeError(f"{out} holds other files. Give a new or empty folder with --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()


def _line(length_m: float, seed: int) -> Track:
    uniform = np.random.default_rng(seed).uniform
    patches = [
        Patch(rail, start_m, start_m + _SEGMENT_M, uniform(50, 90), uniform(2, 3), doubling_days=uniform(40, 75))
        for rail in RAILS
        for start_m in np.arange(0, length_m, _SEGMENT_M).tolist()
    ]
    return Track(length_m, seed, patches)


def _serve(recording: Path, config: Config, options: list[str]) -> None:
    with PseudoTerminal() as terminal:
        daemon = subprocess.Popen([sys.executable, "-m", "railedge.edge", "run", "--port", terminal.path, *options])
        terminal.wait_for_reader(give_up=lambda: daemon.poll() is not None)
        play(Recording(recording, config).blocks(), terminal, config, "railedge", speedup=2)
    if daemon.wait():
        raise RailedgeError("the daemon failed. Its message is above.")


def _show(log: Path, track: Track, config: Config) -> None:
    with closing(open_log(log)) as db:
        status, rows = read_status(db), list(read_results(db))
    table = Table(
        "From m", "Rail", *(heading for heading, _ in _COLUMNS.values()), box=box.SIMPLE, padding=(0, 0, 0, 1)
    )
    table.title = "Today's run, on SIMULATED track"
    patches, limit_um = {(patch.start_m, patch.rail): patch for patch in track.patches}, config.limits.rms_um["30-100"]
    for row in sorted(rows[-status["passes"] :], key=lambda row: (row["start_m"], row["rail"])):
        life_days = next(day for day in range(10_000) if patches[row["start_m"], row["rail"]].rms_um(day) >= limit_um)
        row["true_days"] = max(0, life_days - 7 * (_SERVICE_WEEKS - 1))
        row["true_life_left"] = row["true_days"] / life_days
        cells = ("" if row[name] is None else f"{row[name]:.{digits}f}" for name, (_, digits) in _COLUMNS.items())
        table.add_row(f"{row['start_m']:g}", row["rail"], *cells)
    console = Console(highlight=False, markup=False)
    console.print(table)
    console.print(
        "{samples_received:,} samples received, {samples_lost} lost, {deadline_misses} deadlines missed, "
        "on {backend}.".format(**status)
    )
    console.print(f"The track is simulated, and says nothing of real rail.\nTry: railedge results --log {log}")
