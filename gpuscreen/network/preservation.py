"""Score given modules in another matrix or group, against random modules of the same size."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from gpuscreen.correlation import pipeline
from gpuscreen.correlation.diagnostics import variables_screened
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.thresholds.p_values import fdr_adjusted
from gpuscreen.declare import About, with_options
from gpuscreen.engine.scan import Progress
from gpuscreen.errors import InputError, percent, quoted, some_of
from gpuscreen.network import preparing
from gpuscreen.network.clustering import unit
from gpuscreen.network.eigengenes import eigengene
from gpuscreen.network.gene_sets import as_names, keys_of
from gpuscreen.network.options import FDR, PreservationOptions
from gpuscreen.network.result import (
    NO_MODULE,
    ModulesResult,
    OverTable,
    VarianceExplained,
    table_of,
)
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.results import Notes, Result, Run, Step, Stopwatch
from gpuscreen.runtime.threads import for_each, single_threaded_blas

FEWEST_GENES = 3
DEFAULT_PERMUTATIONS = (499, 9_999)
STRONG_Z = 10
"""As in Langfelder et al. (2011)."""


@dataclass(frozen=True, kw_only=True)
class PreservedModule:
    module: Annotated[str | int, About("The module, as it was given.")]
    size: Annotated[int, About("Its genes, as it was given.")]
    matched: Annotated[int, About("The distinct genes here that are among those.")]
    mean_r: Annotated[float, About("Their mean correlation here, with the signs that they had.")]
    random_mean_r: Annotated[float, About("The same, in random modules of that size.")]
    z: Annotated[float, About("How many standard deviations of those mean_r lies above them.")]
    p_value: OverTable
    p_unadjusted: Annotated[float, About("P-value of this module alone, from the random ones.")]
    evidence: Annotated[
        Literal["strong", "moderate", "none"],
        About("'none' if p_value is above 0.05; otherwise 'strong' if z is above 10."),
    ]
    variance_explained: VarianceExplained
    membership_r: Annotated[
        float | None, About("The correlation of given and new memberships: do the hubs stay hubs?")
    ] = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PreservationResult(Result):
    """Whether the genes of given modules still move together."""

    tag = "network.preservation"
    fdr = FDR

    n: Annotated[int, About("Samples.")]
    p: Annotated[int, About("The distinct genes that random modules were drawn from.")]
    modules: Annotated[pd.DataFrame, About("Those that could be scored.", row=PreservedModule)]
    notes: Notes
    run: Annotated[Run, About("How the result was made.")]

    def summary(self) -> str:
        evidence = self.modules["evidence"]
        lost = self.modules.loc[evidence == "none", "module"].tolist()
        lines = [
            f"{len(evidence) - len(lost):,} of {len(evidence):,} modules are preserved in these "
            f"{self.n:,} samples, {(evidence == 'strong').sum():,} of them strongly, at a false "
            f"discovery rate of {percent(FDR)}.",
            "A module is preserved if its genes are more correlated than as many random genes.",
        ]
        return "\n".join([*lines, f"Not preserved: {some_of(lost, 12)}."] if lost else lines)


@with_options(PreservationOptions)
def preservation(
    modules: Any,
    data: Any,
    *,
    layer: str | None = None,
    progress: Progress | bool | None = None,
    **options: Any,
) -> PreservationResult:
    """Test whether modules replicate in another matrix, or in another group of samples.

    Parameters
    ----------
    modules : the result of `modules`, a table, or a dict of each module's genes
        A table has the columns `variable` and `module`, and may have `symbol` and `membership`.
        Module 0, or "grey", is none.
    data : samples x variables, as for `auto`
        Samples that the modules were not found in; `where` picks a group. Variables are matched
        by name or by symbol, whichever matches more.
    layer, progress : as for `auto`

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(60, 1000))
    >>> x[:, :50] += x[:, [999]]
    >>> preservation({"real": range(50), "not": range(50, 90)}, x).modules["evidence"].tolist()
    ['strong', 'none']
    """
    run = partial(_run, modules, _as_table(modules))
    keywords = options | {"layer": layer}
    return pipeline.run_analysis(run, preparing.Preservation, [data], keywords, progress)


def _run(
    modules: Any, given: pd.DataFrame, request: pipeline.Request, scanner: Scanner
) -> PreservationResult:
    chosen, timed = request.options, Stopwatch()
    with scanner.placement.running(), single_threaded_blas():
        with timed("prepare"):
            side = preparing.prepared(request, scanner)
            matched, pool = _matched(given, side)
        with timed("score"):
            if chosen.permutations is None:  # Enough for one module alone to be significant.
                needed = np.clip(matched["module"].nunique() / FDR + 1, *DEFAULT_PERMUTATIONS)
                chosen = replace(chosen, permutations=int(needed))
            table = _scored(side, matched, pool, chosen, scanner)
    sizes = given.groupby("module", sort=False).size()
    table["size"] = sizes[table["module"]].to_numpy()
    unscored = [name for name in sizes.index if name not in {0, *table["module"]}]
    note = (
        f"Modules with fewer than {FEWEST_GENES} genes here were not scored: {some_of(unscored)}."
    )
    step = Step("preservation", {"permutations": chosen.permutations}, note if unscored else None)
    steps = [*side.data.steps, *variables_screened(side, chosen.measure), step]
    notes, run = preparing.record(side, chosen, scanner, timed, steps)
    return PreservationResult(
        n=side.n,
        p=pool["key"].nunique(),
        modules=table_of(PreservedModule, table),
        notes=notes + _shared_samples(modules, side),
        run=replace(run, kernel=None),
    )


def _as_table(modules: Any) -> pd.DataFrame:
    """With the columns `variable` and `module`, in which 0 is none."""
    if isinstance(modules, ModulesResult):
        table = modules.genes.sort_values("module", kind="stable")
    elif isinstance(modules, Mapping):
        rows = [
            (gene, name)
            for name, genes in modules.items()
            for gene in as_names(genes, f"Module {quoted(name)}")
        ]
        table = pd.DataFrame(rows, columns=["variable", "module"])
    elif isinstance(modules, pd.DataFrame) and {"variable", "module"} <= set(modules):
        table = modules
    else:
        raise InputError(
            "modules must be the result of gs.modules, a table with the columns 'variable' and "
            "'module', or a dict of each module's genes."
        )
    labels = table["module"].astype(object)
    labels = labels.mask(labels.isna() | labels.map(str).isin(NO_MODULE), 0)
    if (labels == 0).all():
        raise InputError("There are no modules to score: no gene is in one.")
    if labels.map(lambda label: not isinstance(label, str) and label == int(label)).all():
        labels = labels.astype(int)
    return table.assign(module=labels)


def _matched(given: pd.DataFrame, side: UnitVectors) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The variables of the given modules, and those to draw from.

    Each has its `position` in `side`, and a `key` that the probes of one gene share.
    """
    matrix = side.data.matrix
    namings = filter(None, [matrix.variables or range(matrix.p), matrix.symbols])
    ours = [keys_of(names)[side.index[side.order]] for names in namings]
    theirs = [keys_of(given[name].fillna("")) for name in ("variable", "symbol") if name in given]
    here, there = max(
        ((a, b) for a in ours for b in theirs),
        key=lambda pair: (pair[1].isin(pair[0]) & (pair[1] != "")).sum(),
    )
    # Of a gene's several probes, the one that followed its module best speaks for it.
    given = given.assign(key=there)[there != ""]
    if "membership" in given:
        strongest = (
            given["membership"]
            .abs()
            .groupby([given["key"], given["module"]])
            .rank("first", ascending=False)
        )
        given = given[~(strongest > 1)]
    pool = pd.DataFrame({"key": here, "position": side.order})[here != ""]
    matched = given.drop_duplicates(["key", "module"]).merge(pool, on="key")
    members = matched[matched["module"] != 0]
    members = members[members.groupby("module")["key"].transform("nunique") >= FEWEST_GENES]
    if not len(members):
        raise InputError(
            f"No module has {FEWEST_GENES} genes in {side.data.name}. The modules have names like "
            f"{some_of(given['variable'].head(3).tolist())}, and the matrix like "
            f"{some_of(list((matrix.variables or range(matrix.p))[:3]))}. Give the same kind of "
            "name, or read both with annotation, so that their symbols can be matched."
        )
    # Genes that were never screened, such as unexpressed ones, would make random modules too weak.
    lists_all = (given["module"] == 0).any()
    return members, pool[pool["key"].isin(matched["key"])] if lists_all else pool


