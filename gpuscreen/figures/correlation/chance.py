"""A screen against chance: the phase transition, and the correlations beside their null."""

import numpy as np
import pandas as pd

from gpuscreen.correlation.curve import saturating_log_p
from gpuscreen.correlation.kinds import KINDS
from gpuscreen.correlation.kinds.base import Kind
from gpuscreen.correlation.nulls.background import Background
from gpuscreen.correlation.nulls.gaussian import Gaussian
from gpuscreen.correlation.options import ScreenOptions
from gpuscreen.correlation.result import ScreenResult
from gpuscreen.correlation.summary import only_ranks, thresholds_in_words, typical_threshold
from gpuscreen.correlation.theory import tail
from gpuscreen.errors import counted
from gpuscreen.figures.parts import MOST_PANELS, axis, bars, layout, line, log_axis, panels, points
from gpuscreen.figures.text import escaped, first_of, r_text
from gpuscreen.figures.theme import BLUE, GREY, INK, PALE_BLUE, VERMILLION, Json, Plot

POINTS = 200
FEWEST_SHOWN = 0.01
_VISIBLE = 5e-3  # A narrower band would hide behind the line.


def phase_transition(result: ScreenResult) -> Plot:
    one_sided = result.run.options["sign"] != "both"
    nulls = [Gaussian(each.effective_n, one_sided) for each in result.background or ()]
    widest = max(nulls, key=lambda null: null.n)
    kind = _kind(result)
    partners = min(kind.sizes) if result.bipartite else kind.sizes[0] - 1
    critical = None if result.rho_c is None else float(np.min(result.rho_c))
    thresholds = _thresholds_drawn(result, nulls, widest)
    marks = [*thresholds, *([critical] if critical else [])]
    x, observed = _observed(result, nulls, widest, thresholds[0], kind.edges_needed)

    low = min(widest.thresholds(saturating_log_p(partners, kind.edges_needed)).item(), *marks)
    high = max(*marks, x.max(initial=0, where=observed > 0))
    margin = 0.04 * (high - low) or 0.01
    low, high = max(low - margin, 0), min(high + margin, 1)
    rho = np.linspace(low, high, POINTS)
    family = kind.paper_family
    predicted = [family.expected_discoveries(log_p) for log_p in widest.log_p(rho).tolist()]
    reach = [FEWEST_SHOWN, 2 * np.sum(result.p)]

    hover = "%{y:,.4~r} at |r| > %{x:.4f}"
    data = [
        *_threshold_marks(_cut_name(result), thresholds, reach),
        line("Predicted for noise", rho, predicted, GREY, "dash", hovertemplate=f"Noise: {hover}"),
    ]
    if critical:
        data.append(line(f"Critical, {r_text(critical)}", [critical] * 2, reach, INK, "dot", 1.5))
    if observed.any():
        steps = {"shape": "hv" if result.curve is None else "linear"}
        seen = np.maximum(observed, FEWEST_SHOWN / 10)  # At 0 the line runs off the foot.
        text = [f"Observed: {n:,} at |r| > {at:.4f}" for at, n in zip(x, observed, strict=True)]
        data.insert(0, line("Observed", x, seen, BLUE, width=2.5, line=steps, hovertext=text))

    if starts_late := len(x) and x[0] > thresholds[1]:
        # A hub's strength is known only from its edges, and the weaker ones were not kept.
        mark, count = {"color": BLUE, "size": 9}, len(result.discoveries)
        text = [f"Observed: {count:,}"]
        data.append(points(None, thresholds[1:2], [count], mark, hovertext=text))

    caption = (
        "Among unrelated Gaussian variables (dashed), chance discoveries multiply as the threshold "
        "falls."
    )
    if observed.any():
        caption += (
            " The solid line stands above that where variables are related, but skew and outliers "
            "lift it too."
        )
    if result.curve is None and observed.any():
        caption += (
            " It counts the discoveries that would survive a higher threshold; the option "
            "'curve' continues it to lower ones."
        )
    elif result.curve is None:
        caption += " The option 'curve' adds what your data give at each threshold."
    if starts_late:
        caption += " It starts at the weakest edge that was kept; the point is the whole screen."
    if thresholds[0] < thresholds[-1]:
        caption += " The threshold is not the same for all pairs; for 9 in 10 it is in the band."
    if result.treatments:
        caption += " Each |r| is drawn as its equivalent in the treatment with most samples."
    return Plot(
        "Discoveries against the threshold",
        caption,
        f"Line chart. {counted(len(result.discoveries), 'discovery', 'discoveries')} at "
        f"{thresholds_in_words(result)}, where chance would give "
        f"{result.expected_false_discoveries:.3g}."
        + (f" The critical threshold is {r_text(critical)}." if critical else ""),
        data,
        layout(axis("Threshold on |r|", range=[low, high]), log_axis("Discoveries", *reach)),
    )


