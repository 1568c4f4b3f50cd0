"""A deterministic layout of linked boxes: stress majorisation, overlap removal, and packing of components."""

import heapq
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# In pixels. Boxes of text are wide, so links are longer along x.
_LINK_LENGTH = np.array([100.0, 50.0])
_BOX_GAP = np.array([22.0, 14.0])
_COMPONENT_GAP, _MIN_ROW_WIDTH = 36, 980


def compute_layout(sizes: Array, links: Sequence[tuple[int, int]]) -> Array:
    """The centres of boxes with the given widths and heights. No boxes overlap, and no coordinate is negative."""
    neighbours: list[list[int]] = [[] for _ in sizes]
    for first, second in links:
        neighbours[first].append(second)
        neighbours[second].append(first)
    distance_rows = [_compute_distances(neighbours, source) for source in range(len(sizes))]
    components = sorted(
        {tuple(sorted(row)) for row in distance_rows}, key=lambda members: (-len(members), members)
    )

    centres, extents = np.zeros_like(sizes), []
    for members in map(list, components):
        distances = np.array(
            [[distance_rows[row][column] for column in members] for row in members], dtype=float
        )
        points = _remove_overlaps(_minimize_stress(distances) * _LINK_LENGTH, sizes[members])
        centres[members] = points - (points - sizes[members] / 2).min(axis=0)
        extents.append((centres[members] + sizes[members] / 2).max(axis=0) + _COMPONENT_GAP)

    area = sum(width * height for width, height in extents)
    row_width = max(_MIN_ROW_WIDTH, math.sqrt(2 * area), *(width for width, _ in extents))
    left = top = bottom = 0.0
    for component, (width, height) in zip(components, extents, strict=True):
        if left + width > row_width:
            left, top = 0.0, bottom
        centres[list(component)] += (left, top)
        left, bottom = left + width, max(bottom, top + height)
    return centres


def _compute_distances(neighbours: Sequence[Sequence[int]], source: int) -> dict[int, float]:
    """Dijkstra's algorithm. Links are longer around a box with many of them, to leave room for its neighbours."""
    distances: dict[int, float] = {}
    queue = [(0.0, source)]
    while queue:
        distance, index = heapq.heappop(queue)
        if index not in distances:
            distances[index] = distance
            for neighbour in neighbours[index]:
                degree = max(len(neighbours[index]), len(neighbours[neighbour]), 3)
                heapq.heappush(queue, (distance + math.sqrt(degree / 3), neighbour))
    return distances


def _minimize_stress(distances: Array) -> Array:
    """Points whose distances approximate `distances`, with the principal axis along x."""
    count = len(distances)
    weights = np.divide(1, distances**2, out=np.zeros_like(distances), where=distances > 0)
    inverse_laplacian = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1 / count)
    generator, candidates = np.random.default_rng(0), []
    for _ in range(8 if 3 < count <= 60 else 1):  # restarts are cheap where one crossing is conspicuous
        points = generator.normal(size=(count, 2))
        for _ in range(120):
            lengths = np.sqrt(sum((axis[:, None] - axis) ** 2 for axis in points.T))
            ratios = weights * distances / np.maximum(lengths, 1e-9)
            points = inverse_laplacian @ (ratios.sum(axis=1)[:, None] * points - ratios @ points)
        candidates.append((round((weights * (lengths - distances) ** 2).sum(), 3), points))
    x, y = min(candidates, key=lambda candidate: candidate[0])[1].T
    angle = math.atan2(2 * x @ y, x @ x - y @ y) / 2
    points = np.column_stack([x, y]) @ [
        [math.cos(angle), -math.sin(angle)],
        [math.sin(angle), math.cos(angle)],
    ]
    return np.asarray(points)


def _remove_overlaps(points: Array, sizes: Array) -> Array:
    """Separates each overlapping pair along the axis that needs less. Expansion guarantees termination."""
    first, second = np.triu_indices(len(points), k=1)
    min_offsets = (sizes[first] + sizes[second]) / 2 + _BOX_GAP
    while True:
        for _ in range(12):
            offsets = points[first] - points[second]
            depths = min_offsets - np.abs(offsets)
            [pairs] = np.nonzero((depths[:, 0] > 1) & (depths[:, 1] > 1))
            if not len(pairs):
                return points
            axes = (depths[pairs] / _LINK_LENGTH).argmin(axis=1)
            shifts = np.copysign(depths[pairs, axes] / 2, offsets[pairs, axes])
            np.add.at(points, (first[pairs], axes), shifts)
            np.add.at(points, (second[pairs], axes), -shifts)
        points = points * 1.06
