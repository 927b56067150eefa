"""The closed forms, against mpmath, scipy.stats, simulation and tabulated values."""

import dataclasses
import doctest
import inspect
import json
import math
import subprocess
import sys

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from gpuscreen import declare
from gpuscreen.correlation import theory
from gpuscreen.correlation.theory import poisson, tail
from gpuscreen.errors import InputError
from tests import ROOT

SCREENS = [
    {},
    {"kind": "cross"},
    {"kind": "persistent", "treatments": 3},
    {"kind": "persistent-edges"},
    {"hub_degree": 4},
]
seeded = settings(derandomize=True, deadline=None, database=None)


def close(expected, rel=1e-9):
    """Relative agreement only: pytest's default absolute tolerance would pass any tiny value."""
    return pytest.approx(expected, rel=rel, abs=0)


@pytest.fixture(scope="module")
def tabulated():
    path = ROOT.parent / "shared" / "methods" / "correlation.json"
    if not path.exists():
        pytest.skip("The tabulated 20-digit values are not on this machine.")
    return json.loads(path.read_text())


def outputs_of_case(kind, inputs):
    """What the library gives for a tabulated case, under the table's names."""
    inputs = dict(inputs)
    if kind == "p0":
        log_p0 = tail.log_tail(inputs["rho"], inputs["n"])
        return {"p0": math.exp(log_p0), "log_p0": log_p0}
    if kind.endswith("_rates"):
        inputs["hub_degree"] = inputs.pop("delta", 1)
        counts = theory.expected_counts(**inputs)
        return {
            "expected_variables": counts.expected_false_discoveries,
            "expected_hubs": theory.poisson_rate(**inputs),
            "expected_edges": counts.expected_false_edges,
            "fwer": theory.false_positive_rate(**inputs),
            "per_variable_p": theory.p_values(r=inputs.pop("rho"), **inputs).variable,
        }
    if "cross" in kind:
        inputs |= {"kind": "cross", "p": (inputs.pop("p_a"), inputs.pop("p_b"))}
    if "persistent" in kind:
        inputs["kind"] = "persistent-edges" if "edge" in kind else "persistent"
    if kind.startswith("rho_c"):
        rho_c = theory.critical_threshold(**inputs)
        return {"rho_c": rho_c, "one_minus_rho_c": 1 - rho_c if isinstance(rho_c, float) else None}
    n, p, plan = inputs["n"], inputs["p"], theory.plan(**inputs)
    outputs = {"rho": plan.rho, "one_minus_rho": plan.one_minus_rho}
    if "cross" in kind:
        family = poisson.Cross(*p)
        for side, sizes in (("a", p), ("b", p[::-1])):
            each = theory.p_values(n=n, p=sizes, kind="cross", r=plan.rho).variable
            outputs[f"expected_{side}_variables"] = sizes[0] * each
    elif "persistent" in kind:
        family = (poisson.PersistentEdges if "edge" in kind else poisson.Persistent)(p, len(n))
    else:
        family = poisson.Auto(p)
    return outputs | {"p0": math.exp(family.pair_log_p(inputs["alpha"]))}


def test_tabulated_cases(tabulated):
    for case in tabulated["cases"]:
        outputs = outputs_of_case(case["kind"], case["inputs"])
        for name, text in case["outputs"].items():
            if text is None:
                assert outputs[name] is None, case
                continue
            expected = np.array(text, dtype=float).tolist()
            rounding = 2**-53 if name == "one_minus_rho_c" else 0  # Found by subtracting from 1.
            assert outputs[name] == pytest.approx(expected, rel=1e-9, abs=rounding), (case, name)


def test_tabulated_table_1(tabulated):
    table = tabulated["table1"]
    for column, J in (("formula_3_11", 1), ("with_2_a_n", 2)):
        computed = [theory.critical_threshold(n=n, p=table["p"], J=J) for n in table["n"]]
        assert computed == pytest.approx(table[column], abs=5.1e-7)
    assert list(PRINTED_TABLE_1.values()) == table["printed"]


