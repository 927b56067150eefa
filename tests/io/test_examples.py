"""The examples in the docstrings of the public calls."""

import doctest
import inspect

import pytest

import gpuscreen as gs

CALLS = [name for name in gs.io.__all__ if inspect.isfunction(getattr(gs.io, name))]


@pytest.mark.parametrize("name", CALLS)
def test_a_public_call_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(getattr(gs.io, name).__doc__, {}, name, None, 0)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted
    assert not outcome.failed
