"""Find modules, from start to finish."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gpuscreen.correlation import pipeline, reporting
from gpuscreen.correlation.diagnostics import diagnose
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.tables import Tables
from gpuscreen.declare import with_options
from gpuscreen.engine.scan import Progress
from gpuscreen.errors import option_name
from gpuscreen.network import chance, clustering, finding, preparing, traits
from gpuscreen.network.gene_sets import GeneSets, as_gene_sets
from gpuscreen.network.options import FDR, ModuleOptions
from gpuscreen.network.overlaps import Background
from gpuscreen.network.result import ModuleSetTest, ModulesResult, table_of
from gpuscreen.network.tables import ModuleTables
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.results import Step, Stopwatch
from gpuscreen.runtime import storage
from gpuscreen.runtime.arrays import dense, to_host
from gpuscreen.runtime.threads import single_threaded_blas

MOST_EDGES = 1_000_000
ADVISED_SAMPLES = 20
_GENES_CHECKED, _LARGEST_LOG = 200, 50


@with_options(ModuleOptions)
def modules(
    data: Any,
    *,
    gene_sets: Any = None,
    layer: str | None = None,
    progress: Progress | bool | None = None,
    **options: Any,
) -> ModulesResult:
    """Group genes into modules that move together, and relate those to traits and pathways.

    A gene that belongs nowhere stays out, in module 0. Each column of the sample sheet is tested
    as a trait.

    Parameters
    ----------
    data : Matrix, DataFrame, AnnData, or a NumPy, CuPy or SciPy sparse array
        Samples x variables, with NaN where a value is missing; prepared as for `auto`.
    gene_sets : the path of a GMT file, or a dict of each set's genes
        Sets to test each module against. They are matched to symbols or to names, in any case.
    layer, progress : as for `auto`

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(60, 1000))
    >>> x[:, :50] += 2 * x[:, [999]]
    >>> x[:, 50:80] += 2 * x[:, [998]]
    >>> modules(x).genes["module"][[0, 50, 100]].tolist()
    [1, 2, 0]
    """
    run = partial(_run, None if gene_sets is None else as_gene_sets(gene_sets))
    keywords = options | {"layer": layer}
    return pipeline.run_analysis(run, preparing.Modules, [data], keywords, progress)


def _run(sets: GeneSets | None, request: pipeline.Request, scanner: Scanner) -> ModulesResult:
    options, timed = request.options, Stopwatch()
    with scanner.placement.running():
        with timed("prepare"):
            side = preparing.prepared(request, scanner)
            # Names that cannot be used are refused before the long part.
            background = _background(sets, side) if sets else None
            sheet = traits.traits_of(side.data.matrix, options)
            screen = finding.as_screen(side, options)
            checks = [*diagnose(screen).steps, *_check_scale(side)]
            checks += traits.check_numbers(side.data.matrix, options)
        with timed("calibrate"):
            screen, calibration = finding.calibrated(screen, scanner)
            side, given = screen.sides[0], len(side)
            if sets and len(side) < given:
                background = _background(sets, side)
        found = finding.find(screen, calibration, options, timed)
        with timed("report"), single_threaded_blas():
            steps = reporting.steps_of(screen, [*checks, *calibration.steps])
            return _report(found, sheet, background, steps, options, timed)


def _report(
    found: finding.Found,
    sheet: traits.Traits,
    background: Background | None,
    steps: list[Step],
    options: ModuleOptions,
    timed: Stopwatch,
) -> ModulesResult:
    side, search = found.side, found.calibration.search
    named = Tables(found.screen, search)
    tables = ModuleTables(side, named, found.placed, options.signed)
    tests, step = traits.tested(side, tables.eigengenes, sheet, options.seed)
    steps, enrichment = [*steps, _step(side, options), step], None
    if background:
        members, count = np.flatnonzero(tables.module), len(tables.eigengenes)
        table, step = background.test(tables.module[members] - 1, side.index[members], count, FDR)
        enrichment = table_of(ModuleSetTest, table.assign(module=table["list"] + 1))
        steps.append(step)
    notes, run = preparing.record(side, options, search.lead.scanner, timed, steps)
    strongest = np.argsort(-np.abs(found.pairs.r))[:MOST_EDGES]
    search.lead.scanner.finish()
    return ModulesResult(
        n=side.n,
        p=len(side),
        p_input=side.data.matrix.p,
        placed_by_chance=float(found.placed.by_chance.sum()),
        modules=tables.modules(tests, enrichment),
        genes=tables.genes(),
        eigengenes=tables.eigengene_table(),
        traits=tests,
        enrichment=enrichment,
        edges=named.edges(found.pairs, strongest, found.screen.kind.family.adjusted_log_p),
        expression=tables.expression(),
        samples=tables.samples(sheet),
        dropped=named.dropped(),
        notes=notes,
        run=background.sets.named_in(run) if background else run,
    )


def _check_scale(side: UnitVectors) -> Iterator[Step]:
    """On a linear scale a few samples dominate each gene, which hides most modules."""
    drawn = side.columns[:: -(-len(side) // _GENES_CHECKED)]
    values = to_host(dense(storage.take_variables(side.data.values, drawn)))
    typical, high = np.quantile(np.nanmax(values, axis=0), [0.5, 0.95])
    if np.nanmin(values) >= 0 and high > max(_LARGEST_LOG, 3 * typical):
        note = (
            "The values look as if they are on a linear scale, such as TPM or intensities. Modules "
            f"are usually clearer on a log scale: set {option_name('transform')} to 'log1p'."
        )
        yield Step("check scale", note=note)


def _background(sets: GeneSets, side: UnitVectors) -> Background:
    matrix = side.data.matrix
    namings = filter(None, [matrix.symbols, matrix.variables or range(matrix.p)])
    screened = np.zeros(matrix.p, bool)
    screened[side.index] = True
    return Background.of(
        sets, *(np.where(screened, np.fromiter(each, object), "") for each in namings)
    )


def _step(side: UnitVectors, options: ModuleOptions) -> Step:
    note = None
    if side.effective_n < ADVISED_SAMPLES:
        note = (
            f"With fewer than {ADVISED_SAMPLES} samples, only genes that follow a module closely "
            "can be placed, and other samples may group them differently."
        )
    details = {
        "neighbours": finding.NEIGHBOURS,
        "signed": options.signed,
        "resolution": options.resolution,
        "merge_above": clustering.merge_above(options.resolution),
        "smallest_module": clustering.smallest_module(len(side)),
        "most_placed_by_chance": chance.PLACED_BY_CHANCE,
        "most_false_members": chance.FALSE_MEMBERS,
        "share_of_hub": chance.SHARE_OF_HUB,
    }
    return Step("modules", details, note)
