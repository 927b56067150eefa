"""Turn the changes that were found, by position, into the tables of a result, by name."""

import numpy as np
import pandas as pd
from scipy import special

from gpuscreen.changes.groups import Groups
from gpuscreen.changes.kernels.statistic import FEWEST_SHARED, changes_of
from gpuscreen.changes.levels.filled import Filled
from gpuscreen.changes.levels.genes import mean_squares
from gpuscreen.changes.levels.modules import Modules
from gpuscreen.changes.levels.pairs import statistics
from gpuscreen.changes.levels.rates import PermutationNull
from gpuscreen.correlation.kinds.base import Columns
from gpuscreen.correlation.tables import Labels
from gpuscreen.engine.confirm import Pairs

CANDIDATES = 20
BACKGROUND_PAIRS = 2_000
HUBS = 5
# A link has a clear sign in a group if it would pass this p-value there, had it been chosen first.
CLEAR_SIGN = 0.05


class ChangeTables(Labels):
    def __init__(self, groups: Groups) -> None:
        super().__init__([groups.sides[0].data.matrix], groups.names)
        self._groups, self._sizes, self._observed = (
            groups,
            groups.sizes,
            Filled(groups.vectors, groups),
        )

    def _named(self, positions: np.ndarray) -> Columns:
        index = self._groups.index[positions]
        return self._labels(index, 0) | {"index": index}

    def _in_each(self, heading: str, values: np.ndarray) -> Columns:
        return {f"{heading}_{name}": x for name, x in zip(self._groups.names, values, strict=True)}

    def pairs(self, pairs: Pairs, null: PermutationNull) -> pd.DataFrame:
        """Of the strongest pairs, in order. A variable that was named is the source."""
        groups, sizes = self._groups, self._sizes
        found = changes_of(groups.vectors, groups.vectors, pairs.i, pairs.j, sizes)
        ends = groups.index[np.stack([pairs.i, pairs.j])]
        source, target = np.where(pairs.j < groups.tested, np.sort(ends, axis=0), ends)
        first, second = found.r
        free = np.maximum(found.shared - [[sizes.lost_first], [sizes.lost_second]] - 3, 1)
        clear = np.abs(found.r) > np.tanh(-special.ndtri(CLEAR_SIGN / 2) / np.sqrt(free))
        reversal = clear.all(axis=0) & (first * second < 0)
        columns = {
            **dict.fromkeys(["source", "target"]),
            **self._labels(source, 0, "source"),
            **self._labels(target, 0, "target"),
            "source_index": source,
            "target_index": target,
            **self._in_each("r", found.r),
            "difference": second - first,
            "change": _change(np.abs(second) - np.abs(first), reversal, "reversed"),
            "z": found.z,
            **_judged(statistics(pairs), null),
        }
        if groups.incomplete.any():
            columns["n"] = found.shared.min(axis=0)
        return pd.DataFrame(columns, copy=False)

    def genes(
        self, z: np.ndarray, null: PermutationNull, edges: pd.DataFrame, modules: Modules | None
    ) -> pd.DataFrame:
        """Those that are significant, and the next few."""
        groups = self._groups
        order = np.lexsort((groups.index[: groups.tested], -z))
        order = order[: np.count_nonzero(z > null.threshold()) + CANDIDATES]
        *rms_r, rms_difference = np.sqrt(mean_squares(self._observed, groups)[:, order])
        growth = rms_r[1] - rms_r[0]
        ends = edges.loc[edges["significant"], ["source_index", "target_index"]].to_numpy()
        degrees = np.bincount(ends.ravel(), minlength=groups.index.max() + 1)
        columns = {
            **self._named(order),
            **self._in_each("rms_r", np.array(rms_r)),
            "rms_difference": rms_difference,
            "change": _change(growth, np.abs(growth) < rms_difference / 2, "rewired"),
            "z": z[order],
            **_judged(z[order], null),
            "degree": degrees[groups.index[order]],
        }
        if modules is not None:
            columns["module"] = modules.labels[order]
        return pd.DataFrame(columns, copy=False)

    def modules(
        self, modules: Modules, z: np.ndarray, null: PermutationNull | None
    ) -> pd.DataFrame:
        order = np.argsort(-z, kind="stable")
        r = modules.mean_r(self._observed)[:, order]
        numbers, difference = modules.numbers[order], r[1] - r[0]
        hubs = [
            self._hubs(np.flatnonzero(modules.labels == number), int(tighter))
            for number, tighter in zip(numbers, difference > 0, strict=True)
        ]
        columns = {
            "module": numbers,
            "size": modules.sizes[order],
            "hubs": np.array(hubs, object),
            **self._in_each("r", r),
            "difference": difference,
            "change": _change(difference),
            "z": z[order],
            **_judged(z[order], null),
        }
        return pd.DataFrame(columns, copy=False)

    def _hubs(self, members: np.ndarray, group: int) -> str:
        units = self._observed.halves[group][members]
        named = self._named(members[np.argsort(units @ -units.sum(axis=0))[: 4 * HUBS]])
        each = zip(
            named["symbol" if "symbol" in named else "variable"], named["variable"], strict=True
        )
        return ", ".join([*dict.fromkeys(str(symbol or name) for symbol, name in each)][:HUBS])

    def module_genes(self, modules: Modules) -> pd.DataFrame:
        order = np.lexsort((self._groups.index, modules.labels))
        members = order[modules.labels[order] > 0]
        return pd.DataFrame(self._named(members) | {"module": modules.labels[members]}, copy=False)

    def background(self) -> pd.DataFrame:
        groups, random = self._groups, np.random.default_rng(self._groups.options.seed)
        i = random.integers(groups.tested, size=BACKGROUND_PAIRS)
        j = (i + random.integers(1, len(groups), BACKGROUND_PAIRS)) % len(groups)
        i, j = np.unique(np.sort([i, j], axis=0), axis=1)
        found = changes_of(groups.vectors, groups.vectors, i, j, self._sizes)
        r = found.r[:, found.shared.min(axis=0) >= FEWEST_SHARED].round(3)
        return pd.DataFrame({"r_first": r[0], "r_second": r[1]})

    def dropped(self) -> pd.DataFrame:
        return pd.DataFrame(self._dropped_from(self._groups.sides, 0), copy=False)


def _change(growth: np.ndarray, neither: np.ndarray | bool = False, other: str = "") -> np.ndarray:
    return np.array(["lost", "gained", other], object)[np.where(neither, 2, growth > 0)]


def _judged(z: np.ndarray, null: PermutationNull | None) -> Columns:
    """There is no null where there is nothing to test."""
    if null is None:
        return {"p_value": z, "p_unadjusted": z, "significant": z > 0}
    return {
        "p_value": null.adjusted(z),
        "p_unadjusted": null.unadjusted(z),
        "significant": z > null.threshold(),
    }
