"""Calibrate, log, train, export, a year in service with a grinding, a live run, and the report."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from railedge.edge.calibration.calibration_file import update_calibration
from railedge.edge.calibration.response import fit_responses
from railedge.edge.config import DAY_S, Config, load_config
from railedge.edge.history.marks import record_marks
from railedge.edge.log.formats import LOG
from railedge.edge.log.marks import MarkKey
from railedge.edge.pipeline.files import analyze_runs
from railedge.edge.pipeline.installation import load_installation
from railedge.edge.pipeline.recorded_runs import open_runs, recorded_passes
from railedge.edge.position.survey import Survey
from railedge.edge.stored import replace_file
from railedge.export.bundling import export_bundle
from railedge.export.demo.lines import GRINDING, SERVICE_DAYS, TRAINING_DAYS, service_line, training_line
from railedge.export.demo.summary import show
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.link.pseudo_terminal import PseudoTerminal, play
from railedge.firmware_bridge.recordings.recording import Recording
from railedge.firmware_bridge.settings import RAILS
from railedge.train.datasets.load import load_dataset
from railedge.train.fitting.checkpoints import load_models
from railedge.train.fitting.folder import train_into
from railedge.train.settings import LifeSettings, TrendSettings
from railedge.train.simulation.campaign import Campaign, route_geojson, write_config
from railedge.train.simulation.car import Car
from railedge.train.simulation.ride import Ride
from railedge.train.simulation.track import Track

_MARKER = ".railedge-demo"
_SPEEDS_KMH = (50.0, 70.0, 60.0)
_LIVE_SPEEDUP = 30
_RAILEDGE = (sys.executable, "-m", "railedge.edge")


def run_demo(out: Path) -> None:
    _prepare(out)
    car = Car.random(1)
    bundle = out / "bundle"
    log = out / "railedge.db"
    history = out / "training" / "training.db"
    config_path = write_config(out, car.wheel_diameter_m)
    config_text = config_path.read_text(encoding="utf-8").replace("[position]", '[position]\nroute = "route.geojson"')
    replace_file(config_path, config_text.encode())
    config = load_config(config_path)

    def campaign(name: str, track: Track, days: range) -> Campaign:
        return Campaign(Ride(track, car, config), out / name, time.time() - days[-1] * DAY_S, seed=len(days))

    def analyze(paths: Iterable[Path], into: Path, models: Path | None) -> None:
        analyze_runs(load_installation(config_path, models), open_runs(list(paths), config), into)

    def mark(log: Path, from_m: float, to_m: float, time_s: float, kind: str) -> None:
        with closing(LOG.open_to_write(log)) as db:
            record_marks(db, [MarkKey(config.track.line, rail, from_m, to_m, time_s, kind) for rail in RAILS])

    logger.info("1/6 Calibrating a simulated car from runs at three speeds.")
    worn = campaign("training", training_line(), TRAINING_DAYS)
    runs = [recorded_passes(run, Survey(config)) for run in open_runs(worn.write_calibration_runs(), config)]
    update_calibration(config_path, responses=[response for response, _ in fit_responses(runs, config, {}, None)])

    logger.info(f"2/6 Logging {len(TRAINING_DAYS)} weekly runs while a short line corrugates up to its limit.")
    analyze(worn.write_runs(TRAINING_DAYS, _SPEEDS_KMH), history, None)
    mark(history, 0, worn.ride.track.length_m, worn.began_s - 1, "renewed")

    logger.info("3/6 Training both networks on those lives, and exporting them.")
    dataset = load_dataset([history])
    life = LifeSettings(reads=("changes",), members=1, folds=3, epochs=30)  # smaller than the default, to be quick
    for settings in (life, TrendSettings(members=1, folds=2, epochs=15)):
        train_into(out / "checkpoints", dataset, settings, seed=0)
    export_bundle(load_models(out / "checkpoints"), bundle)

    service = campaign("service", service_line(), SERVICE_DAYS)
    length_m = service.ride.track.length_m
    logger.info(f"4/6 Logging a year of runs and a grinding on {length_m / 1000:g} km that the networks never saw.")
    replace_file(out / "route.geojson", route_geojson(0, length_m))
    mark(log, GRINDING.from_m, GRINDING.to_m, service.began_s + GRINDING.day * DAY_S, "ground")
    *earlier, today = service.write_runs(SERVICE_DAYS, _SPEEDS_KMH)
    analyze(earlier, log, bundle)

    logger.info(f"5/6 Running the daemon on today's run, over a pseudo-terminal at {_LIVE_SPEEDUP} times its pace.")
    options = ["--config", str(config_path), "--log", str(log)]
    _serve(today, config, [*options, "--models", str(bundle)])

    logger.info("6/6 Writing the report.")
    if subprocess.call([*_RAILEDGE, "report", "--out", str(out / "report.html"), *options]):
        raise RailedgeError("the report failed. Its message is above.")
    show(log, service)
    print(f"Open {out / 'report.html'}, or try: railedge results --grinding-list --log {log}")


def _prepare(out: Path) -> None:
    if (out / _MARKER).exists():
        for name in ("training", "service", "checkpoints", "bundle", "railedge.captures"):
            shutil.rmtree(out / name, ignore_errors=True)
        for path in (*out.glob("railedge*.db*"), *out.glob("calibration*.json")):
            path.unlink()
    elif out.exists() and any(out.iterdir()):
        raise RailedgeError(f"{out} holds other files. Give a new or empty folder with --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()


def _serve(recording: Path, config: Config, options: list[str]) -> None:
    with PseudoTerminal() as terminal:
        daemon = subprocess.Popen([*_RAILEDGE, "run", "--port", terminal.path, *options])
        terminal.wait_for_reader(give_up=lambda: daemon.poll() is not None)
        play(Recording(recording, config).blocks(), terminal, config, "railedge", _LIVE_SPEEDUP)
    if daemon.wait():
        raise RailedgeError("the daemon failed. Its message is above.")
