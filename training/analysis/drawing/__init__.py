"""Drawing graphs, in a terminal and as SVG."""
