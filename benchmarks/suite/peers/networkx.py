"""networkx's own JSON format."""

import networkx
import orjson
from scipy import sparse


def node_link(body: bytes, form: str) -> sparse.sparray:
    """networkx's `node_link_graph` and `to_scipy_sparse_array`."""
    return networkx.to_scipy_sparse_array(networkx.node_link_graph(orjson.loads(body)))
