"""A log of a long line, made quickly by repeating the analysed rows of a short simulated one.

Its rows have real sizes and, but for the last run's, scatter of their own, so they compress no better than real ones.
One segment of the left rail is over its limit. No other ever is.
"""

from contextlib import closing
from datetime import date, timedelta

import numpy as np

from railedge.edge.log.formats import LOG
from support.workspace import Workspace

LINE, SEGMENT_M = "simulated", 25
_FIRST_DAY = date(2026, 1, 5)
_SCATTER_DB, _VARIANTS = 0.7, 32
_SPEED_MPS = 60 / 3.6
_LAST_RUN = "SELECT id FROM small.acquisitions ORDER BY start_s DESC LIMIT 1"
_OVER = "SELECT segment_id FROM small.passes JOIN small.derived ON pass_id = id WHERE days_to_limit = 0"


def simulated_log(folder, length_m, runs, every_days, grind_days):
    """A calibrated car's analysed runs, with the grindings marked."""
    grindings = [word for day in grind_days for word in ("--grind-day", day)]
    options = ("--length-m", length_m, "--runs", runs, "--every-days", every_days, "--start", _FIRST_DAY, *grindings)
    Workspace(folder.parent, config=None).run("simulate", "--out", folder.name, *options)
    work = Workspace(folder, config=None)
    work.run("calibrate", "response", *sorted(folder.glob("calibration-*.rail")))
    work.run("calibrate", "baseline", "calibration-60.rail")
    for day in grind_days:
        work.run("mark", "ground", "--from-m", 0, "--to-m", length_m, "--time", _FIRST_DAY + timedelta(day))
    work.run("analyze", *sorted(folder.glob("run-*.rail")))
    return work


def bad_start_m(length_km):
    return round(length_km * 1000 * 0.617 / SEGMENT_M) * SEGMENT_M


def multiply(source, target, length_km):
    """`source` is such a log. Each of its recordings becomes a live run of the whole length."""
    with closing(LOG.open_to_write(target)) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000")
        db.execute("PRAGMA foreign_keys = OFF")
        db.execute("ATTACH ? AS small", (str(source),))
        db.execute("BEGIN")
        for table in ("acquisitions", "records", "graphs", "line_rules"):
            _copy(db, table, f"small.{table} AS own")
        _copy(db, "marks", "small.marks AS own", to_m=length_km * 1000)
        _lay_segments(db, length_km)
        _scatter(db)
        for (number,) in db.execute("SELECT id FROM small.acquisitions ORDER BY start_s").fetchall():
            _add_run(db, number)
        _add_checkpoints(db)
        db.execute("COMMIT")
        db.execute("PRAGMA main.journal_mode = WAL")
    return target


def _copy(db, table, source, **changed):
    names = [row["name"] for row in db.execute(f"PRAGMA main.table_info({table})")]
    cells = ", ".join(str(changed.get(name, f"own.{name}")) for name in names)
    db.execute(f"INSERT INTO main.{table} SELECT {cells} FROM {source}")


def _lay_segments(db, length_km):
    whole = "SELECT segment_id FROM small.passes WHERE faults = '' GROUP BY 1 HAVING count(*) = :runs"
    runs = {"runs": db.execute("SELECT count(*) FROM small.acquisitions").fetchone()[0]}
    ever_over = {segment_id for (segment_id,) in db.execute(_OVER)}
    bad = db.execute(f"{_OVER} AND acquisition_id = ({_LAST_RUN}) ORDER BY chi DESC LIMIT 1").fetchone()
    assert bad, "the short line must end with a segment over its limit"
    sound = [segment_id for (segment_id,) in db.execute(whole, runs) if segment_id not in ever_over]
    places = [(rail, start_m) for start_m in range(0, length_km * 1000, SEGMENT_M) for rail in ("left", "right")]
    models = np.random.default_rng(0).choice(sound, len(places)).tolist()
    models[places.index(("left", bad_start_m(length_km)))] = bad["segment_id"]
    db.execute("CREATE TEMP TABLE laid (id INTEGER PRIMARY KEY, rail, start_m, model)")
    db.executemany("INSERT INTO laid VALUES (NULL, ?, ?, ?)", [(*a, b) for a, b in zip(places, models, strict=True)])
    changed = {"id": "laid.id", "rail": "laid.rail", "start_m": "laid.start_m", "end_m": f"laid.start_m + {SEGMENT_M}"}
    _copy(db, "segments", "laid JOIN small.segments AS own ON own.id = model", **changed)


