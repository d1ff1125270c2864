"""Tables as they are stored: Arrow IPC without compression, so that loading copies nothing."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wavefield_store import numerals
from wavefield_store.items import NewItem
from wavefield_store.json_tables import array_of, columns_of
from wavefield_store.limits import Limits
from wavefield_store.origins import decimal_mark, is_from_text
from wavefield_store.store import Store

# Field metadata of a column that is kept as a file spelt it, and shown as this type.
_SHOWN_AS = b"wavefield.shown_as"


@dataclass
class Parsed:
    """A table, and what reading it changed or left out."""

    table: pa.Table
    notes: list[str] = field(default_factory=list)


def table_from_json(body: Any, limits: Limits) -> Parsed:
    """Read {"columns": {name: [values]}} or {"rows": [{name: value}]}."""
    columns = columns_of(body, limits)
    arrays = [array_of(name, values) for name, values in columns.items()]
    return Parsed(pa.Table.from_arrays(arrays, names=list(columns)))


def new_table(table: pa.Table, notes: Iterable[str] = (), **summary: Any) -> NewItem:
    table = table.combine_chunks()
    if is_from_text(table):
        table = _with_shown_types(table)
    columns = [{"name": field.name, "type": _type_name(field)} for field in table.schema]
    described = {"n_rows": table.num_rows, "columns": columns, "notes": list(notes), **summary}
    return NewItem(kind="table", payload=to_ipc(table), summary=described)


def load_table(store: Store, table_id: str) -> pa.Table:
    return from_ipc(store.items.read("table", table_id))


def to_ipc(table: pa.Table) -> memoryview:
    """The table as an Arrow IPC file."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue()).cast("B")


def from_ipc(payload: pa.Buffer) -> pa.Table:
    return pa.ipc.open_file(payload).read_all()


def as_shown(table: pa.Table) -> pa.Table:
    """The table with the types that its summary states, and none of our metadata."""
    if table.schema.metadata is None:
        return table
    mark = decimal_mark(table)
    arrays = [
        _converted(values.combine_chunks(), shown.decode(), mark)
        if (shown := (field.metadata or {}).get(_SHOWN_AS))
        else values
        for field, values in zip(table.schema, table.columns, strict=True)
    ]
    return pa.Table.from_arrays(arrays, names=table.column_names)


def _with_shown_types(table: pa.Table) -> pa.Table:
    mark = decimal_mark(table)
    fields = []
    for column_field, values in zip(table.schema, table.columns, strict=True):
        is_id = column_field.name.casefold() in ("id", "source", "target")
        shown = None if is_id else _shown_type(values.combine_chunks(), mark)
        fields.append(column_field.with_metadata({_SHOWN_AS: shown}) if shown else column_field)
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields, table.schema.metadata))


def _shown_type(text: pa.Array, mark: str) -> str | None:
    """What a column of text holds, unless showing it so would change a code or a long id."""
    try:
        numbers = numerals.parse_numbers(text, mark) if _starts_numeric(text) else None
    except numerals.UnreadableNumber:
        return None
    if numbers is None:
        words = pc.ascii_lower(numerals.without_missing(text.unique())).drop_null()
        is_truth = pc.is_in(words, pa.array(["true", "false"]))
        return "boolean" if pc.all(is_truth).as_py() else None
    if numbers.null_count == len(numbers):
        return None
    if not pc.all(pc.equal(pc.floor(numbers), numbers)).as_py():
        return "number"
    if numerals.matches(text, r"^[+-]?(0[0-9]|[0-9]{16,}$)").any():
        return None
    return "number" if numerals.matches(text, r"[0-9][.,eE]|(?i:inf)").any() else "integer"


def _starts_numeric(text: pa.Array) -> bool:
    return numerals.looks_numeric(text[:100])


def _converted(text: pa.Array, shown: str, mark: str) -> pa.Array:
    if shown == "boolean":
        return numerals.without_missing(text).cast(pa.bool_())
    numbers = numerals.parse_numbers(text, mark)
    return numbers.cast(pa.int64()) if shown == "integer" else numbers


def _type_name(column_field: pa.Field) -> str:
    if shown := (column_field.metadata or {}).get(_SHOWN_AS):
        return str(shown.decode())
    for name, has_type in (
        ("number", pa.types.is_floating),
        ("integer", pa.types.is_integer),
        ("boolean", pa.types.is_boolean),
        ("list", pa.types.is_nested),
    ):
        if has_type(column_field.type):
            return name
    return "text"
