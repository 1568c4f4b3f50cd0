import numpy as np
import pytest

from relgraph.schemas.errors import InputError
from relgraph.training.data.calibration import PrecisionCurve, ScoreMap

DISTORTIONS = {
    "overconfident": lambda probability: probability**3 / (probability**3 + (1 - probability) ** 3),
    "label-smoothing": lambda probability: 0.9 * probability + 0.1 / 6,
}


def draw_scores(distortion, seed, count=20_000):
    generator = np.random.default_rng(seed)
    probabilities = generator.beta(0.7, 0.7, count)
    return DISTORTIONS[distortion](probabilities), generator.random(count) < probabilities


@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_score_of_nine_tenths_is_right_nine_times_in_ten(distortion):
    score_map = ScoreMap.fit_scores(*draw_scores(distortion, 0))
    raw, is_correct = draw_scores(distortion, 1)

    def compute_error(scores):
        return abs(is_correct[abs(scores - 0.9) < 0.02].mean() - 0.9)

    assert compute_error(score_map.convert_scores(raw)) < 0.03 < compute_error(raw)


@pytest.mark.parametrize("is_correct", [[], [True] * 5, [False] * 5, [True, True, False, False, False]])
def test_tiny_dev_split_keeps_the_order_of_scores(is_correct):
    curve = PrecisionCurve.fit_scores([0.0, 0.2, 0.5, 0.9, 1.0][: len(is_correct)], is_correct, 5)
    assert (np.diff(curve.score_map.convert_scores([0, 0.3, 0.9, 1])) > 0).all()
    assert 0 < curve.default_threshold <= 0.5
    with pytest.raises(InputError, match="best precision"):
        curve.find_point(90)


def test_few_correct_answers_do_not_support_certainty():
    assert 0.85 < ScoreMap.fit_scores([0.9999] * 10, [True] * 10).convert_scores([0.9999])[0] < 0.95


def test_curve_matches_counting_and_holds_on_new_data():
    raw, is_correct = draw_scores("overconfident", 0, 3000)
    curve = PrecisionCurve.fit_scores(raw, is_correct, is_correct.sum())
    scores = curve.score_map.convert_scores(raw).round(4)
    assert 100 < len(curve.points) <= 200
    for point in curve.points:
        kept = is_correct[scores >= point.threshold]
        assert (point.predicted_count, point.correct_count) == (len(kept), kept.sum())

    raw, is_correct = draw_scores("overconfident", 1)
    scores = curve.score_map.convert_scores(raw)
    assert 0.85 < is_correct[scores >= curve.find_point(85).threshold].mean() < 0.88

    def compute_f1(threshold):
        return 2 * is_correct[scores >= threshold].sum() / ((scores >= threshold).sum() + is_correct.sum())

    assert compute_f1(curve.default_threshold) > max(map(compute_f1, np.linspace(0, 1, 50))) - 0.002


def test_refusal_names_a_reachable_precision():
    curve = PrecisionCurve.fit_scores(*draw_scores("overconfident", 0, 100), 50)
    with pytest.raises(InputError) as error:
        curve.find_point(100)
    assert curve.find_point(float(str(error.value).split()[-1].rstrip("."))).predicted_count > 0
