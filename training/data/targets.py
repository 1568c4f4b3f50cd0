"""Gold labels as arrays. Only the loss sees them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from relgraph.training.data.batch import TripleTargets
from relgraph.training.data.instances import Instance
from relgraph.training.data.shapes import BatchShape


def build_labels(instances: Sequence[Instance], class_count: int, row_count: int) -> NDArray[np.bool_]:
    """[row_count, classes]: True at each gold relation, and at class 0 for any other pair or padding row."""
    labels = np.zeros((row_count, class_count), bool)
    offset = 0
    for instance in instances:
        for pair, label in instance.gold:
            labels[offset + pair, label] = True
        offset += len(instance.pairs)
    labels[:, 0] = ~labels.any(axis=1)
    return labels


def sample_triples(
    instances: Sequence[Instance],
    relation_count: int,
    negative_count: int,
    shape: BatchShape | None,
    generator: np.random.Generator,
) -> TripleTargets[NDArray[Any]]:
    """Each fact with up to `negative_count` triples that replace its head or its tail, and are neither facts nor loops.

    The sample does not depend on `shape`.
    """
    sizes = [shape.entities_per_instance if shape else len(each.mentions) for each in instances]
    fact_count = sum(len(instance.gold) for instance in instances)
    row_count, width = shape.fact_count if shape else fact_count, min(negative_count, 2 * max(sizes))
    # Padding has weight 0, so it may index anything; distinct indices keep each sum short.
    slot_count = relation_count * sum(size**2 for size in sizes)
    fact_slots = np.arange(row_count) % slot_count
    negative_slots = np.arange(row_count * width).reshape(row_count, width) % slot_count
    negative_mask = np.zeros((row_count, width), bool)

    row = offset = 0
    for instance, size in zip(instances, sizes, strict=True):
        facts = sorted({(label - 1, *instance.pairs[pair]) for pair, label in instance.gold})
        relations, heads, tails = np.array(facts, np.int64).reshape(-1, 3, 1).transpose(1, 0, 2)
        entities = np.arange(len(instance.mentions))
        own_slots = (relations * size + heads) * size + tails
        candidates = np.hstack([own_slots - tails + entities, own_slots + (entities - heads) * size])
        is_allowed = np.hstack([entities != heads, entities != tails]) & ~np.isin(candidates, own_slots)
        chosen = np.where(is_allowed, generator.random(candidates.shape), 1).argsort(axis=1)[:, :width]
        rows, columns = slice(row, row + len(facts)), slice(chosen.shape[1])
        fact_slots[rows] = offset + own_slots[:, 0]
        negative_slots[rows, columns] = offset + np.take_along_axis(candidates, chosen, 1)
        negative_mask[rows, columns] = np.take_along_axis(is_allowed, chosen, 1)
        row, offset = row + len(facts), offset + relation_count * size**2
    return TripleTargets(fact_slots, compute_mean_weights(row, row_count), negative_slots, negative_mask)


def compute_mean_weights(count: int, size: int) -> NDArray[np.float32]:
    """Weights that average the first `count` of `size` rows."""
    return np.where(np.arange(size) < count, 1 / max(1, count), 0).astype(np.float32)
