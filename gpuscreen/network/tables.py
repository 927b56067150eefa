"""Turn placed genes, by position, into the tables of a result, by name."""

import numpy as np
import pandas as pd

from gpuscreen.correlation.tables import Tables
from gpuscreen.network.clustering import Placed
from gpuscreen.network.eigengenes import eigengene, on_shared_samples, standardised
from gpuscreen.network.options import FDR
from gpuscreen.network.preparing import missing_in
from gpuscreen.network.traits import Traits
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.runtime import storage

HUBS = 5
GENES_SHOWN = 20
SAMPLES_SHOWN = 500


class ModuleTables:
    """Arrays have an entry for each position of `side`, and modules are numbered from 1."""

    def __init__(self, side: UnitVectors, tables: Tables, placed: Placed, signed: bool) -> None:
        self._side, self._tables, self._by_chance = side, tables, placed.by_chance
        self.module, self._membership = placed.labels + 1, np.full(len(side), np.nan)
        in_turn = side.order[np.argsort(self.module[side.order], kind="stable")]
        by_module = np.split(in_turn, np.bincount(self.module).cumsum()[:-1])[1:]
        self.eigengenes = np.empty((len(by_module), side.n))
        self._explained, self._ranked = np.empty(len(by_module)), []
        for k, members in enumerate(by_module):
            self.eigengenes[k], self._explained[k], r = eigengene(side, members)
            self._membership[members] = r
            self._ranked.append(members[np.argsort(-np.abs(r), kind="stable")])
        self._nearest = self.module.copy()
        if by_module:
            self._find_nearest(np.flatnonzero(self.module == 0), signed)

    def _find_nearest(self, unplaced: np.ndarray, signed: bool) -> None:
        side = self._side
        for part in storage.column_parts(max(self.eigengenes.shape), len(unplaced)):
            positions = unplaced[part]
            r = side.by_sample(positions) @ self.eigengenes.T
            r = on_shared_samples(side, positions, r, self.eigengenes.T)
            best = (r if signed else np.abs(r)).argmax(axis=1)
            self._nearest[positions] = best + 1
            self._membership[positions] = r[np.arange(len(r)), best]

    def genes(self) -> pd.DataFrame:
        positions = np.argsort(self._side.index)
        columns = {
            "module": self.module[positions],
            "membership": self._membership[positions],
            "nearest_module": self._nearest[positions],
        }
        return pd.DataFrame(self._tables.named(positions) | columns, copy=False)

    def modules(self, traits: pd.DataFrame, enrichment: pd.DataFrame | None) -> pd.DataFrame:
        numbers = np.arange(1, len(self._ranked) + 1)
        columns = {
            "module": numbers,
            "size": np.array([len(members) for members in self._ranked], int),
            "variance_explained": self._explained,
            "hubs": np.array([self._hubs(members) for members in self._ranked], object),
            "expected_false_members": self._by_chance * len(self._side),
        }
        for heading, tests in (
            ("trait", traits if len(traits) else None),
            ("gene_set", enrichment),
        ):
            if tests is not None:
                best = tests[tests["p_value"] <= FDR].groupby("module")[heading].first()
                columns[heading] = best.reindex(numbers, fill_value="").to_numpy(object)
        return pd.DataFrame(columns)

    def _hubs(self, ranked: np.ndarray) -> str:
        named = self._tables.named(ranked[:GENES_SHOWN])
        each = zip(
            named["symbol" if "symbol" in named else "variable"], named["variable"], strict=True
        )
        return ", ".join([*dict.fromkeys(str(symbol or name) for symbol, name in each)][:HUBS])

    def eigengene_table(self) -> pd.DataFrame:
        headings = [f"module_{k + 1}" for k in range(len(self.eigengenes))]
        table = pd.DataFrame(standardised(self._side, self.eigengenes).T, columns=headings)
        table.insert(0, "sample", self._sample_names())
        return table

    def samples(self, traits: Traits) -> pd.DataFrame:
        columns = {
            "sample (trait)" if name == "sample" else name: (
                values.astype(object) if isinstance(values, pd.Categorical) else values
            )
            for name, values in traits.items()
        }
        return pd.DataFrame({"sample": self._sample_names()} | columns)

    def _sample_names(self) -> np.ndarray:
        names = self._side.data.matrix.samples
        return np.arange(self._side.n) if names is None else np.array([*map(str, names)], object)

    def expression(self) -> pd.DataFrame:
        side = self._side
        top = np.concatenate([np.empty(0, int), *(each[:GENES_SHOWN] for each in self._ranked)])
        shown = np.linspace(0, side.n - 1, min(side.n, SAMPLES_SHOWN)).round().astype(int)
        values = np.empty((len(top), len(shown)))
        for part in storage.column_parts(side.n, len(top)):
            missing = missing_in(side, top[part])
            block = standardised(side, side.by_sample(top[part]))
            block *= np.sqrt(1 - missing.sum(axis=1, keepdims=True) / (side.n - 1))
            values[part] = np.where(missing, np.nan, block)[:, shown].round(3)
        named = pd.DataFrame(self._tables.named(top) | {"module": self.module[top]})
        return named.join(pd.DataFrame(values, columns=[f"sample_{k}" for k in shown]))
