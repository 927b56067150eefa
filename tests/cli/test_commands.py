import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen.cli import COMMANDS, analyses, main
from gpuscreen.cli.flags import add_options, options_given
from gpuscreen.cli.terminal import Parser
from gpuscreen.declare import About
from tests import ROOT

TABLE = "id\ts1\ts2\ts3\ts4\ts5\nA\t1\t2\t3\t4\t5\nB\t2\t1\t4\t3\t5\nC\t5\t4\t3\t2\t1\n"
CUT = ("--rho", "0.7", "--calibration", "theory", "--transform", "none")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("abc.tsv").write_text(TABLE)

    def run(*arguments):
        return main(arguments), *capsys.readouterr()

    return run


def python(*arguments, **keywords):
    keywords = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | keywords
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, text=True, **keywords)


def test_summary_shows_the_top_discoveries(cli):
    status, out, _ = cli("auto", *CUT, "abc.tsv")
    result = gs.auto(gs.read("abc.tsv"), rho=0.7, calibration="theory", transform="none")
    assert status == 0
    assert out.splitlines()[:2] == result.summary().splitlines()[:2]
    assert [line.split()[0] for line in out.splitlines()[-4:]] == ["variable", "A", "C", "B"]


def test_json_and_tables_hold_the_correlations(cli):
    status, out, err = cli("auto", "abc.tsv", *CUT, "--json", "--out", "new/run", "--format", "csv")
    assert status == 0
    assert "edges.csv" in err
    for edges in (pd.DataFrame(json.loads(out)["edges"]), pd.read_csv("new/run/edges.csv")):
        found = dict(zip(edges.source + edges.target, edges.r, strict=True))
        assert found == pytest.approx({"AB": 0.8, "AC": -1, "BC": -0.8})


