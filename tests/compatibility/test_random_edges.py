"""The edges of the random-graph control. `test_seeded_losses.py` covers the derivation of their seed."""

import pytest
from compatibility.assertions import assert_matches_snapshot

from relgraph.training.data.edges import GraphArrays, randomise_arcs
from support.models import make_graph

TEXT = "the old cat eats the dog"


@pytest.mark.parametrize("seed", [0, 7])
def test_random_edges(seed):
    graph = randomise_arcs(GraphArrays.from_graph(make_graph(TEXT)), f"{seed} {TEXT}")
    assert_matches_snapshot(graph.arcs.tolist(), "random_edges", f"seed={seed}")
