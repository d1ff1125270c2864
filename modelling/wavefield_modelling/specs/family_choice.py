"""The family that a request asks for, and the sizes that go with it."""

from typing import Literal

from wavefield_core.families import Family, FamilyName

FamilyChoice = Literal["auto", FamilyName]


def check_sizes_suit(family: FamilyChoice, *, exposure: str | None, trials: str | None) -> None:
    """Raise ValueError for a contradiction. A size that is given has its field's name here."""
    if exposure and trials:
        raise ValueError(
            f"{exposure} is for counts or amounts, and {trials} for successes; remove one"
        )
    if family == "auto":
        return
    if exposure and Family(family).link != "log":
        remedy = "give the trials in its place" if family == "binomial" else "remove it"
        raise ValueError(
            f"the family {family!r} takes no {exposure}; {remedy}, or choose a family with a log "
            "link, such as 'poisson'"
        )
    if trials and family != "binomial":
        raise ValueError(
            f"the family {family!r} takes no {trials}; remove it, or set the family to 'binomial'"
        )
