"""Splitting a long instance into overlapping windows."""

import math
from typing import NamedTuple

import numpy as np

from relgraph.training.data.graph_arrays import Int64Array


class WindowSplitter(NamedTuple):
    max_length: int
    special_token_counts: tuple[int, int]  # at the start and at the end of a sequence

    def split_positions(self, length: int) -> list[Int64Array]:
        """Evenly spaced windows that overlap by a quarter or more, each with the special tokens."""
        positions = np.arange(length)
        if length <= self.max_length:
            return [positions]
        prefix_length, suffix_length = self.special_token_counts
        prefix, body, suffix = np.split(positions, [prefix_length, length - suffix_length])
        width = self.max_length - prefix_length - suffix_length
        count = 1 + math.ceil((len(body) - width) / (width - width // 4))
        starts = np.linspace(0, len(body) - width, count).round().astype(int)
        return [np.concatenate([prefix, body[start : start + width], suffix]) for start in starts]
