"""Tensor operations and hardware settings."""
