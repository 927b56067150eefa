"""Choosing a device and a kernel, on machines made up with the fake CuPy."""

import multiprocessing
import os
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from gpuscreen.engine import devices
from gpuscreen.engine.kernels.blas import BlasKernel
from gpuscreen.engine.kernels.cpu import instructions
from gpuscreen.engine.self_check import check_kernel
from gpuscreen.errors import DeviceError
from gpuscreen.matrix import as_matrix
from tests.support import fake_cupy
from tests.support.gpu import installed

GPU_MODULE = "gpuscreen.engine.kernels.gpu"


class Sound(BlasKernel):
    """Stands for the fused kernel, which must not meet host memory on a real GPU."""

    CHECKED_DIMENSIONS = (31,)


class Forgetful(Sound):
    def candidates(self, tile):
        return ((i[1:], j[1:]) for i, j in super().candidates(tile))


class Repetitive(Sound):
    def candidates(self, tile):
        return iter(2 * list(super().candidates(tile)))


class Undiscerning(Sound):
    def candidates(self, tile):
        return super().candidates(tile._replace(threshold=0.0))


class Uncompilable(Sound):
    def candidates(self, tile):
        raise RuntimeError("Failed to find C compiler.")


def failing(message):
    def fail(*_):
        raise RuntimeError(message)

    return fail


@pytest.fixture
def use_kernel(monkeypatch):
    set_up = SimpleNamespace(set_up=lambda driver_cuda: None)
    monkeypatch.setitem(sys.modules, "gpuscreen.engine.kernels.triton_setup", set_up)
    return lambda kernel: monkeypatch.setitem(
        sys.modules, GPU_MODULE, SimpleNamespace(FusedGpuKernel=kernel)
    )


@pytest.fixture
def cupy(use_kernel):
    use_kernel(Sound)
    with installed(fake_cupy.build()) as module:
        yield module


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setattr(devices.shutil, "which", lambda program: None)
    with installed(None):
        yield


def where(placement):
    return placement.device, placement.kernel_name


def test_a_working_gpu_is_taken(cupy):
    chosen = devices.choose()
    assert (*where(chosen), chosen.kernel, chosen.xp) == ("gpu", "fused", Sound, cupy)
    assert (chosen.hardware, chosen.notes) == ("Fake GPU", ())
    assert where(devices.choose("auto", "blas")) == ("gpu", "blas")
    assert devices.survey().advice == []


def test_the_cpu_is_taken_on_request_without_touching_cupy(cupy):
    del cupy.cuda
    assert devices.choose("cpu").notes == ()
    assert where(devices.choose("cpu", "blas")) == ("cpu", "blas")


def test_a_machine_without_a_gpu_takes_the_cpu_in_silence(no_cupy):
    assert (devices.choose().device, devices.choose().notes) == ("cpu", ())
    with pytest.raises(DeviceError, match=r"CuPy, which is not installed.*cuda13.*device='cpu'"):
        devices.choose("gpu")
    survey = devices.survey()
    assert (survey.device, survey.versions["numpy"]) == ("cpu", np.__version__)
    assert "gpuscreen[cuda13]" in survey.advice[0]


def test_a_gpu_without_cupy_is_noted(no_cupy, monkeypatch):
    monkeypatch.setattr(devices.shutil, "which", lambda program: f"/usr/bin/{program}")
    (note,) = devices.choose().notes
    assert "Install gpuscreen[cuda12]" in note


@pytest.mark.parametrize("cause", ["cudaErrorInsufficientDriver", "libnvrtc.so is missing"])
def test_a_failing_cupy_is_noted_with_its_cause(cupy, cause):
    if "Driver" in cause:
        cupy.cuda.runtime.getDevice = failing(cause)
    else:
        cupy.ones = failing(cause)
    chosen = devices.choose()
    assert chosen.device == "cpu"
    assert cause in chosen.notes[0]
    assert devices.survey().advice[0] == chosen.notes[0]
    with pytest.raises(DeviceError, match=cause):
        devices.choose("gpu")


@pytest.mark.parametrize(
    ("machine", "advice"),
    [
        ({"driver": 0}, "No NVIDIA driver was found.*--nv"),
        ({"driver": 12}, r"driver runs CUDA 12.*uninstall cupy-cuda13x.*\[cuda12\]"),
        ({"driver": 11, "cuda": 12}, r"driver runs CUDA 11, .* CUDA 12\. Upgrade the driver"),
        ({}, "the batch job asked for one"),
    ],
)
def test_a_gpu_out_of_reach_is_put_down_to_its_true_cause(machine, advice):
    with installed(fake_cupy.build(**machine)) as cupy:
        cupy.cuda.runtime.getDevice = failing("cudaError")
        assert re.search(advice, devices.survey().advice[0])
        assert devices.count_gpus() == 0


@pytest.mark.parametrize(
    ("capability", "cuda", "too_old"),
    [("60", 13, True), ("70", 13, True), ("75", 13, False), ("70", 12, False)],
)
def test_a_gpu_that_cuda_13_has_dropped_is_told_to_use_cuda_12(capability, cuda, too_old):
    with installed(fake_cupy.build(capability, cuda)) as cupy:
        cupy.ones = failing("nvrtc: error: invalid value for --gpu-architecture")
        advice = devices.survey().advice[0]
    assert bool(re.search(r"CUDA 13 cannot compile.*uninstall.*\[cuda12\]", advice)) == too_old


