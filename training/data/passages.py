"""Passages that cover a text whose entities are not known yet."""

import math
from collections.abc import Sequence
from itertools import pairwise

from relgraph.schemas.records import Span
from relgraph.training.data.extent import TextExtent

_MIN_SENTENCE_LIMIT = 1000  # characters


def get_sentence_limit(extent: TextExtent) -> int:
    """In characters. A table or a list without punctuation is one sentence, whose pairs would grow quadratically."""
    return max(_MIN_SENTENCE_LIMIT, extent.character_count)


def limit_sentences(text: str, starts: Sequence[int], extent: TextExtent) -> tuple[list[Span], int]:
    """The sentences without the white space around them, and how many of them were cut into even parts."""
    limit, sentences, cut_count = get_sentence_limit(extent), [], 0
    for start, end in pairwise([*starts, len(text)]):
        start, end = _strip_span(text, start, end)
        cut_count += end - start > limit
        while end - start > limit:
            target = start + (end - start) // math.ceil((end - start) / limit)
            space = text.rfind(" ", (start + target) // 2, target + 1)
            sentences.append(_strip_span(text, start, space if space > 0 else target))
            start = _strip_span(text, sentences[-1].end, end).start
        if start < end:
            sentences.append(Span(start, end))
    return sentences, cut_count


def group_sentences(sentences: Sequence[Span], extent: TextExtent) -> list[Span]:
    """Runs of sentences that overlap by half, each as long as `extent` allows."""
    passages: list[Span] = []
    first = end = 0
    while end < len(sentences):
        previous_end, end = end, max(end, first + 1)
        while (
            end < min(len(sentences), first + extent.sentence_count)
            and sentences[end].end - sentences[first].start <= extent.character_count
        ):
            end += 1
        if end > previous_end:
            passages.append(Span(sentences[first].start, sentences[end - 1].end))
        first += max(1, (end - first) // 2)
    return passages


def _strip_span(text: str, start: int, end: int) -> Span:
    while start < end and text[start].isspace():
        start += 1
    while start < end and text[end - 1].isspace():
        end -= 1
    return Span(start, end)
