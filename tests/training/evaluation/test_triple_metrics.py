import random

import pytest

from relgraph.schemas.records import Entity, Example, Relation, Span
from relgraph.schemas.triples import Mention
from relgraph.training.data.triples import TextAnnotation, TextTriple
from relgraph.training.evaluation.triple_metrics import compute_triple_scores, judge_triples


def compute_reference_f1(gold, predicted):
    gold, predicted = list(dict.fromkeys(gold)), list(dict.fromkeys(predicted))
    return 200 * sum(each in gold for each in predicted) / (len(gold) + len(predicted))


@pytest.mark.parametrize("seed", range(5))
def test_scores_match_reference(seed):
    generator, examples, annotations = random.Random(seed), [], []
    gold, predicted = ({"entity": [], "boundaries": [], "strict": []} for _ in range(2))

    def draw_annotation(index, tuples):
        spans = generator.sample([(0, 1), (0, 3), (2, 3), (4, 5)], generator.randrange(5))
        mentions = [Mention(*span, generator.choice("AAB")) for span in spans]
        pairs = [
            (head, tail)
            for head in mentions
            for tail in mentions
            if head != tail and generator.random() < 0.5
        ]
        triples = [TextTriple(*pair, generator.choice("xy"), generator.random()) for pair in pairs]
        tuples["entity"] += [(index, *each) for each in mentions]
        tuples["boundaries"] += [(index, head[:2], tail[:2], label) for head, tail, label, _ in triples]
        tuples["strict"] += [(index, *each[:3]) for each in triples]
        return TextAnnotation(mentions, triples)

    for index in range(150):
        mentions, triples = draw_annotation(index, gold)
        entities = tuple(Entity((Span(start, end),), kind) for start, end, kind in mentions)
        relations = [
            Relation(mentions.index(head), mentions.index(tail), label) for head, tail, label, _ in triples
        ]
        examples.append(Example(str(index), "a b c", entities, tuple(relations)))
        annotations.append(draw_annotation(index, predicted))

    scores, _ = compute_triple_scores(zip(examples, annotations, strict=True), "none")
    for name in gold:
        assert scores[f"{name}_f1"] == pytest.approx(compute_reference_f1(gold[name], predicted[name]))
    assert 0 < scores["strict_f1"] < scores["boundaries_f1"]
    _, is_correct, gold_count = judge_triples(zip(examples, annotations, strict=True), "none")
    assert scores["strict_recall"] == pytest.approx(100 * sum(is_correct) / len(gold["strict"]))
    assert (len(is_correct), gold_count) == (len(predicted["strict"]), len(gold["strict"]))


def test_missed_entities_stay_in_recall_and_coreferent_mentions_count_once():
    entities = (Entity((Span(0, 1), Span(6, 7)), "A"), Entity((Span(2, 3),), "A"), Entity((Span(4, 5),), "A"))
    example = Example(
        "x", "a b c a", entities, (Relation(0, 1, "x"), Relation(1, 2, "x"), Relation(0, 2, "none"))
    )
    first, second, repeated = Mention(0, 1, "a"), Mention(2, 3, "a"), Mention(6, 7, "a")
    triples = [TextTriple(first, second, "x", 0.9), TextTriple(repeated, second, "x", 0.8)]
    annotation = TextAnnotation([first, second, repeated], triples)
    scores, _ = compute_triple_scores([(example, annotation)], "none")
    assert (scores["strict_precision"], scores["strict_recall"]) == (100, 50)
    assert judge_triples([(example, annotation)], "none") == ([0.9], [True], 2)
