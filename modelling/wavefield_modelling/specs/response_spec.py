"""The part of a simulation request that makes a response from the fields."""

from typing import Annotated, Self

from pydantic import Field, StrictFloat, model_validator

from wavefield_core.families import Family, FamilyName
from wavefield_core.simulation import expressions
from wavefield_core.simulation.glm_response import LARGEST_COUNT, GlmResponse
from wavefield_core.simulation.random_field import RandomField
from wavefield_core.simulation.response_model import ResponseModel
from wavefield_core.simulation.simulator import EXPOSURE, TRIALS
from wavefield_modelling.specs.base import Spec
from wavefield_modelling.specs.family_choice import check_sizes_suit
from wavefield_modelling.specs.formulas import Formula, Mean, Name, Spread

Size = Annotated[StrictFloat, Field(gt=0, le=LARGEST_COUNT)]

# The families that have each parameter.
PARAMETERS = {
    "size": ("negative_binomial",),
    "dispersion": ("gamma", "tweedie"),
    "power": ("tweedie",),
}


class ResponseSpec(Spec):
    """A response whose linear predictor is mean + noise_sd × noise. A Gaussian one is that sum;
    any other is drawn around it. The other fields are its covariates."""

    name: Name = "y"
    """Its column in the result; `truth` holds its expected value, given the covariates."""
    mean: Formula | Mean
    """The regression function on the scale of the link, such as `sin(2*pi*x)`."""
    noise: Name | None = None
    """The field that serves as the noise. A family other than `gaussian` needs none."""
    noise_sd: Formula | Spread = "1"
    """What the noise is multiplied by: a number, or an expression in the covariates."""
    family: FamilyName = "gaussian"
    """The law of the response. Past `gaussian` the link is log, or for `binomial` logit."""
    exposure: Formula | Size | None = None
    """With a log link, what multiplies the rate: a number, or an expression in the covariates."""
    trials: Formula | Size | None = None
    """For `binomial`, the trials in a row, given likewise; by default one."""
    size: float = Field(default=1, ge=1e-3, le=1e9)
    """For `negative_binomial`, the k of its variance μ + μ²/k."""
    dispersion: float = Field(default=1, ge=1e-9, le=1e9)
    """For `gamma` and `tweedie`, the φ of their variances φ·μ² and φ·μ^power."""
    power: float = Field(default=1.5, ge=1.001, le=1.999)
    """For `tweedie`, the power in its variance."""

    @model_validator(mode="after")
    def _parts_suit_family(self) -> Self:
        check_sizes_suit(
            self.family,
            exposure=None if self.exposure is None else EXPOSURE,
            trials=None if self.trials is None else TRIALS,
        )
        for name, families in PARAMETERS.items():
            is_given = getattr(self, name) != type(self).model_fields[name].default
            if is_given and self.family not in families:
                raise ValueError(
                    f"the family {self.family!r} has no {name}; remove it, or set the family to "
                    f"{families[0]!r}"
                )
        if self.noise is None and self.family == "gaussian":
            raise ValueError("a gaussian response needs noise; name one of the fields")
        if self.noise is None and self.noise_sd not in ("1", 1):
            raise ValueError("noise_sd multiplies a field; name that as noise, or remove noise_sd")
        return self

    @property
    def size_column(self) -> str | None:
        """The column of the result that holds the exposure or the trials."""
        if self.exposure is not None:
            return EXPOSURE
        return None if self.trials is None else TRIALS

    def build(
        self, covariates: list[str], latent: RandomField | None
    ) -> ResponseModel | GlmResponse:
        """`latent` is the field named as the noise."""

        def parsed(field: str) -> expressions.Expression:
            return expressions.parse(str(getattr(self, field)), covariates, f"response.{field}")

        mean, noise_sd = parsed("mean"), parsed("noise_sd")
        if self.family == "gaussian":
            return ResponseModel(self.name, str(self.noise), mean, noise_sd)
        family = Family(self.family, self.size, self.power)
        sizes = parsed(self.size_column) if self.size_column else None
        return GlmResponse(self.name, family, self.dispersion, mean, latent, noise_sd, sizes)
