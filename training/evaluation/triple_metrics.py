"""End-to-end measures, in percent: of recognised entities, and of the triples between them."""

from collections.abc import Hashable, Iterable

from relgraph.schemas.records import Example, Span
from relgraph.schemas.triples import Mention
from relgraph.training.data.triples import TextAnnotation, TextTriple, build_gold_triples, list_mentions
from relgraph.training.evaluation.metrics import NO_MATCHES, MatchCounts


def compute_triple_scores(
    annotated_texts: Iterable[tuple[Example, TextAnnotation]], negative_label: str | None
) -> tuple[dict[str, float], list[MatchCounts]]:
    """The fields of `Scores`, and each text's strict counts. A relation whose entity was missed counts as missed."""
    totals = dict.fromkeys(("entity", "boundaries", "strict"), NO_MATCHES)
    strict_counts = []
    for example, (mentions, triples) in annotated_texts:
        gold, predicted = (set(map(_fold_type, each)) for each in (list_mentions(example), mentions))
        totals["entity"] = totals["entity"].add_counts(MatchCounts.from_facts(gold, predicted))
        gold_triples = build_gold_triples(example, negative_label)
        for name in ("boundaries", "strict"):
            keys = (
                set(_list_keys(example, each, is_strict=name == "strict")) for each in (gold_triples, triples)
            )
            counts = MatchCounts.from_facts(*keys)
            totals[name] = totals[name].add_counts(counts)
            if name == "strict":
                strict_counts.append(counts)
    scores = {f"{name}_f1": total.f1 for name, total in totals.items()} | {
        "strict_precision": totals["strict"].precision,
        "strict_recall": totals["strict"].recall,
    }
    return scores, strict_counts


def judge_triples(
    annotated_texts: Iterable[tuple[Example, TextAnnotation]], negative_label: str | None
) -> tuple[list[float], list[bool], int]:
    """Each distinct triple's highest score and whether it is strictly correct, and the number of gold triples."""
    scores: list[float] = []
    is_correct, gold_count = [], 0
    for example, (_, triples) in annotated_texts:
        gold = set(_list_keys(example, build_gold_triples(example, negative_label), is_strict=True))
        ranked = sorted(triples, key=lambda each: each.score)
        best = dict(zip(_list_keys(example, ranked, is_strict=True), ranked, strict=True))
        scores += [triple.score for triple in best.values()]
        is_correct += [key in gold for key in best]
        gold_count += len(gold)
    return scores, is_correct, gold_count


def _list_keys(example: Example, triples: Iterable[TextTriple], *, is_strict: bool) -> list[Hashable]:
    """Any mention of a gold entity stands for that entity."""
    representatives = {span: min(entity.mentions) for entity in example.entities for span in entity.mentions}

    def get_entity_key(mention: Mention) -> Hashable:
        span = Span(mention.start, mention.end)
        return representatives.get(span, span), _fold_type(mention).type if is_strict else None

    return [(get_entity_key(each.head), get_entity_key(each.tail), each.label) for each in triples]


def _fold_type(mention: Mention) -> Mention:
    return Mention(mention.start, mention.end, (mention.type or "").casefold())
