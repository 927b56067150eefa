"""From unit vectors to the module of each: calibrate, find neighbours, and cluster."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuscreen.correlation import pipeline
from gpuscreen.correlation.calibration import calibrate
from gpuscreen.correlation.kinds.auto import Auto, AutoOptions
from gpuscreen.correlation.kinds.base import PreparedScreen
from gpuscreen.correlation.pairs.neighbours import strongest_partners
from gpuscreen.correlation.pairs.pair_set import PairSet
from gpuscreen.correlation.pairs.scanner import Scanner
from gpuscreen.correlation.thresholds.base import Calibration
from gpuscreen.declare import parameters
from gpuscreen.engine.confirm import Pairs
from gpuscreen.network import chance, graph, preparing
from gpuscreen.network.clustering import Clustering, Placed
from gpuscreen.network.options import ModuleOptions
from gpuscreen.preprocess.options import PreprocessingOptions
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.results import Stopwatch
from gpuscreen.runtime.threads import single_threaded_blas

NEIGHBOURS = 10
CHANCE_PARTNERS = 1.0
"""Neighbours must be so strong that an unrelated gene has only this many, on average."""
_LOOSEST_P = 0.001  # Among few genes, that alone would let in weak pairs.


@dataclass(frozen=True, eq=False)
class _Neighbourhood(Auto):
    """An auto screen whose pairs are judged one gene at a time."""

    takes_calibration = False

    @cached_property
    def log_p(self) -> float:
        return math.log(min(CHANCE_PARTNERS / self.sizes[0], _LOOSEST_P))

    @property
    def loosest_log_p(self) -> float:
        return 0.0  # `preparing` has checked that there are enough samples.

    def permutations(self, log_orderings: float) -> int:
        return 0  # Modules are judged against shuffled genes, and no single pair is promised.


class Found(NamedTuple):
    """Genes are numbered as in `side`."""

    screen: PreparedScreen
    calibration: Calibration
    pairs: Pairs
    placed: Placed

    @property
    def side(self) -> UnitVectors:
        return self.screen.sides[0]


def as_screen(side: UnitVectors, options: ModuleOptions) -> PreparedScreen:
    shared = {name: getattr(options, name) for name in parameters(PreprocessingOptions)}
    sign: Any = "positive" if options.signed else "both"
    kind = _Neighbourhood(AutoOptions(**shared, sign=sign, seed=options.seed), [len(side)])
    return PreparedScreen(kind, [side])


def calibrated(screen: PreparedScreen, scanner: Scanner) -> tuple[PreparedScreen, Calibration]:
    """The screen has the calibration's sorted copy of the vectors, so that the first can go."""
    screen, calibration = calibrate(screen, scanner)
    return PreparedScreen(screen.kind, calibration.search.lead.sides), calibration


def find(
    screen: PreparedScreen, calibration: Calibration, options: ModuleOptions, timed: Stopwatch
) -> Found:
    with timed("scan"):
        pair_set = calibration.search.lead
        pair_set.scanner.expect(pair_set.count)
        threshold = pair_set.threshold(screen.kind.log_p)
        lowest = float(threshold.strength.min())
        pairs = strongest_partners(pair_set, NEIGHBOURS, lowest, options.seed).pairs()
        pairs = pairs.where(pair_set.passes(pairs, threshold))
    with timed("cluster"), single_threaded_blas():
        return Found(screen, calibration, pairs, _placed(pair_set, pairs, options))


def _placed(pair_set: PairSet, pairs: Pairs, options: ModuleOptions) -> Placed:
    """Genes are clustered in the order of their values, so that sorting them changes nothing."""
    side, scanner = pair_set.rows, pair_set.scanner
    place = np.argsort(side.order).astype(np.int32)
    ordered = Pairs(place[pairs.i], place[pairs.j], pairs.r)
    communities = graph.communities(ordered, len(side), options.resolution, options.seed)
    genes = preparing.unit_rows(side, side.order, scanner.threads)
    decoys = chance.decoys_of(side, genes, side.order, options.seed, scanner.threads)
    placed = Clustering(
        genes,
        decoys,
        side.effective_n,
        options.signed,
        options.resolution,
        scanner.threads,
        scanner.report,
    ).modules(communities)
    return placed._replace(labels=placed.labels[place])


def labels_of(request: pipeline.Request, scanner: Scanner) -> np.ndarray:
    with scanner.placement.running():
        screen = as_screen(preparing.prepared(request, scanner), request.options)
        screen, calibration = calibrated(screen, scanner)
        found = find(screen, calibration, request.options, Stopwatch())
    numbers = np.zeros(found.side.data.matrix.p, int)
    numbers[found.side.index] = found.placed.labels + 1
    return numbers


def module_labels(data: Any, **options: Any) -> np.ndarray:
    """The `module` that `gs.modules` gives each variable of the input, with none of its tables."""
    return pipeline.run_analysis(labels_of, preparing.Modules, [data], options, None)
