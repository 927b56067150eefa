"""What a differential screen would cost, from one permutation of a few of its variables."""

import math
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from gpuscreen.changes.groups import Groups, named_variables, prepared_groups
from gpuscreen.changes.kind import Differential
from gpuscreen.changes.levels.filled import Filled
from gpuscreen.changes.levels.genes import gene_statistics
from gpuscreen.changes.levels.pairs import DEPTH_OF_NULL, PairScans, statistics
from gpuscreen.changes.levels.permuting import Permutations
from gpuscreen.changes.relabelling import Relabelling
from gpuscreen.correlation.estimate import WIDENING, narrowed, probe_width, timed
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.pipeline import Request
from gpuscreen.errors import InputError
from gpuscreen.runtime.threads import single_threaded_blas

# Finding modules, beyond its scans.
SECONDS_PER_VARIABLE, SCANS_FOR_MODULES = 4e-5, 5


def probe_differential(request: Request, scanner: Scanner) -> tuple[float, int, int]:
    """As if every permutation were run. No probe can tell how many pairs will be significant."""
    options, threads = request.options, scanner.threads
    named = int(named_variables(request.matrices[0].matrix, options).sum())
    preparing, groups, share = _prepared(request, scanner)
    p = int(min(round(len(groups) / share), options.most_variable or math.inf))
    kind, growth, tested = Differential(options, [p] * 2), p / len(groups), min(named, p)
    scans = PairScans(groups)
    permutations = Permutations(groups, Relabelling(groups, threads), scans, kind.permutations())
    relabelling, vectors = timed(lambda: permutations.vectors(0, threads))
    with single_threaded_blas() if threads == 1 else nullcontext():
        summing = timed(lambda: gene_statistics(Filled(vectors, groups), groups))[0]
    strongest, _ = scans.strongest(scanner, vectors, DEPTH_OF_NULL)
    floor = float(statistics(strongest).max(initial=0))
    scanning = timed(lambda: scans.above(scanner, vectors, floor, 0))[0]
    # The part of a scan's cost that grows with the variables, and not with the pairs.
    one = PairScans(replace(groups, tested=1))
    fixed = min(timed(lambda: one.above(scanner, vectors, floor, 0))[0], 0.9 * scanning)
    per_pair, pairs = (scanning - fixed) / groups.pairs, tested * (2 * p - tested - 1) // 2
    passes = kind.scans(kind.permutations())
    seconds = preparing / share + passes * (
        (relabelling + summing + fixed) * growth + per_pair * pairs
    )
    if options.modules:
        seconds += SECONDS_PER_VARIABLE * p + SCANS_FOR_MODULES * per_pair * math.comb(p, 2)
    return seconds, min(options.top or 0, pairs), passes


def _prepared(request: Request, scanner: Scanner) -> tuple[float, Groups, float]:
    """The seconds to prepare a few of the variables, their groups, and their share of all."""
    request = request._replace(options=replace(request.options, variables=None, most_variable=None))
    width = probe_width(request, scanner.placement.device)
    while True:
        narrow, shares = narrowed(request, width)
        try:
            return *timed(partial(prepared_groups, narrow, scanner.threads)), min(shares)
        except InputError:
            # A few variables may all be filtered out.
            if min(shares) == 1:
                raise
            width *= WIDENING
