"""The examples that are held out when a dataset has no dev split."""

import pytest
from compatibility.assertions import assert_matches_snapshot

import relgraph


@pytest.mark.parametrize("dev_share", [0.1, 0.3])
def test_dev_example_ids(working_directory, dev_share):
    ids = {}
    for split in ("train", "dev"):
        data = relgraph.GraphDataset(
            "cache", "toy", split, parser="toy", encoder="encoder", dev_share=dev_share
        )
        ids[split] = [example.id for example in data.examples]
    assert_matches_snapshot(ids, "dev_split", f"dev_share={dev_share}")
