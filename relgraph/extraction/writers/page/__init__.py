"""The HTML page: the text with its arcs, and the merged graph."""
