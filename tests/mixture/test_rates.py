"""A quick slice of the simulation studies. Bands widen with the standard error of so few runs."""

import pytest

from studies import mixture_papers, mixture_rates, mixture_real

TABLES = mixture_rates.TABLES | mixture_papers.TABLES


@pytest.mark.parametrize(
    ("table", "row", "runs"),
    [
        ("default-null", 3, 60),
        ("default-null", 7, 60),
        ("default-signals", 0, 15),
        ("default-signals", 2, 15),
        ("default-signals", 3, 25),
        ("default-signals", 6, 15),
        ("sign-rule", 0, 10),
        ("sign-rule", 1, 10),
        ("stages", 0, 8),
        ("independent-null", 5, 50),
        ("independent-signals", 2, 25),
        ("independent-signals", 12, 10),
        ("independent-signals", 20, 10),
        ("independent-signals", 24, 25),
        ("barely-detectable", 1, 25),
        ("detection", 1, 500),
        ("cai-sun-1", 4, 25),
    ],
)
def test_rates_are_within_their_bands(table, row, runs):
    scenario = TABLES[table].scenarios[row]
    rates = scenario.measure(runs)
    assert scenario.bands
    assert not scenario.missed_bands(rates), (scenario.name, rates)


@pytest.mark.parametrize("table", ["scores-signals", "matrix-signals"])
def test_rates_on_real_splits_are_within_their_bands(shared, table):
    scenarios = mixture_real.tables(shared / "data")[table].scenarios
    scenario = next(each for each in scenarios if each.name == "Golub, 6 v 6")
    rates = scenario.measure(30)
    assert scenario.bands
    assert not scenario.missed_bands(rates), rates
