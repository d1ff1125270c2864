"""The names, numbers and expressions that describe a simulated quantity."""

import keyword
from typing import Annotated

from pydantic import AfterValidator, Field, StrictFloat

from wavefield_core.simulation import expressions
from wavefield_core.simulation.simulator import TRUTH

REPLICATION, ID = "replication", "id"
# Far from overflow, even in the sums of squares of a whole table.
LARGEST_VALUE = 1e100


def _not_reserved(name: str) -> str:
    if name in (REPLICATION, ID, TRUTH, *expressions.CONSTANTS) or keyword.iskeyword(name):
        raise ValueError(f"the name {name!r} is reserved; choose another")
    return name


Name = Annotated[
    str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=64), AfterValidator(_not_reserved)
]
Mean = Annotated[StrictFloat, Field(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
Spread = Annotated[StrictFloat, Field(ge=0, le=LARGEST_VALUE)]
Formula = Annotated[str, Field(min_length=1, max_length=expressions.MAX_LENGTH)]
