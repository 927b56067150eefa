"""The kinds of screen, by name."""

from gpuscreen.correlation.kinds.auto import Auto
from gpuscreen.correlation.kinds.base import Kind
from gpuscreen.correlation.kinds.cross import Cross
from gpuscreen.correlation.kinds.persistent import Persistent

KINDS: dict[str, type[Kind]] = {kind.name: kind for kind in (Auto, Cross, Persistent)}
