"""spreg's spatial error model. Its likelihood estimator is far slower than this one."""

from collections.abc import Callable

import numpy as np
import spreg
from libpysal.weights import WSP
from scipy import sparse
from sklearn.preprocessing import SplineTransformer, normalize


def error_model(x: np.ndarray, y: np.ndarray, edges: np.ndarray) -> Callable[[], object]:
    """spreg: `GM_Error` on 9 cubic B-splines for each covariate, with no intervals."""
    seen = ~np.isnan(y)
    half = sparse.coo_matrix((np.ones(len(edges)), edges.T), shape=(len(y), len(y)))
    to_seen = normalize((half + half.T).tocsr()[:, seen], "l1")
    weights = WSP(to_seen[seen]).to_W(silence_warnings=True)

    def work() -> Callable[[], np.ndarray]:
        design = SplineTransformer(n_knots=8, include_bias=False).fit_transform(x)
        model = spreg.GM_Error(y[seen, np.newaxis], design[seen], w=weights)
        intercept, *slopes, strength = model.betas.ravel()
        residuals = model.u.ravel()
        return lambda: intercept + design[~seen] @ slopes + strength * (to_seen[~seen] @ residuals)

    return work
