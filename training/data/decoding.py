"""From logits to labelled pairs."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from more_itertools import unique_everseen
from numpy.typing import NDArray

from relgraph.training.data.calibration import Calibration
from relgraph.training.data.graph_arrays import Int64Array
from relgraph.training.data.instances import Instance
from relgraph.training.data.task import Prediction, RelationTask, reverse_label

MAX_LABEL_COUNT = 4  # for one pair
MIN_CANDIDATE_SCORE = 0.01


def decode_predictions(
    instances: Sequence[Instance],
    logits: NDArray[np.float32],
    task: RelationTask,
    *,
    multi_label: bool,
    calibration: Calibration | None = None,
    as_candidates: bool = False,
) -> list[list[Prediction]]:
    """`logits` has a row for each pair of `instances`. Each instance's predictions are in the order of its pairs.

    With `as_candidates` a pair gets its best relation even where it more probably has none, with the raw score, and
    an instance that includes negatives gets those too.
    """
    pair_counts = [len(instance.pairs) for instance in instances]
    rows, classes, scores = _select_classes(logits, task.negative_label is not None, multi_label)
    if as_candidates:
        is_negative = classes == 0
        candidate_rows, candidate_classes, candidate_scores = _select_candidates(
            logits, task.negative_label is not None, multi_label
        )
        rows = np.concatenate([candidate_rows, rows[is_negative]])
        classes = np.concatenate([candidate_classes, classes[is_negative]])
        scores = np.concatenate([candidate_scores, scores[is_negative]])
    elif calibration:
        maps = calibration.relations.score_map, calibration.negatives
        scores = np.where(classes > 0, *(each.convert_scores(scores) for each in maps))
    instance_indices = np.repeat(np.arange(len(instances)), pair_counts)[rows]
    local_rows = rows - np.cumsum([0, *pair_counts])[instance_indices]
    is_listed = (classes > 0) | np.array([instance.includes_negatives for instance in instances])[
        instance_indices
    ]

    predictions: list[list[Prediction]] = [[] for _ in instances]
    columns = (values[is_listed].tolist() for values in (instance_indices, local_rows, classes, scores))
    for instance_index, row, index, score in zip(*columns, strict=True):
        instance = instances[instance_index]
        label = reverse_label(task.classes[index]) if instance.is_reversed[row] else task.classes[index]
        head, tail = instance.source_pairs[row]
        predictions[instance_index].append(
            Prediction(head, tail, label, score if as_candidates else round(score, 4))
        )
    return predictions


def merge_predictions(
    predictions: list[Prediction], task: RelationTask, *, multi_label: bool
) -> list[Prediction]:
    """A pair that several passages answer gets its most confident relations, and is negative only if it is in all."""
    if len(predictions) < 2:
        return predictions
    ranked = sorted(predictions, key=lambda each: (each[:2], each.label == task.negative_label, -each.score))
    merged = []
    for _, (best, *others) in groupby(ranked, key=lambda each: each[:2]):
        candidates = [best, *(each for each in others if multi_label and each.label != task.negative_label)]
        merged += list(unique_everseen(candidates, key=lambda each: each.label))[:MAX_LABEL_COUNT]
    return merged


def _select_candidates(
    logits: NDArray[np.float32], has_negative_class: bool, multi_label: bool
) -> tuple[Int64Array, Int64Array, NDArray[np.float32]]:
    """Like `_select_classes`, for each row's best relations that reach `MIN_CANDIDATE_SCORE`."""
    ranked = np.argsort(-logits[:, 1:], axis=1, kind="stable")[:, : MAX_LABEL_COUNT if multi_label else 1] + 1
    best = np.take_along_axis(logits, ranked, 1)
    if multi_label:
        totals = np.logaddexp(best, logits[:, :1])
    else:
        totals = np.logaddexp.reduce(logits[:, 0 if has_negative_class else 1 :], axis=1, keepdims=True)
    scores = np.exp(best - totals)
    is_candidate = scores >= MIN_CANDIDATE_SCORE
    return is_candidate.nonzero()[0], ranked[is_candidate], scores[is_candidate]


def _select_classes(
    logits: NDArray[np.float32], has_negative_class: bool, multi_label: bool
) -> tuple[Int64Array, Int64Array, NDArray[np.float32]]:
    """Rows, classes and probabilities: each row's best class, or with `multi_label` those above the threshold."""
    first_class = 0 if has_negative_class else 1
    eligible = logits[:, first_class:]
    rows, classes = np.arange(len(logits)), eligible.argmax(1) + first_class
    scores = 1 / np.exp(eligible - logits[rows, classes, None]).sum(1)
    if not multi_label:
        return rows, classes, scores

    is_positive = logits[rows, classes] > logits[:, 0]
    margins = logits[is_positive] - logits[is_positive, :1]
    ranked = np.argsort(-margins, axis=1, kind="stable")[:, :MAX_LABEL_COUNT]
    margins = np.take_along_axis(margins, ranked, 1)
    is_above = margins > 0
    rows = np.concatenate([rows[~is_positive], rows[is_positive][is_above.nonzero()[0]]])
    classes = np.concatenate([classes[~is_positive], ranked[is_above]])
    scores = np.concatenate([scores[~is_positive], 1 / (1 + np.exp(-margins[is_above]))])
    order = np.argsort(rows, kind="stable")
    return rows[order], classes[order], scores[order]
