"""A seed determines the initial weights, batch order, dropout masks and therefore the losses."""

from compatibility.assertions import assert_matches_snapshot
from compatibility.inputs import TOLERANCE, read_json


def test_first_losses(run_directory):
    losses = read_json(run_directory / "relgraph.json")["history"]["losses"]
    assert_matches_snapshot(losses, "seeded_losses", run_directory.name, **TOLERANCE)
