"""Simulations and studies of counts, amounts and successes."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pydantic import ValidationError
from scipy import special, stats

from wavefield_core.errors import InvalidInput
from wavefield_formats.graphs.named import graph_from_edges
from wavefield_formats.limits import Limits
from wavefield_modelling.simulate import check_simulation, simulate
from wavefield_modelling.specs.simulation_spec import SimulationSpec
from wavefield_modelling.specs.study_spec import StudySpec
from wavefield_modelling.study import ChunkedStudy, plan_study

N, LIMITS = 400, Limits()
EDGES = pa.table({"source": np.arange(N - 1), "target": np.arange(1, N)})
GRAPH = graph_from_edges(EDGES, weights=False, limits=LIMITS)
FIELDS = [{"name": "x", "eta": 0, "margin": "uniform"}, {"name": "e", "eta": 0.3}]
# What each family is given, and the variance that it should have at a mean m and a size s.
FAMILIES = {
    "poisson": ({"exposure": "2 + x"}, lambda m, s: m),
    "negative_binomial": ({"exposure": 3, "size": 2}, lambda m, s: m + m**2 / 2),
    "gamma": ({"dispersion": 0.3}, lambda m, s: 0.3 * m**2),
    "tweedie": ({"dispersion": 2, "power": 1.3}, lambda m, s: 2 * m**1.3),
    "binomial": ({"trials": "round(5 + 9*x)"}, lambda m, s: m * (1 - m / s)),
}


def request(replications=1, **response):
    response = {"mean": "x - 0.5"} | response
    return {"graph": "", "fields": FIELDS, "response": response, "replications": replications}


def draw(replications, **response):
    spec = SimulationSpec(**request(replications, **response))
    table = simulate(spec, graph=GRAPH, limits=LIMITS).table
    return {name: table[name].to_numpy() for name in table.column_names}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_response_has_its_family_s_mean_and_variance(family):
    given, variance = FAMILIES[family]
    drawn = draw(100, family=family, **given)
    sizes = drawn.get("exposure", drawn.get("trials", 1))
    inverse = special.expit if family == "binomial" else np.exp
    assert_allclose(drawn["truth"], sizes * inverse(drawn["x"] - 0.5))
    residuals = (drawn["y"] - drawn["truth"]) / np.sqrt(variance(drawn["truth"], sizes))
    assert (residuals.mean(), residuals.var()) == pytest.approx((0, 1), abs=0.04)
    assert (drawn["y"].min() == 0) == (family != "gamma")
    assert (drawn["y"] % 1 == 0).all() == (family not in ("gamma", "tweedie"))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_replication_is_the_same_however_many_are_drawn(family):
    few, many = (draw(n, family=family, noise="e", **FAMILIES[family][0]) for n in (2, 11))
    assert all((few[name] == many[name][: 2 * N]).all() for name in few)
    assert (few["y"][:N] != few["y"][N:]).any()


def test_the_truth_averages_the_latent_field_out():
    counts = draw(100, family="poisson", noise="e", noise_sd="x")
    assert_allclose(counts["truth"], np.exp(counts["x"] - 0.5 + counts["x"] ** 2 / 2))
    assert counts["y"].sum() == pytest.approx(counts["truth"].sum(), rel=0.03)
    assert np.corrcoef(counts["y"], counts["e"])[0, 1] > 0.3
    shares = draw(1, family="binomial", mean=-2, noise="e", noise_sd=3)
    assert_allclose(shares["truth"], stats.norm(-2, 3).expect(special.expit), rtol=1e-6)


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ({}, "gaussian response needs noise"),
        ({"noise": "e", "exposure": 2}, "'gaussian' takes no exposure"),
        ({"family": "poisson", "trials": 2}, "'poisson' takes no trials"),
        ({"family": "poisson", "size": 2}, "'poisson' has no size"),
        ({"family": "poisson", "noise_sd": 2}, "name that as noise"),
        ({"family": "poisson", "name": "exposure", "exposure": 2}, "'exposure' is used twice"),
        ({"family": "binomial", "trials": 2.5}, "trials is 2.5, but must be a whole number"),
    ],
)
def test_a_faulty_response_is_refused_before_drawing(response, message):
    with pytest.raises((InvalidInput, ValidationError), match=message):
        check_simulation(SimulationSpec(**request(**response)), None, GRAPH, limits=LIMITS)


@pytest.mark.parametrize(
    ("response", "message"),
    [({"exposure": "x - 1"}, "exposure is -0.* at x = "), ({"mean": 50}, "logarithm of the rate")],
)
def test_a_value_that_cannot_be_drawn_is_named(response, message):
    with pytest.raises(InvalidInput, match=message):
        draw(1, family="poisson", **response)


@pytest.mark.parametrize(
    ("response", "study", "message"),
    [
        ({"exposure": 2}, {}, "'sieve' fits by least squares, and takes no response.exposure"),
        ({}, {"family": "poisson"}, "'sieve' fits by least squares, and takes no family"),
        ({}, {"family": "gamma"}, "poisson response has values that the family 'gamma' does not"),
        ({"exposure": 2}, {"family": "gaussian"}, "takes no response.exposure"),
    ],
)
def test_a_study_refuses_fits_that_cannot_take_its_samples(response, study, message):
    body = {"simulation": request(family="poisson", **response), **study}
    with pytest.raises((InvalidInput, ValidationError), match=message):
        plan_study(
            StudySpec(**body, estimators={"a": {"type": "sieve"}}), None, GRAPH, limits=LIMITS
        )


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ({"family": "poisson", "exposure": "30 + 20*x"}, "poisson"),
        ({"family": "binomial", "trials": 60}, "auto"),
    ],
)
def test_a_study_scores_fits_against_the_truth_on_the_response_s_scale(response, family):
    spec = StudySpec(
        simulation=request(3, noise="e", noise_sd=0.3, **response),
        estimators={"default": {"type": "adaptive"}},
        family=family,
        coverage=True,
    )
    study = ChunkedStudy(spec, None, GRAPH, limits=LIMITS)
    [score] = study.combine([study.run_chunk(0, 1)]).table.to_pylist()
    assert score["rmse_mean"] < 4
    assert score["mean_coverage"] > 0.7
    assert 0.88 < score["prediction_coverage"] < 0.995
