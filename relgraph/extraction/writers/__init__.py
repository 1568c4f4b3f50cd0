"""The output formats of `extract`."""
