"""The edges of a result as a sparse matrix or a graph."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpuscreen.errors import InputError

if TYPE_CHECKING:
    from gpuscreen.correlation.result import ScreenResult


def all_edges(result: Any) -> pd.DataFrame:
    if getattr(result, "edges_truncated", False):
        raise InputError(
            f"The result holds {len(result.edges):,} of its {result.n_edges:,} edges, so the "
            "network would be incomplete. Screen again with max_edges=None, or with a stricter cut."
        )
    return result.edges


def adjacency(result: "ScreenResult") -> Any:
    from scipy import sparse

    edges = all_edges(result)
    ends = edges["source_index"].to_numpy(), edges["target_index"].to_numpy()
    matrix = sparse.csr_array(
        (edges["r"].to_numpy(), ends), tuple(np.broadcast_to(result.p_input, 2))
    )
    return matrix if result.bipartite else matrix + matrix.T


def tables(result: "ScreenResult") -> tuple[pd.DataFrame, pd.DataFrame]:
    return linked_tables(result.discoveries, all_edges(result), result.p_input)


def linked_tables(
    found: pd.DataFrame, edges: pd.DataFrame, p_input: int | tuple[int, int]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The variables `found` and any other ends of `edges`, and the edges between those rows."""
    bipartite = isinstance(p_input, tuple)
    # Variables are numbered through both sides.
    first_of_b = np.broadcast_to(p_input, 2)[0] if bipartite else 0
    known = found["index"].to_numpy() + (first_of_b * (found["side"] == "b") if bipartite else 0)
    ends = np.concatenate([edges["source_index"], edges["target_index"] + first_of_b])
    rows, numbers = pd.factorize(np.concatenate([known, ends]))
    rows, nodes = rows[len(found) :], found.reset_index(drop=True)

    def of_ends(heading: str, source: str, target: str) -> pd.Series:
        labels = np.empty(len(numbers), object)
        labels[rows] = np.concatenate([edges[source], edges[target]], dtype=object)
        labels[: len(found)] = found[heading]
        return pd.Series(labels).infer_objects()

    if len(numbers) > len(found):  # An end of an edge need not be a discovery in a hub screen.
        in_b = (numbers >= first_of_b) & bipartite
        # Counts and flags take types that can be missing.
        whole = found.select_dtypes(["integer", "bool"]).convert_dtypes()
        nodes = nodes.astype(whole.dtypes.to_dict())
        nodes = nodes.reindex(range(len(numbers))).assign(
            variable=of_ends("variable", "source", "target"),
            **(
                {"symbol": of_ends("symbol", "source_symbol", "target_symbol")}
                if "symbol" in found
                else {}
            ),
            index=numbers - first_of_b * in_b,
            **({"side": np.where(in_b, "b", "a")} if bipartite else {}),
        )

    places = (nodes["side"].astype(str) if bipartite else "") + nodes["index"].astype(str)
    spelled = nodes["variable"].astype(str) + " [" + places + "]"
    repeated = nodes["variable"].duplicated(keep=False)
    nodes.insert(0, "name", nodes["variable"].astype(object).mask(repeated, spelled))
    source, target = rows.reshape(2, -1)
    links = edges.drop(columns=["source_index", "target_index"])
    return nodes, links.assign(source=source, target=target)


def graph(nodes: pd.DataFrame, edges: pd.DataFrame) -> Any:
    import networkx

    names = nodes.pop("name").to_numpy()
    ends = [names[edges.pop(end)] for end in ("source", "target")]
    present = (
        {field: value for field, value in row.items() if not pd.isna(value)}
        for row in nodes.to_dict("records")
    )
    network = networkx.Graph()
    network.add_nodes_from(zip(names, present, strict=True))
    network.add_edges_from(zip(*ends, edges.to_dict("records"), strict=True))
    return network
