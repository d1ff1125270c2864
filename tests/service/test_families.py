"""Counts, successes, amounts and grouped rows, from a request to the replies about its model."""

import base64
import re

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import special

from harness.api import ARROW, CSV, TABLE_TYPES, decode, refusal
from harness.data import ROOT, SIDS
from tests.support.samples import ring, ring_fit, sieve_fit
from wavefield_core.errors import LimitExceeded
from wavefield_formats.limits import Limits
from wavefield_modelling.model_file.codec import decode_model
from wavefield_modelling.predict import predict

ANSON = {"id": ["37007"], "births": [1570]}


@pytest.fixture(scope="module")
def api(embedded_client):
    return embedded_client


@pytest.fixture(scope="module")
def sids(api):
    """A disease map: counts with an exposure, and no covariates."""
    table, graph = api.store("tables", SIDS / "rows.csv"), api.store("graphs", SIDS / "edges.csv")
    fields = {"response": "deaths", "exposure_column": "births", "fold_column": "fold_random"}
    return api.fit(table=table, graph=graph, **fields)


@pytest.fixture(scope="module")
def clinics(api):
    """Successes out of trials, in 30 groups with no graph. The last row has no id."""
    rng = np.random.default_rng(0)
    group, x, n = np.arange(300) % 30, rng.normal(size=300), rng.integers(5, 30, 300)
    y = rng.binomial(n, special.expit(x + np.linspace(-1.5, 1.5, 30)[group]))
    columns = {"id": [*(f"c{g}" for g in group[:-1]), None], "ratio": x, "n": n, "y": y}
    return api.fit(
        table={"columns": columns}, response="y", covariates=["ratio"], trials_column="n"
    )


@pytest.fixture(scope="module")
def sieve(api):
    return api.fit(**sieve_fit())


def path(model, tail):
    return f"/v1/models/{model['id']}/{tail}"


def report(api, model):
    """The page's text, with that of its pictures."""
    page = api.get(path(model, "report")).raise_for_status().text
    pictures = [base64.b64decode(each).decode() for each in re.findall('base64,([^"]+)', page)]
    return " ".join(" ".join([page, *pictures]).split())


def test_a_summary_has_the_family_and_a_request_that_gives_the_model_again(api, sids):
    assert (sids["family"], sids["link"], sids["covariates"]) == ("poisson", "log", [])
    assert (sids["request"]["family"], sids["request"]["seed"]) == ("auto", 0)
    again = api.fit(**sids["request"] | {"fold_column": None})
    assert api.predict(again, ANSON) == api.predict(sids, ANSON)


def test_an_inline_request_is_repeated_with_ids(api, sieve):
    request = sieve["request"]
    assert (request["table"], request["graph"]) == (sieve["table_id"], sieve["graph_id"])
    assert (sieve["family"], sieve["link"], sieve["outliers"]) == ("gaussian", "identity", [])
    assert api.fit(**request)["request"] == request


@pytest.mark.parametrize("estimator", ["adaptive", "sieve"])
def test_an_earlier_model_is_gaussian(api, estimator):
    content = (ROOT / f"tests/data/models/2/{estimator}.wavefield").read_bytes()
    model = api.import_model(content).json()
    assert (model["family"], model["link"], model["request"]) == ("gaussian", "identity", None)


def test_given_folds_turn_cross_validation_on(sids):
    scores = sids["cross_validation"]
    assert (list(scores), scores["fold_column"]["n_rows"]) == (["fold_column"], 100)
    assert 1 < scores["fold_column"]["deviance"] < scores["fold_column"]["linear_deviance"] < 3


@pytest.mark.parametrize("media_type", TABLE_TYPES)
def test_ids_and_exposures_are_enough_to_predict(api, sids, media_type):
    rows = {"id": ["37007"] * 3, "births": [1570, 0, None]}
    reply = api.predict(sids, rows, media_type, diagnostics=True, exceeds=0.002)
    assert reply["prediction"] == [pytest.approx(1570 * reply["rate"][0]), 0, None]
    assert reply["rate_lower"][0] < reply["rate"][0] < reply["rate_upper"][0]
    assert reply["rate"][2] > 0
    assert reply["exceedance"][0] > 0.9


def test_an_empty_batch_has_the_same_columns(api, sids):
    reply = api.post(path(sids, "predict"), json={"rows": []})
    assert decode(reply) == {name: [] for name in api.predict(sids, {"births": [1]})}


@pytest.mark.parametrize(
    ("rows", "query", "message"),
    [
        ({"id": ["37007"]}, {}, "needs each row's exposure"),
        ({"births": [3, -1]}, {}, "'births', row 2, has -1"),
        (ANSON | {"id": ["x"]}, {}, "is not a node"),
        (ANSON, {"exceeds": "nan"}, "exceeds: input should be a finite number"),
    ],
)
def test_a_faulty_prediction_is_refused(api, sids, rows, query, message):
    assert message in refusal(api.send_table(path(sids, "predict"), rows, **query))


def test_the_parts_explain_a_prediction_and_count_towards_its_size(api, clinics):
    rows = {"id": ["c0", "c29"], "ratio": [1, 1], "n": [10, 10]}
    reply = decode(api.send_table(path(clinics, "predict.arrow"), rows, explain=True))
    total = np.sum([reply[name] for name in reply if name.startswith("part:")], axis=0)
    assert {"part:ratio", "part:baseline", "part:graph"} <= reply.keys()
    assert_allclose(special.expit(total), reply["rate"], atol=0.02)

    model = decode_model(api.get(path(clinics, "export")).content)
    limits = Limits(max_decoded_bytes=2 * 2 * 8)
    assert len(predict(model, pa.table(rows), limits=limits).table) == 2
    for option in ({"explain": True}, {"exceeds": 0.5}):
        with pytest.raises(LimitExceeded):
            predict(model, pa.table(rows), limits=limits, **option)


