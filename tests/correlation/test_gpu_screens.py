"""The public calls give the CPU's answer on the GPU: a real one if there is one, else the fake."""

import numpy as np
import pytest
from scipy import sparse

import gpuscreen as gs
from gpuscreen.correlation.nulls import adaptive
from gpuscreen.correlation.pairs import scanner
from gpuscreen.engine import devices, panels, transfer
from gpuscreen.engine.graph import Degrees
from gpuscreen.errors import DeviceError
from gpuscreen.preprocess.uscores import unit_scores
from gpuscreen.runtime import storage
from tests.support import fake_cupy
from tests.support.gpu import REAL_CUPY, best_cupy, needs_fused
from tests.support.modules import planted_modules
from tests.support.screen_cases import (
    CASES,
    SAMPLES,
    THEORY,
    assert_same,
    awkward,
    counts,
    gaussian,
    single_precision,
)


@pytest.fixture(scope="module")
def cupy():
    with best_cupy() as module:  # One for the module, so that the self-check runs once.
        yield module


@pytest.fixture
def small_gpu(monkeypatch):
    """Has room for about 50 variables a panel, and lists the rows of each block that it scans."""
    scanned, scan = [], panels.scan
    monkeypatch.setattr(devices.Placement, "room", lambda _: 55_000)
    monkeypatch.setattr(
        panels,
        "scan",
        lambda *own, **how: (own[0].on_gpu and scanned.append(len(own[0])), scan(*own, **how)),
    )
    return scanned


@pytest.mark.parametrize("kernel", ["blas", pytest.param("fused", marks=needs_fused)])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_gpu_gives_the_answer_of_the_cpu(cupy, case, kernel):
    # One kernel is given host arrays and the other device arrays, to cover both at half the cost.
    put = cupy.asarray if kernel == "blas" else np.asarray
    expected, actual = case.run(device="cpu"), case.run(put, device="gpu", kernel=kernel)
    assert (actual.run.device, actual.run.kernel) == ("gpu", kernel)
    assert expected.n_edges
    assert_same(actual, expected)


@pytest.mark.parametrize("kernel", ["blas", pytest.param("fused", marks=needs_fused)])
def test_the_gpu_finds_the_modules_of_the_cpu(cupy, kernel):
    pytest.importorskip("graspologic_native")  # `make gpu-check` does not ask for it.
    values = planted_modules(p=300)[0].clip(0)
    actual = gs.modules(values, device="gpu", kernel=kernel)
    assert (actual.run.device, actual.run.kernel) == ("gpu", kernel)
    assert_same(actual.genes, gs.modules(values, device="cpu").genes)


@needs_fused
def test_the_default_is_the_fused_kernel_on_the_gpu(cupy):
    run = CASES[0].run(cupy.asarray).run
    assert (run.device, run.kernel) == ("gpu", "fused")


def test_device_arrays_can_be_screened_on_the_cpu(cupy):
    assert_same(CASES[1].run(cupy.asarray, device="cpu"), CASES[1].run(device="cpu"))


@pytest.mark.parametrize("data", [gaussian, awkward, counts, single_precision])
def test_uscores_of_a_device_array_stay_on_the_device(cupy, data):
    values = data(np.random.default_rng(0))
    scores = gs.uscores(cupy.asarray(values))
    np.testing.assert_allclose(scores.get(), gs.uscores(values), rtol=0, atol=1e-13)


def test_shapes_are_described_within_strata_on_the_device(cupy):
    values, strata = counts(np.random.default_rng(0)), np.arange(SAMPLES) % 3
    actual, expected = (
        adaptive.describe(unit_scores(put(values), 1).vectors, SAMPLES, -12, strata=strata)
        for put in (cupy.asarray, np.asarray)
    )
    np.testing.assert_allclose(actual.kurtosis, expected.kurtosis, rtol=1e-5)
    every = actual.described
    np.testing.assert_allclose(actual.ordered(every), expected.ordered(every), atol=1e-6)


@pytest.mark.skipif(REAL_CUPY is not None, reason="only the fake counts bytes")
def test_a_theory_screen_leaves_a_device_matrix_on_the_device(cupy):
    values = cupy.asarray(np.random.default_rng(0).standard_normal((40, 6_000)))
    before = fake_cupy.meter.bytes_to_host
    gs.auto(values, **THEORY, device="gpu", kernel="blas")
    assert fake_cupy.meter.bytes_to_host - before < values.nbytes / 2


def test_the_callers_device_array_is_left_alone(cupy):
    values = awkward(np.random.default_rng(0))
    on_device = cupy.asarray(values)
    gs.auto(on_device, device="gpu", kernel="blas")
    np.testing.assert_array_equal(on_device.get(), values)


def test_an_infinity_on_the_device_is_named(cupy):
    values = gaussian(np.random.default_rng(0))
    values[5, 17] = np.inf
    with pytest.raises(gs.InputError, match="variable 17, sample 5"):
        gs.auto(cupy.asarray(values), device="gpu", kernel="blas")


