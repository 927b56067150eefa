"""The command inspect."""

import json

import numpy as np

from gpuscreen.cli import main


def test_inspect(tmp_path, capsys):
    file = tmp_path / "t.csv"
    file.write_text(
        'gene,Length,s1,s2\ngroup,,x,y\n"\x1b[2J",9,1.5,\nB,8,2,3\n__no_feature,1,1,1\n'
    )
    assert main(["inspect", str(file)]) == 0
    shown = capsys.readouterr().out
    for part in (
        "commas",
        "variables in rows",
        "1 missing",
        "'Length'",
        "'__no_feature'",
        "'x' (1)",
    ):
        assert part in shown
    assert "\x1b" not in shown
    assert main(["inspect", str(file), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["n"], facts["p"], facts["looks_like_counts"]) == (2, 2, False)
    assert facts["corner"]["values"] == [[1.5, None], [2, 3]]


def test_counts_are_recognised(tmp_path, capsys):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).poisson(30, (4, 2000)))
    assert main(["inspect", str(tmp_path / "x.npy"), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["looks_like_counts"], facts["variables_in"]) == (True, "columns")
