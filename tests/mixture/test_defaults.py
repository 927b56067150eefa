"""The default rule for scores: its answers, its checks, and what it refuses."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuscreen as gs
from gpuscreen import InputError, mixture, plots

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def two_sided(z):
    return 2 * stats.norm.sf(np.abs(z))


def by_scipy(p, level=0.05):
    return np.flatnonzero(stats.false_discovery_control(p) <= level).tolist()


def with_hits(seed, n=2000, hits=50, size=6.0, sd=1.0):
    """The hits come first."""
    z = np.random.default_rng(seed).normal(0, sd, n)
    z[:hits] += size
    return z


def result_table(z, **more):
    genes = [f"g{k}" for k in range(len(z))]
    return pd.DataFrame({"gene": genes, "logFC": 0.3 * z, "PValue": two_sided(z)} | more)


def awkward_scores(seed):
    """Of any width, with narrow clusters, heavy tails and a far outlier on either side."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([150, 1000, 5000]))
    z = rng.uniform(0.7, 2.2) * rng.standard_t(rng.choice([5, 1000]), n)
    count = int(n * rng.uniform(0, 0.2))
    z[:count] = rng.normal(rng.uniform(-6, 6), rng.choice([0.2, 1]), count)
    z[-1] = rng.choice([-1, 1]) * rng.uniform(17, 60)
    return z


@pytest.mark.parametrize("seed", range(12))
def test_the_default_is_benjamini_hochberg_and_simes_whatever_the_centre(seed):
    z = awkward_scores(seed).clip(-30, 30)
    for direction, p in (("both", two_sided(z)), ("up", stats.norm.sf(z))):
        found = mixture.discover(z, direction=direction)
        assert (found.rule, found.null) == ("bh", "theoretical")
        assert found.selected.tolist() == by_scipy(p)
        q_values = stats.false_discovery_control(p)
        np.testing.assert_allclose(found.cases["q_value"], q_values, rtol=1e-9)
        assert mixture.detect(z, direction=direction).p_value == pytest.approx(q_values.min())


def test_a_p_value_exactly_on_the_line_is_a_hit():
    for count in range(1, 40):
        p = np.append(np.full(count, count / 1000), np.linspace(0.5, 0.99, 50 - count))
        assert len(mixture.discover(p, kind="p").selected) == count


def test_a_slightly_wider_centre_changes_the_answer_slightly():
    z = with_hits(0, 3000, 300, 3)
    counts = [len(mixture.discover(z * scale).selected) for scale in np.arange(1, 2.4, 0.02)]
    assert (np.diff(counts) >= 0).all()
    assert np.diff(counts).max() < 50


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "options", [{}, {"null": "empirical"}, {"independent": True}, {"direction": "down"}], ids=str
)
def test_further_into_a_tail_is_never_less_significant(seed, options):
    z = awkward_scores(seed)
    for call, more in (
        (mixture.discover, {}),
        (mixture.discover, {"rule": "lfdr"}),
        (mixture.screen, {}),
        (mixture.screen, {"rule": "lfdr", "capacity": 20}),
    ):
        found = call(z, **options, **more)
        cases, centre = found.cases.sort_values("z"), found.null_mean
        tails = [cases[cases["z"] > centre], cases[cases["z"] < centre][::-1]]
        if "direction" in options:
            tails = [cases[::-1]]
        for outwards in tails:
            assert outwards["selected"].is_monotonic_increasing
            for _, column in outwards.filter(["lfdr", "q_value"]).items():
                assert (np.diff(column) <= 1e-12).all()
        assert found.cases["selected"].iloc[-1] or z[-1] > 0 < len(options.get("direction", ""))


def test_a_wide_centre_is_told_with_the_hits_that_survive_a_fitted_null():
    z = with_hits(1, 6000, 40, 10, sd=1.4)
    found, fitted = mixture.discover(z), mixture.discover(z, null="empirical")
    assert found.fitted_null_sd == fitted.null_sd == pytest.approx(1.4, abs=0.04)
    survivors = np.flatnonzero(found.cases["survives_fitted_null"]).tolist()
    widened = fitted.null_sd * (1 + 6000**-0.5)
    assert survivors == by_scipy(two_sided((z - fitted.null_mean) / widened))
    assert survivors == fitted.selected.tolist()
    assert 40 <= found.n_survive_fitted_null == len(survivors) < len(found.selected) / 2
    counts = f"{len(survivors)} of the {len(found.selected)} hits survive"
    for text in (found.headline(), found.summary(), mixture.detect(z).headline()):
        assert "times as wide as the stated null" in text
        assert counts in text
    assert f"Of these, {len(survivors)} also passed" in plots.methods(found).methods
    assert [null.sd for null in found.profile.nulls] == [1, found.fitted_null_sd]

    staged = mixture.multistage([z, with_hits(2, 6000, 40, 10, sd=1.4)])
    assert "times as wide" in staged.headline()
    assert 40 <= staged.cases["survives_fitted_null"].sum() < len(staged.selected)


