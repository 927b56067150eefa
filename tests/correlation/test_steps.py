"""A result records what was done, and its methods text claims nothing else."""

import inspect

import numpy as np
import pytest
from scipy import special

import gpuscreen as gs
from gpuscreen import calls
from gpuscreen.declare import parameters

RNG = np.random.default_rng(0)
NORMAL_SCORES = special.ndtri((RNG.random((2_000, 100)).argsort(axis=0) + 0.5) / 2_000)


@pytest.mark.parametrize(
    ("values", "methods", "said"),
    [
        (RNG.lognormal(size=(30, 200)), ["sampling"], "by sampling permutations"),
        (NORMAL_SCORES, ["closed form"], "Gaussian variables, which these"),
        (RNG.lognormal(size=(5_000, 30)), ["saddlepoint"], "by a saddlepoint approximation"),
    ],
    ids=["sampled", "closed form", "saddlepoint"],
)
def test_the_null_is_described_as_it_was_found(values, methods, said):
    result = gs.auto(values)
    steps = {step.name: step.details for step in result.run.steps}
    assert steps["adaptive null"] == {"methods": methods}
    text = gs.plots.methods(result).methods
    assert said in text
    assert ("sampling" in text) == (methods == ["sampling"])
    assert "were permuted" not in text


def test_steps_name_their_matrix_and_outlast_saving(tmp_path):
    a, b = RNG.lognormal(size=(2, 30, 60))
    result = gs.cross(a, b, transform=["none", "log2"], remove_pcs=1, calibration="theory")
    assert [(step.name, step.matrix) for step in result.run.steps] == [
        ("principal components", "matrix a"),
        ("log2", "matrix b"),
        ("gaussian null", None),
    ]
    assert gs.load(gs.save(result, tmp_path)).run.steps == result.run.steps


@pytest.mark.parametrize("name", calls.JOBS)
def test_help_shows_every_option_and_an_example(name):
    call = calls.call(name)
    signature, text = inspect.signature(call.function), inspect.getdoc(call.function)
    for option, declared in parameters(call.options).items():
        assert signature.parameters[option].default == declared.default
    assert ">>>" in text
