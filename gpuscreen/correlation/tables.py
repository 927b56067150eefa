"""Turn what a scan found, by position, into the tables of a result, by name."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpuscreen.correlation.calibration import Design
from gpuscreen.correlation.pairs.pair_set import Cut, Pairing
from gpuscreen.correlation.pairs.search import Findings, Links, PersistentSearch, Search
from gpuscreen.correlation.thresholds.p_values import PValues
from gpuscreen.correlation.thresholds.permutation import Adjust
from gpuscreen.engine.confirm import Pairs
from gpuscreen.matrix import Matrix
from gpuscreen.preprocess.prepare import Side
from gpuscreen.runtime.threads import for_each

Columns = dict[str, Any]

EDGES_AT_ONCE = 1 << 16


def frame(columns: Columns) -> pd.DataFrame:
    return pd.DataFrame(columns, copy=False)


class Tables:
    """`treatments` names the pairings of a persistent screen."""

    def __init__(self, design: Design, search: Search, treatments: list[str] | None) -> None:
        self._design, self._search, self._treatments = design, search, treatments
        self._lead = search.lead

    @cached_property
    def _names(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        """For the rows and for the columns, from index in the input to name."""
        rows = _namer(self._lead.rows.draft.matrix)
        return [rows, rows if self._lead.within else _namer(self._lead.columns.draft.matrix)]

    def discoveries(
        self, findings: Findings, p_values: PValues, roots: np.ndarray | None
    ) -> pd.DataFrame:
        found, count = findings.discovered, len(self._lead.rows)
        if self._lead.within:
            columns = self._linked_rows(findings, found)
        else:
            sides = [
                self._linked(self._lead, findings.links[0].take(own), own - side * count, side)
                for side, own in enumerate([found[found < count], found[found >= count]])
            ]
            columns = {name: _joined([own[name] for own in sides]) for name in sides[0]}
        levels = findings.levels[found]
        log_p = p_values.of_variables(levels)
        columns |= {"p_value": np.exp(log_p), "log10_p": log_p / math.log(10)}
        if not self._lead.within:
            columns["side"] = np.array(["a", "b"], object)[(found >= count).astype(int)]
        if self._treatments:
            columns["significant_in_each"] = (
                p_values.in_each(levels) <= math.log(self._design.alpha) + 1e-12
            )
        order = np.lexsort((columns["index"], -np.abs(columns["max_r"]), log_p))
        columns = {name: values[order] for name, values in columns.items()}
        if roots is not None:
            columns["component"] = _numbered_by_size(roots[found][order])
        return frame(columns)

    def _linked_rows(self, findings: Findings, found: np.ndarray) -> Columns:
        search = self._search
        if not isinstance(search, PersistentSearch):
            return self._linked(self._lead, findings.links[0].take(found), found, 0)
        each = [
            self._linked(pairing, links.take(found), at[found], 0)
            for pairing, links, at in zip(
                search.pairings, findings.links, search.positions, strict=True
            )
        ]
        weakest = np.argmin([np.abs(own["max_r"]) for own in each], axis=0), np.arange(len(found))
        columns = each[0] | {"degree": np.min([own["degree"] for own in each], axis=0)}
        columns |= {
            name: np.stack([own[name] for own in each])[weakest] for name in ("max_r", "partner")
        }
        for treatment, own in zip(self._treatments or (), each, strict=True):
            columns |= {f"{name}_{treatment}": own[name] for name in ("degree", "max_r", "partner")}
        return columns

    def _linked(self, pairing: Pairing, links: Links, positions: np.ndarray, side: int) -> Columns:
        """The columns that describe variables of the rows (side 0) or of the columns (side 1)."""
        own, other = (pairing.columns, pairing.rows) if side else (pairing.rows, pairing.columns)
        ends = (links.partner, positions) if side else (positions, links.partner)
        index = own.index[positions]
        return {
            "variable": self._names[side](index),
            "index": index,
            "degree": links.degree,
            "max_r": pairing.r_of(
                Pairs(ends[0].astype(np.int32), ends[1].astype(np.int32), links.strength)
            )[0],
            "partner": self._names[1 - side](other.index[links.partner]),
        }

    def edges(self, pairs: Pairs, order: np.ndarray, adjust: Adjust) -> pd.DataFrame:
        """A row for each entry of `order`."""
        columns = self._edge_columns(pairs.take(order[:EDGES_AT_ONCE]), adjust)
        if len(order) > EDGES_AT_ONCE:
            first, columns = (
                columns,
                {name: np.empty(len(order), own.dtype) for name, own in columns.items()},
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
        ends = {
            end: names(columns[f"{end}_index"])
            for end, names in zip(("source", "target"), self._names, strict=True)
        }
        return frame(ends | columns)

    def _edge_columns(self, pairs: Pairs, adjust: Adjust) -> Columns:
        source, target = self._lead.rows.index[pairs.i], self._lead.columns.index[pairs.j]
        if self._lead.within:
            source, target = np.minimum(source, target), np.maximum(source, target)
        each = list(zip(self._search.pairings, self._search.in_each(pairs), strict=True))
        measured = [pairing.r_of(own) for pairing, own in each]
        r, shared = measured[0]
        further: Columns = {} if shared is None else {"n": shared}
        if self._treatments:
            all_r = np.stack([own[0] for own in measured])
            r = all_r[np.abs(all_r).argmin(axis=0), np.arange(len(r))]
            further = {f"r_{name}": own for name, own in zip(self._treatments, all_r, strict=True)}
            further["same_sign"] = (np.sign(all_r) == np.sign(r)).all(axis=0)
        levels = np.maximum.reduce([pairing.levels(own) for pairing, own in each])
        return {
            "source_index": source,
            "target_index": target,
            "r": r,
            "p_value": np.exp(adjust(levels)),
            "p_unadjusted": np.exp(levels),
        } | further

    def thresholds(self, cuts: list[Cut]) -> pd.DataFrame:
        parts = []
        for k, (pairing, cut) in enumerate(zip(self._search.pairings, cuts, strict=True)):
            pairs = pairing.class_pairs
            a, b = np.nonzero(pairs)
            part: Columns = {"rho": np.clip(cut.strength[a, b], cut.r, 1), "pairs": pairs[a, b]}
            if self._treatments:
                part["treatment"] = np.full(len(a), self._treatments[k], object)
            parts.append(part | ({"class_a": a, "class_b": b} if pairs.size > 1 else {}))
        return frame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    def dropped(self) -> pd.DataFrame:
        cross, sides = self._design.kind == "cross", self._design.sides
        parts = (
            [self._dropped_from([side], k) for k, side in enumerate(sides)]
            if cross
            else [self._dropped_from(sides, 0)]
        )
        columns = {name: _joined([part[name] for part in parts]) for name in parts[0]}
        if cross:
            columns["side"] = np.repeat(
                np.array(["a", "b"], object), [len(part["index"]) for part in parts]
            )
        return frame(columns)

    def _dropped_from(self, sides: list[Side], side: int) -> Columns:
        """Each variable once, with the first reason that any of `sides` had."""
        records = [
            (f"{reason} in {own.draft.label}" if self._treatments else reason, index)
            for own in sides
            for reason, index in own.draft.dropped
        ]
        reasons = np.repeat(
            np.array([why for why, _ in records], object), [len(index) for _, index in records]
        )
        index, first = np.unique(
            np.concatenate([np.empty(0, int), *(index for _, index in records)]), return_index=True
        )
        return {"variable": self._names[side](index), "index": index, "reason": reasons[first]}

    def subsets(self, findings: Findings) -> pd.DataFrame:
        """The variables with an edge in any treatment, those in most treatments first."""
        names = self._treatments or []
        linked = np.stack([links.degree > 0 for links in findings.links], axis=1)
        found = np.flatnonzero(linked.any(axis=1))
        index = self._lead.rows.index[found]
        patterns, pattern = np.unique(~linked[found], axis=0, return_inverse=True)
        order = np.lexsort((index, pattern.ravel(), patterns.sum(axis=1)[pattern.ravel()]))
        labels = np.array([" & ".join(np.array(names)[~absent]) for absent in patterns], object)
        columns = {
            "variable": self._names[0](index),
            "index": index,
            "subset": labels[pattern.ravel()],
        }
        columns |= {f"in_{name}": own for name, own in zip(names, linked[found].T, strict=True)}
        return frame({name: values[order] for name, values in columns.items()})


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
