"""An example as a marked sequence of subwords."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from relgraph.schemas.errors import InputError, make_unknown_name_error
from relgraph.schemas.records import Example, Span
from relgraph.training.data.entity_examples import list_entity_types
from relgraph.training.data.markers import (
    MarkedSequence,
    MarkerRole,
    MarkerSpan,
    get_marker_names,
    insert_markers,
    list_marker_types,
)
from relgraph.training.data.subwords import Subwords, SubwordSplitter
from relgraph.training.settings import Settings


class UnsupportedExampleError(InputError):
    """The model cannot read one example. Prediction answers the others."""


def build_marker_vocabulary(settings: Settings, examples: Sequence[Example]) -> tuple[str, ...]:
    """The markers that need new embeddings."""
    if settings.reads_text_once and settings.markers != "typed":
        return ()
    types: Sequence[str | None] = [None]
    if settings.markers == "typed":
        types = list_entity_types(examples)
    roles: list[MarkerRole] = ["entity"] if settings.is_document_level else ["head", "tail"]
    return tuple(
        name for entity_type in types for role in roles for name in get_marker_names(entity_type, role)
    )


class MarkerInserter:
    def __init__(
        self, settings: Settings, splitter: SubwordSplitter, markers: Sequence[str], first_id: int
    ) -> None:
        """`markers` get the ids from `first_id` on. A document model's plain marker is an ordinary asterisk."""
        self.settings, self.splitter = settings, splitter
        self.marker_ids = {name: index for index, name in enumerate(markers, first_id)} | {
            "*": splitter.get_token_id("*")
        }
        self._types = list_marker_types(markers)
        self._casefolded_types = {name.casefold(): name for name in reversed(self._types)}

    def convert_ids_to_tokens(self, ids: Sequence[int]) -> list[str]:
        names = {index: name for name, index in self.marker_ids.items()}
        return [names.get(index) or self.splitter.get_token(index) for index in ids]

    def mark_entities(
        self, example: Example, entities: Sequence[int], subwords: Subwords
    ) -> tuple[MarkedSequence, list[list[int]], list[list[int]]]:
        """The text with `entities` marked, and the positions of each one's opening and closing markers."""
        marks: dict[MarkerSpan, int] = {}
        entity_marker_indices = []
        for role, entity in enumerate(entities):
            markers = self._get_marker_ids(example, entity, is_head=role == 0)
            spans: list[Span] = sorted(set(example.entities[entity].mentions))
            entity_marker_indices.append(
                [marks.setdefault(MarkerSpan(span, *markers), len(marks)) for span in spans]
            )
        subwords = self.splitter.split_at_boundaries(
            example.text, subwords, [boundary for each in marks for boundary in each.span]
        )
        marked = insert_markers(subwords, list(marks), self.splitter.prefix, self.splitter.suffix)
        openings = [[marked.openings[index] for index in indices] for indices in entity_marker_indices]
        return (
            marked,
            openings,
            [[marked.closings[index] for index in indices] for indices in entity_marker_indices],
        )

    def locate_entities(
        self, example: Example, subwords: Subwords
    ) -> tuple[MarkedSequence, list[list[int]], list[list[int]]]:
        """The text without markers, and the positions of each entity's first and last subwords."""
        prefix = self.splitter.prefix
        last_position = len(prefix) + len(subwords.ids) - 1
        firsts = [
            [
                min(len(prefix) + bisect_right(subwords.ends, start), last_position)
                for start, _ in entity.mentions
            ]
            for entity in example.entities
        ]
        lasts = [
            [
                max(len(prefix) + bisect_left(subwords.starts, end) - 1, first)
                for first, (_, end) in zip(own, entity.mentions, strict=True)
            ]
            for own, entity in zip(firsts, example.entities, strict=True)
        ]
        return insert_markers(subwords, [], prefix, self.splitter.suffix), firsts, lasts

    def _get_marker_ids(self, example: Example, entity: int, *, is_head: bool) -> tuple[int, int]:
        is_document_level = self.settings.is_document_level
        if is_document_level and self.settings.markers != "typed":
            return self.marker_ids["*"], self.marker_ids["*"]
        entity_type = (example.entities[entity].type or "") if self.settings.markers == "typed" else None
        role: MarkerRole = "entity" if is_document_level else "head" if is_head else "tail"
        opening, closing = get_marker_names(entity_type, role)
        if entity_type and opening not in self.marker_ids:
            opening, closing = get_marker_names(
                self._casefolded_types.get(entity_type.casefold(), entity_type), role
            )
        if opening not in self.marker_ids:
            raise UnsupportedExampleError(
                f"Example {example.id!r}: the model has typed markers, so every entity needs a type that it knows. "
                f"{make_unknown_name_error('type', entity_type or '', self._types)}"
            )
        return self.marker_ids[opening], self.marker_ids[closing]
