"""What a mixture problem allows, and what its stages do: the phase diagram and the funnel."""

import numpy as np

from gpuscreen.errors import percent
from gpuscreen.figures.mixture.scores import Scored, profile
from gpuscreen.figures.parts import axis, bars, label, layout, line, points
from gpuscreen.figures.theme import BLUE, GREY, INK, PALE_BLUE, VERMILLION, Json, Plot
from gpuscreen.mixture.detection import Detection
from gpuscreen.mixture.screening import Screen
from gpuscreen.mixture.stages import Multistage
from gpuscreen.mixture.theory.phases import (
    Boundaries,
    boundaries,
    detection_boundary,
    discovery_boundary,
)
from gpuscreen.mixture.theory.planning import Design

# From the bottom of the diagram up, each lighter than the last.
_REGIONS = {
    "undetectable": "#8f9aa5",
    "detectable": "#8fb9da",
    "discoverable": "#cfe1f0",
    "classifiable": "#eef5fa",
}
_HIGHEST_STRENGTH = 2.0
_MARK = {"size": 13, "color": VERMILLION, "line": {"color": "white", "width": 1.5}}


def phase_diagram(result: Scored | Boundaries) -> Plot:
    if isinstance(result, Boundaries):
        return _diagram(result.sigma, [result] if result.r is not None else [], "", result.beta)
    sigma, scores = result.run.options["signal_sd"], profile(result)
    known = result.run.options["proportion"] is not None
    # Signals differ in size, so each stronger subset of them is a problem too.
    counts = np.cumsum(scores.signals)
    sizes = np.cumsum(np.multiply(scores.signals, scores.signal_sizes)) / counts
    problems = [
        boundaries(n=result.n, signals=min(count, result.n - 0.5), signal_mean=size, sigma=sigma)
        for count, size in zip(counts[::-1], np.maximum(sizes[::-1], 1e-9), strict=True)
        if count >= 1 and result.n > 1
    ]
    if not known and not _detected(result):
        return _diagram(sigma, [], "No signal was detected, so this problem cannot be placed.")
    if not problems:
        return _diagram(sigma, [], "Too few signals or scores were seen to place this problem.")
    source = "You gave" if known else "A rough fit gives"
    basis = f"{source} {counts[-1]:,.0f} signals of mean size {sizes[-1]:.2g} null SD."
    return _diagram(sigma, problems, basis)


def _detected(result: Scored) -> bool:
    """True as well where no test was run."""
    if isinstance(result, Detection):
        return result.detected
    if isinstance(result, Multistage):
        return result.stages["rule"].iloc[0] != "guaranteed" or result.run.options["rule"] != "auto"
    p_value = getattr(result, "detection_p_value", None)
    return p_value is None or p_value <= (getattr(result, "fdr", None) or 0.05)


def _diagram(
    sigma: float, problems: list[Boundaries], basis: str, sparsity: float | None = None
) -> Plot:
    strengths = np.minimum([each.r or 0 for each in problems], _HIGHEST_STRENGTH)
    top = 1.08 * strengths.max(initial=1)
    beta = np.linspace(0, 1, 201)
    detection = np.array([detection_boundary(at, sigma) if at > 0.5 else 0 for at in beta])
    discovery = np.array([discovery_boundary(at, sigma) for at in beta])
    data = [
        line(name.capitalize(), beta, upper.round(4), GREY, width=1, fillcolor=colour)
        | {"fill": "tonexty" if k else "tozeroy", "legendrank": 10 - k}
        for k, ((name, colour), upper) in enumerate(
            zip(_REGIONS.items(), [detection, discovery, beta, beta * 0 + 2 * top], strict=True)
        )
    ]
    verdict = ""
    if problems:
        data += _problem_marks(problems, strengths)
        # Not the region's meaning, which is far from true of a study of ordinary size.
        verdict = (
            f"The problem lies in the region named {problems[0].region}, which describes ever "
            "larger studies with ever stronger signals, and is no promise about this one."
        )
        if problems[0].r != strengths[0]:
            verdict += f" Its strength, {problems[0].r:.3g}, is above the top of the axis."
        if len(problems) > 1:
            verdict += " The dotted trail follows its stronger signals alone."
    elif sparsity is not None:
        data.append(line("This sparsity", [sparsity] * 2, [0, top], VERMILLION))
    place = f"This problem lies in the region named {problems[0].region}." if problems else basis
    caption = "What is possible in the limit of very many independent scores."
    return Plot(
        "The phase diagram",
        " ".join(filter(None, [caption, basis, verdict])),
        "Diagram of signal strength against rarity, in four regions from undetectable to "
        f"classifiable. {place}".strip(),
        data,
        layout(
            axis("Rarity of signals, β", range=[0, 1], showgrid=False),
            axis("Strength of signals, r", range=[0, top], showgrid=False),
        ),
    )


