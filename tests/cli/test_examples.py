"""The examples for pipelines, against a real server, where their programs are installed."""

import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from tests import ROOT

EXAMPLES = ROOT / "examples"
NAMES = ["NA", "001", "T", "it's"]


@pytest.mark.parametrize(
    ("program", "script", "check"),
    [
        ("bash", "screen.sh", ["sh", "-c", "jq --version && curl --json {} --version"]),
        ("Rscript", "screen.R", ["Rscript", "-e", "library(httr2); library(jsonlite)"]),
    ],
)
def test_an_example_finds_the_planted_genes(server, tmp_path, program, script, check):
    if not shutil.which(program) or subprocess.run(check, capture_output=True).returncode:
        pytest.skip(f"what {script} needs is not installed")
    values = np.random.default_rng(0).normal(size=(100, 20))
    values[1:4] += 9 * values[0]
    genes = NAMES + [f"g{k}" for k in range(96)]
    file = tmp_path / "lung [2] $x's.tsv.gz"
    pd.DataFrame(values, genes).add_prefix("s").to_csv(file, sep="\t", index_label="gene")

    def run(matrix):
        return subprocess.run(
            [program, EXAMPLES / script, matrix, tmp_path / "out"],
            env=os.environ | {"GPUSCREEN_URL": server.url, "GPUSCREEN_API_KEY": "any"},
            capture_output=True,
            text=True,
            timeout=300,
        )

    finished = run(file)
    assert finished.returncode == 0, finished.stderr
    found = pd.read_csv(tmp_path / "out/discoveries.tsv", sep="\t", dtype=str, na_filter=False)
    assert sorted(found["variable"]) == sorted(NAMES)

    (tmp_path / "junk").write_text("junk\n")
    failed = run(tmp_path / "junk")
    assert failed.returncode == 1
    assert "junk has no rows" in failed.stderr
