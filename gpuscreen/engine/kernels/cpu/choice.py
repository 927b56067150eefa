"""Choose the fastest fused CPU kernel from a sample of the pairs. All give the same edges.

Costs are in processor cycles for each pair.
"""

import math
from functools import cached_property, partial

import numpy as np

from gpuscreen.engine.kernels import base
from gpuscreen.engine.kernels.cpu import clustering, cones, narrow, wide
from gpuscreen.engine.kernels.cpu.instructions import ISA
from gpuscreen.engine.kernels.cpu.rounding import LARGEST_SCALE, LONGEST_BLOCK, Form, Rounder
from gpuscreen.engine.vectors import Vectors

# Below this many multiplications, choosing would cost more than a poor choice.
WORTH_CHOOSING = 3 * 10**7
# No cone is narrow enough to rule much out under this threshold.
LOWEST_FOR_CONES = 0.8
# The largest coordinate of a group of rotated vectors, in standard deviations.
TYPICAL_LARGEST = 4.6
# The length of its longest block, in the same units.
TYPICAL_LONGEST_BLOCK = 14
# In so many dimensions, the 8-bit margin is a standard deviation of r, and an error in it matters.
MEASURED_FROM = 1_000
# Cycles to initialise and test one register of products: in the 8-bit and the 16-bit kernel.
TESTING, COUNTING = 0.4, 2.5
# The multiplications that Winograd's identity saves for each triple of words.
PAIRING_SAVES = 0.9
# Summing in 16-bit blocks: the share of the multiplying that it saves, and its cost for each block.
BLOCKS_SAVE, BLOCK_COST = 0.33, 1.8
# Collectors want fewer pairs as a scan goes on, and only the 16-bit kernel can just count the rest.
STILL_LISTED = 0.9
# Relative cost of a product: with a gathered row; of a row and an axis; of a column and an axis.
GATHERED, TESTED, ASSIGNED = 1.2, 2, 1.5
# How many times as many rows are near a cone in a cross screen.
ACROSS = 1.5
# Cycles to put a column in its cone, once its axis is known.
ARRANGING = 150


def fused_cpu_kernel(problem: base.Problem) -> base.Kernel:
    rows, columns = problem.rows, problem.columns
    if len(rows) * len(columns) * rows.dimension < WORTH_CHOOSING:
        return narrow.NarrowKernel(problem)
    of = _Costs(problem)
    forms = (narrow.PLAIN, narrow.PAIRED) if ISA.pairing else (narrow.PLAIN,)
    costs: dict[base.MakeKernel, float] = {
        partial(narrow.NarrowKernel, form=form): of.multiplying(form) + of.confirming(form)
        for form in forms
    }
    costs[wide.WideKernel] = of.multiplying(wide.WIDE) + STILL_LISTED * of.confirming(wide.WIDE)
    if problem.thresholds.typical() > LOWEST_FOR_CONES and rows.dimension <= clustering.LONGEST:
        costs[cones.ConeKernel] = of.through_cones() + of.confirming(clustering.FORM)
    return min(costs, key=costs.__getitem__)(problem)


class _Costs:
    def __init__(self, problem: base.Problem) -> None:
        self._problem, self._dimension = problem, problem.rows.dimension
        self._columns, self._abs_r, self._excess, self._right_sign = base.sample(
            problem.rows, problem.columns, problem.thresholds
        )

    def _error(self, form: Form) -> float:
        """About how far rounding moves a vector."""
        root = math.sqrt(self._dimension)
        largest = min(TYPICAL_LARGEST / root, 1) if form.fitted else 1
        if form.in_blocks:
            longest = min(TYPICAL_LONGEST_BLOCK / root, 1)
            largest = max(largest, longest * form.levels / LONGEST_BLOCK)
        if form.fitted and self._dimension >= MEASURED_FROM:
            largest = max(largest, self._largest_rotated)
        return root / math.sqrt(12) * max(largest / form.levels, 1 / LARGEST_SCALE)

    @cached_property
    def _largest_rotated(self) -> float:
        """The largest coordinate in the sample. Rotating does not quite flatten sparse counts."""
        rounder = Rounder(Vectors.copy_of(self._columns), narrow.PLAIN)
        rounder.run(lambda *_: None, 1)
        return float(rounder.rounded.steps.max()) * narrow.PLAIN.levels

    def multiplying(self, form: Form) -> float:
        is_wide, dimension = form is wide.WIDE, self._dimension
        steps = form.depth(dimension) - PAIRING_SAVES * form.triples(dimension)
        steps += BLOCK_COST * form.blocks(dimension) - BLOCKS_SAVE * steps * form.in_blocks
        return (steps * ISA.cycles[is_wide] + (COUNTING if is_wide else TESTING)) / ISA.lanes

    def confirming(self, form: Form) -> float:
        margin = 2 * self._error(form)
        listed = self._excess > -margin
        if form is wide.WIDE:
            listed &= (self._excess < margin) | (self._abs_r > self._problem.wanted_above)
            listed &= self._right_sign
        return np.count_nonzero(listed) / listed.size * base.confirming_cycles(self._dimension)

    def through_cones(self) -> float:
        problem, error = self._problem, self._error(clustering.FORM)
        rows, columns = len(problem.rows), len(problem.columns)
        count = max(clustering.axis_count(columns, rows), 2)
        axes = problem.columns.rows(np.arange(count) * columns // count)
        # The second nearest, since a cone is as wide as its farthest member.
        nearest = np.partition(np.abs(self._columns @ axes.T), -2)[:, -2]
        angles = np.arccos(nearest - error) + math.acos(min(problem.thresholds.typical(), 1))
        near = np.count_nonzero(self._abs_r > np.cos(angles) - error) / self._abs_r.size
        # Within one matrix the widest cones meet few rows, and there are half as many pairs.
        near, per_column = (near, 2 / rows) if problem.upper_only else (ACROSS * near, 1 / rows)
        tests, assigning = 1 / clustering.cone_size(columns), count * per_column
        share = GATHERED * near + TESTED * tests + ASSIGNED * assigning
        return share * self.multiplying(clustering.FORM) + ARRANGING * per_column
