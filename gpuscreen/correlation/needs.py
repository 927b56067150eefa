"""The memory and the scratch space that a screen needs, from its sizes alone."""

from typing import NamedTuple

from gpuscreen.correlation.options import RunOptions
from gpuscreen.errors import InputError
from gpuscreen.preprocess import counts
from gpuscreen.preprocess.preprocessed import Preprocessed
from gpuscreen.preprocess.transforms import FOR_COUNTS
from gpuscreen.runtime import memory, storage
from gpuscreen.runtime.arrays import is_sparse

# Bytes, from the peaks of measured runs.
FIXED = 30_000_000
PER_VARIABLE = 350
PER_EDGE = 130
BLOCKS_PER_THREAD = 6
DIAGNOSTICS_PER_SAMPLE = 1_200
PER_SPARSE_ENTRY = 12


class Needs(NamedTuple):
    least: float
    """What must be in memory, apart from the edges."""
    arrays: float
    """The arrays of the size of the data, which may be in scratch files instead."""


def _screened(data: Preprocessed) -> int:
    return data.matrix.p if data.wanted is None else int(data.wanted.sum())


def _stays_sparse(data: Preprocessed, options: RunOptions) -> bool:
    if not is_sparse(data.values) or options.adjustments or not options.measure.keeps_sparse:
        return False
    if options.transform == "auto":  # Sparse counts are low, so they become residuals.
        return not counts.looks_like_counts(data.values, data.matrix.format)
    return options.transform not in FOR_COUNTS


def needs_of(matrices: list[Preprocessed], options: RunOptions, threads: int) -> Needs:
    n, variables = max(data.matrix.n for data in matrices), sum(map(_screened, matrices))
    block = 8 * n * storage.column_parts(n, variables or 1)[0].stop
    least = FIXED + PER_VARIABLE * variables + DIAGNOSTICS_PER_SAMPLE * n
    least += BLOCKS_PER_THREAD * block * threads
    if options.remove_pcs:
        least += 8 * 4 * n * min(n, variables)
    sparse = [_stays_sparse(data, options) for data in matrices]
    size = sum(
        PER_SPARSE_ENTRY * data.values.nnz * _screened(data) / data.matrix.p
        if stays_sparse
        else 8 * data.matrix.n * _screened(data)
        for data, stays_sparse in zip(matrices, sparse, strict=True)
    )
    # The scores and the kernel's form of them, then each further copy.
    copies = 2.0 if is_sparse(matrices[0].values) else 1.25
    copies += options.shuffled_copies
    copies += options.measure.changes_values or options.transform not in ("auto", "none")
    copies += bool(options.adjustments)
    return Needs(least, size * copies)


def check_edges(count: int) -> None:
    """Stop a scan that is keeping more edges than its result could hold."""
    if PER_EDGE * count > FIXED and PER_EDGE * count > (limit := memory.budget().limit):
        raise InputError(
            f"The screen has kept {count:,} edges, and more would not fit in "
            f"{memory.in_words(limit)} of memory. Lower max_edges, or cut higher. To write all "
            "of them to a file, use edges_to."
        )


def threads_that_fit(matrices: list[Preprocessed], options: RunOptions, most: int) -> int:
    """A job on a large node may have many cores and little memory. Threads get half of the rest."""
    fixed, with_all = (needs_of(matrices, options, threads).least for threads in (0, most))
    budget = memory.budget()
    if budget.given is None and with_all < memory.UNASKED_BYTES:
        return most
    return int(min(max(most * (budget.limit - fixed) / 2 / (with_all - fixed), 1), most))


def check_fits(matrices: list[Preprocessed], options: RunOptions, threads: int) -> None:
    """Refuse, before any work, a screen that scratch files cannot make room for."""
    needs, budget = needs_of(matrices, options, threads), memory.budget()
    pairs = sum(data.matrix.p for data in matrices) ** 2 / 2
    named = matrices[0].wanted is not None
    variables = _screened(matrices[0]) if named else sum(map(_screened, matrices))
    asked = PER_EDGE * min(options.edges_asked(variables), pairs)
    remedy = "lower top or neighbours"
    if asked <= needs.least:
        remedy = "use fewer threads, samples or variables"
    if budget.given is None and needs.least + needs.arrays + asked < memory.UNASKED_BYTES:
        return
    if needs.least + asked > budget.limit:
        source = "memory_limit is" if budget.limit == budget.given else "the memory free here is"
        raise InputError(
            f"This screen needs at least {memory.in_words(needs.least + asked)} of memory, even "
            f"with its data on disk, and {source} {memory.in_words(budget.limit)}. Allow more, or "
            f"{remedy}."
        )
    if needs.arrays > memory.ARRAYS_SHARE * budget.limit:
        memory.check_scratch(needs.arrays - memory.ARRAYS_SHARE * budget.limit, "This screen")
