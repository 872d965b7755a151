"""The trend model's forecasts, as the board would give them."""

from collections.abc import Iterator

import numpy as np

from railedge.edge.config import DAY_S
from railedge.train.evaluation.scores import Trace
from railedge.train.fitting.checkpoints import Checkpoint, TrendNotes
from railedge.train.fitting.loop import predict
from railedge.train.fitting.trend_examples import Origins

# The paper's stages end at its passes 40, 85 and 98.
STAGES = {"early": (0, 40 / 98), "middle": (40 / 98, 85 / 98), "late": (85 / 98, np.inf)}


def trend_traces(
    checkpoint: Checkpoint[TrendNotes], origins: list[Origins], *, guarded: bool = True
) -> Iterator[tuple[str, Trace]]:
    """Yields each trace with its number of steps ahead, and the furthest ones again with their stage."""
    model = checkpoint.notes.model
    for each in origins:
        if not len(each.steps):
            continue
        life, windows = each.life, each.windows
        estimates = model.estimate(predict(checkpoint.network, windows), windows)
        estimates[:, guarded & ~model.knows(windows)] = np.nan
        damped = model.damped(windows, model.horizon)
        for ahead in range(model.horizon):
            days, truth = (each.steps + ahead + 1) * model.step_s / DAY_S, each.futures[:, ahead]
            baselines = {"last_value": windows[:, -1], "damped_linear": damped[:, ahead]}
            trace = Trace(life.name, days, truth, estimates[..., ahead], baselines).where(np.isfinite(truth))
            yield f"ahead {ahead + 1}", trace
        if life.is_whole:
            lived = (life.ages_s[0] + trace.at * DAY_S) / life.span_s
            for stage, (begins, ends) in STAGES.items():
                yield f"stage {stage}", trace.where((begins <= lived) & (lived < ends))
