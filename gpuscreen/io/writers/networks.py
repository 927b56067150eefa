"""The network of a result, in the forms that Cytoscape, Gephi and igraph open."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpuscreen.correlation.network import all_edges, linked_tables
from gpuscreen.errors import InputError
from gpuscreen.io.writers.table_files import arrow_table, by_batches, is_text

_NOT_IN_XML = re.compile("[^\t\n -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
# XML reads a tab or a line break in an attribute as a space.
_ENTITIES = {'"': "&quot;", "\t": "&#9;", "\n": "&#10;"}
_GRAPHML_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}


def whole(result: Any, allow_truncated: bool = False) -> "Network":
    return Network(*_tables(result, allow_truncated))


def for_viewing(result: Any, most: int) -> "Network":
    """The strongest edges overall would all lie in one clump, so each variable gives its own."""
    truncated = getattr(result, "edges_truncated", False)
    # A result may know better which of its variables to show, as modules do their hubs.
    chooses = hasattr(result, "to_network_tables") and not truncated
    nodes, edges = result.to_network_tables() if chooses else _tables(result, allow_truncated=True)
    if len(edges) <= most and not truncated:
        return Network(nodes, edges)
    ends = edges[["source", "target"]].to_numpy()
    ranks = pd.Series(ends.ravel()).groupby(ends.ravel(), sort=False).cumcount().to_numpy()
    kept = np.sort(np.argsort(np.minimum(ranks[::2], ranks[1::2]), kind="stable")[:most])
    linked, rows = np.unique(ends[kept], return_inverse=True)
    source, target = rows.reshape(-1, 2).T
    return Network(nodes.iloc[linked], edges.iloc[kept].assign(source=source, target=target))


def _tables(result: Any, allow_truncated: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    if "edges" not in result.tables:
        raise InputError("This result has no network. Write it as tables.")
    edges = result.edges if allow_truncated else all_edges(result)
    return linked_tables(result.variable_table, edges, result.p_input)


class Network:
    """The tables of `linked_tables`, with each end of an edge named."""

    def __init__(self, nodes: pd.DataFrame, edges: pd.DataFrame) -> None:
        names: dict[str, None] = {}
        for name in (_legal(str(name)) for name in nodes["name"]):
            while name in names:  # Escaping a character can make two names alike.
                name += "'"
            names[name] = None
        self._nodes = nodes.assign(name=pd.Series(list(names), nodes.index, object))
        self._edges = edges.assign(
            **{end: _labelled(edges[end].to_numpy(), list(names)) for end in ("source", "target")}
        )
        self._edges.insert(2, "interaction", _interactions(edges))

    def cytoscape_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Nodes and edges, under the headings that Cytoscape recognises when it imports them."""
        return self._nodes, self._edges

    def write_graphml(self, file: Path) -> None:
        """Arrow joins the text. NetworkX's writer would take a minute for a million edges."""
        nodes = self._nodes.copy()
        nodes.insert(0, "id", nodes["name"], allow_duplicates=True)
        elements = [("node", nodes, 1), ("edge", self._edges, 2)]
        head = [
            '<?xml version="1.0" encoding="utf-8"?>',
            '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">',
            *(
                f'<key id="{tag}{k}" for="{tag}" attr.name="{_escaped(name)}" '
                f'attr.type="{_GRAPHML_TYPES.get(kind.kind, "string")}"/>'
                for tag, table, keys in elements
                for k, (name, kind) in enumerate(table.dtypes.iloc[keys:].items())
            ),
            '<graph edgedefault="undirected">\n',
        ]
        with file.open("wb") as stream:
            stream.write("\n".join(head).encode())
            for element in elements:
                stream.writelines(_elements(*element))
            stream.write(b"</graph>\n</graphml>\n")


def _interactions(edges: pd.DataFrame) -> Any:
    if "change" in edges:
        return edges["change"]
    return _labelled((edges["r"].to_numpy() < 0).astype(int), ["positive", "negative"])


def _labelled(codes: np.ndarray, labels: list[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object))


def _elements(tag: str, table: pd.DataFrame, keys: int) -> Iterator[bytes]:
    """One a row. The first `keys` columns are its attributes, and the others its data."""

    def text_of(batch: pa.RecordBatch) -> pa.Buffer:
        cells = [_as_xml(column) for column in batch.columns]
        parts = [f"<{tag}"]
        for name, column in zip(batch.schema.names[:keys], cells, strict=False):
            parts += [f' {name}="', column, '"']
        parts.append(">")
        for k, column in enumerate(cells[keys:]):
            # Joining is null where the cell is, and that is then left out.
            data = pc.binary_join_element_wise(f'<data key="{tag}{k}">', column, "</data>", "")
            parts.append(data)
        lines = pc.binary_join_element_wise(*parts, f"</{tag}>\n", "", null_handling="skip")
        return lines.buffers()[2][: pc.sum(pc.binary_length(lines), min_count=0).as_py()]

    return by_batches(text_of, arrow_table(table))


def _as_xml(column: pa.Array) -> pa.Array:
    """As XML, or null where there is no finite value."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None)
    if not is_text(column):
        return column.cast(pa.string())
    texts = column.cast(pa.string())
    awkward = pc.match_substring_regex(texts, '[^ -~]|[&<>"]')
    mended = pa.array(map(_escaped, texts.filter(awkward).to_pylist()), pa.string())
    return pc.replace_with_mask(texts, awkward, mended)


def _escaped(text: object) -> str:
    return escape(_legal(str(text)), _ENTITIES)


def _legal(text: str) -> str:
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], text)
