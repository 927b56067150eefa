"""Results saved and loaded, in the present format and in version 1."""

import dataclasses
import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

import gpuscreen as gs
from gpuscreen.io.saved import _class_of
from gpuscreen.io.saved.migration import from_version_1
from gpuscreen.results import Result, Step
from tests import STORED
from tests.io.test_write_results import OPTIONS, R, study

VERSION_1 = sorted(
    [
        *(manifest.parent for manifest in STORED.rglob("saved.json")),
        *filter(zipfile.is_zipfile, filter(lambda path: path.is_file(), STORED.rglob("*"))),
    ]
)


def assert_same(a, b):
    assert type(a) is type(b) or isinstance(a, np.generic)
    if isinstance(a, pd.DataFrame):
        pd.testing.assert_frame_equal(a, b, check_exact=True)
    elif isinstance(a, pd.Series):
        pd.testing.assert_series_equal(a, b, check_exact=True)
    elif dataclasses.is_dataclass(a):
        for field in dataclasses.fields(a):
            assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, list):
        for x, y in zip(a, b, strict=True):
            assert_same(x, y)
    else:
        np.testing.assert_equal(a, b)


def manifest_of(path):
    folder = path if path.is_dir() else zipfile.Path(path)
    return json.loads((folder / "saved.json").read_bytes(), parse_constant=pytest.fail)


def test_screens_come_back_unchanged(tmp_path):
    values = study().values
    for result in (
        gs.auto(study(), **OPTIONS),
        gs.auto(values, **OPTIONS | {"rho": 0.9999}),
        gs.cross(study(), values[:, :3], **OPTIONS),
        gs.persistent([values, study(1).values], subsets=True, **OPTIONS),
        gs.estimate("auto", values, **OPTIONS),
    ):
        back = gs.load(gs.save(result, tmp_path))
        assert_same(result, back)
        assert repr(back) == repr(result)


def test_mixture_results_come_back_unchanged(tmp_path):
    z = np.random.default_rng(0).normal(size=2000) + 6 * (np.arange(2000) < 20)
    z[50] = np.nan
    scores = pd.Series(z, [f"g{k}" for k in range(2000)])
    calls = (gs.mixture.detect, gs.mixture.fit, gs.mixture.screen, gs.mixture.discover)
    for result in (gs.mixture.boundaries(beta=0.7), *(call(scores) for call in calls)):
        assert_same(result, gs.load(gs.save(result, tmp_path)))


@pytest.fixture
def odd():
    """A screen's result that holds what JSON and Parquet lack."""
    table = pd.DataFrame(
        {
            "name": ["1", 1, ("a", 2), None],
            "count": pd.array([1, None, 2, 3], "Int64"),
            "level": pd.Categorical(list("abab")),
            "r": np.float32([np.nan, -np.inf, 0.1, 1]),
        },
        [5, 6, 7, 9],
    )
    result = gs.load(STORED / "saved_v1")
    details = {"$": [np.nan, (1, 2)], 3: {"a": -0.1}, "positions": np.arange(0)}
    run = dataclasses.replace(result.run, steps=[Step("centre", details), Step("scale")])
    return dataclasses.replace(result, dropped=table, inflation=np.inf, run=run)


def test_odd_values_come_back_unchanged(odd, tmp_path):
    assert_same(odd, gs.load(gs.save(odd, tmp_path)))


def test_a_manifest_has_a_tag_and_names_no_module_or_class(odd, tmp_path):
    manifest = manifest_of(gs.save(odd, tmp_path))
    assert (manifest["format_version"], manifest["tag"]) == (2, "correlation.screen")
    for name in ("gpuscreen.", "ScreenResult", "Poisson", "Run", "Step"):
        assert f'"{name}' not in json.dumps(manifest)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 2', '"format_version": 3', "version 3.*Upgrade"),
        ('"correlation.screen"', '"correlation.other"', "does not know"),
        ('"correlation.screen"', '"mixture.other"', "does not know"),
        ('"correlation.screen"', '"matrix"', "damaged"),
        ("data/dropped", "../dropped", "missing or has changed"),
        ("sha256:", "sha256:0", "missing or has changed"),
        ('"poisson"', "", "damaged"),
    ],
)
def test_a_changed_folder_is_refused(odd, tmp_path, old, new, message):
    file = gs.save(odd, tmp_path) / "saved.json"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(gs.InputError, match=message):
        gs.load(tmp_path)


