"""Sparse input gives the answer of the same values held densely, and is never made dense."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import gpuscreen as gs
from gpuscreen.engine.collectors import Count
from gpuscreen.engine.kernels import sparse as sparse_kernel
from gpuscreen.engine.scan import scan
from gpuscreen.preprocess.uscores import sparse_scores
from gpuscreen.runtime import memory, storage
from tests.support.screen_cases import CASES, SAMPLES, THEORY, Case, assert_same, gaussian


@pytest.fixture(autouse=True)
def kept_sparse(monkeypatch):
    monkeypatch.setattr(storage, "DENSE_UP_TO", 0)
    monkeypatch.setattr(storage, "CPU_BLOCK_VALUES", 20 * SAMPLES)
    monkeypatch.setattr(storage, "ENTRIES_AT_ONCE", 100)
    monkeypatch.setattr(sparse_kernel.SparseKernel, "side", 50)


def mostly_zeros(random):
    values = gaussian(random).clip(0.1) - 0.1
    values[:, 30], values[:, 31], values[:, 32] = 0, 7, values[:, 33]
    values[:, 2] *= 1e-200
    values[:, 3] *= 1e200
    return values


def low_counts(random):
    depths = np.geomspace(1, 3, SAMPLES)[:, None]
    return random.poisson(depths * 20 * gaussian(random).clip(0)).astype(np.float32)


SPARSE_CASES = [
    *CASES,
    *(
        Case(screen, options, mostly_zeros)
        for screen, options in [
            ("auto", {}),
            ("auto", {"method": "spearman", "fdr": 0.1}),
            ("auto", {"method": "rank-normal", "top": 30}),
            ("auto", {"transform": "log1p", "min_mean": 0.2, "most_variable": 90}),
            ("auto", {"calibration": "permutation", "permutations": 19, "alpha": 0.2}),
            ("cross", THEORY | {"rho": 0.2}),
            ("persistent", THEORY | {"by": "batch", "rho": 0.7}),
        ]
    ),
    Case("auto", {"transform": "log-normalise"}, low_counts),
    Case("auto", {"transform": "log-normalise", "min_mean": 1}, low_counts),
]


@pytest.mark.parametrize(
    ("form", "worthwhile"),
    [(sparse.csr_matrix, 1), (sparse.csc_array, 0)],
    ids=["sparse", "panels"],
)
@pytest.mark.parametrize("case", SPARSE_CASES, ids=str)
def test_sparse_input_gives_the_answer_of_dense(case, form, worthwhile, monkeypatch):
    monkeypatch.setattr(sparse_kernel, "WORTHWHILE", worthwhile)
    expected = case.run(device="cpu")
    assert expected.n_edges
    assert_same(case.run(form, device="cpu"), expected)


def test_a_dense_matrix_can_be_screened_against_a_sparse_one():
    values = mostly_zeros(np.random.default_rng(0))
    a, b = values[:, :20] + 1e6, values[:, 20:]
    assert_same(gs.cross(a, sparse.coo_array(b), device="cpu"), gs.cross(a, b, device="cpu"))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_repeated_and_unsorted_entries_add_up_and_the_input_is_left_alone(form):
    random = np.random.default_rng(0)
    data, indices = random.random(900), random.integers(30, size=900)
    values = form((data.copy(), indices.copy(), np.arange(0, 901, 30)), shape=(30, 30))
    options = THEORY | {"rho": 0.3, "device": "cpu"}
    assert_same(gs.auto(values, **options), gs.auto(values.toarray(), **options))
    np.testing.assert_array_equal(values.data, data)
    np.testing.assert_array_equal(values.indices, indices)


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (np.inf, {}, "variable 17, sample 5 is infinite"),
        (-2, {"transform": "log1p"}, "log1p of variable 17, sample 5"),
        (1, {"transform": "log2"}, "log2 of variable 0, sample 1"),
    ],
)
def test_a_bad_value_is_named(value, options, message):
    values = np.eye(30)
    values[5, 17] = value
    with pytest.raises(gs.InputError, match=message):
        gs.auto(sparse.csr_array(values), **options)


def test_among_equal_variances_the_same_variables_are_kept_in_any_storage():
    values = np.random.default_rng(0).permuted(
        np.repeat(np.arange(30.0)[:, None] % 3, 90, 1), axis=0
    )
    values = 0.1 * np.log1p(values)
    from_dense, from_sparse = (
        gs.auto(form(values), most_variable=40, device="cpu", **THEORY).dropped["index"].tolist()
        for form in (np.asarray, sparse.csr_array)
    )
    assert from_dense == from_sparse
    assert len(from_dense) == 50


def test_the_kernels_copy_of_the_entries_counts_against_the_limit(monkeypatch):
    values = sparse.random_array((2_000, 3_000), density=0.04, format="csc", rng=0)
    vectors, held = sparse_scores(values, 1).vectors, []
    monkeypatch.setattr(memory, "SMALL_BYTES", 50_000)  # More than one run takes.
    monkeypatch.setattr(memory, "ARRAYS_SHARE", 0)

    def measure(done, total):
        held.append(tracemalloc.get_traced_memory()[0])

    scan(vectors.part(range(60)), None, 0.5, [Count()], kernel=sparse_kernel.SparseKernel)
    tracemalloc.start()
    scan(vectors, None, 0.5, [Count()], kernel=sparse_kernel.SparseKernel, progress=measure)
    tracemalloc.stop()
    assert max(held) < vectors.nbytes / 4


def test_memory_follows_the_entries(monkeypatch):
    monkeypatch.undo()
    values = sparse.random_array((20_000, 4_000), density=0.002, format="csr", rng=0)
    options = THEORY | {"device": "cpu", "threads": 2, "max_edges": 100}
    gs.auto(values, **options)
    tracemalloc.start()
    result = gs.auto(values, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 20_000 * 4_000 / 8
    i, j, r = result.edges.loc[0, ["source", "target", "r"]]
    assert r == pytest.approx(np.corrcoef(values[:, [int(i), int(j)]].toarray().T)[0, 1], abs=1e-12)