@needs_fused
def test_after_a_failed_self_check_blas_answers_and_the_result_says_why(monkeypatch):
    from gpuscreen.engine.kernels.gpu import FusedGpuKernel

    expected = CASES[0].run(device="cpu")
    monkeypatch.setattr(FusedGpuKernel, "margin", property(lambda _: 0.0, lambda *_: None), False)
    with best_cupy():
        actual = CASES[0].run()
    assert (actual.run.device, actual.run.kernel) == ("gpu", "blas")
    assert any("failed its self-check" in note for note in actual.notes)
    assert_same(actual.edges, expected.edges)


@pytest.mark.skipif(REAL_CUPY is not None, reason="only the fake has a limit to set")
def test_a_screen_explains_running_out_of_gpu_memory(cupy, monkeypatch):
    monkeypatch.setattr(fake_cupy.meter, "largest_array", 100)
    with pytest.raises(DeviceError, match="out of memory"):
        CASES[0].run(device="gpu", kernel="blas")


def test_a_matrix_that_the_gpu_cannot_hold_goes_through_in_panels(cupy, small_gpu):
    for case in CASES:
        assert_same(case.run(device="gpu", kernel="blas"), case.run(device="cpu"))
    assert len(small_gpu) > 3 * len(CASES)


@needs_fused
def test_the_fused_kernel_scans_panels_too(cupy, small_gpu):
    case = CASES[4]
    assert_same(case.run(device="gpu", kernel="fused"), case.run(device="cpu"))
    assert len(small_gpu) > 2


def test_sparse_data_is_made_dense_on_the_gpu_a_panel_at_a_time(cupy, small_gpu, monkeypatch):
    monkeypatch.setattr(storage, "DENSE_UP_TO", 0)
    values = gaussian(np.random.default_rng(0)).clip(0.3) - 0.3
    actual = gs.auto(sparse.csr_array(values), device="gpu", kernel="blas")
    assert_same(actual, gs.auto(values, device="cpu"))
    assert actual.n_edges
    assert max(small_gpu) < 100


@pytest.mark.skipif(REAL_CUPY is not None, reason="only the fake has a limit to set")
def test_after_running_out_of_memory_a_screen_tries_smaller_panels(cupy, monkeypatch):
    monkeypatch.setattr(fake_cupy.meter, "largest_array", 3_000)
    assert_same(CASES[0].run(device="gpu", kernel="blas"), CASES[0].run(device="cpu"))


@pytest.mark.skipif(REAL_CUPY is None, reason="needs a GPU's own memory")
def test_a_real_gpu_that_runs_out_of_memory_tries_smaller_panels(cupy, monkeypatch):
    values = np.random.default_rng(0).standard_normal((400, 250_000))
    values[:, :50] += values[:, -50:]
    expected, pool = gs.auto(values, **THEORY), cupy.get_default_memory_pool()
    monkeypatch.setattr(scanner, "COPIES_ON_GPU", 0.5)  # So that it believes that the data fits.
    pool.free_all_blocks()
    pool.set_limit(600 << 20)
    try:
        assert_same(gs.auto(values, **THEORY), expected)
    finally:
        pool.set_limit(0)
    assert expected.n_edges >= 50


@needs_fused
@pytest.mark.parametrize("max_edges", [0, 40])
@pytest.mark.parametrize("screen", ["auto", "cross"])
def test_edges_that_are_only_counted_leave_the_answer_as_it_is(
    cupy, monkeypatch, screen, max_edges
):
    from gpuscreen.engine.kernels import gpu

    n, p = (60, 30_000) if REAL_CUPY else (20, 400)
    random = np.random.default_rng(0)
    values = random.standard_normal((n, p)) + random.standard_normal((n, 1))
    values[:, 5:9] = values[:, :4]  # Ties for the best partner.
    data = [values] if screen == "auto" else [values[:, :150], values[:, 150:]]
    options = THEORY | {"rho": 0.5, "max_edges": max_edges}
    expected, counted = getattr(gs, screen)(*data, device="cpu", **options), []
    monkeypatch.setattr(gpu.FusedGpuKernel, "count_from", 0)
    monkeypatch.setattr(gpu, "FIRST_LAUNCH", 1)
    add_counts = Degrees._add_counts
    monkeypatch.setattr(
        Degrees, "_add_counts", lambda *own: (counted.append(own[2].sum()), add_counts(*own))
    )
    assert_same(getattr(gs, screen)(*data, device="gpu", kernel="fused", **options), expected)
    assert sum(counted) > expected.n_edges / 2


@pytest.mark.parametrize("layout", ["C", "F", "columns", "long", "vector"])
def test_uploads_in_pieces_arrive_whole(cupy, monkeypatch, layout):
    monkeypatch.setattr(transfer, "BUFFER_BYTES", 1_000)
    values = np.random.default_rng(0).random((37, 301))
    views = {"F": values.T, "columns": values[:, 5:60], "long": values[:2], "vector": values[0]}
    values = views.get(layout, values)
    sent = transfer.upload(values, cupy)
    np.testing.assert_array_equal(sent.get(), values)
    np.testing.assert_array_equal(transfer.download(cupy.ascontiguousarray(sent)), values)