def _scored(
    side: UnitVectors,
    members: pd.DataFrame,
    pool: pd.DataFrame,
    options: Any,
    scanner: Scanner,
) -> pd.DataFrame:
    numbers, names = pd.factorize(members["module"])
    membership = members["membership"].to_numpy(float) if "membership" in members else None
    signs = np.ones(len(members)) if membership is None else np.where(membership < 0, -1, 1)
    positions, once = members["position"].to_numpy(), ~members.duplicated(["key", "module"])
    keys, genes = _genes(side, pool, scanner.threads)
    rows, sizes = keys.get_indexer(pd.Index(members["key"][once])), np.bincount(numbers[once])
    shape = len(sizes), len(genes)
    weights = sparse.csr_array((signs[once].astype(np.float32), (numbers[once], rows)), shape)

    def mean_r(columns: np.ndarray) -> np.ndarray:
        sums = sparse.csr_array((weights.data, columns, weights.indptr), shape) @ genes
        return (np.square(sums, dtype=float).sum(axis=1) - sizes) / (sizes * (sizes - 1))

    def draw(number: int) -> None:
        order = np.random.default_rng([options.seed, number]).permutation(len(genes))
        random[number] = mean_r(order[weights.indices])
        scanner.advance(1)

    observed, random = mean_r(weights.indices), np.empty((options.permutations, len(sizes)))
    scanner.expect(options.permutations)
    for_each(draw, range(options.permutations), scanner.threads, scanner.report)
    scanner.finish()
    p = (1 + np.count_nonzero(random >= observed - 1e-6, axis=0)) / (1 + options.permutations)
    z = (observed - random.mean(axis=0)) / np.maximum(random.std(axis=0, ddof=1), 1e-6)
    p_value = fdr_adjusted(np.log(p))
    components = [eigengene(side, positions[numbers == k]) for k in range(len(sizes))]
    table = pd.DataFrame(
        {
            "module": names,
            "matched": sizes,
            "mean_r": observed,
            "random_mean_r": random.mean(axis=0),
            "z": z,
            "p_value": p_value,
            "p_unadjusted": p,
            "evidence": np.select([p_value > FDR, z > STRONG_Z], ["none", "strong"], "moderate"),
            "variance_explained": [each.variance_explained for each in components],
        }
    )
    if membership is not None:
        table["membership_r"] = [
            _agreement(membership[numbers == k], each.membership)
            for k, each in enumerate(components)
        ]
    return table


