"""Every kind of screen by name, and what one would cost."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpuscreen.changes.cost import probe_differential
from gpuscreen.changes.kind import Differential
from gpuscreen.changes.screen import differential
from gpuscreen.correlation import screens
from gpuscreen.correlation.estimate import Estimate, Probe, estimated, probe_screen
from gpuscreen.correlation.kinds import KINDS
from gpuscreen.correlation.kinds.base import BaseKind
from gpuscreen.errors import InputError
from gpuscreen.results import Result


class Screen(NamedTuple):
    kind: type[BaseKind]
    function: Callable[..., Result]
    probe: Probe


SCREENS = {name: Screen(kind, getattr(screens, name), probe_screen) for name, kind in KINDS.items()}
SCREENS[Differential.name] = Screen(Differential, differential, probe_differential)


def estimate(kind: str, /, *data: Any, **options: Any) -> Estimate:
    """The time and memory of a screen, from a probe of a second or so.

    Parameters
    ----------
    kind : "auto", "cross", "persistent" or "differential"
    *data, **options
        The arguments of that screen. A screen that would be refused for its options or its size
        is refused here too; a bad value may be missed.

    Examples
    --------
    >>> estimate("auto", np.random.default_rng(0).normal(size=(30, 1000))).scans
    1
    """
    if kind not in list(SCREENS) or not 1 <= len(data) <= len(SCREENS[kind].kind.inputs):
        raise InputError(
            f"Give one of {', '.join(map(repr, SCREENS))}, then that screen's own arguments: "
            "estimate('auto', matrix)."
        )
    return estimated(SCREENS[kind].kind, SCREENS[kind].probe, data, options)
