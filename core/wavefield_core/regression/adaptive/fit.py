"""Fit the adaptive estimator to a sample."""

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.errors import InvalidInput, LimitExceeded
from wavefield_core.regression.adaptive.assemble import neighbourhood_of, noise_of, smooth_tables
from wavefield_core.regression.adaptive.axes import Placer, learn_axis
from wavefield_core.regression.adaptive.dependence import Network
from wavefield_core.regression.adaptive.learner import Learner
from wavefield_core.regression.adaptive.model import AdaptiveModel
from wavefield_core.regression.adaptive.summary import details_of, notes_of
from wavefield_core.regression.adaptive.trees import boost
from wavefield_core.regression.data import Curves, Sample
from wavefield_core.regression.fitted import Fit, FitContext

MAX_COVARIATES = 50
FEWEST_ROWS = 3
_FEWEST_FOR_DEPENDENCE = 12
_FEWEST_FOR_TREES = 150


def check_sample(sample: Sample) -> None:
    for variable in (*sample.covariates, sample.response):
        if isinstance(variable, Curves):
            raise InvalidInput(
                f"{variable.name!r} holds curves, and the adaptive estimator takes numbers and "
                'categories. Use the estimator "functional".'
            )
    if len(sample.covariates) > MAX_COVARIATES:
        raise LimitExceeded(
            f"The adaptive estimator takes at most {MAX_COVARIATES} covariates, and there are "
            f"{len(sample.covariates)}. Leave some out."
        )
    if (n_rows := np.count_nonzero(sample.response.present)) < FEWEST_ROWS:
        raise InvalidInput(
            f"The adaptive estimator needs at least {FEWEST_ROWS} rows with a value of "
            f"{sample.response.name!r}, and there are {n_rows}. Add rows."
        )


def _standardised(values: Floats) -> tuple[Floats, float, float]:
    """The response about its median at unit variance, with absurd values pulled in first."""
    centre = float(np.quantile(values, 0.5, method="lower"))
    apart = values / 2 - centre / 2
    distances = np.abs(apart[apart != 0])
    if len(distances) == 0:
        return apart, centre, abs(centre) or 1.0
    usual = np.quantile(distances, 0.9, method="lower")
    apart = np.clip(apart / usual, -1e3, 1e3)
    return apart / apart.std(), centre, float(2 * usual * apart.std())


def _learn(learner: Learner, interactions: bool, context: FitContext) -> None:
    learner.reweigh(2)
    learner.fit_errors(search=False, rescale=False)
    for number, effort in enumerate((1.5, 1.0, 3.0)):
        if interactions and number < 2:
            learner.choose_pairs()
        else:
            learner.reweigh()
        learner.fit_details(effort)
        if number < 2:
            learner.fit_errors(search=True, rescale=number > 0)
            learner.fit_errors(search=False, rescale=True)
        context.progress(0.25 * (number + 1))


def fit_adaptive(sample: Sample, context: FitContext, *, interactions: bool = True) -> Fit:
    observed = sample.response.present
    rows = np.flatnonzero(observed)
    covariates = [c.take(rows) for c in sample.covariates if not isinstance(c, Curves)]
    axes = tuple(learn_axis(covariate) for covariate in covariates)
    places = Placer(axes)(np.array([c.values for c in covariates], np.float64))[0]
    response, centre, unit = _standardised(sample.response.values[rows])
    variances = np.ones(len(rows)) if sample.weights is None else 1 / sample.weights[rows]
    graph = sample.graph
    linked = graph is not None and graph.n_edges > 0 and len(rows) >= _FEWEST_FOR_DEPENDENCE
    network = Network(graph, rows) if graph and linked else None
    rng = np.random.default_rng(context.seed)
    learner = Learner(axes, places, response, variances / variances.mean(), network, rng)
    _learn(learner, interactions, context)
    forest = None
    worthwhile = interactions and len(axes) > 1 and len(rows) >= _FEWEST_FOR_TREES
    if worthwhile and (boosted := boost(places, learner.residuals, learner.errors, rng)):
        forest = boosted.forest
        learner.residuals -= boosted.fitted
        learner.tree_freedom = boosted.freedom
        learner.fit_errors(search=True, rescale=True)
        learner.reweigh(0)
    learner.errors.fit_unit(learner.residuals, learner.freedom)
    level, tables = smooth_tables(learner.smooth)
    tables += [detail.table(learner.smooth) for detail in learner.details.values()]
    tables += [crowd.table() for crowd in learner.crowds]
    neighbourhood = neighbourhood_of(learner, graph, observed) if graph else None
    margin = 0.1 * np.ptp(response)
    model = AdaptiveModel(
        axes,
        centre,
        unit,
        (float(response.min() - margin), float(response.max() + margin)),
        level,
        tuple(tables),
        forest,
        noise_of(learner, neighbourhood.marginal if neighbourhood else 0.0),
        neighbourhood,
        float(np.var(response - learner.residuals)),
    )
    chosen = {"interactions": interactions}
    if not context.diagnostics:
        return Fit(model, len(rows), chosen)
    details = details_of(model, learner, sample)
    return Fit(model, len(rows), chosen, details, notes_of(model, learner))
