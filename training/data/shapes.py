"""Rounding a batch's dimensions up to one of a few shapes, so that a captured CUDA graph can be replayed.

The shape depends on the batch alone, so a resumed run pads as an unbroken one does. Most dimensions are
multiples of another, with a margin, so that they seldom add a shape.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from relgraph.training.data.graph_arrays import Int64Array
from relgraph.training.data.instances import Instance, count_pairs
from relgraph.training.data.token_layout import EncoderLayout, pack_rows
from relgraph.training.data.windows import WindowSplitter
from relgraph.training.settings import Settings

# Past either limit arithmetic outweighs kernel launches, and padding would only cost memory.
MAX_SLOT_COUNT = 2**15
MAX_ENTITY_PAIR_COUNT = 2**16
# A batch with a longer instance is encoded in chunks, so that its memory does not depend on the encoder's depth.
MAX_UNCHUNKED_LENGTH = 4096


class BatchShape(NamedTuple):
    row_count: int
    row_length: int
    instance_count: int
    entities_per_instance: int
    pair_count: int
    mention_count: int
    edge_count: int = 0
    word_count: int = 0
    keys_per_document: int = 0
    queries_per_document: int = 0
    fact_count: int = 0
    candidate_count: int = 0

    @property
    def slot_count(self) -> int:
        return self.row_count * self.row_length

    @property
    def node_count(self) -> int:
        """With enough padding nodes that no sum over padding edges is long: a GPU adds a segment serially."""
        return self.slot_count + 64 + self.slot_count // 16

    @property
    def entity_count(self) -> int:
        """With padding entities, for the same reason."""
        return self.instance_count * self.entities_per_instance + 32


def choose_shape(
    instances: Sequence[Instance],
    settings: Settings,
    layout: EncoderLayout,
    splitter: WindowSplitter,
    max_word_count: int = 0,
) -> BatchShape | None:
    """None for an oversized batch, which is not padded. `max_word_count` is that of the recogniser's spans."""
    if any(len(instance.ids) > MAX_UNCHUNKED_LENGTH for instance in instances):
        return None
    windows = [splitter.split_positions(len(instance.ids)) for instance in instances]
    lengths = [len(window) for own_windows in windows for window in own_windows]
    if layout == "separate_rows":
        row_count = _round_up_geometrically(len(lengths), 2)
        row_length = min(_round_up_geometrically(max(32, *lengths), 2), splitter.max_length)
    else:
        row_count, row_length = _choose_shared_rows(lengths, splitter.max_length, settings.reads_text_once)

    instance_count = _round_up_geometrically(len(instances), 1)
    shape = BatchShape(row_count, row_length, instance_count, 2, instance_count, 0)
    if settings.is_document_level:
        shape = _add_document_dimensions(shape, instances, windows, settings)
    elif settings.uses_spans:
        shape = _add_span_dimensions(shape, instances, max_word_count)
    else:
        mention_count = sum(len(mentions) for instance in instances for mentions in instance.mentions)
        if mention_count == 2 * len(instances):
            shape = shape._replace(mention_count=shape.entity_count)
        else:
            shape = shape._replace(mention_count=_round_up(mention_count, 2 * shape.entity_count))
    if settings.uses_graph:
        edge_count = sum(2 * len(instance.edges) + len(instance.ids) for instance in instances)
        shape = shape._replace(edge_count=_round_up(edge_count, 4 * shape.slot_count))
    if settings.entity_words:
        word_count = sum(
            sum(closings) - sum(openings)
            for instance in instances
            for openings, closings in zip(instance.mentions, instance.closings, strict=True)
        )
        shape = shape._replace(word_count=_round_up(word_count, shape.slot_count // 2))
    is_oversized = (
        max(shape.slot_count, shape.instance_count * shape.keys_per_document) > MAX_SLOT_COUNT
        or shape.instance_count * shape.entities_per_instance**2 > MAX_ENTITY_PAIR_COUNT
    )
    return None if is_oversized else shape


def pad_indices(indices: Int64Array, size: int, padding: Int64Array) -> Int64Array:
    """Extend `indices` to `size`, cycling through `padding`."""
    return np.concatenate([indices, padding[np.arange(size - len(indices)) % len(padding)]])


def _choose_shared_rows(lengths: Sequence[int], max_length: int, reads_text_once: bool) -> tuple[int, int]:
    """The row count and row length with the fewest slots."""
    longest = max(lengths)
    # Documents vary in more dimensions, so they get one row length.
    row_lengths = [
        _round_up_geometrically(max(longest, 512 if reads_text_once and longest > 128 else 128), 1)
    ]
    if longest <= 96 and sum(lengths) <= 1024:  # here a row is over a tenth of the batch
        row_lengths.append(96)
    candidates = [
        (_round_up_geometrically(pack_rows(lengths, length).bucket_shapes[0][0], 8), length)
        for length in (min(length, max_length) for length in row_lengths)
    ]
    return min(candidates, key=math.prod)


def _add_document_dimensions(
    shape: BatchShape, instances: Sequence[Instance], windows: Sequence[list[Int64Array]], settings: Settings
) -> BatchShape:
    key_count = _round_up(max(sum(map(len, own_windows)) for own_windows in windows), shape.row_length)
    query_count = max(
        sum(map(len, instance.mentions)) * len(own_windows)
        for instance, own_windows in zip(instances, windows, strict=True)
    )
    pair_count = count_pairs(instances)
    # Documents seldom all have the largest entity count, so three quarters of the entity pairs mostly suffice.
    entity_count = max(len(instance.mentions) for instance in instances)
    entity_count = max(entity_count, math.ceil(math.sqrt(pair_count / shape.instance_count / 0.75)))
    entity_count = _round_up_geometrically(entity_count, 2)
    rows_per_document = key_count // shape.row_length
    query_count = _round_up(query_count, 4 * entity_count * rows_per_document)
    shape = shape._replace(
        row_count=_round_up(shape.row_count, 3 if rows_per_document > 1 else 1),
        entities_per_instance=entity_count,
        pair_count=math.ceil(0.75 * shape.instance_count * entity_count**2),
        keys_per_document=key_count,
        queries_per_document=query_count,
    )
    shape = shape._replace(mention_count=shape.entity_count + shape.instance_count * query_count)
    if settings.uses_entity_layers:
        fact_count = sum(len(instance.gold) for instance in instances)
        shape = shape._replace(fact_count=_round_up(fact_count, 8 * shape.instance_count * entity_count))
    return shape


def _add_span_dimensions(shape: BatchShape, instances: Sequence[Instance], max_word_count: int) -> BatchShape:
    """These heads cost little beside the encoder, so one generous size serves entities, mentions and pairs."""
    mention_count = sum(len(mentions) for instance in instances for mentions in instance.mentions)
    size = max(mention_count / shape.instance_count, math.sqrt(count_pairs(instances) / shape.instance_count))
    entity_count = _round_up_geometrically(max(8, math.ceil(size)), 1)
    shape = shape._replace(
        entities_per_instance=entity_count,
        pair_count=shape.instance_count * entity_count**2,
        candidate_count=shape.slot_count * max_word_count,
    )
    return shape._replace(mention_count=shape.entity_count + 32)


def _round_up(value: int, step: int) -> int:
    return max(1, -(-value // step)) * step


def _round_up_geometrically(value: int, steps_per_doubling: int) -> int:
    return _round_up(value, max(1, (1 << (value.bit_length() - 1)) // steps_per_doubling))
