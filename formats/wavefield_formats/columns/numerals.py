"""Numbers written as text, with either decimal mark and with or without thousands separators."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefield_core.arrays import Flags

# What R, pandas, SQL, SAS and spreadsheets write for a missing number, in lower case.
MISSING = frozenset({"", "na", "n/a", "nan", "-nan", "null", "none", "#n/a", "<na>", "\\n", "."})

_TRUTH_WORDS = ("true", "yes", "false", "no")
_SPACERS = " '’\u00a0\u202f"
_OTHER_MARK = {".": ",", ",": "."}
_EXPONENT = "(?:[eE][+-]?[0-9]+)?"
_EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
# Looser than any number we read: amounts and percentages are numbers to refuse, not categories.
_NUMBER_LIKE = (
    rf"^\(?[+−-]?[$€£¥]? ?[+−-]?[.,]?[0-9][0-9.,{_SPACERS}]*{_EXPONENT}[%$€£¥-]?\)?$"
    "|^[+-]?(?i:inf|infinity)$"
)
# So many cells of a long column are enough to tell what it holds.
_SAMPLE_SIZE = 2000


class UnreadableNumber(Exception):
    """The cell at `index` cannot be read as a number; `reason` continues a sentence about it."""

    def __init__(self, index: int, reason: str) -> None:
        self.index = index
        self.reason = reason


def _plain(mark: str) -> str:
    return rf"^[+-]?(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+){_EXPONENT}$"


def _grouped(mark: str) -> str:
    separator = f"[{_OTHER_MARK[mark]}{_SPACERS}]"
    return rf"^[+-]?[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+(?:[{mark}][0-9]*)?$"


def matches(text: pa.Array, pattern: str) -> Flags:
    """Which cells match; a null does not."""
    found = pc.match_substring_regex(text, pattern).fill_null(False)
    return np.asarray(found.to_numpy(zero_copy_only=False))


def without_missing(text: pa.Array) -> pa.Array:
    """Trimmed cells, with null for each way of writing "missing"."""
    text = pc.utf8_trim_whitespace(text)
    missing = pc.is_in(pc.ascii_lower(text), pa.array(MISSING, pa.string()))
    return pc.if_else(missing, None, text)


def prevailing_mark(cells: Iterable[str]) -> str:
    """The one decimal mark that these cells show beyond doubt, or ""."""
    fraction = re.compile(r"[+-]?[0-9]+([.,])[0-9]+")
    found = (fraction.fullmatch(cell) for cell in cells)
    marks = {match[1] for match in found if match and not re.match(_EITHER_WAY, match[0])}
    return marks.pop() if len(marks) == 1 else ""


def looks_numeric(text: pa.Array) -> bool:
    """Whether at least half of the cells with a value are meant as numbers."""
    sample = _sample(text)
    if sample.null_count < len(sample) / 2 and _plain_numbers(sample, ".") is not None:
        return True
    present = without_missing(sample).drop_null()
    if len(text) > _SAMPLE_SIZE > 10 * len(present):
        present = _sample(without_missing(text).drop_null())
    return 2 * int(np.count_nonzero(matches(present, _NUMBER_LIKE))) >= len(present)


def parse_truths(text: pa.Array) -> pa.Array | None:
    """The cells as booleans, if most that have a value say true, false, yes or no.

    Any other cell among those is an UnreadableNumber.
    """
    for cells in (_sample(text), text):
        words = pc.ascii_lower(without_missing(cells))
        positions = pc.index_in(words, pa.array(_TRUTH_WORDS))
        strays = pc.and_(words.is_valid(), positions.is_null())
        if strays.true_count > len(positions) - positions.null_count:
            return None
    if strays.true_count:
        raise UnreadableNumber(
            pc.index(strays, True).as_py(), "where other cells say yes, no, true or false"
        )
    return pc.less(positions, 2)


def _sample(text: pa.Array) -> pa.Array:
    if len(text) <= _SAMPLE_SIZE:
        return text
    # Evenly spaced rows could fall in step with a pattern in the column.
    return text.take(np.random.default_rng(0).integers(len(text), size=_SAMPLE_SIZE))


def parse_numbers(text: pa.Array, file_mark: str = "") -> tuple[pa.Array, str]:
    """The cells as doubles, and the one decimal mark with which they were all read.

    The column's own cells decide the mark. Where all could be read both ways, as 1,234 can,
    `file_mark` decides.
    """
    mark = file_mark or "."
    numbers = _plain_numbers(text, mark)
    if numbers is None:
        text = without_missing(text)
        numbers = _plain_numbers(text, mark)
    if numbers is None:
        mark = _column_mark(pc.replace_substring(text, "−", "-"), file_mark)
        numbers = convert_numbers(text, mark)
    return numbers, mark


def convert_numbers(text: pa.Array, mark: str) -> pa.Array:
    """Any rows of a column that `parse_numbers` has read with this mark."""
    if (numbers := _plain_numbers(text, mark)) is not None:
        return numbers
    text = pc.replace_substring(without_missing(text), "−", "-")
    digits = pc.replace_substring_regex(text, f"[{_OTHER_MARK[mark]}{_SPACERS}]", "")
    return pc.replace_substring(digits, ",", ".").cast(pa.float64())


def _plain_numbers(text: pa.Array, mark: str) -> pa.Array | None:
    """The quick way, for cells that have nothing but a number with this mark."""
    if mark == "," and len(text):
        # With the marks exchanged, a cell that had a point fails the cast.
        validity, offsets, characters = text.buffers()
        swapped = pa.py_buffer(bytes(characters or b"").translate(bytes.maketrans(b".,", b",.")))
        text = pa.StringArray.from_buffers(len(text), offsets, swapped, validity, -1, text.offset)
    try:
        # A cast that fails builds an error for every bad cell, so a few cells go first.
        if len(text) > _SAMPLE_SIZE:
            text[:100].cast(pa.float64())
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _column_mark(text: pa.Array, file_mark: str) -> str:
    absent = text.is_null().to_numpy(zero_copy_only=False)
    grouped = {mark: matches(text, _grouped(mark)) for mark in ".,"}
    fits = {mark: absent | grouped[mark] | matches(text, _plain(mark)) for mark in ".,"}
    doubtful = matches(text, _EITHER_WAY)
    mark = max(".,", key=lambda mark: np.count_nonzero(fits[mark]))
    if not fits[mark].all():
        index = int(np.argmin(fits[mark]))
        if fits[_OTHER_MARK[mark]][index]:
            raise UnreadableNumber(index, f"but other cells have the decimal mark '{mark}'")
        raise UnreadableNumber(index, "which is not a number")

    with_comma = matches(text, ",")
    if fits[_OTHER_MARK[mark]].all():
        if not doubtful.any() or (file_mark != "," and not with_comma.any()):
            return "."
        if file_mark and with_comma[doubtful].all():
            return file_mark
    else:
        # Among plain fractions, a lone 1,234 is as likely a slip as a thousand.
        doubtful &= grouped[mark]
        if not doubtful.any() or (grouped[mark] & ~doubtful).any():
            return mark
    raise UnreadableNumber(
        int(np.argmax(doubtful)), "where the separator could mark decimals or thousands"
    )
