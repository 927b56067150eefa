"""Screening z-scores for sparse signals: detect, fit, discover, screen, and plan the stages."""

from gpuscreen.mixture.detection import Detection, detect
from gpuscreen.mixture.discovery import Discovery, discover
from gpuscreen.mixture.fitting import Fit, fit
from gpuscreen.mixture.screening import Screen, screen
from gpuscreen.mixture.stages import Multistage, multistage
from gpuscreen.mixture.statistics.global_tests import critical_value, tail_probability
from gpuscreen.mixture.theory.phases import Boundaries, LimitLaw, boundaries, limit_law
from gpuscreen.mixture.theory.planning import Design, design

__all__ = [
    "Boundaries",
    "Design",
    "Detection",
    "Discovery",
    "Fit",
    "LimitLaw",
    "Multistage",
    "Screen",
    "boundaries",
    "critical_value",
    "design",
    "detect",
    "discover",
    "fit",
    "limit_law",
    "multistage",
    "screen",
    "tail_probability",
]
