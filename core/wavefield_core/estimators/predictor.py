"""What every estimator gives back, so that nothing else needs to know which ones exist."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.typing import NDArray

from wavefield_core.arrays import Floats, Indices
from wavefield_core.estimators.data import Categories, Numbers, Query
from wavefield_core.families import GAUSSIAN, Family


@dataclass(frozen=True, eq=False)
class Ragged:
    """A list in each row: row i holds values[offsets[i] : offsets[i + 1]].

    With `names_rows` the values are rows of the fit's sample, which callers see as their ids.
    """

    values: NDArray[Any]
    offsets: Indices
    names_rows: bool = False


# A two-dimensional array is a curve in each row. NaN reaches the caller as null.
Columns = dict[str, NDArray[Any] | Ragged]


@dataclass(frozen=True, eq=False)
class PredictedColumns:
    """The reply's columns under their public names, and notes in plain words.

    Always `prediction` and `extrapolated`; `on_graph` from a model that uses its graph; with
    diagnostics also `mean`, `std_error`, `mean_lower`, `mean_upper`, `lower`, `upper`,
    `noise_sd`, `support` and any of the estimator's own.
    """

    columns: Columns
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Effect:
    """One term of a model at a set of points; each of `axes` has a value for every point."""

    term: str
    axes: tuple[Numbers | Categories, ...]
    estimate: Floats
    std_error: Floats
    lower: Floats
    upper: Floats


class Predictor(ABC):
    """A fitted model: all that predicting needs, and nothing more.

    A subclass is a frozen dataclass, and its fields are what a model file stores: arrays,
    numbers, text, None, tuples, dictionaries with text keys and other such dataclasses.
    Renaming one changes the format. Derived values are cached properties.
    """

    @property
    def response_family(self) -> Family:
        """The law whose deviance scores the model. `effects` are on the scale of its link."""
        return GAUSSIAN

    @property
    def n_nodes(self) -> int:
        """The nodes, or groups, that `Query.nodes` and `Query.neighbours` may refer to."""
        return 0

    @property
    def uses_graph(self) -> bool:
        """Whether predictions read `Query.nodes` and `Query.neighbours`."""
        return self.n_nodes > 0

    @property
    def names_rows(self) -> bool:
        """Whether predictions refer to rows of the fit's sample."""
        return False

    @abstractmethod
    def predict(self, query: Query, level: float | None = None) -> PredictedColumns:
        """Predict each row, whatever its batch; with a confidence `level`, add diagnostics."""

    @abstractmethod
    def effects(self, points: int, level: float) -> list[Effect]:
        """Each term with its band, on a grid of at most `points` values an axis."""

    def coefficients(self) -> Columns:
        """The coefficients with what identifies each, or nothing where the model has none."""
        return {}

    def node_columns(self) -> Columns:
        """`n_rows`, `field`, `field_std_error` and `residual` of each node, if there are any."""
        return {}

    @abstractmethod
    def check(self) -> None:
        """Raise InvalidInput unless shapes and indices agree: compiled loops trust them."""


@dataclass(frozen=True, eq=False)
class FitResult:
    """A model and the account of its fitting, in values that JSON can hold.

    `chosen` has every option's final value, `details` the estimator's own entries in the model
    summary, and `notes` what was changed or left out, in plain words. `discounted` gives, for
    each row of the sample that was taken for an outlier, the share of its weight that it kept.
    """

    model: Predictor
    n_rows_used: int
    chosen: dict[str, Any]
    details: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    discounted: dict[int, float] = field(default_factory=dict)


# Takes the share of some work that is done, from 0 to 1.
Progress = Callable[[float], None]


def unreported(share: float) -> None:
    """The `Progress` of work that nobody follows."""


@dataclass(frozen=True)
class FitContext:
    """How a fit runs.

    Without `diagnostics` only point predictions will be asked of the model, so the work behind
    intervals and `FitResult.details` may be skipped; the predictions are the same.
    """

    seed: int = 0
    diagnostics: bool = True
    max_basis_size: int = 4096
    progress: Progress = unreported

    def part(self, start: float, end: float) -> "FitContext":
        """The context of a step that takes the progress from `start` to `end`."""
        return replace(self, progress=lambda share: self.progress(start + share * (end - start)))
