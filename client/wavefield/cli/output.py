"""Printing for a person or, as JSON, for a program."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import httpx

from wavefield.cli.terminal import print_facts, print_table, printable
from wavefield_service.readable import readable, split_summary

MOST_ROWS = 40
MOST_CURVES = 3
MOST_POINTS = 100
# What a reader of predictions looks for first.
_ANSWERS = (
    *("prediction", "lower", "upper"),
    *("rate", "rate_lower", "rate_upper", "exceedance"),
    *("mean", "mean_lower", "mean_upper"),
)
_SEE_ALL = "Use --output FILE or --json for all."


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def say(message: str) -> None:
    """Tell the person, and leave standard output to the result."""
    print(printable(message), file=sys.stderr)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}")


def print_summary(summary: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(summary)
    facts, tables = split_summary(summary)
    print_facts(list(facts.items()))
    for title, rows in tables.items():
        print(f"\n{title}")
        print_table(list(rows[0]), [list(row.values()) for row in rows])
    return print_notes(summary.get("notes", ()))


def print_rows(rows: Sequence[Mapping[str, Any]]) -> None:
    if not rows:
        return say("None.")
    return print_table(list(rows[0]), [list(map(readable, row.values())) for row in rows])


def deliver_table(
    reply: httpx.Response, output: Path | None, as_json: bool, grid: Sequence[float] | None = None
) -> None:
    """Save a table as it came, or print it. A `grid` has the arguments of predicted curves."""
    if output is not None:
        output.write_bytes(reply.content)
        print_notes(json.loads(reply.headers.get("wavefield-notes", "[]")))
        say(f"Wrote {output}.")
    elif as_json:
        print(reply.text)
    else:
        table = reply.json()
        _print_columns(table["columns"], grid)
        print_notes(table["notes"])


def _print_columns(columns: dict[str, list[Any]], grid: Sequence[float] | None) -> None:
    first = next(iter(columns))
    n_rows = len(columns[first])
    if first == "prediction":
        first, columns = "row", {"row": list(range(1, n_rows + 1))} | columns
    if "prediction" in columns:
        columns = {name: columns[name] for name in (first, *_ANSWERS) if name in columns} | columns
    curves = {}
    if grid is not None and 0 < n_rows <= MOST_CURVES:
        curves = {name: columns.pop(name) for name in _ANSWERS if name in columns}
    rows = islice(zip(*columns.values(), strict=True), MOST_ROWS)
    print_table(list(columns), [list(map(_cell, row)) for row in rows])
    if n_rows > MOST_ROWS:
        say(f"These are the first {MOST_ROWS} rows. {_SEE_ALL}")
    if grid is None:
        return
    if n_rows > MOST_CURVES:
        say(f"Curves are printed point by point for up to {MOST_CURVES} rows. {_SEE_ALL}")
        return
    for row, label in enumerate(columns[first]):
        print("\n" + printable(f"{first} {readable(label)}"))
        _print_curves(grid, {name: values[row] for name, values in curves.items()})


def _print_curves(grid: Sequence[float], curves: Mapping[str, Sequence[float]]) -> None:
    step = math.ceil(len(grid) / MOST_POINTS)
    points = islice(zip(grid, *curves.values(), strict=True), 0, None, step)
    print_table(["at", *curves], [list(map(readable, point)) for point in points])
    if step > 1:
        say(f"This is one point in {step}. {_SEE_ALL}")


def _cell(value: object) -> str:
    if isinstance(value, list) and len(value) > 3:
        return f"{readable(value[0])} … {readable(value[-1])} ({len(value)})"
    return readable(value)
