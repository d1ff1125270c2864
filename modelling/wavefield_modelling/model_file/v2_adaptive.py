"""The `adaptive` predictor of version 2, as version 3 holds it."""

from typing import Any


def upgrade_adaptive(predictor: dict[str, Any]) -> dict[str, Any]:
    return predictor
