"""The calls that the command line and the service offer, with what declares their options."""

from collections.abc import Callable
from typing import Any

from gpuscreen import mixture
from gpuscreen.mixture import options

ON_SCORES: dict[Any, type] = {
    mixture.detect: options.DetectOptions,
    mixture.fit: options.FitOptions,
    mixture.discover: options.DiscoverOptions,
    mixture.screen: options.ScreenOptions,
    mixture.multistage: options.MultistageOptions,
}
FROM_SIZES: tuple[Callable[..., Any], ...] = mixture.design, mixture.boundaries, mixture.limit_law
"""These take no data, and declare their own parameters."""
