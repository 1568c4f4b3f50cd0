"""From a model's raw scores to probabilities, and from a required precision to a threshold. Both are fitted on dev."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from relgraph.schemas.errors import InputError

_MAX_LOGIT = 16.0  # float32 cannot represent a probability any closer to 1
_MIN_SLOPE = 0.05  # keeps the order of the scores
_PRIOR_MEAN, _PRIOR_PRECISION = np.array([1.0, 0.0]), np.diag([1.0, 0.25])  # a small dev split changes little
_MAX_POINT_COUNT = 200


class ScoreMap(BaseModel):
    """Platt scaling: probability = sigmoid(slope * logit(score) + intercept)."""

    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def fit_scores(cls, scores: Sequence[float], is_correct: Sequence[bool]) -> "ScoreMap":
        """By Newton's method with step halving, on the likelihood and a Gaussian prior at the identity."""
        inputs = np.stack([_compute_logits(scores), np.ones(len(scores))], 1)
        # Platt's targets: n correct answers support a probability of (n + 1) / (n + 2), not of 1.
        correct_count = sum(is_correct)
        targets = np.where(is_correct, 1 - 1 / (correct_count + 2), 1 / (len(scores) - correct_count + 2))

        def compute_loss(weights: NDArray[np.float64]) -> float:
            logits, offset = inputs @ weights, weights - _PRIOR_MEAN
            return float(
                (np.logaddexp(0, logits) - targets * logits).sum() + offset @ _PRIOR_PRECISION @ offset / 2
            )

        weights = np.zeros(2)
        for _ in range(50):
            outputs = _compute_sigmoid(inputs @ weights)
            gradient = inputs.T @ (outputs - targets) + _PRIOR_PRECISION @ (weights - _PRIOR_MEAN)
            step = np.linalg.solve(
                (inputs.T * (outputs * (1 - outputs))) @ inputs + _PRIOR_PRECISION, gradient
            )
            if abs(step).max() < 1e-6:
                break
            while compute_loss(weights - step) > compute_loss(weights):
                step /= 2
            weights -= step
        return cls(slope=max(weights[0], _MIN_SLOPE), intercept=weights[1])

    def convert_scores(self, scores: Sequence[float] | NDArray[Any]) -> NDArray[np.float64]:
        return _compute_sigmoid(self.slope * _compute_logits(scores) + self.intercept)


class CurvePoint(BaseModel):
    threshold: float
    predicted_count: int  # with that calibrated score or more
    correct_count: int

    @property
    def precision_bound(self) -> float:
        """In percent: the lower end of Wilson's interval at one standard error."""
        count, correct = self.predicted_count, self.correct_count
        return float(
            100 * (correct + 0.5 - np.sqrt(correct * (count - correct) / count + 0.25)) / (count + 1)
        )


class PrecisionCurve(BaseModel):
    score_map: ScoreMap
    gold_count: int
    points: list[CurvePoint]  # by descending threshold

    @classmethod
    def fit_scores(
        cls, scores: Sequence[float], is_correct: Sequence[bool], gold_count: int
    ) -> "PrecisionCurve":
        score_map = ScoreMap.fit_scores(scores, is_correct)
        calibrated = score_map.convert_scores(scores).round(4)
        thresholds, indices, counts = np.unique(-calibrated, return_inverse=True, return_counts=True)
        predicted, correct = counts.cumsum(), np.bincount(indices, is_correct).cumsum()
        # Evenly spaced in recall, since most candidates are wrong ones with low scores.
        steps = np.linspace(1, sum(is_correct), _MAX_POINT_COUNT if any(is_correct) else 0)
        points = [
            CurvePoint(
                threshold=-thresholds[index], predicted_count=predicted[index], correct_count=correct[index]
            )
            for index in np.unique(np.searchsorted(correct, steps))
        ]
        return cls(score_map=score_map, gold_count=gold_count, points=points)

    @property
    def default_threshold(self) -> float:
        """With calibrated scores, F1 is highest at half its own maximum (Lipton et al., arXiv 1402.1892)."""
        halves = (each.correct_count / (each.predicted_count + self.gold_count) for each in self.points)
        return round(max(halves, default=0.5), 4)

    def find_point(self, min_precision: float) -> CurvePoint:
        """The one with the highest recall, among those whose `precision_bound` is `min_precision` or more."""
        points = [point for point in self.points if point.precision_bound >= min_precision]
        if not points:
            best = max((point.precision_bound for point in self.points), default=0.0)
            raise InputError(
                f"min_precision={min_precision:g} is out of this run's reach: the best precision that its dev split "
                f"supports is {np.floor(best * 10) / 10:g}."
            )
        return points[-1]


class Calibration(BaseModel):
    relations: PrecisionCurve  # between given entities
    negatives: ScoreMap  # of the answer that a pair has no relation
    triples: PrecisionCurve | None = None  # between the entities of the run's own recogniser


def _compute_logits(scores: Sequence[float] | NDArray[Any]) -> NDArray[np.float64]:
    values = np.asarray(scores, np.float64)
    with np.errstate(divide="ignore"):
        return np.clip(np.log(values) - np.log1p(-values), -_MAX_LOGIT, _MAX_LOGIT)  # type: ignore[no-any-return]


def _compute_sigmoid(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -logits))
