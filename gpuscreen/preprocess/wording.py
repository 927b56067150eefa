"""What was done to a matrix, in one line for a summary. The notes have the details."""

from gpuscreen.errors import counted, quoted
from gpuscreen.preprocess.measures import MEASURES
from gpuscreen.results import Run, Step

_DONE = {
    "log2": "log2 taken",
    "log1p": "log(1 + x) taken",
    "logit": "logit taken",
    "log-normalise": "counts normalised for depth and logged",
    "thin": "counts thinned to a common depth and logged",
    "residuals": "counts replaced by residuals given depth",
    "sample weights": "samples weighted",
    "pairwise": "each pair judged on the samples that it shares",
}


def what_was_done(run: Run, left_out: int) -> str:
    """`left_out` is the number of variables."""
    done = list(dict.fromkeys(filter(None, map(_phrase, run.steps))))
    if (measure := MEASURES[run.options["method"]]).changes_values:
        done.append(f"compared by {measure.description}")
    if left_out:
        done.append(f"{counted(left_out, 'variable', 'variables')} left out")
    return "; ".join(done) + "." if done else "used as given."


def _phrase(step: Step) -> str | None:
    if step.name == "covariates":
        return f"adjusted for {', '.join(map(quoted, step.details['names']))}"
    if step.name == "principal components":
        removed = counted(step.details["count"], "principal component", "principal components")
        return f"{removed} removed"
    return _DONE.get(step.name)
