"""What a simulation or a study needs of a source of random samples."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

from wavefield_core.arrays import Floats

TRUTH, EXPOSURE, TRIALS = "truth", "exposure", "trials"


@dataclass(frozen=True)
class SimulatedColumns:
    columns: dict[str, Floats]
    """Contiguous arrays whose first two axes are the replication and the row."""


class Simulator(ABC):
    """Set up once, then asked for any replications in any order."""

    n_rows: int
    covariates: tuple[str, ...]
    response: str | None
    """The name of the response, whose regression function is the column TRUTH."""
    size_column: str | None = None
    """EXPOSURE or TRIALS, if the response has either."""
    batch_size: int
    """How many replications are best drawn at a time."""

    @abstractmethod
    def draw(self, replications: range, *, independent: bool = False) -> SimulatedColumns:
        """Each replication depends on the seed and its number alone, never on the batch.

        `independent` gives the reference sample: the same law in each row, but no dependence
        between rows.
        """

    def notes(self) -> list[str]:
        """What the user should know about the draws."""
        return []

    def batches(self, replications: range) -> Iterator[range]:
        for start in range(0, len(replications), self.batch_size):
            yield replications[start : start + self.batch_size]
