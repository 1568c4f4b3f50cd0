"""A document as consecutive text runs. Mentions are ranges of runs, since elements could not overlap."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from relgraph.schemas.triples import AnnotatedBlock, Mention, Triple


class Run(NamedTuple):
    text: str
    closed_mentions: list[int]  # the indices of the mentions that end with this run, innermost first
    opened_mentions: list[int]  # those that start with it


class Arc(NamedTuple):
    head_index: int
    tail_index: int
    triple: Triple


class TextView(NamedTuple):
    document_id: str
    runs: list[Run]
    mentions: list[Mention]
    arcs: list[Arc]


def build_text_view(blocks: Sequence[AnnotatedBlock]) -> TextView:
    """`blocks` are those of one document."""
    text, text_start = "".join(block.text for block in blocks), blocks[0].start
    triples = [triple for block in blocks for triple in block.triples]
    heads = [Mention(triple.head_start, triple.head_end, triple.head_type) for triple in triples]
    tails = [Mention(triple.tail_start, triple.tail_end, triple.tail_type) for triple in triples]
    mentions = sorted(
        {*(mention for block in blocks for mention in block.mentions), *heads, *tails},
        key=lambda mention: (mention.start, -mention.end, repr(mention.type)),
    )
    indices = {mention: index for index, mention in enumerate(mentions)}
    opened, closed = defaultdict(list), defaultdict(list)
    for mention, index in indices.items():
        opened[mention.start].append(index)
        closed[mention.end].append(index)
    runs = [
        Run(text[start - text_start : end - text_start], closed[end][::-1], opened[start])
        for start, end in pairwise(sorted({text_start, text_start + len(text), *opened, *closed}))
    ]
    arcs = [
        Arc(indices[head], indices[tail], triple)
        for head, tail, triple in zip(heads, tails, triples, strict=True)
    ]
    return TextView(blocks[0].document_id, runs, mentions, arcs)
