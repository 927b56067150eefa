"""Scores against their null: the histogram with its local FDR, and Higher Criticism."""

import math

import numpy as np
from scipy import special

from gpuscreen.figures.parts import axis, bars, layout, line, log_axis
from gpuscreen.figures.theme import BLUE, GREY, INK, PALE_BLUE, PALE_GREY, VERMILLION, Plot
from gpuscreen.mixture.models import STANDARD, Normal
from gpuscreen.mixture.profile import NullCurve, Profile
from gpuscreen.mixture.result import MixtureResult
from gpuscreen.mixture.screening import Screen
from gpuscreen.mixture.stages import Multistage

Scored = MixtureResult | Multistage
_NOT_NORMAL = {
    "permutation": " The result rests on shuffled labels, and N(0, 1) is drawn only as a guide.",
    "symmetric": " The result assumes only symmetric noise, and N(0, 1) is drawn as a guide.",
    "given": " Scores are in the units of the null given, in which it is N(0, 1).",
}


def profile(result: Scored) -> Profile:
    assert result.profile is not None  # The catalogue offers these figures only if it is there.
    return result.profile


def _null_style(null: NullCurve) -> tuple[str, str, str]:
    """Its name, colour and dash."""
    if Normal(null.mean, null.sd) == STANDARD:
        return "N(0, 1)", INK, "solid"
    return "Fitted null", VERMILLION, "dash"


def _context(result: Scored) -> str:
    if isinstance(result, Multistage):
        return _NOT_NORMAL.get(result.stages["null"].iloc[0], "") + " This is the first stage."
    return _NOT_NORMAL.get(result.null, "")


def histogram(result: Scored) -> Plot:
    scores = profile(result)
    edges = scores.low + scores.width * np.arange(len(scores.counts) + 1)
    centres = (edges[1:] + edges[:-1]) / 2
    shape = {"width": scores.width, "hovertemplate": "%{y:,} near %{x:.3~g}"}
    data = [bars("All scores", centres, scores.counts, PALE_BLUE, **shape)]
    chosen = "Kept" if isinstance(result, Screen | Multistage) else "Discovered"
    if scores.selected and any(scores.selected):
        data.append(bars(chosen, centres, scores.selected, BLUE, **shape))
    top = max(scores.counts)
    for null in scores.nulls:
        shares = _bin_shares(edges, null) * (1 if scores.signed else 2)
        expected = np.maximum(result.n * null.share * shares, 1e-6)
        name, colour, dash = _null_style(null)
        data.append(line(name, centres, expected, colour, dash))
        top = max(top, expected.max())

    across = axis("Score, as z" if scores.signed else "Size of the score, as |z|")
    across["range"] = [edges[0], edges[-1]]
    figure = layout(across, log_axis("Cases", 0.6, 1.6 * max(top, 3)))
    caption = (
        "Bars well above the null's curve hold signals, or noise that is wider than that null. "
        "The log scale shows the rare ones."
    )
    if scores.lfdr:
        hover = "Local FDR %{y:.3~g} at %{x:.3~g}"
        data.append(line(None, centres, scores.lfdr, BLUE, yaxis="y2", hovertemplate=hover))
        figure["yaxis"]["domain"], figure["xaxis"]["anchor"] = [0.33, 1], "y2"
        figure["yaxis2"] = axis("Local FDR", domain=[0, 0.26], range=[-0.06, 1.06], dtick=0.5)
        figure["height"] = 420
        caption += " The local FDR, below, is the chance that a case with that score is null."
    if beyond := result.n - sum(scores.counts):
        caption += f" Scores beyond the axis: {beyond:,}."
    if (last := scores.nulls[-1]).sd != 1:
        role = ", which is only a check," if getattr(result, "fitted_null_sd", None) else ""
        caption += f" The fitted null{role} has mean {last.mean:.2f} and SD {last.sd:.2f}."
    nulls = " and ".join(str(Normal(null.mean, null.sd)) for null in scores.nulls)
    return Plot(
        "The scores against their null",
        caption + _context(result),
        f"Histogram of {result.n:,} scores from {edges[0]:.3g} to {edges[-1]:.3g}, under the curve "
        f"of the null: {nulls}.",
        data,
        figure,
    )


def _bin_shares(edges: np.ndarray, null: NullCurve) -> np.ndarray:
    u = (edges - null.mean) / null.sd
    # Each half from its own tail, where the differences keep their digits.
    return np.where(u[1:] <= 0, np.diff(special.ndtr(u)), -np.diff(special.ndtr(-u)))


def higher_criticism(result: Scored) -> Plot:
    nulls = profile(result).nulls
    last, usual = max(*(null.ranks[-1] for null in nulls), 2), math.asinh(2)
    band = {"fill": "toself", "fillcolor": "rgba(102,114,126,0.14)"}
    x, y = [1, last, last, 1], [-usual, -usual, usual, usual]
    data = [line("Usual by chance", x, y, PALE_GREY, width=0, **band)]
    peaks = []
    for null in nulls:
        name, colour, dash = _null_style(null)
        name = name.replace("Fitted", "the fitted")
        each = zip(null.ranks, null.criticism, strict=True)
        text = [f"{_sinh(value)} at rank {rank:,}" for rank, value in each]
        colour = BLUE if colour == INK else colour
        trace = line(f"Against {name}", null.ranks, null.criticism, colour, dash, hovertext=text)
        data.append(trace | ({"mode": "lines+markers"} if len(text) < 10 else {}))
        peaks.append(f"against {name} it peaks at {text[np.argmax(null.criticism)]}")
    values = [value for null in nulls for value in null.criticism]
    low, high = min(*values, -usual), max(*values, math.asinh(5))
    ticks = _asinh_ticks(low, high)
    up = axis(
        "Excess of small p-values, in SDs",
        range=[low - 0.05 * (high - low), high + 0.05 * (high - low)],
        tickvals=ticks,
        ticktext=list(map(_sinh, ticks)),
        zeroline=True,
        zerolinecolor=GREY,
    )
    return Plot(
        "Higher Criticism",
        "How far the number of p-values up to each rank exceeds what the null expects. Height on "
        "the left comes from the strongest scores, and on the right from many modest ones. By "
        "chance alone, independent scores peak near 2 to 5; correlated ones can go far higher."
        + _context(result),
        f"Line chart of Higher Criticism by rank: {', and '.join(peaks)}.",
        data,
        layout(log_axis("Rank of the p-value, smallest first", 1, last), up),
    )


def _sinh(value: float) -> str:
    """As text, since it can be beyond any float."""
    if abs(value) < math.asinh(1e5) + 1e-9:
        return f"{float(f'{math.sinh(value):.3g}'):,g}"
    power, part = divmod(round((abs(value) - math.log(2)) / math.log(10), 9), 1)
    return f"{math.copysign(10**part, value):.2g}e{power:.0f}"


def _asinh_ticks(low: float, high: float) -> list[float]:
    if high - low < 9:
        sizes = np.arcsinh([2, 5, 10, 30, 100, 300, 1_000, 3_000])
    else:
        decades = math.ceil((high - low) / math.log(10) / 7)
        sizes = math.log(2) + math.log(10) * decades * np.arange(1, 9)
        sizes[sizes < 20] = np.arcsinh(np.exp(sizes[sizes < 20]) / 2)
    return [tick for tick in [*-sizes[::-1], 0.0, *sizes] if low - 0.2 <= tick <= high + 0.2]
