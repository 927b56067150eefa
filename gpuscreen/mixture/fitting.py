"""How many signals are there, what is the null, and how likely is each case to be null?"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd

from gpuscreen.declare import About, with_options
from gpuscreen.errors import percent
from gpuscreen.mixture.analysis import Analysis
from gpuscreen.mixture.options import FitOptions
from gpuscreen.mixture.result import MixtureResult, shared_fields


@dataclass(frozen=True, kw_only=True)
class Component:
    weight: Annotated[float, About("Its share of the cases.")]
    mean: Annotated[float, About("Its mean, as z; under a given null, in that null's units.")]
    sd: Annotated[float, About("Its SD, likewise.")]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Fit(MixtureResult):
    """The scores as a mixture of nulls and signals."""

    tag = "mixture.fit"

    estimator: Annotated[Literal["grid", "kernel", "known"], About("Where the model came from.")]
    proportion: Annotated[float, About("The share of signals; under two nulls, the stated one's.")]
    fitted_null_proportion: Annotated[
        float | None, About("Under two nulls, the share that stands out from the fitted one.")
    ] = None
    largest_proportion: Annotated[float, About("The larger of the two.")]
    components: Annotated[
        pd.DataFrame,
        About("The signals that make up proportion; a kernel fit has none.", row=Component),
    ]

    @property
    def lfdr(self) -> np.ndarray:
        """Each case's local false discovery rate."""
        return self.cases["lfdr"].to_numpy()

    @property
    def shares_in_words(self) -> str:
        share = f"{percent(self.proportion)} of {self.n:,} cases"
        if self.fitted_null_proportion is not None:
            return (
                f"{share} against the stated null, and {percent(self.fitted_null_proportion)} "
                f"against a null fitted to the centre, which is {self.null_sd:.2f} times as wide"
            )
        if percent(self.largest_proportion) != percent(self.proportion):
            return f"{share}, or {percent(self.largest_proportion)} against the other null"
        return share

    def headline(self) -> str:
        if self.estimator == "known":
            return f"Signals were declared to be {self.shares_in_words}, so nothing was estimated."
        return (
            f"Signals look to be about {self.shares_in_words}; this is an estimate and not a test, "
            "and it is seldom 0 even when there are none."
        )

    def summary(self) -> str:
        return self._summary(f"Signals are {self.shares_in_words} ({self.estimator}).")


@with_options(FitOptions)
def fit(data: Any, **options: Any) -> Fit:
    """Estimate the signal proportion, the null, and each case's local false discovery rate.

    Scores with a stated null are fitted against it. A second share is then given too: that of the
    cases which stand out from a null fitted to the centre of the scores.

    Parameters
    ----------
    data : array, Series, DataFrame or Matrix
        As for `detect`. A fit needs 100 scores.

    Examples
    --------
    >>> z = np.append(np.random.default_rng(0).normal(size=900), np.linspace(3, 6, 100))
    >>> round(fit(z).proportion, 1)
    0.1
    """
    checked, objects = FitOptions.checked(options)
    analysis = Analysis.of(data, checked, objects)
    with analysis.clock("fit"):
        model, fitted = analysis.model(analysis.null), analysis.checking_null
        other_share = fitted and round(analysis.mixture(fitted).proportion, 12)
    parts = np.empty((0, 3))
    if checked.estimator == "grid":
        signals, (mean, sd) = analysis.mixture(analysis.null), analysis.null
        parts = np.column_stack([signals.weights, mean + sd * signals.means, sd * signals.sds])

    null = analysis.reported(analysis.null)
    promise = f"The null is {null.words}."
    if not analysis.known:
        promise += " These are estimates, not a test: with no signal the share is seldom 0."
    if not analysis.known and checked.estimator == "grid":
        promise += f" Signals weaker than {checked.min_effect:g} null SD count mostly as null."

    if fitted:
        null = null._replace(kind="both", mean=fitted.mean, sd=fitted.sd)
    return Fit(
        **shared_fields(analysis, null, promise, model=lambda: model, checked=True),
        estimator="known" if analysis.known else checked.estimator,
        proportion=round(model.proportion, 12),
        fitted_null_proportion=other_share,
        largest_proportion=max(round(model.proportion, 12), other_share or 0),
        components=pd.DataFrame(parts[parts[:, 0] > 1e-12], columns=["weight", "mean", "sd"]),
    )