def test_tabulated_table_2(tabulated):
    table = tabulated["table2"]
    computed = np.array([table_2_row(n) for n in table["n"]])
    printed = np.array([printed_table_2_row(n) for n in table["n"]])
    for index, name in enumerate(["min_detectable", "threshold"]):
        np.testing.assert_allclose(computed[..., index], table[f"recomputed_{name}"], atol=5.1e-7)
        assert printed[..., index].tolist() == table[f"printed_{name}"]
    np.testing.assert_allclose(computed, printed, atol=table["comparison_tolerance"])


PRINTED_TABLE_1 = {
    550: 0.188, 500: 0.197, 450: 0.207, 150: 0.344, 100: 0.413,
    50: 0.559, 10: 0.961, 8: 0.988, 6: 0.9997,
}  # fmt: skip
TABLE_2_ALPHAS = [0.01, 0.025, 0.05, 0.075, 0.1]
PRINTED_TABLE_2 = {  # Minimum detectable correlation and threshold, in hundredths.
    10: "98/96 98/96 98/95 98/95 98/95",
    15: "94/89 94/88 93/87 93/87 93/87",
    20: "89/82 89/81 88/80 88/80 88/79",
    25: "85/76 84/75 84/74 83/74 83/73",
    30: "81/72 80/70 79/70 79/69 79/69",
    35: "77/67 76/66 76/65 75/65 75/64",
}


def printed_table_2_row(n):
    return [[int(part) / 100 for part in cell.split("/")] for cell in PRINTED_TABLE_2[n].split()]


def table_2_row(n):
    plans = [theory.plan(n=n, p=500, alpha=alpha, kind="persistent") for alpha in TABLE_2_ALPHAS]
    return [(plan.minimum_detectable_correlation, plan.rho) for plan in plans]


def manual_rows():
    """The cells of the manual's two tables, as the library computes them."""
    for n, printed in PRINTED_TABLE_1.items():
        knees = [theory.critical_threshold(n=n, p=500, J=J) for J in (1, 2)]
        yield [n, printed, *(f"{knee:.4f}" for knee in knees)]
    for n in PRINTED_TABLE_2:
        yield [n, "printed", *(f"{r:.2f} / {rho:.2f}" for r, rho in printed_table_2_row(n))]
        yield [n, "gpuscreen", *(f"{r:.4f} / {rho:.4f}" for r, rho in table_2_row(n))]


def test_the_manual_shows_the_tables_as_computed():
    manual = (ROOT / "docs" / "papers.md").read_text(encoding="utf-8").splitlines()
    for cells in manual_rows():
        assert f"| {' | '.join(map(str, cells))} |" in manual


def test_examples_run():
    outcome = doctest.testmod(theory)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize(("n", "p", "r"), [(3, 10, 0.9), (20, 22283, 0.9), (1000, 10**9, 0.95)])
def test_p_values_match_mpmath(n, p, r):
    with mpmath.workdps(30):
        pair = mpmath.betainc((n - 2) / 2, 0.5, 0, 1 - mpmath.mpf(r) ** 2, regularized=True)
        pairs = p * (p - 1) // 2

        def any_of(chance, tries):
            return -mpmath.expm1(tries * mpmath.log1p(-chance))

        variable = any_of(pair, p - 1)
        hub = mpmath.fsum(
            mpmath.binomial(p - 1, k) * pair**k * (1 - pair) ** (p - 1 - k) for k in range(4, 20)
        )
        expected = [  # The per-variable p-value and the rate, for each of SCREENS.
            (variable, pairs * pair),
            (any_of(pair, p), p * p * pair),
            (variable**3, p * variable**3),
            (any_of(pair**2, p - 1), pairs * pair**2),
            (hub, p * hub),
        ]
        for screen, (unadjusted, rate) in zip(SCREENS, expected, strict=True):
            result = theory.p_values(n=n, p=p, r=-r, **screen)
            assert result.log10_variable == close(float(mpmath.log10(unadjusted)))
            adjusted = float(mpmath.log10(-mpmath.expm1(-rate)))
            assert result.log10_familywise == pytest.approx(adjusted, rel=1e-9)


