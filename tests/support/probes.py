"""A small array study as files, for testing that each interface reads and chooses alike."""

from pathlib import Path

import numpy as np
import pandas as pd

PROBES = [f"{1000 + k}_at" for k in range(80)]
SYMBOLS = ["TP53", "TP53", "MDM2", "<b>X</b>", "", *(f"G{k}" for k in range(5, 80))]
SAMPLES = [f"s{k}" for k in range(36)]


def write_study(folder):
    """The first five probes follow the trait weight, and G5 is raised in arm y."""
    folder, random = Path(folder), np.random.default_rng(16)
    sheet = pd.DataFrame(
        {"arm": list("xyz") * 12, "lineage": ["B"] * 30 + ["T"] * 6, "age": range(20, 56)},
        pd.Index(SAMPLES, name="sample"),
    )
    values, weight = random.normal(size=(80, 36)), random.normal(size=36)
    values[:5] += 12 * weight
    values[5] += 9 * (sheet["arm"] == "y")
    genes = pd.DataFrame(values.round(4), pd.Index(PROBES, name="probe"), SAMPLES)
    traits = {"weight": weight, "height": random.normal(size=36), "cage:row": random.random(36)}
    genes.to_csv(folder / "genes.tsv", sep="\t")
    pd.DataFrame(traits, pd.Index(SAMPLES, name="x")).to_csv(folder / "traits.csv")
    sheet.to_csv(folder / "sheet.csv")
    annotation = pd.DataFrame({"Probe Set ID": PROBES, "Gene Symbol": SYMBOLS})
    annotation.to_csv(folder / "array.chip", sep="\t", index=False)
    return folder
