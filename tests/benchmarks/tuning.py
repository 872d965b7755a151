"""The samplers on a real tuning job, at an equal budget: python tests/benchmarks/tuning.py BEARING_FOLDER..."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from railedge.firmware_bridge.common.tables import table
from railedge.train.datasets.load import load_dataset
from railedge.train.fitting.chi import make_chi
from railedge.train.fitting.examples import origins_of
from railedge.train.search.tuning import trend_job
from railedge.train.settings import TrendSettings

TRIALS, SEEDS, EPOCHS = 40, 3, 3

if __name__ == "__main__":
    dataset, settings = load_dataset([Path(name) for name in sys.argv[1:]]), TrendSettings(epochs=EPOCHS)
    chi = make_chi(dataset)
    job = trend_job(origins_of(dataset.lives, chi.fit, dataset.step_s, settings), chi, dataset.step_s, settings, seed=0)
    rows = [["untuned", f"{job.error_of(settings):.4f}", None]]
    with tempfile.TemporaryDirectory() as folder:
        for sampler in ("micpo", "cpo", "tpe", "random"):
            bests = [job.search(f"sqlite:///{folder}/db", TRIALS, sampler, seed)[1].best_value for seed in range(SEEDS)]
            rows.append([sampler, f"{np.median(bests):.4f}", f"{min(bests):.4f}–{max(bests):.4f}"])
    print(table(f"Best validation RMSE in {TRIALS} trials, over {SEEDS} seeds", ["", "median", "range"], rows))
