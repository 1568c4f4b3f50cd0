"""The maximum over each of many ranges of rows, with two look-ups for each in a sparse table."""

import torch
from torch import Tensor

from relgraph.training.ops.segments import gather_rows


def build_range_table(values: Tensor, level_count: int) -> Tensor:
    """[levels, rows, width]: at level k, the maximum over the 2**k rows from each one on."""
    levels = [values]
    for level in range(level_count - 1):
        levels.append(torch.maximum(levels[-1], levels[-1].roll(-(2**level), 0)))
    return torch.stack(levels)


def pool_ranges(table: Tensor, ranges: Tensor) -> Tensor:
    """`ranges` are as `SpanInputs` describes them."""
    rows, offsets = table.flatten(0, 1), ranges[:, 2] * table.shape[1]
    return torch.maximum(gather_rows(rows, offsets + ranges[:, 0]), gather_rows(rows, offsets + ranges[:, 3]))
