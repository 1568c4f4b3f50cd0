"""Training a grid of models and deciding which differences are real."""
