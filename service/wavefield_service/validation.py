"""Pydantic's findings in the caller's terms: which field, what is wrong, and what was meant."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from wavefield_core.errors import InvalidInput

MOST_FINDINGS = 5
LONGEST_TEXT = 300

Body = TypeVar("Body", bound=BaseModel)
Finding = Mapping[str, Any]


class InvalidFields(InvalidInput):
    """`entries` has a `detail` for each fault, with a JSON `pointer` or a `parameter` name."""

    def __init__(self, entries: list[dict[str, str]]) -> None:
        places = [
            entry.get("parameter") or entry.get("pointer", "")[2:].replace("/", ".") or "Request"
            for entry in entries
        ]
        details = [entry["detail"] for entry in entries]
        super().__init__(" ".join(map("{}: {}.".format, places, details)))
        self.entries = entries

    @classmethod
    def of_parameters(cls, findings: Sequence[Finding]) -> Self:
        return cls(
            [{"parameter": str(each["loc"][-1]), "detail": _message(each)} for each in findings]
        )


def validate(spec_type: type[Body], body: object) -> Body:
    if not isinstance(body, dict):
        raise InvalidInput(
            "The body must be a JSON object, in braces. The page /docs has examples."
        )
    try:
        return spec_type.model_validate(body)
    except ValidationError as error:
        findings = error.errors(include_url=False, include_input=False)[:MOST_FINDINGS]
    messages: dict[str, list[str]] = {}
    for finding in findings:
        message = _message(finding)
        if finding["type"] == "extra_forbidden":
            message = "there is no such field" + suggestion(
                str(finding["loc"][-1]), _field_names(spec_type)
            )
        messages.setdefault(_pointer(finding, body), []).append(message)
    # A field that takes several forms has a finding for each.
    raise InvalidFields(
        [{"pointer": at, "detail": ", or ".join(each)} for at, each in messages.items()]
    )


def suggestion(name: str, known: Sequence[str]) -> str:
    near = get_close_matches(name[:LONGEST_TEXT], [each for each in known if each != name], n=1)
    return f" (did you mean {near[0]!r}?)" if near else ""


def _message(finding: Finding) -> str:
    if finding["type"] == "union_tag_invalid":
        tag, known = finding["ctx"]["tag"][:100], finding["ctx"]["expected_tags"]
        return f"there is no type {tag!r}; choose one of {known}"
    if finding["type"] in ("union_tag_not_found", "model_attributes_type"):
        return 'give an object that names its type, such as {"type": "sieve"}'
    message: str = finding["msg"].removeprefix("Value error, ").rstrip(".")
    return (message[:1].lower() + message[1:])[:LONGEST_TEXT]


def _pointer(finding: Finding, body: Any) -> str:
    """Follow the finding's location through the body, past the names of union members."""
    steps = []
    for position, step in enumerate(finding["loc"], 1):
        is_member = isinstance(body, dict) and step in body
        if is_member or (isinstance(body, list) and isinstance(step, int) and step < len(body)):
            body = body[step]
        elif finding["type"] != "missing" or position < len(finding["loc"]):
            continue
        steps.append(str(step)[:LONGEST_TEXT].replace("~", "~0").replace("/", "~1"))
    return "/".join(["#", *steps])


@cache
def _field_names(spec_type: type[BaseModel]) -> list[str]:
    schema = spec_type.model_json_schema()
    parts = [schema, *schema.get("$defs", {}).values()]
    return sorted({name for part in parts for name in part.get("properties", ())})
