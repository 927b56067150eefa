import numpy as np
import pytest
from scipy import linalg

import gpuscreen as gs


@pytest.mark.parametrize("n", [2, 3, 9, 10, 100])
@pytest.mark.parametrize("order", ["C", "F"])
def test_scores_are_helmert_contrasts_of_unit_length(n, order):
    values = np.random.default_rng(n).normal(size=(n, 3_000)).copy(order)
    contrasts = linalg.helmert(n) @ values
    assert np.allclose(
        gs.uscores(values), contrasts / np.linalg.norm(contrasts, axis=0), atol=1e-11
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, np.float16, np.float32])
def test_any_real_type(dtype):
    values = np.random.default_rng(0).integers(0, 127, size=(12, 40))
    assert np.allclose(gs.uscores(values.astype(dtype)), gs.uscores(values * 1.0), atol=1e-14)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1, 2.0**45), (2.0**-1070, 0), (2.0**1020, 0), (2.0**-520, 0)]
)
def test_huge_means_and_extreme_scales(scale, shift):
    values = np.random.default_rng(0).integers(-7, 8, size=(12, 40)).astype(float)
    assert np.allclose(gs.uscores(values * scale + shift), gs.uscores(values), atol=1e-14)


def test_a_constant_has_no_score():
    scores = gs.uscores([[0.1, 1], [0.1, 2], [0.1, 4]])
    assert np.isnan(scores).tolist() == [[True, False]] * 2


@pytest.mark.parametrize(("value", "message"), [(np.nan, "missing"), (-np.inf, "infinite")])
def test_values_must_be_finite(value, message):
    with pytest.raises(gs.InputError, match=message) as caught:
        gs.uscores([[1, 1], [2, 2], [3, value]])
    assert "variable 1, sample 2" in str(caught.value)
