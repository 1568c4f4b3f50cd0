import re
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st
from more_itertools import sliced

from relgraph.extraction import blocks
from relgraph.extraction.blocks import CollapsedText, iterate_blocks
from relgraph.schemas.records import Span
from relgraph.schemas.triples import Document
from relgraph.training.data.extent import TextExtent
from relgraph.training.data.passages import group_sentences, limit_sentences

TEXTS = st.lists(st.sampled_from(["Cat", "dog.", "上海。", "😀", " ", "  ", "\n", "\r\n", "\t", "\xa0"])).map(
    "".join
)


@given(TEXTS)
def test_collapsed_offsets_restore_every_word(text):
    collapsed = CollapsedText(text, "en")
    assert collapsed.text == re.sub(r"\s+", " ", text)
    restored = [collapsed.restore_span(*word.span()) for word in re.finditer(r"\S+", collapsed.text)]
    assert restored == [word.span() for word in re.finditer(r"\S+", text)]


def test_blank_line_ends_a_sentence_and_a_wrapped_line_does_not():
    for line_end in ("\n", "\r\n"):
        text = "A title\n \nThe cat eats\nMary's fish. It sleeps.".replace("\n", line_end)
        assert CollapsedText(text, "en").sentence_starts == [0, 8, 34]


@given(TEXTS, st.integers(1, 50))
def test_blocks_concatenate_to_the_document_whatever_its_chunks(text, chunk_length):
    text *= 4
    original, blocks.MAX_BLOCK_LENGTH = blocks.MAX_BLOCK_LENGTH, 20
    try:
        parts = list(iterate_blocks(Document("x", sliced(text, chunk_length)), "en"))
        assert parts == list(iterate_blocks(Document("x", [text]), "en"))
    finally:
        blocks.MAX_BLOCK_LENGTH = original
    assert "".join(part for _, part in parts) == text
    assert all(text.startswith(part, offset) and len(part) <= 20 for offset, part in parts)


def test_blocks_end_with_a_sentence():
    parts = [part for _, part in iterate_blocks(Document("x", ["The cat eats the old dog. " * 9000]), "en")]
    assert len(parts) == 4
    assert all(part.startswith("The cat") for part in parts)


def test_overlong_sentence_is_cut_between_words_and_counted():
    text = "Short one. " + "word " * 900 + "字" * 2500
    sentences, cut_count = limit_sentences(text, [0, 11], TextExtent(1, 80))
    parts = [text[start:end] for start, end in sentences]
    assert cut_count == 1
    assert max(map(len, parts)) <= 1000
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")
    assert sum(part.count("word") for part in parts) == 900


@given(st.lists(st.integers(1, 30), min_size=1), st.integers(1, 6))
def test_passages_cover_all_sentences_within_the_extent(lengths, sentence_count):
    sentences = [Span(sum(lengths[:index]), sum(lengths[: index + 1])) for index in range(len(lengths))]
    passages = group_sentences(sentences, TextExtent(sentence_count, 60))
    members = [[each for each in sentences if start <= each.start < end] for start, end in passages]
    assert {each for own in members for each in own} == set(sentences)
    assert all(len(own) <= sentence_count and own[-1].end - own[0].start <= 60 for own in members)
    if sentence_count > 1:
        assert all(
            any(left in own and right in own for own in members) for left, right in pairwise(sentences)
        )
