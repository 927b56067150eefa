"""The manual: its examples run, its links resolve, and it names everything that is declared."""

import doctest
import os
import re
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from scipy import special

import gpuscreen as gs
from gpuscreen import calls
from gpuscreen.declare import parameters
from gpuscreen_api import settings
from tests import ROOT

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
# On the line before a block, followed by the reason.
NOT_RUN = "<!-- not run: "
SHELL_PRELUDE = """set -euo pipefail
gpuscreen() { "$PYTHON" -m gpuscreen "$@"; }
curl() { command curl --silent --show-error --fail-with-body --noproxy '*' "$@"; }
"""


def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text("utf-8"))


def examples_of(page):
    return [
        token
        for before, token in pairwise(tokens_of(page))
        if token.type == "fence" and token.info != "text" and not before.content.startswith(NOT_RUN)
    ]


def write_example_files(folder):
    """The files that the pages name, with something to find in each."""
    random = np.random.default_rng(0)

    def write(name, table):
        pd.DataFrame(table).to_csv(folder / name, sep="\t")

    samples = pd.Index([f"S{k}" for k in range(1, 41)], name="sample")
    genes = pd.Index(["TP53", "MDM2", *(f"G{k}" for k in range(3, 301))], name="gene")
    values = random.normal(size=(len(genes), len(samples)))
    values[:6] += 4 * random.normal(size=len(samples))
    values[100:130] += 2 * np.random.default_rng(1).normal(size=len(samples))  # a module
    sets = {"cycle": genes[105:135], "transport": genes[200:230]}
    lines = ("\t".join([name, "", *members]) + "\n" for name, members in sets.items())
    (folder / "sets.gmt").write_text("".join(lines))
    write("expr.tsv.gz", pd.DataFrame(values, genes, samples))
    repressors = random.normal(size=(50, len(samples))) - values[:50]
    write("mirna.tsv", pd.DataFrame(repressors, "mir-" + genes[:50], samples))
    sheet = {"treatment": ["control", "drug"] * 20, "batch": ["a"] * 20 + ["b"] * 20}
    write("samples.tsv", pd.DataFrame(sheet, samples))
    np.save(folder / "methylation.npy", values.T)
    traits = {"weight": values[0] + values[-1], "age": 50 + 9 * values[-2]}
    pd.DataFrame(traits, samples).to_csv(folder / "traits.csv")

    cases = pd.Index([f"C{k}" for k in range(2000)], name="id")
    for name in ("primary.tsv", "retest.tsv", "deseq2_results.tsv"):
        z = pd.Series(random.normal(size=len(cases)) + 5 * (np.arange(len(cases)) < 60), cases)
        is_deseq2 = name.startswith("deseq2")
        write(name, {"stat": z, "pvalue": special.erfc(abs(z) / 2**0.5)} if is_deseq2 else {"z": z})


def run_shell(source, place):
    done = subprocess.run(
        ["bash", "-c", SHELL_PRELUDE + source],
        env=os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{place}\n{source}\n{done.stdout[-2000:]}\n{done.stderr}"


@pytest.mark.parametrize("page", [page for page in PAGES if examples_of(page)])
def test_the_examples_run_in_order(page, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page != "README.md":  # which must work for a reader who has no file
        write_example_files(tmp_path)
    names = {}
    for example in examples_of(page):
        source = example.content.replace("localhost:8000", server.url.removeprefix("http://"))
        line = example.map[0] + 1
        if example.info == "python":
            exec(compile("\n" * line + source, ROOT / page, "exec"), names)
        elif example.info == "pycon":
            session = doctest.DocTestParser().get_doctest(source, names, page, page, line)
            assert not doctest.DocTestRunner().run(session).failed
        else:
            assert example.info == "sh", f"{page}:{line} needs a language"
            run_shell(source, f"{page}:{line}")


def anchors_of(page):
    """As GitHub makes them."""
    headings = (text for start, text in pairwise(tokens_of(page)) if start.type == "heading_open")
    return {re.sub(r"[^\w -]", "", each.content.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES)
def test_the_links_resolve(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        return target.exists() and (not anchor or anchor in anchors_of(target))

    inline = (child for token in tokens_of(page) for child in token.children or ())
    links = filter(None, (each.attrGet("href") or each.attrGet("src") for each in inline))
    assert [link for link in links if "://" not in link and not resolves(link)] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page for page in PAGES[1:] if f"]({page})" not in readme] == []


def test_the_pages_that_the_code_names_exist():
    folders = ("api", "benchmarks", "docker", "examples", "gpuscreen", "studies")
    sources = (file for folder in folders for file in (ROOT / folder).rglob("*.py"))
    named = {
        page for file in sources for page in re.findall(r"docs/\S+\.md", file.read_text("utf-8"))
    }
    assert named <= set(PAGES)


def unnamed_in(page, names):
    """Those of `names` that start no span of code on the page."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    return sorted({name for name in names if not re.search(rf"`{name}\b", text)})


def test_the_reference_names_every_option_and_result_field():
    mixture = gs.mixture
    owners = [
        *(calls.call(name).options for name in calls.JOBS),
        *(getattr(mixture, name) for name in mixture.__all__),
        gs.theory.plan,
        gs.theory.differential_plan,
        gs.ScreenResult,
        gs.DifferentialResult,
    ]
    fields = [*parameters(gs.ScreenResult).values(), *parameters(gs.DifferentialResult).values()]
    tables = [each.about.row for each in fields if each.about.row]
    declared = [name for owner in owners + tables for name in parameters(owner)]
    assert unnamed_in("reference.md", declared) == []
    assert unnamed_in("files.md", parameters(gs.read)) == []


def test_the_manual_names_every_setting():
    assert unnamed_in("deployment.md", map(str.upper, settings.Settings.model_fields)) == []
