"""Find samples that would create correlations by themselves, from a few of the variables."""

import numpy as np

from gpuscreen.errors import option_name
from gpuscreen.preprocess.unit_vectors import UnitVectors

VARIABLES_DRAWN = 192
VALUES_DRAWN = 1 << 21
FEWEST_VARIABLES = 50
DOMINANT_SHARE = 2.5
"""Times the median sample's share of the variance."""
NOTABLE_VARIANCE = 0.05
# A Gaussian component has 64% of its variance between its two halves, and a uniform one 75%.
TWO_CLUSTERS = 0.85
# Near copies are this many times nearer to one another, in squared distance, than to the rest.
NEARER = 4
MOST_COPIES = 12
DISTANCES_EXAMINED = 1 << 18


def draw(
    side: UnitVectors, rng: np.random.Generator | None = None, ordered: bool = True
) -> np.ndarray:
    """Variables x samples. If `ordered`, the same ones however the input is sorted."""
    count = min(VARIABLES_DRAWN, max(VALUES_DRAWN // side.n, FEWEST_VARIABLES))
    drawn = np.arange(len(side))
    if len(side) > count:
        drawn = (rng or np.random.default_rng(0)).choice(
            len(side), count, replace=False, shuffle=False
        )
    return side.by_sample(side.order[drawn] if ordered else drawn)


def outliers(units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's share of the variance, and the samples that dominate it, the worst first."""
    shares, n = np.einsum("ij,ij->j", units, units) / len(units), units.shape[1]
    if shares.max() < max(DOMINANT_SHARE / 2 / n, NOTABLE_VARIANCE):
        return shares, np.empty(0, int)
    typical = max(float(np.median(shares)), 0.5 / n)
    beyond_noise = shares - typical > 4 * np.square(units).std(axis=0) / np.sqrt(len(units))
    dominant = np.flatnonzero(
        (shares > max(DOMINANT_SHARE * typical, NOTABLE_VARIANCE)) & beyond_noise
    )
    return shares, dominant[np.argsort(-shares[dominant])]


def outlying_samples(side: UnitVectors, units: np.ndarray) -> str | None:
    shares, dominant = outliers(units)
    if not len(dominant):
        return None
    return (
        f"Samples that are outliers in many variables: {side.data.matrix.name_samples(dominant)}. "
        f"{'The first' if len(dominant) > 1 else 'It'} holds {shares[dominant[0]]:.0%} of the "
        f"variance, against a typical {np.median(shares):.1%}, and can create correlations by "
        f"itself. Check its quality; then leave it out with {option_name('skip_samples')}, or use "
        "method='spearman'."
    )


def near_copies(side: UnitVectors, units: np.ndarray) -> str | None:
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


def two_clusters(side: UnitVectors, units: np.ndarray) -> str | None:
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
