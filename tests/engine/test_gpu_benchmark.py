"""The GPU table runs from end to end, shrunk, so that a card is not its first trial."""

from functools import cache

from benchmarks import baseline, gpu, timing, workloads
from benchmarks.timing import best
from tests.support.gpu import best_cupy, needs_fused


@needs_fused
def test_the_gpu_table_has_a_row_for_each_workload(monkeypatch, capsys):
    monkeypatch.setenv("CUPY_TF32", "0")
    monkeypatch.setattr(timing, "SETTLE_SECONDS", 0)
    for module in (gpu, timing):  # Time each call once.
        monkeypatch.setattr(module, "best", lambda call, seconds=0: best(call, 0))
    monkeypatch.setattr(workloads, "PLANTED_PAIRS", 10)
    monkeypatch.setattr(gpu, "SPARSE", {(32, 50): (30, 80)})
    monkeypatch.setattr(gpu, "DENSE", (40, 50))
    monkeypatch.setattr(gpu, "SMALL", [(workloads.gaussian, 20, 50)])
    monkeypatch.setattr(gpu, "BY_KERNEL", [(32, 50, True), (40, 50, False)])
    monkeypatch.setattr(gpu, "race", lambda screen, *job: timing.race(cache(screen), *job))
    monkeypatch.setattr(baseline, "GPU_TILES", [128])
    with best_cupy():
        gpu.tables([])
    printed = capsys.readouterr().out
    cells = "| 30x, 80x |", "| 2x, 4x |", "| 1x, 1x |", "| 0 differ |"
    assert [*map(printed.count, cells)] == [1, 7, 1, 2]