def _kind(result: ScreenResult) -> Kind:
    """The screen's kind, with its sizes and the options that are special to it."""
    kind, options = KINDS[result.kind], result.run.options
    special = vars(kind.option_class()).keys() - vars(ScreenOptions()).keys()
    sizes = [result.p] * len(result.treatments) if result.treatments else result.p
    chosen = kind.option_class(**{name: options[name] for name in special & options.keys()})
    return kind(chosen, np.ravel(sizes).tolist(), result.treatments)


def _thresholds_by_treatment(result: ScreenResult) -> list[pd.DataFrame]:
    table = result.thresholds
    return [table[table["treatment"] == name] for name in result.treatments or ()] or [table]


def _at_same_tail(rho: pd.Series, null: Gaussian, widest: Gaussian) -> np.ndarray:
    """The |r| that has the same p-value in the treatment with most samples."""
    size, grid = rho.abs().to_numpy(), np.linspace(0, 1, 10_001)
    return size if null == widest else np.interp(-null.log_p(size), -widest.log_p(grid), grid)


def _thresholds_drawn(result: ScreenResult, nulls: list[Gaussian], widest: Gaussian) -> list[float]:
    """The thresholds of the pairs at the 5th, 50th and 95th percentiles."""
    parts = _thresholds_by_treatment(result)
    every = pd.concat(
        each.assign(rho=_at_same_tail(each["rho"], null, widest))
        for each, null in zip(parts, nulls, strict=True)
    ).reset_index()
    typical = typical_threshold(parts[nulls.index(widest)])
    low, high = (typical_threshold(every, share) for share in (0.05, 0.95))
    return [low, typical, high] if high - low > _VISIBLE else [typical] * 3


def _cut_name(result: ScreenResult) -> str:
    return "Weakest pair kept" if only_ranks(result) else "Threshold"


def _threshold_marks(name: str, thresholds: list[float], reach: list[float]) -> list[Json]:
    lowest, typical, highest = thresholds
    marks = [line(f"{name}, {r_text(typical)}", [typical] * 2, reach, VERMILLION)]
    if highest > lowest:
        band = {"fill": "toself", "fillcolor": "rgba(213,94,0,0.12)"}
        x, y = [lowest, lowest, highest, highest], [*reach, *reach[::-1]]
        marks.insert(0, line(None, x, y, VERMILLION, width=0, **band))
    return marks


def _observed(
    result: ScreenResult, nulls: list[Gaussian], widest: Gaussian, lowest: float, degree: int
) -> tuple[np.ndarray, np.ndarray]:
    """Thresholds, from `lowest` unless there is a curve, and the discoveries at each."""
    if result.curve is not None:
        return result.curve["rho"].to_numpy(), result.curve["observed"].to_numpy()
    found = result.discoveries
    if result.treatments:
        # A variable survives up to the |r| of its least significant treatment.
        pairs = zip(result.treatments, nulls, strict=True)
        in_each = [_at_same_tail(found[f"max_r_{name}"], null, widest) for name, null in pairs]
        strengths = np.min(in_each, axis=0)
    elif degree > 1:
        strengths = _strength_of_edge(result, degree)
        if result.edges_truncated:
            lowest = max(lowest, result.edges["r"].abs().min())
    else:
        strengths = found["max_r"].abs().to_numpy()
    if not len(strengths):
        return np.empty(0), np.empty(0, int)
    strengths = np.sort(strengths)
    # Even steps, and then each of the last few, where a single discovery shows on a log scale.
    lowest = min(lowest, np.nextafter(strengths[-1], 0))
    x = np.union1d(np.linspace(lowest, strengths[-1], POINTS), strengths[-50:].clip(lowest))
    return x, len(strengths) - np.searchsorted(strengths, x, "right")


