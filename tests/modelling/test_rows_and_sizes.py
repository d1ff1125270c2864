"""How a table's rows, sizes and folds reach an estimator, and what is refused on the way."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal, assert_equal
from pydantic import ValidationError

from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.predictor import FitResult
from wavefield_formats.graphs.named import graph_from_edges
from wavefield_formats.limits import Limits
from wavefield_modelling.fit import check_fit, fit_model
from wavefield_modelling.fit_summary import summarise_fit
from wavefield_modelling.sample import build_sample
from wavefield_modelling.specs.fit_spec import FitSpec

LIMITS = Limits()
EDGES = pa.table({"source": list("abcde"), "target": list("bcdef")})
GRAPH = graph_from_edges(EDGES, weights=False, limits=LIMITS)
COLUMNS = {"id": list("abcdef"), "x": [1, 2, 3, 4, 5, 6], "y": [1, 2, 1, 3, 1, 4], "n": [5] * 6}
EXPOSURE, TRIALS = {"exposure_column": "n"}, {"trials_column": "n"}
SIEVE = {"estimator": {"type": "sieve"}}


def spec_of(**fields):
    return FitSpec(**{"table": "", "response": "y", "covariates": ["x"]} | fields)


def table_with(**second_row):
    """The second row has these values."""
    changed = {k: [COLUMNS[k][0], v, *COLUMNS[k][2:]] for k, v in second_row.items()}
    return pa.table(COLUMNS | changed)


@pytest.mark.parametrize(
    ("fields", "cells", "message"),
    [
        (EXPOSURE | TRIALS, {}, "remove one"),
        (EXPOSURE | {"family": "gaussian"}, {}, "'gaussian' takes no exposure_column"),
        (EXPOSURE | {"family": "binomial"}, {}, "give the trials in its place"),
        (TRIALS | {"family": "poisson"}, {}, "'poisson' takes no trials_column"),
        ({"exposure_column": "Y"}, {}, "exposure_column and response both name the column 'y'"),
        (TRIALS | {"weight_column": "n"}, {}, "trials_column and weight_column both"),
        ({"fold_column": "y"}, {}, "fold_column and response both"),
        (SIEVE | {"family": "poisson"}, {}, "'sieve' .* takes no family 'poisson'"),
        (SIEVE | EXPOSURE, {}, "'sieve' .* takes no exposure_column"),
        (SIEVE | TRIALS, {}, "'sieve' .* takes no trials_column"),
        (SIEVE | {"covariates": []}, {}, "covariates is empty"),
        (SIEVE | {"unknown_nodes": "drop"}, {"id": "a"}, "'a' is repeated.*\"adaptive\" takes"),
        (SIEVE | {"unknown_nodes": "keep"}, {"id": "z"}, "leaves 1 node with no row: 'b'"),
        (SIEVE, {"id": "z"}, "to leave their edges out.$"),
        ({}, {"id": "z"}, 'or "keep" to predict them'),
        ({"family": "tweedie"}, {"y": -1}, "'y', row 2, has -1. .*gaussian"),
        (EXPOSURE, {"y": -1}, "'y', row 2, has -1. .*remove exposure_column"),
        ({"family": "gamma"}, {"y": 0}, "row 2, has 0. .*tweedie"),
        ({"family": "poisson"}, {"y": 2.5}, "row 2, has 2.5. .*weight_column"),
        ({"family": "binomial"}, {}, r"row 2, has 2 \(the first of 3 such rows\).* 0 or 1"),
        (TRIALS, {"y": 6}, "row 2, has 6. 'n' is 5 there"),
        (TRIALS, {"y": 0.4}, "row 2, has 0.4. Successes are whole"),
        (TRIALS, {"n": 4.5}, "'n', row 2, has 4.5. Trials must be a whole"),
        (TRIALS, {"n": None}, "'n', row 2, has no value"),
        (EXPOSURE, {"n": -2}, "'n', row 2, has -2"),
        (EXPOSURE, {"n": 0}, "'y', row 2, has 2. 'n' is 0 there"),
        ({"fold_column": "n"}, {}, "has 1 label"),
        ({"fold_column": "n"}, {"n": 6}, "largest fold of 'n' held out: .*at least 3 rows"),
        ({"fold_column": "n", "period": 2}, {}, "use cross_validate"),
    ],
)
def test_a_fit_that_cannot_be_right_is_refused_at_once(fields, cells, message):
    with pytest.raises((InvalidInput, ValidationError), match=message):
        check_fit(spec_of(**fields), table_with(**cells), GRAPH, limits=LIMITS)


@pytest.mark.parametrize(
    ("fields", "cells", "response"),
    [
        ({"family": "poisson", "weight_column": "n"}, {"y": 2.5}, 2.5),
        (EXPOSURE, {"y": 2.5}, 2.5),
        (EXPOSURE, {"y": None, "n": -999}, np.nan),
        (TRIALS, {"y": 0, "n": 0}, np.nan),
    ],
)
def test_ratios_are_learned_and_empty_rows_are_not(fields, cells, response):
    bound = build_sample(spec_of(**fields), table_with(**cells), GRAPH)
    assert_array_equal(bound.sample.response.values, [1, response, 1, 3, 1, 4])
    assert any("Did not learn from 1 row" in note for note in bound.notes) == np.isnan(response)
    assert bound.sample.nodes is None


@pytest.mark.parametrize(
    "cells",
    [
        [True, False, None, True, False, True],
        ["Yes", "NO", "", " yes", "no", "YES"],
        ["TRUE", "false", "NA", "True", "No", "yes"],
    ],
)
def test_truth_words_are_ones_and_zeros(cells):
    sample = build_sample(spec_of(), pa.table(COLUMNS | {"y": cells}), None).sample
    assert_array_equal(sample.response.values, [1, 0, np.nan, 1, 0, 1])


def test_a_stray_word_among_answers_is_the_one_named():
    table = pa.table(COLUMNS | {"y": ["yes", "no", "no", "maybe", "no", "yes"]})
    with pytest.raises(InvalidInput, match="row 4, has 'maybe'"):
        build_sample(spec_of(), table, None)


@pytest.mark.parametrize("graph", [GRAPH, None])
def test_the_sample_does_not_depend_on_the_order_of_rows_even_within_a_node(graph):
    rng = np.random.default_rng(0)
    few = {name: rng.integers(1, 3, 200) for name in ("y", "n", "w", "fold")}
    ids = rng.choice(["a", "b", "d", "e", "z" if graph else None], 200)
    table = pa.table({"id": ids, "x": rng.choice([0, 1, np.nan], 200), **few})
    spec = spec_of(weight_column="w", fold_column="fold", unknown_nodes="keep", **EXPOSURE)

    def arrays(table):
        bound = build_sample(spec, table, graph)
        sample = bound.sample
        assert bound.node_ids.take(sample.nodes) == bound.row_ids()
        assert_array_equal(sample.exposure.values, table["n"].to_numpy()[bound.rows])
        values = [each.values for each in (*sample.covariates, sample.response, sample.exposure)]
        return [*values, sample.weights, sample.nodes, bound.folds]

    assert_equal(arrays(table.take(rng.permutation(200))), arrays(table))


def test_ids_make_groups_only_if_one_repeats_and_the_estimator_takes_them():
    def nodes(ids, **fields):
        return build_sample(spec_of(**fields), pa.table(COLUMNS | {"id": ids}), None).sample.nodes

    assert nodes(["b", None, "a", "b", "", "a"]).tolist() == [0, 0, 1, 1, 2, 3]
    assert nodes(["b", None, "a", None, "", ""]) is None
    assert nodes(list("aabbcc"), **SIEVE) is None
    with pytest.raises(InvalidInput, match="covariates is empty"):
        nodes(list("abcdef"), covariates=[])


def test_cross_validation_needs_five_groups():
    table = pa.table({"id": list("abcd") * 5, "x": range(20), "y": range(20)})
    with pytest.raises(InvalidInput, match="needs 5 ids with a response, and there are 4"):
        check_fit(spec_of(cross_validate=True), table, limits=LIMITS)


def test_of_very_many_outliers_the_worst_are_named_by_their_place_in_the_table():
    spec, numbers = spec_of(filter={"odd": 1}, **SIEVE), np.arange(3000)
    table = pa.table({"odd": numbers % 2, "x": numbers, "y": 2.0 * numbers})
    predictor = fit_model(spec, table, limits=LIMITS).predictor
    result = FitResult(predictor, 1500, {}, discounted={row: 1 / row for row in range(1, 1201)})
    summary = summarise_fit(spec, build_sample(spec, table, None), result)
    assert (summary["n_outliers"], len(summary["outliers"])) == (1200, 1000)
    worst = {"id": None, "place": "row 2402", "response": 4802, "weight": 1 / 1200}
    assert summary["outliers"][0] == worst
    assert "row 2394 and 1,195 more. `outliers` lists the worst 1,000" in summary["notes"][-1]
