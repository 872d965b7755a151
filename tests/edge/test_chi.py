import numpy as np
import pytest
from scipy import stats

from railedge.edge.measurements.chi_fit import LEVEL_FEATURES, fit_chi
from railedge.edge.measurements.features import FEATURE_NAMES, FEATURES, extract_features
from railedge.edge.measurements.measure import correct_outliers, fuse
from railedge.edge.measurements.spectrum import power_spectrum
from railedge.edge.predictions.steps import StepSeries
from support.signals import config_of

RIG = config_of().rig


def features_of(signal):
    return extract_features(signal, power_spectrum(signal))


def noise(seed, shape=5000):
    return np.random.default_rng(seed).normal(size=shape)


def test_the_features_of_a_sine_are_the_textbook_ones():
    found = dict(zip(FEATURE_NAMES, features_of(2 * np.sin(2 * np.pi * np.arange(5000) / 100)), strict=True))
    expected = {"peak_to_peak": 4, "mean_absolute": 4 / np.pi, "rms": 2**0.5, "kurtosis": 1.5, "crest_factor": 2**0.5}
    expected |= {"impulse_factor": np.pi / 2, "spectral_centroid": 0.01, "wavelet_energy_a4": 2}
    assert len(found) == 26
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.01)


def test_moments_agree_with_scipy_and_wavelet_energies_add_up():
    signal = np.random.default_rng(0).gamma(2, size=4096)
    found = dict(zip(FEATURE_NAMES, features_of(signal), strict=True))
    assert found["skewness"] == pytest.approx(stats.skew(signal), rel=1e-5)
    assert found["kurtosis"] == pytest.approx(stats.kurtosis(signal, fisher=False), rel=1e-5)
    assert sum(found[name] for name in found if "energy" in name) == pytest.approx(np.mean(signal**2), rel=1e-5)


def test_each_feature_follows_a_gain_by_its_stated_power():
    ratios = features_of(3 * noise(0)) / features_of(noise(0))
    np.testing.assert_allclose(ratios, [3.0**feature.gain_power for feature in FEATURES], rtol=1e-4)


def test_fusion_weighs_by_kurtosis_and_not_by_gain_and_keeps_the_level():
    channels = np.stack([100 * noise(0), np.random.default_rng(1).laplace(size=5000)])
    fused = fuse(channels)
    shares = np.linalg.lstsq((channels / channels.std(axis=1, keepdims=True)).T, fused, rcond=None)[0]
    kurtosis = stats.kurtosis(channels, axis=1, fisher=False)
    assert shares[1] / shares[0] == pytest.approx(kurtosis[1] / kurtosis[0], rel=0.01)
    np.testing.assert_allclose(fuse(2 * channels), 2 * fused)


def test_outlier_correction_removes_an_impact_and_keeps_a_burst():
    struck, burst = noise(0), noise(0)
    struck[100:105] = 50
    burst[1000:2000] += 2 * np.sin(np.arange(1000) / 5)
    assert correct_outliers(struck).std() == pytest.approx(1, abs=0.03)
    assert correct_outliers(burst).std() == pytest.approx(burst.std(), rel=0.01)


def test_distance_grows_with_level_and_smoother_rail_is_not_damage():
    fit = fit_chi({"left": np.array([features_of(noise(seed)) for seed in range(20)])}, LEVEL_FEATURES, RIG, None)
    distances = [fit.distance(features_of(gain * noise(99)), "left") for gain in (0.3, 1.15, 2, 4)]
    assert distances[0] == 0
    assert distances[1] < fit.threshold < distances[2]
    assert distances[3] == pytest.approx(2 * distances[2], rel=0.05)


def test_the_weights_of_the_components_do_not_cancel():
    healthy = np.array([features_of(noise(seed)) for seed in range(20)])
    fit = fit_chi({"left": healthy}, {"rms": 1, "variance": 1, "kurtosis": 1}, RIG, None)
    equal = type(fit).model_validate(fit.model_dump() | {"weights": [0.5, 0.5]})
    worn = features_of(3 * noise(99))
    assert fit.distance(worn, "left") / equal.distance(worn, "left") == pytest.approx((4 / 3) ** 0.5, rel=0.03)


def test_smoothing_takes_a_steps_median_and_fades_over_missed_steps():
    series = StepSeries()
    assert [series.add(time_s, value, 100) for time_s, value in ((0, 1), (1, 50), (2, 2))] == [1, 25.5, 2]
    assert series.add(100, 12, 100) == pytest.approx(0.3 * 12 + 0.7 * 2)
    assert series.add(290, 15, 100) == pytest.approx(0.51 * 15 + 0.49 * 5)
    np.testing.assert_allclose(series.window(6), [2, 2, 2, 5, 7.55, 10.1], rtol=1e-6)
