"""The interface of an entity recogniser."""

from collections.abc import Sequence
from typing import Protocol

from relgraph.schemas.triples import Mention


class Recognizer(Protocol):
    # Every type that a mention can have. None stands for mentions without a type.
    types: tuple[str | None, ...]

    def find_mentions(self, texts: Sequence[str]) -> list[list[Mention]]:
        """The sorted mentions of each text. White space in `texts` is already collapsed to single spaces."""
