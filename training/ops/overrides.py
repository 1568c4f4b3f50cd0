"""Replacing operators inside a Hugging Face encoder's own code."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from relgraph.training.ops.attention import apply_attention, convert_mask_to_bias

# With more indices, CUDA's backward pass adds atomically into a small table.
_MAX_EMBEDDING_INDICES = 3072


class OperatorOverrides(TorchFunctionMode):
    """Operators whose gradients repeat on a GPU, and the faster attention on a CPU. It affects only this thread."""

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        return _OVERRIDES.get(function, function)(*args, **(kwargs or {}))


def _embed_in_chunks(input: Tensor, weight: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if input.is_cpu or input.numel() <= _MAX_EMBEDDING_INDICES:
        return functional.embedding(input, weight, *args, **kwargs)
    chunks = input.flatten().split(_MAX_EMBEDDING_INDICES)
    rows = torch.cat([functional.embedding(chunk, weight, *args, **kwargs) for chunk in chunks])
    return rows.view(*input.shape, -1)


def _gather_by_indexing(input: Tensor, dim: int, index: Tensor, **kwargs: Any) -> Tensor:
    """For DeBERTa's relative positions: one [queries, keys] index for all matrices."""
    is_shared = (
        index.dim() == 3 and dim in (-1, 2) and index.stride(0) == 0 and index.shape[:2] == input.shape[:2]
    )
    if input.is_cpu or not is_shared:
        return torch.gather(input, dim, index, **kwargs)
    return input[:, torch.arange(index.shape[1], device=index.device)[:, None], index[0]]


def _attend_repeatably(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    **kwargs: Any,
) -> Tensor:
    has_learned_bias = query.is_cpu and attn_mask is not None and attn_mask.requires_grad
    if is_causal or has_learned_bias or not query.shape == key.shape == value.shape:
        return functional.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, **kwargs
        )
    if attn_mask is None:
        attn_mask = query.new_zeros(1, 1, 1, key.shape[-2])
    elif attn_mask.dtype == torch.bool:
        attn_mask = convert_mask_to_bias(attn_mask, query)
    return apply_attention(query, key, value, attn_mask, dropout_p, kwargs.get("scale"))


def _fill_within_range(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    """Under autocast, the first DeBERTa fills 16-bit scores with the smallest 32-bit number, which raises."""
    is_number = isinstance(value, float) and input.is_floating_point() and math.isfinite(value)
    return input.masked_fill(mask, max(value, torch.finfo(input.dtype).min) if is_number else value)


_OVERRIDES: dict[Callable[..., Any], Callable[..., Any]] = {
    functional.embedding: _embed_in_chunks,
    Tensor.masked_fill: _fill_within_range,
    torch.gather: _gather_by_indexing,
    functional.scaled_dot_product_attention: _attend_repeatably,
}
