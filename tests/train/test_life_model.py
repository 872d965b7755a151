"""The parts of the life model whose right answers are known."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from railedge.edge.config import DAY_S, Limits
from railedge.edge.predictions.life_memory import LifeMemory
from railedge.edge.predictions.life_model import Curve, Familiar, LifeModel
from railedge.firmware_bridge.common.messages import RailedgeError
from railedge.train.datasets.life import Life, Visit
from railedge.train.fitting.examples import View
from railedge.train.fitting.life import share_by_age
from railedge.train.fitting.life_calibration import HeldOut, calibrate
from railedge.train.fitting.life_tasks import censored_loss
from railedge.train.networks.life import LifeNetwork
from railedge.train.networks.trend import TrendNetwork, TrendScales
from railedge.train.settings import PRESETS, LifeSettings, TrendSettings, changed, parse_assignments, preset

LIMITS = Limits(chi=5)


def life_of(days, *, ended=True, curve=lambda left: None):
    visits = [Visit(0, day * DAY_S, None, None, curve_days=curve(days - day)) for day in range(0, days + 1, 5)]
    return Life("", visits, 0.0, days * DAY_S if ended else None, LIMITS if ended else None)


def calibrated(lives, noise, outputs=lambda life: life.shares):
    rng, flat = np.random.default_rng(0), Curve(at=(0,), values=(0.5,))
    anything = Familiar(signatures=((0,),), reach=1)
    model = LifeModel(
        input="history",
        step_s=DAY_S,
        typical_s=1,
        oldest_s=1e9,
        limits=LIMITS,
        familiar=anything,
        by_age=flat,
        weights_with_age=(1,),
        weights_without_age=(1,),
    )
    held_out = []
    for number, life in enumerate(lives):
        shares = (outputs(life) + rng.normal(0, noise, len(life.visits))).clip(0, 1)
        held_out.append(
            HeldOut(View(number, life, None, False, False), np.column_stack([shares, shares]), shares[:, None])
        )
    return calibrate(model, held_out, LifeSettings(reads=("both",), age=False))


@pytest.mark.parametrize("points", [5000, 3000, 2500])
def test_the_papers_network_is_that_of_its_table_2(points):
    network = LifeNetwork(preset(LifeSettings, "paper"), 3, points).eval()
    (convolution, pool, _), recurrent = network.convolutions, network.recurrent
    assert (*convolution.weight.shape, *convolution.padding, pool.kernel_size) == (32, 3, 3, 1, 2)
    assert (recurrent.input_size, recurrent.hidden_size, recurrent.bidirectional) == (32, 32, True)
    assert network.steps == points // 2
    assert network(torch.randn(1, 3, points)).shape == (1, 1)


def test_every_comparison_is_another_network():
    def answer(network, inputs):
        return float(network.eval()(inputs)[0, 0].detach())

    answers = set()
    for kind, names in PRESETS.items():
        for name in names:
            torch.manual_seed(0)
            inputs, settings = torch.rand(1, 5, 64), preset(kind, name)
            if kind is LifeSettings:
                answers.add(answer(LifeNetwork(settings, 5, 64), inputs))
            else:
                answers.add(answer(TrendNetwork(settings, TrendScales(0, 1, 1)), inputs[:, 0, : settings.window]))
    assert len(answers) == 12


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("filter=8", "Did you mean 'filters'"),
        ("filters", "KEY=VALUE"),
        ("dropout=2", "dropout"),
        ("pooling=5", "multiple"),
    ],
)
def test_a_wrong_setting_is_named(assignment, message):
    with pytest.raises(RailedgeError, match=message):
        changed(TrendSettings(), **parse_assignments([assignment]))


def test_a_censored_life_is_only_ever_a_lower_bound():
    outputs = torch.tensor([0.1, 0.5, 0.9], requires_grad=True)
    losses = censored_loss(outputs, torch.tensor(0.5), torch.tensor(False))
    losses.sum().backward()
    assert (outputs.grad < 0).all()
    assert losses[2] < 1e-3 < 0.16 < losses[0]


def test_a_life_that_was_ground_early_does_not_shorten_the_others():
    whole = [life_of(100), life_of(200)]
    ages_s = np.array([50, 150]) * DAY_S
    assert share_by_age(whole)(ages_s) == pytest.approx([0.625, 0.25], abs=1e-3)
    assert share_by_age([*whole, life_of(20, ended=False)])(ages_s) == pytest.approx([0.625, 0.25], abs=1e-3)
    # One that outlived the first takes its weight to the second: a third of 0.5, and two thirds of 0.75.
    assert share_by_age([*whole, life_of(150, ended=False)])(ages_s)[0] == pytest.approx(2 / 3, abs=1e-3)


def test_the_interval_is_that_of_the_held_out_errors():
    low, share, high = calibrated([life_of(200)] * 30, noise=0.05).estimate(np.array([0.5]), None)
    assert (low, share, high) == pytest.approx((0.5 - 0.064, 0.5, 0.5 + 0.064), abs=0.01)
    assert np.isnan(calibrated([life_of(200)] * 2, noise=0.05).estimate(np.array([0.5]), None)[0])


def test_the_network_sets_dates_only_where_it_clearly_beat_the_growth_curve():
    late_at_first = life_of(300, curve=lambda left: left * (3 if left > 200 else 1))
    assert calibrated([late_at_first] * 12, noise=0.02).dating_zones == (2,)
    assert calibrated([late_at_first] * 4, noise=0.02).dating_zones == ()  # four wins could be luck
    assert calibrated([life_of(300, curve=lambda left: left)] * 12, noise=0.02).dating_zones == ()
    # A network that takes every life to last 300 days is found out by those that are still going.
    slow = replace(life_of(900, curve=lambda left: left + 100), end_s=None, limits=None)
    lives = [late_at_first] * 12 + [slow] * 12
    assert calibrated(lives, 0.02, lambda life: 1 - life.ages_s / (300 * DAY_S)).dating_zones == ()


def test_the_memory_takes_a_steps_median_and_survives_the_log():
    daily, shuttle = LifeMemory(), LifeMemory()
    for day in range(30):
        signature = np.full((1, 20), day / 10, np.float32)
        expected = daily.add(day * DAY_S, signature, None, DAY_S, 100 * DAY_S)
        for hour, error in enumerate((9, 0, 0)):
            inputs = shuttle.add(day * DAY_S + hour * 3600, signature + error, None, DAY_S, 100 * DAY_S)
            shuttle = LifeMemory.model_validate_json(shuttle.model_dump_json())
        np.testing.assert_array_equal(inputs, expected)
    assert inputs[20, 0] - inputs[0, 3] == pytest.approx(0.15)  # the baseline: the mean of days 0 to 3
