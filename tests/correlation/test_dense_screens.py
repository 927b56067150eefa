"""Screens of a dense graph list few of its edges, and give the answer of those that list all."""

import numpy as np
import pytest

import gpuscreen as gs
from gpuscreen.correlation import edges
from gpuscreen.correlation.pairs import strongest
from gpuscreen.engine.kernels import base
from gpuscreen.engine.kernels.cpu import wide
from tests.support import fake_cupy
from tests.support.gpu import REAL_CUPY, best_cupy, needs_fused
from tests.support.scans import needs_fused as needs_fused_cpu
from tests.support.screen_cases import THEORY, assert_same

SAMPLES = 30
BYTES_OF_A_PAIR = 16
ON_A_CARD = 6_000

SCREENS = {
    "sign": ("auto", {"sign": "negative"}),
    "fdr above an r": ("auto", {"fdr": 0.01, "min_abs_r": 0.7, "sign": "positive"}),
    "hubs": ("auto", {"hub_degree": 3}),
    "hubs under fdr": ("auto", {"hub_degree": 2, "fdr": 0.01}),
    "persistent under fdr": ("persistent", {"fdr": 0.05, "sign": "positive"}),
}


def dense(variables, seed=0):
    """Two factors, with the same loadings for any seed. A tenth of the variables have none."""
    fixed, random = np.random.default_rng(99), np.random.default_rng(seed)
    loadings = fixed.standard_normal((2, variables)) * [[10], [3]]
    loadings[:, ::10] = 0
    values = random.standard_normal((SAMPLES, 2)) @ loadings
    values += random.standard_normal(values.shape)
    values[:, 5:9] = values[:, 1:5]  # Ties.
    return values


def run(name, variables, **options):
    screen, own = SCREENS[name]
    data = dense(variables) if screen == "auto" else [dense(variables), dense(variables, 1)[:26]]
    return getattr(gs, screen)(data, **own, **options)


@pytest.fixture(autouse=True)
def few_ranked(monkeypatch):
    monkeypatch.setattr(edges, "FEWEST_RANKED", 100)


@pytest.fixture
def listed(monkeypatch):
    """The sizes of the batches that kernels list."""
    sizes, confirm = [], base.confirm
    monkeypatch.setattr(base, "confirm", lambda *own: (sizes.append(len(own[2])), confirm(*own))[1])
    return sizes


@needs_fused_cpu
@pytest.mark.parametrize("name", ["sign", "fdr above an r", "hubs", "hubs under fdr"])
def test_the_cpu_lists_few_edges(name, listed, monkeypatch):
    monkeypatch.setattr(wide, "FIRST_ROWS", 21)
    options = {"max_edges": 40, "device": "cpu"}
    actual, pairs = run(name, 2_000, **options), sum(listed)
    assert_same(actual, run(name, 2_000, kernel="blas", **options))
    assert pairs < actual.n_edges / 3


@pytest.mark.parametrize("name", ["fdr above an r", "hubs", "persistent under fdr"])
@pytest.mark.parametrize("unlucky", [False, True])
def test_a_sampled_floor_changes_no_result(name, unlucky, monkeypatch):
    floors, sampled = [], strongest.floor_of_edges

    def screen(floor_of_edges):
        monkeypatch.setattr(strongest, "floor_of_edges", floor_of_edges)
        return run(name, 400, max_edges=2_000, device="cpu", **THEORY)

    def floor(*arguments):
        floors.append(0.9999 if unlucky else sampled(*arguments))
        return floors[-1]

    actual = screen(floor)
    assert_same(actual, screen(lambda *_: 0.0))
    assert (0.9 < floors[0] < actual.edges["r"].abs().min()) != unlucky


@pytest.fixture(scope="module")
def cupy():
    with best_cupy() as module:
        gs.auto(dense(20), device="gpu", kernel="fused")  # The self-check is not to be metered.
        yield module


@pytest.fixture
def metered(cupy, monkeypatch):
    """Runs a screen on the GPU, and gives its result, the bytes fetched and the waits."""
    from gpuscreen.engine.kernels import gpu

    monkeypatch.setattr(gpu.FusedGpuKernel, "count_from", 0)
    monkeypatch.setattr(gpu, "FIRST_LAUNCH", 1)

    def measure(screen, *arguments, **options):
        meter = fake_cupy.meter
        meter.bytes_to_host = meter.waits = 0
        result = screen(*arguments, **options, device="gpu", kernel="fused")
        return result, meter.bytes_to_host, meter.waits

    return measure


@needs_fused
@pytest.mark.parametrize(
    ("name", "variables", "pairs_a_variable", "most_waits"),
    [
        ("sign", 640, 15, 50),
        ("fdr above an r", 640, 25, 70),
        ("hubs under fdr", 1_280, 128, 80),  # A first line of cells is listed whole.
        ("persistent under fdr", 512, 40, 170),
    ],
)
def test_the_gpu_sends_few_edges(name, variables, pairs_a_variable, most_waits, metered):
    variables, options = ON_A_CARD if REAL_CUPY else variables, THEORY | {"max_edges": 40}
    actual, fetched, waits = metered(run, name, variables, **options)
    assert_same(actual, run(name, variables, device="cpu", kernel="blas", **options))
    assert fetched / BYTES_OF_A_PAIR < min(pairs_a_variable * variables, actual.n_edges / 2)
    assert waits < most_waits


@needs_fused
@pytest.mark.parametrize("sign", ["both", "positive"])
def test_the_gpu_sends_few_candidates_for_neighbours(sign, metered, listed):
    values, k = dense(ON_A_CARD if REAL_CUPY else 512), 5
    actual, fetched, waits = metered(gs.auto, values, neighbours=k, sign=sign, **THEORY)
    sent = sum(listed)
    assert_same(actual, gs.auto(values, neighbours=k, sign=sign, **THEORY, device="cpu"))
    assert sent < 2 * k * values.shape[1]
    assert fetched < BYTES_OF_A_PAIR * sent + 2 * values.nbytes  # Here the sample is all of them.
    assert waits < 25


@needs_fused
def test_the_gpu_counts_persistent_pairs_by_the_classes_of_each_treatment(metered):
    treatments = [dense(ON_A_CARD if REAL_CUPY else 128, seed) for seed in range(2)]
    for k, values in enumerate(treatments):
        values[:, k::3] = np.exp(values[:, k::3] / 8)
    actual = metered(gs.persistent, treatments, max_edges=5)[0]
    assert_same(actual, gs.persistent(treatments, max_edges=5, device="cpu"))
    assert len(actual.thresholds) > 3
    assert actual.n_edges > 100
