"""The REML criterion for the variance components, given the working residuals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.estimators.adaptive.covariance.variance_components import (
    NODE,
    NodePosterior,
    NodeStructure,
    VarianceComponents,
)
from wavefield_core.threads import available_threads, thread_map

_THREADED_NODES = 5000
_SD_RATE, _LARGE_VARIANCE, _ROUGH_AMOUNT = 1.0, 6.0, 0.15


@dataclass(frozen=True)
class RemlValue:
    """A restricted log likelihood, the GLS estimate of the intercept with its variance, and φ."""

    log_likelihood: float
    intercept: float
    intercept_variance: float
    dispersion: float


class RemlCriterion:
    """The restricted log likelihood of r ~ N(Bb, φW), with W = V / φ:

        −½ [(n − k) log RSS + log |W| + log |B'W⁻¹B|],    RSS = (r − Bb̂)'W⁻¹(r − Bb̂)

    That has φ profiled out; where φ is known to be 1, RSS stands for (n − k) log RSS. B holds the
    intercept and the (k − 1, n_rows) `confounded` columns. The rest of the terms are held at
    their estimates, as are ς and v. Where the field has no exact solver, log |W| is Bethe's
    approximation and the last term uses the noise alone.
    """

    def __init__(
        self,
        structure: NodeStructure,
        residuals: Floats,
        confounded: Floats,
        scale: Floats,
        variances: Floats,
    ) -> None:
        """`scale` is ς, and `variances` are the noise's without any overdispersion, over φ."""
        self.structure, self.scale, self.n_rows = structure, scale, len(residuals)
        self._variances = variances
        self._columns = np.column_stack([residuals, np.ones(len(scale)), *confounded])
        self._values: dict[VarianceComponents, RemlValue] = {}
        precisions = structure.incidence.total(1 / variances)
        self._node_precision = float(np.median(precisions[precisions > 0]))
        self.autocorrelation = 0.0
        if structure.field:
            scores = structure.incidence.total(residuals / np.sqrt(variances))
            # Moran's I, near enough: the adjacency's rows sum to 1 on average.
            products = scores @ (structure.field.adjacency @ scores)
            self.autocorrelation = products / max(scores @ scores, 1e-300)

    def __call__(self, components: VarianceComponents) -> float:
        """The log likelihood plus a log prior, which decides only where that is flat."""
        value = self.value(components)
        # Short ranges are preferred, and the nodes' own effects are kept away from zero.
        log_prior = 0.25 * np.log(components.kappa / 0.1) if components.prior else 0.0
        if NODE in self.structure.free_axes:
            signal_to_noise = components.node_variance * self._node_precision + 1e-9
            log_prior += 0.5 * np.log(signal_to_noise / (1 + signal_to_noise))
        if self.structure.logarithmic:
            # On a log scale sizes mean the same in any data, so they can have exponential priors.
            rough = (
                value.dispersion
                / components.nugget
                / (1 + components.kappa)
                * bool(components.prior)
            )
            variances = (
                rough,
                value.dispersion * components.node_variance,
                components.overdispersion,
            )
            log_prior -= _SD_RATE * np.sqrt(variances).sum()
            # Past this size the working response misleads.
            log_prior -= (rough / _LARGE_VARIANCE) ** 2 + (variances[1] / _LARGE_VARIANCE) ** 4
            if not self.structure.known_dispersion and NODE not in self.structure.free_axes:
                # Among amounts a rough field can pass for noise here, and so gain a little on every
                # row where the variance function is not quite right. It would be fitted as signal.
                log_prior -= max(self.n_rows / 100, 1) * (rough / _ROUGH_AMOUNT) ** 2
        return float(value.log_likelihood + log_prior)

    def value(self, components: VarianceComponents) -> RemlValue:
        if components not in self._values:
            self._values[components] = self._evaluate(components)
        return self._values[components]

    def prefetch(self, candidates: Sequence[VarianceComponents]) -> None:
        """Evaluate on spare threads the first few new candidates, which may be asked for next."""
        large = self.structure.incidence.n_nodes >= _THREADED_NODES
        if large and candidates[0] not in self._values:
            fresh = [each for each in dict.fromkeys(candidates) if each not in self._values]
            thread_map(self, fresh[: min(available_threads(), 3)])

    def _evaluate(self, components: VarianceComponents) -> RemlValue:
        structure, columns = self.structure, self._columns
        precisions = 1 / (self._variances + components.overdispersion)
        weighted, log_determinant = columns * precisions[:, None], -np.log(precisions).sum()
        products = independent = weighted.T @ columns
        if components.has_node_effects:
            loadings = self.scale[:, None] ** components.scale_exponent
            posterior = NodePosterior(structure, components, precisions * loadings[:, 0] ** 2)
            kriged = posterior.means(structure.incidence.total(loadings * weighted))
            products = weighted.T @ (columns - loadings * structure.incidence.gather(kriged))
            log_determinant += posterior.log_determinant
        information, moments = products[1:, 1:], products[1:, 0]
        inverse = np.linalg.inv(information)
        coefficients = inverse @ moments
        rss, df = max(products[0, 0] - coefficients @ moments, 1e-300), self.n_rows - len(moments)
        # Bethe's determinant misses the one smooth mode, whose term the intercept's would cancel.
        exact = structure.field is None or structure.field.exact
        log_determinant += np.linalg.slogdet(information if exact else independent[1:, 1:])[1]
        misfit, dispersion = (
            (rss, 1.0) if structure.known_dispersion else (df * np.log(rss), rss / df)
        )
        return RemlValue(
            -0.5 * (misfit + log_determinant),
            coefficients[0],
            dispersion * inverse[0, 0],
            dispersion,
        )
