"""Triples within one text: from span logits to mentions, from mentions to entities, and from predictions to triples."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from more_itertools import map_reduce
from numpy.typing import NDArray

from relgraph.schemas.records import Entity, Example, Span
from relgraph.schemas.triples import Mention
from relgraph.training.data.instances import Instance
from relgraph.training.data.spans import enumerate_candidates, find_nearest_mentions
from relgraph.training.data.task import EntitySchema, Prediction, remove_direction

Signature = tuple[str, str, str]  # a label, and its head's and tail's case-folded types


class TextTriple(NamedTuple):
    head: Mention
    tail: Mention
    label: str
    score: float

    @property
    def signature(self) -> Signature:
        return self.label, (self.head.type or "").casefold(), (self.tail.type or "").casefold()


class TextAnnotation(NamedTuple):
    mentions: list[Mention]
    triples: list[TextTriple]


def decode_mentions(
    instances: Sequence[Instance], logits: NDArray[np.float32], schema: EntitySchema
) -> list[dict[Mention, float]]:
    """Each instance's mentions with their probabilities. Of two that conflict, the more probable one is kept."""
    firsts, lasts = enumerate_candidates(instances, schema.max_word_count)
    classes = logits[: len(firsts)].argmax(1)
    rows = np.flatnonzero(classes)
    scores = 1 / np.exp(logits[rows] - logits[rows, classes[rows], None]).sum(1)
    order = np.argsort(-scores, kind="stable")
    rows, scores = rows[order], scores[order]
    offsets = [instance.get_words().offsets for instance in instances]
    words = np.concatenate(offsets)
    owners = np.repeat(np.arange(len(instances)), list(map(len, offsets)))[firsts[rows]]
    columns = owners, words[firsts[rows], 0], words[lasts[rows], 1], classes[rows], scores
    mentions: list[dict[Mention, float]] = [{} for _ in instances]
    for owner, start, end, label, score in zip(*(column.tolist() for column in columns), strict=True):
        if all(
            end <= other.start
            or other.end <= start
            or (schema.is_nested and (start - other.start) * (end - other.end) <= 0)
            for other in mentions[owner]
        ):
            mentions[owner][Mention(start, end, schema.types[label - 1] or None)] = score
    return mentions


def group_mentions(text: str, mentions: Iterable[Mention], *, by_name: bool) -> tuple[Entity, ...]:
    """With `by_name`, mentions with the same type and case-folded text are one entity."""
    groups = map_reduce(
        sorted(mentions, key=lambda each: each[:2]),
        lambda each: (text[each.start : each.end].casefold(), each.type) if by_name else each,
    )
    return tuple(Entity(tuple(Span(*each[:2]) for each in group), group[0].type) for group in groups.values())


def list_mentions(example: Example) -> list[Mention]:
    return [Mention(*span, entity.type) for entity in example.entities for span in entity.mentions]


def build_triples(example: Example, predictions: Iterable[Prediction]) -> list[TextTriple]:
    """Between the entities' nearest mentions. A SemEval label's direction becomes the order of head and tail."""
    triples = []
    for head_index, tail_index, label, score in predictions:
        head, tail = example.entities[head_index], example.entities[tail_index]
        if label.endswith("(e2,e1)"):
            head, tail = tail, head
        head_span, tail_span = find_nearest_mentions(head.mentions, tail.mentions)
        triples.append(
            TextTriple(
                Mention(*head_span, head.type), Mention(*tail_span, tail.type), remove_direction(label), score
            )
        )
    return triples


def build_gold_triples(example: Example, negative_label: str | None) -> list[TextTriple]:
    relations = example.relations or ()
    return build_triples(
        example,
        [
            Prediction(head, tail, label)
            for head, tail, label in relations
            if label and label != negative_label
        ],
    )


def merge_annotations(passages: Iterable[tuple[int, TextAnnotation]]) -> TextAnnotation:
    """From each passage's offset and annotation. A repeated triple gets its highest score."""
    mentions: set[Mention] = set()
    scores: dict[tuple[Mention, Mention, str], float] = {}
    for offset, annotation in passages:
        shifted = {
            each: Mention(each.start + offset, each.end + offset, each.type) for each in annotation.mentions
        }
        mentions.update(shifted.values())
        for head, tail, label, score in annotation.triples:
            key = shifted[head], shifted[tail], label
            scores[key] = max(score, scores.get(key, 0.0))
    triples = [TextTriple(*key, score) for key, score in scores.items()]
    return TextAnnotation(
        sorted(mentions, key=lambda each: (each.start, -each.end, each.type or "")),
        sorted(triples, key=lambda each: (each.head[:2], each.tail[:2], each.label)),
    )
