"""Assemble the result of a screen."""

from collections.abc import Iterator
from dataclasses import fields
from math import nan
from typing import Any, get_args

import pandas as pd

from gpuscreen.correlation.calibration import samples_needed
from gpuscreen.correlation.diagnostics import Diagnosis, variables_screened
from gpuscreen.correlation.edges import ScanOutput
from gpuscreen.correlation.kinds.base import PreparedScreen
from gpuscreen.correlation.nulls.gaussian import Gaussian
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.result import Poisson, ScreenResult
from gpuscreen.correlation.summary import typical_threshold
from gpuscreen.correlation.tables import Tables
from gpuscreen.correlation.thresholds.base import Calibration, Selection
from gpuscreen.errors import option_name
from gpuscreen.preprocess.counts import normalising
from gpuscreen.preprocess.options import Transform
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.results import Run, Step


def report(
    screen: PreparedScreen,
    diagnosis: Diagnosis,
    calibration: Calibration,
    selection: Selection,
    found: ScanOutput,
    seconds: dict[str, float],
) -> ScreenResult:
    kind, options, sides, search = screen.kind, screen.options, screen.sides, selection.search
    findings, tables, hardware = (
        found.findings,
        Tables(screen, search),
        search.lead.scanner.hardware,
    )
    pairs, order = found.edges.ranked()
    edges = tables.edges(pairs, order[: options.max_edges], found.p_values.of_edges)
    roots = found.components.roots() if found.components else None
    lowest = [min(max(float(each.strength.min()), each.r), 1.0) for each in findings.thresholds]
    chance = false_variables = false_edges = nan
    if options.measure.pairwise:
        chance, false_variables, false_edges = selection.error_rates(findings, options.seed)
    steps = steps_of(screen, [*diagnosis.steps, *calibration.steps])
    # What changed the values comes first, then what the readers noticed.
    notes = [
        *normalising.notes([side.data for side in sides]),
        *(note for side in sides for note in side.data.matrix.notes),
        *(step.note for step in steps if step.note),
        *(_probes_of_one_gene(edges) if search.lead.within else ()),
        *hardware.notes,
    ]
    p, p_input = zip(*((len(side), side.data.matrix.p) for side in search.lead.sides), strict=True)
    thresholds = tables.thresholds(findings.thresholds)
    rho_c = kind.paper_family.critical_threshold([null.n for null in screen.gaussian_nulls()])
    return ScreenResult(
        kind=kind.name,
        n=[side.n for side in sides] if kind.treatments else sides[0].n,
        p=p[0] if search.lead.within else p,
        p_input=p_input[0] if search.lead.within else p_input,
        treatments=kind.treatments,
        rho=min(lowest),
        typical_rho=typical_threshold(thresholds),
        thresholds=thresholds,
        rho_c=rho_c if options.measure.pairwise else None,
        false_positive_rate=min(chance, options.alpha or 1),
        expected_false_discoveries=search.false_discoveries(false_variables, false_edges),
        expected_false_edges=false_edges,
        attainable=selection.attainable,
        samples_needed=None if selection.attainable else samples_needed(screen),
        poisson=_poisson(screen, lowest, thresholds),
        inflation=diagnosis.inflation,
        discoveries=tables.discoveries(findings, found.p_values, roots),
        edges=edges,
        n_edges=findings.edges,
        edges_truncated=len(edges) < findings.edges,
        dropped=tables.dropped(),
        curve=found.curve,
        background=diagnosis.background,
        columns=diagnosis.columns,
        lowered_threshold=kind.lowers_threshold,
        effective_samples=calibration.effective_samples,
        **kind.result_fields(findings, tables.named),
        notes=list(dict.fromkeys(notes)),
        run=Run(
            device=hardware.device,
            kernel=hardware.kernel,
            hardware=hardware.name,
            seconds=seconds,
            seed=options.seed,
            options=resolved(options, sides, search.lead.scanner)
            | {"permutations": calibration.permutations or None},
            digests=screen.digests,
            files=list(dict.fromkeys(filter(None, (side.data.matrix.source for side in sides)))),
            steps=steps,
        ),
    )


def steps_of(screen: PreparedScreen, after_preparing: list[Step]) -> list[Step]:
    """Matrix by matrix."""
    sides, measure = screen.sides, screen.options.measure
    steps = [step for side in sides for step in side.data.steps] + after_preparing
    steps += [step for side in sides for step in variables_screened(side, measure)]
    labels = [*(side.data.label for side in sides), None]
    return sorted(steps, key=lambda step: labels.index(step.matrix))


def _probes_of_one_gene(edges: pd.DataFrame) -> Iterator[str]:
    if "source_symbol" in edges and len(strongest := edges.head(100)):
        symbols = strongest["source_symbol"]
        same = int(((symbols == strongest["target_symbol"]) & (symbols != "")).sum())
        if same >= len(strongest) / 10:
            yield (
                f"{same} of the {len(strongest)} strongest pairs have the same gene at both ends. "
                f"To keep one probe of each gene, use {option_name('one_per_gene')}."
            )


def _poisson(screen: PreparedScreen, lowest: list[float], thresholds: pd.DataFrame) -> Poisson:
    if not screen.options.measure.pairwise:
        return Poisson(rate=nan, false_positive_rate=nan, expected_false_discoveries=nan)
    family, nulls = screen.kind.paper_family, screen.gaussian_nulls()
    log_p = [null.log_p_of(rho) for null, rho in zip(nulls, lowest, strict=True)]
    names = screen.kind.treatments or ()
    tables = [thresholds[thresholds["treatment"] == name] for name in names] or [thresholds]
    typical = map(Gaussian.log_p_of, nulls, map(typical_threshold, tables))
    return Poisson(
        rate=family.rate(log_p),
        rate_at_typical=family.rate(list(typical)),
        false_positive_rate=family.false_positive_rate(log_p),
        expected_false_discoveries=family.expected_discoveries(log_p),
        rho_at_alpha=min(null.thresholds(screen.kind.paper_log_p).item() for null in nulls),
    )


def resolved(options: Any, sides: list[UnitVectors], scanner: Scanner) -> dict[str, Any]:
    """The options, with what was chosen for those that were left open."""
    transforms = [
        next((step.name for step in side.data.steps if step.name in get_args(Transform)), "none")
        for side in sides
    ]
    return {field.name: getattr(options, field.name) for field in fields(options)} | {
        "transform": transforms if len(set(transforms)) > 1 else transforms[0],
        "device": scanner.hardware.device,
        "kernel": scanner.hardware.kernel,
        "threads": scanner.threads,
    }
