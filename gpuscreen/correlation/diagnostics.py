"""What a sample of the variables shows about the data: shared variation and odd samples."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuscreen.correlation.calibration import UNTESTABLE
from gpuscreen.correlation.kinds.base import PreparedScreen
from gpuscreen.correlation.nulls.background import Background
from gpuscreen.errors import quoted, some_of
from gpuscreen.preprocess.measures import Measure
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.results import Step
from gpuscreen.runtime.threads import single_threaded_blas

VARIABLES_DRAWN = 192
VALUES_DRAWN = 1 << 21
FEWEST_VARIABLES = 50
NOTABLE_INFLATION = 1.1
DOMINANT_SHARE = 2.5
"""Times the median sample's share of the variance."""
NOTABLE_VARIANCE = 0.05
# A Gaussian component has 64% of its variance between its two halves, and a uniform one 75%.
TWO_CLUSTERS = 0.85
MOST_COLUMNS = 50
# Near copies are this many times nearer to one another, in squared distance, than to the rest.
NEARER = 4
MOST_COPIES = 12
DISTANCES_EXAMINED = 1 << 18
_ABOVE_DIAGONAL = ~np.tri(VARIABLES_DRAWN, dtype=bool)


class Diagnosis(NamedTuple):
    inflation: float
    """The largest over treatments."""
    background: list[Background]
    steps: list[Step]
    """The checks on each matrix's samples that found something."""
    notes: list[str]


def diagnose(screen: PreparedScreen) -> Diagnosis:
    rng = np.random.default_rng(screen.options.seed)
    # Only a calibration orders the variables by their values, and it would slow a bare scan.
    ordered = screen.options.calibration != "theory"
    units = [_draw(side, rng, ordered) for side in screen.sides]
    notes, steps, inflations, background = [], [], [], []
    with single_threaded_blas():
        for sides, drawn in zip(screen.grouped(screen.sides), screen.grouped(units), strict=True):
            r, n = _correlations(drawn[0], drawn[-1]), sides[0].effective_n
            inflations.append(inflation := float(r @ r) / len(r) * (n - 1))
            background.append(Background.of(r, inflation, n))
            checks = [_outlying_samples, _near_copies]
            if inflation > NOTABLE_INFLATION:
                checks.append(_groups_of_samples)
            for side, vectors in zip(sides, drawn, strict=True):
                if len(vectors) >= FEWEST_VARIABLES:
                    data, found = (
                        side.data,
                        filter(None, (check(side, vectors) for check in checks)),
                    )
                    steps += [data.step("check samples", data.about(note)) for note in found]
    if (
        max(inflations) > NOTABLE_INFLATION
        and max(map(len, units)) >= FEWEST_VARIABLES
        and min(map(len, units)) >= 10
    ):
        notes.append(
            f"Correlations are {max(inflations):.1f} times as large, in mean square, as among "
            "unrelated variables. Something moves many variables together, which may be biology or "
            "an artefact such as a batch; the error rates do not tell the two apart."
        )
    return Diagnosis(max(inflations), background, steps, notes)


