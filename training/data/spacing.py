"""One spacing for punctuation, so that the span model reads "Paris ." and "Paris." alike.

Many corpora put spaces round every token. BPE and SentencePiece see those, so a model would learn that an attached
full stop is part of a name. WordPiece gives the same subwords with any spacing.
"""

import re
import string
from itertools import accumulate

from relgraph.training.data.subwords import Subwords

_PUNCTUATION = re.escape(string.punctuation + "“”„‘’«»–—…")
_AFTER_PUNCTUATION = re.compile(rf"(?<=[{_PUNCTUATION}])")
_SPACE_BEFORE_PUNCTUATION = re.compile(rf"(?<![{_PUNCTUATION}]) (?=[{_PUNCTUATION}])")


def normalise_spacing(text: str) -> str:
    """Punctuation attaches to the word before it, and a space follows it. The first word gets a space too."""
    return " " + _SPACE_BEFORE_PUNCTUATION.sub("", " ".join(_AFTER_PUNCTUATION.sub(" ", text).split()))


def restore_offsets(subwords: Subwords, normalised: str, text: str) -> Subwords:
    """From the subwords of `normalised` to offsets in `text`. A space counts as the character after it."""
    offsets = [index for index, character in enumerate(text) if not character.isspace()]
    if not offsets:
        return Subwords([], [], [])
    ranks = list(accumulate((character != " " for character in normalised), initial=0))
    starts = [offsets[ranks[start]] for start in subwords.starts]
    return Subwords(subwords.ids, starts, [offsets[ranks[end - 1]] + 1 for end in subwords.ends])
