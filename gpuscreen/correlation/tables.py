"""Turn what a scan found, by position, into the tables of a result, by name."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from gpuscreen.correlation.kinds.base import Columns, PreparedScreen
from gpuscreen.correlation.pairs.pair_set import PairSet, Threshold
from gpuscreen.correlation.pairs.search import Findings, Search, VariableEdges
from gpuscreen.correlation.thresholds.p_values import Adjust, PValues
from gpuscreen.engine.confirm import Pairs
from gpuscreen.matrix import Matrix
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.runtime.threads import for_each

EDGES_AT_ONCE = 1 << 16
_SIDES = np.array(["a", "b"], object)


class Labels:
    """Names the variables of the rows and of the columns, which may be of one matrix."""

    def __init__(self, matrices: list[Matrix], treatments: list[str] | None) -> None:
        self._matrices, self._treatments = matrices, treatments

    @cached_property
    def _names(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        """For the rows and for the columns, from index in the input to name."""
        namers = [_namer(matrix) for matrix in self._matrices]
        return [namers[0], namers[-1]]

    @cached_property
    def _symbols(self) -> list[np.ndarray]:
        """For the rows and for the columns, if either has any."""
        matrices = self._matrices[0], self._matrices[-1]
        if not any(matrix.symbols for matrix in matrices):
            return []
        return [np.array(matrix.symbols or [""] * matrix.p, object) for matrix in matrices]

    def _labels(self, index: np.ndarray, side: int, heading: str = "variable") -> Columns:
        """The names of some variables of the rows (side 0) or columns (side 1), and any symbols."""
        labels = {heading: self._names[side](index)}
        if self._symbols:
            of_symbol = "symbol" if heading == "variable" else f"{heading}_symbol"
            labels[of_symbol] = self._symbols[side].take(index)
        return labels

    def _dropped_from(self, sides: list[UnitVectors], side: int) -> Columns:
        """Each variable once, with the first reason that any of `sides` had."""
        records = [
            (f"{reason} in {each.data.label}" if self._treatments else reason, index)
            for each in sides
            for reason, index in each.data.left_out
        ]
        reasons = np.repeat(
            np.array([why for why, _ in records], object), [len(index) for _, index in records]
        )
        index, first = np.unique(
            np.concatenate([np.empty(0, int), *(index for _, index in records)]), return_index=True
        )
        return self._labels(index, side) | {"index": index, "reason": reasons[first]}


class Tables(Labels):
    def __init__(self, screen: PreparedScreen, search: Search) -> None:
        super().__init__([side.data.matrix for side in search.lead.sides], screen.kind.treatments)
        self._screen, self._search, self._lead = screen, search, search.lead

    def _shown(self, log_p: np.ndarray) -> np.ndarray:
        """For a measure that has no null, the search's p-values only put the pairs in order."""
        return log_p if self._screen.options.measure.pairwise else np.full(len(log_p), np.nan)

    def named(self, positions: np.ndarray) -> Columns:
        """The columns that identify some of the rows."""
        index = self._lead.rows.index[positions]
        return self._labels(index, 0) | {"index": index}

    def discoveries(
        self, findings: Findings, p_values: PValues, roots: np.ndarray | None
    ) -> pd.DataFrame:
        found, count, search = findings.discovered, len(self._lead.rows), self._search
        if self._lead.within:
            edges = [in_set.take(found) for in_set in findings.by_set]
            in_each = map(self._described, search.pair_sets, edges, search.variables_in_each(found))
            columns = self._screen.kind.discovery_columns(list(in_each))
        else:
            a, b = (
                self._described(self._lead, findings.by_set[0].take(at), at - side * count, side)
                for side, at in enumerate([found[found < count], found[found >= count]])
            )
            columns = {name: _joined([a[name], b[name]]) for name in a}
        log_p = p_values.of_variables(self._shown(findings.log_p[found]))
        columns |= {"p_value": np.exp(log_p), "log10_p": log_p / math.log(10)}
        if not self._lead.within:
            columns["side"] = _SIDES[(found >= count).astype(int)]
        if self._treatments:
            allowed = math.log(self._screen.options.error_rate) + 1e-12
            columns["significant_in_each"] = p_values.in_each(findings.log_p[found]) <= allowed
        order = np.lexsort((columns["index"], -np.abs(columns["max_r"]), log_p))
        columns = {name: values[order] for name, values in columns.items()}
        if roots is not None:
            columns["component"] = _numbered_by_size(roots[found][order])
        return pd.DataFrame(columns, copy=False)

    def _described(
        self, pair_set: PairSet, edges: VariableEdges, positions: np.ndarray, side: int = 0
    ) -> Columns:
        """The columns that describe variables of the rows (side 0) or of the columns (side 1)."""
        sides = pair_set.rows, pair_set.columns
        i, j = (edges.partner, positions) if side else (positions, edges.partner)
        strongest = Pairs(i.astype(np.int32), j.astype(np.int32), edges.strength)
        index = sides[side].index[positions]
        return {
            **self._labels(index, side),
            "index": index,
            "degree": edges.degree,
            "max_r": pair_set.r_of(strongest)[0],
            **self._labels(sides[1 - side].index[edges.partner], 1 - side, "partner"),
        }

    def edges(self, pairs: Pairs, order: np.ndarray, adjust: Adjust) -> pd.DataFrame:
        """A row for each entry of `order`."""
        columns = self._edge_columns(pairs.take(order[:EDGES_AT_ONCE]), adjust)
        if len(order) > EDGES_AT_ONCE:
            first, columns = (
                columns,
                {name: np.empty(len(order), values.dtype) for name, values in columns.items()},
            )
            for name, values in first.items():
                columns[name][:EDGES_AT_ONCE] = values

        def fill(start: int) -> None:
            rows = slice(start, start + EDGES_AT_ONCE)
            for name, values in self._edge_columns(pairs.take(order[rows]), adjust).items():
                columns[name][rows] = values

        scanner, starts = self._lead.scanner, range(EDGES_AT_ONCE, len(order), EDGES_AT_ONCE)
        # Only the edges of a persistent screen are multiplied again, which a GPU does in turn.
        on_gpu = self._treatments and self._lead.rows.vectors.on_gpu
        for_each(fill, starts, 1 if on_gpu else min(scanner.threads, len(starts)))
        for name in columns.keys() & {"source_rank", "target_rank"}:
            columns[name] = pd.arrays.IntegerArray(columns[name], columns[name] == 0)
        source = self._labels(columns["source_index"], 0, "source")
        target = self._labels(columns["target_index"], 1, "target")
        ends = dict.fromkeys(["source", "target"]) | source | target
        return pd.DataFrame(ends | columns, copy=False)

    def _edge_columns(self, pairs: Pairs, adjust: Adjust) -> Columns:
        source, target = self._lead.rows.index[pairs.i], self._lead.columns.index[pairs.j]
        ranks: Columns = {}
        if by_end := self._search.ranks(pairs):
            swapped = (source > target) & self._lead.within
            ranks["source_rank"], ranks["target_rank"] = np.where(swapped, by_end[::-1], by_end)
        if self._lead.within:
            source, target = np.minimum(source, target), np.maximum(source, target)
        in_each = self._search.edges_in_each(pairs)
        r, shared = zip(*map(PairSet.r_of, self._search.pair_sets, in_each), strict=True)
        correlations = self._screen.kind.edge_columns(list(r), shared[0])
        log_p = self._shown(self._search.log_p(in_each))
        return {
            "source_index": source,
            "target_index": target,
            "r": correlations["r"],
            "p_value": np.exp(adjust(log_p)),
            "p_unadjusted": np.exp(log_p),
            **correlations,
            **ranks,
        }

    def thresholds(self, thresholds: list[Threshold]) -> pd.DataFrame:
        parts, has_missing = [], any(each.incomplete for each in self._search.pair_sets)
        for k, (pair_set, threshold) in enumerate(
            zip(self._search.pair_sets, thresholds, strict=True)
        ):
            pairs = pair_set.class_pairs
            a, b = np.nonzero(pairs)
            part: Columns = {
                "rho": np.clip(threshold.strength[a, b], threshold.r, 1),
                "pairs": pairs[a, b],
            }
            if has_missing and self._screen.options.min_abs_r:
                part["rho_without_floor"] = np.clip(threshold.strength[a, b], 0, 1)
            if self._treatments:
                part["treatment"] = np.full(len(a), self._treatments[k], object)
            parts.append(part | ({"class_a": a, "class_b": b} if pairs.size > 1 else {}))
        return pd.DataFrame(
            {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, copy=False
        )

    def dropped(self) -> pd.DataFrame:
        sides = self._screen.sides
        if self._lead.within:
            return pd.DataFrame(self._dropped_from(sides, 0), copy=False)
        a, b = (self._dropped_from([side], k) for k, side in enumerate(sides))
        columns = {name: _joined([a[name], b[name]]) for name in a}
        return pd.DataFrame(
            columns | {"side": np.repeat(_SIDES, [len(a["index"]), len(b["index"])])}, copy=False
        )


def _namer(matrix: Matrix) -> Callable[[np.ndarray], np.ndarray]:
    if matrix.variables is None:
        return np.copy
    names = matrix.variables
    if set(map(type, names)) not in ({str}, {int}):  # Files and graphs need one plain type.
        names = list(map(str, names))
    return np.array(names, object).take


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """Where one side has names and the other only indices, the column holds both as text."""
    if len({part.dtype == object for part in parts}) > 1:
        parts = [
            part if part.dtype == object else part.astype(str).astype(object) for part in parts
        ]
    return np.concatenate(parts)


def _numbered_by_size(roots: np.ndarray) -> np.ndarray:
    """From 1, by the number of discoveries that they hold; among equals, by their best."""
    _, first, component, sizes = np.unique(
        roots, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((first, -sizes)))[component] + 1