def test_names_cannot_command_the_terminal(cli):
    hostile = "\x1b[2J\x9b\u202e"
    Path("x.tsv").write_text(TABLE.replace("B", f"B{hostile}x") + f"K{hostile}x\t1\t1\t1\t1\t1\n")
    for arguments in (["x.tsv"], ["x.tsv", "--json"], [f"{hostile}\n.tsv"]):
        _, out, err = cli("auto", *arguments, *CUT)
        assert "[2J" in out + err
        assert (out + err).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nonsense", "invalid choice"),
        ("auto", "FILE"),
        ("auto absent.tsv", "no such file"),
        ("auto abc.tsv --alph 0.1", "--alph"),
        ("auto abc.tsv --alpha 5", "alpha must be a number above 0 and below 1"),
        ("auto abc.tsv --alpha nan", "alpha must be"),
        ("auto abc.tsv --alpha 0,05", "'0,05'"),
        ("auto abc.tsv --alpha 0.1 --alpha 0.2", "Give it once"),
        ("auto abc.tsv --alpha 0.1 --rho 0.5", "rho"),
        ("auto abc.tsv --variables-in diagonal", "'rows', 'columns'"),
        ("auto abc.tsv --format csv", "--out"),
        ("cross abc.tsv", "b"),
        ("persistent abc.tsv", "by"),
        ("theory", "FIGURE"),
        ("theory threshold --n 20", "--p"),
        ("theory threshold --n 2 --p 100", "at least 3"),
        ("theory threshold --n 20 --p 22,283 --kind cross", "'22,283'"),
    ],
)
def test_bad_arguments_exit_2_with_one_line(cli, arguments, message):
    status, out, err = cli(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize(
    "text",
    [
        "",
        TABLE + "D\t1\t2\n",
        TABLE.replace("\t3\t2", "\tx\t2"),
        TABLE.replace("\t3\t2", "\tinf\t2"),
    ],
)
def test_bad_files_exit_2_and_are_named(cli, text):
    Path("bad.tsv").write_text(text)
    status, out, err = cli("auto", "bad.tsv")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "bad.tsv" in err


@pytest.mark.parametrize("folder", ["abc.tsv", "abc.tsv/below", "", "."])
def test_a_bad_out_is_found_before_any_reading(cli, monkeypatch, folder):
    Path("edges.tsv").write_text(TABLE)
    monkeypatch.setattr(analyses, "load_matrix", lambda *_: pytest.fail("read the matrix"))
    status, _, err = cli("auto", "edges.tsv", "--out", folder)
    assert status == 2
    assert "--out" in err
    assert Path("edges.tsv").read_text() == TABLE


def test_ctrl_c_is_quiet(cli, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(analyses, "load_matrix", interrupted)
    assert cli("auto", "abc.tsv", "--out", "run") == (130, "", "")
    assert not Path("run").exists()


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = python("-m", "gpuscreen", "theory", "plan", "--n", "20", "--p", "9", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_help_and_theory_load_nothing_heavy():
    done = python(
        "-c",
        "import sys; from gpuscreen.cli import main\n"
        "main(['--help']); main('theory plan --n 20 --p 500 --json'.split())\n"
        "print({'numba', 'pandas', 'fastapi', 'pydantic'} & sys.modules.keys())",
    )
    assert done.stdout.splitlines()[-1] == "set()"


@pytest.mark.parametrize(
    "command", [*COMMANDS, *(f"theory {name.replace('_', '-')}" for name in gs.theory.__all__)]
)
def test_every_command_has_help(cli, command):
    status, out, _ = cli(*command.split(), "--help")
    assert status == 0
    assert out.startswith(f"usage: gpuscreen {command}")


def test_theory_prints_the_figure_in_full(cli):
    _, out, _ = cli("theory", "threshold", "--n", "10", "50", "--p", "5e2", "--kind", "persistent")
    assert list(map(float, out.split())) == gs.theory.threshold(
        n=[10, 50], p=500, kind="persistent"
    )


@pytest.mark.parametrize("format", ["tsv", "npy"])
def test_uscores_multiply_to_the_correlations(cli, format):
    assert cli("uscores", "abc.tsv", "--out", "u", "--format", format)[0] == 0
    scores = gs.read(f"u/uscores.{format}").values
    assert scores.shape == (4, 3)
    np.testing.assert_allclose((scores.T @ scores)[0], [1, 0.8, -1])


def test_doctor_names_the_kernel_that_screens_use(cli):
    report = json.loads(cli("doctor", "--json")[1])
    run = json.loads(cli("auto", "abc.tsv", "--json")[1])["run"]
    assert report["device"] == run["device"]
    assert report["kernel"] in cli("doctor")[1]


def test_demo_recovers_what_was_planted(cli):
    status, out, _ = cli("demo", "--out", "study")
    assert status == 0
    assert out.startswith("Simulated data: 22,283")
    counts = [line.split()[-5:] for line in out.splitlines() if line.startswith("of ")]
    planted = [[30, 30, 30, 30, 30], [20, 20, 0, 0, 0], [0, 0, 0, 15, 0], [0, 0, 0, 0, 0]]
    np.testing.assert_allclose(np.array(counts, int), planted, atol=2)
    written = gs.read("study/demo.tsv", sample_sheet="study/demo_samples.tsv")
    assert (written.n, written.p, written.sample_info["treatment"].nunique()) == (87, 22_283, 4)


@dataclass
class Future:
    names: Annotated[str | Sequence[str] | None, About("The 5% of them.")] = None
    weights: Annotated[float | Sequence[float] | None, About("Weights.")] = None
    way: Annotated[Literal["none", "log"] | Sequence[Literal["none", "log"]], About("How.")] = "log"
    exact: Annotated[bool, About("Exactly.")] = True
    most_kept: Annotated[int | None, About("A limit.", at_least=0)] = 5


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ([], {}),
        (["--names", '007, none,"a,b"', "--names", "c"], {"names": ["007", "none", "a,b", "c"]}),
        (["--weights", "1", "--weights", "-0.5"], {"weights": [1, -0.5]}),
        (["--way", "none", "--no-exact"], {"way": "none", "exact": False}),
        (["--most-kept", "None"], {"most_kept": None}),
        (["--most-kept", "1e6"], {"most_kept": 1_000_000}),
    ],
)
def test_any_declared_option_becomes_a_flag(arguments, options):
    parser = Parser()
    add_options(parser, Future, "options")
    assert options_given(parser.parse_args(arguments), Future) == options
    assert "The 5% of them." in parser.format_help()


def test_estimate_runs_no_screen_and_writes_nothing(cli):
    status, out, _ = cli("auto", *CUT, "abc.tsv", "--estimate", "--json", "--out", "results")
    assert (status, json.loads(out)["scans"]) == (0, 1)
    assert not Path("results").exists()


def test_the_environment_gives_defaults_that_flags_override(cli, monkeypatch):
    def used(*flags):
        options = json.loads(cli("auto", *CUT, "abc.tsv", "--json", *flags)[1])["run"]["options"]
        return options["memory_limit"], options["cluster"]

    monkeypatch.setenv("GPUSCREEN_MEMORY_LIMIT", "3GB")
    assert used() == ("3GB", None)
    monkeypatch.setenv("GPUSCREEN_CLUSTER", "not an address")
    assert used("--memory-limit", "2GB", "--cluster", "") == ("2GB", None)


def test_a_file_name_that_is_not_utf8_is_escaped(cli):
    name = os.fsdecode(b"caf\xe9.tsv")
    Path(name).write_text(TABLE)
    written = ["--out", "out", "--format", "parquet", "--report", "report.html"]
    status, out, _ = cli("persistent", name, "abc.tsv", *CUT, *written, "--json")
    assert (status, json.loads(out)["treatments"]) == (0, [r"caf\xe9", "abc"])


def test_a_long_name_in_a_message_keeps_both_ends(cli):
    _, _, err = cli("cross", "abc.tsv", "--variables", f"first{'x' * 500}last")
    assert ("'firstx" in err, "xlast'" in err, len(err) < 300) == (True, True, True)
