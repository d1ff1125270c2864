"""The part of the field that has sharp edges: regions of the graph, each with a level."""

from dataclasses import replace

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.pattern_search import FINE_STEP, pattern_search
from wavefield_core.estimators.adaptive.covariance.reml import RemlCriterion
from wavefield_core.estimators.adaptive.covariance.residual_covariance import ResidualCovariance
from wavefield_core.estimators.adaptive.terms.region_search import SWEEPS, segment
from wavefield_core.estimators.adaptive.terms.working_model import WorkingModel
from wavefield_core.gmrf.incidence import Incidence

_MIN_NODES = 100
# What the borders must gain for their weight, once the field is fitted again. Borders drawn on a
# smooth field gain about 1 by following its noise.
_ACCEPTED = 1.4
# What they must gain before that to be worth the factorisations, which a large graph makes dear.
_PROMISING, _LIKELY, _LARGE_GRAPH = 0.7, 1.15, 5000
_PARTITIONS, _AVERAGED_SWEEPS = 6, 30


class SharpRegions:
    """A hidden Potts model beside the CAR field, which keeps whatever is smooth.

    The nodes' `levels` and `variances` average over several partitions, and over where the
    borders of each may run.
    """

    def __init__(self, incidence: Incidence) -> None:
        self._incidence = incidence
        self.levels, self.variances = np.zeros((2, incidence.n_nodes))
        self.n_regions, self.edf = 1, 0.0

    @property
    def fitted(self) -> Floats:
        return self._incidence.gather(self.levels)

    def search(self, model: WorkingModel) -> bool:
        """Take up regions if, with the field fitted again, they repay what their borders cost."""
        smooth, residuals, n_nodes = model.covariance, model.residuals, len(self.levels)
        prior = smooth.components.prior
        if not (prior and prior.sign > 0) or np.count_nonzero(self._incidence.counts) < _MIN_NODES:
            return False
        plain, covariance, levels = _criterion(smooth, residuals), smooth, self.levels
        for _ in range(2):
            found = segment(covariance, residuals, levels, model.rng)
            if found is None:
                return False
            levels = found.averaged(covariance, residuals, model.rng, SWEEPS)[0]
            remainder = residuals - self._incidence.gather(found.levels[found.regions])
            criterion, cut = _criterion(smooth, remainder), found.border_weight(covariance)
            cost = (len(found.levels) - 1) * np.log(n_nodes)
            first_gain = criterion(covariance.components) - plain(smooth.components) - cost
            if first_gain < (_PROMISING if n_nodes < _LARGE_GRAPH else _LIKELY) * cut:
                return False
            components = pattern_search(criterion, covariance.components, FINE_STEP)
            covariance = replace(smooth, components=components)
            covariance.estimate_dispersion(remainder, model.edf)
            baseline = plain(pattern_search(plain, smooth.components, FINE_STEP))
            gain = criterion(components) - baseline - cost
            if gain > _ACCEPTED * cut > 0:
                self.levels, self.n_regions, model.covariance = (
                    levels,
                    len(found.levels),
                    covariance,
                )
                return True
        return False

    def update(self, model: WorkingModel, *, final: bool) -> None:
        if self.n_regions == 1:
            return
        covariance, residuals = model.covariance, model.residuals + self.fitted
        moments, counts, levels = [], [], self.levels
        for _ in range(_PARTITIONS if final else 1):
            if found := segment(covariance, residuals, levels, model.rng):
                moments.append(found.averaged(covariance, residuals, model.rng, _AVERAGED_SWEEPS))
                counts.append(len(found.levels))
        if moments:
            means, variances = np.swapaxes(moments, 0, 1)
            self.levels, self.variances = (
                means.mean(axis=0),
                variances.mean(axis=0) + means.var(axis=0),
            )
            self.n_regions = sorted(counts)[len(counts) // 2]
            weights = covariance.precision_diagonal
            self.edf = float(np.minimum(self.variances * self._incidence.total(weights), 1).sum())


def _criterion(covariance: ResidualCovariance, residuals: Floats) -> RemlCriterion:
    variances = covariance.scale**2 * covariance.relative_variances + covariance.outlier_variances
    return RemlCriterion(
        covariance.structure, residuals, np.empty((0, len(residuals))), covariance.scale, variances
    )
