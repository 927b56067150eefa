"""Assemble the result of a differential screen."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from gpuscreen.changes.groups import Groups
from gpuscreen.changes.kernels.statistic import Sizes
from gpuscreen.changes.kind import Differential
from gpuscreen.changes.levels.modules import Modules
from gpuscreen.changes.levels.rates import PermutationNull
from gpuscreen.changes.result import DifferentialResult
from gpuscreen.changes.tables import CANDIDATES, ChangeTables
from gpuscreen.correlation import reporting
from gpuscreen.correlation.kinds.base import PreparedScreen
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.theory.changes import largest_z
from gpuscreen.engine.confirm import Pairs
from gpuscreen.errors import option_name, quoted
from gpuscreen.preprocess.counts import normalising
from gpuscreen.results import Run, Step

# That of `detectable_r`.
POWER = 0.8


class Findings(NamedTuple):
    nulls: dict[str, PermutationNull]
    """Of each level that had anything to test."""
    z: dict[str, np.ndarray]
    """The statistics of the genes, and of any modules."""
    modules: Modules | None
    strongest: Pairs
    """In order, significant or not."""
    edges: Pairs
    significant_pairs: int


def report(
    kind: Differential,
    groups: Groups,
    findings: Findings,
    scanner: Scanner,
    seconds: dict[str, float],
) -> DifferentialResult:
    nulls, z, modules, strongest, _, found = findings
    tables, top = ChangeTables(groups), groups.options.top
    edges = tables.pairs(findings.edges, nulls["pairs"])
    leading = tables.pairs(Pairs(*(x[: found + CANDIDATES] for x in strongest)), nulls["pairs"])
    genes = tables.genes(z["genes"], nulls["genes"], edges, modules)
    counts = {name: int((z[name] > nulls[name].threshold()).sum()) for name in z}
    n_edges = min(top, len(strongest.r)) if top else found
    steps = _steps(groups, kind, nulls, modules)
    threshold = max(nulls["pairs"].threshold(), 0) * groups.sizes.standard_error
    module_table = members = None
    if modules is not None:
        module_table = tables.modules(modules, z.get("modules", np.empty(0)), nulls.get("modules"))
        members = tables.module_genes(modules)
    return DifferentialResult(
        treatments=groups.names,
        n=groups.n,
        p=len(groups),
        p_input=groups.sides[0].data.matrix.p,
        levels=_levels(nulls, {"pairs": found} | counts),
        threshold=threshold,
        detectable_r=_detectable(threshold, groups.sizes),
        edges=edges,
        n_edges=n_edges,
        edges_truncated=len(edges) < n_edges,
        discoveries=genes[genes["significant"]].reset_index(drop=True),
        modules=module_table,
        module_genes=members,
        candidate_edges=_candidates(leading),
        candidate_genes=_candidates(genes),
        background=tables.background(),
        dropped=tables.dropped(),
        notes=_notes(groups, steps, scanner),
        run=_run(groups, kind, scanner, steps, seconds),
    )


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
    return math.tanh(needed) if needed < largest_z(min(sizes.first, sizes.second)) else None


def _steps(
    groups: Groups, kind: Any, nulls: dict[str, PermutationNull], modules: Modules | None
) -> list[Step]:
    strata, steps = groups.strata, list(groups.steps)
    if modules is not None:
        steps.append(Step("pooled modules", {"modules": len(modules.numbers)}))
    details = {
        "planned": kind.permutations(),
        **{name: len(null.permuted) for name, null in nulls.items()},
        "within": strata.factors,
        "pairing": strata.pairing,
        "strata": len(strata),
        "unmatched": strata.unmatched,
    }
    steps.append(Step("permute groups", details, strata.note))
    return reporting.steps_of(PreparedScreen(kind, groups.sides), steps)


def _notes(groups: Groups, steps: list[Step], scanner: Scanner) -> list[str]:
    matrices = [side.data for side in groups.sides]
    notes = [
        *normalising.notes(matrices),
        *(note for data in matrices for note in data.matrix.notes),
        *(step.note for step in steps if step.note),
        *scanner.hardware.notes,
    ]
    if groups.options.by is not None and not groups.options.compare:
        first, second = map(quoted, groups.names)
        notes.insert(
            0,
            f"{first} is the reference, since its samples come first, so a gained link is stronger "
            f"in {second}. To choose the order, list both groups in {option_name('compare')}.",
        )
    return list(dict.fromkeys(notes))


def _run(
    groups: Groups, kind: Any, scanner: Scanner, steps: list[Step], seconds: dict[str, float]
) -> Run:
    hardware = scanner.hardware
    kernel = "blas" if hardware.device == "gpu" else hardware.kernel
    options = reporting.resolved(groups.options, groups.sides, scanner)
    return Run(
        device=hardware.device,
        kernel=kernel,
        hardware=hardware.name,
        seconds=seconds,
        seed=groups.options.seed,
        options=options | {"permutations": kind.permutations(), "kernel": kernel},
        digests=PreparedScreen(kind, groups.sides).digests,
        files=list(dict.fromkeys(filter(None, (side.data.matrix.source for side in groups.sides)))),
        steps=steps,
    )
