"""Where the nodes of a network go, and which of them have room for a label."""

import math
from collections.abc import Sequence

import numpy as np

# The pixels that a network is arranged for. A wider figure only spreads it out.
CANVAS = np.array([720.0, 420.0])
_MOST_FOR_KAMADA_KAWAI = 120
_NODE_SPACING = 30.0
_LETTER = np.array([7.0, 14.0])


def positions(ends: np.ndarray, count: int) -> np.ndarray:
    """Pixels for `count` nodes, given the two at each edge. Components do not overlap."""
    import networkx

    graph = networkx.Graph(ends.tolist())
    places, boxes = np.zeros((count, 2)), []
    components = sorted(map(sorted, networkx.connected_components(graph)), key=len, reverse=True)
    for nodes in components:
        part = networkx.Graph(graph.subgraph(nodes))
        if len(nodes) == 2:  # Slanted, so that both labels fit.
            found = dict(zip(nodes, [(-1.0, 0.6), (1.0, -0.6)], strict=True))
        elif len(nodes) == 3:
            found = networkx.circular_layout(part)
        elif len(nodes) <= _MOST_FOR_KAMADA_KAWAI:
            found = networkx.kamada_kawai_layout(part)
        else:
            found = networkx.spring_layout(part, seed=0)
        xy = np.array([found[node] for node in nodes])
        if len(nodes) > 3:  # Rotate its long axis to the horizontal.
            xy = xy @ np.linalg.eigh(np.cov(xy.T))[1][:, ::-1]
        xy -= (xy.max(axis=0) + xy.min(axis=0)) / 2
        radius = 0.62 * len(nodes) ** 0.6 - 0.45
        places[nodes] = xy * radius / np.abs(xy).max()
        boxes.append(2 * np.abs(places[nodes]).max(axis=0) + 0.7)
    for nodes, centre in zip(components, _packed(np.array(boxes)), strict=True):
        places[nodes] += centre
    places -= (places.max(axis=0) + places.min(axis=0)) / 2
    # A small network stays together in the middle.
    return _spread(places * CANVAS / np.maximum(np.ptp(places, axis=0), [4, 2.5]))


def _spread(places: np.ndarray) -> np.ndarray:
    """Push apart nodes that crowd each other, as those with the same partners do."""
    from scipy.spatial import KDTree

    room = min(_NODE_SPACING, 0.5 * math.sqrt(CANVAS.prod() / len(places)))
    places = places + np.random.default_rng(0).normal(scale=1e-3, size=places.shape)
    for _ in range(30):
        one, other = KDTree(places).query_pairs(room, output_type="ndarray").T
        between = places[one] - places[other]
        push = between * (room / (np.hypot(*between.T) + 1e-9) - 1)[:, None] / 4
        np.add.at(places, one, push)
        np.add.at(places, other, -push)
        np.clip(places, -CANVAS / 2, CANVAS / 2, out=places)
    return places


def _packed(boxes: np.ndarray) -> np.ndarray:
    """The centres of boxes packed into about the canvas's shape, each as high up as it fits."""
    cell = math.sqrt(boxes.prod(axis=1).sum()) / 150
    cells = np.ceil(boxes / cell).astype(int)
    depths = np.zeros(max(round(160 * math.sqrt(CANVAS[0] / CANVAS[1])), cells[:, 0].max()), int)
    centres = []
    for wide, tall in cells:
        rests = np.lib.stride_tricks.sliding_window_view(depths, wide).max(axis=1)
        left = rests.argmin()
        centres.append((left + wide / 2, -rests[left] - tall / 2))
        depths[left : left + wide] = rests[left] + tall
    return np.array(centres) * cell


def ring(count: int) -> np.ndarray:
    """Places on a unit circle, clockwise from the top, each at a height of its own for a label."""
    angles = np.pi / 2 - 2 * np.pi * (np.arange(count) + 0.5) / max(count, 1)
    heights = 2 / np.pi * np.arcsin(np.sin(angles))
    return np.column_stack([np.where(np.cos(angles) < 0, -1, 1) * np.sqrt(1 - heights**2), heights])


def label_sizes(names: Sequence[str]) -> np.ndarray:
    """Their widths and heights in pixels, roughly, with a little space around."""
    return _LETTER * np.reshape([[len(name) + 2, 1.3] for name in names], (-1, 2))


def with_room(places: np.ndarray, names: Sequence[str], order: np.ndarray, most: int) -> list[int]:
    """The first nodes of `order` whose labels, above them, would not touch each other."""
    sizes = label_sizes(names)
    chosen: list[int] = []
    for node in order.tolist():
        apart = np.abs(places[chosen] - places[node]) > (sizes[chosen] + sizes[node]) / 2
        if len(chosen) < most and apart.any(axis=1).all():
            chosen.append(node)
    return chosen