def _scatter(db):
    """Variants of each pass's levels, all downward, so that none crosses a limit."""
    db.execute("CREATE TEMP TABLE variants (model, variant, gain, rms_um, depth_um, PRIMARY KEY (model, variant))")
    (last,) = db.execute(_LAST_RUN).fetchone()
    query = "SELECT id, acquisition_id, rms_um, depth_um FROM small.passes LEFT JOIN small.roughness ON pass_id = id"
    rng = np.random.default_rng(1)
    for model, acquisition_id, *blobs in db.execute(query).fetchall():
        gains = 10 ** (-np.abs(rng.normal(2, 1, (_VARIANTS, 9))) * _SCATTER_DB * (acquisition_id != last) / 20)
        levels = np.frombuffer(b"".join(blob or bytes(16) for blob in blobs), "<f4")
        rows = enumerate(zip(gains[:, 8].tolist(), (levels * gains[:, :8]).astype("<f4"), strict=True))
        variants = [(model, at, gain, each[:4].tobytes(), each[4:].tobytes()) for at, (gain, each) in rows]
        db.executemany("INSERT INTO variants VALUES (?, ?, ?, ?, ?)", variants)


def _add_run(db, number):
    db.execute("CREATE TEMP TABLE made (id INTEGER PRIMARY KEY, segment_id, rail, start_m, model, variant)")
    (before,) = db.execute("SELECT coalesce(max(id), 0) FROM main.passes").fetchone()
    variants = np.random.default_rng(number).integers(
        _VARIANTS, size=db.execute("SELECT count(*) FROM laid").fetchone()[0]
    )
    db.create_function("variant_of", 1, lambda segment_id: int(variants[segment_id - 1]))
    db.execute(
        "INSERT INTO made SELECT ? + laid.id, laid.id, laid.rail, start_m, own.id, variant_of(laid.id) "
        "FROM small.passes AS own JOIN laid ON own.segment_id = model WHERE acquisition_id = ?",
        (before, number),
    )
    (start_s,) = db.execute("SELECT start_s FROM acquisitions WHERE id = ?", (number,)).fetchone()
    placed = {name: f"made.{name}" for name in ("id", "segment_id", "rail")} | {"side": "made.rail"}
    timed = {"first_sample": "CAST(start_m * 120 AS INTEGER)", "time_s": f"{start_s} + start_m / {_SPEED_MPS}"}
    _copy(db, "passes", "made CROSS JOIN small.passes AS own ON own.id = model", **placed, **timed)
    of_a_pass = "made CROSS JOIN variants USING (model, variant) CROSS JOIN small.{} AS own ON pass_id = model"
    levels = {name: f"variants.{name}" for name in ("rms_um", "depth_um")}
    _copy(db, "roughness", of_a_pass.format("roughness"), pass_id="made.id", **levels)
    _copy(db, "derived", of_a_pass.format("derived"), pass_id="made.id", chi="chi * gain")
    _copy(db, "timings", of_a_pass.format("timings"), pass_id="made.id", run_id=number, latency_ms="4 / gain", missed=0)
    passes, length_m = db.execute("SELECT count(*), max(start_m) FROM made").fetchone()
    counters = f"'$.passes', {passes}, '$.samples_received', {round(length_m * 120)}, '$.deadline_misses', 0"
    status = f"json_set(status, {counters}, '$.max_latency_ms', 6)"
    ended = {"id": number, "is_live": 1, "updated_s": start_s + length_m / _SPEED_MPS, "status": status}
    _copy(db, "runs", "small.runs AS own LIMIT 1", **ended)
    db.execute("DROP TABLE made")


def _add_checkpoints(db):
    """Each at the pass that repeats its own. The car's review has only one, after the last pass."""
    repeated = (
        "laid JOIN small.checkpoints AS own ON task = 2 AND subject = model "
        "JOIN small.passes AS was ON was.segment_id = model AND was.time_s = own.time_s "
        "JOIN main.passes AS now ON now.segment_id = laid.id AND now.acquisition_id = was.acquisition_id"
    )
    _copy(db, "checkpoints", repeated, subject="laid.id", time_s="now.time_s")
    latest = "small.checkpoints AS own WHERE task = 1 ORDER BY own.time_s DESC LIMIT 1"
    _copy(db, "checkpoints", latest, time_s="(SELECT max(time_s) FROM main.passes)")


def make_big_log(folder, length_km=200, runs=100):
    """About 3 GB at this size. The short line that it repeats is left in `small`."""
    small = folder / "small"
    if not (small / "railedge.db").exists():
        simulated_log(small, 1000, runs, 7, grind_days=range(150, 7 * runs - 200, 150))
    return multiply(small / "railedge.db", folder / "railedge.db", length_km)
