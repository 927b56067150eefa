"""Cluster vectors into cones: groups that lie within a small angle of one vector, the axis."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuscreen.engine.kernels.cpu.instructions import ISA, PANEL, STRIP, Code
from gpuscreen.engine.kernels.cpu.rounding import Form, Rounder
from gpuscreen.engine.vectors import Vectors, round_up
from gpuscreen.runtime import memory
from gpuscreen.runtime.compiled import kernel
from gpuscreen.runtime.simd import I64, Value, address
from gpuscreen.runtime.threads import for_each

# Vectors change places after rounding, so all must have the same step.
FORM = Form(np.int8, ISA.levels, fitted=False)
LONGEST = 256
"""The dimension up to which an integer product surely fits `PRODUCT_BITS`."""
AXIS_BITS, PRODUCT_BITS, POSITION_BITS = 15, 15, 32
"""A sort key packs a vector's nearest axis, its product with it (reversed), and its position."""
COLUMNS_PER_TASK = 4_096


def cone_size(count: int) -> int:
    """Smaller cones are narrower, but each row is tested against every one."""
    return PANEL * max(round(math.sqrt(count) / 4.5 / PANEL), 1)


def axis_count(columns: int, rows: int) -> int:
    """More axes make narrower cones, but each costs as much as a row does."""
    return int(min(columns / (3 * cone_size(columns)), 3 * math.sqrt(rows), 2 ** (AXIS_BITS - 1)))


class Reorderable(Rounder):
    """Rounded vectors in their original order, stored both as rows (`words`) and as `panels`."""

    def __init__(self, vectors: Vectors, threads: int) -> None:
        super().__init__(vectors, FORM)
        self.words = memory.empty((self.count, vectors.padded.shape[1] // FORM.per_word), np.int32)
        self.panels = self.blocks(self.count, PANEL)
        self.run(self._place, threads)
        self.error = float(self.rounded.errors.max())

    def _place(self, top: int, words: np.ndarray) -> None:
        self.words[top : top + len(words)] = words
        positions = np.arange(len(words), dtype=np.int32)
        self.interleave(words, positions, self.panels[top // PANEL :], offset=True)

    def gathered(self, positions: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Some vectors as strips or panels without the offset, and their `row_starts`."""
        blocks = self.interleave(self.words, positions, self.blocks(len(positions), width))
        return blocks, self.rounded.row_starts.take(positions)


class Clusters(NamedTuple):
    """Class by class, the cones from the widest to the narrowest."""

    order: np.ndarray
    """The positions of the vectors, cone by cone."""
    bounds: np.ndarray
    """Where each cone starts in `order`, then where the last one ends."""
    members: np.ndarray
    """`order`, with each cone filled up to whole panels."""
    panel_bounds: np.ndarray
    axes: np.ndarray
    products: np.ndarray
    """The smallest absolute integer product between each cone's axis and its members."""


def clusters(vectors: Reorderable, classes: Sequence[int], rows: int, threads: int) -> Clusters:
    keys, axes = _sorted_keys(vectors, classes, rows, threads)
    cells = np.searchsorted(keys, np.arange(len(axes) + 1) << PRODUCT_BITS + POSITION_BITS)
    # From the inside out, so that the one cone that is not full is the widest.
    cell, starts, stops = _runs(cells[:-1], cells[1:], cone_size(len(keys)))
    products = ~keys[stops - 1] >> POSITION_BITS & (1 << PRODUCT_BITS) - 1
    ranks = np.argsort(np.searchsorted(classes, starts, "right") << PRODUCT_BITS | products)
    cone, lefts, rights = _runs(starts[ranks], stops[ranks], PANEL)
    places = lefts[:, None] + np.arange(PANEL)
    members = keys.astype(np.int32).take(places, mode="clip")
    return Clusters(
        order=members[places < rights[:, None]],
        bounds=np.append(0, np.cumsum((stops - starts)[ranks])),
        members=members.ravel(),
        panel_bounds=np.searchsorted(cone, np.arange(len(ranks) + 1)),
        axes=axes[cell[ranks]],
        products=products[ranks],
    )


def _runs(starts: np.ndarray, stops: np.ndarray, length: int) -> tuple[np.ndarray, ...]:
    """Cut spans into runs of at most `length`. For each run: its span, its start and its stop."""
    counts = (stops - starts + length - 1) // length
    span = np.repeat(np.arange(len(counts)), counts)
    firsts = starts[span] + (np.arange(len(span)) - (counts.cumsum() - counts)[span]) * length
    return span, firsts, np.minimum(firsts + length, stops[span])


def _sorted_keys(
    vectors: Reorderable, classes: Sequence[int], rows: int, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys, and the positions of the axes: evenly spaced members of each class."""
    keys, per_vector = np.empty(classes[-1], np.int64), axis_count(classes[-1], rows) / classes[-1]
    axes: list[np.ndarray] = []
    tasks = []
    for start, stop in pairwise(classes):
        if start < stop:
            count = round_up(int(per_vector * (stop - start)) or 1, STRIP)
            chosen = (start + np.arange(count) * (stop - start) // count).astype(np.int32)
            numbered = *vectors.gathered(chosen, STRIP), sum(map(len, axes))
            lefts = range(start, stop, COLUMNS_PER_TASK)
            tasks += [(*numbered, left, min(left + COLUMNS_PER_TASK, stop)) for left in lefts]
            axes.append(chosen)
    for_each(lambda task: _assign(*task, vectors.panels, keys), tasks, threads)
    keys.sort()
    return keys, np.concatenate(axes)


@Code.inline
def _nearest_axes(
    code: Code, axes: Value, starts: Value, strips: Value, panel: Value, depth: Value, out: Value
) -> None:
    """For each column of a panel, store its largest |product|, with that axis in the low bits."""
    builder, best = code.builder, [code.vector(0)] * ISA.registers
    with code.loop(strips, best) as strip:
        first = builder.mul(strip, I64(STRIP))
        initial = code.starts(code.at(starts, first))
        totals = code.products(initial, code.at(axes, first, depth), panel, depth)
        for row, line in enumerate(totals):
            axis = builder.add(code.splat(first), code.vector(row))
            for k, total in enumerate(line):
                size = builder.shl(code.abs(total), code.vector(AXIS_BITS))
                best[k] = code.fold("smax", [best[k], builder.or_(size, axis)])
    code.store(code.joined(best), out)


@kernel()
def _assign(
    axes: np.ndarray,
    starts: np.ndarray,
    first_axis: int,
    start: int,
    stop: int,
    panels: np.ndarray,
    keys: np.ndarray,
) -> None:
    depth, best = panels.shape[1], np.empty(PANEL, np.int32)
    for left in range(start // PANEL * PANEL, stop, PANEL):
        panel = address(panels, left * depth)
        _nearest_axes(
            address(axes, 0), address(starts, 0), len(axes), panel, depth, address(best, 0)
        )
        for column in range(max(left, start), min(left + PANEL, stop)):
            found = best[np.uint64(column - left)]
            product, axis = found >> AXIS_BITS, first_axis + (found & (1 << AXIS_BITS) - 1)
            key = (axis + 1 << PRODUCT_BITS) - 1 - product
            keys[np.uint64(column)] = key << POSITION_BITS | column