def test_a_standard_centre_raises_no_caveat_and_a_shifted_one_does():
    assert not any(mixture.discover(with_hits(seed, 500, 10)).caveat for seed in range(20))
    assert "shifted by +0.5" in mixture.discover(with_hits(0, 20_000) + 0.55).caveat


def test_a_fit_gives_both_shares():
    found = mixture.fit(with_hits(3, 5000, 0, sd=1.5))
    assert found.fitted_null_proportion < 0.01 < 0.3 < found.proportion
    assert found.null_sd == pytest.approx(1.5, abs=0.05)
    assert (
        f"about {100 * found.proportion:.3g}% of 5,000 cases against the stated" in found.headline()
    )
    assert "against a null fitted" in plots.methods(found).methods


def test_hits_the_other_way_hide_none_and_the_sign_rule_is_a_check():
    z = with_hits(4)
    z[50:100] -= 6
    found = mixture.discover(z, direction="up")
    assert set(range(50)) <= set(found.selected.tolist())
    assert len(found.selected) < 58
    assert found.n_survive_sign_rule == found.cases["survives_sign_rule"].sum() == 0
    assert f"0 of the {len(found.selected)} hits survive the sign rule" in found.headline()

    heavy = np.random.default_rng(4).standard_t(4, 5000) + 8 * (np.arange(5000) < 250)
    found, signs = (mixture.discover(heavy, direction="up", rule=r) for r in ("auto", "sign"))
    assert found.cases["survives_sign_rule"].equals(signs.cases["selected"])
    assert 200 < found.n_survive_sign_rule < len(found.selected)


def test_replicates_judge_the_noise_so_hits_the_other_way_hide_none():
    means = np.repeat([6, -6, 0], [50, 50, 1900])
    table = pd.DataFrame(
        np.random.default_rng(5).normal(means, 1, (2, 2000)).T, columns=["z1", "z2"]
    )
    assert set(range(50)) <= set(mixture.discover(table, direction="up").selected.tolist())


def test_a_screen_of_replicates_does_not_take_a_wide_centre_for_its_null():
    shared = with_hits(14, 5000, 250, size=3)
    table = pd.DataFrame(shared[:, None] + np.random.default_rng(15).normal(size=(5000, 2)))
    kept = mixture.screen(table.set_axis(["z_1", "z_2"], axis=1))
    assert kept.null_sd == 1
    assert (kept.selected < 250).sum() >= 245


def test_replicates_on_any_scale_get_a_fitted_null():
    table = pd.DataFrame({"a": with_hits(6), "b": with_hits(7)})
    found, small = (mixture.discover(table * k, column=["a", "b"]) for k in (1, 0.1))
    assert found.null == small.null == "empirical"
    assert set(range(50)) <= set(small.selected.tolist())
    assert len(set(found.selected) ^ set(small.selected)) <= 1


@pytest.mark.parametrize(
    "untested",
    [
        {"logFC": 0.0, "PValue": 1.0},
        {"logFC": np.nan, "PValue": 1.0},
        {"logFC": 0.5, "PValue": 1.0, "status": "NOTEST"},
    ],
)
def test_untested_rows_change_nothing(untested):
    tested = result_table(with_hits(0, 6000, 0, sd=1.4), status="OK")
    padded = pd.concat([tested, pd.DataFrame(untested, range(1000))], ignore_index=True)
    expected, found = mixture.discover(tested), mixture.discover(padded)
    assert (found.n, len(found.missing), len(found.filtered)) == (6000, 0, 1000)
    assert found.selected.tolist() == expected.selected.tolist()
    assert found.fitted_null_sd == expected.fitted_null_sd == pytest.approx(1.4, abs=0.03)
    assert found.n_survive_fitted_null == 0
    assert "The 1,000 rows that had not been tested" in plots.methods(found).methods
    fitted = mixture.discover(padded, null="empirical")
    assert (len(fitted.selected), fitted.null_sd) == (0, found.fitted_null_sd)


