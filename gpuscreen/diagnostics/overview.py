"""The samples of a matrix on its principal components, before any screen."""

from dataclasses import dataclass, fields
from typing import Annotated, Any

import numpy as np
import pandas as pd

from gpuscreen.declare import About, check_keywords, with_options
from gpuscreen.diagnostics import checks
from gpuscreen.diagnostics.columns import Columns, explained, in_words
from gpuscreen.engine import devices
from gpuscreen.errors import some_of
from gpuscreen.matrix import as_matrix
from gpuscreen.preprocess import sample_sheet
from gpuscreen.preprocess.adjust import leading_components
from gpuscreen.preprocess.options import PreprocessingOptions
from gpuscreen.preprocess.prepare import prepare
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.preprocess.samples import selected, with_names_as_text
from gpuscreen.preprocess.unit_vectors import UnitVectors
from gpuscreen.results import Notes, Result, Run, Stopwatch
from gpuscreen.runtime.threads import default_threads

COMPONENTS = 5
VALUES_USED = 1 << 24
# The components come from a square matrix of the samples or of the variables, whichever are fewer.
LARGEST_SQUARE = 1_500


@dataclass(frozen=True, kw_only=True)
class Sample:
    """Has further columns PC1, PC2 and so on, then those of the sample sheet."""

    sample: Annotated[str | int, About("The sample's name; without names, its position.")]
    share: Annotated[float, About("Its share of the variance of a typical variable.")]
    outlier: Annotated[bool, About("Whether that is enough to create correlations by itself.")]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SampleOverview(Result):
    """How the samples of a matrix differ, as a screen would see them."""

    tag = "diagnostics.samples"

    n: Annotated[int, About("Samples.")]
    p: Annotated[int, About("Variables that the components were computed from.")]
    samples: Annotated[pd.DataFrame, About("In the order of the matrix.", row=Sample)]
    variance: Annotated[list[float], About("The share of the variance in each component.")]
    columns: Columns
    notes: Notes
    run: Annotated[Run, About("How the result was made.")]

    def summary(self) -> str:
        outliers = self.samples["sample"][self.samples["outlier"]].tolist()
        shares = ", ".join(f"{share:.0%}" for share in self.variance)
        lines = [
            f"Of the {self.n:,} samples, "
            + (f"these are outliers: {some_of(outliers)}." if outliers else "none is an outlier."),
            f"Variance in the first principal components of {self.p:,} variables: {shares}.",
        ]
        if shares_of_sheet := in_words(self.columns):
            lines.append(f"Variance explained by the sample sheet: {shares_of_sheet}")
        return "\n".join(lines)


@with_options(PreprocessingOptions)
def samples(data: Any, *, layer: str | None = None, **options: Any) -> SampleOverview:
    """Principal components of the samples, outliers, and what the sample sheet explains.

    The matrix is prepared as for a screen, and each variable is scaled to unit variance, since
    that is how it counts in a correlation. A missing value is taken at its variable's mean.

    Parameters
    ----------
    data, layer : as for `auto`

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(30, 1000))
    >>> x[4] *= 3
    >>> samples(x).samples.query("outlier")["sample"].tolist()
    [4]
    """
    timed, threads = Stopwatch(), default_threads()
    with timed("prepare"):
        matrix, keywords = sample_sheet.attach(
            data, as_matrix(data, layer), with_names_as_text(options)
        )
        chosen = PreprocessingOptions(**check_keywords(PreprocessingOptions, keywords))
        matrices = [Preprocessed.of(selected([matrix], chosen)[0])]
        (side,) = prepare(matrices, chosen, False, threads, lambda _: devices.choose("cpu"))
    with timed("report"):
        count = LARGEST_SQUARE if side.n > LARGEST_SQUARE else VALUES_USED // side.n
        drawn = np.linspace(0, len(side) - 1, min(count, len(side))).astype(int)
        units = side.by_sample(drawn)
        components = leading_components([units.T], min(COMPONENTS, side.n - 1, len(units)))
        variance = np.square(units @ components).sum(axis=0) / len(units)
        table = _table(side, units, components * np.sqrt(variance * len(units) * (side.n - 1)))
        columns = explained([side])
    notes = [*side.data.matrix.notes, *(step.note for step in side.data.steps)]
    return SampleOverview(
        n=side.n,
        p=len(units),
        samples=table,
        variance=variance.tolist(),
        columns=columns,
        notes=list(filter(None, [*notes, checks.near_copies(side, checks.draw(side))])),
        run=Run(
            seconds=timed.seconds,
            options={field.name: getattr(chosen, field.name) for field in fields(chosen)},
            digests=list(filter(None, [matrix.digest])),
            files=list(filter(None, [matrix.source])),
            steps=list(side.data.steps),
        ),
    )


def _table(side: UnitVectors, units: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
    matrix, (shares, outliers) = side.data.matrix, checks.outliers(units)
    outliers = outliers if len(units) >= checks.FEWEST_VARIABLES else outliers[:0]
    # The sign of a component is arbitrary, and should not differ between machines.
    scores = scores * np.where(scores.max(axis=0) < -scores.min(axis=0), -1, 1)
    own: dict[str, Any] = {
        "sample": np.arange(side.n) if matrix.samples is None else list(map(str, matrix.samples)),
        "share": shares,
        "outlier": np.isin(np.arange(side.n), outliers),
        **{f"PC{k + 1}": column for k, column in enumerate(scores.T)},
    }
    for heading, values in () if matrix.sample_info is None else matrix.sample_info.items():
        own[f"{heading} (sheet)" if str(heading) in own else str(heading)] = values.array
    return pd.DataFrame(own)
