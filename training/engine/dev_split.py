"""What training does with the dev split: score each epoch, and calibrate the final model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from relgraph.schemas.records import Example
from relgraph.training.artifacts.scores import Scores
from relgraph.training.data.calibration import Calibration, PrecisionCurve, ScoreMap
from relgraph.training.data.triples import TextAnnotation
from relgraph.training.engine.plan import TrainingData
from relgraph.training.evaluation.encoded_split import EncodedSplit
from relgraph.training.evaluation.end_to_end import add_end_to_end_scores, annotate_labelled_texts
from relgraph.training.evaluation.metrics import collect_gold_facts
from relgraph.training.evaluation.overlap import score_with_overlap
from relgraph.training.evaluation.triple_metrics import judge_triples
from relgraph.training.inference.extractor import annotate_example
from relgraph.training.inference.operating_point import OperatingPoint
from relgraph.training.inference.torch_predictor import TorchPredictor


@dataclass(frozen=True)
class DevSplit:
    predictor: TorchPredictor
    data: TrainingData
    split: EncodedSplit

    def compute_scores(self) -> Scores | None:
        predictor, data = self.predictor, self.data
        if not data.dev:
            return None
        predictions = self.split.predict_examples(predictor)
        scores = score_with_overlap(data.dev, predictions, predictor.task_module.task, None, data.hashes)
        scores, _ = add_end_to_end_scores(scores, predictor, data.entity_profile, data.dev, self.split.graphs)
        return scores

    def calibrate_predictor(self) -> Calibration | None:
        predictor, task = self.predictor, self.predictor.task_module.task
        if not self.data.dev:
            return None
        negative_scores: list[float] = []
        is_negative: list[bool] = []

        def annotate_chunks() -> Iterator[tuple[list[Example], list[TextAnnotation]]]:
            for examples, instances in self.split.iterate_chunks():
                instances = (each._replace(includes_negatives=True) for each in instances)
                candidates = predictor.predict_instances(instances, len(examples), as_candidates=True)
                related_pairs = {fact[:3] for fact in collect_gold_facts(examples, task.negative_label)}
                for index, own in enumerate(candidates):
                    for head, tail, label, score in own:
                        if label == task.negative_label:
                            negative_scores.append(score)
                            is_negative.append((index, head, tail) not in related_pairs)
                yield (
                    examples,
                    [annotate_example(predictor, *each) for each in zip(examples, candidates, strict=True)],
                )

        calibration = Calibration(relations=self._fit_curve(annotate_chunks()), negatives=ScoreMap())
        if negative_scores:
            calibration.negatives = ScoreMap.fit_scores(negative_scores, is_negative)
        if predictor.model.settings.entities:
            calibration.triples = self._fit_curve(
                annotate_labelled_texts(predictor, self.data.dev, self.split.graphs)
            )
        predictor.task_module.calibration = calibration
        return calibration

    def _fit_curve(self, chunks: Iterable[tuple[list[Example], list[TextAnnotation]]]) -> PrecisionCurve:
        point = OperatingPoint.from_defaults(None, self.data.entity_profile)
        annotated_texts = (
            pair
            for texts, annotations in chunks
            for pair in zip(texts, point.filter_signatures(annotations), strict=True)
        )
        return PrecisionCurve.fit_scores(
            *judge_triples(annotated_texts, self.predictor.task_module.task.negative_label)
        )
