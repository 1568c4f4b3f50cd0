"""The geometry of the merged graph's drawing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len, set_cell_size

from relgraph.extraction.writers.merging import Edge, Node
from relgraph.extraction.writers.page.layout import Array, compute_layout

_MAX_CAPTION_CELLS = 32
# In pixels. The font sizes are those of the template.
_NODE_FONT_SIZE, _NODE_HEIGHT, _EDGE_FONT_SIZE, _EDGE_HEIGHT, _MARGIN = 14, 30, 12, 18, 20


class Box(NamedTuple):
    caption: str
    x: float  # of the centre
    y: float
    width: float
    height: float


class GraphView(NamedTuple):
    node_boxes: list[Box]
    edge_boxes: list[Box]
    edge_paths: list[str]
    width: float
    height: float


def build_graph_view(nodes: Sequence[Node], edges: Sequence[Edge]) -> GraphView:
    """Each edge's label is laid out as a box of its own, which also separates parallel edges."""
    captions = [
        shorten_caption(text) for text in (*(node.name for node in nodes), *(edge.label for edge in edges))
    ]
    sizes = np.array(
        [(_estimate_width(text) * _NODE_FONT_SIZE + 24, _NODE_HEIGHT) for text in captions[: len(nodes)]]
        + [(_estimate_width(text) * _EDGE_FONT_SIZE + 10, _EDGE_HEIGHT) for text in captions[len(nodes) :]]
    )
    indices = {node.id: index for index, node in enumerate(nodes)}
    routes = [
        (indices[edge.head_id], index, indices[edge.tail_id]) for index, edge in enumerate(edges, len(nodes))
    ]
    links = [(label, end) for head, label, tail in routes for end in (head, tail)]
    centres = compute_layout(sizes, links) + _MARGIN
    boxes = list(map(Box, captions, *centres.T.round(1).tolist(), *sizes.T.round(1).tolist()))
    paths = [_format_path(centres, sizes, *route) for route in routes]
    width, height = ((centres + sizes / 2).max(axis=0) + _MARGIN).round().tolist()
    return GraphView(boxes[: len(nodes)], boxes[len(nodes) :], paths, width, height)


def shorten_caption(text: str) -> str:
    text = " ".join(text.split())
    return text if cell_len(text) <= _MAX_CAPTION_CELLS else f"{set_cell_size(text, _MAX_CAPTION_CELLS - 1)}…"


def _estimate_width(text: str) -> float:
    """In em. The reader's font is unknown."""
    return sum(
        0.33
        if character in "fijlrtI.,:;' "
        else 0.9
        if character in "mwMW…"
        else 0.72
        if character.isupper()
        else 0.59 * cell_len(character)
        for character in text
    )


def _format_path(centres: Array, sizes: Array, head: int, label: int, tail: int) -> str:
    """Two quadratic curves from the head's border to the tail's, which join smoothly at the label."""
    middle = centres[label]
    if head == tail:
        x, y = middle - centres[head]
        direction = np.array([-y, x]) / np.hypot(x, y) * 36
    else:
        chord = centres[tail] - centres[head]
        shorter_length = min(np.hypot(*(centres[end] - middle)) for end in (head, tail))
        direction = chord / np.hypot(*chord) * shorter_length * 0.3
    before, after = middle - direction, middle + direction
    start = _find_border_point(centres[head], sizes[head], before)
    end = _find_border_point(centres[tail], sizes[tail] + 4, after)
    return "M{} Q{} {} Q{} {}".format(*(f"{x:.1f},{y:.1f}" for x, y in (start, before, middle, after, end)))


def _find_border_point(centre: Array, size: Array, target: Array) -> Array:
    offset = target - centre
    return np.asarray(centre + offset / np.abs(2 * offset / size).max())
