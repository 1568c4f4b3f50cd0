"""Moving between flat tokens and the buckets that attention runs on."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def project_heads(
    states: Tensor,
    layers: Sequence[nn.Linear],
    head_count: int,
    masks: Sequence[Tensor],
    slot_tokens: Tensor | None,
) -> tuple[Sequence[Tensor], list[Sequence[Tensor]]]:
    """Return the layers' outputs twice: [tokens, heads, width], and by bucket [rows, heads, length, width]."""
    if states.is_cpu:
        outputs = [layer(states).unflatten(1, (head_count, -1)) for layer in layers]
        buckets = zip(*(split_buckets(output, masks, slot_tokens) for output in outputs), strict=True)
        return outputs, [[part.transpose(1, 2) for part in bucket] for bucket in buckets]
    # One product and one transposing copy, since a GPU pays for each kernel.
    weight, bias = torch.cat([layer.weight for layer in layers]), torch.cat([layer.bias for layer in layers])
    joint = functional.linear(states, weight, bias).unflatten(1, (len(layers), head_count, -1))
    parts = split_buckets(joint, masks, slot_tokens)
    return joint.unbind(1), [part.permute(2, 0, 3, 1, 4).contiguous().unbind() for part in parts]


def split_buckets(values: Tensor, masks: Sequence[Tensor], slot_tokens: Tensor | None = None) -> list[Tensor]:
    """[tokens, ...] -> [rows, length, ...] for each bucket. Padding slots may repeat a token: their gradient is 0."""
    if slot_tokens is not None:
        values = values.index_select(0, slot_tokens)
    shapes = [(mask.shape[0], mask.shape[-1]) for mask in masks]
    parts = (
        values.split_with_sizes([rows * length for rows, length in shapes]) if len(masks) > 1 else [values]
    )
    return [part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True)]


def join_buckets(parts: Sequence[Tensor]) -> Tensor:
    """[rows, length, ...] for each bucket -> [slots, ...]"""
    return torch.cat([part.flatten(0, 1) for part in parts]) if len(parts) > 1 else parts[0].flatten(0, 1)