@pytest.mark.parametrize(
    ("convert", "filler", "options"),
    [
        (two_sided, 1, {"kind": "p"}),
        (stats.norm.sf, 1, {"kind": "p", "p_sides": 1}),
        (np.asarray, 0, {}),
    ],
)
def test_a_spike_of_bare_untested_scores_does_not_bend_the_fit(convert, filler, options):
    scores = np.append(convert(with_hits(0, 6000, 0, sd=1.4)), np.full(3000, filler))
    found = mixture.discover(scores, null="empirical", **options)
    assert (len(found.selected), found.null_sd) == (0, pytest.approx(1.4, abs=0.04))


def cuffdiff(z):
    return pd.DataFrame(
        {
            "test_id": [f"X{k}" for k in range(len(z))],
            "status": "OK",
            "log2(fold_change)": z / 3,
            "test_stat": z,
            "p_value": two_sided(z),
            "q_value": 0.5,
        }
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t,
        lambda t: t.drop(columns="test_stat"),
        lambda t: t.drop(columns="log2(fold_change)"),
        lambda t: t.assign(test_stat=-t["test_stat"]),  # As older versions write it.
        lambda t: t.assign(test_stat=t["test_stat"].astype(object).mask(t.index == 3, "-nan")),
    ],
)
def test_signs_are_read_from_cuffdiff(change):
    z = with_hits(8, 1000, size=5)
    found = mixture.discover(change(cuffdiff(z)), direction="up")
    np.testing.assert_allclose(found.cases["z"], z, atol=1e-9)
    assert 45 <= len(found.selected) <= 57
    assert (found.cases["input_q_value"] == 0.5).all()


def test_one_bad_cell_costs_one_sign_and_is_told():
    z = with_hits(9, size=-6)
    table = result_table(z, gene="same").astype({"logFC": object})
    table.loc[0, "logFC"] = "#DIV/0!"
    both, down = mixture.discover(table), mixture.discover(table, direction="down")
    np.testing.assert_allclose(both.cases["z"][1:], z[1:], atol=1e-9)
    assert both.selected.tolist() == by_scipy(two_sided(z))
    assert both.cases["id"][0] == "same"
    assert down.missing.tolist() == [0]
    for found in (both, down):
        assert any("1 rows have no sign in 'logFC'" in note for note in found.notes)
    with pytest.raises(InputError, match="Column 'z_2' must be numbers"):
        mixture.discover(pd.DataFrame({"z_1": z, "z_2": table["logFC"]}))


def test_one_bad_cell_among_decimal_commas_keeps_the_other_signs(tmp_path):
    z, path = with_hits(9, size=-6), tmp_path / "results.csv"
    result_table(z).assign(logFC=np.append(np.nan, z[1:])).to_csv(
        path, sep=";", decimal=",", na_rep="see notes", index=False
    )
    found = mixture.discover(gs.io.read_table(path))
    np.testing.assert_allclose(found.cases["z"][1:], z[1:], atol=1e-9)


@pytest.mark.parametrize("statistic", ["stat", "t", "LR"])
def test_p_values_that_underflow_are_ordered(statistic):
    z = np.append([45, -70, 50], with_hits(10, 500, 0))
    found = mixture.discover(result_table(z, **{statistic: z**2 if statistic == "LR" else z}))
    assert found.cases["log10_p"].nsmallest(3).index.tolist() == [1, 2, 0]
    assert mixture.discover(z).cases["log10_p"][1] == pytest.approx(
        (np.log(2) + stats.norm.logsf(70)) / np.log(10)
    )


