"""Read one column of a table for its use: as ids, numbers, labels or lists.

A CSV file's cells stay text until they are read here, because only the use tells whether 01001
or 1.10 is a number or a name. Errors name the cell, so read columns before filtering rows.
"""

import difflib
import re
import unicodedata
from collections.abc import Callable
from typing import NoReturn

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from wavefield_core.arrays import Floats, SparseIndices
from wavefield_core.errors import InvalidInput
from wavefield_formats.columns import numerals
from wavefield_formats.tables.origins import decimal_mark, place
from wavefield_formats.wording import listed, quoted

# Field metadata of a column that its sender declared categorical.
CATEGORY = {b"wavefield.category": b"true"}

_TEXT = pa.string()
_DOUBLE = pa.float64()
_TRUTHS = ("true", "false")
_DECIMAL = re.compile(r"(-?(?:0|[1-9][0-9]*))(?:\.([0-9]*))?")

# Raises the error for the value at an index, given the rest of the sentence.
Refuse = Callable[[int, str], NoReturn]


def find_column(table: pa.Table, name: str) -> str | None:
    """The table's spelling of a name: itself, or else the only one that differs just in case."""
    names: list[str] = table.column_names
    if name in names:
        return name
    wanted = _tidied(name).casefold()
    alike = [known for known in names if _tidied(known).casefold() == wanted]
    return alike[0] if len(alike) == 1 else None


def column(table: pa.Table, name: str) -> pa.Array:
    """The column in one piece, or an error that suggests what was meant."""
    index = table.schema.get_field_index(name)
    if index < 0:
        if (spelling := find_column(table, name)) is not None:
            return column(table, spelling)
        names = {known.casefold()[:100]: known for known in table.column_names}
        near = difflib.get_close_matches(name.casefold()[:100], names, n=3, cutoff=0.5)
        advice = f" Did you mean {listed([names[key] for key in near])}?" if near else ""
        raise InvalidInput(
            f"The table has no column {quoted(name)}.{advice} "
            f"Its columns are: {listed(table.column_names, 20) or 'none'}."
        )
    chunks = table.column(index)
    return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()


def as_ids(table: pa.Table, name: str) -> pa.StringArray:
    """Ids as text. Nulls stay null, and whole numbers of any type become their digits."""
    values = _single_values(table, name, "id")
    return values if values.type == _TEXT else _ids(values, _refuser(table, name, values))


def blank_as_null(ids: pa.StringArray) -> pa.StringArray:
    """JSON and Arrow can spell "no id" as empty text, which in CSV is null already."""
    return pc.if_else(pc.equal(ids, ""), None, ids)


def as_numbers(table: pa.Table, name: str) -> Floats:
    """A new array of the column's numbers, with NaN where one is missing."""
    values = _single_values(table, name, "number")
    mark = decimal_mark(table) if values.type == _TEXT else ""
    return _numbers(values, mark, _refuser(table, name, values))


def holds_numbers(table: pa.Table, name: str) -> bool:
    """Whether the column is meant as numbers, even if some cells cannot be read as such."""
    values = column(table, name)
    if table.field(find_column(table, name)).metadata == CATEGORY:
        return False
    if values.type != _TEXT:
        return bool(pa.types.is_integer(values.type) or pa.types.is_floating(values.type))
    return numerals.looks_numeric(values) and not _are_padded_codes(values)


def holds_lists(table: pa.Table, name: str) -> bool:
    """Whether the cells are lists: real ones, or text in square brackets."""
    values = column(table, name)
    if values.type != _TEXT:
        return bool(pa.types.is_list(values.type))
    present = values.drop_null()[:100]
    return len(present) > 0 and bool(numerals.matches(present, r"(?s)^\[.*\]$").all())


def as_labels(table: pa.Table, name: str) -> pa.StringArray:
    """Each cell's category, spelt the same whichever format carried it; null where missing."""
    values = _single_values(table, name, "category")
    encoded = values.dictionary_encode()
    spellings = [_tidied(text or "") for text in _plain_text(encoded.dictionary).to_pylist()]
    mark = decimal_mark(table)
    labels = {text: _label(text, mark) for text in spellings if text}
    # NA is a region or a country among names, and a gap among numbers or truth values.
    others = {text: label for text, label in labels.items() if text not in ("NA", "NaN")}
    if others and all(each in _TRUTHS or _DECIMAL.fullmatch(each) for each in others.values()):
        labels = others
    first_spelling: dict[str, str] = {}
    for text, label in labels.items():
        if first_spelling.setdefault(label, text) != text and "." in label:
            raise InvalidInput(
                f"Column {quoted(name)} has the categories {quoted(first_spelling[label])} and "
                f"{quoted(text)}, which are one number. Spell them alike, or rename one."
            )
    return pa.array([labels.get(text) for text in spellings], _TEXT).take(encoded.indices)


def as_id_lists(table: pa.Table, name: str) -> pa.ListArray:
    """A list of ids for each row, or null. A cell that is not a list is a list of one."""
    lists, items, refuse = _list_items(table, name)
    ids = _ids(items, refuse)
    if ids.null_count:
        refuse(pc.index(ids.is_null(), True).as_py(), "which is not an id. Take it off the list")
    return _refilled(lists, ids)


def as_number_lists(table: pa.Table, name: str) -> pa.ListArray:
    """A list of doubles for each row, with NaN for a missing value, or null for a missing list."""
    lists, items, refuse = _list_items(table, name)
    return _refilled(lists, pa.array(_numbers(items, "", refuse)))


