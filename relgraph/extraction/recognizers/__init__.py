"""Entity recognisers for a run that has none of its own."""
