"""Comparing fast tensor code with a slow reference implementation."""

import torch


def assert_matches_reference(fast, slow, inputs):
    """Equal values, and equal gradients of a random projection of them."""
    torch.testing.assert_close(fast, slow, atol=2e-5, rtol=1e-4)
    direction = torch.randn(fast.shape, generator=torch.Generator().manual_seed(0))
    ours, theirs = (
        torch.autograd.grad(value, inputs, direction, retain_graph=True, materialize_grads=True)
        for value in (fast, slow)
    )
    assert any(gradient.abs().sum() > 0 for gradient in theirs)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)