@pytest.mark.parametrize(("p", "degree"), [(500, 2), (500, 499), (10**9, 5), (10**9, 10_000)])
def test_hub_tail_matches_a_sum_of_binomial_terms(p, degree):
    for chance in degree / p * np.array([1e-300, 1e-3, 0.6, 0.9]):
        with mpmath.workdps(30):
            odds, total = mpmath.mpf(chance) / (1 - mpmath.mpf(chance)), 0
            term = mpmath.binomial(p - 1, degree) * odds**degree / (1 + odds) ** (p - 1)
            for k in range(degree, min(degree + 400, p)):
                total, term = total + term, term * odds * (p - 1 - k) / (k + 1)
            expected = float(mpmath.log(total))
        assert poisson.Hub(p, degree).log_variable_p(math.log(chance)) == close(expected, rel=1e-7)


@pytest.mark.parametrize(
    "family",
    [
        poisson.Auto(50),
        poisson.Cross(5, 9),
        poisson.Hub(50, 3, 2.0),
        poisson.Persistent(50, 3),
        poisson.PersistentEdges(50, 2, 0.5),
    ],
    ids=repr,
)
def test_adjusted_p_values_are_the_error_rate_at_that_tail(family):
    log_p0 = np.array([-math.inf, -1e6, -700, -100.1, -99.9, -30, -8, -1, 0])
    adjusted = family.adjusted_log_p(log_p0)
    assert adjusted[0] == -math.inf
    assert np.isfinite(adjusted[1:]).all()
    assert np.exp(adjusted) == close([family.false_positive_rate(value) for value in log_p0])
    assert family.adjusted_log_p(np.empty(0)).size == 0


@seeded
@given(
    st.integers(12, 10**6),
    st.integers(10, 10**9),
    st.floats(1e-9, 0.9),
    st.floats(0.5, 100),
    st.sampled_from(SCREENS),
)
def test_the_threshold_has_the_error_rate_asked_for(n, p, alpha, J, screen):
    rho = theory.threshold(n=n, p=p, alpha=alpha, J=J, **screen)
    assert theory.false_positive_rate(n=n, p=p, rho=rho, J=J, **screen) == close(alpha, rel=1e-7)


@pytest.mark.parametrize("J", [1, 3])
@pytest.mark.parametrize("p", [5, 500, 10**9])
@pytest.mark.parametrize("screen", SCREENS, ids=str)
def test_the_critical_threshold_is_where_the_slope_is_minus_one(screen, p, J):
    screen = screen | {"n": 40, "p": p, "J": J}
    rho_c, step = theory.critical_threshold(**screen), 1e-6
    # Where the rate counts pairs within one matrix, each brings two variables.
    counts_pairs = screen.get("kind") in (None, "persistent-edges") and "hub_degree" not in screen
    below, above = (theory.poisson_rate(rho=rho_c + shift, **screen) for shift in (-step, step))
    assert (below - above) / (2 * step) * (1 + counts_pairs) / p == close(1, rel=1e-4)


@pytest.mark.parametrize(
    "screen",
    [
        {"n": 4},
        {"n": [4, 20], "kind": "persistent"},
        {"n": 5, "J": 1e-6},
        {"n": 5, "J": 1e-6, "hub_degree": 2},
    ],
    ids=str,
)
def test_no_critical_threshold_without_a_knee(screen):
    assert theory.critical_threshold(p=500, **screen) is None


def test_dependence_multiplies_the_tail_in_each_treatment():
    screen = {"n": 20, "p": 500, "rho": 0.9, "kind": "persistent-edges", "treatments": 3}
    assert theory.poisson_rate(J=2, **screen) == close(8 * theory.poisson_rate(**screen))


def unit_rows(values):
    centred = values - values.mean(axis=-1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=-1, keepdims=True)


def test_hubs_in_simulated_screens():
    screen, screens = {"n": 30, "p": 40, "hub_degree": 3}, 3000
    rho = theory.threshold(alpha=0.2, **screen)
    scores = unit_rows(np.random.default_rng(0).normal(size=(screens, 40, 30)))
    edges = (abs(scores @ scores.mT) > rho) & ~np.eye(40, dtype=bool)
    hubs = edges.sum(axis=2) >= 3
    hub_edges = edges & (hubs[:, :, None] | hubs[:, None, :])
    counts = theory.expected_counts(rho=rho, **screen)
    assert hubs.any(axis=1).mean() == pytest.approx(0.2, abs=0.03)
    assert hubs.sum() / screens == close(counts.expected_false_discoveries, rel=0.1)
    assert hub_edges.sum() / 2 / screens == close(counts.expected_false_edges, rel=0.1)


