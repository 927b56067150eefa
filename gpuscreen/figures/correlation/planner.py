"""Figures for planning a screen, from its sizes alone."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from gpuscreen.correlation import theory
from gpuscreen.correlation.theory import study, tail
from gpuscreen.declare import About
from gpuscreen.errors import percent
from gpuscreen.figures.parts import axis, layout, line, log_axis, points
from gpuscreen.figures.theme import BLUE, GREEN, GREY, INK, VERMILLION, Json, Plot

FEWEST_SAMPLES = 5
TYPICAL = {0.9: (BLUE, "solid"), 0.7: (GREEN, "dash"), 0.5: (VERMILLION, "dashdot")}
_GAUSSIAN = "This assumes Gaussian variables that are otherwise unrelated."
_MARK = {"size": 11, "line": {"color": "white", "width": 1.5}}


@dataclass(frozen=True, kw_only=True)
class PlannerOptions:
    n: study.Samples
    p: study.Variables
    r: Annotated[
        float | None, About("A true correlation that you hope to find.", above=-1, below=1)
    ] = None
    alpha: study.Alpha = 0.05
    power: study.Power = 0.8
    kind: study.Kind = "auto"
    treatments: study.Treatments = None
    hub_degree: study.HubDegree = 1
    J: study.Dependence = 1.0


class _Planner:
    """The study as given, and the same with other numbers of samples in every treatment."""

    def __init__(self, options: PlannerOptions) -> None:
        self._keywords = {name: value for name, value in vars(options).items() if name != "r"}
        self.study = study.describe(theory.plan, self._keywords)[0]
        self.fewest = min(self.study.n)
        each = " in each treatment" if self.study.family.treatments > 1 else ""
        self.axis_title = f"Samples{each}"
        counts = ", ".join(f"{n:,}" for n in self.study.n)
        self.samples = f"{counts} samples{each if len(self.study.n) == 1 else ''}"

    def needed(self, r: float) -> int:
        keywords = {name: value for name, value in self._keywords.items() if name != "n"}
        if self.study.family.treatments > 1:
            keywords["treatments"] = self.study.family.treatments
        return theory.samples_needed(r=r, **keywords)

    def sizes(self, *wanted: int) -> list[int]:
        low, high = min(FEWEST_SAMPLES, self.fewest), 2 * max(self.fewest * 2, 100, *wanted)
        sizes = np.geomspace(max(low, study.FEWEST_SAMPLES_FOR_POWER), high, 70).round()
        return np.unique(sizes).astype(int).tolist()

    def layout(self, sizes: list[int], up: Json) -> Json:
        return layout(log_axis(self.axis_title, min(sizes[0], self.fewest), sizes[-1]), up)


def detectable(options: PlannerOptions) -> Plot:
    planner, alpha = _Planner(options), options.alpha
    sizes = planner.sizes(*([planner.needed(options.r)] if options.r else []))
    studies = [study.Study(planner.study.family, [n]) for n in sizes]
    weakest = [each.minimum_detectable(options.power, alpha) for each in studies]
    thresholds = [each.at_alpha(tail.rho_at, alpha) for each in studies]
    critical = [each.critical_threshold() for each in studies]
    hover: Json = {"hovertemplate": "%{y:.3f} with %{x:,} samples"}
    wanted = percent(options.power)
    data = [
        line(f"Found with {wanted} power", sizes, weakest, BLUE, width=2.5, **hover),
        line("Threshold", sizes, thresholds, VERMILLION, "dash", **hover),
        line("Critical threshold", sizes, critical, INK, "dot", 1.5, **hover),
    ]
    if options.r:
        data.append(line(None, [1, sizes[-1]], [abs(options.r)] * 2, GREY, width=1))
    answer = f"With {planner.samples}, power cannot be worked out: that needs at least 4."
    if planner.fewest >= study.FEWEST_SAMPLES_FOR_POWER:
        r = planner.study.minimum_detectable(options.power, alpha)
        data.append(points("This study", [planner.fewest], [r], _MARK | {"color": BLUE}, **hover))
        size = f"of {r:.3f} or more" if r < 0.9995 else "of almost exactly 1"
        answer = (
            f"With {planner.samples}, a pair needs a true correlation {size} to be found "
            f"{wanted} of the time."
        )
    return Plot(
        "The weakest correlation that can be found",
        f"{answer} The threshold keeps the chance of any false discovery at {percent(alpha)}. "
        + _GAUSSIAN,
        f"Line chart of detectable correlation, which falls as samples are added. {answer}",
        data,
        planner.layout(sizes, axis("Correlation, |r|", range=[0, 1.03])),
    )


def power(options: PlannerOptions) -> Plot:
    planner, alpha = _Planner(options), options.alpha
    styles = {abs(options.r): (BLUE, "solid")} if options.r else TYPICAL
    needed = {r: planner.needed(r) for r in styles}
    sizes = planner.sizes(*needed.values())
    studies = [study.Study(planner.study.family, [n]) for n in sizes]
    hover: Json = {"hovertemplate": "%{y:.1%} with %{x:,} samples"}
    data = [line(None, [1, sizes[-1]], [options.power] * 2, GREY, width=1)]
    for r, (colour, dash) in styles.items():
        chances = [each.power(r, alpha) for each in studies]
        data.append(line(f"True r = {r:g}", sizes, chances, colour, dash, 2.5, **hover))
    answer = f"For {percent(options.power)} power, " + ", ".join(
        f"r = {r:g} needs {n:,}" for r, n in needed.items()
    )
    answer += f" {planner.axis_title.lower()}."
    if planner.fewest >= study.FEWEST_SAMPLES_FOR_POWER:
        powers = [planner.study.power(r, alpha) for r in styles]
        x, marker = [planner.fewest] * len(powers), _MARK | {"color": INK}
        data.append(points("This study", x, powers, marker, cliponaxis=False, **hover))
        if options.r:
            answer += f" With {planner.samples}, the power is {powers[0]:.0%}."
    return Plot(
        "Power against samples",
        f"The chance that a truly correlated pair is found. {answer} {_GAUSSIAN}",
        f"Line chart of power, which rises as samples are added. {answer}",
        data,
        planner.layout(sizes, axis("Power", range=[0, 1.03], tickformat=".0%")),
    )
