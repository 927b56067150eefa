"""The scatter behind an edge."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from gpuscreen.correlation.result import ScreenResult
from gpuscreen.declare import About
from gpuscreen.errors import InputError, quoted
from gpuscreen.figures import arrangement, diagrams
from gpuscreen.figures.correlation.chance import first_panels, is_pairwise
from gpuscreen.figures.correlation.pair_values import GIVE_THE_SAME, aligned_again, prepared_pair
from gpuscreen.figures.parts import MOST_PANELS, axis, line, panels, points
from gpuscreen.figures.text import escaped, gene_name, gene_names, r_text, shortened
from gpuscreen.figures.theme import GREY, GROUP_MARKS, Json, Plot
from gpuscreen.matrix import Matrix
from gpuscreen.parsing.names import position
from gpuscreen.preprocess import sample_sheet
from gpuscreen.preprocess.measures import MEASURES
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.preprocess.uscores import near_one

MOST_POINTS = 3_000
ALL_NAMED = 12
"""With more samples than this, only outliers are named without pointing at them."""
OUTLIERS_NAMED = 3
_SAME_R = 1e-7
_TRANSFORMED = {
    "none": "",
    "log2": "log2",
    "log1p": "log(1 + x)",
    "logit": "logit",
    "log-normalise": "log normalised count",
    "residuals": "Pearson residual",
}
_Index = Annotated[int | None, About("Or its position in the input.", at_least=0, below=2**31)]


@dataclass(frozen=True, kw_only=True)
class ScatterOptions:
    source: Annotated[str | None, About("One variable; in a cross screen, that of side a.")] = None
    source_index: _Index = None
    target: Annotated[
        str | None, About("The other. Default: the strongest edge between two genes.")
    ] = None
    target_index: _Index = None
    colour_by: Annotated[
        str | None, About("A column of the sample sheet, whose groups get their own marks.")
    ] = None


def describe(result: ScreenResult) -> Plot:
    """The text of the default scatter, which needs no data."""
    edge = _first_edge(result)
    names = gene_names(edge, "source") + gene_names(edge, "target")
    return _described(result, names, _recorded(result, edge), edge)


def _tables(result: Any) -> list[pd.DataFrame]:
    return [result.edges, *([result.candidate_edges] if _compares(result) else [])]


def has_pair(result: ScreenResult) -> bool:
    return any(map(len, _tables(result)))


def _first_edge(result: ScreenResult) -> pd.DataFrame:
    leading = next(filter(len, _tables(result))).head(diagrams.EDGES_SEARCHED)
    return (leading if result.bipartite else diagrams.between_genes(leading)).head(1)


def _compares(result: ScreenResult) -> bool:
    return result.kind == "differential"


def _recorded(result: ScreenResult, edge: pd.DataFrame) -> list[float]:
    """The r of one edge, in each treatment."""
    return [edge[heading].item() for heading in [f"r_{k}" for k in result.treatments or ()] or "r"]


def _described(result: ScreenResult, names: list[str], r: list[float], edge: pd.DataFrame) -> Plot:
    """`edge` has the pair's row, if it has one."""
    pair = " and ".join(map(shortened, names))
    stated = f"r = {r_text(min(r, key=abs), 4)}" + (" in the weakest treatment" if r[1:] else "")
    if _compares(result):
        each = zip(r, result.treatments or (), strict=True)
        stated = " and ".join(f"r = {r_text(x)} in {shortened(name)}" for x, name in each)
    caption = f"Each point is a sample, with the values that were correlated: {stated}."
    if not is_pairwise(result):
        stated = f"partial r = {edge['r'].item():.3g}" if len(edge) else "no direct link is listed"
        caption = (
            "Each point is a sample. These are the plain values, which the other variables move "
            f"too; given all of those, {stated}."
        )
    if _compares(result) and len(edge):
        verdict = "significant" if edge["significant"].item() else "not significant"
        caption += f" The change is {verdict} (adjusted p = {edge['p_value'].item():.2g})."
    if _adjusted(result):
        caption += " They are residuals, scaled to an SD of 1"
        caption += " after weighting the samples." if result.run.options["sample_weights"] else "."
    elif _compares(result):
        caption += " Each variable is scaled within each group, so its level does not show."
    if _compares(result) and result.run.options["method"] == "auto":
        caption += " A variable that does not look normal was replaced by its normal scores."
    if not _centred(result):
        caption += " They are already centred, so r and the line are measured about 0."
    caption += first_panels(result)
    return Plot(f"The pair {pair}", caption, f"Scatter plot of {pair}: {stated}.")


def _adjusted(result: ScreenResult) -> bool:
    return any(result.run.options[name] for name in ("covariates", "remove_pcs", "sample_weights"))


def _centred(result: ScreenResult) -> bool:
    """Whether the screen took away each variable's plain mean."""
    options = result.run.options
    by_measure = _compares(result) or MEASURES[options["method"]].subtracts_mean
    return by_measure and not options["sample_weights"]


