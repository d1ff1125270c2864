"""What all request bodies, and all estimators' options, have in common."""

from abc import abstractmethod
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.data import Sample
from wavefield_core.estimators.predictor import FitContext, FitResult, Predictor


class Spec(BaseModel):
    """A part of a request. A field's docstring is its description in the OpenAPI document."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class EstimatorSpec(Spec):
    """The options of one estimator, told apart by a literal `type` field."""

    predictor_type: ClassVar[type[Predictor]]
    # Whether it takes a family, sizes and any number of rows a node, and explains its predictions.
    is_latent_model: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return str(self.model_dump(include={"type"})["type"])

    def check_family(self, family: str, sizes: str | None) -> None:
        """Refuse a family, or the field named `sizes`, that this estimator would ignore."""
        asked = sizes if family in ("auto", "gaussian") else f"family {family!r}"
        if asked and not self.is_latent_model:
            raise InvalidInput(
                f"The estimator {self.name!r} fits by least squares, and takes no {asked}. Leave "
                'that out, or use the estimator "adaptive", which takes numbers and categories.'
            )

    @abstractmethod
    def check(self, sample: Sample, context: FitContext) -> None:
        """Raise InvalidInput for what can be refused at a glance, before a job is queued."""

    def check_values(self, sample: Sample) -> None:
        """The same for what the values decide. A study skips this: it has drawn none yet."""

    def expected_seconds(self, sample: Sample, *, intervals: bool) -> float:
        """A rough time for one fit, by which a study is cut into chunks."""
        return 0.1 + 1e-4 * sample.n_rows

    @abstractmethod
    def fit(self, sample: Sample, context: FitContext) -> FitResult:
        """Fit the estimator to a sample that passed `check`."""
