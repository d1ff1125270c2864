"""What every registered estimator owes its callers, from a table to a reloaded model."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from wavefield_core.estimators.predictor import FitContext
from wavefield_core.estimators.report_sample import draw_report_sample
from wavefield_formats.graphs.named import graph_from_edges
from wavefield_formats.limits import Limits
from wavefield_modelling.model import Model
from wavefield_modelling.model_file.codec import decode_model, encode_model
from wavefield_modelling.predict import predict as predict_table
from wavefield_modelling.sample import build_sample
from wavefield_modelling.specs.estimators.registry import ESTIMATORS
from wavefield_modelling.specs.fit_spec import FitSpec

N = 300
pytestmark = pytest.mark.parametrize("kind", ESTIMATORS)


def make_table(shift=0.0, scale=1.0):
    rng = np.random.default_rng(5)
    a, b = rng.random((2, N))
    y = np.sin(4 * a) + b + 0.2 * np.sin(np.arange(N) / 9) + rng.normal(0, 0.1, N)
    y[::17] = np.nan
    return pa.table({"id": np.arange(N), "a": a, "b": b, "y": shift + scale * y})


def fit(kind, table, context=FitContext()):  # noqa: B008
    edges = pa.table({"source": np.arange(N - 1), "target": np.arange(1, N)})
    graph = graph_from_edges(edges, weights=False, limits=Limits())
    fields = {"response": "y", "covariates": ["a", "b"], "estimator": {"type": kind}}
    spec = FitSpec(table="", graph="", **fields)
    bound = build_sample(spec, table, graph)
    variables = (*bound.sample.covariates, bound.sample.response)
    before = [each.values.copy() for each in variables]
    spec.estimator.check(bound.sample, context)
    fitted = spec.estimator.fit(bound.sample, context).model
    for variable, values in zip(variables, before, strict=True):
        assert_array_equal(variable.values, values)
    report_sample = draw_report_sample(fitted, bound.sample, 0)
    return Model(fitted, bound.schema, bound.row_ids(), report_sample, fields | {"n_rows": N})


def predict(model, table, level=0.9):
    return predict_table(model, table, level=level, limits=Limits()).table


def test_a_refit_and_a_reload_predict_the_same(kind):
    table = make_table()
    model = fit(kind, table)
    content = encode_model(model)
    assert encode_model(fit(kind, table)) == content
    assert predict(decode_model(content), table) == predict(model, table)


def test_the_order_of_the_rows_does_not_matter(kind):
    table = make_table()
    shuffled = table.take(np.random.default_rng(0).permutation(N))
    assert predict(fit(kind, shuffled), table) == predict(fit(kind, table), table)


def test_a_row_is_predicted_alike_in_any_batch(kind):
    table = make_table()
    model = fit(kind, table)
    whole = predict(model, table)
    for rows in ([], [7], [299, 0, 0]):
        part = predict(model, table.take(pa.array(rows, pa.int64())))
        assert part.schema == whole.schema
        for name in ("prediction", "std_error", "lower", "upper"):
            assert_allclose(part[name], whole[name].to_numpy()[rows], rtol=1e-12)


def test_the_response_s_units_carry_through(kind):
    plain = predict(fit(kind, make_table()), make_table())
    dollars = predict(fit(kind, make_table(250_000, 1024)), make_table())
    for name in ("prediction", "lower", "upper"):
        assert_allclose((dollars[name].to_numpy() - 250_000) / 1024, plain[name], atol=0.01)


def test_a_far_row_is_flagged_and_stays_near_the_data(kind):
    far = pa.table({"a": [1e9, -1e300, 0.5], "b": [0.5, 1e300, 0.5]})
    reply = predict(fit(kind, make_table(100)), far).to_pydict()
    assert reply["extrapolated"] == [True, True, False]
    # `adaptive` carries a trend on, for at most two more ranges of each covariate.
    assert_allclose(reply["prediction"], 101, atol=10 if kind == "adaptive" else 6)
    assert np.isfinite([reply["lower"], reply["upper"]]).all()


def test_skipping_diagnostics_changes_no_prediction_and_progress_only_rises(kind):
    table, shares = make_table(), []
    context = FitContext(progress=shares.append)
    full = predict(fit(kind, table, context), table, None)
    assert shares == sorted(shares)
    assert all(0 <= share <= 1 for share in shares)
    lean = predict(fit(kind, table, replace(context, diagnostics=False)), table, None)
    assert_allclose(lean["prediction"], full["prediction"], rtol=1e-9)
