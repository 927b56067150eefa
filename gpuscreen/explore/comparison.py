"""What two results share, and where they differ."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd

from gpuscreen.declare import About
from gpuscreen.errors import InputError
from gpuscreen.results import Result

_LABELS = ("variable", "symbol", "side")
# Shown for each result beside a variable, where the result has them.
_MEASURES = ("module", "degree", "z")


@dataclass(frozen=True, kw_only=True)
class Overlap:
    both: Annotated[int, About("Found by both results.")]
    first_only: Annotated[int, About("Found by the first alone.")]
    second_only: Annotated[int, About("Found by the second alone.")]

    def __str__(self) -> str:
        return (
            f"{self.both:,} in both, {self.first_only:,} in the first only and "
            f"{self.second_only:,} in the second only"
        )


@dataclass(frozen=True, kw_only=True)
class ComparedVariable:
    """Its `module`, `degree` or `z` follows, as for example `degree_first` and `degree_second`."""

    variable: Annotated[str, About("Its name.")]
    symbol: Annotated[str | None, About("Its gene symbol, if the data has any.")] = None
    found_in: Annotated[Literal["both", "first", "second"], About("The results that found it.")]


@dataclass(frozen=True, kw_only=True)
class MatchedModule:
    module: Annotated[int, About("A module of the first result.")]
    size: Annotated[int, About("Its genes.")]
    match: Annotated[int, About("The module of the second that is most like it; 0 for none.")]
    shared: Annotated[int, About("The genes that they have in common.")]
    jaccard: Annotated[float, About("Those, over the genes that are in either.")]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison(Result):
    """What two results found, side by side."""

    tag = "comparison"

    variable_overlap: Annotated[Overlap, About("The variables that were found.")]
    edge_overlap: Annotated[Overlap | None, About("The edges kept, if both results have edges.")]
    some_edges_only: Annotated[bool, About("Whether either result kept only some of its edges.")]
    variables: Annotated[pd.DataFrame, About("Those that either found.", row=ComparedVariable)]
    modules: Annotated[
        pd.DataFrame | None, About("Between two sets of modules: the matches.", row=MatchedModule)
    ]

    def summary(self) -> str:
        lines = [f"Variables found: {self.variable_overlap}."]
        if self.edge_overlap:
            kept = ", of the strongest that were kept" if self.some_edges_only else ""
            lines.append(f"Edges{kept}: {self.edge_overlap}.")
        return "\n".join(lines)


def compare(first: Result, second: Result) -> Comparison:
    """Which variables and edges two results share. They may be of different kinds or studies.

    Variables are matched by name; where a name repeats within a result, by position too.
    A variable counts as found if it is a discovery, a selected case, or in a module.

    Examples:
        >>> gs.compare(gs.auto(matrix), gs.auto(matrix, covariates="batch"))
    """
    results = first, second
    found = [_found(result) for result in results]
    repeated = pd.concat([t["variable"][t["variable"].duplicated()] for t in found]).unique()
    a, b = (table.set_axis(_keys(table, repeated)) for table in found)
    keys = a.index.append(b.index.difference(a.index, sort=False))
    in_a, in_b = keys.isin(a.index), keys.isin(b.index)

    labels = pd.concat([a, b[~b.index.isin(a.index)]]).filter(_LABELS)
    variables = labels.assign(found_in=np.select([in_a & in_b, in_a], ["both", "first"], "second"))
    for name in _MEASURES:
        for which, table in (("first", a), ("second", b)):
            if name in table:
                variables[f"{name}_{which}"] = table[name].convert_dtypes()
    edges = [result.tables.get("edges") for result in results]
    return Comparison(
        variable_overlap=_overlap(int((in_a & in_b).sum()), len(a), len(b)),
        edge_overlap=None if any(e is None for e in edges) else _edge_overlap(results, repeated),
        some_edges_only=any(getattr(result, "edges_truncated", False) for result in results),
        variables=variables.reset_index(drop=True),
        modules=_matched(a["module"], b["module"])
        if all("genes" in result.tables for result in results)
        else None,
    )


def _found(result: Result) -> pd.DataFrame:
    if not isinstance(result, Result):
        raise InputError(f"Expected a result, not a {type(result).__name__}.")
    tables = result.tables
    if "discoveries" in tables:
        table = tables["discoveries"].drop(columns="module", errors="ignore")
    elif "genes" in tables:
        table = tables["genes"].query("module > 0")
    elif (selected := getattr(result, "selected", None)) is not None:
        table = tables["cases"].take(selected).filter(["id", "symbol", "index", "z"])
        table = table.rename(columns={"id": "variable"})
    else:
        raise InputError(
            "One of the results selects nothing, so there is nothing to compare. Compare screens, "
            "modules or lists of hits."
        )
    return table.astype({"variable": str})


def _keys(table: pd.DataFrame, repeated: Any, name: str = "variable", side: Any = "") -> pd.Index:
    """The names in a column. One of those that are `repeated` gains its side and position."""
    keys = table[name].astype(str).to_numpy(object, copy=True)
    at = pd.Index(keys).isin(repeated)
    index = table["index" if name == "variable" else f"{name}_index"][at].astype(str)
    keys[at] += "\0" + (table["side"][at] if "side" in table else side) + index
    return pd.Index(keys)


def _edge_overlap(results: tuple[Result, Result], repeated: Any) -> Overlap:
    numbers: dict[str, int] = {}

    def numbered(edges: pd.DataFrame, end: str, side: str) -> np.ndarray:
        """Each variable is named once, however many edges it has."""
        codes = pd.factorize(edges[f"{end}_index"])[0]
        keys = _keys(edges.drop_duplicates(f"{end}_index"), repeated, end, side)
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)[codes]

    def pairs(result: Result) -> np.ndarray:
        edges, has_sides = result.tables["edges"], getattr(result, "bipartite", False)
        i = numbered(edges, "source", "a" if has_sides else "")
        j = numbered(edges, "target", "b" if has_sides else "")
        return pd.unique(np.minimum(i, j) << 32 | np.maximum(i, j))

    a, b = map(pairs, results)
    return _overlap(len(np.intersect1d(a, b, assume_unique=True)), len(a), len(b))


def _overlap(both: int, first: int, second: int) -> Overlap:
    return Overlap(both=both, first_only=first - both, second_only=second - both)


def _matched(first: pd.Series, second: pd.Series) -> pd.DataFrame:
    """From each gene's module in the two results."""
    sizes = first.value_counts().sort_index()
    pairs = pd.DataFrame({"module": first, "match": second.reindex(first.index, fill_value=0)})
    table = pairs.value_counts().rename("shared").reset_index()
    table.insert(1, "size", table["module"].map(sizes))
    table["shared"] *= table["match"] > 0
    either = table["size"] + table["match"].map(second.value_counts()).fillna(0) - table["shared"]
    table["jaccard"] = table["shared"] / either
    best = table.sort_values(["module", "jaccard", "match"], ascending=[True, False, True])
    return best.drop_duplicates("module").reset_index(drop=True)
