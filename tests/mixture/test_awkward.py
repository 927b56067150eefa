"""Inputs that could be misaligned, misread, or take without end."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gpuscreen as gs
from gpuscreen import InputError, mixture
from gpuscreen.mixture.statistics import rules

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RNG = np.random.default_rng(0)
FIRST, SECOND = RNG.normal(8 * (np.arange(1000) < 20), 1, (2, 1000))
P = 2 * stats.norm.sf(np.abs(FIRST))
GENES = np.array([f"g{k}" for k in range(1000)], object)
ARMS = pd.Series([0] * 6 + [1] * 6)
VALUES = RNG.normal(size=(12, 300))
SHUFFLE = RNG.permutation(12)


def z_of(data, **options):
    return mixture.detect(data, **options).cases["z"].to_numpy()


@pytest.mark.parametrize(
    ("data", "groups"),
    [
        (pd.DataFrame(VALUES).iloc[SHUFFLE], ARMS),
        (pd.DataFrame(VALUES), ARMS.iloc[SHUFFLE]),
        (pd.DataFrame(VALUES), ARMS[::-1]),
        (pd.DataFrame(VALUES, GENES[:12]), dict(zip(GENES[SHUFFLE], ARMS[SHUFFLE], strict=True))),
        # In these, one side has nothing to align by.
        (VALUES[SHUFFLE], ARMS.iloc[SHUFFLE]),
        (pd.DataFrame(VALUES, GENES[:12]), ARMS),
        (pd.DataFrame(VALUES), ARMS.set_axis(GENES[:12])),
    ],
)
def test_labels_stay_with_their_samples(data, groups):
    expected = z_of(VALUES, groups=ARMS.tolist(), permutations=0)
    np.testing.assert_allclose(z_of(data, groups=groups, permutations=0), expected, atol=1e-9)


@pytest.mark.parametrize("wrap", [pd.Series, lambda z: pd.DataFrame({"z": z})])
def test_a_sorted_first_stage_is_matched_by_its_index(wrap):
    found = mixture.multistage([wrap(FIRST).iloc[np.argsort(FIRST)], wrap(SECOND)])
    assert sorted(found.selected_ids) == mixture.multistage([FIRST, SECOND]).selected_ids


def test_saved_row_numbers_do_not_match_stages(tmp_path):

    def saved(columns):
        pd.DataFrame(columns).to_csv(tmp_path / "stage.csv")
        return gs.io.read_table(tmp_path / "stage.csv")

    kept = mixture.screen(FIRST).selected[::-1]
    stages = [saved({"name": GENES, "z": FIRST}), saved({"name": GENES[kept], "z": SECOND[kept]})]
    expected = mixture.multistage([FIRST, SECOND]).selected
    assert mixture.multistage(stages).selected_ids == GENES[expected].tolist()
    with pytest.raises(InputError, match="look like row numbers"):
        mixture.multistage([saved({"z": FIRST}), saved({"z": SECOND[kept]})])


def test_stages_with_a_two_level_index():
    index = pd.MultiIndex.from_product([range(10), range(100)])
    found = mixture.multistage([pd.Series(FIRST, index), pd.Series(SECOND, index)[::-1]])
    assert found.selected.tolist() == mixture.multistage([FIRST, SECOND]).selected.tolist()


def test_a_stage_without_scores_is_refused():
    with pytest.raises(InputError, match="none of the survivors"):
        mixture.multistage([pd.Series(FIRST, GENES), pd.Series(np.nan, GENES)])


def test_numeric_ids_are_preferred_to_a_few_labels():
    table = pd.DataFrame({"chromosome": "X", "entrez_id": np.arange(1000) + 500, "z": FIRST})
    assert mixture.discover(table).selected_ids[:2] == [500, 501]


def test_the_header_of_a_nameless_series_is_no_p_value(tmp_path):
    path = tmp_path / "p.csv"
    pd.Series(P, GENES).to_csv(path)
    found = mixture.discover(gs.io.read_table(path), kind="p")
    assert found.selected_ids == GENES[mixture.discover(P, kind="p").selected].tolist()
    pd.Series(P).to_csv(path, index=False)
    with pytest.raises(InputError, match="header that pandas writes"):
        mixture.discover(gs.io.read_table(path), kind="p")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"LOG10P": -np.log10(P)}, abs(FIRST)),
        ({"log10_p": np.log10(P)}, abs(FIRST)),
        ({"pvals": P, "logfoldchanges": FIRST / 3}, FIRST),
        ({"score": FIRST + 1}, FIRST + 1),
    ],
)
def test_headings_of_other_programs(columns, expected):
    np.testing.assert_allclose(z_of(pd.DataFrame(columns)), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"log2FoldChange": FIRST}, {}, "holds effects"),
        ({"-logP": -np.log10(P)}, {}, "which log"),
        ({"stat": FIRST**2}, {}, "none is negative"),
        ({"z": FIRST}, {"column": ["z", "Z"]}, "twice"),
        ({"z": FIRST, "g": GENES}, {"id_column": ["g", "g"]}, "twice"),
        ({"z": FIRST, "p": P}, {"column": ["z", "p"]}, "different kinds"),
        ({"z": FIRST, "g": GENES}, {"where": ["g=g1", "g=h"]}, "No row has 'g=h'"),
        ({"z": FIRST, "k": np.nan}, {"where": "k=one"}, "No row has"),
        ({"z": FIRST}, {"moderated": True}, "goes with a matrix"),
    ],
)
def test_what_is_no_z_score_is_refused(columns, options, message):
    with pytest.raises(InputError, match=message):
        mixture.discover(pd.DataFrame(columns), **options)


@pytest.mark.parametrize("n", [30, 3000, 20_000])
@pytest.mark.parametrize("shift", [-3, -6, -9, -30])
def test_scores_far_on_the_other_side_are_no_signal(n, shift):
    z = np.random.default_rng(1).normal(shift, 1, n)
    assert mixture.detect(z, kind="z", test="hc-plus").p_value > 0.99


def test_infinite_replicates_tiny_scores_and_far_plates():
    table = pd.DataFrame({"z_1": FIRST, "z_2": SECOND})
    table.loc[0] = np.inf
    assert mixture.discover(table).selected[0] == 0
    assert not len(mixture.discover(SECOND * 1e-300).selected)
    plate = pd.DataFrame({"x": SECOND + 1e11 * (np.arange(1000) >= 100), "plate": 1})
    plate["block"] = np.arange(1000) // 100
    options = {"column": "x", "plate": "plate", "reference": "block=0"}
    assert mixture.detect(plate, test="max", **options).detected


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_scale_of_an_outcome_does_not_matter(scale):
    np.testing.assert_allclose(
        z_of(VALUES, outcome=ARMS * scale, permutations=0),
        z_of(VALUES, outcome=ARMS, permutations=0),
    )


def test_the_local_rule_at_a_high_level():
    assert rules.by_local_rate(np.array([2.0, 2.1, 9])).select(0.9).tolist() == [True, True, False]


def test_a_design_with_a_tiny_cost():
    with pytest.raises(InputError, match="discovery_cost"):
        mixture.design(n=1000, signals=10, effect=0.1, budget=1e4, discovery_cost=1e-320)
    assert "cases once," in mixture.design(n=10, signals=1, effect=100).summary()


def test_permutations_have_a_limit():
    values = np.random.default_rng(2).normal(size=(200_000, 2))
    with pytest.raises(InputError, match="is 49,651 permutations"):
        mixture.detect(values, groups=np.arange(200_000) % 2, permutations=100_000)
