"""The trend paper's Tables 2 and 4, its stages and its optimisers. Its data is not public."""

import math
import tempfile
from collections.abc import Iterator
from itertools import combinations, pairwise, product

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import LocallyLinearEmbedding
from sklearn.preprocessing import StandardScaler

from railedge.edge.measurements.chi_fit import ChiFit, log_features
from railedge.edge.measurements.features import FEATURE_NAMES
from railedge.edge.predictions.steps import StepSeries
from railedge.firmware_bridge.blocks import Array
from railedge.firmware_bridge.common.messages import RailedgeError, logger
from railedge.firmware_bridge.common.tables import table
from railedge.train.datasets.life import Dataset, Life
from railedge.train.evaluation.protocols import TRAINING_SHARE, TREND_LEAK
from railedge.train.evaluation.scores import STAGES, pooled, trend_traces
from railedge.train.fitting.chi import ChiCheckpoint, make_chi
from railedge.train.fitting.examples import Origins, origins_of
from railedge.train.fitting.screening import score
from railedge.train.fitting.trend import fit_on_origins
from railedge.train.search import functions
from railedge.train.search.study import SamplerName
from railedge.train.search.tuning import trend_job
from railedge.train.settings import TrendSettings, changed, preset
from railedge.train.simulation.site import simulate_site

_CHANNELS: list[dict[str, object]] = [{"offset_m": 1.25}, {"offset_m": -1.25}, {"mount": "bogie"}]
_TABLE_2 = {
    "RMS": (0.1134, 0.8336, 0.9043, 0.6171),
    "PCA": (0.1546, 0.8706, 0.9021, 0.6424),
    "LLE": (0.1753, 0.8983, 0.9098, 0.6611),
    "CHI": (0.2165, 0.9322, 0.9280, 0.6922),
}
_STAGES = ((1, 40, 3.4), (41, 85, 0.6), (86, 98, 1.6))
# The preset, the optimiser that tunes it, and the claimed RMSE, MAE and R².
_TABLE_4: dict[str, tuple[str, SamplerName | None, tuple[float, ...]]] = {
    "TCN": ("tcn", None, (0.415, 0.309, 0.82)),
    "TCN-GRU": ("tcn-gru", None, (0.341, 0.227, 0.878)),
    "BiTCN-BiGRU": ("bitcn-bigru", None, (0.315, 0.194, 0.896)),
    "SA-BiTCN-BiGRU": ("paper", None, (0.239, 0.13, 0.94)),
    "with CPO": ("paper", "cpo", (0.171, 0.119, 0.969)),
    "with MICPO": ("paper", "micpo", (0.119, 0.095, 0.985)),
    "railedge's default": ("default", None, ()),
}
_SHORT_EPOCHS = 200

_NEIGHBOURS = 10
_KNOT_PLACES = 100


def reproduce_trend(given: Dataset | None, trials: int, seeds: int, full: bool, epochs: int | None) -> Iterator[str]:
    dataset = given or simulate_site(_CHANNELS, 3000, 3, "corrugation", "fast_flat_fast", 0, both_ways=False)
    if len(dataset.lives) != 1:
        raise RailedgeError(f"the paper's tables are of one life, and the data has {len(dataset.lives)}.")
    chi = make_chi(dataset)
    (life,) = chi.select(dataset).lives
    yield f"One life of {len(life.visits)} passes ({dataset.domain.replace('simulated', 'SIMULATED')})."
    yield "Our copy of the paper has lost its equations and its list of features, so this is a reconstruction."

    scores = {name: score([series]).row for name, series in indicators(life, chi.fit).items()}
    rows = [
        [name, *(f"{own:.3f} ({claim:.3f})" for own, claim in zip(scores[name], _TABLE_2[name], strict=True))]
        for name in scores
    ]
    yield table("Table 2: health indicators, measured (and claimed)", ["", *"MSRC"], rows)
    yield f"\nThe paper has the CHI best by C. Here {max(scores, key=lambda name: scores[name][-1])} is."

    found = stages(smoothed(chi.fit.distance(life.features, life.visits[0].side)))
    claimed, measured = ([f"passes {a}–{b}, {rise:+.1f}" for a, b, rise in each] for each in (_STAGES, found))
    by_stage = zip(STAGES, claimed, measured, strict=True)
    yield table("Stages, and the CHI's rise in each", ["", "claimed", "measured"], by_stage)

    yield from _ladder(dataset, chi, trials, seeds, epochs or (None if full else _SHORT_EPOCHS), epochs)
    yield "\nTable 5 cannot be reproduced: its rivals' names and figures are lost from our copy."

    yield from _optimisers(seeds)


def _optimisers(seeds: int) -> Iterator[str]:
    """CPO beside MICPO on each function, centred as published and then shifted."""
    rows = []
    no_worse = {False: 0, True: 0}  # by whether the function is shifted
    for benchmark, shifted in product(functions.BENCHMARKS, (False, True)):
        cpo = functions.median_best(benchmark, seeds, shifted=shifted, improved=False)
        micpo = functions.median_best(benchmark, seeds, shifted=shifted, improved=True)
        rows.append([f"{benchmark.name}, shifted" if shifted else benchmark.name, benchmark.minimum, cpo, micpo])
        if micpo <= cpo:
            no_worse[shifted] += 1
    title = f"Figure 8: the best value in {functions.EVALUATIONS:,} evaluations, as the median of {seeds} seeds"
    yield table(title, ["", "minimum", "CPO", "MICPO"], rows)
    centred, moved = no_worse[False], no_worse[True]
    yield f"\nMICPO is no worse than CPO on {centred} of the 6 functions as published, and on {moved} when shifted."


