"""Counts, rates, prices and grouped rows get right answers with no family named."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from harness.adaptive import (
    at_rows,
    fit_hiding,
    fit_sample,
    inside,
    predict,
    sample_of,
    smooth_field,
    town,
)
from harness.real_sets import read_real_set

pytestmark = pytest.mark.filterwarnings("error")

SEEDS = range(3)


@pytest.mark.parametrize(
    "form", ["counts", "ratio", "per 1,000", "per 100,000", "relative weights"]
)
@pytest.mark.parametrize("n_covariates", [0, 1])
def test_the_risk_of_a_hot_spot_rises_with_its_deaths(form, n_covariates):
    sids = read_real_set("nc-sids")[1]
    deaths, births = sids.response.values.copy(), sids.exposure.values
    usual, anson, risks = deaths.sum() / births.sum(), np.argmax(deaths / births), []
    for deaths[anson] in (6, 10, 15, 30):
        y, role, unit = {
            "counts": (deaths, {"exposure": usual * births}, 1),
            "ratio": (np.round(deaths / births / usual, 2), {"weights": usual * births}, 1),
            "per 1,000": (np.round(1e3 * deaths / births, 1), {"weights": births}, 1e3 * usual),
            "per 100,000": (np.round(1e5 * deaths / births), {"weights": births}, 1e5 * usual),
            "relative weights": (deaths / births / usual, {"weights": births / births.mean()}, 1),
        }[form]
        sample = sample_of(sids.covariates[:n_covariates], y, sids.graph, **role)
        fitted = fit_sample(sample)
        assert not fitted.discounted
        risks.append(at_rows(fitted, sample)["rate"][anson] / unit)
    assert np.all(np.diff(risks) > 0) and 1.8 < risks[2] < 3.5


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("on_graph", [False, True])
def test_counts_get_whole_limits_that_are_never_negative(seed, on_graph):
    rng = np.random.default_rng(seed)
    _, graph, field = town(rng, 600)
    x = rng.random((600, 1))
    eta = 0.5 + np.sin(6 * x[:, 0]) + 0.5 * field * on_graph
    sample = sample_of(x, rng.poisson(np.exp(eta)), graph if on_graph else None)
    fitted = fit_sample(sample)
    columns = at_rows(fitted, sample)
    assert fitted.details["link"] == "log"
    assert columns["lower"].min() == 0 and np.all(columns["upper"] % 1 == 0)
    assert np.mean((np.log(columns["prediction"]) - eta) ** 2) < (0.08 if on_graph else 0.02)
    assert columns["prediction"].sum() == pytest.approx(sample.response.values.sum(), rel=0.01)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rare_yes_gets_probabilities(seed):
    rng = np.random.default_rng(seed)
    x = rng.random((2000, 2))
    chance = special.expit(-5.5 + 4 * x[:, 0])
    sample = sample_of(x, rng.random(2000) < chance)
    fitted = fit_sample(sample)
    columns = at_rows(fitted, sample)
    assert fitted.details["family"] == "binomial"
    for name in ("prediction", "mean_lower", "rate_lower", "rate_upper", "lower", "upper"):
        assert 0 <= columns[name].min() <= columns[name].max() <= 1
    assert np.mean((special.logit(columns["rate"]) - special.logit(chance)) ** 2) < 0.25


@pytest.mark.parametrize("seed", SEEDS)
def test_raw_prices_are_fitted_as_well_as_their_logarithm(seed):
    rng = np.random.default_rng(seed)
    _, graph, field = town(rng, 900)
    x, hidden = rng.random((900, 2)), rng.random(900) < 0.3
    logs = 11 + 1.5 * x[:, 0] + 0.5 * np.sin(6 * x[:, 1]) + 0.4 * field + 0.3 * rng.normal(size=900)
    prices = np.exp(logs).round(-2)
    raw = fit_hiding(sample_of(x, prices, graph), hidden)[1]
    logged = fit_hiding(sample_of(x, logs, graph), hidden)[1]
    variances = ((logged["upper"] - logged["lower"]) / 3.92) ** 2
    both = raw["prediction"], np.exp(logged["prediction"] + variances / 2)
    ours, of_logs = np.mean((both - prices[hidden]) ** 2, axis=1)
    assert ours < 1.15 * of_logs and raw["lower"].min() > 0


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("on_graph", [False, True])
def test_amounts_with_zeros_and_a_long_tail_keep_their_total(seed, on_graph):
    rng = np.random.default_rng(seed)
    _, graph, field = town(rng, 1200)
    x = rng.random((1200, 2))
    y = (rng.random(1200) > 0.4) * rng.lognormal(5 + 1.5 * x[:, 0] + 0.3 * field, 1.2)
    sample = sample_of(x, y, graph if on_graph else None)
    fitted = fit_sample(sample)
    columns = at_rows(fitted, sample)
    assert fitted.details["family"] == "tweedie" and not fitted.discounted
    assert columns["prediction"].sum() == pytest.approx(y.sum(), rel=0.05)
    assert columns["lower"].min() >= 0 and 0.01 < np.mean(y > columns["upper"]) < 0.04


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("sign", [1, -1])
def test_skewed_noise_leaves_some_rows_in_each_tail(seed, sign):
    rng = np.random.default_rng(seed)
    x, hidden = rng.random((6000, 1)), np.arange(6000) >= 1500
    y = np.sin(6 * x[:, 0]) + sign * 0.5 * (rng.lognormal(size=6000) - np.exp(0.5))
    columns = fit_hiding(sample_of(x, y), hidden)[1]
    assert 0.01 < np.mean(y[hidden] < columns["lower"]) < 0.04
    assert 0.01 < np.mean(y[hidden] > columns["upper"]) < 0.04


def share_holding_zero(sample):
    [idle] = [each for each in fit_sample(sample).model.effects(40, 0.95) if each.term == "x2"]
    return np.mean((idle.lower <= 0) & (idle.upper >= 0))


def test_an_idle_covariate_of_a_group_has_no_effect():
    shares, groups = [], np.repeat(np.arange(50), 30)
    for rng in map(np.random.default_rng, range(8)):
        x = np.column_stack([rng.random(1500), rng.random(50)[groups]])
        y = np.sin(6 * x[:, 0]) + rng.normal(size=50)[groups] + rng.normal(size=1500)
        shares.append(share_holding_zero(sample_of(x, y, nodes=groups)))
    assert np.mean(shares) > 0.9


def test_an_idle_covariate_that_is_smooth_in_space_has_no_effect():
    shares = []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        xy, graph, field = town(rng, 500)
        x = np.column_stack([rng.random(500), smooth_field(rng, xy, 0.6) if seed % 2 else xy[:, 0]])
        y = np.sin(6 * x[:, 0]) + field + 0.5 * rng.normal(size=500)
        shares.append(share_holding_zero(sample_of(x, y, graph)))
    assert np.mean(shares) > 0.9


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("span", [3, 20])
def test_a_trend_goes_on_in_an_interval_that_widens_gradually(seed, span):
    years = np.linspace(2020 - span, 2020, 300)[:, None]
    y = 2 * (years[:, 0] - 2019) + np.random.default_rng(seed).normal(size=300)
    later = 2020 + np.array([0, 0.01, 1, 2, 3])
    columns = predict(fit_sample(sample_of(years, y)), later[:, None])
    assert abs(columns["prediction"][-1] - 8) < 6 / 3
    widths = columns["upper"] - columns["lower"]
    assert np.all(np.diff(widths) > 0) and widths[1] < 1.01 * widths[0] and widths[-1] < 8
    assert inside(columns, 2 * (later - 2019), "mean_").all()


def test_a_curve_that_levels_off_or_turns_is_not_sent_away():
    rng = np.random.default_rng(0)
    x = rng.random((800, 1))
    for truth in (np.tanh(8 * x[:, 0]), np.sin(20 * x[:, 0])):
        columns = predict(
            fit_sample(sample_of(x, truth - 2 + 0.1 * rng.normal(size=800))), np.array([[1], [2]])
        )
        assert np.ptp(columns["prediction"]) < 0.3


@pytest.mark.parametrize("kind", ["shifted", "rating", "wild values", "mean of ratings"])
def test_a_response_that_is_never_negative_may_stay_gaussian(kind):
    rng = np.random.default_rng(0)
    x, noise, raters = rng.random((800, 1)), rng.normal(size=800), rng.integers(5, 30, 800)
    y, weights = {
        "shifted": (4 + 2 * np.sin(6 * x[:, 0]) + 0.3 * noise, None),
        "rating": (np.rint(4 + 3 * x[:, 0] + 0.8 * noise), None),
        "wild values": (5 + 3 * x[:, 0] + 0.5 * noise + 1e5 * (rng.random(800) < 0.03), None),
        "mean of ratings": (
            np.rint(raters * (2 + 2 * x[:, 0]) + raters**0.5 * noise) / raters,
            1.0 * raters,
        ),
    }[kind]
    assert fit_sample(sample_of(x, y, None, weights)).details["family"] == "gaussian"


def test_a_price_that_no_gamma_law_explains_is_discounted_and_named():
    rng = np.random.default_rng(0)
    x = rng.random((600, 1))
    means = np.exp(11 + 2 * x[:, 0])
    y = means * rng.gamma(10, 0.1, 600)
    y[[7, 300]] *= 1000
    sample = sample_of(x, y, family="gamma")
    fitted = fit_sample(sample)
    assert sorted(fitted.discounted) == [7, 300]
    assert_allclose(at_rows(fitted, sample)["prediction"], means, rtol=0.1)


@pytest.mark.parametrize(("size", "family"), [(3.0, "negative_binomial"), (1e9, "poisson")])
def test_repeated_counts_are_negative_binomial_only_if_they_vary_more(size, family):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(200), 15)
    means = np.exp(1.5 + 0.5 * rng.normal(size=200)[groups]) * rng.gamma(size, 1 / size, 3000)
    sample = sample_of((), rng.poisson(means), nodes=groups, exposure=np.ones(3000))
    details = fit_sample(sample).details
    assert details["family"] == family
    assert details["family_parameters"] == pytest.approx({"size": 3} if size == 3 else {}, rel=0.25)
    assert details["dependence"]["node_sd"] == pytest.approx(0.5, rel=0.25)


@pytest.mark.parametrize("slope", [0.0, -0.4])
def test_the_rate_varies_with_the_exposure_only_where_the_data_say_so(slope):
    rng = np.random.default_rng(1)
    exposure = rng.lognormal(3, 1, 500)
    y = rng.poisson(exposure ** (1 + slope))
    sample = sample_of((), y, town(rng, 500)[1], exposure=exposure)
    fitted = fit_sample(sample)
    rates = at_rows(fitted, sample, [0, 0], sizes=np.array([10.0, 40.0]))["rate"]
    assert np.log(rates[1] / rates[0]) / np.log(4) == pytest.approx(slope, abs=0.03)
    assert [term["name"] for term in fitted.details["terms"]] == ["log exposure"] * bool(slope)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "tweedie", "binomial"])
@pytest.mark.parametrize("n_events", [0, 1, 3])
def test_a_response_that_is_almost_all_zero_gives_a_small_finite_mean(family, n_events):
    rng = np.random.default_rng(0)
    sample = sample_of(rng.random((80, 2)), np.arange(80) < n_events, town(rng, 80)[1])
    columns = at_rows(fit_sample(replace(sample, family=family)), sample)
    assert all(np.isfinite(values).all() for values in columns.values())
    assert 0 < columns["prediction"].sum() < 2 * n_events + 1


def test_a_few_small_counts_get_no_negative_limit():
    negative = []
    for rng in map(np.random.default_rng, range(10)):
        x = rng.random((100, 1))
        sample = sample_of(x, rng.poisson(2 + 4 * x[:, 0]))
        negative.append(np.mean(at_rows(fit_sample(sample), sample)["lower"] < 0))
    assert max(negative) == 0


def test_a_wild_count_is_discounted_where_no_node_can_own_it():
    rng = np.random.default_rng(0)
    x = rng.random((225, 1))
    y = np.append(9999, rng.poisson(3 * np.exp(x[1:, 0])))
    sample = sample_of(x, y, exposure=np.ones(225))
    fitted = fit_sample(sample)
    assert list(fitted.discounted) == [0]
    assert_allclose(at_rows(fitted, sample)["prediction"], 3 * np.exp(x[:, 0]), rtol=0.2)


@pytest.mark.parametrize(("family", "chosen"), [("auto", "tweedie"), ("poisson", "poisson")])
def test_large_whole_numbers_beside_zeros_keep_their_total(family, chosen):
    rng = np.random.default_rng(0)
    _, graph, field = town(rng, 300)
    y = rng.poisson(1e4 * np.exp(0.5 * field)) * (rng.random(300) > 0.2)
    sample = sample_of((), y, graph, exposure=np.ones(300), family=family)
    fitted = fit_sample(sample)
    assert fitted.details["family"] == chosen
    assert at_rows(fitted, sample)["prediction"].sum() == pytest.approx(y.sum(), rel=0.05)


def test_one_zero_among_prices_changes_little():
    errors = []
    for rng in map(np.random.default_rng, range(4)):
        _, graph, field = town(rng, 400)
        means = np.exp(12 + 0.4 * field)
        prices = means * rng.gamma(10, 0.1, 400)
        for prices[3] in (means[3], 0):
            sample = sample_of((), prices, graph)
            errors.append(
                np.mean(np.log(at_rows(fit_sample(sample), sample)["prediction"] / means) ** 2)
            )
    assert np.mean(errors[1::2]) < 1.2 * np.mean(errors[::2])


def test_a_very_long_tail_in_a_small_sample_is_not_discounted():
    for rng in map(np.random.default_rng, range(8)):
        y = rng.lognormal(3, 2, 100) * (rng.random(100) > 0.4)
        assert fit_sample(sample_of(rng.random((100, 1)), y)).details["family"] == "tweedie"


def test_bands_allow_for_a_field_that_rare_events_cannot_show():
    covered = []
    for rng in map(np.random.default_rng, range(6)):
        _, graph, field = town(rng, 600)
        chance = special.expit(-2.5 + 0.5 * field)
        sample = sample_of((), rng.random(600) < chance, graph)
        covered.append(inside(at_rows(fit_sample(sample), sample), chance, "rate_").mean())
    assert np.mean(covered) > 0.9
