"""Finds the names of a list in text."""

import unicodedata
from collections.abc import Mapping, Sequence

from relgraph.schemas.triples import Mention
from relgraph.schemas.utils.word_boundaries import is_word_boundary


class NameRecognizer:
    """Leftmost, longest, case-sensitive matches of whole words. They never overlap."""

    def __init__(self, type_of_name: Mapping[str, str | None]) -> None:
        self.types = tuple(sorted(set(type_of_name.values()), key=lambda name: name or ""))
        # The text stays unchanged, so each name is stored with composed and with decomposed accents.
        self._type_of_name = {
            unicodedata.normalize(form, name): entity_type
            for name, entity_type in type_of_name.items()
            for form in ("NFC", "NFD")
        } | dict(type_of_name)
        # A trie as a set: the search from one offset stops at the first string that begins no name.
        self._prefixes = {name[:end] for name in self._type_of_name for end in _list_boundaries(name)[1:]}

    def find_mentions(self, texts: Sequence[str]) -> list[list[Mention]]:
        return list(map(self._match_names, texts))

    def _match_names(self, text: str) -> list[Mention]:
        boundaries = _list_boundaries(text)
        mentions: list[Mention] = []
        for start_index, start in enumerate(boundaries):
            if mentions and start < mentions[-1].end:
                continue
            longest_name = None
            for end_index in range(start_index + 1, len(boundaries)):
                candidate = text[start : boundaries[end_index]]
                if candidate not in self._prefixes:
                    break
                if candidate in self._type_of_name:
                    longest_name = candidate
            if longest_name:
                mentions.append(Mention(start, start + len(longest_name), self._type_of_name[longest_name]))
        return mentions


def _list_boundaries(text: str) -> list[int]:
    return [index for index in range(len(text) + 1) if is_word_boundary(text, index)]
