"""The GPU table runs from end to end, shrunk, so that a card is not its first trial."""

from functools import partial

from benchmarks import baseline, gpu, timing, workloads
from benchmarks.timing import best
from tests.support.gpu import best_cupy, needs_fused


@needs_fused
def test_the_gpu_table_has_a_row_for_each_workload(monkeypatch, capsys):
    monkeypatch.setenv("CUPY_TF32", "0")
    monkeypatch.setattr(timing, "SETTLE_SECONDS", 0)
    for module in (gpu, timing):  # Time each call once.
        monkeypatch.setattr(module, "best", lambda call, seconds=0: best(call, 0))
    monkeypatch.setattr(gpu, "WORKLOADS", [(32, 250, True, "10x"), (40, 200, False, "2x")])
    monkeypatch.setattr(baseline, "GPU_TILES", [128])
    monkeypatch.setattr(
        gpu, "JOBS", [("dense", partial(workloads.factors, 30, 200), gpu.THEORY, 1)]
    )
    with best_cupy():
        gpu.tables([])
    printed = capsys.readouterr().out
    assert (printed.count("| 0 differ |"), printed.count("| dense |")) == (2, 1)
