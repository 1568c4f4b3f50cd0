"""Cutting a document into blocks of bounded size, and a block into the text that a model reads."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from relgraph.schemas.records import Example, Span
from relgraph.schemas.triples import Document
from relgraph.training.data.sentences import find_sentence_starts

MAX_BLOCK_LENGTH = 2**16  # characters

_IRREGULAR_SPACE = re.compile(r"\s{2,}|[^\S ]")
_LINE_BREAK = re.compile(r"\r\n|[\n\r\v\x85\u2028]")


class CollapsedText:
    """A text with each run of white space as one space, so that wrapping and line ends change no result."""

    def __init__(self, original: str, language: str) -> None:
        self._starts, self._shifts = [0], [0]
        paragraph_starts = [0]
        for space in _IRREGULAR_SPACE.finditer(original):
            self._shifts.append(self._shifts[-1] + len(space[0]) - 1)
            self._starts.append(space.end() - self._shifts[-1])
            if len(_LINE_BREAK.findall(space[0])) > 1 or not {"\f", "\u2029"}.isdisjoint(space[0]):
                paragraph_starts.append(self._starts[-1])
        self.text = _IRREGULAR_SPACE.sub(" ", original)
        self.sentence_starts = [
            start + offset
            for start, end in pairwise([*paragraph_starts, len(self.text)])
            for offset in find_sentence_starts(Example("", self.text[start:end], (), language=language))
        ]

    def restore_offset(self, offset: int) -> int:
        return offset + self._shifts[bisect_right(self._starts, offset) - 1]

    def restore_span(self, start: int, end: int) -> Span:
        return Span(self.restore_offset(start), self.restore_offset(end - 1) + 1)


def iterate_blocks(document: Document, language: str) -> Iterator[tuple[int, str]]:
    """Each block's offset and text. A block ends with a sentence, unless half a block has no sentence boundary."""
    offset, pending = 0, ""
    for chunk in document.chunks:
        pending, start = pending + chunk, 0
        while len(pending) - start > MAX_BLOCK_LENGTH:
            length = _find_block_end(pending[start : start + MAX_BLOCK_LENGTH], language)
            yield offset, pending[start : start + length]
            offset, start = offset + length, start + length
        pending = pending[start:]
    yield offset, pending


def _find_block_end(text: str, language: str) -> int:
    middle = len(text) // 2
    tail = CollapsedText(text[middle:], language)
    # The last boundary was found without the text after it, so it is less certain than the others.
    boundaries = tail.sentence_starts[1:-1] or tail.sentence_starts[1:] or [tail.text.rfind(" ") + 1]
    return middle + tail.restore_offset(boundaries[-1]) if boundaries[-1] else len(text)
