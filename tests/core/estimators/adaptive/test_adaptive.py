"""What the adaptive estimator recovers, and what it withstands."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from harness.adaptive import draw, fit, held_out, inside, numbers, planar, predict, rmse
from wavefield_core.errors import InvalidInput, LimitExceeded
from wavefield_core.estimators.data import MISSING, UNSEEN, Categories, Curves, Query

pytestmark = pytest.mark.filterwarnings("error")

GRID = np.linspace(0.005, 0.995, 500)[:, None]


def wave(x):
    return np.sin(6 * x[:, 0])


def terms(fitted):
    return {term["name"]: term for term in fitted.details["terms"]}


def test_a_jump_is_sharp_and_the_rest_stays_smooth():
    def truth(x):
        return wave(x) + 2 * (x[:, 0] > 0.37)

    x, noise = draw(1500)
    fitted = fit(x, truth(x) + 0.3 * noise)
    errors = predict(fitted, GRID)["mean"] - truth(GRID)
    assert np.abs(errors[np.abs(GRID[:, 0] - 0.37) > 0.004]).max() < 0.12
    assert fitted.details["effective_degrees_of_freedom"] < 15


def test_a_narrow_spike_is_not_taken_for_outliers():
    def truth(x):
        return 6 * np.exp(-(((x[:, 0] - 0.6) / 0.004) ** 2))

    x, noise = draw(1500, seed=1)
    peak, flat = predict(fit(x, truth(x) + 0.3 * noise), np.array([[0.6], [0.3]]))["mean"]
    assert peak == pytest.approx(6, abs=0.7)
    assert flat == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("kind", ["long tails", "a noisy patch"])
def test_a_few_wild_rows_are_not_taken_for_a_spike(kind):
    fine = np.linspace(0.01, 0.99, 5000)[:, None]
    for seed in range(8):
        x, noise = draw(2000, seed=seed)
        if kind == "long tails":
            noise /= np.sqrt(np.random.default_rng([seed, 1]).chisquare(2, len(x)) / 2)
        else:
            noise[np.abs(x[:, 0] - 0.6) < 0.03] *= 5
        columns = predict(fit(x, wave(x) + 0.4 * noise), fine)
        assert np.abs(columns["mean"] - wave(fine)).max() < 0.3
        assert columns["std_error"].max() < 0.3


def test_an_oblique_edge_between_two_covariates_is_followed():
    def truth(x):
        return 2.0 * (x[:, 0] + 0.6 * x[:, 1] > 0.8)

    x, noise = draw(1500, 2)
    new = draw(2000, 2, seed=9)[0]
    new = new[np.abs(new[:, 0] + 0.6 * new[:, 1] - 0.8) > 0.03]
    assert rmse(predict(fit(x, truth(x) + 0.3 * noise), new)["mean"], truth(new)) < 0.06


def test_a_weak_signal_falls_back_to_a_line():
    x, noise = draw(400, 3)
    found = terms(fit(x, 1.5 * x[:, 0] + noise))
    assert found["x1"]["effective_degrees_of_freedom"] < 2
    assert found["x1"]["size"] == pytest.approx(1.5 / 12**0.5, rel=0.25)
    assert found["x2"]["effective_degrees_of_freedom"] < 1


def test_one_interaction_is_found_among_fifty_covariates():
    x, noise = draw(800, 50)
    y = wave(x) + 6 * (x[:, 20] - 0.5) * (x[:, 33] - 0.5) + 0.3 * noise
    large = [name for name, term in terms(fit(x, y)).items() if term["size"] > 0.06]
    assert large == ["x1", "x21:x34"]


def test_without_interactions_the_model_is_additive():
    x, noise = draw(500, 2)
    fitted = fit(x, 4 * x[:, 0] * x[:, 1] + 0.1 * noise, interactions=False)
    a, b, c, d = predict(fitted, np.array([[0.1, 0.1], [0.1, 0.9], [0.9, 0.1], [0.9, 0.9]]))["mean"]
    assert a - b - c + d == pytest.approx(0, abs=1e-6)


def test_trees_take_up_an_interaction_of_three():
    def truth(x):
        return 3 * np.prod(np.sign(x - 0.5) + 1, axis=1) / 8

    x, noise = draw(2000, 3)
    new = draw(2000, 3, seed=9)[0]
    fitted = fit(x, truth(x) + 0.3 * noise)
    # No sum of functions of two covariates comes closer than 3 / 8.
    assert rmse(predict(fitted, new)["mean"], truth(new)) < 0.3
    assert "higher interactions" in terms(fitted)


def test_the_effects_add_up_to_the_mean():
    x, noise = draw(800, 2)
    fitted = fit(x, wave(x) + (x[:, 1] > 0.5) + 0.2 * noise, interactions=False)
    first, second = fitted.model.effects(40, 0.95)
    mean = predict(fitted, (*first.axes, *second.axes))["mean"]
    assert np.ptp(mean - first.estimate - second.estimate) < 1e-5
    assert np.all((first.lower < first.estimate) & (first.estimate < first.upper))


def test_correlated_covariates_widen_their_effects_but_not_the_mean():
    x, noise = draw(600, 2)
    x[:, 1] = x[:, 0] + 0.05 * x[:, 1]
    fitted = fit(x, 2 * x[:, 0] + 2 * x[:, 1] + 0.2 * noise)
    of_effect = fitted.model.effects(20, 0.95)[0].std_error[0]
    assert of_effect > 5 * np.median(predict(fitted, x)["std_error"])


@pytest.mark.parametrize("n_levels", [6, 200])
def test_categories_are_learned_and_unseen_ones_flagged(n_levels):
    x, noise = draw(1500)
    rng = np.random.default_rng(1)
    effects, codes = rng.standard_normal(n_levels), rng.integers(n_levels - 1, size=len(x))
    levels = tuple(map(str, range(n_levels)))
    fitted = fit((*numbers(x), Categories("kind", codes, levels)), effects[codes] + 0.2 * noise)
    asked = np.array([0, 1, 2, n_levels - 1, UNSEEN, MISSING])
    columns = predict(fitted, (*numbers(np.full((6, 1), 0.5)), Categories("kind", asked, levels)))
    assert np.all(np.abs(columns["mean"] - effects[asked])[:3] < 3.5 * columns["std_error"][:3])
    assert columns["unseen_category"].tolist() == [False] * 3 + [True] * 3
    assert columns["extrapolated"].tolist() == [False] * 3 + [True] * 3
    assert columns["std_error"][3:].min() > 3 * columns["std_error"][:3].max()


def test_a_missing_value_has_an_effect_of_its_own():
    x, noise = draw(600)
    y = wave(x) + 0.2 * noise
    reply = fit(x, y).model.predict(Query(numbers([[np.nan]])), 0.95)
    complete = reply.columns
    assert "'x1' is missing in 1 of the rows" in reply.notes[0]
    x[::5], y[::5] = np.nan, 3 + 0.2 * noise[::5]
    fitted = fit(x, y)
    gapped = predict(fitted, np.array([[np.nan], [0.5]]))
    assert_allclose(gapped["mean"], [3, np.sin(3)], atol=0.1)
    assert fitted.n_rows_used == 600 and "missing in 120" in fitted.notes[0]
    assert complete["extrapolated"][0] and not gapped["extrapolated"][0]
    assert complete["std_error"][0] > 0.5


def test_four_tied_values_take_at_most_four_parameters():
    x = np.repeat([1.0, 2, 3, 4], [16, 8, 4, 2])[:, None]
    y = np.repeat([3.0, 2, 1, 2], [16, 8, 4, 2]) + 0.1 * draw(30)[1]
    fitted = fit(x, y)
    assert fitted.details["effective_degrees_of_freedom"] <= 4
    assert 1 < predict(fitted, np.array([[2.5]]))["mean"][0] < 2


@pytest.mark.parametrize("n_rows", [3, 5, 13, 70])
@pytest.mark.parametrize("kind", ["constant x", "no x", "constant y", "no noise", "binary y"])
def test_degenerate_tables_give_finite_answers(n_rows, kind):
    x, y = draw(n_rows, 2)
    x = {"constant x": 0 * x, "no x": np.nan * x}.get(kind, x)
    y = {"constant y": 0 * y + 7, "no noise": x[:, 0], "binary y": 1.0 * (y > 0.5)}.get(kind, y)
    fitted = fit(x, y)
    json.dumps(fitted.details, allow_nan=False)
    columns = predict(fitted, np.vstack([x, [[0.5, 0.5]]]))
    assert all(np.isfinite(values).all() for values in columns.values())
    assert y.min() - np.ptp(y) - 1e-9 <= columns["mean"].mean() <= y.max() + np.ptp(y) + 1e-9


def test_the_units_of_x_and_y_do_not_matter():
    x, noise = draw(300, 2)
    y = wave(x) + 0.3 * noise
    plain, scaled = predict(fit(x, y), x), predict(fit(1e-150 * x, 1e120 * y), 1e-150 * x)
    for name in ("mean", "std_error", "upper"):
        assert_allclose(scaled[name] / 1e120, plain[name], atol=1e-5)


def test_a_skewed_covariate_with_a_far_value_keeps_its_resolution():
    noise = draw(800)[1]
    x = np.exp(2 * draw(800, seed=3)[1])[:, None]
    y = np.sin(np.log(x[:, 0])) + 0.2 * noise
    x[0] = 1e15
    new = np.geomspace(0.02, 50, 100)[:, None]
    assert rmse(predict(fit(x, y), new)["mean"], np.sin(np.log(new[:, 0]))) < 0.06


def test_a_line_goes_on_into_the_tail_of_a_skewed_covariate():
    x = np.exp(1.5 * draw(1000, seed=3)[1])[:, None]
    fitted = fit(x, x[:, 0] + 0.3 * draw(1000)[1])
    new = np.linspace(x.min(), x.max(), 200)
    assert np.abs(predict(fitted, new[:, None])["mean"] - new).max() < 0.01 * x.max()
    assert fitted.details["effective_degrees_of_freedom"] < 4


def test_one_far_row_with_an_absurd_response_does_not_set_a_slope():
    x, noise = draw(1000, seed=1)
    y = np.sin(6 * x[:, 0]) + 0.3 * noise
    x[0], y[0] = 30, 50
    between = predict(fit(x, y), np.array([[1.0], [15.0], [25.0]]))["mean"]
    assert np.abs(between).max() < 1.5


def test_a_rare_corner_with_a_huge_effect_is_not_left_as_noise():
    x, noise = draw(800, 4)
    y = 10 * (x[:, 0] > 0.84) * (x[:, 1] > 0.84) + 3 * x[:, 1] + 0.3 * noise
    corner = predict(fit(x, y, planar(800)), np.array([[0.93, 0.93, 0.5, 0.5]]))["mean"][0]
    assert corner == pytest.approx(12.8, abs=2)


@pytest.mark.parametrize("share", [0.003, 0.05, 0.15])
def test_absurd_responses_do_not_move_the_fit(share):
    x, noise = draw(1000, seed=2)
    y = wave(x) + (x[:, 0] > 0.5) + 0.3 * noise
    wrong = np.random.default_rng(0).random(len(y)) < share
    fitted = fit(x, y + 1e4 * wrong)
    errors = predict(fitted, GRID)["mean"] - wave(GRID) - (GRID[:, 0] > 0.5)
    assert np.abs(errors).max() < 1 and np.median(np.abs(errors)) < 0.05 + share / 5
    assert fitted.details["n_outliers"] == pytest.approx(wrong.sum(), abs=2)


def test_a_rare_level_with_a_huge_effect_is_believed():
    x, noise = draw(800)
    codes = 1 * (np.arange(800) % 60 == 0)
    covariates = (*numbers(x), Categories("kind", codes, ("usual", "rare")))
    assert (
        rmse(predict(fit(covariates, 100 * codes + noise), covariates)["mean"], 100 * codes) < 0.2
    )


def test_far_rows_follow_a_tempered_trend_with_wider_bands():
    x, noise = draw(300)
    columns = predict(fit(x, 3 * x[:, 0] + 0.2 * noise), np.array([[x.max()], [1.2], [1e300]]))
    assert_allclose(columns["mean"], [3, 3.6, 9], rtol=0.03)
    assert np.all(np.diff(columns["std_error"]) > 0)
    assert inside(columns, 3.6, "mean_")[1]


def test_a_jump_that_a_curve_has_half_absorbed_is_still_found():
    errors = []
    for seed in range(6):
        x, noise = draw(1000, seed=seed)
        mean = predict(fit(x, 0.7 * (x[:, 0] > 0.55) + 0.55 * noise), GRID)["mean"]
        errors.append(rmse(mean, 0.7 * (GRID[:, 0] > 0.55)) ** 2)
    assert np.mean(errors) < 0.004


def test_weights_are_precisions():
    x, noise = draw(4000)
    weights = np.where(np.arange(4000) % 10 == 0, 400.0, 1.0)
    y = wave(x) + noise / np.sqrt(weights)
    errors = [rmse(predict(fit(x, y, None, w), GRID)["mean"], wave(GRID)) for w in (weights, None)]
    assert errors[0] < 0.5 * errors[1]
    hidden = np.arange(4000) >= 2000
    assert inside(held_out(x, y, None, hidden, weights), y[hidden]).mean() > 0.92


def test_the_noise_is_followed_along_x():
    x, noise = draw(2000)
    columns = predict(fit(x, wave(x) + (0.1 + x[:, 0]) * noise), GRID[25:-25])
    assert_allclose(columns["noise_sd"], 0.1 + GRID[25:-25, 0], rtol=0.15)


def test_what_cannot_be_fitted_is_refused_by_name():
    x, y = draw(20, 51)
    with pytest.raises(LimitExceeded, match="at most 50 covariates"):
        fit(x, y)
    with pytest.raises(InvalidInput, match="at least 3 rows"):
        fit(x[:, :1], np.where(np.arange(20) < 2, y, np.nan))
    with pytest.raises(InvalidInput, match="'spectrum' holds curves"):
        fit((Curves("spectrum", x, np.arange(51.0)),), y)
