"""Scoring a span model on labelled examples with the entities of its own recogniser."""

from collections.abc import Iterator

from relgraph.schemas.records import Example
from relgraph.training.artifacts.manifest import EntityProfile
from relgraph.training.artifacts.scores import Scores
from relgraph.training.data.entity_examples import merge_by_text
from relgraph.training.data.stored_examples import StoredExamples
from relgraph.training.data.stored_graphs import StoredGraphs
from relgraph.training.data.text_groups import TextGroups
from relgraph.training.data.triples import TextAnnotation
from relgraph.training.evaluation.metrics import MatchCounts
from relgraph.training.evaluation.triple_metrics import compute_triple_scores
from relgraph.training.inference.extractor import annotate_texts
from relgraph.training.inference.operating_point import OperatingPoint
from relgraph.training.inference.predictor import Predictor


def annotate_labelled_texts(
    predictor: Predictor, examples: StoredExamples, graphs: StoredGraphs | None
) -> Iterator[tuple[list[Example], list[TextAnnotation]]]:
    """In chunks: each text's gold annotation, and the candidates that the model finds in the bare text."""
    task = predictor.task_module.task
    for indices in TextGroups.from_texts(examples, task).iterate_chunks(examples, task):
        merged = merge_by_text(list(examples.select_records(indices)), task)
        texts = list(merged.values())
        text_graphs = None if graphs is None else list(graphs.select_records(indices[list(merged)]))
        yield texts, annotate_texts(predictor, texts, text_graphs)


def add_end_to_end_scores(
    scores: Scores,
    predictor: Predictor,
    profile: EntityProfile | None,
    examples: StoredExamples,
    graphs: StoredGraphs | None,
    point: OperatingPoint | None = None,
) -> tuple[Scores, list[MatchCounts]]:
    """Also returns each text's strict counts. A model without a recogniser has no such scores or counts.

    `point` defaults to the operating point of `extract`.
    """
    task, calibration = predictor.task_module.task, predictor.task_module.calibration
    if not predictor.task_module.settings.entities:
        return scores, []
    point = point or OperatingPoint.from_defaults(calibration.triples if calibration else None, profile)
    annotated_texts = (
        pair
        for texts, candidates in annotate_labelled_texts(predictor, examples, graphs)
        for pair in zip(texts, point.select_triples(candidates), strict=True)
    )
    triple_scores, strict_counts = compute_triple_scores(annotated_texts, task.negative_label)
    return scores.model_copy(update=triple_scores), strict_counts
