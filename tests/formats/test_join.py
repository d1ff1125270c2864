import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.formats import from_json, graph_of, seeded
from wavefield_core.errors import InvalidInput
from wavefield_formats.columns.cells import as_ids
from wavefield_formats.graphs.join import join
from wavefield_formats.graphs.named import edge_table
from wavefield_formats.graphs.stored_graph import decode_graph, encode_graph

IDS = st.sampled_from(["1", "2", "10", "007", "a", "Bb", "NA", "é", "9" * 20])


def joined(ids, named, unknown_nodes="error", **options):
    table = from_json(id=ids)
    return join(as_ids(table, "id"), table, named, unknown_nodes=unknown_nodes, **options)


@seeded
@given(st.lists(st.tuples(IDS, IDS), min_size=1), st.lists(IDS, unique=True), st.randoms())
def test_a_join_is_the_graph_on_the_tables_ids_in_one_order(edges, ids, random):
    ids = list(dict.fromkeys([*ids, edges[0][0]]))
    expected = nx.Graph(edge for edge in edges if edge[0] != edge[1] and set(edge) <= set(ids))
    orders = []
    for _ in range(2):
        random.shuffle(edges)
        random.shuffle(ids)
        named = graph_of({"rows": [{"source": u, "target": v} for u, v in edges]})
        result = joined(ids, decode_graph(encode_graph(named)), "drop")
        order = [ids[row] for row in result.rows]
        found = nx.Graph(
            (order[u], order[v]) for u, v in zip(*result.graph.edges()[:2], strict=True)
        )
        assert sorted(order) == sorted(ids) and result.graph.n_nodes == len(ids)
        assert nx.utils.edges_equal(found.edges, expected.edges)
        orders.append(order)
    assert orders[0] == orders[1]


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["a", "b", "a"], "'a' is repeated, at row 1 and row 3"),
        (["a", "b", "z", "z"], "'z' is repeated, at row 3 and row 4"),
        (["a", None, "b"], "no id in 1 row, first at row 2"),
        (["a", "b", ""], "no id in 1 row, first at row 3"),
        (["A", "b "], "All would match if capitals"),
        (["x", "y"], "check `id_column`"),
    ],
)
def test_faulty_ids_are_named_even_when_dropping(ids, message):
    with pytest.raises(InvalidInput, match=message):
        joined(ids, graph_of("source,target\na,b\n"), "drop")


def test_an_island_of_the_graph_needs_no_row():
    named = graph_of({"rows": [{"source": "a", "target": "b"}], "nodes": ["c"]})
    result = joined(["b", "a"], named)
    assert result.rows.tolist() == [1, 0]
    assert "'c'" in result.notes[0]


def test_a_stored_graph_keeps_its_weights_and_notes():
    named = graph_of("source,target,weight\n10,9,1\n9,10,3\n9,8,0.5\n", weights=True)
    loaded = decode_graph(encode_graph(named))
    assert edge_table(loaded).to_pydict() == {
        "source": ["8", "9"],
        "target": ["9", "10"],
        "weight": [0.5, 2.0],
    }
    assert loaded.notes == named.notes
    assert loaded.graph.indices.flags.writeable


@pytest.mark.parametrize(("unknown_nodes", "ids"), [("keep", "abcz"), ("drop", "acz")])
def test_a_node_may_have_many_rows_or_none(unknown_nodes, ids):
    rows = list("zcacz")
    result = joined(rows, graph_of("source,target\na,b\na,c\n"), unknown_nodes, any_rows=True)
    assert result.ids.to_pylist() == list(ids)
    assert result.ids.take(result.nodes).to_pylist() == rows
    assert (result.graph.n_nodes, result.graph.n_edges) == (len(ids), len(ids) - 2)
    assert result.notes[1] == "Kept 1 island (ids with no neighbour in the graph): 'z'."


def test_keeping_does_not_hide_ids_that_are_spelt_another_way():
    with pytest.raises(InvalidInput, match="would match if zero-padded"):
        joined(["1", "b"], graph_of("source,target\n01,b\n"), "keep", any_rows=True)
