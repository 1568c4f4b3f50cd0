"""The arrays of the span model: candidate spans for its recogniser, and ranges of nodes for its pair classifier."""

from collections.abc import Sequence
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from relgraph.training.data.batch import POOLING_LEVEL_COUNT, SpanInputs
from relgraph.training.data.graph_arrays import Int64Array, make_pair_array
from relgraph.training.data.instances import Instance
from relgraph.training.data.shapes import BatchShape

# The upper ends of the classes of a gap's length, in subwords. A negative length means that the mentions overlap.
_GAP_LENGTH_LIMITS = np.array([-1, 0, 1, 2, 3, 5, 8, 12, 18, 28, 48, 96])
DISTANCE_CLASS_COUNT = 2 * (len(_GAP_LENGTH_LIMITS) + 1)  # for both orders

_Range = TypeVar("_Range", bound=tuple[int, int])


def enumerate_candidates(instances: Sequence[Instance], max_word_count: int) -> tuple[Int64Array, Int64Array]:
    """Each candidate's first and last word, counted through `instances`, in ascending order."""
    word_counts = [len(instance.get_words().positions) for instance in instances]
    words = np.arange(sum(word_counts))
    counts = np.minimum(np.repeat(np.cumsum(word_counts), word_counts) - words, max_word_count)
    firsts = np.repeat(words, counts)
    return firsts, firsts + np.arange(len(firsts)) - np.repeat(counts.cumsum() - counts, counts)


def collate_span_inputs(
    instances: Sequence[Instance], max_word_count: int, shape: BatchShape | None
) -> SpanInputs[NDArray[Any]]:
    offsets = np.cumsum([0, *(len(instance.ids) for instance in instances)]).tolist()
    firsts, lasts = enumerate_candidates(instances, max_word_count)
    words = np.concatenate(
        [
            each.get_words().positions + np.int64(offset)
            for each, offset in zip(instances, offsets, strict=False)
        ]
    )
    mentions: list[tuple[int, int]] = []
    pair_mentions: list[tuple[int, int]] = []
    for instance, offset in zip(instances, offsets, strict=False):
        entities = [
            [(offset + first, offset + last) for first, last in zip(*positions, strict=True)]
            for positions in zip(instance.mentions, instance.closings, strict=True)
        ]
        mentions += [mention for entity in entities for mention in entity]
        for head, tail in instance.pairs:
            pair_mentions += find_nearest_mentions(entities[head], entities[tail])
    heads, tails = make_pair_array(pair_mentions).astype(np.int64).reshape(-1, 2, 2).transpose(1, 2, 0)
    before, after = np.minimum(heads[1], tails[1]), np.maximum(heads[0], tails[0])
    gap_lengths = after - before - 1
    has_gap = gap_lengths > 0
    types = [index for instance in instances for index in instance.get_words().entity_types]
    inputs = SpanInputs(
        candidate_ranges=_build_ranges(words[firsts, 0], words[lasts, 1]),
        candidate_widths=lasts - firsts,
        mention_ranges=_build_ranges(*make_pair_array(mentions).astype(np.int64).T),
        entity_types=np.array(types, np.int64),
        gap_ranges=_build_ranges(np.where(has_gap, before + 1, before), np.where(has_gap, after - 1, before)),
        has_gap=has_gap,
        pair_distances=2 * np.searchsorted(_GAP_LENGTH_LIMITS, gap_lengths) + (heads[0] > tails[0]),
    )
    return inputs if shape is None else _pad_span_inputs(inputs, shape)


def build_span_labels(instances: Sequence[Instance], max_word_count: int) -> Int64Array:
    """Each candidate's class. A mention counts for the words that cover it, unless they are too many."""
    labels = []
    for instance in instances:
        words = instance.get_words()
        word_count = len(words.positions)
        grid = np.zeros((word_count, max_word_count), np.int64)
        for label, firsts, lasts in zip(
            words.entity_types, instance.mentions, instance.closings, strict=True
        ):
            for first, last in (np.searchsorted(words.positions[:, 0], [firsts, lasts], "right") - 1).T:
                if 0 <= first <= last < first + max_word_count:
                    grid[first, last - first] = label
        labels.append(grid[np.add.outer(np.arange(word_count), np.arange(max_word_count)) < word_count])
    return np.concatenate(labels)


def find_nearest_mentions(heads: Sequence[_Range], tails: Sequence[_Range]) -> tuple[_Range, _Range]:
    if len(heads) == len(tails) == 1:
        return heads[0], tails[0]
    return min(product(heads, tails), key=lambda pair: max(pair[0][0] - pair[1][1], pair[1][0] - pair[0][1]))


def _build_ranges(firsts: Int64Array, lasts: Int64Array) -> Int64Array:
    levels = np.minimum(np.log2(lasts - firsts + 1).astype(np.int64), POOLING_LEVEL_COUNT - 1)
    return np.stack([firsts, lasts, levels, lasts + 1 - (1 << levels)], 1)


def _pad_span_inputs(inputs: SpanInputs[NDArray[Any]], shape: BatchShape) -> SpanInputs[NDArray[Any]]:
    def pad_ranges(ranges: Int64Array, size: int) -> Int64Array:
        # Padding gets a zero gradient, so it may index anything; distinct indices keep each sum short.
        nodes = np.arange(size - len(ranges)) % shape.node_count
        return np.concatenate([ranges, _build_ranges(nodes, nodes)])

    def pad_values(values: NDArray[Any], size: int) -> NDArray[Any]:
        return np.pad(values, (0, size - len(values)))

    return SpanInputs(
        pad_ranges(inputs.candidate_ranges, shape.candidate_count),
        pad_values(inputs.candidate_widths, shape.candidate_count),
        pad_ranges(inputs.mention_ranges, shape.mention_count),
        pad_values(inputs.entity_types, shape.entity_count),
        pad_ranges(inputs.gap_ranges, shape.pair_count),
        pad_values(inputs.has_gap, shape.pair_count),
        pad_values(inputs.pair_distances, shape.pair_count),
    )
