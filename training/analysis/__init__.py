"""Comparisons, reports and drawings."""
