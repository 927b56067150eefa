"""Headlines, methods, reports and the view in Jupyter."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy import special

import gpuscreen as gs
from gpuscreen import mixture, plots
from gpuscreen.report.references import REFERENCES
from tests import STORED
from tests.support.figures import MARKUP, marked_up, scores, study

M, Z = study(), scores()
THEORY = {"calibration": "theory"}


class Page(HTMLParser):
    """The elements of some HTML, and its text outside scripts."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if self.lasttag not in ("script", "style"):
            self.text.append(data)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: gs.auto(M, alpha=0.01), ["8 of 60 variables", "16 pairs", "about 1% of studies"]),
        (lambda: gs.auto(M, hub_degree=4, **THEORY), ["6 of 60", "at least 4 others", "Gaussian"]),
        (lambda: gs.auto(M, fdr=0.01, sign="negative"), ["negatively", "at most 1% of the pairs"]),
        (lambda: gs.auto(M, rho=0.2, **THEORY), ["no error rate", "would give about 60"]),
        (lambda: gs.auto(M.values[:, 8:], alpha=1e-4, **THEORY), ["None of the 52", "weaker"]),
        (lambda: gs.auto(M.values[:4]), ["so few samples", "at least 6 samples"]),
        (lambda: gs.persistent(M, by="batch", **THEORY), ["each of the 2 treatments"]),
        (lambda: mixture.detect(Z, test="max"), ["depart from noise", "independent"]),
        (lambda: mixture.detect(Z[60:]), ["No score among 1,940 stands out"]),
        (lambda: mixture.discover(Z, rule="min-p"), ["1 of 2,000 cases stands", "no error rate"]),
        (lambda: mixture.discover(M, outcome="g0", fdr=0.1), ["10%", "shuffling"]),
        (lambda: mixture.screen(Z[60:]), ["loses on average at most 5%"]),
        (lambda: mixture.screen(Z, capacity=30), ["Keep 30 of 2,000", "misses the target of 5%"]),
    ],
)
def test_the_headline_says_what_was_found_and_how_far_to_trust_it(make, words):
    headline = make().headline()
    assert [each for each in words if each not in headline] == []
    assert ". " not in headline


COUNTS = np.random.default_rng(0).poisson(np.linspace(30, 90, 12)[:, None], (12, 1_000))


@pytest.mark.parametrize(
    ("make", "said", "unsaid", "cited"),
    [
        (lambda: gs.auto(M), ["Pearson", "rate of 5%", "kurtosis"], ["Gaussian", "log"], "Hero"),
        (
            lambda: gs.auto(M, method="bicor", fdr=0.1, **THEORY),
            ["held to 10%", "Gaussian"],
            ["familywise", "permut"],
            "Benjamini Hero Langfelder",
        ),
        (
            lambda: gs.auto(M, covariates="batch", calibration="permutation", permutations=39),
            ["39 screens", "effects of batch"],
            ["kurtosis"],
            "Hero",
        ),
        (
            lambda: gs.cross(M, M, transform=["log2", "none"], rho=0.5, **THEORY),
            ["values of matrix a were first log2", "controls no error rate"],
            ["side b", "familywise"],
            "Hero",
        ),
        (lambda: gs.auto(COUNTS, **THEORY), ["divided by size"], ["residuals"], "Anders Hero"),
        (lambda: gs.auto(COUNTS, min_mean=1, **THEORY), ["residuals"], ["divided"], "Hero"),
        (
            lambda: mixture.discover(COUNTS, groups=[0, 1] * 6, permutations=0),
            ["size factors", "moderated t", "The null was N(0, 1)"],
            ["permutations", "on condition"],
            "Anders Benjamini Smyth",
        ),
        (lambda: mixture.detect(Z, test="hc-plus"), ["upwards", "N(0, 1)"], ["fitted"], "Donoho"),
        (lambda: mixture.discover(Z, rule="bh"), ["rate of 5%"], ["mixture", "local"], "Benjamini"),
        (lambda: mixture.fit(Z, estimator="kernel"), ["kernel"], ["likelihood"], "Jin"),
    ],
)
def test_the_methods_are_those_that_were_run(make, said, unsaid, cited):
    found = plots.methods(make())
    assert [each for each in said if each not in found.methods] == []
    assert [each for each in unsaid if each in found.methods] == []
    assert [work.partition(",")[0] for work in found.references] == cited.split()
    assert len(set(re.findall(r"\w+, (?:19|20)\d\d", found.methods))) == len(found.references)