def _problem_marks(problems: list[Boundaries], strengths: np.ndarray) -> list[Json]:
    beta = [each.beta for each in problems]
    text = [f"β = {each.beta:.3f}, r = {each.r:.3f}: {each.region}" for each in problems]
    trail = line(None, beta, [each.r for each in problems], VERMILLION, "dot", 1.5, hovertext=text)
    mark = points("This problem", beta[:1], strengths[:1], _MARK, hovertext=text[:1])
    return [trail, mark | {"cliponaxis": False, "legendrank": 1}]


def funnel(result: Screen | Multistage | Design) -> Plot:
    steps, caption = _steps(result)
    names, counts = zip(*steps, strict=True)
    rows = list(range(len(steps)))
    # Even a handful among millions must show.
    widths = np.maximum(np.array(counts) / counts[0], 0.004) * np.sign(counts)
    sizes = [f"{count:,}" for count in counts]
    shares = ["", *(f" ({percent(count / counts[0])})" for count in counts[1:])]
    colours = [PALE_BLUE] * (len(steps) - 1) + [BLUE]
    labels = [
        label(f"{name}: <b>{size}</b>{share}", 0, row - 0.2, yanchor="bottom", font={"color": INK})
        for row, name, size, share in zip(rows, names, sizes, shares, strict=True)
    ]
    return Plot(
        "The funnel of stages",
        f"The width of a bar is the number of cases. {caption}",
        f"Funnel. {'; '.join(map(': '.join, zip(names, sizes, strict=True)))}.",
        [bars(None, widths, rows, colours, base=-widths / 2, orientation="h", width=0.4)],
        layout(
            {"visible": False, "range": [-0.52, 0.52], "fixedrange": True},
            {"visible": False, "range": [len(steps) - 0.6, -0.65], "fixedrange": True},
            annotations=labels,
            height=max(260, 50 + 76 * len(steps)),
        ),
    )


def _steps(result: Screen | Multistage | Design) -> tuple[list[tuple[str, int]], str]:
    if isinstance(result, Screen):
        return [("Measured", result.n), ("Kept", len(result.selected))], (
            f"Discarding the rest loses {result.loss_in_words}."
        )
    if isinstance(result, Multistage):
        steps = [
            (f"{'Kept by' if purpose == 'screen' else 'Discovered in'} stage {stage}", selected)
            for stage, purpose, selected in result.stages[["stage", "purpose", "selected"]].values
        ]
        return [("Measured in stage 1", result.n), *steps], (
            f"An estimated {percent(result.estimated_retention)} of signals survive the screening."
        )
    n, signals = result.n, result.signals
    steps = [
        (f"Tested, with {result.discovery_replicates:,} replicates", result.capacity),
        ("Signals expected to be found", round(signals * result.power)),
    ]
    found = f"Of {signals:,.0f} signals, {percent(result.power)} are expected to be found."
    if result.screening_replicates:
        return [(f"Screened, with {result.screening_replicates:,} replicates", n), *steps], found
    return steps, f"One stage is enough. {found}" if result.attainable else found
