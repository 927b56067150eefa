"""Test lists of genes against gene sets, among the genes that were screened."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from gpuscreen.correlation.thresholds.p_values import fdr_adjusted
from gpuscreen.errors import InputError, some_of
from gpuscreen.network.gene_sets import GeneSets, keys_of
from gpuscreen.results import Step
from gpuscreen.runtime import storage

FEWEST_IN_SET = 3
LEAST_MATCHED = 0.05
"""Of the screened genes or of the sets' genes, whichever are fewer."""
LISTED_BELOW = 0.05
_MOST_PROBES, _TYPICAL_LIST = 6, 100


@dataclass(frozen=True, eq=False)
class Background:
    """The distinct genes that were screened, and the sets that each is in."""

    sets: GeneSets
    names: np.ndarray
    gene_of: np.ndarray
    """For each variable, its position in `names`; -1 if it has no name."""
    set_names: np.ndarray
    """Of those that can be tested."""
    members: Any
    """Those sets x genes, sparse."""

    @classmethod
    def of(cls, sets: GeneSets, *namings: np.ndarray | None) -> Self:
        """Each of `namings` names the same variables. The one that the sets know best is used."""
        listed = np.array([gene for genes in sets.values() for gene in genes], object)
        spelling, spellings = pd.factorize(listed)
        keys = keys_of(spellings)
        candidates = [(names, keys_of(names)) for names in namings if names is not None]
        names, screened = max(candidates, key=lambda each: keys.isin(each[1]).sum())
        gene_of, genes = pd.factorize(screened.where(screened != ""))
        columns = genes.get_indexer(keys)
        matched = len(np.unique(columns[columns >= 0]))
        if matched < max(LEAST_MATCHED * min(len(genes), keys.nunique()), FEWEST_IN_SET):
            examples = list(filter(None, map(str, candidates[0][0])))
            raise InputError(
                f"Only {matched:,} of the {keys.nunique():,} genes of "
                f"{sets.source or 'the gene sets'} are among the {len(genes):,} screened. The sets "
                f"have names like {some_of(spellings[:3].tolist())}, and the data like "
                f"{some_of(examples[:3])}. Give sets with the same kind of name, or read the "
                "matrix with annotation, a table of its ids and their symbols."
            )
        rows, columns = (
            np.repeat(np.arange(len(sets)), [*map(len, sets.values())]),
            columns[spelling],
        )
        members = _incidence(rows, columns, (len(sets), len(genes)))
        testable = np.flatnonzero(np.diff(members.indptr) >= FEWEST_IN_SET)
        first = np.unique(gene_of, return_index=True)[1][-len(genes) :]
        spelled = np.array([str(names[k]) for k in first.tolist()], object)
        return cls(
            sets, spelled, gene_of, np.array(list(sets), object)[testable], members[testable]
        )

    def test(
        self, lists: np.ndarray, variables: np.ndarray, count: int, level: float
    ) -> tuple[pd.DataFrame, Step]:
        """The hypergeometric test of `count` lists against each set.

        `variables[k]` is in list `lists[k]`. The table has a row for each test that is below
        `LISTED_BELOW` or `level` before adjusting, and numbers the lists from 0.
        """
        total, set_sizes = len(self.names), np.diff(self.members.indptr)
        listed = _incidence(lists, self.gene_of[variables], (count, total))
        list_sizes, shared = np.diff(listed.indptr), (listed @ self.members.T).tocoo()
        tests = int(np.count_nonzero(list_sizes)) * len(set_sizes)
        log_p = _log_tail(shared.data, total, set_sizes[shared.col], list_sizes[shared.row])
        rows = np.flatnonzero(log_p <= math.log(max(LISTED_BELOW, level)))
        list_of, set_of, overlap = shared.row[rows], shared.col[rows], shared.data[rows]
        size, set_size = list_sizes[list_of], set_sizes[set_of]
        table = {
            "list": list_of.astype(int),
            "gene_set": self.set_names[set_of],
            "overlap": overlap,
            "size": size,
            "set_size": set_size,
            "fold": overlap * total / size / set_size,
            "p_unadjusted": np.exp(log_p[rows]),
            "log10_p": log_p[rows] / math.log(10),
            "genes": self._shared_genes(listed, list_of, set_of),
        }
        if (expected := self._expected_by_probes(listed, list_of, set_of)) is not None:
            as_if = np.maximum(np.rint(expected * total / size).astype(int), set_size)
            log_p[rows] = _log_tail(overlap, total, np.minimum(as_if, total), size)
            table["p_by_probes"] = np.exp(log_p[rows])
        table["p_value"] = fdr_adjusted(log_p, tests)[rows]
        order = np.lexsort((set_of, list_of, log_p[rows]))
        return pd.DataFrame(table).take(order), self._step(tests)

    def _expected_by_probes(
        self, listed: Any, list_of: np.ndarray, set_of: np.ndarray
    ) -> np.ndarray | None:
        """The mean overlap, if genes are drawn from among those with as many probes.

        A gene with more probes is more likely to be in any list, and well-studied genes have more.
        """
        probes = np.minimum(np.bincount(self.gene_of + 1)[1:], _MOST_PROBES)
        if probes.min() == probes.max():
            return None
        strata = np.equal.outer(probes, np.unique(probes)).astype(float)
        shares = listed @ strata / strata.sum(axis=0)
        return np.einsum("ij,ij->i", shares[list_of], (self.members @ strata)[set_of])

    def _shared_genes(self, listed: Any, list_of: np.ndarray, set_of: np.ndarray) -> np.ndarray:
        genes = np.empty(len(set_of), object)
        alphabetical = np.argsort(self.names.astype(str))
        listed, members = (
            each[:, alphabetical].sorted_indices() for each in (listed, self.members)
        )
        for part in storage.column_parts(_TYPICAL_LIST, len(set_of)):
            both = (listed[list_of[part]] * members[set_of[part]]).sorted_indices()
            names, ends = self.names[alphabetical[both.indices]].tolist(), both.indptr.tolist()
            genes[part] = [" ".join(names[start:stop]) for start, stop in pairwise(ends)]
        return genes

    def _step(self, tests: int) -> Step:
        untested = len(self.sets) - len(self.set_names)
        note = (
            f"{untested:,} of the {len(self.sets):,} gene sets have fewer than {FEWEST_IN_SET} "
            "screened genes, and were not tested."
        )
        details = {
            "source": self.sets.source,
            "sets": len(self.set_names),
            "background": len(self.names),
            "tests": tests,
        }
        return Step("enrichment", details, note if untested else None)


def _log_tail(
    overlap: np.ndarray, total: int, set_size: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """The log of the hypergeometric chance of so large an overlap."""
    from scipy.stats import hypergeom  # Slow to import.

    # Among thousands of sets, most tests are the same as another.
    cases, case = np.unique([overlap, set_size, size], axis=1, return_inverse=True)
    p = hypergeom.sf(cases[0] - 1, total, *cases[1:])
    log_p, tiny = np.log(np.maximum(p, 1e-300)), p < 1e-300
    if tiny.any():
        log_p[tiny] = hypergeom.logsf(cases[0, tiny] - 1, total, *cases[1:, tiny])
    return log_p[case]


def _incidence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Any:
    """A sparse array with 1 wherever a pair occurs, however often. A column of -1 is none."""
    known = columns >= 0
    ones = np.ones(np.count_nonzero(known), np.int64)
    return sparse.csr_array((ones, (rows[known], columns[known])), shape).sign()
