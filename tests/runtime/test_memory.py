"""A screen gives the same answer within any memory that it accepts, and refuses the rest early."""

import gc
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest

import gpuscreen as gs
from gpuscreen.correlation.nulls.adaptive import sampling
from gpuscreen.runtime import memory, storage
from tests.support.screen_cases import CASES, THEORY, assert_same


@pytest.fixture
def scratch_files(monkeypatch):
    """Once called, puts every array that may be in a scratch file there, and lists their sizes."""
    sizes, make = [], memory._scratch

    def begin():
        monkeypatch.setattr(memory, "SMALL_BYTES", 1_000)
        monkeypatch.setattr(memory, "ARRAYS_SHARE", 0)
        monkeypatch.setattr(memory, "MAPPED_SHARE", -1)  # Their pages are let go at every chance.
        monkeypatch.setattr(
            memory, "_scratch", lambda *args: (sizes.append(args[0]), make(*args))[1]
        )
        return sizes

    return begin


@pytest.mark.parametrize("case", CASES, ids=str)
def test_scratch_files_give_the_answer_of_memory(case, scratch_files, monkeypatch):
    monkeypatch.setattr(storage, "CPU_BLOCK_VALUES", 500)
    expected = case.run(device="cpu")
    sizes = scratch_files()
    assert_same(case.run(device="cpu"), expected)
    assert sizes


@pytest.mark.parametrize("options", [{}, {"fdr": 0.1}, {"top": 5}, {"hub_degree": 2}], ids=str)
def test_scratch_files_go_with_the_screen_without_a_garbage_collection(options, scratch_files):
    values, sizes = np.random.default_rng(0).standard_normal((24, 60)), scratch_files()
    gs.auto(values, device="cpu", **options)  # Compiling leaves garbage of its own.
    gc.collect()
    before = len(memory._mappings)
    gc.disable()
    try:
        gs.auto(values, device="cpu", **options)
        assert sizes
        assert len(memory._mappings) <= before
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("given", "size"),
    [("8GB", 8e9), ("512 MiB", 2**29), ("1.5g", 1.5e9), (" 64mb ", 64e6), (2e9, 2e9), (1e17, 1e17)],
)
def test_sizes_as_people_write_them(given, size):
    assert memory.parse_size(given) == size


@pytest.mark.parametrize("given", ["lots", "", "8", "-1GB", "1,5GB", float("nan"), True])
def test_a_size_that_is_none_is_refused(given):
    with pytest.raises(gs.InputError, match=r"memory_limit .* such as '8GB'"):
        gs.auto(np.eye(5), memory_limit=given)


def test_too_little_memory_is_refused_with_the_figures_before_any_work():
    values, calls = np.broadcast_to(1.0, (20, 5_000_000)), []
    with pytest.raises(gs.InputError, match=r"at least 1\.8 GB .* memory_limit is 500 MB"):
        gs.auto(values, memory_limit="500MB", threads=2, progress=lambda *args: calls.append(args))
    assert not calls


def test_too_little_disk_is_refused_with_the_figures(monkeypatch):
    monkeypatch.setattr(memory.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(gs.InputError, match=r"needs \d+\.\d GB of scratch space, where 1\.0 GB"):
        gs.auto(np.broadcast_to(1.0, (2_000, 500_000)), memory_limit="1GB")


def test_edges_that_would_not_fit_stop_the_screen_with_the_remedy():
    values = np.random.default_rng(0).standard_normal((10, 2_000))
    with pytest.raises(gs.InputError, match=r"would not fit in 100 MB .* edges_to"):
        gs.auto(values, rho=0.01, max_edges=None, memory_limit=1e8, threads=2, **THEORY)


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [
        (
            "0::/job/step",
            "job",
            {"memory.max": "900", "memory.stat": "anon 300\nfile 500\nshmem 0"},
        ),
        ("0::/hidden/from/the/container", "", {"memory.max": "600\n", "memory.stat": "anon 0"}),
        (
            "4:memory:/job\n1:cpu:/",
            "memory/job",
            {"memory.limit_in_bytes": "700", "memory.stat": "total_rss 100\ntotal_cache 9"},
        ),
    ],
)
def test_a_containers_cap_counts_and_its_cached_files_do_not(
    tmp_path, monkeypatch, membership, folder, files
):
    (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (tmp_path / folder / name).write_text(text)
    (tmp_path / "membership").write_text(membership)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    assert memory.free_bytes() == 600


@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory of a process")
def test_a_file_four_times_an_enforced_cap_gives_the_answer_of_memory(tmp_path):
    random, file = np.random.default_rng(0), tmp_path / "large.npy"
    values = random.standard_normal((500, 160_000), np.float32)  # 640 MB as float64
    values[:, 20:40] += values[:, :20]
    np.save(file, values)
    script = f"""
        import resource, numpy as np, psutil, gpuscreen as gs
        options = dict(variables=list(range(20)), device="cpu", threads=2)
        gs.cross(np.random.default_rng(0).normal(size=(500, 9_000)), **options), gs.read
        cap = psutil.Process().memory_info().data + 160_000_000
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        gs.save(gs.cross(gs.read({str(file)!r}), **options), {str(tmp_path / "result")!r})
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True)
    actual = gs.load(tmp_path / "result")
    expected = gs.cross(values, variables=list(range(20)), device="cpu")
    assert actual.n_edges >= 20
    np.testing.assert_array_equal(actual.edges.to_numpy(), expected.edges.to_numpy())


def test_a_table_of_some_shapes_gives_about_the_thresholds_of_them_all(monkeypatch):
    values = np.random.default_rng(0).lognormal(0, 0.7, (600, 3_000))
    cut = gs.auto(values).thresholds
    monkeypatch.setattr(sampling, "TABLE_VALUES", values.size)
    whole = gs.auto(values).thresholds
    differences = cut["rho"] - whole["rho"]
    assert 0 < differences.abs().max() < 0.04
    assert np.average(differences, weights=whole["pairs"]) > -0.002


@pytest.mark.parametrize("kernel", ["auto", "blas"])
def test_products_of_a_million_samples_agree_with_extended_precision(kernel):
    values = np.random.default_rng(0).integers(0, 2, (1_000_000, 4)) + 1e6
    values[:, 1] = values[:, 0]
    values[:500_000, 2] = values[:500_000, 0]
    centred = (values - values.mean(axis=0, dtype=np.longdouble)).T.copy()
    centred /= np.sqrt((centred**2).sum(axis=1, keepdims=True))
    edges = gs.auto(values, rho=0, kernel=kernel, **THEORY).edges
    exact = (centred[edges["source"]] * centred[edges["target"]]).sum(axis=1)
    assert len(edges) == 6
    np.testing.assert_allclose(edges["r"], exact.astype(float), rtol=0, atol=2e-12)


def test_reading_and_screening_at_the_command_line_share_one_limit(tmp_path, monkeypatch):
    from gpuscreen.cli import main

    budgets, allocate = set(), memory.Budget.allocate
    monkeypatch.setattr(memory, "SMALL_BYTES", 1_000)
    monkeypatch.setattr(
        memory.Budget,
        "allocate",
        lambda budget, *how: (budgets.add(budget), allocate(budget, *how))[1],
    )
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(20, 100)))
    main(["auto", str(tmp_path / "x.npy"), "--memory-limit", "200MB", "--threads", "2"])
    assert [budget.given for budget in budgets] == [200_000_000]
