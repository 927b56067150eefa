"""A differential screen from start to finish: prepare, find modules, permute, scan and report."""

import math
from typing import Any

from gpuscreen.changes.groups import prepared_groups
from gpuscreen.changes.kind import Differential, DifferentialOptions
from gpuscreen.changes.levels.modules import find_modules
from gpuscreen.changes.levels.pairs import PairScans
from gpuscreen.changes.levels.permuting import Permutations, sum_levels
from gpuscreen.changes.relabelling import Relabelling
from gpuscreen.changes.reporting import Findings, report
from gpuscreen.changes.result import DifferentialResult
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pipeline import Request, run_analysis
from gpuscreen.declare import with_options
from gpuscreen.engine.scan import Progress
from gpuscreen.results import Stopwatch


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
        scans, kind = (
            PairScans(groups),
            Differential(groups.options, [len(groups)] * 2, groups.names),
        )
        planned = kind.permutations()
        scanner.expect(kind.scans(planned) * math.comb(len(groups), 2))
    with scanner.placement.running():
        with timed("cluster"):
            modules = find_modules(groups, scanner) if groups.options.modules else None
        with timed("calibrate"):
            sums = sum_levels(groups, modules, planned)
            permutations = Permutations(
                groups, Relabelling(groups, scanner.threads), scans, planned
            )
            nulls, strongest = permutations.run(scanner, sums)
            del permutations  # Its copies of the data.
        with timed("scan"):
            edges, found = scans.edges(scanner, strongest, nulls["pairs"].threshold())
    scanner.finish()
    with timed("report"):
        z = {name: level.z for name, level in sums.items()}
        findings = Findings(nulls, z, modules, strongest, edges, found)
        return report(kind, groups, findings, scanner, timed.seconds)