def test_other_estimators_have_an_expected_value_and_nothing_more(api, sieve):
    reply = api.predict(sieve, {"x": [0.5]}, diagnostics=True)
    assert reply["expected_lower"] == reply["mean_lower"]
    assert reply["expected_upper"] == reply["mean_upper"]
    for option in ("explain", "exceeds"):
        refused = api.send_table(path(sieve, "predict"), {"x": [0.5]}, **{option: 1})
        assert f"'sieve' does not take `{option}`" in refusal(refused)
    assert "has no nodes" in refusal(api.get(path(sieve, "nodes")))
    assert "ratio" not in decode(api.get(path(sieve, "effects")))


def test_an_unknown_id_is_a_new_group(api, clinics):
    rows = {"id": ["c0", "c29", "new", None, ""], "ratio": [0] * 5, "n": [1] * 5}
    reply = api.send_table(path(clinics, "predict"), rows).json()
    low, high, *new = reply["columns"]["rate"]
    assert low < 0.3 < new[0] == new[1] == new[2] < 0.7 < high
    [note] = reply["notes"]
    assert "1 id that the fit did not have" in note and "'new'" in note


def test_effects_are_ratios_too(api, clinics):
    effects = decode(api.get(path(clinics, "effects"), params={"points": 5}))
    for log, ratio in (("effect", "ratio"), ("lower", "ratio_lower"), ("upper", "ratio_upper")):
        assert_allclose(effects[ratio], np.exp(effects[log]))
    assert "ratio (covariate)" in effects


def test_nodes_are_a_table_that_can_be_read_in_ranges(api, sids, clinics):
    nodes = decode(api.get(path(sids, "nodes.arrow")))
    assert list(nodes) == ["id", "n_rows", "field", "field_std_error", "residual"]
    assert nodes["id"][np.argmax(nodes["field"])] == "37007"
    ranged = api.get(path(sids, "nodes?offset=98&limit=5"), headers={"Accept": ARROW})
    assert decode(ranged) == {name: values[98:] for name, values in nodes.items()}
    groups = decode(api.get(path(clinics, "nodes")))
    assert (groups["id"][-2:], groups["n_rows"][-3:]) == (["c29", None], [10, 9, 1])


def test_nodes_have_many_rows_or_none(api):
    table, edges = ring(60)
    rng = np.random.default_rng(1)
    nodes = rng.permutation(np.repeat(np.arange(1, 60), 4))
    ill = rng.random(len(nodes)) < special.expit(3 * np.cos(nodes * np.pi / 30))
    rows = {"id": np.array(table["id"])[nodes], "ill": np.where(ill, "Yes", "no")}
    model = api.fit(
        table=api.store("tables", rows, CSV),
        graph={"columns": edges},
        response="ill",
        unknown_nodes="keep",
        cross_validate=True,
    )
    assert (model["family"], model["n_rows"], model["graph"]["n_nodes"]) == ("binomial", 236, 60)
    assert decode(api.get(path(model, "nodes")))["n_rows"] == [0] + [4] * 59
    reply = api.predict(model, b"id\nn0000\nn0030\n", CSV)
    assert reply["prediction"][0] > 0.7 > 0.3 > reply["prediction"][1]
    score = model["cross_validation"]["random"]
    assert score["deviance"] < 0.8 * score["linear_deviance"]
    text = report(api, model)
    assert "at their own nodes" in text and "by graph distance" in text


def test_a_discounted_row_is_named(api):
    table = {name: values[::-1] for name, values in ring()[0].items()}
    table["y"][9] = 50.0
    model = api.fit(**ring_fit(table=api.store("tables", table, CSV)))
    worst = model["outliers"][0]
    assert (worst["id"], worst["place"], worst["response"]) == ("n0230", "line 11", 50)
    assert worst["weight"] < 0.1
    assert sum("less weight" in note for note in model["notes"]) == 1
    assert "'n0230' (line 11)" in model["notes"][-1]


def test_a_report_says_what_scale_it_is_on(api, sids, clinics):
    assert "the poisson family and the log link" in report(api, sids)
    text = report(api, clinics)
    for phrase in ("in 31 groups", "effect on log odds of y", "covariates and n alone"):
        assert phrase in text
    assert "Residual correlation" not in text


@pytest.mark.parametrize("family", ["negative_binomial", "gamma", "tweedie"])
def test_what_a_family_draws_it_can_fit_and_report(api, family):
    simulation = {
        "graph": {"lattice": {"shape": [15, 15]}},
        "fields": [{"name": "x", "eta": 0, "margin": "uniform"}],
        "response": {"family": family, "mean": "2*x", "exposure": 3},
    }
    drawn = api.run("simulations", simulation)
    fields = {"response": "y", "covariates": ["x"], "family": family, "exposure_column": "exposure"}
    model = api.fit(table=drawn["id"], graph=drawn["simulation"]["graph"], **fields)
    rows = api.rows(drawn)
    found = api.predict(model, {name: rows[name] for name in ("x", "exposure")})["prediction"]
    assert model["family"] == family
    assert np.mean(abs(np.log(found) - np.log(rows["truth"]))) < 0.25
    assert "logarithm of the mean of y per unit of exposure" in report(api, model)
