"""Putting entity markers between subwords.

Markers enter as ids, not as text, so no spelling in a user's text can become one.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Literal, NamedTuple

from relgraph.schemas.records import Span
from relgraph.training.data.subwords import Subwords

MarkerRole = Literal["head", "tail", "entity"]  # a document model marks every entity alike

_PLAIN_NAMES = {"head": "E1", "tail": "E2"}
_TYPED_PREFIXES = {"head": "SUBJ", "tail": "OBJ", "entity": "ENT"}
_CLOSE, _OPEN, _CLOSE_EMPTY, _END = range(4)


class MarkerSpan(NamedTuple):
    span: Span
    opening: int
    closing: int


class MarkedSequence(NamedTuple):
    ids: list[int]
    subwords: Subwords
    # Where each subword of the text, and each mark's two markers, are in `ids`.
    subword_positions: list[int]
    openings: list[int]
    closings: list[int]


def get_marker_names(entity_type: str | None, role: MarkerRole) -> tuple[str, str]:
    """The opening and closing marker; typed unless `entity_type` is None."""
    name = _PLAIN_NAMES[role] if entity_type is None else f"{_TYPED_PREFIXES[role]}-{entity_type}"
    return f"[{name}]", f"[/{name}]"


def list_marker_types(markers: Sequence[str]) -> list[str]:
    return [name[len("[OBJ-") : -1] for name in markers if name.startswith(("[OBJ-", "[ENT-"))]


def get_marker_text(name: str) -> str:
    """Ordinary text that stands for a marker: IRC's @ for the head and # for the tail, or ATLOP's *, then any type."""
    prefix, _, entity_type = name[1:-1].removeprefix("/").partition("-")
    symbol = "*" if prefix == "ENT" else "@" if prefix in ("E1", "SUBJ") else "#"
    return f" {symbol} {entity_type.replace('_', ' ').lower()}".rstrip()


def insert_markers(
    subwords: Subwords, marks: Sequence[MarkerSpan], prefix: list[int], suffix: list[int]
) -> MarkedSequence:
    """Nested and identical spans nest their markers; crossing spans cross them."""
    events = []
    for index, ((start, end), _, _) in enumerate(marks):
        first, after = bisect_left(subwords.starts, start), bisect_left(subwords.starts, end)
        events.append((first, _OPEN, -end, index))
        events.append((after, _CLOSE if after > first else _CLOSE_EMPTY, -start, -index))

    ids, openings, closings = list(prefix), [0] * len(marks), [0] * len(marks)
    positions: list[int] = []
    for before, kind, _, order in [*sorted(events), (len(subwords.ids), _END, 0, 0)]:
        start = len(ids)
        ids += subwords.ids[len(positions) : before]
        positions += range(start, len(ids))
        if kind == _OPEN:
            openings[order] = len(ids)
            ids.append(marks[order].opening)
        elif kind != _END:
            closings[-order] = len(ids)
            ids.append(marks[-order].closing)
    return MarkedSequence(ids + suffix, subwords, positions, openings, closings)
