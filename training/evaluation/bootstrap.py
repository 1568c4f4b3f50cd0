"""A paired percentile bootstrap over the examples of a split."""

from collections.abc import Sequence, Set

import numpy as np
from numpy.typing import NDArray

from relgraph.schemas.metadata import Metric
from relgraph.training.data.task import remove_direction
from relgraph.training.evaluation.metrics import Fact, MatchCounts
from relgraph.training.evaluation.significance import ALPHA

SAMPLE_COUNT = 2000
_MAX_WEIGHT_COUNT = 2**22  # in memory at a time


def resample_mean_f1(
    gold: Set[Fact], runs: Sequence[Set[Fact]], example_count: int, metric: Metric
) -> NDArray[np.float64]:
    """The mean F1 of `runs` on each bootstrap sample. Calls with one `example_count` draw the same samples."""
    # Macro-F1 averages over the gold relations. Micro-F1 is the case of one column for all labels.
    relations = sorted({remove_direction(fact.label) for fact in gold}) if metric == "semeval" else [""]
    columns = {relation: index for index, relation in enumerate(relations)}

    def count_facts(facts: Set[Fact]) -> NDArray[np.float64]:
        counts = np.zeros((example_count, len(columns)))
        for fact in facts:
            column = columns.get(remove_direction(fact.label) if metric == "semeval" else "")
            if column is not None:
                counts[fact.example, column] += 1
        return counts

    correct_counts = np.stack([count_facts(gold & run) for run in runs])
    predicted_counts = np.stack([count_facts(run) for run in runs])
    return _resample_counts(correct_counts, predicted_counts, count_facts(gold))


def resample_mean_strict_f1(runs: Sequence[Sequence[MatchCounts]]) -> NDArray[np.float64]:
    """Like `resample_mean_f1`, from each run's counts for the same texts."""
    correct_counts, predicted_counts, gold_counts = np.moveaxis(np.array(runs, float), -1, 0)[..., None]
    return _resample_counts(correct_counts, predicted_counts, gold_counts[0])


def _resample_counts(
    correct_counts: NDArray[np.float64],
    predicted_counts: NDArray[np.float64],
    gold_counts: NDArray[np.float64],
) -> NDArray[np.float64]:
    """`gold_counts` has shape (example, relation), and the other two (run, example, relation)."""
    example_count = len(gold_counts)
    generator, means = np.random.default_rng(0), []
    chunk_size = max(1, _MAX_WEIGHT_COUNT // example_count)
    for start in range(0, SAMPLE_COUNT, chunk_size):
        samples = generator.integers(
            example_count, size=(min(chunk_size, SAMPLE_COUNT - start), example_count)
        )
        weights = np.stack([np.bincount(sample, minlength=example_count) for sample in samples]).astype(float)
        support = weights @ gold_counts
        f1 = 200 * (weights @ correct_counts) / np.maximum(weights @ predicted_counts + support, 1)
        means.append(f1.mean(0).sum(1) / np.maximum((support > 0).sum(1), 1))
    return np.concatenate(means)


def compute_gain_interval(
    resampled: NDArray[np.float64], reference: NDArray[np.float64]
) -> tuple[float, float]:
    """The central 1 - ALPHA of the differences between two results of `resample_mean_f1`."""
    low, high = np.quantile((resampled - reference).round(9), [ALPHA / 2, 1 - ALPHA / 2])
    return float(low), float(high)
