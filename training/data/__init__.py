"""From examples to arrays, and from logits to predictions."""
