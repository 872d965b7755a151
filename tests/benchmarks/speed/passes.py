"""One pass, against TSFEL and the life paper's network in eager PyTorch."""

import json
import shutil
import sqlite3
import time
import warnings
from contextlib import closing

import numpy as np
from rigs import times_ms, trained

from railedge.edge.measurements.features import extract_features
from railedge.edge.measurements.isolation import isolate_run
from railedge.edge.measurements.pass_facts import Mark, assess
from railedge.edge.measurements.spectrum import power_spectrum
from railedge.edge.pipeline.installation import load_installation
from railedge.edge.pipeline.recorded_runs import open_runs, recorded_passes
from railedge.edge.predictions.context import DerivationContext
from railedge.edge.predictions.history import History
from railedge.edge.runtimes.networks import Networks
from support.big_log import make_big_log
from support.workspace import Workspace

_NEAREST = (
    *("Max", "Min", "Peak to peak distance", "Mean", "Mean absolute deviation", "Root mean square"),
    *("Standard deviation", "Variance", "Skewness", "Kurtosis", "Spectral centroid", "Spectral spread"),
    *("Spectral entropy", "Max power spectrum", "Wavelet energy", "Wavelet entropy"),
)
_SIGNAL = np.random.default_rng(600).normal(size=5000).astype(np.float32)
_WORK = "SELECT measure_ms + life_ms + history_ms FROM timings WHERE run_id = (SELECT max(id) FROM runs)"


def tsfel_ms(names=_NEAREST):
    import tsfel

    chosen = {
        domain: {name: how for name, how in features.items() if name in names}
        for domain, features in tsfel.get_features_by_domain().items()
    }
    warnings.simplefilter("ignore")
    return np.median(times_ms(lambda: tsfel.calc_window_features(chosen, _SIGNAL, 2000, verbose=0), 40))


def features(_):
    ours = np.median(times_ms(lambda: extract_features(_SIGNAL, power_spectrum(_SIGNAL)), 2000))
    theirs, plain = tsfel_ms(), tsfel_ms(_NEAREST[:-2])
    print(f"Features: {ours:.3f} ms. TSFEL: {theirs:.1f} ms, {theirs / ours:.0f}×; no wavelets {plain / ours:.0f}×")


def work_ms(log):
    with closing(sqlite3.connect(log)) as db:
        return np.array(db.execute(_WORK).fetchall())


def alone_ms(work, runs):
    """Measurements, CHI, both networks and the date, in a loop as the peers are timed."""
    installation = load_installation(work / "railedge.toml", work / "bundle")
    site, networks = installation.site, Networks(installation.bundle, "onnxruntime")
    context, histories, taken_ms = (
        DerivationContext(installation.rules, installation.bundle.manifest, networks.run),
        {},
        [],
    )
    for number, run in enumerate(open_runs(runs, site.config)):
        passes = list(recorded_passes(run, site.survey))
        started = time.perf_counter()
        measured = list(isolate_run(passes, site.config))
        isolating_s = (time.perf_counter() - started) / len(measured)
        for each in measured:
            history = histories.setdefault(each.rail_pass.segment, History())
            started = time.perf_counter() - isolating_s
            facts = assess(each, number * context.step_s, site.config, site.responses)
            result = history.advance(facts, [Mark(-0.5, "renewed")], context)
            if (
                result.forecast is not None
                and result.life_left is not None
                and result.curve_days
                and result.curve_days[1]
            ):
                taken_ms.append(1000 * (time.perf_counter() - started))
    return taken_ms


def one_pass(top):
    import torch

    from railedge.train.networks.life import LifeNetwork
    from railedge.train.settings import LifeSettings, preset

    work = trained(top)
    runs, log = sorted(work.folder.glob("run-*.rail")), work / "timed.db"

    def in_analyze_ms():
        for path in work.folder.glob("timed.*"):
            path.unlink()
        work.run("analyze", *runs, "--models", "bundle", "--log", log)
        # Only passes that went through both networks and got a date.
        whole = "AND pass_id IN (SELECT pass_id FROM derived WHERE life_left * days_to_limit AND forecast NOT NULL)"
        with closing(sqlite3.connect(log)) as db:
            return np.array(db.execute(f"{_WORK} {whole}").fetchall())

    torch.set_num_threads(1)
    paper, waveform = LifeNetwork(preset(LifeSettings, "paper"), 3, 5000).eval(), torch.randn(1, 3, 5000)

    def peers_ms():
        with torch.inference_mode():
            return tsfel_ms() + np.median(times_ms(lambda: paper(waveform), 40))

    for name, action in (("alone", lambda: alone_ms(work, runs)), ("in analyze, with its rows", in_analyze_ms)):
        for _ in range(3):  # a shared machine's speed wanders, so the peers are timed on either side
            before_ms, ours, after_ms = peers_ms(), action(), peers_ms()
            (p50, p99), theirs = np.percentile(ours, [50, 99]), (before_ms + after_ms) / 2
            print(f"Pass {name}: p50 {p50:.2f} ms, p99 {p99 / p50:.1f}×; peers {theirs:.1f} ms, {theirs / p50:.1f}×")
    trial = json.loads(work.run("bench", "--models", "bundle", "--json").stdout)["trials"][0]
    print("  bench, p50 ms:", {name: each["p50"] for name, each in trial["stages_ms"].items()})


def big(top):
    if not (top / "big/railedge.db").exists():
        make_big_log(top / "big")
    return Workspace(top / "big/small", config=None)


def long_history(top):
    """The daemon takes one more run over 100 m, whose segments have 1,000 earlier passes."""
    small, work = big(top), Workspace(top / "history", config=None)
    shutil.rmtree(work.folder)
    top.run(
        "simulate",
        "--out",
        "history",
        "--length-m",
        100,
        "--healthy-m",
        0,
        "--runs",
        925,
        "--every-days",
        1,
        "--start",
        "2028-01-01",
    )
    for name in ("calibration.json", "railedge.toml"):
        shutil.copy(small / name, work.folder)
    shutil.copy(top / "big/railedge.db", work / "long.db")
    runs = sorted(work.folder.glob("run-*.rail"))
    work.run("analyze", *runs[:900], "--log", "long.db")
    with closing(sqlite3.connect(work / "long.db")) as db:  # which leaves no journal, or the daemon would check the log
        assert db.execute("SELECT count(*) FROM passes WHERE segment_id = 1").fetchone() == (1000,)
    later = b"".join(path.read_bytes() for path in runs[900:])
    found = {}
    for log in ("long.db", "empty.db"):
        work.feed(later, "--log", log)
        found[log] = np.median(work_ms(work / log))
    print(f"After 1,000 passes: {found['long.db']:.2f} ms, {found['long.db'] / found['empty.db']:.2f}× a new log's")
    shutil.rmtree(work.folder)
