"""Both CPU kernels against float64 brute force on a simulated and on whole public matrices."""

from functools import partial

import numpy as np
import pytest

import gpuscreen as gs
from tests.support.brute_force import RESOLUTION, degrees_of, units

MATRICES = [
    "simulated",
    "all_leukaemia",
    "bladder_u133a",
    "golub",
    "hsmm_single_cell",
    "kidney_gds507_log2",
    "pickrell_counts",
    "tcga_breast_mirna",
    "tcga_breast_mrna",
    "tcga_breast_protein",
]


def edge_keys(values, rho):
    """i * p + j for every edge, ascending."""
    varying = np.flatnonzero(np.ptp(values, axis=0) > 0)
    vectors, keys = units(values[:, varying]), []
    for top in range(0, len(vectors), 512):
        size = np.abs(vectors[top : top + 512] @ vectors[top:].T.copy())
        i, j = np.nonzero(size > rho - RESOLUTION)
        assert size[i, j].min() > rho + RESOLUTION
        keys.append((varying[top + i] * values.shape[1] + varying[top + j])[i < j])
    return np.concatenate(keys)


@pytest.mark.parametrize("matrix_file", MATRICES, indirect=True)
def test_edges_and_degrees_are_those_of_brute_force(matrix_file):
    values = gs.read(matrix_file).values
    p, screen = values.shape[1], partial(gs.auto, values, calibration="theory", transform="none")
    result = screen(max_edges=None)
    expected = edge_keys(values, result.rho)
    keys = result.edges["source_index"].to_numpy() * p + result.edges["target_index"].to_numpy()
    assert np.array_equal(np.sort(keys), expected)
    degrees = np.bincount(np.concatenate(divmod(expected, p)), minlength=p)
    # With few edges kept, the fused kernel only counts most of the others.
    fewer = screen(max_edges=0), screen(max_edges=1_000), screen(max_edges=1_000, kernel="blas")
    for other in (result, *fewer):
        assert np.array_equal(degrees_of(other), degrees)
        assert len(other.edges) == len(result.edges[: other.run.options["max_edges"]])
        assert np.allclose(
            other.edges["r"], result.edges["r"][: len(other.edges)], rtol=0, atol=2e-13
        )
        best = (each.discoveries.sort_values("index")["max_r"] for each in (other, result))
        assert np.allclose(*best, rtol=0, atol=2e-13)
