"""The span model's arrays and heads against loops over single spans and pairs."""

from itertools import product

import numpy as np
import pytest
import torch
from torch.nn import functional

from relgraph.schemas.records import Entity, Example, Relation, Span
from relgraph.schemas.triples import Mention
from relgraph.training.data.entity_examples import measure_entity_schema, merge_by_text
from relgraph.training.data.extent import TextExtent, measure_extent
from relgraph.training.data.spans import build_span_labels, enumerate_candidates
from relgraph.training.data.task import EntitySchema, RelationTask
from relgraph.training.data.triples import decode_mentions
from relgraph.training.data.words import count_words, group_subwords
from relgraph.training.pretrained import make_splitter
from support.models import (
    FAMILIES,
    collate_tensors,
    create_tiny_tokenizer,
    encode_examples,
    generate_documents,
    generate_typed_sentences,
    make_pair_example,
    make_tiny_predictor,
)
from support.reference import assert_matches_reference


def make_span_predictor(examples, pairs="all", **settings):
    return make_tiny_predictor(examples, pairs=pairs, model="span", entities=True, **settings)


def compute_reference_logits(model, instance):
    """From the stock encoder, on one text."""
    states = model.encoder.backbone(torch.tensor(instance.ids)[None].long()).last_hidden_state[0]
    recogniser, head, words = model.entity_head, model.head, instance.words.positions.tolist()
    firsts, lasts, insides = recogniser.projection(states).chunk(3, 1)
    span_logits = [
        recogniser.output(
            functional.gelu(
                firsts[first] + lasts[last] + insides[first : last + 1].amax(0) + recogniser.widths[width]
            )
        )
        for index, (first, _) in enumerate(words)
        for width, (_, last) in enumerate(words[index : index + len(recogniser.widths)])
    ]
    mentions = [
        list(zip(*each, strict=True)) for each in zip(instance.mentions, instance.closings, strict=True)
    ]
    entities = []
    for own, entity_type in zip(mentions, instance.words.entity_types, strict=True):
        vectors = [
            torch.cat([states[first], states[last], states[first : last + 1].amax(0)]) for first, last in own
        ]
        entities.append(
            functional.gelu(head.roles(torch.stack(vectors).logsumexp(0)) + head.types[entity_type]).chunk(2)
        )
    pair_logits = []
    for one, other in instance.pairs:
        left, right = min(
            product(mentions[one], mentions[other]),
            key=lambda pair: max(pair)[0] - min(each[1] for each in pair),
        )
        start, end = min(left[1], right[1]) + 1, max(left[0], right[0])
        gap = states[start:end].amax(0) if start < end else torch.zeros_like(states[0])
        distance = sum(end - start > limit for limit in (-1, 0, 1, 2, 3, 5, 8, 12, 18, 28, 48, 96))
        gap = functional.gelu(head.gap(gap) + head.distances[2 * distance + (left[0] > right[0])])
        first, second = entities[one][0], entities[other][1]
        features = torch.cat([first, second, gap, first * second, first * gap, second * gap])
        pair_logits.append(head.output(functional.gelu(head.hidden(features))))
    return span_logits, pair_logits


@pytest.mark.parametrize(
    "examples", [generate_typed_sentences(12), generate_documents(3)], ids=["nested", "coreferent"]
)
def test_both_heads_match_reference(examples):
    predictor = make_span_predictor(examples)
    model, instances = predictor.model, encode_examples(predictor, examples)
    output = model(collate_tensors(predictor, instances)[0])
    spans, pairs = zip(*(compute_reference_logits(model, each) for each in instances), strict=True)
    for logits, rows in ((output.span_logits, spans), (output.logits, pairs)):
        assert_matches_reference(
            logits, torch.stack([row for own in rows for row in own]), list(model.parameters())
        )


@pytest.mark.parametrize("family", FAMILIES)
def test_gold_labels_decode_to_gold_mentions(family):
    examples = generate_typed_sentences(20)
    predictor = make_span_predictor(examples, family=family)
    instances, schema = encode_examples(predictor, examples), predictor.model.task.entities
    assert schema.is_nested
    logits = 9 * np.eye(3, dtype=np.float32)[build_span_labels(instances, schema.max_word_count)]
    assert [set(each) for each in decode_mentions(instances, logits, schema)] == [
        {Mention(*entity.mentions[0], entity.type) for entity in example.entities} for example in examples
    ]


@pytest.mark.parametrize(("is_nested", "expected"), [(True, ["cat dog", "dog"]), (False, ["cat dog"])])
def test_conflicting_mentions_keep_the_more_probable_one(is_nested, expected):
    example = make_pair_example("cat dog fox", "cat", "fox")
    instances = encode_examples(make_span_predictor([example]), [example])
    margins = {(0, 1): 3, (1, 2): 2, (1, 1): 1}
    logits = np.array(
        [[0, margins.get(words, -1)] for words in zip(*enumerate_candidates(instances, 8), strict=True)]
    )
    [mentions] = decode_mentions(instances, logits, EntitySchema(("",), 8, is_nested, False))
    assert [example.text[start:end] for start, end, _ in mentions] == expected


