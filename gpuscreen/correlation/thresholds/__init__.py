"""The rules that set a screen's thresholds, by the option that chooses each."""

from collections.abc import Mapping
from typing import Any

from gpuscreen.correlation.thresholds.base import Rule
from gpuscreen.correlation.thresholds.familywise import Familywise
from gpuscreen.correlation.thresholds.fdr import FalseDiscoveryRate
from gpuscreen.correlation.thresholds.fixed import Fixed
from gpuscreen.correlation.thresholds.neighbours import StrongestPartners
from gpuscreen.correlation.thresholds.top import Top

RULES: dict[str, type[Rule]] = {
    "alpha": Familywise,
    "rho": Fixed,
    "fdr": FalseDiscoveryRate,
    "top": Top,
}


def rule_of(options: Mapping[str, Any]) -> Rule:
    """The one that a screen's options choose."""
    chosen = [rule(options[name]) for name, rule in RULES.items() if options.get(name) is not None]
    if k := options.get("neighbours"):
        return StrongestPartners(k, *chosen)
    return chosen[0]
