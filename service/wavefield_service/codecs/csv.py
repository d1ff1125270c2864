"""Read and write CSV. Cells are read as text: their use decides later what they mean."""

import re

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from wavefield_core.arrays import Indices
from wavefield_core.errors import InvalidInput
from wavefield_service.codecs.csv_layout import Layout, find_layout
from wavefield_store.limits import Limits
from wavefield_store.origins import with_origin
from wavefield_store.tables import Parsed
from wavefield_store.wording import counted, quoted

_LINE_END = re.compile(rb"\r\n?|\n")
# What a spreadsheet would run, after any blanks that it skips; a signed number is harmless.
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r\n])"
_SIGNED_NUMBER = r"^[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def read_csv(body: bytes, delimiters: str, limits: Limits) -> Parsed:
    """Read UTF-8 text whose separator is one of `delimiters`."""
    layout = find_layout(body, delimiters, limits)
    start = 0
    for _ in range(layout.n_lines_before_rows):
        line_end = _LINE_END.search(body, start)
        start = line_end.end() if line_end else len(body)
    _check_size(body, start, layout, limits)
    columns = _cells(body, start, layout)
    lines = _lines(columns, layout, has_quotes=body.find(b'"', start) >= 0)
    if not body.isascii() or b" " in body or (b"\t" in body and layout.delimiter != "\t"):
        columns = [_trimmed(values) for values in columns]

    notes = []
    if layout.n_title_lines:
        notes.append(f"Skipped {counted(layout.n_title_lines, 'line')} above the header.")
    named = {
        name or _spare_name(position, layout.names): values
        for position, (name, values) in enumerate(zip(layout.names, columns, strict=True), 1)
        if name or values.null_count < len(values)
    }
    table = pa.table(named)
    if all(values.null_count for values in columns):
        filled = np.logical_or.reduce([np.asarray(values.is_valid()) for values in columns])
        if n_empty := len(np.trim_zeros(filled, "b")) - int(np.count_nonzero(filled)):
            notes.append(f"Skipped {counted(n_empty, 'empty row')}.")
        table, lines = table.filter(filled), lines[filled]
    return Parsed(with_origin(table, lines, layout.decimal_mark), notes)


def _check_size(body: bytes, start: int, layout: Layout, limits: Limits) -> None:
    # An empty line becomes a cell in every column, so one byte can be a whole row.
    most_rows, n_columns = len(body) - start, len(layout.names)
    if most_rows > limits.max_rows or 9 * most_rows * n_columns > limits.max_decoded_bytes:
        n_lines = body.count(b"\n", start)
        if b"\r" in body:
            n_lines += body.count(b"\r", start) - body.count(b"\r\n", start)
        limits.enforce_shape(n_lines + (not body.endswith((b"\n", b"\r"))), n_columns)
        limits.enforce("max_decoded_bytes", len(body), "The table")


def _cells(body: bytes, start: int, layout: Layout) -> list[pa.Array]:
    names = [str(position) for position in range(len(layout.names))]
    if start == len(body):
        return [pa.array([], pa.string()) for _ in names]
    misfits: list[csv.InvalidRow] = []

    def judge(row: csv.InvalidRow) -> str:
        misfits.append(row)
        return "error"

    try:
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(body).slice(start)),
            csv.ReadOptions(
                column_names=names, use_threads=False, block_size=min(len(body) + 1, 2**30)
            ),
            csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=judge,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if not misfits:
            raise InvalidInput(f"The body is not valid CSV: {quoted(error)}.") from None
        row = misfits[0]
        raise InvalidInput(
            f"Line {row.number + layout.n_lines_before_rows} has "
            f"{counted(row.actual_columns, 'field')} where the header has {row.expected_columns}: "
            f"{quoted(row.text)}. Put quotes around a value that contains {layout.delimiter!r}, "
            "and remove lines that are not rows."
        ) from None
    return [values.combine_chunks() for values in table.columns]


def _lines(columns: list[pa.Array], layout: Layout, *, has_quotes: bool) -> Indices:
    """The line on which each row begins."""
    heights = np.ones(len(columns[0]), dtype=np.int64)
    if has_quotes:
        for values in columns:
            if (text := values.buffers()[2]) and b"\n" in text.to_pybytes():
                heights += pc.count_substring(values, "\n").fill_null(0).to_numpy()
    return layout.n_lines_before_rows + 1 + np.cumsum(heights) - heights


def _trimmed(values: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(values)
    empty = pc.equal(pc.binary_length(trimmed), 0)
    return pc.if_else(empty, None, trimmed) if empty.true_count else trimmed


def _spare_name(position: int, names: list[str]) -> str:
    name = f"column_{position}"
    while name in names:
        name += "_"
    return name


def write_csv(table: pa.Table, delimiter: str) -> pa.Buffer:
    """Missing values are empty, lists are JSON, and no cell can run as a formula."""
    names = _inert(pa.array(table.column_names, pa.string())).to_pylist()
    cells = pa.Table.from_arrays([_cell_values(values) for values in table.columns], names=names)
    sink = pa.BufferOutputStream()
    csv.write_csv(cells, sink, csv.WriteOptions(delimiter=delimiter))
    return sink.getvalue()


def _cell_values(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(values.type):
        return pc.if_else(pc.is_finite(values), values, None)
    if pa.types.is_nested(values.type):
        lists = values.to_pylist()
        text = [None if items is None else orjson.dumps(items) for items in lists]
        return pa.array(text, pa.string())
    if pa.types.is_primitive(values.type):
        return values
    return _inert(values.cast(pa.string()))


def _inert(text: pa.Array) -> pa.Array:
    risky = pc.match_substring_regex(text, _FORMULA)
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _SIGNED_NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
