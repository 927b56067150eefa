"""Compiled kernels outlast a process, and no fault of the cache stops one from running."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core.compiler import CompileResult

from gpuscreen.runtime import caches, compiled
from tests import ROOT

# Like the real kernels, this one has a constant of the file beside it compiled into it.
KERNEL = """
from gpuscreen.runtime.compiled import kernel
from sizes import WIDTH

@kernel()
def widen(x):
    return WIDTH * x

print(widen(1), widen(0.5), "compiled" if widen.stats.cache_misses else "loaded")
"""
ALONE = """
from gpuscreen.runtime.compiled import kernel

@kernel()
def widen(x):
    return 0x12345678 * x
"""
NOT_A_FOLDER = "/dev/null/cache"  # Unlike a read-only folder, it stops root too.


def test_the_notice_is_one_line_on_standard_error(tmp_path):
    impatient = "from gpuscreen.runtime import compiled; compiled.PATIENCE = 0"
    (tmp_path / "alone.py").write_text(f"{impatient}{ALONE}print(widen(0))")
    paths = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, tmp_path / "alone.py"]
    done = subprocess.run(command, env=os.environ | paths, capture_output=True, text=True)
    assert (done.stdout, done.stderr.count("\n")) == ("0\n", 1)
    assert done.stderr.startswith("gpuscreen: Compiling")


def test_kernels_survive_a_restart_another_processor_and_an_upgrade(tmp_path):
    (tmp_path / "widen.py").write_text(KERNEL)

    def start(width, **more):
        (tmp_path / "sizes.py").write_text(f"WIDTH = {width}  # for numba")
        paths = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": str(ROOT)}
        command = [sys.executable, "-B", tmp_path / "widen.py"]
        return subprocess.check_output(command, env=os.environ | paths | more, text=True).strip()

    assert start(8) == "8 4.0 compiled"
    assert start(8, NUMBA_CPU_NAME="generic") == "8 4.0 compiled"
    assert start(4) == "4 2.0 compiled"  # Numba alone would load the kernel that says 8.
    assert start(8) == "8 4.0 loaded"
    # Each has a file of its own, and there is no index for processes to race for.
    assert [path.suffix for path in (tmp_path / "cache").rglob("*.nb?")] == [".nbc"] * 6


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Defines a kernel anew, checks its answer, and tells whether it was compiled or loaded."""
    (tmp_path / "alone.py").write_text(ALONE)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.syspath_prepend(tmp_path)

    def run():
        sys.modules.pop("alone", None)
        widen = __import__("alone").widen
        assert widen(2) == 2 * 0x12345678
        return "compiled" if widen.stats.cache_misses else "loaded"

    return run


@pytest.fixture
def notices(monkeypatch, caplog):
    """What a process that has compiled nothing yet says, given how many seconds it will wait."""

    def after(patience, *steps):
        monkeypatch.setattr(compiled, "PATIENCE", patience)
        monkeypatch.setattr(compiled, "_notice", compiled._Notice())
        caplog.clear()
        for step in steps:
            step()
        return caplog.messages

    return after


def test_a_long_compile_is_announced_once_and_a_later_run_is_silent(run, notices):
    def another():
        compiled.kernel()(lambda x: x + 1)(1)

    (message,) = notices(0, run, another)
    assert "Compiling" in message
    assert "Later runs reuse" in message
    assert notices(0, run) == []


def test_a_short_compile_is_silent(run, notices):
    assert notices(3_600, run) == []


def test_the_notice_says_if_nothing_can_be_kept(run, notices, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", NOT_A_FOLDER)
    monkeypatch.setattr(caches, "private_folders", lambda make: [])
    assert "set NUMBA_CACHE_DIR" in notices(0, run)[0]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(b"\x78\x56\x34\x12", b"\x79\x56\x34\x12"),
    ],
    ids=["emptied", "cut short", "one bit of machine code"],
)
def test_a_damaged_file_is_replaced(run, tmp_path, damage):
    assert run() == "compiled"
    (file,) = (tmp_path / "cache").rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == ["compiled", "loaded"]


def test_an_unwritable_cache_gives_way_to_a_private_one(run, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", NOT_A_FOLDER)
    monkeypatch.setenv("XDG_CACHE_HOME", NOT_A_FOLDER)
    assert [run(), run()] == ["compiled", "loaded"]
    assert compiled.cache_folder() == tmp_path / "home" / f".gpuscreen-{os.geteuid()}"


def test_with_no_room_anywhere_kernels_are_compiled_each_time(run, tmp_path, monkeypatch):
    monkeypatch.setattr(caches, "private_folders", lambda make: [tmp_path / "home"])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (999, limits[1]))  # stands in for a full disk
    try:
        outcomes = [run(), run(), compiled.cache_folder()]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcomes == ["compiled", "compiled", None]
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize("private", ["_rebuild", "_reduce"])
def test_a_numba_whose_private_parts_have_changed_compiles(run, monkeypatch, private):
    monkeypatch.delattr(CompileResult, private)
    assert [run(), run()] == ["compiled", "compiled"]


def test_a_dispatcher_without_a_cache_is_left_alone(monkeypatch):
    monkeypatch.setattr(numba, "njit", lambda **options: lambda function: function)
    assert compiled.kernel()(lambda x: x + 1)(1) == 2


@pytest.mark.parametrize("fault", ["open to others", "a link", "another user's"])
def test_no_code_is_run_from_a_folder_that_others_could_change(run, tmp_path, fault):
    folder = next(caches.private_folders(make=True))
    assert folder.is_relative_to(tmp_path)
    if fault == "open to others":
        folder.chmod(0o777)
    elif fault == "a link":
        folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    elif os.geteuid() == 0:
        os.chown(folder, 54_321, -1)
    else:
        pytest.skip("only root can give a folder away")
    assert folder not in caches.private_folders(make=False)


def test_the_cache_of_a_gpu_library_moves_only_if_it_must(run, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", "")
    caches.ensure_writable("TRITON_CACHE_DIR", "~/.triton/cache")
    assert os.environ["TRITON_CACHE_DIR"] == ""
    caches.ensure_writable("TRITON_CACHE_DIR", NOT_A_FOLDER)
    assert Path(os.environ["TRITON_CACHE_DIR"]).parent == next(caches.private_folders(make=False))
