"""One variable against all the others, prepared and judged as its screen did."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from gpuscreen.correlation.calibration import calibrate
from gpuscreen.correlation.pairs.pair_set import PairSet, Threshold
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pipeline import prepared
from gpuscreen.correlation.result import ScreenResult
from gpuscreen.engine.confirm import Pairs
from gpuscreen.errors import InputError, quoted
from gpuscreen.figures.correlation.pair_values import GIVE_THE_SAME, aligned_again
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.names import position

Side = Literal["a", "b"]

# These say where a screen ran and what else it wrote, not what it found.
_INCIDENTAL = ("cluster", "device", "edges_to", "kernel", "memory_limit", "threads")
_SAME_R = 1e-7


def partners(
    result: ScreenResult,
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
        result: That of an auto, cross or persistent screen.
        data: The matrix, or a list of the matrices, exactly as screened.
        variable: Its name or gene symbol.
        index: Or its position in the input.
        side: Its side in a cross screen, if both have that name or position.
        **per_sample: Any option that the screen was given as an array, such as `covariates`.

    Returns:
        A row for each other variable: edges first, then by |r|. `passes` marks the edges.
        A persistent screen adds `passes_T` for each treatment T.

    Examples:
        >>> table = gs.partners(result, matrix, "TP53")
        >>> table[table.passes]
    """
    finder = PartnerFinder(result, data, **per_sample)
    return finder.partners(*finder.locate(variable, index, side))


def variables_of(matrix: Matrix) -> pd.DataFrame:
    """The columns that identify each variable, as a result's tables have them."""
    index = np.arange(matrix.p)
    names = (
        index if matrix.variables is None else np.array(list(map(str, matrix.variables)), object)
    )
    symbols = {"symbol": np.array(matrix.symbols, object)} if matrix.symbols else {}
    return pd.DataFrame({"variable": names, **symbols, "index": index})


class PartnerFinder:
    """Prepares the data of a screen once, to answer for any number of its variables."""

    def __init__(self, result: ScreenResult, data: Any, **per_sample: Any) -> None:
        if not isinstance(result, ScreenResult):
            raise InputError("Only an auto, cross or persistent screen has partners to compute.")
        options = {name: v for name, v in result.run.options.items() if name not in _INCIDENTAL}
        request = aligned_again(result, data, options | per_sample)
        scanner = Scanner(request.options, None)
        screen, calibration = calibrate(prepared(request, scanner), scanner)
        self._result, self._kind, self._search = result, screen.kind, calibration.search
        lead = self._search.lead
        self._ends = lead.rows, lead.columns
        self._names = [variables_of(end.data.matrix) for end in self._ends]
        self._check_same_data()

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
        matrix, names = self._ends[end].data.matrix, self._names[end]["variable"]
        if index is None:
            index = position(name, names, "the variables", matrix.symbols)
        elif not 0 <= index < matrix.p:
            raise InputError(f"index must be from 0 to {matrix.p - 1:,}.")
        if index not in self._ends[end].index:
            reasons = _rows_of(self._on_side(self._result.dropped, end), index)["reason"]
            reason = next(iter(reasons), "it is not among those of that side")
            raise InputError(f"{quoted(names[index])} was left out of the screen: {reason}.")
        return index

    def partners(self, index: int, end: int = 0) -> pd.DataFrame:
        """The table of the function `partners`, for what `locate` gave."""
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
        table["p_unadjusted"] = np.exp(search.log_p(judged))

        treatments = result.treatments or [None]
        above = [
            self._above_threshold(*each) for each in zip(sets, judged, treatments, strict=True)
        ]
        table["passes"] = self._edges(table, np.all(above, axis=0), index, end)
        for name, passes in zip(result.treatments or (), above, strict=False):
            table[f"passes_{name}"] = passes
        order = np.lexsort((table["index"], -table["r"].abs(), ~table["passes"]))
        return table.take(order).reset_index(drop=True)

    def _above_threshold(
        self, pair_set: PairSet, pairs: Pairs, treatment: str | None
    ) -> np.ndarray:
        table, min_r = self._result.thresholds, self._kind.options.min_r
        if treatment is not None:
            table = table[table["treatment"] == treatment]
        strength = pair_set.threshold().strength
        a, b = (table.get(name, np.zeros(len(table), int)) for name in ("class_a", "class_b"))
        # A floor on |r| is none on the strength, which is lower where values are missing.
        strength[a, b] = np.where(table["rho"] > min_r, table["rho"], 0)
        if pair_set.within:
            strength = np.maximum(strength, strength.T)
        passes = pair_set.judge(pairs.i, pairs.j, Threshold(strength, min_r)).r != 0
        return passes & self._result.attainable

    def _edges(self, table: pd.DataFrame, above: np.ndarray, index: int, end: int) -> np.ndarray:
        """Which rows are edges: those of the result if it has them all, or else those `above`."""
        result = self._result
        if not result.edges_truncated:
            return table["index"].isin(self._kept_partners(index, end)).to_numpy()
        found = _rows_of(self._on_side(result.discoveries, end), index)
        if found.empty:  # Then only its pairs with hubs are edges.
            hubs = self._on_side(result.discoveries, 1 - end)["index"]
            return above & table["index"].isin(hubs).to_numpy() & (self._kind.edges_needed > 1)
        if self._search.lead.incomplete and self._kind.options.min_abs_r and not result.treatments:
            # The table of thresholds shows the floor in place of any threshold below it.
            rank = table["p_unadjusted"].where(above).rank(method="first")
            return (rank <= found["degree"].item()).to_numpy()
        return above

    def _kept_partners(self, index: int, end: int) -> np.ndarray:
        ends = [self._result.edges[name].to_numpy() for name in ("source_index", "target_index")]
        own = [end] if self._result.bipartite else [0, 1]
        return np.concatenate([ends[1 - k][ends[k] == index] for k in own])

    def _on_side(self, table: pd.DataFrame, end: int) -> pd.DataFrame:
        return table[table["side"] == "ab"[end]] if self._result.bipartite else table

    def _check_same_data(self) -> None:
        result, lead = self._result, self._search.lead
        same = [len(side) for side in lead.sides] == np.atleast_1d(result.p).tolist()
        for edge in result.edges.head(1).itertuples() if same else ():
            same = edge.source_index in lead.rows.index
            if same:
                r = _rows_of(self.partners(edge.source_index), edge.target_index)["r"]
                same = bool((abs(r - edge.r) < _SAME_R).any())
        if not same:
            raise InputError(f"data does not give the result's correlations. {GIVE_THE_SAME}")


def _rows_of(table: pd.DataFrame, index: int) -> pd.DataFrame:
    return table[table["index"] == index]
