"""The records of extraction. Offsets are [start, end) in code points of the unchanged document."""

from collections.abc import Iterable
from typing import NamedTuple


class Document(NamedTuple):
    id: str
    chunks: Iterable[str]  # the text, in consecutive parts. Consume them before requesting the next document


class Mention(NamedTuple):
    start: int
    end: int
    type: str | None


class Triple(NamedTuple):
    document_id: str
    head: str
    head_type: str | None
    head_start: int
    head_end: int
    label: str
    tail: str
    tail_type: str | None
    tail_start: int
    tail_end: int
    score: float
    sentence: str  # the sentences from the first of the two mentions to the second


class AnnotatedBlock(NamedTuple):
    """A part of a document, which holds all its mentions and triples whole. A document's blocks concatenate to it."""

    document_id: str
    start: int  # 0 for a document's first block
    text: str
    mentions: list[Mention]  # ordered by offset; they may nest
    triples: list[Triple]
