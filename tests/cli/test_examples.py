"""The examples for pipelines, against a real server, where their programs are installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from tests import ROOT

EXAMPLES = ROOT / "examples"
NAMES = ["NA", "001", "T", "it's"]
NEEDS = {
    "screen.sh": "jq --version && curl --json {} --version",
    "screen.R": "Rscript -e 'library(httr2); library(jsonlite)'",
    "Snakefile": "command -v snakemake",
    "main.nf": "command -v bash",
}
GIVEN = {
    "sample_sheet": "the sheet.tsv",
    "covariates": "age,sex",
    "cross": "mirna.tsv",
    "modules": "True",
    "gene_sets": "sets.gmt",
}
MATRIX = "matrices/lung.tsv.gz"


def skip_unless_installed(script):
    if subprocess.run(["sh", "-c", NEEDS[script]], capture_output=True).returncode:
        pytest.skip(f"what {script} needs is not installed")


@pytest.mark.parametrize(("program", "script"), [("bash", "screen.sh"), ("Rscript", "screen.R")])
def test_an_example_finds_the_planted_genes(server, tmp_path, program, script):
    skip_unless_installed(script)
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


@pytest.fixture
def study(server, tmp_path, monkeypatch):
    """Genes 0 to 39 are a module. Genes 40 to 79 only follow age."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("GPUSCREEN_URL", server.url)
    random, samples = np.random.default_rng(0), [f"s{k}" for k in range(40)]
    pathway, age = random.normal(size=(2, 40))
    values = random.normal(size=(300, 40))
    values[:40] += 3 * pathway
    values[40:80] += 3 * age
    Path(MATRIX).parent.mkdir()
    genes = pd.DataFrame(values, columns=samples).add_prefix("g", axis=0)
    genes.to_csv(MATRIX, sep="\t", index_label="gene")
    mirna = random.normal(size=(100, 40))
    mirna[:2] -= [3 * pathway, 3 * age]
    pd.DataFrame(mirna, columns=samples).add_prefix("m", axis=0).to_csv(GIVEN["cross"], sep="\t")
    sheet = pd.DataFrame({"age": age, "sex": ["f", "m"] * 20, "weight": pathway}, samples)
    sheet.to_csv(GIVEN["sample_sheet"], sep="\t", index_label="sample")
    Path(GIVEN["gene_sets"]).write_text("\t".join(["pathway", "", *genes.index[:40]]) + "\n")


def run_nextflow_steps(url):
    """The shell script of its process, with inputs staged by hand. Nextflow itself does not run."""
    script = (EXAMPLES / "main.nf").read_text().split("'''")[1]
    for command, folder in (("auto", "lung"), ("cross", "lung/cross"), ("modules", "lung/modules")):
        staged = {"a": MATRIX, "sheet": GIVEN["sample_sheet"], "sets": GIVEN["gene_sets"]}
        for name, file in (staged | ({"b": GIVEN["cross"]} if command == "cross" else {})).items():
            (place := Path("results", folder, name)).mkdir(parents=True)
            shutil.copy(file, place)
        given = {"COMMAND": command, "SERVER": url, "ALPHA": "0.05", "COVARIATES": "age,sex"}
        subprocess.run(
            ["bash", "-ue", "-c", script], cwd=place.parent, env=os.environ | given, check=True
        )


@pytest.mark.parametrize("script", ["screen.R", "Snakefile", "main.nf"])
def test_a_pipeline_takes_a_sheet_a_second_matrix_and_gene_sets(server, study, script):
    skip_unless_installed(script)
    words = [f"{name}={value}" for name, value in GIVEN.items()]
    if script == "screen.R":
        subprocess.run(["Rscript", EXAMPLES / script, MATRIX, "results/lung", *words], check=True)
    elif script == "Snakefile":
        command = ["snakemake", "--snakefile", EXAMPLES / script, "--cores", "3", "--config"]
        subprocess.run([*command, f"server={server.url}", *words], check=True)
    else:
        run_nextflow_steps(server.url)

    def table(name):
        return pd.read_csv(f"results/lung/{name}.tsv", sep="\t")

    module = {f"g{k}" for k in range(40)}
    matrix = gs.read(MATRIX, sample_sheet=GIVEN["sample_sheet"])
    expected = gs.auto(matrix, covariates=["age", "sex"])
    assert set(table("discoveries")["variable"]) == module
    np.testing.assert_allclose(table("edges")["r"], expected.edges["r"])
    assert set(table("cross/discoveries")["variable"]) == module | {"m0"}
    assert module <= set(table("modules/genes").query("module == 1")["variable"])
    assert table("modules/modules").loc[0, ["trait", "gene_set"]].tolist() == ["weight", "pathway"]
