"""JSON summaries as short text, for the report and the terminal alike."""

from collections.abc import Mapping
from typing import Any

LONGEST_LIST = 12

Rows = list[dict[str, str]]


def readable(value: object) -> str:
    match value:
        case None:
            return "–"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
        case list():
            more = [f"… ({len(value):,} in all)"] * (len(value) > LONGEST_LIST)
            return ", ".join([*map(_nested, value[:LONGEST_LIST]), *more])
        case dict():
            given = {name: each for name, each in value.items() if each is not None}
            return ", ".join(f"{_words(name)}: {_nested(each)}" for name, each in given.items())
        case _:
            return str(value)


def split_summary(summary: Mapping[str, Any]) -> tuple[dict[str, str], dict[str, Rows]]:
    """Part a summary into single facts and tables, without its notes, request and empty parts."""
    facts, tables = {}, {}
    for name, value in summary.items():
        if name in ("notes", "request") or value is None or value in ([], {}):
            continue
        if name == "grids" and isinstance(value, dict):
            value = {curve: _span(grid) for curve, grid in value.items()}
        if name == "outliers" and isinstance(value, list) and len(value) > LONGEST_LIST:
            name, value = f"the {LONGEST_LIST} worst outliers", value[:LONGEST_LIST]
        if isinstance(value, dict) and all(isinstance(each, dict) for each in value.values()):
            value = [{"": label, **row} for label, row in value.items()]
        if isinstance(value, list) and all(isinstance(each, dict) for each in value):
            keys = dict.fromkeys(key for row in value for key in row)
            tables[_words(name)] = [
                {_words(k): readable(row.get(k)) for k in keys} for row in value
            ]
        else:
            facts[_words(name)] = readable(value)
    return facts, tables


def _span(grid: object) -> str:
    if not isinstance(grid, list) or len(grid) < 2:
        return readable(grid)
    return f"{len(grid):,} points from {readable(grid[0])} to {readable(grid[-1])}"


def _nested(value: object) -> str:
    return f"({readable(value)})" if isinstance(value, list | dict) else readable(value)


def _words(name: str) -> str:
    return name.removeprefix("n_").replace("morans_i", "Moran's I").replace("_", " ")