def test_the_methods_give_each_treatment_its_own_threshold():
    result = gs.persistent({"few": study(n=12), "many": M}, **THEORY)
    few, many = result.thresholds["rho"]
    assert f"|r| was {few:.4f} in few and {many:.4f} in many." in plots.methods(result).methods


def test_the_methods_say_how_a_table_became_scores():
    table = pd.DataFrame({"stat": Z, "pvalue": special.erfc(np.abs(Z) / 2**0.5), "again": Z[::-1]})
    table.loc[:2, "pvalue"] = np.nan
    text = plots.methods(mixture.discover(table)).methods
    assert "sign from 'stat'. A further 3 cases had no score." in text
    table["well"] = np.resize(["sample", "control"], len(Z))
    result = mixture.discover(table, column=["stat", "again"], kind="z", where="well=sample")
    text = plots.methods(result).methods
    assert "rows with well=sample were used. Replicates were combined" in text
    assert "no score" not in text
    assert "found none" in plots.methods(mixture.screen(Z[60:])).methods


def test_each_reference_is_the_work_that_its_key_names():
    for key, work in REFERENCES.items():
        authors = work.partition(" (")[0]
        assert re.findall(r"[A-Z]\w+", authors) == re.findall(r"[A-Z]\w+", key)
        assert f"({key[-4:]})" in work


def test_a_report_is_one_file_in_which_names_stay_text(tmp_path):
    matrix = marked_up()
    result = gs.persistent(matrix, by=MARKUP[0], rho=0.5, edges_to=tmp_path / "private", **THEORY)
    html = plots.report(result, tmp_path / "r.html", data=matrix, title=MARKUP[2]).read_text()
    page = Page(html)
    text = " ".join(page.text)
    assert (page.tags.count("figure"), page.tags.count("script")) == (7, 3)
    assert not {"img", "a"} & set(page.tags)
    assert [value for name, value in page.attributes if name in ("src", "href")] == ["data:,"]
    for wanted in *MARKUP, result.headline(), plots.methods(result).methods, "calibration":
        assert wanted in text
    assert str(tmp_path) not in html


def test_a_report_never_replaces_an_input(tmp_path):
    file = tmp_path / "expr.csv"
    pd.DataFrame(M.values.T, M.variables, M.samples).to_csv(file)
    before = file.read_bytes()
    with pytest.raises(gs.InputError, match="is an input"):
        plots.report(gs.auto(gs.read(file), **THEORY), file)
    assert file.read_bytes() == before


def test_a_result_saved_without_the_fields_for_plots_has_a_report():
    result = gs.load(STORED / "saved_v1")
    assert list(plots.figures(result)) == ["network", "hubs", "degrees"]
    assert result.headline() in Page(plots.report_html(result)).text


def test_jupyter_shows_names_as_text():
    result = gs.auto(marked_up(), **THEORY)
    page = Page(result._repr_html_())
    assert not {"img", "a", "script"} & set(page.tags)
    assert {result.headline(), *MARKUP} <= set(page.text)
    assert "tex2jax_ignore" in page.attributes[0][1]


@pytest.mark.parametrize("signals", [0, 2, 60])
def test_the_cases_shown_are_the_most_extreme(signals):
    z = scores(signals=signals, size=7)
    z[-1] = np.nan
    result = mixture.discover(pd.Series(z, [f"case{k}" for k in range(len(z))]))
    shown = [each for each in Page(result._repr_html_()).text if re.fullmatch(r"case\d+", each)]
    assert shown == [f"case{k}" for k in np.argsort(-np.abs(z))[:5]]


def test_groups_given_as_values_are_explained_where_the_report_needs_them(tmp_path):
    values = np.random.default_rng(0).normal(size=(60, 50))
    values[:, 1] += 5 * values[:, 0]
    result = gs.persistent(values, by=np.arange(60) % 2)
    with pytest.raises(gs.InputError, match="by was given as values"):
        gs.plots.report(result, tmp_path / "report.html", data=values)
