"""The units that an entity recogniser's spans consist of: whole words, or characters where a script has no spaces."""

import numpy as np

from relgraph.schemas.utils.word_boundaries import is_word_boundary
from relgraph.training.data.graph_arrays import Int32Array
from relgraph.training.data.subwords import Subwords


def group_subwords(text: str, subwords: Subwords) -> Int32Array:
    """[words, 2]: the index of each word's first and last subword."""
    firsts = [
        index
        for index, (start, previous_end) in enumerate(
            zip(subwords.starts, [-1, *subwords.ends], strict=False)
        )
        if start > previous_end or (start == previous_end and is_word_boundary(text, start))
    ]
    return np.array([firsts, [*firsts, len(subwords.ids)][1:]], np.int32).T - np.array([0, 1], np.int32)


def count_words(text: str) -> int:
    """An upper bound on what `group_subwords` finds with any tokenizer."""
    return sum(
        not character.isspace() and is_word_boundary(text, index) for index, character in enumerate(text)
    )
