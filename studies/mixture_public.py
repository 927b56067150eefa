"""What the mixture calls find in public score files.

    python -m studies.mixture_public FOLDER

docs/mixture-error-rates.md names the files and their sources.
"""

import sys
from pathlib import Path

from gpuscreen import io, mixture
from studies.mixture_simulation import print_heading, print_row

SETTINGS = [{}, {"null": "empirical"}, {"rule": "lfdr"}, {"rule": "lfdr", "null": "empirical"}]
COMPOUNDS = {
    "column": "Value",
    "plate": "Plate_ID",
    "replicate_by": "Compound_ID",
    "where": "Run_Intent=PRIMARYSCREEN",
    "reference": "Well_Type=compound",
    "direction": "down",
}


def main(folder: Path) -> None:
    print_heading("data", "options", "null", "null share", "lfdr <= 0.2", "FDR 0.05", "FDR 0.1")
    for name in ("prostate_z", "hiv_z", "hedenfalk_p"):
        table = io.read_table(folder / f"{name}.tsv")
        for options in SETTINGS:
            counts = [len(mixture.discover(table, fdr=q, **options).selected) for q in (0.05, 0.1)]
            fit = mixture.fit(table, null=options.get("null", "theoretical"))
            null = f"N({fit.null_mean:.3f}, {fit.null_sd:.3f}^2)"
            fitted = [null, f"{1 - fit.proportion:.3f}", (fit.lfdr <= 0.2).sum()]
            print_row([name, options, *fitted, *counts])

    wells = io.read_table(folder / "kcviab_rnai_screen.tsv.gz")
    kinds = ["pos", "neg", "sample", "other"]
    print_heading("RNAi screen", *kinds)
    print_row(["wells", *((wells["Content"] == kind).sum() for kind in kinds)])
    raw = {"column": ["raw_1", "raw_2"], "plate": "Plate", "transform": "log2"}
    down = {"direction": "down"}
    for call, options in [
        (mixture.discover, {}),
        (mixture.discover, down),
        (mixture.discover, down | raw | {"reference": "Content=sample"}),
        (mixture.discover, down | {"rule": "sign"}),
        (mixture.screen, down),
    ]:
        chosen = wells["Content"][call(wells, **options).selected]
        print_row([f"{call.__name__} {options}", *((chosen == kind).sum() for kind in kinds)])
    cases = mixture.discover(wells, **down).cases
    missed = cases["z"][(wells["Content"] == "pos") & ~cases["selected"]]
    print(f"\nPositive controls that are missed have z = {sorted(missed.round(1))}.")

    wells = io.read_table(folder / "mdmx_compound_screen.tsv.gz")
    found = mixture.discover(wells, **COMPOUNDS)
    retested = set(wells["Compound_ID"][wells["Run_Intent"] == "CONFIRMATION_IN_DOSE"])
    retested &= set(found.cases["id"])
    print(
        f"Compound screen: {len(found.selected)} of {found.n:,} are discovered, among them "
        f"{len(retested & set(found.selected_ids))} of the {len(retested)} retested in dose."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
