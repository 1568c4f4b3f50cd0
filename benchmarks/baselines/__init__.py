"""The published recipes, written from their papers, to measure relgraph against."""
