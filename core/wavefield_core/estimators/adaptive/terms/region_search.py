"""The search for regions of the graph whose borders are too sharp for the smooth field."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from wavefield_core.arrays import Floats, Indices
from wavefield_core.estimators.adaptive.covariance.residual_covariance import ResidualCovariance
from wavefield_core.estimators.adaptive.terms.additive_smoother import gram_matrix
from wavefield_core.graphs.potts import (
    borders,
    connected_regions,
    merge_regions,
    region_levels,
    sample_labels,
)

# The Potts coupling, for an adjacency whose rows sum to 1 on average.
_COUPLING = 4.0
# What a border must gain for its weight. It is free to wander, so this is less than the coupling.
_TENSION = 0.5
_MAX_REGIONS = 32
_CONTOURS = 8
SWEEPS = 10
_LEVEL_VARIANCE = 8.0


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Each node's region, and each region's level with its variance. The rows' levels average 0."""

    regions: Indices
    levels: Floats
    variances: Floats

    def border_weight(self, covariance: ResidualCovariance) -> float:
        return float(borders(_adjacency(covariance), self.regions).sum() / 2)

    def averaged(
        self,
        covariance: ResidualCovariance,
        residuals: Floats,
        rng: np.random.Generator,
        sweeps: int,
    ) -> tuple[Floats, Floats]:
        """Each node's level and its variance as the borders move. `regions` move with them."""
        at_nodes = self.levels[self.regions]
        remainder = residuals - covariance.incidence.gather(at_nodes)
        values, precisions = _node_data(covariance, remainder, given_field=True)
        chain = (_adjacency(covariance), self.regions, self.levels, values + at_nodes, precisions)
        levels, spread = sample_labels(*chain, _COUPLING, sweeps, rng)
        return levels, spread + self.variances[self.regions]


def segment(
    covariance: ResidualCovariance, residuals: Floats, levels: Floats, rng: np.random.Generator
) -> Segmentation | None:
    """Regions that the residuals support beside the field, starting from the nodes' `levels`."""
    adjacency = _adjacency(covariance)
    values, precisions = _node_data(covariance, residuals, given_field=False)
    # Randomly weighted local means differ from call to call, and so do the regions they suggest.
    weights = precisions * rng.gamma(4.0, size=len(values))
    local = np.column_stack([weights * (values - levels), weights])
    for _ in range(int(rng.integers(3, 8))):
        local = local + adjacency @ local * 3
    surface = levels + local[:, 0] / np.maximum(local[:, 1], 1e-100)
    regions = _proposed(adjacency, values, precisions, surface, rng)
    return _tested(adjacency, covariance, residuals, regions)


def _adjacency(covariance: ResidualCovariance) -> sparse.csr_array:
    assert covariance.structure.field
    return covariance.structure.field.adjacency


def _proposed(
    adjacency: sparse.csr_array,
    values: Floats,
    precisions: Floats,
    surface: Floats,
    rng: np.random.Generator,
) -> Indices:
    """Segment the nodes as if there were no smooth field, from the contours of a `surface`."""
    low, high = np.quantile(surface, [0.002, 0.998])
    contours = np.digitize(surface, np.linspace(low, high, _CONTOURS + 1)[1:-1])
    regions, least_gain = connected_regions(adjacency, contours), 2.0
    for tension in (_TENSION / 4, _TENSION / 2, _TENSION):
        regions = merge_regions(adjacency, regions, values, precisions, tension, least_gain)
        levels = region_levels(regions, values, precisions)[0]
        sample_labels(adjacency, regions, levels, values, precisions, _COUPLING, SWEEPS, rng)
        regions = connected_regions(adjacency, regions)
    while True:
        regions = merge_regions(adjacency, regions, values, precisions, _TENSION, least_gain)
        touching = np.unique(borders(adjacency, regions).coords[0])
        if len(touching) < _MAX_REGIONS:
            # Whole components have no border to test, and count as one region.
            numbers = np.zeros(regions.max() + 1, np.int64)
            numbers[touching] = 1 + np.arange(len(touching))
            return _renumbered(numbers[regions])
        least_gain *= 2


def _tested(
    adjacency: sparse.csr_array, covariance: ResidualCovariance, residuals: Floats, regions: Indices
) -> Segmentation | None:
    """Remove the weakest border while any is weak, by least squares with the field allowed for."""
    size, at_rows = int(regions.max()) + 1, regions[covariance.incidence.nodes]
    design = np.equal.outer(np.arange(size), at_rows).astype(np.float64)
    gram, moments = gram_matrix(design, covariance.solve), design @ covariance.solve(residuals)
    weights = borders(adjacency, regions).toarray()
    least_gain, owners = 0.5 * np.log(len(regions)), np.arange(size)
    while weights.any():
        inverse = np.linalg.inv(gram + np.eye(len(gram)) / _LEVEL_VARIANCE)
        levels = inverse @ moments
        variances = inverse.diagonal() + inverse.diagonal()[:, None] - 2 * inverse
        gains = 0.5 * (levels - levels[:, None]) ** 2 / np.maximum(variances, 1e-300)
        margins = np.where(weights > 0, gains / (_TENSION * weights + least_gain), np.inf)
        first, second = np.unravel_index(margins.round(9).argmin(), margins.shape)
        if margins[first, second] >= 1:
            centring = np.eye(len(gram)) - np.bincount(owners[at_rows], minlength=len(gram)) / len(
                at_rows
            )
            variances = np.sum(centring @ inverse * centring, axis=1)
            return Segmentation(owners[regions], centring @ levels, variances)
        merged = _renumbered(np.where(np.arange(len(gram)) == second, first, np.arange(len(gram))))
        joins = np.eye(len(gram) - 1)[merged]
        gram, moments, weights = joins.T @ gram @ joins, moments @ joins, joins.T @ weights @ joins
        np.fill_diagonal(weights, 0)
        owners = merged[owners]
    return None


def _node_data(
    covariance: ResidualCovariance, residuals: Floats, *, given_field: bool
) -> tuple[Floats, Floats]:
    """Each node's mean residual and its precision: alone, or less the field that others predict."""
    posterior, components = covariance.posterior, covariance.components
    sums, precisions = covariance.node_sums(residuals), np.maximum(posterior.precisions, 1e-200)
    loadings = np.nan_to_num(covariance.incidence.average(covariance.loadings), nan=1.0)
    values, variances = sums / precisions, 1 / precisions + components.node_variance
    if given_field:
        remaining = np.maximum(1 - posterior.field_variances / variances, 1e-9)
        values, variances = (
            (values - posterior.field_means(sums)) / remaining,
            variances / remaining,
        )
    return values * loadings, 1 / (covariance.dispersion * variances * loadings**2)


def _renumbered(labels: Indices) -> Indices:
    return np.asarray(np.unique(labels, return_inverse=True)[1], np.int64)
