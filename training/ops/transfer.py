"""Sending nested tuples of NumPy arrays to a device as one buffer, with one copy that does not wait."""

from collections.abc import Callable, Hashable
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_ALIGNMENT = 64  # bytes


def map_arrays(function: Callable[[Any], object], arrays: Any) -> Any:
    """Apply `function` to each leaf of nested tuples and named tuples. None stays."""
    if not isinstance(arrays, tuple):
        return None if arrays is None else function(arrays)
    fields = [map_arrays(function, field) for field in arrays]
    return type(arrays)(*fields) if hasattr(arrays, "_fields") else tuple(fields)


def get_signature(arrays: Any) -> Hashable:
    """Equal for arrays with equal structure, shapes and dtypes."""
    signature: Hashable = map_arrays(lambda array: (array.shape, array.dtype), arrays)
    return signature


def pack_arrays(arrays: Any, device: torch.device) -> Tensor:
    """Return a byte buffer on the host, pinned if `device` is CUDA. torch reuses pinned memory only after its copy."""
    leaves: list[NDArray[Any]] = []
    map_arrays(leaves.append, arrays)
    offsets = list(accumulate(map(_get_aligned_size, leaves), initial=0))
    buffer = torch.empty(offsets[-1], dtype=torch.uint8, pin_memory=device.type == "cuda")
    memory = buffer.numpy()
    for array, offset in zip(leaves, offsets, strict=False):
        np.ndarray(array.shape, array.dtype, memory, offset)[...] = array
    return buffer


def view_arrays(buffer: Tensor, arrays: Any) -> Any:
    """Return views of `buffer`, which `pack_arrays` made from arrays with the signature of `arrays`."""
    offset = 0

    def view_next(array: NDArray[Any]) -> Tensor:
        nonlocal offset
        start, offset = offset, offset + _get_aligned_size(array)
        return buffer[start : start + array.nbytes].view(getattr(torch, array.dtype.name)).view(array.shape)

    return map_arrays(view_next, arrays)


def move_to_device(arrays: Any, device: torch.device) -> Any:
    if device.type == "cpu":
        return map_arrays(torch.from_numpy, arrays)
    return view_arrays(pack_arrays(arrays, device).to(device, non_blocking=True), arrays)


def _get_aligned_size(array: NDArray[Any]) -> int:
    return -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT
