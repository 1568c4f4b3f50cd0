"""Where a mention may start or end."""

import re
import unicodedata
from functools import cache

# Two letters or digits, except those of Thai, Lao, Tibetan, Myanmar, Khmer and the East Asian scripts.
_SPACED_PAIR = re.compile(r"[^\W_\u0e00-\u109f\u1780-\u17ff\u2e80-\U0010ffff]{2}")


def is_inside_word(text: str, border: int) -> bool:
    """Whether `border` falls between two letters of a script that puts spaces between words."""
    return border > 0 and _SPACED_PAIR.match(text, border - 1) is not None


def is_word_boundary(text: str, index: int) -> bool:
    """False before a combining mark, and between letters or digits of scripts with spaces between words."""
    if not 0 < index < len(text):
        return True
    if _is_combining_mark(text[index]):
        return False
    if not _is_spaced_letter(text[index]):
        return True
    base_index = index - 1
    while base_index > 0 and _is_combining_mark(text[base_index]):
        base_index -= 1
    return not _is_spaced_letter(text[base_index])


@cache
def _is_combining_mark(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


@cache
def _is_spaced_letter(character: str) -> bool:
    # NFKC maps ligatures and full-width forms to their own script.
    return character.isalnum() and is_inside_word(unicodedata.normalize("NFKC", character)[0] * 2, 1)
