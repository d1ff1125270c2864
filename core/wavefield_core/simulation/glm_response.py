"""A simulated response that is a count, an amount or a number of successes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wavefield_core.arrays import Flags, Floats
from wavefield_core.errors import InvalidInput
from wavefield_core.families import Family
from wavefield_core.simulation.expressions import Expression
from wavefield_core.simulation.random_field import RandomField
from wavefield_core.simulation.response_model import evaluate_sd
from wavefield_core.simulation.simulator import EXPOSURE, TRIALS, TRUTH

# Whole numbers up to here are exact as floats, and within reach of NumPy's samplers.
LARGEST_COUNT = 1e15
# The trapezoid rule for a standard normal variable. On smooth integrands its error falls
# geometrically: below 1e-5 for a latent standard deviation of up to 5, under either link.
_ABSCISSAE = np.linspace(-12, 12, 81)
_WEIGHTS = np.exp(-(_ABSCISSAE**2) / 2) / np.exp(-(_ABSCISSAE**2) / 2).sum()


@dataclass(frozen=True)
class GlmResponse:
    """Y has the law of `family`, with the mean s·g⁻¹(m(X) + ς(X)·ε).

    s is the exposure or the trials, and ε the `latent` field. The truth is E(Y | X), in which ε
    is averaged out: that is what a fit estimates at a place off the graph.
    """

    name: str
    family: Family
    dispersion: float
    mean: Expression
    latent: RandomField | None
    noise_sd: Expression
    sizes: Expression | None

    @property
    def noise(self) -> str | None:
        return self.latent.name if self.latent else None

    @property
    def size_column(self) -> str | None:
        if self.sizes is None:
            return None
        return TRIALS if self.family.name == "binomial" else EXPOSURE

    def check_constants(self) -> None:
        """An expression with no variable can be refused before anything is drawn."""
        if not self.mean.variables:
            self.mean.evaluate({}, (1,))
        if not self.noise_sd.variables:
            evaluate_sd(self.noise_sd, {}, (1,))
        if self.sizes and not self.sizes.variables:
            self._sizes({}, (1,))

    def columns(
        self, fields: Mapping[str, Floats], generators: Sequence[np.random.Generator]
    ) -> dict[str, Floats]:
        """From (n_replications, n_nodes) fields, with a generator for each replication."""
        shape = next(iter(fields.values())).shape
        eta, sizes = self.mean.evaluate(fields, shape), self._sizes(fields, shape)
        rates = average = self.family.mean(eta)
        if self.latent:
            scale = evaluate_sd(self.noise_sd, fields, shape)
            rates, average = self.family.mean(eta + scale * fields[self.latent.name]), 0 * eta
            for abscissa, weight in zip(_ABSCISSAE, _WEIGHTS, strict=True):
                value = self.latent.from_standard(np.full(shape[-1], abscissa))
                average += weight * self.family.mean(eta + scale * value)
        if (too_large := sizes * rates > LARGEST_COUNT).any():
            place = int(too_large.argmax())
            raise InvalidInput(
                f"The response's mean is {(sizes * rates).flat[place]:.6g}"
                f"{self.mean.describe(fields, place)}, past the limit of {LARGEST_COUNT:g}. "
                f"{self.mean.subject} is the logarithm of the rate: lower it, or wrap it in log."
            )
        drawn = [self._draw(*each) for each in zip(generators, rates, sizes, strict=True)]
        columns = {self.name: np.array(drawn, np.float64), TRUTH: sizes * average}
        return {self.size_column: sizes} | columns if self.size_column else columns

    def _sizes(self, fields: Mapping[str, Floats], shape: tuple[int, ...]) -> Floats:
        if self.sizes is None:
            return np.ones(shape)
        sizes = self.sizes.evaluate(fields, shape)
        faulty: Flags = (sizes <= 0) | (sizes > LARGEST_COUNT)
        rule, remedy = "a number above 0", "exp"
        if self.size_column == TRIALS:
            faulty |= sizes != np.floor(sizes)
            rule, remedy = "a whole number from 1", "round and max"
        if faulty.any():
            place = int(faulty.argmax())
            raise InvalidInput(
                f"{self.sizes.subject} is {sizes.flat[place]:.6g}"
                f"{self.sizes.describe(fields, place)}, but must be {rule}, up to "
                f"{LARGEST_COUNT:g}. Keep it so, for instance with {remedy}."
            )
        return sizes

    def _draw(self, rng: np.random.Generator, rates: Floats, sizes: Floats) -> Floats:
        mean, phi = sizes * rates, self.dispersion
        match self.family.name:
            case "binomial":
                return np.asarray(rng.binomial(sizes.astype(np.int64), rates))
            case "negative_binomial":
                return _poisson(rng, rng.gamma(self.family.size, mean / self.family.size))
            case "gamma":
                # With a large dispersion a draw can round to 0, which the family does not have.
                return np.maximum(rng.gamma(1 / phi, mean * phi), np.finfo(float).tiny)
            case "tweedie":
                # A Poisson number of gamma amounts, whose sum has the variance φ·μᵖ.
                p = self.family.power
                n_amounts = _poisson(rng, mean ** (2 - p) / (phi * (2 - p)))
                return rng.gamma(n_amounts * (2 - p) / (p - 1), phi * (p - 1) * mean ** (p - 1))
            case _:
                return _poisson(rng, mean)


def _poisson(rng: np.random.Generator, mean: Floats) -> Floats:
    if mean.max() > 1000 * LARGEST_COUNT:
        raise InvalidInput(
            "The response overflows. Lower response.mean, or bring its size or dispersion nearer 1."
        )
    return np.asarray(rng.poisson(mean), np.float64)