def _genes(side: UnitVectors, pool: pd.DataFrame, threads: int) -> tuple[pd.Index, np.ndarray]:
    """The distinct keys, and a unit row for each: the mean of its probes.

    Probes of one gene correlate, and if each counted, any list of genes would look preserved.
    """
    gene_of, keys = pd.factorize(pool["key"])
    rows = preparing.unit_rows(side, pool["position"].to_numpy(), threads)
    if len(keys) == len(rows):
        return keys, rows
    ones, probes = np.ones(len(rows), np.float32), np.arange(len(rows))
    return keys, unit(sparse.csr_array((ones, (gene_of, probes))) @ rows)


def _agreement(given: np.ndarray, found: np.ndarray) -> float:
    """An eigengene's sign is arbitrary, so it is turned to agree with the given one's."""
    found = found * np.sign(given @ found)
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.corrcoef(np.abs(given), found * np.sign(given))[0, 1])


def _shared_samples(modules: Any, side: UnitVectors) -> list[str]:
    names = side.data.matrix.samples
    if not isinstance(modules, ModulesResult) or names is None:
        return []
    shared = modules.eigengenes["sample"].isin([*map(str, names)]).sum()
    note = (
        f"{shared:,} of these samples have the name of one that the modules were found in. If they "
        "are the same samples, this is no test of replication."
    )
    return [note] if shared else []
