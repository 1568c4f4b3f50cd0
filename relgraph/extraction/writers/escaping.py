"""Characters that a format cannot hold, and text that a spreadsheet would evaluate."""

import re

from relgraph.schemas.triples import AnnotatedBlock, Mention, Triple

# UTF-8 has no lone surrogates. Python makes them from file names that are not UTF-8.
SURROGATES = re.compile("[\ud800-\udfff]")
# pandas ends a CSV cell at NUL.
INVALID_IN_CSV = re.compile("\0")
INVALID_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Some spreadsheets trim a cell first, and some accept the full-width signs.
FORMULA_START = re.compile(r"\s*[=+\-@＝＋－＠]")


def escape_formula(cell: str) -> str:
    """A cell that starts with an apostrophe gets one too, so removing one leading apostrophe is the inverse."""
    return f"'{cell}" if cell.startswith("'") or FORMULA_START.match(cell) else cell


class CharacterEscaper:
    r"""Replaces characters with `\uXXXX`, and counts them for a warning."""

    escaped_count = 0

    def escape_text(self, text: str, pattern: re.Pattern[str]) -> str:
        text, count = pattern.subn(lambda match: f"\\u{ord(match[0]):04x}", text)
        self.escaped_count += count
        return text

    def escape_surrogates(self, block: AnnotatedBlock) -> AnnotatedBlock:
        """Leaves `block.text` unchanged, since the offsets refer to it."""
        mentions = [Mention._make(map(self._escape_value, mention)) for mention in block.mentions]
        triples = [Triple._make(map(self._escape_value, triple)) for triple in block.triples]
        return block._replace(mentions=mentions, triples=triples)

    def _escape_value(self, value: object) -> object:
        return (
            self.escape_text(value, SURROGATES) if isinstance(value, str) and not value.isascii() else value
        )
