"""The methods text of modules, enrichment and preservation, from the steps that they recorded."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gpuscreen.errors import counted, percent
from gpuscreen.preprocess.measures import MEASURES
from gpuscreen.report.phrases import BENJAMINI_HOCHBERG, listed
from gpuscreen.report.screen_methods import preparation, steps_of

if TYPE_CHECKING:
    from gpuscreen.network.enrichment import EnrichmentResult
    from gpuscreen.network.preservation import PreservationResult
    from gpuscreen.network.result import ModulesResult

_OVER_TABLE = f"with p-values adjusted over the whole table by {BENJAMINI_HOCHBERG}"


def of_modules(result: "ModulesResult") -> Iterator[str]:
    steps, run = steps_of(result), result.run
    used = steps["modules"]
    yield (
        f"Co-expression modules were sought among {result.p:,} variables, measured in "
        f"{result.n:,} samples, with gpuscreen {run.version} (seed {run.seed})."
    )
    yield from preparation(result)
    yield (
        f"Each variable was joined to its {used['neighbours']} strongest partners by "
        f"{'positive' if used['signed'] else 'absolute'} "
        f"{MEASURES[run.options['method']].description}, less any that chance would give, and this "
        "graph was divided by the Leiden algorithm (Traag, Waltman and van Eck, 2019), with "
        f"gpuscreen's resolution at {used['resolution']:g}."
    )
    yield (
        "A module's eigengene was its first principal component, as in WGCNA (Langfelder and "
        "Horvath, 2008). In several rounds, modules whose eigengenes correlated above "
        f"{used['merge_above']:.3g} were merged, and each variable was placed with the eigengene "
        "that it followed most closely, or in no module."
    )
    yield (
        "The correlation needed was set from shuffled variables, so that at most "
        f"{percent(used['most_placed_by_chance'])} of them were placed and they would make up at "
        f"most {percent(used['most_false_members'])} of a module. A member also needed "
        f"{percent(used['share_of_hub'])} of the correlation of the module's top hub, and a module "
        f"{used['smallest_module']:,} members."
    )
    yield (
        f"This gave {counted(len(result.modules), 'module', 'modules')}, holding "
        f"{result.modules['size'].sum():,} variables."
    )
    if tested := steps.get("traits", {}).get("tested"):
        found = (result.traits["p_value"] <= result.fdr).sum()
        yield (
            f"Each eigengene was tested against {listed(tested)} in a linear model, taking the "
            f"larger p-value of the F test and of {steps['traits']['shuffles']:,} permutations, "
            f"{_OVER_TABLE}; {found:,} of {len(result.traits):,} tests passed at "
            f"{percent(result.fdr)}."
        )
    if result.enrichment is not None and len(result.modules):
        yield _enrichment(result, "Each module")


def of_enrichment(result: "EnrichmentResult") -> Iterator[str]:
    genes = counted(sum(result.sizes.values()), "gene", "genes")
    lists = (
        f"Each of {len(result.sizes):,} lists" if len(result.sizes) > 1 else f"A list of {genes}"
    )
    yield f"Enrichment was tested with gpuscreen {result.run.version}."
    yield _enrichment(result, lists)


def _enrichment(result: Any, subject: str) -> str:
    used, tests = steps_of(result)["enrichment"], result.enrichment
    found = tests.loc[tests["p_value"] <= result.fdr, "gene_set"].nunique()
    sets = counted(used["sets"], "gene set", "gene sets")
    probes = ", allowing for each gene's number of probes" if "p_by_probes" in tests else ""
    source = f" from {used['source']}" if used["source"] else ""
    return (
        f"{subject} was tested for over-representation of {sets}{source} by the hypergeometric "
        f"test{probes}, against a background of {used['background']:,} distinct genes and "
        f"{_OVER_TABLE}; {counted(found, 'set', 'sets')} passed at {percent(result.fdr)}."
    )


def of_preservation(result: "PreservationResult") -> Iterator[str]:
    run, evidence = result.run, result.modules["evidence"]
    yield (
        f"The preservation of {counted(len(evidence), 'module', 'modules')} was tested in "
        f"{result.n:,} samples with gpuscreen {run.version}."
    )
    yield from preparation(result)
    draws = steps_of(result)["preservation"]["permutations"]
    yield (
        f"The mean {MEASURES[run.options['method']].description} among each module's variables was "
        f"compared with that in {draws:,} random modules of the same size, "
        f"drawn from {result.p:,} variables (seed {run.seed}), {_OVER_TABLE}."
    )
    preserved = counted((evidence != "none").sum(), "was", "were")
    yield (
        f"At {percent(result.fdr)}, {preserved} preserved. Of those, "
        f"{(evidence == 'strong').sum():,} had z above 10, the customary bound for strong evidence "
        "(Langfelder, Luo, Oldham and Horvath, 2011)."
    )
