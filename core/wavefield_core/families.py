"""The response's law given its mean, as in a generalised linear model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from wavefield_core.arrays import Floats

FamilyName = Literal["gaussian", "poisson", "negative_binomial", "gamma", "tweedie", "binomial"]
Link = Literal["identity", "log", "logit"]

COUNT_FAMILIES = ("poisson", "negative_binomial")


@dataclass(frozen=True)
class Family:
    """A link g(μ) = η, and a variance φ · V(μ) / weight.

    A binomial response is a share of its trials, which are its weight. `size` is the negative
    binomial's k, and `power` the Tweedie's p, between 1 and 2.
    """

    name: FamilyName = "gaussian"
    size: float = 1.0
    power: float = 1.5

    @property
    def link(self) -> Link:
        if self.name == "gaussian":
            return "identity"
        return "logit" if self.name == "binomial" else "log"

    @property
    def discrete(self) -> bool:
        """Whether the response counts something. Its dispersion φ is then 1."""
        return self.name in (*COUNT_FAMILIES, "binomial")

    def linear_predictor(self, mean: Floats) -> Floats:
        """g(μ)."""
        if self.link == "identity":
            return mean
        return np.asarray(np.log(mean) if self.link == "log" else special.logit(mean))

    def mean(self, eta: Floats) -> Floats:
        """g⁻¹(η), kept finite and inside the family's range."""
        if self.link == "identity":
            return eta
        if self.link == "log":
            return np.asarray(np.exp(np.clip(eta, -300, 300)))
        return np.asarray(special.expit(np.clip(eta, -30, 30)))

    def slope(self, mean: Floats) -> Floats:
        """dμ/dη."""
        if self.link == "identity":
            return np.ones_like(mean)
        return mean if self.link == "log" else mean * (1 - mean)

    def variance(self, mean: Floats) -> Floats:
        """V(μ)."""
        match self.name:
            case "negative_binomial":
                return mean + mean**2 / self.size
            case "gamma":
                return mean**2
            case "tweedie":
                return mean**self.power
            case _:
                return self.slope(mean)

    def deviance(self, y: Floats, mean: Floats) -> Floats:
        """The unit deviance 2 ∫_μ^y (y − t) / V(t) dt."""
        match self.name:
            case "gaussian":
                half = (y - mean) ** 2 / 2
            case "poisson":
                half = special.kl_div(y, mean)
            case "negative_binomial":
                half = special.rel_entr(y, mean) - special.rel_entr(y + self.size, mean + self.size)
            case "gamma":
                half = y / mean - 1 - np.log(y / mean)
            case "tweedie":
                a, b = 1 - self.power, 2 - self.power
                half = y**b / (a * b) - y * mean**a / a + mean**b / b
            case "binomial":
                half = special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean)
        return np.asarray(2 * np.maximum(half, 0.0))


GAUSSIAN = Family()