@pytest.mark.parametrize("family", FAMILIES)
def test_words_are_whole_and_chinese_characters_are_separate(family):
    text = "farmers, U.S. 上海 x86"
    subwords = make_splitter(create_tiny_tokenizer(family)).tokenise_text(text)
    words = [
        text[subwords.starts[first] : subwords.ends[last]] for first, last in group_subwords(text, subwords)
    ]
    assert words == ["farmers", ",", "U", ".", "S", ".", "上", "海", "x86"]
    assert count_words(text) == len(words)


@pytest.mark.parametrize("family", FAMILIES)
def test_tokenised_and_raw_text_give_the_same_input(family):
    texts = ["cat ( old dog ) , owl 's farm .", "cat (old\ndog), owl's farm. "]
    examples = [make_pair_example(text, "dog", "farm") for text in texts]
    instances = encode_examples(make_span_predictor(examples, family=family), examples)
    assert len({repr((each.ids.tolist(), each.mentions, each.closings)) for each in instances}) == 1
    for text, instance in zip(texts, instances, strict=True):
        words = [text[start:end] for start, end in instance.words.offsets]
        assert words == ["cat", "(", "old", "dog", ")", ",", "owl", "'", "s", "farm", "."]


def test_tokens_do_not_reveal_gold_boundaries():
    examples = [make_pair_example("the farmers eats", head, "eats") for head in ("farmers", "arm")]
    first, second = encode_examples(make_span_predictor(examples), examples)
    assert first.ids.tolist() == second.ids.tolist()


def test_listed_pairs_of_one_text_are_merged():
    text = "the cat eats the dog and the fox"
    examples = [make_pair_example(text, "cat", "dog"), make_pair_example(text, "dog", "fox", "none")]
    [instance] = encode_examples(make_span_predictor(examples, pairs="listed"), examples)
    assert len(instance.pairs) == 6
    assert [(instance.pairs[row], label) for row, label in instance.gold] == [((0, 1), 1)]


def test_directed_label_is_gold_for_both_orders():
    example = make_pair_example("cat eats dog", "cat", "dog", "Eats(e2,e1)")
    task = RelationTask(("Eats(e1,e2)", "Eats(e2,e1)"), "Other", "semeval", "listed", False)
    assert merge_by_text([example], task)[0].relations == ((0, 1, "Eats(e2,e1)"), (1, 0, "Eats(e1,e2)"))


def test_documents_train_by_sentence_and_lose_no_relation():
    text = "The cat eats the dog. The farmers. The fox sees. The owl."
    entities = tuple(
        Entity((Span(text.index(name), text.index(name) + 3),)) for name in ("cat", "dog", "fox", "owl")
    )
    within = Example("a", text, entities, (Relation(0, 1, "food"),))
    across = within._replace(relations=(Relation(2, 3, "sight"),))
    examples = [within] * 40 + [across]
    predictor = make_span_predictor(examples)
    task_module = predictor.task_module
    task_module.extent = measure_extent(examples, task_module.task, prefers_sentences=True)
    assert task_module.extent == TextExtent(1, len("The fox sees. The owl."))
    assert [(len(each.pairs), len(each.gold)) for each in encode_examples(predictor, [within])] == [
        (2, 1),
        *[(0, 0)] * 3,
    ]
    assert [(len(each.pairs), len(each.gold)) for each in encode_examples(predictor, [across])] == [
        (2, 0),
        (0, 0),
        (2, 1),
    ]
    assert measure_extent([within, across], task_module.task, prefers_sentences=True).sentence_count == 4


def test_schema_follows_the_data():
    assert measure_entity_schema(generate_typed_sentences(20)) == EntitySchema(
        ("Animal", "Site"), 8, True, False
    )
    assert measure_entity_schema(generate_documents(3)) == EntitySchema(("",), 8, False, True)
    long = make_pair_example("cat " * 12 + "dog", (0, 47), "dog")
    assert measure_entity_schema([long]).max_word_count == 12


@pytest.mark.parametrize("settings", [{"model": "atlop", "markers": "typed"}, {"model": "span"}])
def test_document_heads_read_entity_types(settings):
    examples = [make_pair_example("cat eats dog", "cat", "dog", types=(kind, "B")) for kind in "AB"]
    examples = [each._replace(relations=(Relation(0, 1, "food"),)) for each in examples]
    predictor = make_tiny_predictor(examples, pairs="all", **settings)
    first, second = predictor.predict_examples(
        [each._replace(relations=(Relation(0, 1),)) for each in examples], None
    )
    assert first != second
