"""The edges of a result as a sparse matrix or a graph, and their overlap between treatments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from gpuscreen.declare import About
from gpuscreen.errors import InputError

if TYPE_CHECKING:
    from gpuscreen.correlation.result import ScreenResult

MOST_OVERLAPS = 15


@dataclass(frozen=True, kw_only=True)
class Overlap:
    treatments: Annotated[list[str], About("A set of treatments.")]
    variables: Annotated[int, About("The variables with an edge in these and in no other.")]


def overlaps(degrees: Sequence[np.ndarray], treatments: list[str] | None) -> list[Overlap] | None:
    """The set of all treatments, then the commonest others, from each treatment's degrees."""
    if treatments is None:
        return None
    linked = np.stack([own > 0 for own in degrees])
    everywhere = linked.all(axis=0)
    linked = linked.compress(linked.any(axis=0) & ~everywhere, axis=1)
    linked = linked.take(np.lexsort(linked), axis=1)
    starts = np.flatnonzero(np.diff(linked, prepend=False).any(axis=0))
    counts = np.diff(starts, append=linked.shape[1])
    return [Overlap(treatments=list(treatments), variables=int(everywhere.sum()))] + [
        Overlap(
            treatments=[treatments[t] for t in np.flatnonzero(linked[:, starts[k]])],
            variables=int(counts[k]),
        )
        for k in np.argsort(-counts, kind="stable")[: MOST_OVERLAPS - 1]
    ]


def _all_edges(result: "ScreenResult") -> pd.DataFrame:
    if result.edges_truncated:
        raise InputError(
            f"The result holds {len(result.edges):,} of its {result.n_edges:,} edges, so the "
            "network would be incomplete. Screen again with max_edges=None, or with a stricter cut."
        )
    return result.edges


def adjacency(result: "ScreenResult") -> Any:
    from scipy import sparse

    edges = _all_edges(result)
    ends = edges["source_index"].to_numpy(), edges["target_index"].to_numpy()
    matrix = sparse.csr_array(
        (edges["r"].to_numpy(), ends), tuple(np.broadcast_to(result.p_input, 2))
    )
    return matrix if result.kind == "cross" else matrix + matrix.T


def tables(result: "ScreenResult") -> tuple[pd.DataFrame, pd.DataFrame]:
    edges, found, cross = _all_edges(result), result.discoveries, result.kind == "cross"
    # Variables are numbered through both sides.
    first_of_b = np.broadcast_to(result.p_input, 2)[0] * cross
    known = found["index"].to_numpy() + (first_of_b * (found["side"] == "b") if cross else 0)
    ends = np.concatenate([edges["source_index"], edges["target_index"] + first_of_b])
    rows, numbers = pd.factorize(np.concatenate([known, ends]))
    rows, nodes = rows[len(found) :], found.reset_index(drop=True)

    if len(numbers) > len(found):  # An end of an edge need not be a discovery in a hub screen.
        names = np.empty(len(numbers), object)
        names[rows] = np.concatenate([edges["source"], edges["target"]], dtype=object)
        names[: len(found)] = found["variable"]
        in_b = (numbers >= first_of_b) & cross
        # Counts and flags take types that can be missing.
        whole = found.select_dtypes(["integer", "bool"]).convert_dtypes()
        nodes = nodes.astype(whole.dtypes.to_dict())
        nodes = nodes.reindex(range(len(numbers))).assign(
            variable=pd.Series(names).infer_objects(),
            index=numbers - first_of_b * in_b,
            **({"side": np.where(in_b, "b", "a")} if cross else {}),
        )

    places = (nodes["side"].astype(str) if cross else "") + nodes["index"].astype(str)
    spelled = nodes["variable"].astype(str) + " [" + places + "]"
    repeated = nodes["variable"].duplicated(keep=False)
    nodes.insert(0, "name", nodes["variable"].astype(object).mask(repeated, spelled))
    source, target = rows.reshape(2, -1)
    links = edges.drop(columns=["source_index", "target_index"])
    return nodes, links.assign(source=source, target=target)


def graph(result: "ScreenResult") -> Any:
    import networkx

    nodes, edges = tables(result)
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
