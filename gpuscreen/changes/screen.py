"""A differential screen from start to finish: prepare, find modules, permute, scan and report."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gpuscreen.changes.filled import Filled
from gpuscreen.changes.groups import Groups, prepared_groups
from gpuscreen.changes.kernels.statistic import Sizes
from gpuscreen.changes.kind import Differential, DifferentialOptions
from gpuscreen.changes.modules import Modules, module_labels
from gpuscreen.changes.pairs import PairScans, statistics
from gpuscreen.changes.permuting import Permutations, sum_levels
from gpuscreen.changes.rates import PermutationNull
from gpuscreen.changes.relabelling import Relabelling
from gpuscreen.changes.result import DifferentialResult
from gpuscreen.changes.tables import CANDIDATES, ChangeTables
from gpuscreen.correlation import reporting
from gpuscreen.correlation.kinds.base import PreparedScreen
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pipeline import Request, run_analysis
from gpuscreen.declare import with_options
from gpuscreen.engine.confirm import Pairs
from gpuscreen.engine.scan import Progress
from gpuscreen.preprocess.counts import normalising
from gpuscreen.results import Run, Step, Stopwatch

# That of `detectable_r`.
POWER = 0.8


@with_options(DifferentialOptions)
def differential(
    data: Any, *, layer: str | None = None, progress: Progress | bool | None = None, **options: Any
) -> DifferentialResult:
    """Find the pairs, genes and modules whose correlations differ between two groups.

    Error rates come from permuting samples between the groups. By default the chance of any false
    finding is 5% at each of the three levels. A change of mean or of spread is no finding.

    Parameters
    ----------
    data : a list of two matrices, a dict of them by name, or one matrix to be split `by` a column
        Each is samples x variables, as for `auto`. Variables are matched by name if they have
        names, and otherwise by order. A pair is correlated on the samples that it shares.
    layer, progress : as for `auto`

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(80, 200))
    >>> x[:, 9] += 4 * x[:, 8]
    >>> x[40:, 7] += 4 * x[40:, 3]
    >>> edges = differential({"control": x[:40], "treated": x[40:]}).edges
    >>> edges[["source", "target", "change"]].to_numpy().tolist()
    [[3, 7, 'gained']]
    """
    return run_analysis(_analyse, Differential, [data], options | {"layer": layer}, progress)


def _analyse(request: Request[Differential], scanner: Scanner) -> DifferentialResult:
    timed = Stopwatch()
    with timed("prepare"):
        groups = prepared_groups(request, scanner.threads)
        options, scans = groups.options, PairScans(groups)
        kind = Differential(options, [len(groups)] * 2, groups.names)
        scanner.expect(kind.scans(kind.permutations()) * math.comb(len(groups), 2))
    with scanner.placement.running():
        with timed("cluster"):
            labels = module_labels(groups, scanner) if options.modules else None
            modules = None if labels is None else Modules(labels, groups.tested)
        with timed("calibrate"):
            observed = Filled(groups.vectors, groups)
            relabelling = Relabelling(groups, scanner.threads)
            permutations = Permutations(groups, relabelling, scans, kind.permutations())
            levels = sum_levels(groups, modules, observed, permutations.planned)
            permuted = permutations.vectors(permutations.planned, scanner.threads)
            null, strongest = scans.null(scanner, groups.vectors, permuted)
            nulls = {"pairs": null} | permutations.run(scanner, null, levels)
            del relabelling, permutations, permuted
        with timed("scan"):
            pairs, found = _edges(groups, scans, scanner, null, strongest)
    scanner.finish()
    with timed("report"):
        tables, z = ChangeTables(groups, scans.sizes, observed), {k: v.z for k, v in levels.items()}
        edges, leading = (
            tables.pairs(pairs, null),
            tables.pairs(
                strongest.take(np.arange(min(len(strongest.r), found + CANDIDATES))), null
            ),
        )
        genes = tables.genes(z["genes"], nulls["genes"], edges, labels)
        counts = {name: int((z[name] > nulls[name].threshold()).sum()) for name in z}
        n_edges = min(options.top, len(strongest.r)) if options.top else found
        steps = _steps(groups, kind, nulls, modules)
        threshold = max(null.threshold(), 0) * scans.sizes.standard_error
        return DifferentialResult(
            treatments=groups.names,
            n=groups.n,
            p=len(groups),
            p_input=groups.sides[0].data.matrix.p,
            levels=_levels(nulls, {"pairs": found} | counts),
            threshold=threshold,
            detectable_r=_detectable(threshold, scans.sizes),
            edges=edges,
            n_edges=n_edges,
            edges_truncated=len(edges) < n_edges,
            discoveries=genes[genes["significant"]],
            modules=modules
            and tables.modules(modules, z.get("modules", np.empty(0)), nulls.get("modules")),
            module_genes=modules and tables.module_genes(modules),
            candidate_edges=_candidates(leading),
            candidate_genes=_candidates(genes),
            background=tables.background(),
            dropped=tables.dropped(),
            notes=_notes(groups, steps, scanner),
            run=_run(groups, kind, scanner, steps, timed),
        )


def _edges(
    groups: Groups, scans: PairScans, scanner: Scanner, null: PermutationNull, strongest: Pairs
) -> tuple[Pairs, int]:
    """The pairs to list, and the number of significant ones."""
    options, threshold = groups.options, null.threshold()
    found = int(np.count_nonzero(statistics(strongest) > threshold))
    if found == len(strongest.r):
        keep = 0 if options.top else options.max_edges
        pairs, found = scans.above(scanner, groups.vectors, threshold, keep)
        if not options.top:
            return pairs, found
    return strongest.take(
        np.arange(len(strongest.r))[: options.top or found][: options.max_edges]
    ), found


def _candidates(table: pd.DataFrame) -> pd.DataFrame:
    return table[~table["significant"]].head(CANDIDATES).reset_index(drop=True)


def _levels(nulls: dict[str, PermutationNull], found: dict[str, int]) -> pd.DataFrame:
    rows = [
        {
            "level": name,
            "tested": null.tests,
            "found": found[name],
            "control": "fdr" if null.fdr else "familywise",
            "error_rate": null.error_rate,
            "threshold": null.threshold(),
            "p_value": null.familywise(null.cuts[-1:]).item(),
            "permutations": len(null.permuted),
        }
        for name, null in nulls.items()
    ]
    return pd.DataFrame(rows)


def _detectable(threshold: float, sizes: Sizes) -> float | None:
    needed = threshold + special.ndtri(POWER) * sizes.standard_error
    return math.tanh(needed) if needed < sizes.largest_difference / 2 else None


def _steps(
    groups: Groups, kind: Any, nulls: dict[str, PermutationNull], modules: Modules | None
) -> list[Step]:
    strata, note = groups.strata, None
    if strata.factors:
        within = " and ".join(map(repr, strata.factors))
        note = f"Samples were exchanged between the groups only within {within}."
        if strata.pairing:
            paired = " and ".join(map(repr, strata.pairing))
            note += f" {paired} pairs the samples, and was not regressed out."
    steps = list(groups.steps)
    if modules:
        steps.append(Step("pooled modules", {"modules": len(modules.numbers)}))
    details = {
        "planned": kind.permutations(),
        **{name: len(null.permuted) for name, null in nulls.items()},
        "within": strata.factors,
        "pairing": strata.pairing,
        "strata": len(strata),
    }
    steps.append(Step("permute groups", details, note))
    return reporting.steps_of(PreparedScreen(kind, groups.sides), steps)


def _notes(groups: Groups, steps: list[Step], scanner: Scanner) -> list[str]:
    matrices = [side.data for side in groups.sides]
    notes = [
        *normalising.notes(matrices),
        *(note for data in matrices for note in data.matrix.notes),
        *(step.note for step in steps if step.note),
        *scanner.hardware.notes,
    ]
    return list(dict.fromkeys(notes))


def _run(groups: Groups, kind: Any, scanner: Scanner, steps: list[Step], timed: Stopwatch) -> Run:
    hardware = scanner.hardware
    kernel = "blas" if hardware.device == "gpu" else hardware.kernel
    options = reporting.resolved(groups.options, groups.sides, scanner)
    return Run(
        device=hardware.device,
        kernel=kernel,
        hardware=hardware.name,
        seconds=timed.seconds,
        seed=groups.options.seed,
        options=options | {"permutations": kind.permutations(), "kernel": kernel},
        digests=PreparedScreen(kind, groups.sides).digests,
        files=list(dict.fromkeys(filter(None, (side.data.matrix.source for side in groups.sides)))),
        steps=steps,
    )
