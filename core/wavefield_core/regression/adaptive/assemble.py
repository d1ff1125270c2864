"""From the state of a finished fit to the tables and numbers that a model stores."""

import numpy as np
from scipy import special

from wavefield_core.arrays import Flags, Floats
from wavefield_core.graphs.graph import Graph
from wavefield_core.regression.adaptive.errors import Errors
from wavefield_core.regression.adaptive.learner import Learner
from wavefield_core.regression.adaptive.model import NORMAL_QUANTILES, Noise
from wavefield_core.regression.adaptive.neighbourhood import Neighbourhood
from wavefield_core.regression.adaptive.smooth import Smooth
from wavefield_core.regression.adaptive.tables import Table

_SHARED_ERRORS = 14
_SAMPLED_ROWS = 4000


def smooth_tables(smooth: Smooth) -> tuple[Floats, list[Table]]:
    """The level and each term's table, with the joint covariance in compressed form.

    The errors that move the terms most are kept as loadings, since those are the ones that
    cancel between correlated covariates. What is left counts as independent between terms.
    """
    mean, covariance = smooth.posterior.mean, smooth.posterior.covariance
    design = smooth.design[:, :: -(-smooth.design.shape[1] // _SAMPLED_ROWS)]
    spreads = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / spreads / spreads[:, None])
    root = spreads[:, None] * vectors * np.sqrt(np.maximum(values, 0.0))
    # The level's error is the average of m's over the rows; the terms are measured from it.
    movement = np.zeros_like(covariance)
    for columns in smooth.columns:
        movement += root[columns].T @ (design[columns] @ design[columns].T) @ root[columns]
    root = root @ np.linalg.eigh(movement)[1][:, ::-1]
    shared, rest = root[:, :_SHARED_ERRORS], root[:, _SHARED_ERRORS:]
    tables = []
    for term, columns in zip(smooth.terms, smooth.columns, strict=True):
        basis = term.basis.values.astype(np.float64)
        estimate = basis @ mean[columns]
        own = np.sum(basis @ (rest[columns] @ rest[columns].T) * basis, axis=-1)
        if basis.ndim == 2 and not basis[-1].any():
            # A value that the fit never met could have any of the term's effects.
            own[-1] = np.mean((mean[columns] @ design[columns]) ** 2) + own.mean()
        values = np.concatenate([estimate[..., None], own[..., None], basis @ shared[columns]], -1)
        tables.append(Table(term.basis.axes, values.astype(np.float32)))
    return np.concatenate([[mean[0], rest[0] @ rest[0]], shared[0]]), tables


def neighbourhood_of(learner: Learner, graph: Graph, observed: Flags) -> Neighbourhood:
    errors = learner.errors
    informed = graph.adjacency @ observed.astype(np.float64) > 0
    if not (errors.network and errors.dependence):
        nothing = np.zeros(graph.n_nodes, np.float32)
        return Neighbourhood(nothing, nothing, observed, informed, 0.0, 1.0, 0.0, 0.0)
    means, variances = errors.field(learner.residuals), errors.unit * errors.field_variances
    marginal = float(np.mean((means**2 + variances)[observed]))
    law, edge = errors.dependence, float(errors.network.adjacency.data.mean())
    averages = law.family is errors.network.families[0]
    anchor = law.kappa + (0.0 if averages else float(law.family.diagonal.min()))
    return Neighbourhood(
        means.astype(np.float32),
        variances.astype(np.float32),
        observed,
        informed,
        marginal,
        anchor / errors.unit,
        averages * edge / errors.unit,
        law.family.sign * edge / errors.unit,
    )


def noise_of(learner: Learner, marginal: float) -> Noise:
    """The errors' law for a row of average weight, with intervals calibrated on the residuals."""
    errors: Errors = learner.errors
    n_rows = len(learner.residuals)
    left = max(n_rows - learner.freedom, 0.25 * n_rows, 1.0)
    foreseen, variances = errors.leave_one_out(learner.residuals)
    alone = errors.scale**2 * (errors.unit * errors.variances + marginal)
    near, far = (
        _calibrated(np.abs(residuals) * np.sqrt(n_rows / left / spread), left)
        for residuals, spread in ((foreseen, variances), (learner.residuals, alone))
    )
    nugget = errors.dependence.nugget if errors.dependence else 1.0
    return Noise(learner.scale.tables, errors.unit * nugget, near, far, left)


def _calibrated(scores: Floats, freedom: float) -> Floats:
    """The scores' own quantiles where enough of them lie beyond, and Student's where few do."""
    tails = 2 * special.ndtr(-NORMAL_QUANTILES)
    beyond = tails * len(scores)
    seen = np.quantile(scores, np.minimum((1 - tails) * (1 + 1 / len(scores)), 1.0))
    student = -special.stdtrit(freedom, tails / 2)
    trust = beyond**2 / (beyond**2 + 25)
    return np.maximum.accumulate(trust * seen + (1 - trust) * student)
