"""With --server, a command prints and writes what it does without."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen.cli import main


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(3).normal(size=(150, 16))
    values[1:4] += 6 * values[0]
    matrix = pd.DataFrame(values, [f"g{k}" for k in range(150)], [f"s{k}" for k in range(16)])
    matrix.to_csv("x.csv", index_label="gene")
    pd.DataFrame({"sample": matrix.columns, "arm": ["a", "b"] * 8}).to_csv("s.csv", index=False)
    np.save("z.npy", np.append(values[4:, 0], [6, 7]))

    def run(words, *more):
        status, out, err = main([*words.split(), *more]), *capsys.readouterr()
        return status, re.sub(r"Took \S+ s", "Took a while", out), err

    return run


@pytest.mark.parametrize(
    "words",
    [
        "cross x.csv --variables g0,g1 --calibration theory",
        "persistent x.csv --sample-sheet s.csv --by arm --calibration theory",
        "uscores x.csv --json",
        "theory plan --n 20 --p 500",
        "mixture discover z.npy",
        "mixture detect x.csv --sample-sheet s.csv --groups arm --permutations 49",
        "mixture boundaries --beta 0.7 --json",
        "auto x.csv --covariates age",
        "auto absent.csv",
    ],
)
def test_the_same_is_printed(cli, server, words):
    assert cli(words, "--server", server.url) == cli(words)


def test_the_same_is_written(cli, server):
    assert cli("auto x.csv --rho 0.5 --out here")[0] == 0
    assert cli("auto x.csv --rho 0.5 --out there --server", server.url)[0] == 0
    for table in ("discoveries.tsv", "edges.tsv", "thresholds.tsv"):
        assert Path("there", table).read_text() == Path("here", table).read_text()


def test_inspect_stores_the_file(cli, server):
    words = "inspect x.csv --sample-sheet s.csv"
    shown, _, last = cli(words, "--server", server.url)[1].rpartition("\nStored")
    assert shown == cli(words)[1]
    assert json.loads(cli(words, "--json", "--server", server.url)[1])["id"] in last


def test_doctor_describes_the_service(cli, server):
    status, out, _ = cli("doctor --server", server.url)
    assert status == 0
    assert (
        f"max_body_bytes: {server.http.get('/v1/service').json()['limits']['max_body_bytes']:,}"
        in out
    )


def test_an_empty_url_does_not_mean_this_machine(cli):
    status, _, err = cli("auto x.csv --server", "")
    assert status == 2
    assert "URL must look like" in err


def test_report_here_and_from_a_service(cli, server):
    for page, more in (("here.html", ()), ("new/there.html", ("--server", server.url))):
        assert cli("auto x.csv --calibration theory --report", page, *more)[0] == 0
        assert "g3" in Path(page).read_text()
    assert cli("mixture discover z.npy --report z.html")[0] == 0
    assert "<html" in Path("z.html").read_text()


@pytest.mark.parametrize("page", ["x.csv", "s.csv", "", ".", "x.csv/page.html"])
def test_a_bad_report_is_found_before_any_reading(cli, page):
    before = Path("s.csv").read_bytes()
    status, _, err = cli("cross x.csv absent.csv --report", page)
    assert (status, Path("s.csv").read_bytes()) == (2, before)
    assert "--report" in err


def test_this_machines_limits_stay_here(cli, server, monkeypatch):
    monkeypatch.setenv("GPUSCREEN_MEMORY_LIMIT", "3GB")
    status, out, _ = cli("auto x.csv --calibration theory --estimate --json --server", server.url)
    assert (status, json.loads(out)["scans"]) == (0, 1)
    status, _, err = cli("auto absent.csv --memory-limit 3GB --server", server.url)
    assert status == 2
    assert "memory_limit names" in err


def test_files_whose_names_are_not_utf8_are_sent(server, tmp_path):
    folder, sheet = tmp_path / "counts", tmp_path / os.fsdecode(b"\xe9.tsv")
    folder.mkdir()
    for k, name in enumerate((b"\xe8.tsv", b"\xe9.tsv", b"c.tsv")):
        (folder / os.fsdecode(name)).write_text(f"A\t{k}\nB\t{k * k}\n")
    assert gs.read(folder).samples == ["c", r"\xe8", r"\xe9"]
    sheet.write_text("sample\tage\na\t1\nb\t2\nc\t3\n")
    (file := tmp_path / os.fsdecode(b"caf\xe9.tsv")).write_text("id\ta\tb\tc\nA\t1\t2\t4\n")
    with gs.Client(server.url) as client:
        assert client.read(file, sample_sheet=sheet).name == r"caf\xe9.tsv"
