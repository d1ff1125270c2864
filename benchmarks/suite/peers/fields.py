"""Baselines for simulations and studies, in NumPy and SciPy. Q = I − η·adjacency throughout."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import ndtr


def exact(edges: np.ndarray, eta: float, replications: int) -> Callable[[], np.ndarray]:
    """SciPy: `splu` in symmetric mode and one solve, without the unit variances."""
    adjacency = _adjacency(edges)
    return lambda: superlu_draws(adjacency, eta, replications).T


def superlu_draws(adjacency: sparse.csr_array, eta: float, n_draws: int) -> np.ndarray:
    """Q = L·D·Lᵀ by SuperLU, then Q⁻¹·L·√D·z for each column z."""
    n_nodes = adjacency.shape[0]
    precision = (sparse.eye_array(n_nodes) - eta * adjacency).tocsc()
    lu = splu(precision, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    noise = np.random.default_rng().standard_normal((n_nodes, n_draws))
    return lu.solve((lu.L @ (np.sqrt(lu.U.diagonal())[:, np.newaxis] * noise))[lu.perm_r])


def conclique(
    edges: np.ndarray, eta: float, replications: int, sweeps: int
) -> Callable[[], np.ndarray]:
    """SciPy: a sparse product for each conclique, all chains at once, without the unit variances;
    the colouring is not timed."""
    import networkx  # Here, so that a timed process of another baseline does not pay for it.

    adjacency = _adjacency(edges)
    colour_of = networkx.greedy_color(networkx.from_scipy_sparse_array(adjacency))
    colours = np.array([colour_of[node] for node in range(len(colour_of))])
    order = np.argsort(colours, kind="stable")
    ends = np.cumsum(np.bincount(colours))
    blocks = [slice(start, end) for start, end in zip([0, *ends[:-1]], ends, strict=True)]
    pulls = [eta * adjacency[order[block]][:, order] for block in blocks]

    def work() -> np.ndarray:
        rng, state = np.random.default_rng(), np.zeros((len(order), replications))
        for _ in range(sweeps):
            for block, pull in zip(blocks, pulls, strict=True):
                rng.standard_normal(out=state[block])
                state[block] += pull @ state
        return state[np.argsort(order)].T

    return work


def study(edges: np.ndarray, eta: float, replications: int, level: int) -> Callable[[], float]:
    """NumPy: SuperLU draws, and Haar means by `bincount` on half of the nodes, for all
    replications at once."""
    adjacency = _adjacency(edges)

    def work() -> float:
        fields = superlu_draws(adjacency, eta, 2 * replications)
        fields /= fields.std(axis=1, keepdims=True)
        x, noise = ndtr(fields[:, :replications]), fields[:, replications:]
        truth = np.sin(2 * np.pi * x)
        cells = np.minimum(x * 2**level, 2**level - 1).astype(int)
        cells += 2**level * np.arange(replications)
        half, n_cells = len(x) // 2, 2**level * replications
        learned, y = cells[:half].ravel(), (truth[:half] + 0.5 * noise[:half]).ravel()
        counts = np.maximum(np.bincount(learned, minlength=n_cells), 1)
        errors = (np.bincount(learned, y, n_cells) / counts)[cells[half:]] - truth[half:]
        return np.sqrt(np.mean(errors**2, axis=0)).mean()

    return work


def _adjacency(edges: np.ndarray) -> sparse.csr_array:
    n_nodes = edges.max() + 1
    half = sparse.coo_array((np.ones(len(edges)), edges.T), shape=(n_nodes, n_nodes))
    return (half + half.T).tocsr()
