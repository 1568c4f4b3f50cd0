"""Subword graphs, models, training, scoring and prediction."""
