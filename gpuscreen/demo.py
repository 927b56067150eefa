"""A simulated study of the size of Hero and Rajaratnam's, with groups of genes planted in it."""

from typing import Annotated

import numpy as np
import pandas as pd

from gpuscreen.declare import About
from gpuscreen.matrix import Matrix

GENES = 22_283
SAMPLES = {"A": 20, "B": 22, "C": 23, "D": 22}
# Groups of genes that follow one signal: how many genes, and in which treatments.
PLANTED = [(30, "ABCD"), (20, "AB"), (15, "D")]
CORRELATION = 0.98


def demo_matrix(
    seed: Annotated[int, About("The seed of the simulation.", at_least=0)] = 0,
) -> Matrix:
    """The study as one matrix, whose sample sheet has the column "treatment".

    A planted gene is named for the treatments in which it is correlated, as in "planted_AB_7".
    """
    random = np.random.default_rng(seed)
    study = {name: random.normal(size=(n, GENES)) for name, n in SAMPLES.items()}
    genes = [f"gene_{index + 1}" for index in range(GENES)]
    unused = iter(random.permutation(GENES).tolist())
    for size, treatments in PLANTED:
        members = sorted(next(unused) for _ in range(size))
        for number, index in enumerate(members, 1):
            genes[index] = f"planted_{treatments}_{number}"
        for name in treatments:
            signal = random.normal(size=(SAMPLES[name], 1))
            study[name][:, members] += signal * np.sqrt(CORRELATION / (1 - CORRELATION))
    treatment_of = {f"{name}{k + 1}": name for name, n in SAMPLES.items() for k in range(n)}
    return Matrix(
        np.concatenate(list(study.values())),
        variables=genes,
        samples=list(treatment_of),
        sample_info=pd.DataFrame({"treatment": pd.Series(treatment_of)}),
        notes=["These data are simulated. Only the genes named planted_* are correlated."],
        source="demo",
    )
