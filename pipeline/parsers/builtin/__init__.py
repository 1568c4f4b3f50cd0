"""Adapters for the parsers that pip installs, and for files parsed elsewhere."""