def _draw(side: UnitVectors, rng: np.random.Generator, ordered: bool) -> np.ndarray:
    count = min(VARIABLES_DRAWN, max(VALUES_DRAWN // side.n, FEWEST_VARIABLES))
    drawn = np.arange(len(side))
    if len(side) > count:
        drawn = rng.choice(len(side), count, replace=False, shuffle=False)
    return side.by_sample(side.order[drawn] if ordered else drawn)


def _correlations(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Of each pair once."""
    products = rows @ columns.T
    if rows is columns:
        return products[_ABOVE_DIAGONAL[: len(rows), : len(rows)]]
    return products.ravel()


def _outlying_samples(side: UnitVectors, units: np.ndarray) -> str | None:
    shares = np.einsum("ij,ij->j", units, units) / len(units)
    if shares.max() < max(DOMINANT_SHARE / 2 / side.n, NOTABLE_VARIANCE):
        return None
    typical = max(float(np.median(shares)), 0.5 / side.n)
    beyond_noise = shares - typical > 4 * np.square(units).std(axis=0) / np.sqrt(len(units))
    dominant = np.flatnonzero(
        (shares > max(DOMINANT_SHARE * typical, NOTABLE_VARIANCE)) & beyond_noise
    )
    if len(dominant):
        dominant = dominant[np.argsort(-shares[dominant])]
        names = side.data.matrix.name_samples(dominant)
        return (
            f"Samples that are outliers in many variables: {names}. "
            f"{'The first' if len(dominant) > 1 else 'It'} holds "
            f"{shares[dominant[0]]:.0%} of the variance, against a typical {typical:.1%}, and can "
            "create correlations by itself. Check its quality; then remove it, or use "
            "method='spearman'. Auto and cross screens can also use sample_weights='auto'."
        )
    return None


def _near_copies(side: UnitVectors, units: np.ndarray) -> str | None:
    """Name small groups of samples that lie far closer to one another than to any other."""
    n, most = side.n, min(MOST_COPIES, side.n // 2)
    if most < 2:
        return None
    examined = np.arange(0, n, -(-n * n // DISTANCES_EXAMINED))
    profiles = units.astype(np.float32)
    squares = np.einsum("ij,ij->j", profiles, profiles)
    distances = squares[examined, None] + squares - 2 * profiles[:, examined].T @ profiles
    nearest = np.sort(distances, axis=1)[:, 1 : most + 1]
    # Unrelated samples are as far apart as the sum of their squares.
    reach = np.minimum(nearest[:, 1:], 2 * squares[examined, None]) / NEARER
    isolated = nearest[:, :-1] < reach
    if not isolated.any():
        return None
    # Cells with hardly any counts are alike too, in what they lack.
    varied = squares**2 > FEWEST_VARIABLES / 5 * np.sum(profiles**4, axis=0)
    varied &= squares > np.median(squares) / NEARER
    groups = {
        tuple(np.flatnonzero(distances[k] < reach[k][isolated[k]].max()).tolist())
        for k in np.flatnonzero(isolated.any(axis=1) & varied[examined])
    }
    if groups := {group for group in groups if len(group) > 1}:
        named = [side.data.matrix.name_samples(np.array(group)) for group in sorted(groups)[:5]]
        if more := len(groups) - len(named):
            named.append(f"and {more:,} more such groups")
        return (
            f"Some samples are near copies of one another: {'; '.join(named)}. The error "
            "rates count each as a sample of its own. If they are technical replicates, average "
            "each group into one sample first, or many unrelated variables will pass."
        )
    return None


def _groups_of_samples(side: UnitVectors, units: np.ndarray) -> str | None:
    """Name the column of the sample sheet that explains most or, failing that, two clusters."""
    info = side.data.matrix.sample_info
    columns = () if info is None else info.iloc[:, :MOST_COLUMNS].items()
    share, name = max(
        ((_between(units, values), str(name)) for name, values in columns), default=(0, "")
    )
    if share > NOTABLE_VARIANCE:
        return (
            f"The groups in {quoted(name)} account for {share:.0%} of the variance. "
            "Variables that differ between them will correlate. If that is not what you are "
            f"after, use covariates={quoted(name)}."
        )
    component = units[np.argmax(np.abs(units @ units.sum(axis=0)))]
    for _ in range(10):
        component = units @ component @ units
        component /= np.linalg.norm(component)
    order, sizes = np.argsort(component), np.arange(1, side.n)
    between = (
        np.cumsum(component[order] - component.mean())[:-1] ** 2
        * side.n
        / (sizes * (side.n - sizes))
    )
    size = int(between.argmax()) + 1
    smaller = min(order[:size], order[size:], key=len)
    if between.max() > TWO_CLUSTERS and len(smaller) > 1 and side.n >= 8:
        names = side.data.matrix.name_samples(np.sort(smaller))
        return (
            f"The samples fall into two clusters, as with a batch effect. The smaller is {names}. "
            "If that is not biology, put the batch in a sample sheet and name it in covariates."
        )
    return None


def _between(units: np.ndarray, values: pd.Series) -> float:
    """The share of variance between the groups of a column, beyond what chance gives."""
    codes, groups = pd.factorize(values.astype(str))
    n = len(codes)
    if not 2 <= len(groups) <= min(n / 3, 100):
        return 0.0
    sums = units @ (codes[:, None] == np.arange(len(groups)))
    chance = (len(groups) - 1) / (n - 1)
    return float(((sums**2 / np.bincount(codes)).sum(axis=1).mean() - chance) / (1 - chance))


def variables_screened(side: UnitVectors, measure: Measure) -> Iterator[Step]:
    """Record the variables that were left out, are incomplete, or share a name."""
    data, left_out = side.data, Counter[str]()
    for reason, index in data.left_out:
        left_out[reason] += len(index)
    if untestable := left_out.pop(UNTESTABLE, 0):
        note = (
            f"{untestable:,} of the variables have so many equal values that, with {side.n:,} "
            "samples, no one pair of theirs could be significant. They were left out."
        )
        yield data.step("leave out", data.about(note))
    if left_out:
        listed = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
        yield data.step("leave out", data.about(f"Variables left out: {listed}."))
    if data.has_missing:
        note = (
            "Some values are missing. Each pair is correlated and judged on the samples it shares."
        )
        if measure.uses_ranks:
            note += " Each variable is ranked once, on all of its values."
        yield data.step("pairwise", data.about(note))
    names = data.matrix.variables
    if names is not None and len(set(names)) < len(names):
        repeats = [name for name, count in Counter(names).items() if count > 1]
        note = (
            f"Some variable names repeat: {some_of(repeats)}. Each is screened on its own, and "
            "its index tells it apart."
        )
        yield data.step("keep repeated names", note)
