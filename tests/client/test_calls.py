"""`gs.Client` gives the library's own results, against a real server."""

import dataclasses
import doctest
import inspect
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.io import mmwrite

import gpuscreen as gs
from gpuscreen import calls
from gpuscreen.client import Client, ServiceError
from tests import ROOT

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(24, 120))
X[:, 1:4] += 5 * X[:, :1]
X[:, 9] = 1
NAMED = pd.DataFrame(X, [f"s{k}" for k in range(24)], [f"g{k}" for k in range(118)] + ["NA", 7])
GROUPS = pd.Series(["a", "b"] * 12, NAMED.index)
Z = np.append(RANDOM.normal(size=400), [6, -7, 8, np.nan])
THEORY = {"calibration": "theory"}


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


def assert_same(remote, local, place="result"):
    """Equal in every value and type, apart from how long it took."""
    assert type(remote) is type(local) or isinstance(local, np.generic), place
    if dataclasses.is_dataclass(local):
        for name in (field.name for field in dataclasses.fields(local) if field.name != "seconds"):
            assert_same(getattr(remote, name), getattr(local, name), f"{place}.{name}")
    elif isinstance(local, pd.DataFrame):
        pd.testing.assert_frame_equal(remote, local, check_exact=True, obj=place)
    else:
        np.testing.assert_equal(remote, local, err_msg=place)


@pytest.mark.parametrize(
    ("call", "data", "options"),
    [
        ("auto", [X], {}),
        ("auto", [NAMED], {"rho": 0.3, "curve": True, "components": True, "max_edges": 20_000}),
        ("auto", [sparse.csr_array(X.astype("f4"))], {"top": np.int64(5), "threads": None}),
        ("auto", [NAMED], {"covariates": GROUPS[::-1], "sample_weights": np.arange(1.0, 25)}),
        ("auto", [X[:3]], THEORY),
        ("cross", [NAMED.iloc[:, :2], NAMED.iloc[::-1, 2:]], THEORY),
        ("cross", [X], {"variables": [0, 1], **THEORY}),
        ("persistent", [[X[:12], X[12:]]], THEORY),
        ("persistent", [{"x": X, 2: X}], {"subsets": True, **THEORY}),
        ("persistent", [NAMED], {"by": GROUPS.astype("category"), **THEORY}),
    ],
)
def test_screens(client, call, data, options):
    assert_same(getattr(client, call)(*data, **options), getattr(gs, call)(*data, **options))


@pytest.mark.parametrize(
    ("call", "data", "options"),
    [
        ("detect", [Z.tolist()], {"test": "max"}),
        ("fit", [Z[:, None]], {}),
        ("discover", [{f"case {k}": z for k, z in enumerate(Z)}], {"fdr": 0.1}),
        ("discover", [pd.Series(2 * stats.norm.sf(abs(Z)), name="pvalue")], {}),
        ("discover", [NAMED], {"outcome": "g0", "permutations": 49}),
        ("screen", [pd.DataFrame({"gene": list(map(str, range(len(Z)))), "z": Z})], {}),
        ("multistage", [[Z, Z + RANDOM.normal(size=len(Z))]], {}),
        ("design", [], {"n": 1000, "signals": 10, "effect": 2}),
        ("boundaries", [], {"beta": 0.7, "r": 0.3}),
        ("critical_value", [], {"test": "hc-plus", "n": 100}),
        ("limit_law", [], {"beta": 0.75, "sigma": 1.1}),
    ],
)
def test_mixtures(client, call, data, options):
    remote, local = (getattr(side.mixture, call)(*data, **options) for side in (client, gs))
    assert_same(remote, local)


@pytest.mark.parametrize("labels", [{"groups": GROUPS[::-1]}, {"outcome": X[:, 0]}])
def test_labels_given_as_values(client, labels):
    remote, local = (s.mixture.discover(NAMED, permutations=49, **labels) for s in (client, gs))
    assert_same(dataclasses.replace(remote, run=local.run), local)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("threshold", {"n": [20, 22], "p": 500, "kind": "persistent"}),
        ("threshold", {"n": 20, "p": (30, 500), "kind": "cross"}),
        ("critical_threshold", {"n": 4, "p": 500}),
        ("p_values", {"n": 20, "p": 500, "r": 0.999999}),
        ("plan", {"n": 20, "p": 500}),
    ],
)
def test_theory(client, name, options):
    assert getattr(client.theory, name)(**options) == getattr(gs.theory, name)(**options)


def test_each_call_has_the_signature_and_help_of_the_librarys(client):
    pairs = [(getattr(client, name), getattr(gs, name)) for name in calls.TOP_LEVEL]
    pairs += [(client.mixture.discover, gs.mixture.discover), (client.theory.plan, gs.theory.plan)]
    for remote, local in pairs:
        assert inspect.signature(remote) == inspect.signature(local)
        assert remote.__doc__ == local.__doc__
    assert list(inspect.signature(Client.auto).parameters)[:2] == ["self", "data"]
    assert "skip_columns" in inspect.signature(client.read).parameters


def test_data_may_be_given_by_keyword(client):
    sides = {"a": X[:, :2], "b": X[:, 2:]}
    assert_same(client.cross(**sides, **THEORY), gs.cross(**sides, **THEORY))
    stages = [Z, Z + RANDOM.normal(size=len(Z))]
    assert_same(client.mixture.multistage(stages=stages), gs.mixture.multistage(stages=stages))


def test_the_example_in_its_help_runs(server):
    text = Client.__doc__.replace("http://localhost:8000", server.url)
    example = doctest.DocTestParser().get_doctest(text, {"np": np, "Client": Client}, "", "", 0)
    assert doctest.DocTestRunner().run(example) == (0, 3)