def test_cupy_is_imported_with_a_cache_that_it_can_write(tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text("import os; os.listdir(os.environ['CUPY_CACHE_DIR'])")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setenv("CUPY_CACHE_DIR", "/dev/null/cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with installed(None):
        del sys.modules["cupy"]
        devices.choose()
        assert sys.modules["cupy"].__file__ == str(tmp_path / "cupy.py")


@pytest.mark.parametrize("kind", ["spmatrix", "sparray"])
def test_a_sparse_matrix_or_array_on_the_gpu_is_taken(kind, monkeypatch):
    values = np.eye(4, 3)
    base = type(kind, (), {"get": lambda self: sparse.csr_array(values)})
    monkeypatch.setitem(sys.modules, "cupyx.scipy.sparse", SimpleNamespace(**{kind: base}))
    np.testing.assert_array_equal(as_matrix(base()).values, values)


def assert_falls_back_to_blas(cause):
    chosen = devices.choose()
    assert (*where(chosen), chosen.kernel) == ("gpu", "blas", BlasKernel)
    assert cause in chosen.notes[0]
    assert devices.choose("gpu", "blas").notes == ()
    with pytest.raises(DeviceError, match=f"{cause}.*kernel='auto'"):
        devices.choose("gpu", "fused")


def test_an_old_gpu_takes_blas():
    with installed(fake_cupy.build(capability="75")):
        assert_falls_back_to_blas("Fake GPU has 7.5")


def test_without_triton_a_gpu_takes_blas(cupy, monkeypatch):
    monkeypatch.delitem(sys.modules, GPU_MODULE)
    monkeypatch.setitem(sys.modules, "triton", None)
    assert_falls_back_to_blas("Triton, which is not installed")


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (Forgetful, "1 pairs missed"),
        (Repetitive, "0 pairs missed and 40 invented"),
        (Undiscerning, "invented"),
        (Uncompilable, "Failed to find C compiler"),
    ],
)
def test_a_kernel_that_fails_its_self_check_is_not_used(cupy, use_kernel, kernel, cause):
    use_kernel(kernel)
    assert_falls_back_to_blas(cause)


def test_fused_on_any_device_takes_the_cpu_if_the_gpu_has_none(cupy, use_kernel, monkeypatch):
    use_kernel(Forgetful)
    monkeypatch.setattr(instructions, "AVAILABLE", SimpleNamespace(name="AVX2"))
    chosen = devices.choose("auto", "fused")
    assert where(chosen) == ("cpu", "fused")
    assert "self-check" in chosen.notes[0]


def test_a_processor_without_a_fused_kernel(no_cupy, monkeypatch):
    monkeypatch.setattr(instructions, "AVAILABLE", None)
    assert (*where(devices.choose()), devices.choose().notes) == ("cpu", "blas", ())
    assert "AVX2" in devices.survey().advice[-1]
    for device in ("auto", "cpu"):
        with pytest.raises(DeviceError, match=r"AVX2.*kernel='auto'"):
            devices.choose(device, "fused")


def test_the_self_check_runs_once_however_many_threads_ask(cupy, use_kernel):
    built, together = [], threading.Barrier(6)

    class Counted(Sound):
        def __init__(self, *arguments):
            built.append(self)
            super().__init__(*arguments)

    def ask(_):
        together.wait()
        return devices.choose()

    use_kernel(Counted)
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(ask, range(6)))) == 1
    assert len(built) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_that_has_lost_the_gpu_takes_the_cpu(cupy):
    assert devices.choose().device == "gpu"
    cupy.cuda.runtime.getDevice = failing("cudaErrorInitializationError")
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=lambda: sys.exit(devices.choose().device != "cpu"))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_the_self_check_accepts_blas_on_the_cpu():
    assert check_kernel(BlasKernel, np, (31, 63, 129)) is None


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8", np.longdouble, "u2", bool])
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, np.fliplr])
def test_put_carries_any_real_array_there_and_back(cupy, dtype, layout):
    values = layout(np.arange(12).reshape(3, 4).astype(dtype))
    there = devices.choose("gpu", "blas").put(values)
    assert isinstance(there, cupy.ndarray)
    assert devices.choose("gpu", "blas").put(there) is there
    np.testing.assert_array_equal(devices.choose("cpu").put(there), values)
    assert devices.choose("cpu").put(values) is values


def test_running_out_of_gpu_memory_is_explained(cupy, monkeypatch):
    chosen = devices.choose()
    monkeypatch.setattr(fake_cupy.meter, "largest_array", 100)
    with pytest.raises(DeviceError, match=r"out of memory.*device='cpu'"), chosen.running():
        chosen.put(np.ones((10, 10)))
    for placement in (chosen, devices.choose("cpu")):
        with pytest.raises(MemoryError), placement.running():
            raise MemoryError


@pytest.mark.parametrize(
    "misuse",
    [
        lambda cupy, x: x + np.ones(3),
        lambda cupy, x: np.ones(3) + x,
        lambda cupy, x: np.asarray(x),
        lambda cupy, x: np.abs(x),
        lambda cupy, x: np.concatenate([x, x]),
        lambda cupy, x: np.ones(3)[x.astype(int)],
        lambda cupy, x: range(x.astype(int).max()),
        lambda cupy, x: cupy.abs(np.ones(3)),
        lambda cupy, x: cupy.abs(x, where=x > 0),
        lambda cupy, x: cupy.take(x, x.astype(int), mode="wrap"),
        lambda cupy, x: x.max(initial=0),
        lambda cupy, x: x.__setitem__(..., np.ones(3)),
        lambda cupy, x: np.ones(3).__setitem__(..., x),
    ],
)
def test_the_fake_refuses_what_only_numpy_allows(cupy, misuse):
    with pytest.raises(TypeError):
        misuse(cupy, cupy.ones(3))
