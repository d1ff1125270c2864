"""Printing for a person or, as JSON, for a program. Users' text is never read as markup."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import httpx

from wavefield_service.readable import readable, split_summary

MOST_ROWS = 40


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def say(message: str) -> None:
    """Tell the person, and leave standard output to the result."""
    print(_printable(message), file=sys.stderr)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say(f"Note: {note}")


def print_summary(summary: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(summary)
    facts, tables = split_summary(summary)
    _print_table(None, list(facts.items()))
    for title, rows in tables.items():
        print(f"\n{title}")
        _print_table(list(rows[0]), [list(row.values()) for row in rows])
    return print_notes(summary.get("notes", ()))


def print_rows(rows: Sequence[Mapping[str, Any]]) -> None:
    if not rows:
        return say("None.")
    return _print_table(list(rows[0]), [list(map(readable, row.values())) for row in rows])


def deliver_table(reply: httpx.Response, output: Path | None, as_json: bool) -> None:
    """Save a table as it came, or print it."""
    if output is not None:
        output.write_bytes(reply.content)
        print_notes(json.loads(reply.headers.get("wavefield-notes", "[]")))
        say(f"Wrote {output}.")
    elif as_json:
        print(reply.text)
    else:
        table = reply.json()
        rows = list(zip(*table["columns"].values(), strict=True))
        _print_table(list(table["columns"]), [list(map(_cell, row)) for row in rows[:MOST_ROWS]])
        if len(rows) > MOST_ROWS:
            say(f"These are the first {MOST_ROWS} rows. Use --output FILE or --json for all.")
        print_notes(table["notes"])


def _cell(value: object) -> str:
    if isinstance(value, list) and len(value) > 3:
        return f"{readable(value[0])} … {readable(value[-1])} ({len(value)})"
    return readable(value)


def _print_table(header: Sequence[str] | None, rows: Sequence[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    table = Table(
        box=box.SIMPLE_HEAD, show_header=header is not None, show_edge=False, pad_edge=False
    )
    for name in header or ("", ""):
        table.add_column(_printable(name), overflow="fold")
    for row in rows:
        table.add_row(*map(_printable, row))
    if header is None:
        table.box = None
    else:
        # Columns squeezed to the terminal's width would break ids and numbers in the middle.
        console.width = 10_000
    console.print(table)


def _printable(text: str) -> str:
    """Control characters in a name would be commands to the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
