"""Small studies for the tests of plots, and ways to read a figure."""

import numpy as np
import pandas as pd

import gpuscreen as gs

MARKUP = [
    "<img src=x onerror=alert(1)>",
    "<a href='//x'>a</a>",
    "</script><b>b</b>",
    "%{x}{{7*7}}",
    "$x^2$&amp;",
]


def study(n=40, p=60, seed=0, names=None):
    """Variables 0 to 5 follow one signal, and 7 opposes 6. All values are positive."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n, p))
    values[:, :6] += 3 * rng.normal(size=(n, 1))
    values[:, 7] -= 4 * values[:, 6]
    info = pd.DataFrame(
        {
            "batch": np.resize(["x", "y"], n),
            "age": rng.normal(50, 9, n),
            "weight": rng.uniform(0.5, 2, n),
        }
    )
    variables = names or [f"g{k}" for k in range(p)]
    return gs.Matrix(values + 30, variables, [f"s{seed}_{k}" for k in range(n)], info)


def marked_up():
    """Every name that a user can choose holds markup."""
    plain = study(n=30, p=12)
    info = pd.DataFrame({MARKUP[0]: np.resize(MARKUP[1:4], 30)})
    variables = [*MARKUP, *plain.variables[5:]]
    samples = [f"{k}{MARKUP[k % 5]}" for k in range(30)]
    return gs.Matrix(plain.values, variables, samples, info, notes=MARKUP, source=MARKUP[0])


def scores(n=2_000, signals=60, size=4.0, seed=0):
    z = np.random.default_rng(seed).normal(size=n)
    z[:signals] += size
    return z


def trace(figure, name):
    """The one trace whose name starts so."""
    (found,) = (trace for trace in figure.data if trace.name.startswith(name))
    return found


def xy(trace):
    return np.array(trace.x, float), np.array(trace.y, float)


def clicks(figure, key):
    return [point for trace in figure.data for point in trace.customdata or () if key in point]
