"""Errors whose message is written for the caller: the cause, the place and the remedy."""


class InvalidInput(ValueError):
    """The data or the options cannot be used as given."""


class LimitExceeded(InvalidInput):
    """The input is past a stated limit."""
