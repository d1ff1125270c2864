"""The heteroscedastic regression model that a simulated response follows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from wavefield_core.arrays import Floats
from wavefield_core.errors import InvalidInput
from wavefield_core.simulation.expressions import Expression
from wavefield_core.simulation.simulator import TRUTH


@dataclass(frozen=True)
class ResponseModel:
    """Y = m(X) + ς(X)·ε, where ε is the field named `noise`."""

    name: str
    noise: str
    mean: Expression
    noise_sd: Expression

    def check_constants(self) -> None:
        """An expression with no variable can be refused before anything is drawn."""
        if not self.mean.variables:
            self.mean.evaluate({}, (1,))
        if not self.noise_sd.variables:
            evaluate_sd(self.noise_sd, {}, (1,))

    def columns(self, fields: dict[str, Floats]) -> dict[str, Floats]:
        noise = fields[self.noise]
        truth = self.mean.evaluate(fields, noise.shape)
        scale = evaluate_sd(self.noise_sd, fields, noise.shape)
        with np.errstate(over="ignore"):
            response = truth + scale * noise
        if not np.isfinite(response).all():
            raise InvalidInput(f"The response overflows. Scale down {self.noise_sd.subject}.")
        return {self.name: response, TRUTH: truth}


def evaluate_sd(sd: Expression, fields: Mapping[str, Floats], shape: tuple[int, ...]) -> Floats:
    scale = sd.evaluate(fields, shape)
    if scale.min(initial=0) < 0:
        place = int(scale.argmin())
        raise InvalidInput(
            f"{sd.subject} is {scale.flat[place]:.6g}{sd.describe(fields, place)}, but a standard "
            "deviation cannot be negative. Wrap it in abs or exp."
        )
    return scale
