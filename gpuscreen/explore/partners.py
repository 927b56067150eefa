"""One variable against all the others, prepared and judged as its screen did."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from gpuscreen.correlation.calibration import calibrate
from gpuscreen.correlation.pairs.pair_set import PairSet, Threshold
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pipeline import Request, prepared
from gpuscreen.correlation.thresholds.adaptive_filtering import SURELY_REJECTED
from gpuscreen.engine.confirm import Pairs
from gpuscreen.errors import InputError, quoted
from gpuscreen.figures.correlation.pair_values import GIVE_THE_SAME, aligned_again
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.names import position
from gpuscreen.results import Result
from gpuscreen.runtime.threads import default_threads

Side = Literal["a", "b"]

# These say where a screen ran and what else it wrote, not what it found.
_INCIDENTAL = ("cluster", "device", "edges_to", "kernel", "memory_limit", "threads")
_SAME_R = 1e-7


def partners(
    result: Result,
    data: Any,
    variable: str | None = None,
    *,
    index: int | None = None,
    side: Side | None = None,
    **per_sample: Any,
) -> pd.DataFrame:
    """The correlation of one variable with every other, and whether the pair is an edge.

    The variable need not be a discovery, and the result need not have kept its edges.

    Args:
        result: That of an auto, cross, persistent or differential screen.
        data: The matrix, or a list of the matrices, exactly as screened.
        variable: Its name or gene symbol.
        index: Or its position in the input.
        side: Its side in a cross screen, if both have that name or position.
        **per_sample: Any option that the screen was given as an array, such as `covariates`.

    Returns:
        A row for each other variable: edges first, then by |r|. `passes` marks the edges.
        A persistent screen adds `passes_T` for each treatment T. A differential screen has r in
        each group and their `difference`, the largest change first.

    Examples:
        >>> table = gs.partners(result, matrix, "TP53")
        >>> table[table.passes]
    """
    finder = finder_for(result, data, **per_sample)
    return finder.partners(*finder.locate(variable, index, side))


def variables_of(matrix: Matrix) -> pd.DataFrame:
    """The columns that identify each variable, as a result's tables have them."""
    index = np.arange(matrix.p)
    names = (
        index if matrix.variables is None else np.array(list(map(str, matrix.variables)), object)
    )
    symbols = {"symbol": np.array(matrix.symbols, object)} if matrix.symbols else {}
    return pd.DataFrame({"variable": names, **symbols, "index": index})


def finder_for(result: Any, data: Any, **per_sample: Any) -> "PartnerFinder":
    finders: dict[str, Callable[[Any, Request], PartnerFinder]] = {
        "correlation.screen": _OfScreen,
        "correlation.differential": _OfDifferential,
    }
    if getattr(result, "tag", None) not in finders:
        raise InputError("Only a correlation or differential screen has partners to compute.")
    options = {name: v for name, v in result.run.options.items() if name not in _INCIDENTAL}
    return finders[result.tag](result, aligned_again(result, data, options | per_sample))


