"""Detection of offsets that use another unit or end convention than the one assumed."""

from collections.abc import Sequence
from contextlib import suppress

from relgraph.pipeline.readers.offsets import UNIT_DESCRIPTIONS, OffsetConvention, SpanConverter
from relgraph.pipeline.readers.rows import BadFile, BadRecord, Notes, quote_value
from relgraph.pipeline.readers.spans import cuts_word
from relgraph.schemas.records import Example, Span
from relgraph.schemas.utils.word_boundaries import is_inside_word

# A reader sets one of these in `notes` when no entity string confirms a record's offsets.
# `OffsetCheck.add_example` or `discard_offset_flags` removes it.
UNVERIFIED_CODE_POINTS = "unverified code point offsets"
UNVERIFIED_INCLUSIVE_ENDS = "unverified inclusive token ends"

CUT_WORD = "with an entity border inside a word"
# SemEval is below 0.1%, and inclusive ends give about 50%.
_MAX_CUT_SHARE = 0.1
_ENCODED_UNITS = (OffsetConvention("utf-16", "exclusive"), OffsetConvention("utf-8", "exclusive"))
_ALTERNATIVES = (
    OffsetConvention("code-points", "inclusive"),
    *_ENCODED_UNITS,
    OffsetConvention("utf-16", "inclusive"),
    OffsetConvention("utf-8", "inclusive"),
    OffsetConvention("tokens", "exclusive"),
    OffsetConvention("tokens", "inclusive"),
)
_MAX_SAMPLE_COUNT = 20


class OffsetCheck:
    """Accumulates the evidence of one file."""

    def __init__(self) -> None:
        self._border_count = 0
        self._cut_count = 0
        self._cut_samples: list[tuple[int, Example]] = []
        self._unit_error: BadFile | None = None
        self._token_span_count = 0
        self._has_single_token_span = False
        self._overrun_count = 0
        self._first_overrun = (0, "")

    def add_example(self, example: Example, line: int, notes: Notes) -> None:
        if notes.pop(UNVERIFIED_CODE_POINTS, 0):
            self._add_code_point_spans(example, line, notes)
        if notes.pop(UNVERIFIED_INCLUSIVE_ENDS, 0) and not self._has_single_token_span:
            self._add_token_spans(example, line)

    def check_totals(self) -> None:
        """Raises BadFile if the examples so far show that the offsets are misread."""
        if self._unit_error:
            raise self._unit_error
        if self._cut_count > _MAX_CUT_SHARE * self._border_count:
            convention = self._find_alternative()
            # One border that no other convention explains is not evidence.
            if self._cut_count > 1 or (convention and convention.unit != "tokens"):
                summary = f"{self._cut_count:,} of {self._border_count:,} entity borders are inside a word"
                raise _build_error(*self._cut_samples[0], summary, convention)
        # With exclusive ends no range has start == end, and each takes in the word after the entity.
        if not self._has_single_token_span and 2 * self._overrun_count > self._token_span_count:
            line, entity = self._first_overrun
            raise BadFile(
                line,
                f"TACRED's inclusive ends give entities such as {quote_value(entity)}, and none of one token. "
                "The ends are probably exclusive, as in the Hugging Face copy: pass --offsets "
                "tokens,exclusive, or --offsets tokens,inclusive if the entities are correct",
            )

    def _add_code_point_spans(self, example: Example, line: int, notes: Notes) -> None:
        text = example.text
        borders = {border for entity in example.entities for span in entity.mentions for border in span}
        cut_count = sum([is_inside_word(text, border) for border in borders])
        self._border_count += len(borders)
        if cut_count:
            self._cut_count += cut_count
            notes[CUT_WORD] += 1
            if len(self._cut_samples) < _MAX_SAMPLE_COUNT:
                self._cut_samples.append((line, example))
        # These units shift only the records with multi-unit characters, which may be few.
        if (cut_count or max(borders, default=0) > len(text)) and not self._unit_error:
            for convention in _ENCODED_UNITS:
                if _is_aligned(example, convention):
                    summary = "an entity border is inside a word or past the end of the text"
                    self._unit_error = _build_error(line, example, summary, convention)
                    break

    def _add_token_spans(self, example: Example, line: int) -> None:
        token_starts = {end: start for start, end in example.tokens or ()}
        for start, end in _list_spans(example):
            last_start = token_starts.get(end, start)
            initial = example.text[last_start : last_start + 1]
            self._token_span_count += 1
            self._has_single_token_span |= last_start == start
            if not (initial.isupper() or initial.isdigit()):
                if not self._overrun_count:
                    self._first_overrun = (line, example.text[start:end])
                self._overrun_count += 1

    def _find_alternative(self) -> OffsetConvention | None:
        for convention in _ALTERNATIVES:
            aligned_count = sum(_is_aligned(example, convention) for _, example in self._cut_samples)
            if aligned_count >= 0.8 * len(self._cut_samples):
                return convention
        return None


def discard_offset_flags(notes: Notes) -> None:
    notes.pop(UNVERIFIED_CODE_POINTS, 0)
    notes.pop(UNVERIFIED_INCLUSIVE_ENDS, 0)


def _list_spans(example: Example) -> Sequence[Span]:
    return [span for entity in example.entities for span in entity.mentions]


def is_whole_words(text: str, span: Span) -> bool:
    return 0 <= span.start < span.end <= len(text) and not (
        cuts_word(text, span) or text[span.start].isspace() or text[span.end - 1].isspace()
    )


def _is_aligned(example: Example, convention: OffsetConvention) -> bool:
    """Whether every mention consists of whole words if its offsets follow `convention`."""
    text = example.text
    converter = SpanConverter(text, convention, example.tokens)
    with suppress(BadRecord):
        spans = [converter.convert_span(*span, "") for span in _list_spans(example)]
        return all(is_whole_words(text, span) for span in spans)
    return False


def _build_error(line: int, example: Example, summary: str, convention: OffsetConvention | None) -> BadFile:
    text = example.text
    start, end = next(span for span in _list_spans(example) if cuts_word(text, span) or span.end > len(text))
    if convention:
        cause = (
            f"The offsets are probably {UNIT_DESCRIPTIONS[convention.unit]} with {convention.ends} ends: "
            f"pass --offsets {convention}"
        )
    else:
        cause = (
            "The offsets may be token indices, UTF-16 units or UTF-8 bytes, have inclusive ends or count "
            "from 1: state the unit and the end convention with --offsets"
        )
    return BadFile(
        line,
        f"{summary}, as in {quote_value(text[start:end])} at [{start}, {end}). {cause}, "
        "or --offsets code-points if the borders are correct",
    )
