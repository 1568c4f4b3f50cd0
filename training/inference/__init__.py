"""Batched prediction."""