class PartnerFinder(ABC):
    """Prepares the data of a screen once, to answer for any number of its variables."""

    _measure: ClassVar[str]
    """The column that an edge and a row of partners must agree in."""

    def __init__(self, result: Any, matrices: list[Matrix], screened: list[np.ndarray]) -> None:
        """For each end of an edge: its matrix, and the positions of the variables screened."""
        self._result, self._matrices, self._screened_index = result, matrices, screened
        self._names = list(map(variables_of, matrices))
        self._check_same_data()

    @abstractmethod
    def partners(self, index: int, end: int = 0) -> pd.DataFrame:
        """The table of the function `partners`, for what `locate` gave."""

    def locate(self, name: str | None, index: int | None, side: Side | None) -> tuple[int, int]:
        """A variable's position in the input, and 1 if it is on side b or else 0."""
        if (name is None) == (index is None):
            raise InputError("Give the variable by its name or by its index, and not by both.")
        if side not in (None, "a", "b"):
            raise InputError(f"side is 'a' or 'b', not {quoted(side)}.")
        ends = [k for k, each in enumerate("ab") if side in (None, each)]
        found, errors = [], []
        for end in ends if self._result.bipartite else [0]:
            try:
                found.append((self._screened(name, index, end), end))
            except InputError as error:
                errors.append(error)
        if len(found) > 1:
            raise InputError("Both sides have this variable. Give its side, 'a' or 'b'.")
        if not found:
            raise errors[0]
        return found[0]

    def _screened(self, name: str | None, index: int | None, end: int) -> int:
        matrix, names = self._matrices[end], self._names[end]["variable"]
        if index is None:
            index = position(name, names, "the variables", matrix.symbols)
        elif not 0 <= index < matrix.p:
            raise InputError(f"index must be from 0 to {matrix.p - 1:,}.")
        if index not in self._screened_index[end]:
            reasons = _rows_of(self._on_side(self._result.dropped, end), index)["reason"]
            reason = next(iter(reasons), "it is not among those of that side")
            raise InputError(f"{quoted(names[index])} was left out of the screen: {reason}.")
        return index

    def _partners_in(self, edges: pd.DataFrame, index: int, end: int) -> np.ndarray:
        ends = [edges[name].to_numpy() for name in ("source_index", "target_index")]
        own = [end] if self._result.bipartite else [0, 1]
        return np.concatenate([ends[1 - k][ends[k] == index] for k in own])

    def _on_side(self, table: pd.DataFrame, end: int) -> pd.DataFrame:
        return table[table["side"] == "ab"[end]] if self._result.bipartite else table

    def _check_same_data(self) -> None:
        result, screened = self._result, self._screened_index
        same = list(map(len, screened)) == np.broadcast_to(result.p, 2).tolist()
        for edge in result.edges.head(1).to_dict("records") if same else ():
            if same := edge["source_index"] in screened[0]:
                row = _rows_of(self.partners(edge["source_index"]), edge["target_index"])
                same = bool((abs(row[self._measure] - edge[self._measure]) < _SAME_R).any())
        if not same:
            raise InputError(f"data does not give the result's correlations. {GIVE_THE_SAME}")


class _OfScreen(PartnerFinder):
    _measure = "r"

    def __init__(self, result: Any, request: Request) -> None:
        if result.edges_truncated and not _thresholds_decide_edges(result):
            raise InputError(
                "Which pairs are edges here depends on all the others, and this result kept only "
                "some of its edges. Screen again with max_edges=None."
            )
        scanner = Scanner(request.options, None)
        screen, calibration = calibrate(prepared(request, scanner), scanner)
        self._kind, self._search = screen.kind, calibration.search
        self._ends = ends = self._search.lead.rows, self._search.lead.columns
        super().__init__(result, [end.data.matrix for end in ends], [end.index for end in ends])

    def partners(self, index: int, end: int = 0) -> pd.DataFrame:
        result, search = self._result, self._search
        own, others = self._ends[end], self._ends[1 - end]
        (at,) = np.flatnonzero(own.index == index).astype(np.int32)
        rest = np.arange(len(others), dtype=np.int32)
        rest = rest[rest != at] if search.lead.within else rest
        ends = [np.full_like(rest, at), rest]
        i, j = ends[::-1] if end else ends
        in_each = list(zip(search.variables_in_each(i), search.variables_in_each(j), strict=True))

        sets = search.pair_sets
        r, shared = zip(
            *(s.correlate(*ij) for s, ij in zip(sets, in_each, strict=True)), strict=True
        )
        judged = [s.judge(*ij) for s, ij in zip(sets, in_each, strict=True)]
        table = self._names[1 - end].take(others.index[rest]).reset_index(drop=True)
        if result.bipartite:
            table["side"] = "ab"[1 - end]
        table = table.assign(**self._kind.edge_columns(list(r), shared[0]))
        has_p_values = self._kind.options.measure.pairwise
        table["p_unadjusted"] = np.exp(search.log_p(judged)) if has_p_values else np.nan

        treatments = result.treatments or [None]
        above = [
            self._above_threshold(*each) for each in zip(sets, judged, treatments, strict=True)
        ]
        table["passes"] = self._edges(table, np.all(above, axis=0), index, end)
        for name, passes in zip(result.treatments or (), above, strict=False):
            table[f"passes_{name}"] = passes
        return _ordered(table, table["r"])

    def _above_threshold(
        self, pair_set: PairSet, pairs: Pairs, treatment: str | None
    ) -> np.ndarray:
        table, min_r = self._result.thresholds, self._kind.options.min_r
        if treatment is not None:
            table = table[table["treatment"] == treatment]
        strength = pair_set.threshold().strength
        a, b = (table.get(name, np.zeros(len(table), int)) for name in ("class_a", "class_b"))
        # A floor on |r| is none on the strength, which is lower where values are missing.
        strength[a, b] = table.get("rho_without_floor", table["rho"].where(table["rho"] > min_r, 0))
        if pair_set.within:
            strength = np.maximum(strength, strength.T)
        passes = pair_set.judge(pairs.i, pairs.j, Threshold(strength, min_r)).r != 0
        return passes & self._result.attainable

    def _edges(self, table: pd.DataFrame, above: np.ndarray, index: int, end: int) -> np.ndarray:
        """Which rows are edges: those of the result if it has them all, or else those `above`."""
        result = self._result
        if not result.edges_truncated:
            return table["index"].isin(self._partners_in(result.edges, index, end)).to_numpy()
        if _rows_of(self._on_side(result.discoveries, end), index).empty:
            # Then only its pairs with hubs are edges.
            hubs = self._on_side(result.discoveries, 1 - end)["index"]
            return above & table["index"].isin(hubs).to_numpy() & (self._kind.edges_needed > 1)
        return above


