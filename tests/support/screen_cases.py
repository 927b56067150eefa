"""One small screen for each option, for tests that the answer is the same wherever it runs."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

import gpuscreen as gs

SAMPLES, VARIABLES = 24, 120
SHEET = pd.DataFrame(
    {"batch": np.resize(["x", "y"], SAMPLES), "age": np.linspace(20.5, 70, SAMPLES)}
)


def gaussian(random):
    """With correlated pairs, the same ones in every matrix."""
    values = random.standard_normal((SAMPLES, VARIABLES))
    values[:, 60:80] = values[:, :20] * np.resize([1, -1], 20) + 0.2 * values[:, 60:80]
    return values


def awkward(random):
    values = gaussian(random)
    values[:, 1] += 1e9
    values[:, 2] *= 1e-200
    values[:, 3] *= 1e200
    values[:, 30] = 7
    values[:, 31] = values[:, 32]
    return values


def skewed(random):
    values = gaussian(random)
    values[:, ::3] = np.exp(2 * values[:, ::3])
    return values


def with_missing(random):
    values = gaussian(random)
    values[random.random(values.shape) < 0.02] = np.nan
    return values


def counts(random):
    return random.poisson(50 * np.exp(gaussian(random))).astype(np.int32)


def single_precision(random):
    return np.asfortranarray(gaussian(random), np.float32)


@dataclass(frozen=True)
class Case:
    screen: str
    options: dict = field(default_factory=dict)
    data: object = gaussian

    def __str__(self):
        options = (f"{name}={value}" for name, value in self.options.items())
        return "-".join([self.screen, self.data.__name__, *options])

    def run(self, put=np.asarray, **placement):
        return getattr(gs, self.screen)(*self.matrices(put), **self.options, **placement)

    def matrices(self, put=np.asarray):
        random = np.random.default_rng(0)
        a, b = (self.data(random) for _ in range(2))

        def labelled(values):
            names = [f"g{k}" for k in range(values.shape[1])]
            return gs.Matrix(put(values), names, sample_info=SHEET[: len(values)])

        matrices = {
            "auto": [labelled(a)],
            "cross": [labelled(a[:, :50]), labelled(a[:, 50:])],
            "persistent": [[labelled(a), labelled(b[:20])]],
        }
        if "by" in self.options or "variables" in self.options:
            matrices[self.screen] = matrices["auto"]
        return matrices[self.screen]


THEORY = {"calibration": "theory"}

# Add a line for each option. Every case runs with both kernels, and must find some edge.
# The interpreter takes a tenth of a second for a tile, so keep permutations few.
CASES = [
    Case("auto", THEORY),
    Case("auto", THEORY, awkward),
    Case("auto", THEORY, single_precision),
    Case("auto", THEORY | {"transform": "none"}, counts),
    Case("auto", THEORY | {"rho": 0.1, "max_edges": 50}),
    Case("cross", THEORY),
    Case("cross", THEORY | {"rho": 0.3}, awkward),
    Case("persistent", THEORY),
    Case("persistent", THEORY | {"rho": 0.5}, awkward),
    Case("auto", {}, skewed),
    Case("auto", {}, awkward),
    Case("auto", {}, with_missing),
    Case("auto", {"missing": "drop"}, with_missing),
    Case("auto", {"transform": "log-normalise"}, counts),
    Case("auto", {"transform": "log1p", "min_mean": 60, "most_variable": 100}, counts),
    Case("auto", {"top": 10}),
    Case("auto", {"neighbours": 3}),
    Case("auto", {"method": "partial", "neighbours": 2}),
    Case("auto", {"covariates": ["batch", "g5"], "calibration": "theory"}),
    Case("cross", {"neighbours": 2, "sign": "positive", "fdr": 0.1}, with_missing),
    Case("auto", {"fdr": 0.1}),
    Case("auto", {"sign": "negative", "min_abs_r": 0.9}),
    Case("auto", THEORY | {"hub_degree": 2, "rho": 0.4}),
    Case("auto", {"components": True, "curve": True}),
    Case("auto", {"method": "spearman"}),
    Case("auto", {"method": "bicor"}),
    Case("auto", {"covariates": "batch"}),
    Case("auto", THEORY | {"remove_pcs": 1, "sample_weights": "age"}),
    Case("auto", {"calibration": "permutation", "permutations": 19, "alpha": 0.1}),
    Case("auto", {"calibration": "permutation", "permutations": 19, "alpha": 0.1}, with_missing),
    Case("cross", {}, skewed),
    Case("cross", {"top": 10}, with_missing),
    Case("cross", {"variables": ["g0", "g1"]}),
    Case("persistent", {"require": "each", "subsets": True}, skewed),
    Case("persistent", {}, skewed),
    Case("persistent", {"fdr": 0.1}),
    Case("auto", {"hub_degree": 2, "fdr": 0.4}),
    Case("auto", {"transform": "residuals"}, counts),
    Case("persistent", THEORY | {"by": "batch"}),
]


def assert_same(actual, expected, name="result"):
    if dataclasses.is_dataclass(expected):
        for part in dataclasses.fields(expected):
            if part.name != "run":
                assert_same(getattr(actual, part.name), getattr(expected, part.name), part.name)
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-6, atol=1e-12, obj=name)
    elif np.asarray(expected).dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-12, err_msg=name)
    else:
        assert actual == expected, name
