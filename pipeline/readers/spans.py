"""Entity spans from entity strings, inline tags or tokens."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, islice, product, repeat
from operator import add

from relgraph.pipeline.readers.languages import omits_spaces
from relgraph.pipeline.readers.rows import BadRecord, Notes, quote_value
from relgraph.schemas.records import Entity, Example, Relation, Span
from relgraph.schemas.utils.word_boundaries import is_inside_word

AMBIGUOUS = (
    "with an entity string that occurs more than once and no offsets: "
    "took the first occurrences that do not overlap, whole words first"
)
REPEATED_STRING = (
    "with an entity string that occurs more than once and no offsets: took each occurrence as a mention"
)
DISCONTINUOUS = "with a discontinuous entity: took it from its first character to its last"
OVERLAPPING = "with entity strings that can only overlap: kept both"
TAG = re.compile(r"<(/?e[12])>|\[(/?e[12])\]", re.IGNORECASE)
# Both bound the time spent on highly repetitive text.
_MAX_SEARCHED_OCCURRENCES = 1000
_MAX_PAIRED_OCCURRENCES = 30
_FIRST_EAST_ASIAN_CHARACTER = "\u2e80"
# Token spans dominate a tokenised corpus's memory. Below this offset few are distinct, so they are interned.
MAX_INTERNED_OFFSET = 2048
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_intern_span = lru_cache(32 * MAX_INTERNED_OFFSET)(Span)


def build_pair_example(
    text: str, head: Span, tail: Span, label: str | None, types: Sequence[str | None] = (None, None)
) -> Example:
    entities = (Entity((head,), types[0]), Entity((tail,), types[1]))
    return Example("", text, entities, (Relation(0, 1, label),), "")


def locate_pair(
    text: str, head: str | Span, tail: str | Span, notes: Notes, *, allow_subwords: bool = False
) -> tuple[Span, Span]:
    """Spans for two entities, each given as a span or as a string to look for."""
    heads = _find_candidate_spans(text, head, "head", allow_subwords)
    tails = _find_candidate_spans(text, tail, "tail", allow_subwords)
    if len(heads) > 1 or len(tails) > 1:
        notes[AMBIGUOUS] += 1
    for first, second in product(heads, tails):
        if first.end <= second.start or second.end <= first.start:
            return first, second
    if isinstance(head, str) or isinstance(tail, str):
        notes[OVERLAPPING] += 1
    return heads[0], tails[0]


def _find_candidate_spans(text: str, entity: str | Span, role: str, allow_subwords: bool) -> list[Span]:
    if isinstance(entity, Span):
        return [entity]
    return find_occurrences(text, entity, role, allow_subwords)[:_MAX_PAIRED_OCCURRENCES]


def find_occurrences(
    text: str, entity: str, role: str, allow_subwords: bool, *, words_only: bool = False
) -> list[Span]:
    """Whole-word occurrences, then those inside words. With `words_only` the latter are only a fallback."""
    if not entity:
        raise BadRecord(f"the {role} entity is empty")
    # Text copied from a web page has no-break spaces where the entity string has plain ones.
    text, entity = text.replace("\xa0", " "), entity.replace("\xa0", " ")
    spans: list[Span] = []
    start = text.find(entity)
    while start >= 0 and len(spans) < _MAX_SEARCHED_OCCURRENCES:
        spans.append(Span(start, start + len(entity)))
        start = text.find(entity, start + 1)
    can_cut_word = min(entity[0], entity[-1]) < _FIRST_EAST_ASIAN_CHARACTER
    subwords = [span for span in spans if cuts_word(text, span)] if can_cut_word else []
    words = sorted(set(spans).difference(subwords)) if subwords else spans
    if not words:
        matches = islice(re.finditer(re.escape(entity), text, re.IGNORECASE), _MAX_SEARCHED_OCCURRENCES)
        words = [span for match in matches if not cuts_word(text, span := Span(*match.span()))]
    # Chinese, Japanese and Thai text also omits the spaces between Latin names and numbers.
    if subwords and not (words_only and words) and (allow_subwords or omits_spaces(text)):
        words += subwords
    if words:
        return words
    if subwords:
        raise BadRecord(
            f"the {role} entity {quote_value(entity)} occurs only inside a longer word; give the whole word, "
            "offsets or tags, or pass --offsets code-points to permit borders inside words"
        )
    raise BadRecord(f"the {role} entity {quote_value(entity)} does not occur in the text")


def cuts_word(text: str, span: Span) -> bool:
    return is_inside_word(text, span.start) or is_inside_word(text, span.end)


def check_spelling(text: str, span: Span, name: str) -> None:
    """Raise BadRecord if the text at `span` is not `name`, which indicates another offset convention."""
    found = text[span.start : span.end]
    if 0 <= span.start < span.end <= len(text) and is_spelling_different(found, name):
        raise BadRecord(
            f"characters {span.start} to {span.end} are {quote_value(found)}, not {quote_value(name)}; "
            "offsets count characters from 0 and leave the end out, unless --offsets states otherwise"
        )


def is_spelling_different(found: str, name: str) -> bool:
    return found != name and "".join(found.casefold().split()) != "".join(name.casefold().split())


def remove_tags(tagged: str) -> tuple[str, Span, Span]:
    """The text without <e1>..</e1> and <e2>..</e2>, and the spans that they enclosed."""
    pieces = TAG.split(tagged, maxsplit=5)
    tags = [(angled or square).lower() for angled, square in zip(pieces[1::3], pieces[2::3], strict=True)]
    if sorted(tags) != ["/e1", "/e2", "e1", "e2"]:
        found = " ".join(f"<{tag}>" for tag in tags) or "none"
        raise BadRecord(f"the text needs each of the tags <e1> </e1> <e2> </e2> once; found {found}")
    text, borders = pieces[0], {}
    for tag, next_text in zip(tags, pieces[3::3], strict=True):
        borders[tag] = len(text)
        # A tag written as a word of its own is removed with one adjacent space.
        text += next_text.removeprefix(" ") if text[-1:] in ("", " ") else next_text
    if not pieces[-1]:
        text = text.removesuffix(" ")
    return text, _get_tagged_span(text, borders, "e1"), _get_tagged_span(text, borders, "e2")


def _get_tagged_span(text: str, borders: dict[str, int], tag: str) -> Span:
    start = borders[tag]
    inside = text[start : borders[f"/{tag}"]]
    if not inside.strip():
        raise BadRecord(f"there is no text between <{tag}> and </{tag}>")
    return Span(start + len(inside) - len(inside.lstrip()), start + len(inside.rstrip()))


def compute_token_spans(tokens: Sequence[str], start: int = 0) -> list[Span]:
    """The spans of `tokens` in the text that joins them with single spaces."""
    lengths = list(map(len, tokens))
    starts = list(accumulate(map(add, lengths, repeat(1)), initial=start))
    return list(map(_intern_span, starts, map(add, starts, lengths)))


def join_tokens(tokens: Sequence[str]) -> tuple[str, list[Span]]:
    """The text and the tokens' spans, with brackets in place of the Penn Treebank's escapes."""
    words = [_BRACKETS.get(token, token) for token in tokens]
    return " ".join(words), compute_token_spans(words)


def remove_empty_spans(spans: Sequence[Span]) -> tuple[Span, ...]:
    return tuple([span for span in spans if span.start < span.end])
