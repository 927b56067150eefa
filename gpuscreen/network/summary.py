"""What modules were found, in plain words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from gpuscreen.errors import counted, option_name, percent, quoted
from gpuscreen.network.options import FDR
from gpuscreen.preprocess.wording import what_was_done

if TYPE_CHECKING:
    from gpuscreen.network.result import ModulesResult

MODULES_DESCRIBED = 8
_LEAST_CHANCE = 0.001  # Too few shuffled genes are placed to measure a smaller one.


def headline(result: "ModulesResult") -> str:
    return f"{_found(result)} {_to_quote(result)}" if len(result.modules) else _found(result)


def summarise(result: "ModulesResult") -> str:
    parts = {
        "Found": _found(result),
        "To quote": _to_quote(result) if len(result.modules) else None,
        "Traits": _traits(result),
        "Gene sets": _gene_sets(result),
        "Modules": "".join(f"\n  {line}" for line in _modules(result)),
        "Data": what_was_done(result.run, len(result.dropped)),
        "Next": " ".join(_next_steps(result)),
    }
    lines = (f"{label}: {text}".replace(" \n", "\n") for label, text in parts.items() if text)
    kind = "Signed" if result.run.options["signed"] else "Unsigned"
    return "\n".join([f"{kind} modules of {result.p:,} genes in {result.n:,} samples.", *lines])


def _found(result: "ModulesResult") -> str:
    if not len(result.modules):
        used = next(step for step in result.run.steps if step.name == "modules").details
        return (
            f"No module: among {result.p:,} genes, no {used['smallest_module']} or more move "
            "together more than chance allows."
        )
    modules = counted(len(result.modules), "module holds", "modules hold")
    return f"{modules} {result.modules['size'].sum():,} of the {result.p:,} genes."


def _to_quote(result: "ModulesResult") -> str:
    chance = f"about {result.placed_by_chance:.1%}"
    if result.placed_by_chance < _LEAST_CHANCE:
        chance = f"under {percent(_LEAST_CHANCE)}"
    return f"A gene that is related to nothing has a chance of {chance} of being put in a module."


def _traits(result: "ModulesResult") -> str | None:
    if not len(result.traits):
        return None
    found = result.traits[result.traits["p_value"] <= FDR]
    rate = f"at a false discovery rate of {percent(FDR)}"
    if len(found):
        modules = counted(found["module"].nunique(), "module follows", "modules follow")
        return f"{modules} one, {rate}. The clearest is {_trait_test(found.iloc[0])}."
    best, tests = result.traits.nsmallest(1, "p_unadjusted").iloc[0], len(result.traits)
    if best["p_unadjusted"] * tests > FDR:
        return f"No module follows one, {rate}."
    # A small group can be shuffled in so few ways that even r = 1 may not pass.
    return (
        f"None passes {rate}. The clearest is {_trait_test(best)}, but {best['p_shuffled']:.2%} "
        f"of shuffled tests do as well, which is too many for {counted(tests, 'test', 'tests')}. "
        "More samples in each group would settle it."
    )


def _trait_test(test: pd.Series) -> str:
    group = f", highest in {quoted(test['group'])}" if test["groups"] > 2 else ""
    group = f" for {quoted(test['group'])}" if test["groups"] == 2 else group
    return f"module {test['module']} with {quoted(test['trait'])} (r = {test['r']:.2f}{group})"


def _gene_sets(result: "ModulesResult") -> str | None:
    if result.enrichment is None or not len(result.modules):
        return None
    found = result.enrichment[result.enrichment["p_value"] <= FDR]
    enriched = "None is enriched"
    if len(found):
        modules = counted(found["module"].nunique(), "module", "modules")
        enriched = f"{counted(found['gene_set'].nunique(), 'is', 'are')} enriched, in {modules}"
    return f"{enriched}, at a false discovery rate of {percent(FDR)}."


def _modules(result: "ModulesResult") -> Iterator[str]:
    """Those that follow a trait most clearly, then the largest."""
    traits, modules = result.traits, result.modules.set_index("module", drop=False)
    order = dict.fromkeys([*traits.loc[traits["p_value"] <= FDR, "module"], *modules.index])
    for row in modules.loc[list(order)[:MODULES_DESCRIBED]].to_dict("records"):
        parts = [f"{row['size']:,} genes", f"hubs {row['hubs']}"]
        parts += [f"follows {quoted(row['trait'])}"] if row.get("trait") else []
        parts += [f"enriched in {row['gene_set']}"] if row.get("gene_set") else []
        yield f"Module {row['module']}: {'; '.join(parts)}."
    if (more := len(result.modules) - MODULES_DESCRIBED) > 0:
        yield f"The table of modules has {more:,} more."


def _next_steps(result: "ModulesResult") -> Iterator[str]:
    if not len(result.modules):
        yield "Weak modules take more samples to show."
        yield f"Try {option_name('most_variable')}, to leave out genes that are mostly noise."
        yield "A correlation screen finds smaller groups."
        return
    if (result.traits["p_value"] <= FDR).any():
        yield f"If a trait is technical, such as a batch, name it in {option_name('covariates')}."
    elif result.samples.shape[1] == 1:
        yield "A sample sheet would show which modules follow a trait or a batch."
    if result.enrichment is None:
        yield f"To test for pathways, give a GMT file as {option_name('gene_sets')}."
    yield f"For more or fewer modules, raise or lower {option_name('resolution')}."
