"""Exact, fast correlation screening of large expression matrices, on a GPU or a CPU."""

import importlib
from typing import TYPE_CHECKING, Any

from gpuscreen.errors import DeviceError, InputError
from gpuscreen.version import __version__

if TYPE_CHECKING:
    from gpuscreen import io, mixture, plots
    from gpuscreen.changes.result import DifferentialResult
    from gpuscreen.changes.screen import differential
    from gpuscreen.client import Client
    from gpuscreen.correlation import theory
    from gpuscreen.correlation.result import ScreenResult
    from gpuscreen.correlation.screens import auto, cross, persistent, uscores
    from gpuscreen.diagnostics.overview import samples
    from gpuscreen.explore.comparison import compare
    from gpuscreen.explore.partners import partners
    from gpuscreen.io import load, read, save
    from gpuscreen.matrix import Matrix
    from gpuscreen.network.enrichment import enrichment
    from gpuscreen.network.modules import modules
    from gpuscreen.network.preservation import preservation
    from gpuscreen.network.result import ModulesResult
    from gpuscreen.screens import estimate

# Each name is imported on first use, so that a command pays only for what it needs.
_HOMES = {
    "Client": "gpuscreen.client",
    "DifferentialResult": "gpuscreen.changes.result",
    "Matrix": "gpuscreen.matrix",
    "ModulesResult": "gpuscreen.network.result",
    "ScreenResult": "gpuscreen.correlation.result",
    "auto": "gpuscreen.correlation.screens",
    "compare": "gpuscreen.explore.comparison",
    "cross": "gpuscreen.correlation.screens",
    "differential": "gpuscreen.changes.screen",
    "enrichment": "gpuscreen.network.enrichment",
    "estimate": "gpuscreen.screens",
    "load": "gpuscreen.io",
    "modules": "gpuscreen.network.modules",
    "partners": "gpuscreen.explore.partners",
    "persistent": "gpuscreen.correlation.screens",
    "preservation": "gpuscreen.network.preservation",
    "read": "gpuscreen.io",
    "samples": "gpuscreen.diagnostics.overview",
    "save": "gpuscreen.io",
    "uscores": "gpuscreen.correlation.screens",
}
_MODULES = {
    "io": "gpuscreen.io",
    "mixture": "gpuscreen.mixture",
    "plots": "gpuscreen.plots",
    "theory": "gpuscreen.correlation.theory",
}

__all__ = [
    "Client",
    "DeviceError",
    "DifferentialResult",
    "InputError",
    "Matrix",
    "ModulesResult",
    "ScreenResult",
    "__version__",
    "auto",
    "compare",
    "cross",
    "differential",
    "enrichment",
    "estimate",
    "io",
    "load",
    "mixture",
    "modules",
    "partners",
    "persistent",
    "plots",
    "preservation",
    "read",
    "samples",
    "save",
    "theory",
    "uscores",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(_MODULES[name])
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'gpuscreen' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