def _strength_of_edge(result: ScreenResult, rank: int) -> np.ndarray:
    """The |r| of each variable's edge of this rank, for those with so many in the table."""
    ends = result.edges[["source_index", "target_index"]].to_numpy().ravel()
    order, degrees = np.argsort(ends, kind="stable"), np.bincount(ends)
    places = (degrees.cumsum() - degrees)[degrees >= rank] + rank - 1
    return np.abs(result.edges["r"].to_numpy()[order[places] // 2])


def correlations(result: ScreenResult) -> Plot:
    backgrounds = (result.background or [])[:MOST_PANELS]
    names = (result.treatments or [""])[:MOST_PANELS]
    cuts = list(map(typical_threshold, _thresholds_by_treatment(result)[:MOST_PANELS]))
    signs = {"both": (-1, 1), "positive": (1,), "negative": (-1,)}[result.run.options["sign"]]
    contents = [
        _histogram(background, _cut_name(result), cut, signs)
        for background, cut in zip(backgrounds, cuts, strict=True)
    ]
    reach = min(1.05 * max(*cuts, *(each.reach for each in backgrounds)), 1)
    spread = (
        f"{'In the widest treatment, their' if result.treatments else 'Their'} mean square is "
        f"{result.inflation:.2f} times that of unrelated variables."
    )
    pairs = counted(backgrounds[0].pairs, "pair", "pairs")
    return Plot(
        "Correlations against chance",
        f"The correlations of {pairs} among variables drawn at random, and the curve expected of "
        f"unrelated Gaussian variables. {spread} Bars much wider than the curve mean that many "
        "variables move together, through biology or an artefact such as a batch."
        + first_panels(result),
        f"Histogram of the correlations of {pairs}, under a bell-shaped curve. {spread}",
        *panels(
            contents,
            [escaped(name, 24) for name in names],
            axis("Correlation, r", range=[-reach, reach]),
            axis("Pairs", rangemode="tozero", tickformat=","),
        ),
    )


def _histogram(background: Background, name: str, cut: float, signs: tuple[int, ...]) -> list[Json]:
    edges = np.linspace(-background.reach, background.reach, len(background.counts) + 1)
    below = np.sign(edges) * -np.expm1(
        [tail.log_tail(abs(r), background.effective_n) for r in edges]
    )
    # A few pairs need wider bins.
    joined = 1 if background.pairs >= 5_000 else 2 if background.pairs >= 1_000 else 4
    edges, expected = edges[::joined], background.pairs * np.diff(below[::joined]) / 2
    counts = np.reshape(background.counts, (-1, joined)).sum(axis=1)
    centres, top = (edges[1:] + edges[:-1]) / 2, max(counts.max(), expected.max())
    width, hover = edges[1] - edges[0], "%{y:,} pairs near r = %{x:.3f}"
    at_cuts = [x for sign in signs for x in (sign * cut, sign * cut, None)]
    return [
        bars("Observed", centres, counts, PALE_BLUE, width=width, hovertemplate=hover),
        line("Chance", centres, expected, INK, line={"shape": "spline"}),
        line(name, at_cuts, [0, top, None] * len(signs), VERMILLION),
    ]


def is_pairwise(result: ScreenResult) -> bool:
    """False where r is a partial correlation, which the pair's own values do not give."""
    return not any(step.name == "shrinkage" for step in result.run.steps)


def first_panels(result: ScreenResult) -> str:
    return first_of(MOST_PANELS, len(result.treatments or ()), "treatments")