class _OfDifferential(PartnerFinder):
    _measure = "difference"

    def __init__(self, result: Any, request: Request) -> None:
        from gpuscreen.changes.groups import prepared_groups  # No other result needs that package.

        groups = prepared_groups(request, default_threads())
        self._scores = np.split(groups.vectors.values[:, : sum(groups.n)], groups.n[:1], axis=1)
        super().__init__(result, [request.matrices[0].matrix] * 2, [groups.index] * 2)

    def partners(self, index: int, end: int = 0) -> pd.DataFrame:
        screened = self._screened_index[0]
        at = np.flatnonzero(screened == index).item()
        first, second = r = [_correlations(scores, at) for scores in self._scores]
        table = self._names[0].take(screened)
        table = table.assign(
            **{f"r_{name}": r[k] for k, name in enumerate(self._result.treatments)}
        )
        table["difference"] = second - first
        changed = self._result.edges.query("significant")
        table["passes"] = table["index"].isin(self._partners_in(changed, index, end))
        change = np.diff(np.arctanh(np.clip(r, -1 + _SAME_R, 1 - _SAME_R)), axis=0)[0]
        return _ordered(table[screened != index], change[screened != index])


def _thresholds_decide_edges(result: Any) -> bool:
    options = result.run.options
    if result.treatments and options.get("fdr"):
        return result.n_edges >= SURELY_REJECTED * result.p
    return not options.get("neighbours")


def _correlations(scores: np.ndarray, at: int) -> np.ndarray:
    """Of one row of unit vectors with all. Where values are missing, on the samples shared."""
    r = scores @ scores[at]
    if (incomplete := np.isnan(r)).any():
        shared = ~np.isnan(scores[incomplete] + scores[at])
        a, b = (np.where(shared, each, np.nan) for each in (scores[incomplete], scores[at]))
        a, b = (each - np.nanmean(each, axis=1, keepdims=True) for each in (a, b))
        with np.errstate(invalid="ignore"):
            r[incomplete] = np.nansum(a * b, 1) / np.sqrt(np.nansum(a**2, 1) * np.nansum(b**2, 1))
    return r


def _ordered(table: pd.DataFrame, strength: Any) -> pd.DataFrame:
    order = np.lexsort((table["index"], -np.abs(strength), ~table["passes"]))
    return table.take(order).reset_index(drop=True)


def _rows_of(table: pd.DataFrame, index: int) -> pd.DataFrame:
    return table[table["index"] == index]
