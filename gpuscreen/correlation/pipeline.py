"""One screen from start to finish: prepare, calibrate, scan and report."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Literal

import numpy as np

from gpuscreen.correlation import diagnostics, edges, needs, network
from gpuscreen.correlation.calibration import HIGHEST_THRESHOLD, Calibrated, Design, calibrate
from gpuscreen.correlation.curve import discovery_curve
from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.pairs import strongest
from gpuscreen.correlation.pairs.pair_set import Pairing
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pairs.search import Findings, Search
from gpuscreen.correlation.result import Poisson, ScreenResult
from gpuscreen.correlation.tables import Tables
from gpuscreen.correlation.theory import poisson
from gpuscreen.correlation.thresholds import base, p_values
from gpuscreen.correlation.thresholds.base import Cutting
from gpuscreen.correlation.thresholds.error_rates import error_rates
from gpuscreen.engine.collectors import Collector, Strongest
from gpuscreen.engine.graph import Components
from gpuscreen.errors import InputError
from gpuscreen.preprocess.prepare import prepare
from gpuscreen.preprocess.preprocessed import Draft
from gpuscreen.results import Run, Stopwatch

# Below this, a graph is seldom dense enough for a sample of its pairs to be worth drawing.
DENSE_INFLATION = 1.2


def run_screen(
    kind: Literal["auto", "cross", "persistent"],
    drafts: list[Draft],
    options: ScreenOptions,
    scanner: Scanner,
    treatments: list[str] | None = None,
) -> ScreenResult:
    timed = Stopwatch()
    digests = list(dict.fromkeys(draft.matrix.digest for draft in drafts if draft.matrix.digest))
    with timed("prepare"):
        design = Design.of(kind, prepare(drafts, options, scanner, kind == "persistent"), options)
        _check_hub_degree(design)
        inflation, background, remarks = diagnostics.examine(design)
    with timed("calibrate"):
        design, calibrated, cut = settle_design(design, scanner)
    search, tables = calibrated.search, Tables(design, calibrated.search, treatments)

    with timed("scan"):
        floor = _floor_of_edges(design, search, cut) if inflation > DENSE_INFLATION else 0.0
        kept, components = _kept(options, floor), _components(options, search.lead)
        collectors: list[Collector] = [kept, *([components] if components else [])]
        adjusted, ranks = p_values.familywise(design, cut), p_values.Ranks(search)
        if options.edges_to and not options.fdr:
            findings = _streamed(cut, collectors, tables, adjusted, options.edges_to, digests)
        else:
            findings = cut.find([*collectors, ranks] if options.edges_to else collectors)
        if floor and len(kept) < min(options.max_edges or 0, findings.edges):  # An unlucky sample.
            cut.find([kept := _kept(options, floor=0.0)])
        if options.fdr:
            ranked = ranks.with_edges(kept.held())
            adjusted = p_values.under_fdr(design, search, cut, findings, ranked)
            if options.edges_to:  # An edge's p-value depends on all the others.
                _streamed(cut, [], tables, adjusted, options.edges_to, digests)
        curve = discovery_curve(design, search) if options.curve else None
        scanner.finish()

    with timed("report"):
        errors = error_rates(design, search, cut, findings)
        pairs, order = kept.ranked()
        edges = tables.edges(pairs, order[: options.max_edges], adjusted.of_edges)
        roots = components.roots() if components else None
        lowest = [min(max(float(own.strength.min()), own.r), 1.0) for own in cut.cuts]
        for side in design.sides:
            diagnostics.describe_variables(side, options.method)
        hardware = scanner.hardware
        return ScreenResult(
            kind=kind,
            **_sizes(design),
            treatments=treatments,
            rho=min(lowest),
            thresholds=tables.thresholds(cut.cuts),
            rho_c=_critical_threshold(design),
            false_positive_rate=errors.false_positive_rate,
            expected_false_discoveries=errors.expected_false_discoveries,
            expected_false_edges=errors.expected_false_edges,
            attainable=cut.attainable,
            samples_needed=None if cut.attainable else design.samples_needed(),
            poisson=_poisson(design, lowest),
            inflation=inflation,
            discoveries=tables.discoveries(findings, adjusted, roots),
            edges=edges,
            n_edges=findings.edges,
            edges_truncated=len(edges) < findings.edges,
            dropped=tables.dropped(),
            curve=curve,
            subsets=tables.subsets(findings) if getattr(options, "subsets", False) else None,
            background=background,
            overlaps=network.overlaps([own.degree for own in findings.links], treatments),
            lowered_threshold=design.lowers_threshold,
            effective_samples=calibrated.effective_samples,
            notes=_notes(drafts, [*remarks, *hardware.notes]),
            run=Run(
                device=hardware.device,
                kernel=hardware.kernel,
                hardware=hardware.name,
                seconds=timed.seconds,
                seed=options.seed,
                options=_resolved(design, calibrated, scanner),
                digests=digests,
            ),
        )


def _streamed(
    cut: Cutting,
    collectors: list[Collector],
    tables: Tables,
    adjusted: p_values.PValues,
    path: str,
    digests: list[str],
) -> Findings:
    return edges.streaming(
        path,
        digests,
        lambda pairs: tables.edges(pairs, np.arange(len(pairs.r)), adjusted.of_edges),
        lambda file: cut.find([*collectors, file]),
    )


def _kept(options: ScreenOptions, floor: float) -> Strongest:
    limit = options.max_edges
    if options.fdr and limit is not None:
        limit = max(limit, p_values.FEWEST_RANKED)
    return Strongest(limit, floor, needs.check_edges)


def _components(options: ScreenOptions, pairing: Pairing) -> Components | None:
    offset = 0 if pairing.within else len(pairing.rows)
    return Components(offset + len(pairing.columns), offset) if options.components else None


def _floor_of_edges(design: Design, search: Search, cut: Cutting) -> float:
    """In a dense graph, knowing early which edges are too weak to keep spares handling them."""
    options = design.options
    if type(search) is not Search or options.given("fdr") or options.given("top"):
        return 0.0
    if not options.max_edges or not cut.attainable:
        return 0.0
    return strongest.likely_floor(search.lead, cut.cuts[0], options.max_edges, options.seed)


def _check_hub_degree(design: Design) -> None:
    if design.kind == "auto" and design.hub_degree >= (p := len(design.sides[0])):
        raise InputError(
            f"No variable can have {design.hub_degree:,} edges among {p:,}. Lower hub_degree."
        )


def settle_design(design: Design, scanner: Scanner) -> tuple[Design, Calibrated, Cutting]:
    nulls, level = design.gaussians(), design.level_to_reach
    if design.options.alpha and max(null.level(HIGHEST_THRESHOLD) for null in nulls) > level:
        search = design.search(scanner, [*nulls])
        unattainable = base.unattainable(search, search.cuts(level))
        return design, Calibrated(search, 0, [*nulls]), unattainable
    design, calibrated = calibrate(design, scanner)
    return design, calibrated, base.settle(design, calibrated)


def _sizes(design: Design) -> dict[str, Any]:
    sides = design.sides if design.kind == "cross" else design.sides[:1]
    p, given = tuple(map(len, sides)), tuple(side.draft.matrix.p for side in sides)
    return {
        "n": [side.n for side in design.sides] if design.kind == "persistent" else sides[0].n,
        "p": p if len(p) > 1 else p[0],
        "p_input": given if len(p) > 1 else given[0],
    }


def _critical_threshold(design: Design) -> float | list[float] | None:
    family, sizes = design.paper_family, [side.effective_n for side in design.sides]
    if isinstance(family, poisson.Persistent):
        return family.critical_threshold(sizes)
    return family.critical_threshold(sizes[0])


def _poisson(design: Design, lowest: list[float]) -> Poisson:
    family = design.paper_family
    levels = [null.level(rho) for null, rho in zip(design.gaussians(), lowest, strict=True)]
    return Poisson(
        rate=family.rate(levels),
        false_positive_rate=family.false_positive_rate(levels),
        expected_false_discoveries=family.expected_discoveries(levels),
        rho_at_alpha=min(design.theory_thresholds()),
    )


def _notes(drafts: list[Draft], last: Sequence[str]) -> list[str]:
    """What changed the values comes first, then what the readers noticed. Nothing is said twice."""
    changes = [note for draft in drafts for note in draft.changes]
    reading = [note for draft in drafts for note in draft.matrix.notes]
    return list(
        dict.fromkeys(
            [*changes, *reading, *(note for draft in drafts for note in draft.notes), *last]
        )
    )


def _resolved(design: Design, calibrated: Calibrated, scanner: Scanner) -> dict[str, Any]:
    options = design.options
    transforms = [side.draft.transform for side in design.sides]
    return {field.name: getattr(options, field.name) for field in fields(options)} | {
        "transform": transforms if len(set(transforms)) > 1 else transforms[0],
        "permutations": calibrated.permutations or None,
        "device": scanner.hardware.device,
        "kernel": scanner.hardware.kernel,
        "threads": scanner.threads,
    }
