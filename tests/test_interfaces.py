"""Python, the command line and a real server give the same results."""

import dataclasses
import inspect
import json

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen.cli import main
from gpuscreen.results import plain

FIXED = {"calibration": "theory", "transform": "none"}


@pytest.fixture
def cli(capsys):
    def run(*arguments, **options):
        flags = []
        for name, value in options.items():
            for item in value if isinstance(value, list) else [value]:
                flags += ["--" + name.replace("_", "-"), item]
        assert main([*map(str, [*arguments, *flags]), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def agreed(server, cli):
    """The result of a screen of files, once all three doors have given it."""

    def screen(kind, paths, sheet=None, **options):
        options |= ({} if kind == "differential" else FIXED) | {"max_edges": 10_000}
        matrices = [gs.read(path, sample_sheet=sheet) for path in paths]
        arguments = [matrices] if kind != "cross" and len(paths) > 1 else matrices
        expected = getattr(gs, kind)(*arguments, **options).to_dict()

        names = ["a", "b"] if kind == "cross" else ["file"] * len(paths)
        uploads = [*zip(names, paths, strict=True), *([("sample_sheet", sheet)] if sheet else [])]
        files = [(name, (path.name, path.read_bytes())) for name, path in uploads]
        by_form = server.http.post(f"/v1/screens/{kind}", files=files, data=options).json()
        by_command = cli(kind, *paths, **options, **({"sample_sheet": sheet} if sheet else {}))
        # It comes from BLAS, whose last bits are not the same in every call.
        same = untimed(expected)
        if "inflation" in same:
            same["inflation"] = pytest.approx(same["inflation"], rel=1e-6)
        assert untimed(by_form) == same
        assert untimed(by_command) == same
        return expected

    return screen


def untimed(result):
    """Without the times, or what a job adds."""
    own = {name: v for name, v in result.items() if name not in ("job", "summary", "tables")}
    return own | {"run": result["run"] | {"seconds": None}}


def as_json(matrix):
    info = matrix.sample_info
    return {
        "values": matrix.values.tolist(),
        "variables_in": "columns",
        "variables": list(matrix.variables),
        "samples": list(matrix.samples),
        "sample_info": None if info is None else info.to_dict("list"),
    }


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """Two tables with a correlated group, odd names and a constant gene, and a sample sheet."""
    folder, random = tmp_path_factory.mktemp("study"), np.random.default_rng(1)
    genes = ["NA", "001", "=1+1", "Å<b>", *(f"g{k}" for k in range(196))]
    samples = [f"s{k}" for k in range(40)]
    signal = random.normal(size=40)
    for name in "ab":
        values = random.normal(size=(200, 40))
        values[:8] += 4 * signal
        values[-1] = 0.1
        pd.DataFrame(values, genes, samples).to_csv(folder / f"{name}.tsv.gz", sep="\t")
    pd.DataFrame({"group": ["x", "y"] * 20}, samples).to_csv(folder / "sheet.csv", index_label="id")
    return folder


@pytest.mark.parametrize(
    ("kind", "fields", "options"),
    [
        ("auto", ["data"], {"alpha": 0.01}),
        ("auto", ["data"], {"rho": 0.05}),
        ("cross", ["a", "b"], {"kernel": "blas"}),
        ("persistent", ["treatments"], {}),
        ("persistent", ["data"], {"by": "group"}),
    ],
)
def test_simulated_screens(agreed, server, simulated, kind, fields, options):
    paths = [simulated / "a.tsv.gz", simulated / "b.tsv.gz"][: 1 if fields == ["data"] else 2]
    sheet = simulated / "sheet.csv" if "by" in options else None
    expected = agreed(kind, paths, sheet, **options)
    assert {row["variable"] for row in expected["discoveries"]} >= {"NA", "001", "=1+1", "Å<b>"}

    matrices = [as_json(gs.read(path, sample_sheet=sheet)) for path in paths]
    body = dict(zip(fields, [matrices] if fields == ["treatments"] else matrices, strict=True))
    by_json = server.http.post(f"/v1/screens/{kind}", json=body | options | FIXED).json()
    for name in ("n", "p", "rho", "n_edges", "edges_truncated", "poisson"):
        assert by_json[name] == expected[name]
    for name in ("discoveries", "edges"):
        # Treatments in files are named after them, and the layout in memory moves a last digit.
        tables = (pd.DataFrame(map(list, map(dict.values, r[name]))) for r in (by_json, expected))
        pd.testing.assert_frame_equal(*tables, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("files", [["a.tsv.gz"], ["a.tsv.gz", "b.tsv.gz"]])
def test_differential(agreed, server, simulated, files):
    options = {"top": 20, "permutations": 19} | ({"by": "group"} if len(files) == 1 else {})
    paths, sheet = [simulated / name for name in files], simulated / "sheet.csv"
    expected = agreed("differential", paths, sheet, **options)
    assert len(expected["edges"]) == 20
    with gs.Client(server.url) as client:
        stored = [client.read(path, sample_sheet=sheet) for path in paths]
        assert client.differential(stored, **options).to_dict()["edges"] == expected["edges"]
        assert client.estimate("differential", stored, **options).scans > 19


def test_uscores(server, cli, simulated):
    path = simulated / "a.tsv.gz"
    answer = server.http.post("/v1/uscores", files={"file": (path.name, path.read_bytes())}).json()
    assert answer == cli("uscores", path)
    assert answer["values"] == plain(gs.uscores(gs.read(path)))


@pytest.mark.parametrize("name", gs.theory.__all__)
@pytest.mark.parametrize("study", [{"n": 20}, {"n": [20, 30], "kind": "persistent"}])
def test_theory(server, cli, name, study):
    function, route = getattr(gs.theory, name), name.replace("_", "-")
    known = inspect.signature(function).parameters
    given = study | {"p": 22283, "rho": 0.9, "r": 0.9, "J": 1.5}
    given = {key: value for key, value in given.items() if key in known}
    answer = function(**given)
    expected = dataclasses.asdict(answer) if dataclasses.is_dataclass(answer) else {name: answer}
    assert server.http.get(f"/v1/theory/{route}", params=given).json() == expected
    assert cli("theory", route, **given) == expected


@pytest.mark.parametrize(
    ("kind", "names", "options", "shape"),
    [
        ("auto", ["bladder_u133a"], {}, (57, 22283)),
        ("cross", ["tcga_breast_mrna", "tcga_breast_mirna"], {}, (150, [200, 184])),
        ("persistent", ["all_leukaemia"], {"by": "lineage"}, ([95, 33], 12625)),
    ],
)
def test_real_screens(shared, agreed, kind, names, options, shape):
    folder = shared / "data" / "matrices"
    sheet = folder / f"{names[0]}.samples.tsv" if options else None
    result = agreed(kind, [folder / f"{name}.tsv.gz" for name in names], sheet, **options)
    assert (result["n"], result["p"]) == shape
    assert len(result["edges"]) == min(result["n_edges"], 10_000) > 0
