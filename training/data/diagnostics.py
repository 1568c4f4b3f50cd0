"""Counts of the training data and its unusual examples, which are reported and are not errors."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np

from relgraph.schemas.records import ROOT, Example
from relgraph.training.data.graph_arrays import GraphArrays, Int64Array, concatenate_arcs
from relgraph.training.data.instances import Instance, count_pairs
from relgraph.training.data.task import EntitySchema
from relgraph.training.data.training_instances import TrainingInstances
from relgraph.training.data.word_paths import find_shortest_path

_MAX_DESCRIBED_COUNT = 20_000  # instances; encoding more would delay the first step
_SAMPLE_BYTES = 2**21


def describe_training_instances(split: TrainingInstances) -> list[str]:
    """From all instances if they are few, else from those of evenly spaced texts."""
    is_complete = split.is_retained and len(split) <= _MAX_DESCRIBED_COUNT
    stride = 1 if is_complete else math.ceil(split.byte_count / _SAMPLE_BYTES)
    groups = np.arange(0, len(split.groups.offsets) - 1, stride)
    instances, (members, _) = list(split.iterate_group_instances(groups)), split.groups.get_members(groups)
    examples, task_module = list(split.examples.select_records(members)), split.task_module
    parser_graphs = None if task_module.settings.control else split.graphs  # a control replaces their arcs
    graphs = None if parser_graphs is None else list(parser_graphs.select_records(members))
    pair_count = count_pairs(instances)
    negative_count = pair_count - sum(len({row for row, _ in instance.gold}) for instance in instances)
    pairs = f"{pair_count:,} pairs, {negative_count / max(1, pair_count):.1%} of them negative"
    notes = [
        f"Training on {pairs}, in {len(split):,} encoder passes an epoch."
        if stride == 1
        else f"Training on {len(split.examples):,} examples, in {len(split):,} encoder passes an epoch. "
        f"The following counts are of a sample of {len(examples):,} examples, which has {pairs}.",
        *describe_training_data(examples, graphs, instances, task_module.window_splitter.max_length),
    ]
    schema = task_module.task.entities if task_module.settings.entities else None
    return notes + (describe_unreachable_mentions(instances, schema) if schema else [])


def describe_training_data(
    examples: Sequence[Example],
    graphs: Sequence[GraphArrays] | None,
    instances: Sequence[Instance],
    max_length: int,
) -> list[str]:
    windowed_examples = {instance.example for instance in instances if len(instance.ids) > max_length}
    counts = {
        "have no pair of entities": sum(len(example.entities) < 2 for example in examples),
        f"exceed {max_length} subwords and are read through overlapping windows": len(windowed_examples),
    }
    if graphs is not None:
        counts["have a graph with several roots"] = sum(
            graph.arcs[:, 0].tolist().count(ROOT) > 1 for graph in graphs
        )
        counts["have a pair with no path between its entities"] = sum(
            _has_disconnected_pair(examples[index], graphs[index])
            for index in _find_possibly_disconnected_graphs(graphs)
        )
    return [
        f"{count} of {len(examples)} training examples {description}."
        for description, count in counts.items()
        if count
    ]


def describe_unreachable_mentions(instances: Sequence[Instance], schema: EntitySchema) -> list[str]:
    mention_count = unreachable_count = 0
    for instance in instances:
        positions = instance.get_words().positions.T.tolist()
        first_words, last_words = (
            {position: word for word, position in enumerate(side)} for side in positions
        )
        for first, last in zip(chain(*instance.mentions), chain(*instance.closings), strict=True):
            mention_count += 1
            unreachable_count += not (
                first in first_words
                and last in last_words
                and last_words[last] - first_words[first] < schema.max_word_count
            )
    message = (
        f"{unreachable_count:,} of {mention_count:,} training mentions cut a word or exceed {schema.max_word_count} "
        "words, so the recogniser cannot find them."
    )
    return [message] if unreachable_count else []


def _find_possibly_disconnected_graphs(graphs: Sequence[GraphArrays]) -> Int64Array:
    """The indices of the graphs whose words do not all have the same last ancestor."""
    arcs, offsets = concatenate_arcs(graphs)
    sizes = np.diff(offsets)
    ancestors = np.arange(offsets[-1])
    ancestors[arcs[:, 1]] = arcs[:, 0]
    for _ in range(int(sizes.max()).bit_length()):
        ancestors = ancestors[ancestors]
    has_other_ancestor = ancestors != ancestors[np.repeat(offsets[:-1], sizes)]
    return np.unique(np.repeat(np.arange(len(graphs)), sizes)[has_other_ancestor])


def _has_disconnected_pair(example: Example, graph_arrays: GraphArrays) -> bool:
    entities, graph = example.entities, graph_arrays.build_unlabelled_graph()
    return any(
        find_shortest_path(graph, entities[head], entities[tail]) is None
        for head, tail, _ in example.relations or ()
    )
