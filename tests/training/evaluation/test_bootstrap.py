import random
from functools import reduce

import numpy as np
import pytest

from relgraph.training.data.task import Prediction
from relgraph.training.evaluation import bootstrap
from relgraph.training.evaluation.metrics import (
    MatchCounts,
    collect_gold_facts,
    collect_predicted_facts,
    compute_scores,
)
from support.models import make_pair_example

LABELS = ["none", "A(e1,e2)", "A(e2,e1)", "B(e1,e2)"]


@pytest.mark.parametrize("metric", ["semeval", "micro"])
def test_resampled_f1_equals_scoring_each_sample(metric, monkeypatch):
    monkeypatch.setattr(bootstrap, "SAMPLE_COUNT", 30)
    monkeypatch.setattr(bootstrap, "_MAX_WEIGHT_COUNT", 160)  # four chunks
    generator = random.Random(0)
    # Some samples lack the rare relation, and gold lacks one that is predicted.
    labels = [*generator.choices(LABELS, k=19), "Rare(e1,e2)"]
    examples = [make_pair_example("cat dog", "cat", "dog", label) for label in labels]
    runs = [
        [
            [Prediction(0, 1, generator.choice([label, label, *LABELS, "Rare(e1,e2)", "C"]))]
            for label in labels
        ]
        for _ in range(2)
    ]
    expected = [
        np.mean(
            [
                compute_scores([examples[i] for i in sample], [run[i] for i in sample], metric, "none").f1
                for run in runs
            ]
        )
        for sample in np.random.default_rng(0).integers(20, size=(30, 20))
    ]
    facts = [collect_predicted_facts(run, "none") for run in runs]
    actual = bootstrap.resample_mean_f1(collect_gold_facts(examples, "none"), facts, 20, metric)
    assert actual == pytest.approx(expected)


def test_interval_is_of_paired_differences():
    reference = np.random.default_rng(0).normal(80, 10, 1001)
    interval = bootstrap.compute_gain_interval(reference + np.linspace(0, 10, 1001), reference)
    assert interval == pytest.approx((0.25, 9.75))


def test_resampled_strict_f1_equals_summing_each_sample(monkeypatch):
    monkeypatch.setattr(bootstrap, "SAMPLE_COUNT", 30)
    generator = random.Random(0)
    gold_counts = generator.choices(range(4), k=20)

    def draw_counts(gold_count):
        correct_count = generator.randint(0, gold_count)
        return MatchCounts(correct_count, correct_count + generator.randrange(3), gold_count)

    runs = [list(map(draw_counts, gold_counts)) for _ in range(2)]
    expected = [
        np.mean([reduce(MatchCounts.add_counts, (run[i] for i in sample)).f1 for run in runs])
        for sample in np.random.default_rng(0).integers(20, size=(30, 20))
    ]
    assert bootstrap.resample_mean_strict_f1(runs) == pytest.approx(expected)
