"""A small study with three modules, a trait and gene sets, for the tests of the interfaces."""

import numpy as np
import pandas as pd

import gpuscreen as gs

SIZES = [50, 35, 25]


def study(seed=0, n=48):
    """The second module is higher in group y, and the last gene is constant."""
    random = np.random.default_rng(seed)
    signals, values = random.normal(size=(n, 3)), random.normal(size=(n, 400))
    signals[1::2, 1] += 2
    values[:, : sum(SIZES)] += 2 * signals.repeat(SIZES, axis=1)
    values[:, -1] = 1
    sheet = {
        "group": ["x", "y"] * (n // 2),
        "site": ["p", "q", "r"] * (n // 3),
        "age": random.normal(50, 9, n).round(1),
    }
    genes, samples = [f"G{k}" for k in range(400)], [f"s{seed}_{k}" for k in range(n)]
    return gs.Matrix(values.round(4), genes, samples, pd.DataFrame(sheet))


SETS = {
    "first": [f"G{k}" for k in range(10, 40)],
    "second": [f"G{k}" for k in range(55, 80)],
    "elsewhere": [f"G{k}" for k in range(300, 340)],
}


def write_study(folder):
    """expr.tsv, other.tsv, samples.tsv and sets.gmt."""
    gs.io.write_matrix(matrix := study(), folder / "expr.tsv")
    gs.io.write_matrix(study(1), folder / "other.tsv")
    matrix.sample_info.set_axis(matrix.samples).to_csv(folder / "samples.tsv", sep="\t")
    lines = ("\t".join([name, "about it", *genes]) + "\n" for name, genes in SETS.items())
    (folder / "sets.gmt").write_text("".join(lines))
