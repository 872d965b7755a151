"""The figures of docs/figures.md on the full physics. Simulating takes about 20 minutes on one core.

    OMP_NUM_THREADS=1 PYTHONPATH=tests python tests/benchmarks/physics.py FOLDER [RAILEDGE]

The recordings are kept in FOLDER for the next time. RAILEDGE is another release's command, to score in place of this.
"""

import shutil
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial, reduce
from operator import add
from pathlib import Path

import numpy as np

from support import physics
from support.workspace import RAILEDGE, Workspace

CARS = range(300, 306)


def recordings(folder, pattern, write):
    if len(list(folder.glob(pattern))) < 3:
        write(folder)
    return sorted(folder.glob(pattern))


def score_car(top, command, car):
    scores = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, case in physics.CASES.items():
            work = Workspace(Path(scratch) / case.form, config=None)
            work.command = command
            if not (work / "calibration.json").exists():
                write = partial(physics.write_calibration_runs, seed=car, form=case.form)
                physics.calibrate(work, recordings(top / str(car) / case.form, "calibration-*.rail", write))
            runs = recordings(top / str(car) / name, "run-*.rail", partial(physics.write_runs, case=case, seed=car))
            (work / "logs").mkdir()
            work.run("analyze", *runs, "--log", "logs/case.db")
            scores[name] = physics.score(work, case, car, "logs/case.db")
            shutil.rmtree(work / "logs")
    return scores


def show(name, score):
    rows = score.in_section if score.in_section.any() else np.ones(len(score.run), bool)
    ok = rows & score.is_ok
    medians = " / ".join(f"{db:.1f}" for db in score.median_db(ok))
    print(
        f"{name}: {ok.sum() / rows.sum():.0%} ok, {score.wrong_share(rows):.1%} of those over 3 dB, "
        f"median {medians} dB, "
        f"interval holds {score.is_within[ok].mean():.0%}; {score.missed} of {score.bad} missed; of {score.healthy} "
        f"healthy {score.listed} listed, {score.unchecked} unchecked, {score.dated} rows dated; "
        f"{dict(Counter(score.quality[rows & ~ok].tolist()))}"
    )
    if score.in_section.any():
        third = rows & (score.run == 2)
        filled = np.isfinite(score.error_db[third]).all(axis=1).mean()
        print(f"  third run: {filled:.0%} filled, median {score.median_db(third).round(1)} dB")


def main():
    top, command = Path(sys.argv[1]).resolve(), sys.argv[2] if len(sys.argv) > 2 else RAILEDGE
    with ProcessPoolExecutor(2) as pool:
        by_car = list(pool.map(partial(score_car, top, command), CARS))
    for name in physics.CASES:
        show(name, reduce(add, (scores[name] for scores in by_car)))


if __name__ == "__main__":
    main()
