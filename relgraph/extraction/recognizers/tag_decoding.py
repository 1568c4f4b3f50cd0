"""Mentions of whole words from the tags of subwords, in the IO, BIO, BIOES or BILOU scheme."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from relgraph.schemas.triples import Mention
from relgraph.schemas.utils.word_boundaries import is_word_boundary

OUTSIDE_LABEL = "O"
_PREFIXED_LABEL = re.compile(r"([BIMESLU])[-_](.+)")


class Tag(NamedTuple):
    type: str | None  # None outside an entity
    is_first: bool
    is_last: bool


class TaggedSpan(NamedTuple):
    start: int
    end: int
    tag: Tag
    # The tokenizer marks it as the continuation of a word, as WordPiece does with ##.
    is_continuation: bool = False


def parse_tag(label: str) -> Tag:
    if match := _PREFIXED_LABEL.fullmatch(label):
        return Tag(match[2], match[1] in "BSU", match[1] in "ELSU")
    if label in ("B", "I"):  # a model with one type, which it does not name
        return Tag("ENTITY", label == "B", False)
    return Tag(None if label == OUTSIDE_LABEL else label, False, False)


def decode_mentions(text: str, subwords: Iterable[TaggedSpan]) -> list[Mention]:
    mentions: list[Mention] = []
    open_type = None
    for start, end, tag, _ in _merge_subwords(text, subwords):
        if tag.type is not None and tag.type == open_type and not tag.is_first:
            mentions[-1] = mentions[-1]._replace(end=end)
        elif tag.type is not None:
            mentions.append(Mention(start, end, tag.type))
        open_type = None if tag.is_last else tag.type
    return mentions


def _merge_subwords(text: str, subwords: Iterable[TaggedSpan]) -> Iterator[TaggedSpan]:
    """Words with the tags of their first subwords, which are those that training scores."""
    word, space_tag = None, None
    for start, end, tag, is_continuation in subwords:
        # SentencePiece's offsets include the space before a word, which may be a subword by itself.
        start = end - len(text[start:end].lstrip())
        if start == end:
            space_tag = tag
            continue
        while not is_word_boundary(text, end):
            end += 1
        if word and (is_continuation or start < word.end):
            word = word._replace(end=max(end, word.end))
        else:
            if word:
                yield word
            word = TaggedSpan(start, end, space_tag or tag)
        space_tag = None
    if word:
        yield word
