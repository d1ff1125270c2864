"""Where the rows of a fit lie, on a graph or in groups, and the order in which they are fitted."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wavefield_core.arrays import Indices
from wavefield_core.errors import InvalidInput
from wavefield_core.estimators.data import Curves, Sample
from wavefield_core.graphs.graph import Graph
from wavefield_formats.columns.cells import as_ids, blank_as_null, column, find_column
from wavefield_formats.graphs.join import join
from wavefield_formats.graphs.named import NamedGraph, canonical_order
from wavefield_formats.wording import counted, quoted
from wavefield_modelling.specs.base import EstimatorSpec
from wavefield_modelling.specs.fit_spec import FitSpec


@dataclass(frozen=True, eq=False)
class Placement:
    """Row i of the sample is row `rows[i]` of the table, or row i if `rows` is None.

    `nodes` and `graph` are as in a `Sample`. `ids` name the nodes; a group with no id has "".
    """

    rows: Indices | None
    nodes: Indices | None
    ids: pa.StringArray
    graph: Graph | None

    def applied_to(self, sample: Sample) -> Sample:
        """Place a sample whose rows are in the table's order."""
        if self.rows is not None:
            sample = replace(sample.take(self.rows), serial=False)
        return replace(sample, graph=self.graph, nodes=self.nodes)


def place_on_graph(
    sample: Sample,
    folds: Indices | None,
    spec: FitSpec,
    estimator: EstimatorSpec,
    table: pa.Table,
    graph: NamedGraph,
    notes: list[str],
) -> Placement:
    ids = as_ids(table, spec.id_column)
    try:
        joined = join(
            ids,
            table,
            graph,
            unknown_nodes=spec.unknown_nodes,
            any_rows=estimator.is_latent_model,
            alternative=f"The estimator {estimator.name!r} needs one row a node, where "
            '"adaptive" takes any number.',
        )
    except InvalidInput as error:
        if not spec.filter:
            raise
        raise InvalidInput(f"After `filter` has kept {counted(len(ids), 'row')}: {error}") from None
    notes += graph.notes_for_results + joined.notes
    if joined.one_row_each:
        if sample.serial:
            # Here the order of the rows is information, so the nodes follow it.
            return Placement(None, None, ids, joined.graph.subgraph(joined.nodes))
        # In the graph's order, nothing in the fit can depend on the order of the table's rows.
        return Placement(joined.rows, None, joined.ids, joined.graph)
    counts = np.bincount(joined.nodes)
    if counts.max() > 1:
        notes.append(
            f"Ids repeat: {len(ids):,} rows lie at {counted(len(counts[counts > 0]), 'node')}, "
            f"up to {counts.max():,} at one. The rows of a node share its effect."
        )
    if sample.serial:
        return Placement(None, joined.nodes, joined.ids, joined.graph)
    rows = _rows_by_node(sample, folds, joined.nodes)
    return Placement(rows, joined.nodes[rows], joined.ids, joined.graph)


def place_in_groups(
    sample: Sample, folds: Indices | None, id_column: str, table: pa.Table, notes: list[str]
) -> Placement | None:
    """Rows with the same id are a group, and a row with no id is its own. None if no id repeats."""
    if find_column(table, id_column) is None or not _repeats(column(table, id_column)):
        return None
    ids = blank_as_null(as_ids(table, id_column))
    if not _repeats(ids):
        return None
    names = ids.unique().drop_null()
    names = names.take(canonical_order(names))
    groups = np.array(pc.index_in(ids, names).fill_null(len(names)), np.int64)
    rows = None if sample.serial else _rows_by_node(sample, folds, groups)
    groups = groups if rows is None else groups[rows]
    groups[groups == len(names)] += np.arange(ids.null_count)
    alone = f" Each row with no id is a group of its own: {ids.null_count:,} more."
    notes.append(
        f"Took the rows with the same {quoted(id_column)} as a group, with an effect of its own: "
        f"{counted(len(names), 'group')}.{alone if ids.null_count else ''}"
    )
    return Placement(rows, groups, pa.concat_arrays([names, pa.repeat("", ids.null_count)]), None)


def _repeats(values: pa.Array) -> bool:
    if pa.types.is_list(values.type):
        return False
    return len(values.unique().drop_null()) < len(values.drop_null())


def _rows_by_node(sample: Sample, folds: Indices | None, nodes: Indices) -> Indices:
    """Within a node, rows are sorted by all that a fit reads, so their own order cannot count."""
    variables = (sample.response, *sample.covariates, sample.sizes)
    values = [each.values for each in variables if each and not isinstance(each, Curves)]
    keys = [each for each in (nodes, *values, sample.weights, folds) if each is not None]
    table = pa.table(keys, names=[str(position) for position in range(len(keys))])
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    return np.array(order, np.int64)
