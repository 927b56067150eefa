"""What modules were found, in plain words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gpuscreen.errors import counted, option_name, percent, quoted
from gpuscreen.network.options import FDR

if TYPE_CHECKING:
    from gpuscreen.network.result import ModulesResult

MODULES_DESCRIBED = 8


def headline(result: "ModulesResult") -> str:
    if not len(result.modules):
        return (
            f"No modules: among {result.p:,} genes in {result.n:,} samples, no group moves "
            "together more than chance allows."
        )
    count, placed = len(result.modules), result.modules["size"].sum()
    chance = percent(max(round(result.placed_by_chance, 3), 0.001))
    return (
        f"{counted(count, 'module holds', 'modules hold')} {placed:,} of {result.p:,} genes, in "
        f"{result.n:,} samples. A gene that is related to nothing has a chance of "
        f"{'about' if result.placed_by_chance >= 0.001 else 'under'} {chance} of being put in one."
    )


def summarise(result: "ModulesResult") -> str:
    if not len(result.modules):
        advice = (
            "Weak modules take more samples to show. Check that the values are on a log scale, "
            f"and try {option_name('most_variable')} to leave out genes that are mostly noise."
        )
        return f"{headline(result)}\n{advice}"
    return "\n".join([headline(result), *_findings(result), *_modules(result), *_advice(result)])


def _findings(result: "ModulesResult") -> Iterator[str]:
    rate = f"at a false discovery rate of {percent(FDR)}"
    if len(traits := result.traits):
        found = traits[traits["p_value"] <= FDR]
        if len(found):
            best: Any = found.iloc[0]
            follow = counted(found["module"].nunique(), "module follows", "modules follow")
            yield (
                f"{follow} a trait, {rate}. The clearest is module {best['module']} with "
                f"{quoted(best['trait'])} (r = {best['r']:.2f}"
                + (f", for {quoted(best['group'])})." if best["group"] else ").")
            )
        else:
            yield f"No module follows a trait, {rate}."
    if (sets := result.enrichment) is not None:
        found = sets[sets["p_value"] <= FDR]
        enriched = counted(found["gene_set"].nunique(), "gene set is", "gene sets are")
        modules = counted(found["module"].nunique(), "module", "modules")
        yield (
            f"{enriched} enriched in {modules}, {rate}."
            if len(found)
            else (f"No gene set is enriched in a module, {rate}.")
        )


def _modules(result: "ModulesResult") -> Iterator[str]:
    for row in result.modules.head(MODULES_DESCRIBED).to_dict("records"):
        parts = [f"{row['size']:,} genes", f"hubs {row['hubs']}"]
        parts += [f"follows {quoted(row['trait'])}"] if row.get("trait") else []
        parts += [f"enriched in {row['gene_set']}"] if row.get("gene_set") else []
        yield f"  Module {row['module']}: {'; '.join(parts)}."
    if (more := len(result.modules) - MODULES_DESCRIBED) > 0:
        yield f"  The table of modules has {more:,} more."


def _advice(result: "ModulesResult") -> Iterator[str]:
    if (result.traits["p_value"] <= FDR).any():
        yield f"If a trait is technical, such as a batch, name it in {option_name('covariates')}."
    elif result.samples.shape[1] == 1:
        yield "A sample sheet would show which modules follow a trait, or a batch."
    if result.enrichment is None:
        yield f"To test the modules for pathways, give a GMT file as {option_name('gene_sets')}."
    yield f"For more or fewer modules, raise or lower {option_name('resolution')}."