@pytest.mark.parametrize("n", [[20, 20], [15, 30, 60]])
def test_power_in_simulated_pairs(n):
    screen = {"n": n, "p": 500, "kind": "persistent"}
    r = theory.minimum_detectable_correlation(power=0.8, **screen)
    random, passed = np.random.default_rng(0), True
    for size, rho in zip(n, theory.threshold(**screen), strict=True):
        x, noise = random.normal(size=(2, 10_000, size))
        passed &= stats.pearsonr(x, r * x + math.sqrt(1 - r * r) * noise, axis=1).statistic > rho
    assert theory.power(r=-r, **screen) == close(0.8)
    assert passed.mean() == pytest.approx(0.8, abs=0.03)


@seeded
@given(
    st.integers(10, 10**9), st.floats(0.01, 0.99), st.floats(0.5, 0.99), st.sampled_from(SCREENS)
)
def test_samples_needed_is_the_fewest_with_the_power(p, r, power, screen):
    n = theory.samples_needed(p=p, r=r, power=power, **screen)
    assert theory.power(n=n, p=p, r=r, **screen) >= power
    assert n == 4 or theory.power(n=n - 1, p=p, r=r, **screen) < power


def declared_values(parameter):
    """Every value that a declaration accepts, with extra weight on small whole numbers."""
    if parameter.choices:
        return st.sampled_from(parameter.choices)
    bounds = parameter.bounds
    low, high = bounds.values()
    if parameter.kind is int:
        values = st.integers(low, high) | st.integers(low, low + 3) | st.just(high)
    else:
        values = st.floats(low, high, exclude_min="above" in bounds, exclude_max="below" in bounds)
    return values


@pytest.mark.parametrize("name", theory.__all__)
@settings(seeded, max_examples=60)
@given(data=st.data())
def test_any_declared_input_gives_strict_json_or_an_input_error(name, data):
    function = getattr(theory, name)
    declared = declare.parameters(function)
    assert declared.keys() == inspect.signature(function).parameters.keys()
    keywords = {key: data.draw(declared_values(value)) for key, value in declared.items()}
    # Leave out what contradicts the kind, or most draws would stop there.
    if keywords.get("kind", "auto") != "auto":
        del keywords["hub_degree"]
    if "persistent" not in keywords.get("kind", "persistent"):
        del keywords["treatments"]
    try:
        result = function(**keywords)
    except InputError:
        return
    json.dumps(result, allow_nan=False, default=dataclasses.asdict)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"n": 2}, "n must be a whole number at least 3"),
        ({"n": []}, "n must be a whole number"),
        ({"n": range(3, 10**9)}, "at most 100"),
        ({"n": [20, 30]}, "only a persistent screen takes several"),
        ({"n": [20, 30], "kind": "persistent", "treatments": 3}, "there are 3 treatments"),
        ({"p": 1}, "p of at least 2"),
        ({"p": (5, 6)}, "kind='cross'"),
        ({"p": (5, 6, 7), "kind": "cross"}, "p has 3 values"),
        ({"rho": math.nan}, "rho must be a number"),
        ({"rho": [0.5, 0.6]}, "rho has 2 values"),
        ({"kind": "hub"}, "kind must be one of"),
        ({"treatments": 2}, "set kind='persistent'"),
        ({"hub_degree": 500}, "hub_degree below p"),
        ({"hub_degree": 2, "kind": "cross"}, "hub_degree is for auto screens"),
        ({"J": 0}, "J must be a number"),
    ],
)
def test_bad_input_names_the_cause(keywords, message):
    with pytest.raises(InputError, match=message):
        theory.false_positive_rate(**{"n": 20, "p": 500, "rho": 0.5} | keywords)


def test_power_out_of_reach():
    with pytest.raises(InputError, match="n of at least 4"):
        theory.power(n=3, p=500, r=0.9)
    with pytest.raises(InputError, match="stronger r"):
        theory.samples_needed(p=500, r=0)
    assert theory.plan(n=3, p=500).minimum_detectable_correlation is None


def test_an_auto_screen_does_not_import_the_slow_parts_of_scipy():
    script = (
        "import sys; from gpuscreen.correlation import theory\n"
        "theory.threshold(n=20, p=500), theory.critical_threshold(n=20, p=500)\n"
        "assert not {'scipy.optimize', 'scipy.stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