def test_making_a_client_loads_nothing_heavy(server):
    program = (
        f"import sys, gpuscreen as gs; gs.Client({server.url!r}).theory.threshold(n=20, p=9)\n"
        "print({'numba', 'gpuscreen.mixture'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT) == b"set()\n"


def test_uscores(client):
    np.testing.assert_array_equal(client.uscores(NAMED), gs.uscores(NAMED), strict=True)


def test_a_file_is_read_by_the_service_as_it_is_here(client, tmp_path):
    file, sheet = tmp_path / "ex pr&é.csv", tmp_path / "samples.csv"
    NAMED.to_csv(file)
    GROUPS.rename("group").to_csv(sheet, index_label="sample")
    reading = {"sample_sheet": sheet, "variables_in": "columns", "skip_columns": ["g5", "g6"]}
    dataset = client.read(file, **reading)
    assert (dataset.name, dataset.n, dataset.p) == (file.name, 24, 118)
    local = gs.persistent(gs.read(file, **reading), by="group", **THEORY)
    assert_same(client.persistent(dataset, by="group", **THEORY), local)


def test_treatments_are_named_for_their_files_even_if_alike(client, tmp_path):
    files = [tmp_path / "liver.npy", tmp_path / "lung.npy"]
    for file in files:
        np.save(file, X)
    remote, local = (s.persistent(list(map(s.read, files)), **THEORY) for s in (client, gs))
    assert remote.treatments == ["liver", "lung"]
    assert_same(remote, local)


def test_a_matrix_in_several_files(client, tmp_path):
    mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(np.arange(20).reshape(4, 5) % 7))
    (tmp_path / "genes.tsv").write_text("".join(f"E{k}\tG{k}\n" for k in range(4)))
    (tmp_path / "barcodes.tsv").write_text("".join(f"AC{k}-1\n" for k in range(5)))
    remote, local = (s.auto(s.read(tmp_path), top=2, **THEORY) for s in (client, gs))
    assert_same(remote, local)


def test_a_table_of_scores(client, tmp_path):
    pd.DataFrame({"gene": range(len(Z)), "z": Z}).to_csv(file := tmp_path / "z.csv", index=False)
    remote = client.mixture.discover(client.read_table(file))
    assert_same(remote, gs.mixture.discover(gs.io.read_table(file)))


def test_datasets_and_jobs_are_found_again_and_deleted(client, tmp_path):
    dataset = client.upload(NAMED + 1)
    assert dataset == client.dataset(dataset.id) == client.upload(NAMED + 1)
    assert dataset in client.datasets()
    job = client.submit("auto", dataset, rho=0.5, idempotency_key="step 1")
    assert client.submit("auto", NAMED + 1, rho=0.5, idempotency_key="step 1").id == job.id

    result = client.job(job.id).result()
    assert job.id in [found.id for found in client.jobs("succeeded")]
    assert (job.refresh().status, job.progress) == ("succeeded", 1)
    weakest_first = job.table("edges", sort="abs:r", where="r>0.6")
    assert weakest_first["r"].tolist() == sorted(r for r in result.edges["r"] if r > 0.6)
    with zipfile.ZipFile(job.download(tmp_path / "all.zip", format="csv")) as archive:
        assert len(pd.read_csv(archive.open("edges.csv"))) == result.n_edges

    for stored in (job, dataset):
        stored.delete()
    for find, gone in ((client.job, job), (client.dataset, dataset)):
        with pytest.raises(ServiceError) as refusal:
            find(gone.id)
        assert refusal.value.status == 404


def test_bad_data_raises_what_the_library_raises(client):
    messages = []
    for side in (client, gs):
        with pytest.raises(gs.InputError) as refusal:
            side.auto(X, covariates="age")
        messages.append(str(refusal.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda c: c.auto(X, alhpa=0.1), "Did you mean 'alpha'"),
        (lambda c: c.auto(X, alpha=0.1, rho=0.5), "only one"),
        (lambda c: c.auto(X, edges_to="edges.parquet"), "edges_to names a path"),
        (lambda c: c.auto(X, progress="yes"), "progress must be"),
        (lambda c: c.auto("expr.tsv"), r"client.read\('expr.tsv'\)"),
        (lambda c: c.mixture.fit(Z, null=stats.t(5)), "Give null_mean"),
        (lambda c: c.mixture.multistage([Z, len]), "planned_stages"),
        (lambda c: c.mixture.design(1000), "takes no data"),
        (lambda c: c.mixture.fit(), "Got 0 arguments"),
        (lambda c: c.persistent([]), "no treatments"),
        (lambda c: c.submit("hub", X), "Choose from auto"),
        (lambda c: c.submit("auto", X, idempotency_key="a\nb"), "printable"),
        (lambda c: c.job("../datasets"), "not an id"),
    ],
)
def test_mistakes_are_found_before_anything_is_sent(server, mistake, message):
    closed = Client(server.url)
    closed.close()  # Any request would now raise RuntimeError.
    with pytest.raises(gs.InputError, match=message):
        mistake(closed)


def test_values_for_each_sample_cannot_go_with_a_dataset(client):
    with pytest.raises(gs.InputError, match="must name a column"):
        client.auto(client.upload(X), covariates=X[:, 0])


def test_a_large_sparse_matrix_travels_sparse(client):
    values = sparse.random_array((20_000, 2_000), density=1e-3, format="csc", rng=0)
    dataset = client.upload(values)
    assert dataset.facts["bytes"] < 30 * values.nnz
    options = {"top": 3, "most_variable": 50, **THEORY}
    assert_same(client.auto(dataset, **options), gs.auto(values, **options))
