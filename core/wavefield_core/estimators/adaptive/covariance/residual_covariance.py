"""The covariance of the working residuals: a CAR field, effects of nodes, noise and outliers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wavefield_core.arrays import Flags, Floats
from wavefield_core.estimators.adaptive.covariance.variance_components import (
    NodePosterior,
    NodeStructure,
    VarianceComponents,
)

_LANCZOS_STEPS = 8
_SOLVED_AT_ONCE = 8_000_000


@dataclass(eq=False)
class ResidualCovariance:
    """The covariance V of the rows that have a response:

        V = φ (ΛZ ((nugget · Q)⁻¹ + ρI) Z'Λ + N),   Λ = diag(ς^γ),   N = diag(ς² · v + δ + o).

    Z takes nodes to rows. ς is `scale`, v the `relative_variances` that the rows' weights and
    the family give, and o the `outlier_variances`. Q, γ, the nugget, ρ and the overdispersion δ
    come from `components`. Any `noise_shares` multiply ς² · v + δ. V is applied by Woodbury's
    identity, and never formed.
    """

    structure: NodeStructure
    components: VarianceComponents
    scale: Floats
    relative_variances: Floats
    outlier_variances: Floats
    dispersion: float = 1.0
    noise_shares: Floats | None = None

    def __post_init__(self) -> None:
        components, self.incidence = self.components, self.structure.incidence
        self.dependent = components.has_node_effects
        self.loadings = self.scale ** (components.scale_exponent * self.dependent)
        self.noise_variances = self.scale**2 * self.relative_variances + components.overdispersion
        if self.noise_shares is not None:
            self.noise_variances *= self.noise_shares
        self.noise_precisions = 1 / (self.noise_variances + self.outlier_variances)

    @cached_property
    def posterior(self) -> NodePosterior:
        precisions = self.noise_precisions * self.loadings**2
        return NodePosterior(self.structure, self.components, precisions)

    def node_sums(self, residuals: Floats) -> Floats:
        """Z'ΛN⁻¹r as (n_nodes, ...), for (..., n_rows) residuals r."""
        return self.incidence.total((residuals * (self.noise_precisions * self.loadings)).T)

    def krige(self, residuals: Floats) -> Floats:
        """Simple kriging: the posterior mean of u + v as (..., n_nodes)."""
        return self.posterior.means(self.node_sums(residuals)).T

    def fitted_field(self, residuals: Floats) -> Floats:
        """The part of the residuals that is put down to their nodes."""
        if not self.dependent:
            return np.zeros_like(residuals)
        # A few observed rows may lie on a huge graph, over all of which each solve runs.
        width = max(_SOLVED_AT_ONCE // self.incidence.n_nodes, 1)
        if residuals.ndim == 2 and len(residuals) > width:
            starts = range(0, len(residuals), width)
            return np.vstack([self.fitted_field(residuals[k : k + width]) for k in starts])
        return self.incidence.gather(self.krige(residuals).T).T * self.loadings

    def solve(self, values: Floats) -> Floats:
        """V⁻¹r = N⁻¹(r − fitted field) / φ, for (..., n_rows) values r."""
        noise = values - self.fitted_field(values) if self.dependent else values
        return noise * (self.noise_precisions / self.dispersion)

    @cached_property
    def cavity_variances(self) -> Floats:
        """The variance of a row's node effect given all other rows, over φ."""
        if not self.dependent:
            return np.zeros(len(self.scale))
        variances = self.incidence.gather(self.posterior.variances) * self.loadings**2
        return variances / np.maximum(1 - variances * self.noise_precisions, 1e-12)

    @cached_property
    def _loo_variances(self) -> Floats:
        """Each residual's variance given all the others, were it no outlier, over φ."""
        return self.noise_variances + self.cavity_variances

    @property
    def precision_diagonal(self) -> Floats:
        """diag(V⁻¹)."""
        return 1 / (self.dispersion * (self._loo_variances + self.outlier_variances))

    @property
    def kept_weights(self) -> Floats:
        """The share of its weight that each row keeps: below 1 for an outlier."""
        return self._loo_variances / (self._loo_variances + self.outlier_variances)

    @property
    def is_outlier(self) -> Flags:
        """The rows that have lost more than half their weight."""
        return self.kept_weights < 0.5

    def leave_one_out(self, residuals: Floats) -> tuple[Floats, Floats]:
        """Leave-one-out kriging residuals (V⁻¹r)_i / (V⁻¹)_ii, and their variances without o_i.

        The terms and the parameters of V are not refitted.
        """
        loo_residuals = self.solve(residuals) / self.precision_diagonal
        return loo_residuals, self.dispersion * self._loo_variances

    def kurtosis_ratio(self, residuals: Floats) -> float:
        """The kurtosis of the weighted leave-one-out residuals over a normal one's, at least 1."""
        squares = self.solve(residuals) ** 2 / self.precision_diagonal
        return max(float(np.mean(squares**2)) / max(3 * float(squares.mean()) ** 2, 1e-300), 1.0)

    def whitened(self, residuals: Floats, weights: Floats) -> Floats:
        """C^(−1/2) z by Lanczos steps, with C the covariance of z = r · `weights` / ς.

        They are uncorrelated if V is right, which leave-one-out residuals are not.
        """
        sds = self.scale / weights
        vectors = [residuals / sds]
        length = np.linalg.norm(vectors[0])
        if not self.dependent or length == 0:
            return vectors[0]
        vectors[0] /= length
        projected = np.zeros((_LANCZOS_STEPS, _LANCZOS_STEPS))
        for step in range(_LANCZOS_STEPS):
            image = sds * self.solve(sds * vectors[step])
            for k, vector in enumerate(vectors):
                projected[step, k] = vector @ image
                image -= projected[step, k] * vector
            vectors.append(image / max(float(np.linalg.norm(image)), 1e-300))
        values, basis = np.linalg.eigh(projected)
        root = basis @ (np.sqrt(np.maximum(values, 0.0)) * basis[0])
        return np.asarray(length * root @ vectors[:-1])

    def estimate_dispersion(self, residuals: Floats, edf: float) -> None:
        """Set φ to r'(V / φ)⁻¹r / (n − edf), unless the family fixes it."""
        if not self.structure.known_dispersion:
            sum_of_squares = self.dispersion * float(residuals @ self.solve(residuals))
            df = residual_df(len(residuals), edf)
            self.dispersion = max(sum_of_squares / df, self.structure.least_dispersion)


def residual_df(n_rows: int, edf: float) -> float:
    return max(n_rows - edf, 0.25 * n_rows, 1.0)