def _single_values(table: pa.Table, name: str, wanted: str) -> pa.Array:
    values = column(table, name)
    if isinstance(values, pa.ListArray):
        raise InvalidInput(f"Column {quoted(name)} holds lists. Give one {wanted} in each row.")
    return values


def _refuser(
    table: pa.Table, name: str, values: pa.Array, lists: pa.ListArray | None = None
) -> Refuse:
    def refuse(index: int, reason: str) -> NoReturn:
        row = index if lists is None else int(np.searchsorted(_offsets(lists), index, "right")) - 1
        value = quoted(values[index]) if values[index].is_valid else "null"
        raise InvalidInput(f"Column {quoted(name)}, {place(table, row)}, has {value}, {reason}.")

    return refuse


def _ids(values: pa.Array, refuse: Refuse) -> pa.StringArray:
    if pa.types.is_floating(values.type):
        # pandas turns whole numbers into floats as soon as one is missing.
        numbers = values.to_numpy(zero_copy_only=False)
        rounded = np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
        if rounded.any():
            refuse(
                int(rounded.argmax()),
                "a floating-point number too large to have kept every digit. Send ids as text",
            )
    return _plain_text(values)


def _plain_text(values: pa.Array) -> pa.StringArray:
    """Values as text, with 7.0 as 7 and NaN as null."""
    if not pa.types.is_floating(values.type):
        return values.cast(_TEXT)
    numbers = values.to_numpy(zero_copy_only=False)
    whole = (np.abs(numbers) < 2.0**63) & (numbers == np.floor(numbers))
    digits = pa.array(np.where(whole, numbers, 0).astype(np.int64), mask=~whole).cast(_TEXT)
    if whole.all():
        return digits
    return pc.coalesce(digits, pa.array(numbers, mask=np.isnan(numbers)).cast(_TEXT))


def _numbers(values: pa.Array, file_mark: str, refuse: Refuse) -> Floats:
    if values.type == _TEXT:
        try:
            values, _ = numerals.parse_numbers(values, file_mark)
        except numerals.UnreadableNumber as error:
            values = _truths(values, refuse)
            if values is None:
                refuse(
                    error.index,
                    f"{error.reason}. Write a plain number such as 1234.5 or leave the cell "
                    "empty; a covariate of categories belongs under `categorical` in the fit",
                )
    if values.null_count and values.type != _DOUBLE:
        values = values.cast(_DOUBLE, safe=False)
    numbers = np.array(values.to_numpy(zero_copy_only=False), dtype=np.float64)
    infinite = np.isinf(numbers)
    if np.count_nonzero(infinite):
        refuse(int(infinite.argmax()), "which is not finite. Correct it, or leave the cell empty")
    return numbers


def _truths(text: pa.Array, refuse: Refuse) -> pa.Array | None:
    try:
        return numerals.parse_truths(text)
    except numerals.UnreadableNumber as error:
        refuse(error.index, f"{error.reason}. Write one of those, or leave the cell empty")


def _are_padded_codes(text: pa.Array) -> bool:
    """Digits of one width, some with a leading zero, as postcodes and county codes are."""
    if not pc.any(pc.starts_with(text.filter(pc.ascii_is_decimal(text)), "0")).as_py():
        return False
    codes = numerals.without_missing(text)
    shortest, longest = pc.min_max(pc.binary_length(codes)).as_py().values()
    return bool(shortest == longest > 1 and pc.all(pc.ascii_is_decimal(codes)).as_py())


def _tidied(text: str) -> str:
    """Without the differences that no reader sees: kinds of blank, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _label(text: str, mark: str) -> str:
    if text.lower() in _TRUTHS:
        return text.lower()
    if number := _DECIMAL.fullmatch(text.replace(",", ".") if mark == "," else text):
        return f"{number[1]}.{(number[2] or '').rstrip('0')}".rstrip(".")
    return text


def _list_items(table: pa.Table, name: str) -> tuple[pa.ListArray, pa.Array, Refuse]:
    lists = column(table, name)
    if not isinstance(lists, pa.ListArray):
        cells = as_ids(table, name) if lists.type != _TEXT else lists
        split = [None if cell is None else _split_cell(cell) for cell in cells.to_pylist()]
        lists = pa.array(split, pa.list_(_TEXT))
    items = lists.flatten()
    return lists, items, _refuser(table, name, items, lists)


def _split_cell(cell: str) -> list[str | None]:
    """The items of a list written as JSON, or as Python and NumPy print one."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return [cell]
    inside = cell[1:-1]
    if '"' not in inside and "'" not in inside:
        items = [item.strip() for item in inside.split(",")] if "," in inside else inside.split()
        return [None if item == "null" else item for item in items]
    try:
        parsed = orjson.loads(cell if '"' in cell else cell.replace("'", '"'))
    except orjson.JSONDecodeError:
        return [cell]
    if not all(item is None or type(item) in (str, int) for item in parsed):
        return [cell]
    return [None if item is None else str(item) for item in parsed]


def _offsets(lists: pa.ListArray) -> SparseIndices:
    """Where each list starts among the flattened items."""
    offsets = np.zeros(len(lists) + 1, dtype=np.int32)
    lengths = lists.value_lengths()
    np.cumsum((lengths.fill_null(0) if lists.null_count else lengths).to_numpy(), out=offsets[1:])
    return offsets


def _refilled(lists: pa.ListArray, items: pa.Array) -> pa.ListArray:
    """Lists of the same lengths as `lists` over `items`, with offsets that start at 0."""
    absent = lists.is_null() if lists.null_count else None
    return pa.ListArray.from_arrays(_offsets(lists), items, mask=absent)