def scatter(result: ScreenResult, data: Any, options: ScatterOptions, **per_sample: Any) -> Plot:
    request = aligned_again(result, data, per_sample)
    aligned, bipartite = request.matrices, result.bipartite
    matrices = aligned[0].matrix, aligned[1 if bipartite else 0].matrix
    pair = _pair(result, matrices, options)
    names = [
        gene_name(k if m.variables is None else m.variables[k], m.symbols[k] if m.symbols else None)
        for m, k in zip(matrices, pair, strict=True)
    ]
    treatments = aligned[:1] if bipartite else aligned
    groups = _groups(treatments, options.colour_by)

    contents, found = [], []
    for k, values in enumerate(prepared_pair(result, request, pair)):
        shared = np.flatnonzero(~np.isnan(values).any(axis=1))
        values = values[shared] * (
            np.sqrt(len(values) - 1) if _adjusted(result) or _compares(result) else 1
        )
        r, fitted = _fit(values, _centred(result), names)
        found.append(r)
        if k < MOST_PANELS:
            samples = _sample_names(treatments[k].matrix, aligned[-1].matrix if bipartite else None)
            marks = _marks(values, samples[shared], groups[k][shared], len(treatments))
            contents.append([line(None, fitted[:, 0], fitted[:, 1], GREY, width=1.2), *marks])

    edge = _checked_edge(result, pair, found)
    plot = _described(result, names, found, edge)
    caption = plot.caption
    if not len(edge):
        caption += " This pair is not in the table of edges."
    if np.max(result.n) > (most := MOST_POINTS // len(contents)):
        caption += f" At most {most:,} samples are drawn, picked at random; r is that of all."
    titles = [
        f"{escaped(name, 16)}: r = {r_text(r)}"
        for name, r in zip(result.treatments or [""], found, strict=True)
    ]
    axes = [
        axis(_axis_title(result, names[end] if matrix.variables else f"Variable {names[end]}", end))
        for end, matrix in enumerate(matrices)
    ]
    return Plot(plot.title, caption, plot.alt, *panels(contents, titles[:MOST_PANELS], *axes))


def _pair(
    result: ScreenResult, matrices: tuple[Matrix, Matrix], options: ScatterOptions
) -> tuple[int, int]:
    ends = [(options.source, options.source_index), (options.target, options.target_index)]
    if ends == [(None, None)] * 2 and has_pair(result):
        edge = _first_edge(result)
        return edge["source_index"].item(), edge["target_index"].item()
    found = []
    for (name, index), matrix in zip(ends, matrices, strict=True):
        if (name is None) == (index is None):
            raise InputError(
                "A scatter needs two variables. Give source or source_index, and target or "
                "target_index."
            )
        if index is None:
            known = matrix.variables or range(matrix.p)
            index = position(name, known, "the variables", matrix.symbols)
        if index >= matrix.p:
            raise InputError(
                f"There is no variable at index {index:,}. Give one below {matrix.p:,}."
            )
        found.append(index)
    return found[0], found[1]


def _checked_edge(result: ScreenResult, pair: tuple[int, int], r: list[float]) -> pd.DataFrame:
    """The pair's row, if it has one, which the correlations in the data must agree with."""
    for table in _tables(result):
        source, target = table["source_index"].to_numpy(), table["target_index"].to_numpy()
        same = (source == pair[0]) & (target == pair[1])
        if not result.bipartite:
            same |= (source == pair[1]) & (target == pair[0])
        if len(edge := table[same]):
            break
    if not (len(edge) and is_pairwise(result)):
        return edge
    recorded, found = max(
        zip(_recorded(result, edge), r, strict=True), key=lambda x: abs(x[0] - x[1])
    )
    if abs(recorded - found) > _SAME_R:
        # Only a migrated step has no details.
        if any(step.name == "log-normalise" and not step.details for step in result.run.steps):
            raise InputError(
                "This result's counts were normalised by an earlier version, whose size factors "
                "differ for these data, so its values cannot be drawn. Run the screen again."
            )
        raise InputError(
            f"This edge has r = {recorded:.7f}, but in data it is {found:.7f}. {GIVE_THE_SAME}"
        )
    return edge


def _fit(values: np.ndarray, centre: bool, names: list[str]) -> tuple[float, np.ndarray]:
    """r, and the two ends of the least-squares line."""
    if len(values) < 3 or not np.ptp(values, axis=0).all():
        raise InputError(
            f"{quoted(names[0])} and {quoted(names[1])} share {len(values)} samples, too few or "
            "too alike to correlate. Choose another pair."
        )
    origin = values[0] + (values - values[0]).mean(axis=0) if centre else np.zeros(2)
    deviations = values - origin
    units = near_one(deviations)
    lengths = np.linalg.norm(units, axis=0)
    r = float(units[:, 0] @ units[:, 1] / lengths.prod())
    spreads = lengths * np.abs(deviations).max(axis=0) / np.abs(units).max(axis=0)
    across = np.array([deviations[:, 0].min(), deviations[:, 0].max()])
    return r, origin + np.column_stack([across, r * across / spreads[0] * spreads[1]])


def _sample_names(matrix: Matrix, other: Matrix | None) -> np.ndarray:
    names = matrix.samples or (other and other.samples)
    return np.array(list(map(str, names or (f"Sample {k}" for k in range(matrix.n)))), object)


def _groups(treatments: list[Preprocessed], column: str | None) -> list[pd.Categorical]:
    """Each sample's group, with the same categories in every treatment."""
    if column is None:
        return [pd.Categorical(np.full(treatment.matrix.n, "", object)) for treatment in treatments]
    each = [
        sample_sheet.column(treatment.matrix, column, "colour_by", blanks_allowed=True)
        .map(str, na_action="ignore")
        .astype(object)
        .fillna("(blank)")
        for treatment in treatments
    ]
    names = sorted(pd.concat(each).unique())
    if len(names) > len(GROUP_MARKS):
        raise InputError(
            f"colour_by names {quoted(column)}, which has {len(names):,} different values. "
            f"Choose a column with at most {len(GROUP_MARKS)}."
        )
    return [pd.Categorical(groups, names) for groups in each]


def _marks(
    values: np.ndarray, samples: np.ndarray, groups: pd.Categorical, treatments: int
) -> list[Json]:
    scaled = (values - values.min(axis=0)) / np.ptp(values, axis=0)
    units = (scaled - scaled.mean(axis=0)) / scaled.std(axis=0)
    r = float(np.mean(units[:, 0] * units[:, 1]))
    # Mahalanobis's distance, which also sees a sample that is off the line.
    squared_distances = (units**2).sum(axis=1) - 2 * r * units.prod(axis=1)
    outlying = np.argsort(-squared_distances)
    if len(values) > ALL_NAMED:  # Gaussian data would have a point so far out in 1 plot of 20.
        bound = 2 * np.log(20 * len(values)) * (1 - r**2)
        outlying = outlying[squared_distances[outlying] > bound]
    most = MOST_POINTS // min(treatments, MOST_PANELS)
    drawn = np.ones(len(values), bool)
    drawn[np.random.default_rng(0).permutation(len(values))[most:]] = False
    size = 9 if len(values) * treatments <= 100 else 7 if len(values) <= 500 else 4
    traces = []
    for code, name in enumerate(groups.categories):
        if (members := drawn & (groups.codes == code)).any():
            colour, symbol = GROUP_MARKS[code]
            marker = {"color": colour, "symbol": symbol, "size": size, "opacity": 0.8}
            text = [escaped(sample, 60) for sample in samples[members]]
            x, y = values[members].T
            traces.append(points(escaped(name, 24), x, y, marker, hovertext=text))

    count = len(values) if len(values) <= ALL_NAMED and treatments == 1 else OUTLIERS_NAMED
    tried = outlying[drawn[outlying]][: count if treatments <= 4 else 1]
    names = [shortened(sample, 20) for sample in samples[tried]]
    pixels = scaled[tried] * ([420, 280] if treatments == 1 else [150, 120])
    room = arrangement.with_room(pixels, names, np.arange(len(tried)), count)
    named: Json = {
        "mode": "markers+text",
        "text": [escaped(names[k]) for k in room],
        "textposition": [_beside(x, y, rising=r > 0) for x, y in scaled[tried[room]]],
        "textfont": {"size": 11, "color": GREY},
        "cliponaxis": False,
    }
    x, y = values[tried[room]].T
    # The labels are those of invisible markers, since plotly offsets text only from a marker.
    return [*traces, points(None, x, y, {"size": size, "color": "rgba(0,0,0,0)"}, **named)]


def _beside(x: float, y: float, rising: bool) -> str:
    """Where a label goes: away from the diagonal, where the points are, and inside the panel."""
    left = x > 0.75 or (x > 0.25 and x < (y if rising else 1 - y))
    above = left == rising
    height = "middle" if (y > 0.9 if above else y < 0.1) else "top" if above else "bottom"
    return f"{height} {'left' if left else 'right'}"


def _axis_title(result: ScreenResult, name: str, end: int) -> str:
    options = result.run.options
    transforms = np.unique(options["transform"]).tolist()
    if result.bipartite:
        transforms = [np.broadcast_to(options["transform"], 2)[end]]
    unit = _TRANSFORMED[transforms[0]] if len(transforms) == 1 else "transformed"
    unit = "score" if _compares(result) else MEASURES[options["method"]].unit or unit
    unit = "residual" if _adjusted(result) else unit
    return escaped(name, 28) + (unit and (f", {unit}" if name.endswith(")") else f" ({unit})"))