def assert_holds(value, entry):
    """Compare a loaded value with its entry in a version 1 manifest."""
    match entry:
        case {"$": "record", "class": name, "fields": fields}:
            assert type(value).__name__ == name
            for field, item in fields.items():
                assert_holds(getattr(value, field), item)
        case {"$": "columns", "columns": columns}:
            assert list(value.columns) == list(columns)
        case {"$": "table"}:
            assert isinstance(value, pd.DataFrame)
        case {"$": "series"}:
            assert isinstance(value, pd.Series)
        case {"$": "array" | "objects"}:
            assert isinstance(value, np.ndarray)
        case {"$": "float", "value": text}:
            assert repr(value) == text
        case {"$": "tuple", "items": items}:
            assert isinstance(value, tuple)
            assert_holds(list(value), items)
        case dict():
            for key, item in entry.items():
                assert_holds(value[key], item)
        case list():
            for found, item in zip(value, entry, strict=True):
                assert_holds(found, item)
        case _:
            assert value == entry


@pytest.mark.parametrize("path", VERSION_1, ids=lambda path: path.stem[:20])
def test_everything_stored_in_version_1_opens_whole_and_saves_again(path, tmp_path):
    manifest, value = manifest_of(path), gs.load(path)
    assert_holds(value, manifest["result"])
    assert '"class":' not in json.dumps(from_version_1(manifest))
    gs.io.pack(value, tmp_path / "again")
    assert manifest_of(tmp_path / "again")["tag"] == from_version_1(manifest)["tag"]
    assert_same(value, gs.load(tmp_path / "again"))


def test_a_folder_of_version_1_has_the_right_values():
    """It holds gs.auto(study(), **OPTIONS). A new field of a result needs a default to load it."""
    result = gs.load(STORED / "saved_v1")
    assert isinstance(result, gs.ScreenResult)
    assert (result.n, result.p, result.n_edges) == (40, 9, 4)
    edges = result.edges
    np.testing.assert_allclose(edges["r"], R[edges["source_index"], edges["target_index"]])
    assert result.dropped["variable"].tolist() == ["flat"]


@pytest.mark.parametrize(
    ("path", "unwanted"),
    [
        ("packed_v1/matrix.zip", ["numba", "gpuscreen.mixture", "gpuscreen.correlation"]),
        ("saved_mixtures_v1/discover.zip", ["numba", "gpuscreen.correlation"]),
        ("saved_v1", ["numba", "gpuscreen.mixture"]),
    ],
)
def test_loading_imports_only_what_it_needs(path, unwanted):
    code = "import sys, gpuscreen; gpuscreen.load(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, STORED / path], text=True)
    assert not set(unwanted) & set(loaded.split())


def test_the_ranks_of_neighbours_are_packed_with_their_gaps(tmp_path):
    result = gs.auto(np.random.default_rng(0).normal(size=(20, 60)), neighbours=2)
    assert result.edges["source_rank"].hasnans
    gs.io.pack(result, tmp_path / "packed")
    pd.testing.assert_frame_equal(gs.load(tmp_path / "packed").edges, result.edges)


def test_every_class_of_result_can_be_loaded():
    for name in gs.__all__:
        getattr(gs, name)
    classes = [Result]
    for each in classes:
        classes += each.__subclasses__()
    tagged = [each for each in classes if "tag" in vars(each)]
    assert len(tagged) > 10
    assert [_class_of(each.tag) for each in tagged] == tagged
