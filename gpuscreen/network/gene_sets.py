"""Gene sets, and the test of lists of genes against them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from gpuscreen.errors import InputError, quoted, some_of
from gpuscreen.network.p_values import adjusted
from gpuscreen.results import Step

FEWEST_IN_SET = 3
LEAST_MATCHED = 0.05
"""Of the screened genes or of the sets' genes, whichever are fewer."""
LISTED_BELOW = 0.05


class GeneSets(dict[str, list[str]]):
    """The genes of each set, by its name. One that was read has its file's name and digest."""

    source: str | None = None
    digest: str | None = None
    notes: Sequence[str] = ()


def as_gene_sets(given: Any) -> GeneSets:
    if isinstance(given, str | PathLike):
        from gpuscreen.io.gene_sets import read_gene_sets  # io also saves this package's results.

        return read_gene_sets(given)
    if not isinstance(given, Mapping) or not given:
        raise InputError(
            "gene_sets must be the path of a GMT file, or a dict with the genes of each set, "
            f"not {quoted(given)}."
        )
    if isinstance(given, GeneSets):
        return given
    return GeneSets(
        {
            str(name): as_names(genes, f"The gene set {quoted(name)}")
            for name, genes in given.items()
        }
    )


def as_names(genes: Any, what: str) -> list[str]:
    if isinstance(genes, str | bytes | Mapping | pd.DataFrame) or not isinstance(genes, Iterable):
        raise InputError(f"{what} must be a list of gene names, not {quoted(genes)}.")
    return [str(gene) for gene in genes if not pd.isna(gene)]


def keys_of(names: Iterable[object]) -> pd.Index:
    """Names as they are compared: in any letter case, and without an Ensembl id's version."""
    keys = (str(name).strip().upper() for name in names)
    return pd.Index([key.partition(".")[0] if key[:3] == "ENS" else key for key in keys], object)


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
    def of(cls, sets: GeneSets, *namings: Sequence[object] | None) -> Self:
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
        from scipy.stats import hypergeom  # Slow to import.

        total, set_sizes = len(self.names), np.diff(self.members.indptr)
        listed = _incidence(lists, self.gene_of[variables], (count, total))
        list_sizes, shared = np.diff(listed.indptr), (listed @ self.members.T).tocoo()
        tests = int(np.count_nonzero(list_sizes)) * len(set_sizes)
        # Among thousands of sets, most tests are the same as another.
        cases = np.column_stack([shared.data, set_sizes[shared.col], list_sizes[shared.row]])
        cases, case = np.unique(cases, axis=0, return_inverse=True)
        overlap, set_size, list_size = cases.T
        p = hypergeom.sf(overlap - 1, total, set_size, list_size)
        log_p, tiny = np.log(np.maximum(p, 1e-300)), p < 1e-300
        if tiny.any():
            log_p[tiny] = hypergeom.logsf(overlap[tiny] - 1, total, set_size[tiny], list_size[tiny])
        p_value = adjusted(log_p[case], tests)
        rows = np.flatnonzero(p[case] <= max(LISTED_BELOW, level))
        rows = rows[np.lexsort((shared.col[rows], shared.row[rows], log_p[case[rows]]))]
        list_of, set_of, case = shared.row[rows], shared.col[rows], case[rows]
        table = {
            "list": list_of.astype(int),
            "gene_set": self.set_names[set_of],
            "overlap": overlap[case],
            "size": list_size[case],
            "set_size": set_size[case],
            "fold": overlap[case] * total / (list_size[case] * set_size[case]),
            "p_value": p_value[rows],
            "p_unadjusted": p[case],
            "log10_p": log_p[case] / math.log(10),
            "genes": self._shared_genes(listed, list_of, set_of),
        }
        return pd.DataFrame(table), self._step(tests)

    def _shared_genes(self, listed: Any, list_of: np.ndarray, set_of: np.ndarray) -> np.ndarray:
        genes = np.empty(len(set_of), object)
        for number in np.unique(list_of):
            rows, columns = np.flatnonzero(list_of == number), listed[[number]].indices
            columns = columns[np.argsort(self.names[columns])]
            both = self.members[set_of[rows]][:, columns].sorted_indices()
            names = np.split(self.names[columns[both.indices]], both.indptr[1:-1])
            genes[rows] = [" ".join(each) for each in names]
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


def _incidence(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Any:
    """A sparse array with 1 wherever a pair occurs, however often. A column of -1 is none."""
    known = columns >= 0
    ones = np.ones(np.count_nonzero(known), np.int64)
    return sparse.csr_array((ones, (rows[known], columns[known])), shape).sign()