def test_cases_carry_the_effect_and_the_tables_columns(tmp_path):
    z = with_hits(11)
    table = result_table(z, plate=np.arange(2000) // 400, well="A01", selected="mine", side=1)
    table.loc[5, "PValue"] = np.nan
    found = mixture.discover(table, where=["plate=0", "plate=1"])
    given = table.copy()
    table["logFC"] = 0.0
    assert (found.missing.tolist(), found.filtered.tolist()) == ([5], list(range(800, 2000)))
    assert any(note.startswith("1 of 2,000 cases have no score") for note in found.notes)
    assert "A further 1 case had no score" in plots.methods(found).methods
    expected = given.rename(columns={"selected": "input_selected"})
    pd.testing.assert_frame_equal(found.cases[expected.columns], expected)
    np.testing.assert_array_equal(found.cases["effect"][:800], given["logFC"][:800])
    assert gs.load(gs.save(found, tmp_path)).to_dict() == json.loads(json.dumps(found.to_dict()))

    staged = mixture.multistage([given, result_table(with_hits(12), plate=0)], where="plate=0")
    assert set(staged.cases["fate"][400:]) == {"filtered"}
    pd.testing.assert_frame_equal(staged.cases[expected.columns], expected)


RNG = np.random.default_rng(13)
Z = with_hits(13)
LIMMA = result_table(
    Z, AveExpr=RNG.normal(4, 2.5, 2000), B=Z**2 / 2 - 6, weight=RNG.normal(size=2000)
).assign(**{"adj.P.Val": stats.false_discovery_control(two_sided(Z))})


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (LIMMA, {"column": "B"}, "'B' is no test statistic"),
        (LIMMA, {"column": "B", "kind": "z"}, "'B' is no test statistic"),
        (LIMMA, {"column": "AveExpr", "kind": "t", "df": 4}, "no test statistic"),
        (LIMMA, {"column": "weight"}, "does not order the rows"),
        (LIMMA, {"column": "adj.P.Val", "kind": "p"}, "adjusted twice. Use the column of raw"),
        (LIMMA["adj.P.Val"].rename("p_val_adj"), {"kind": "p"}, "adjusted twice"),
        (LIMMA["adj.P.Val"].rename("FDR q-val"), {"kind": "p"}, "adjusted twice"),
        (LIMMA["B"], {}, "do not look like z-scores"),
        (LIMMA["AveExpr"].to_numpy(), {}, "do not look like z-scores"),
        (1e6 + 1e5 * Z, {}, "For raw readings give plate"),
        (1e6 + 1e5 * Z, {"kind": "z"}, "For raw readings give plate"),
        (1e6 + 1e5 * Z[:8], {}, "For raw readings give plate"),
        (1.5 + 0.1 * Z, {}, "If they are z-scores, give kind='z'"),
        (15 * Z, {}, "do not look like z-scores"),
        (pd.DataFrame({"a": 100 + Z, "b": 99 + Z / 2}), {"column": ["a", "b"]}, "give plate"),
    ],
)
def test_a_wrong_column_is_refused(data, options, message):
    for call in (mixture.detect, mixture.fit, mixture.discover, mixture.screen):
        with pytest.raises(InputError, match=message):
            call(data, **options)


def test_the_remedies_for_raw_readings_work():
    wells = pd.DataFrame({"signal": 1e6 + 1e5 * Z, "plate": np.arange(2000) % 5})
    for options in ({"plate": "plate"}, {"null": "empirical"}):
        found = mixture.discover(wells, column="signal", **options)
        assert 48 <= (found.selected < 50).sum() <= len(found.selected) < 58


@pytest.mark.parametrize("seed", range(8))
def test_a_larger_capacity_never_gives_a_dearer_plan(seed):
    rng = np.random.default_rng(seed)
    problem = {
        "n": 3000,
        "signals": rng.uniform(1, 200),
        "effect": rng.uniform(0.2, 4),
        "discovery_cost": rng.choice([0.3, 1, 20]),
        "two_sided": bool(seed % 2),
    }
    capacities = np.geomspace(201, 4000, 25).astype(int).tolist()
    plans = [mixture.design(**problem, capacity=size) for size in capacities]
    assert (np.diff([plan.cost for plan in plans]) <= 0).all()
    assert plans[-1].cost == mixture.design(**problem).cost
    for plan, size in zip(plans, capacities, strict=True):
        assert plan.capacity <= size
        assert plan.power >= 0.95**2 - 1e-9


def test_the_plan_is_the_cheapest_of_every_size():
    problem = {"n": 400, "signals": 12, "effect": 0.8, "discovery_cost": 3}
    every = mixture.design(**problem, capacity=list(range(13, 401))).plans
    for ceiling in (20, 100, 400):
        cheapest = every["cost"][every["capacity"] <= ceiling].min()
        assert mixture.design(**problem, capacity=ceiling).cost == cheapest


def test_one_stage_is_said_to_be_enough():
    plan = mixture.design(n=1000, signals=10, effect=8)
    assert plan.screening_replicates == 0
    texts = plan.headline(), plan.summary(), plots.methods(plan).methods, plots.report_html(plan)
    for text in texts:
        assert "One stage is enough" in text
        assert " 0 replicates" not in text


def test_hedenfalk(shared):
    table = gs.io.read_table(shared / "data/scores/hedenfalk_p.tsv")
    found = mixture.discover(table)
    assert len(found.selected) == 94
    assert "0 of the 94 hits survive" in found.headline()
    assert mixture.detect(table).detected
    assert mixture.fit(table).proportion > 0.3  # qvalue, which counts weak signals as null: 0.33.