def _ladder(
    dataset: Dataset, chi: ChiCheckpoint, trials: int, seeds: int, papers_epochs: int | None, epochs: int | None
) -> Iterator[str]:
    rows: dict[str, Array] = {}
    for label, (name, sampler, _) in _TABLE_4.items():
        logger.info(f"Training {label}")
        settings = preset(TrendSettings, name)
        own_epochs = epochs if name == "default" else papers_epochs
        settings = changed(settings, horizon=1, epochs=own_epochs or settings.epochs)
        (whole,) = origins_of(chi.select(dataset).lives, chi.fit, dataset.step_s, settings)
        past, future = whole.split(TRAINING_SHARE)
        if sampler:
            with tempfile.TemporaryDirectory() as folder:
                job = trend_job([past], chi, dataset.step_s, settings, 0)
                settings = job.search(f"sqlite:///{folder}/tuning.db", trials, sampler, 0)[0]
        runs = [_one_step(past, [future, whole], chi, dataset.step_s, settings, seed) for seed in range(seeds)]
        rows[label] = np.mean([run["network"] for run in runs], axis=0)
    rows |= {name: runs[0][name] for name in ("last_value", "damped_linear")}
    claims = {label: " / ".join(f"{value:.3f}" for value in claim) for label, (*_, claim) in _TABLE_4.items()}
    shortened = f". Shortened to {papers_epochs} epochs from 1,000" if papers_epochs else ""
    yield table(
        f"Table 4: one step ahead, as the mean of {seeds} seeds. Each search has {trials} trials{shortened}",
        ["", "claimed RMSE / MAE / R²", "RMSE", "MSE", "MAE", "R²", "R² with the training part"],
        [[label, claims.get(label), *row.tolist()] for label, row in rows.items()],
    )
    ladder = np.array([rows[label][0] for label in claims if claims[label]])
    yield f"\nLEAK. {TREND_LEAK}"
    yield (
        f"Of the paper's {len(ladder) - 1} rungs, {(np.diff(ladder) < 0).sum()} lower the RMSE. Of its {len(ladder)} "
        f"networks, {(ladder < rows['last_value'][0]).sum()} beat repeating the last value."
    )


def _one_step(
    past: Origins, parts: list[Origins], chi: ChiCheckpoint, step_s: float, settings: TrendSettings, seed: int
) -> dict[str, Array]:
    checkpoint = fit_on_origins([past], chi, step_s, settings, seed)
    test, whole = (pooled([next(trend_traces(checkpoint, [part], guarded=False))[1]]) for part in parts)
    return {
        by: np.array([each["rmse"], (each["rmse"] or 0) ** 2, each["mae"], each["r2"], whole[by]["r2"]], float)
        for by, each in test.items()
    }


def indicators(life: Life, fit: ChiFit) -> dict[str, Array]:
    """Each is smoothed alike, and runs from 0 to 1, because the score R changes with an offset."""
    selected = StandardScaler().fit_transform(log_features(life.features)[:, fit.columns])
    embedding = LocallyLinearEmbedding(n_neighbors=_NEIGHBOURS, n_components=1, eigen_solver="dense")
    raw = {
        "RMS": life.features[:, FEATURE_NAMES.index("rms")],
        "PCA": PCA(1, svd_solver="full").fit_transform(selected)[:, 0],
        "LLE": embedding.fit_transform(selected)[:, 0],
        "CHI": fit.distance(life.features, life.visits[0].side),
    }
    scaled = {}
    for name, values in raw.items():
        rising = smoothed(values * np.sign(np.cov(values, np.arange(len(values)))[0, 1]))
        scaled[name] = (rising - rising.min()) / (np.ptp(rising) or 1)
    return scaled


def smoothed(values: Array) -> Array:
    series = StepSeries()
    return np.array([series.add(step, float(value), 1) for step, value in enumerate(values)])


def stages(chi: Array) -> list[tuple[int, int, float]]:
    """The first pass, the last pass and the rise of each of the three joined lines that fit best, with hindsight."""
    at = np.arange(len(chi))

    def fitted(knots: tuple[int, ...]) -> Array:
        basis = np.column_stack([np.ones(len(at)), *(np.maximum(at - knot, 0) for knot in (0, *knots))])
        return np.asarray(basis @ np.linalg.lstsq(basis, chi, rcond=None)[0])

    places = range(3, len(chi) - 3, math.ceil(len(chi) / _KNOT_PLACES))
    knots = min(combinations(places, 2), key=lambda knots: float(np.square(fitted(knots) - chi).sum()))
    line = fitted(knots)
    firsts = (1, *(knot + 2 for knot in knots))  # passes count from 1, and a knot ends its stage
    spans = pairwise((0, *knots, len(chi) - 1))
    return [(first, b + 1, float(line[b] - line[a])) for first, (a, b) in zip(firsts, spans, strict=True)]
