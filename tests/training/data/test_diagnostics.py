import pytest

from relgraph.schemas.cache.store import Cache
from relgraph.training.data.diagnostics import describe_training_instances
from relgraph.training.data.extent import TextExtent
from relgraph.training.data.splits import read_split
from relgraph.training.data.stored_graphs import copy_graphs
from relgraph.training.data.training_instances import TrainingInstances
from support.models import TOY_PARSER, fill_cache, make_graph, make_pair_example, make_tiny_predictor


@pytest.mark.parametrize(
    "control", [{}, {"random_graph": True}, {"graph_control": "chain"}, {"graph_control": "markers"}], ids=str
)
def test_parser_graphs_are_described_only_if_model_reads_their_arcs(tmp_path, control):
    example = make_pair_example("cat sees dog", "cat", "dog")
    cache = Cache(fill_cache(tmp_path, parsers=(), train=[example]))
    cache.write_parser("toy", TOY_PARSER)
    two_trees = make_graph(example.text, heads=[-1, 0, -1])
    cache.write_graphs("toy", TOY_PARSER, {example.parser_input.key: two_trees})
    task_module = make_tiny_predictor([example], **control).task_module
    task_module.extent = TextExtent(1, 100)
    stored = read_split(cache, "toy", "train", 0)
    graphs = copy_graphs(cache, "toy", TOY_PARSER, stored.read_text_keys())
    notes = " ".join(describe_training_instances(TrainingInstances(task_module, stored, graphs)))
    assert ("several roots" in notes, "no path" in notes) == (not control, not control)
