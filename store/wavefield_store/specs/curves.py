"""How a fit declares its curves."""

from pydantic import Field

from wavefield_store.specs.base import Spec


class CurveSpec(Spec):
    """A curve spread over the columns of a wide table."""

    prefix: str = Field(min_length=1, max_length=1000)
    """The start of its columns' names; the rest of each name is the argument."""
