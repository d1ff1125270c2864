"""The folds that a column of the table gives."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefield_core.arrays import Flags, Indices
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.cross_validation import NO_FOLD
from wavefield_formats.columns.cells import as_labels
from wavefield_formats.tables.origins import place
from wavefield_formats.wording import counted, listed, quoted

# Each fold costs a whole fit.
MOST_FOLDS = 50


def read_folds(table: pa.Table, name: str, observed: Flags, notes: list[str]) -> Indices:
    """The fold of each row, from 0 in the order of the labels, or NO_FOLD."""
    labels = pc.if_else(observed, as_labels(table, name), None)
    levels = labels.unique().drop_null().sort()
    if not 2 <= len(levels) <= MOST_FOLDS:
        raise InvalidInput(
            f"The fold_column {quoted(name)} has {counted(len(levels), 'label')} in the rows with "
            f"a response: {listed(levels, 5) or 'all its cells there are empty'}. Give it 2 to "
            f"{MOST_FOLDS}, one for each fold."
        )
    folds = np.array(pc.index_in(labels, levels).fill_null(NO_FOLD), np.int64)
    if (unlabelled := observed & (folds == NO_FOLD)).any():
        notes.append(
            f"{quoted(name)} is empty in {counted(int(unlabelled.sum()), 'row')} with a response, "
            f"first at {place(table, int(unlabelled.argmax()))}. In its folds, such a row is "
            "always learned from and never scored."
        )
    return folds
