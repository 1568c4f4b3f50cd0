"""Inference of two published designs for raw text, on the stock Hugging Face encoder.

Their heads are untrained, so each is told which spans are entities. It still scores every span.
"""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import torch
from more_itertools import chunked
from torch import Tensor, nn

MAX_SPAN_WORDS = 10
SIZE_WIDTH = 25

Spans = Sequence[tuple[int, int]]  # in characters


class Spert(nn.Module):
    """Eberts and Ulges, arXiv 1909.07755. A span is the maximum of its states, with an embedding of its size."""

    def __init__(self, backbone: Any, tokenizer: Any, type_count: int, label_count: int) -> None:
        super().__init__()
        width, self.backbone, self.tokenizer = backbone.config.hidden_size, backbone, tokenizer
        self.sizes = nn.Embedding(MAX_SPAN_WORDS + 1, SIZE_WIDTH)
        self.entity_classifier = nn.Linear(2 * width + SIZE_WIDTH, type_count + 1)
        self.relation_classifier = nn.Linear(3 * width + 2 * SIZE_WIDTH, label_count)

    @torch.inference_mode()
    def extract_batch(
        self, texts: Sequence[str], entities: Sequence[Spans], *, uses_masks: bool
    ) -> list[Any]:
        """`uses_masks` pools as the published code does, with a copy of the sentence for each span."""
        pool_ranges = pool_with_masks if uses_masks else pool_with_indices
        inputs = self.tokenizer(list(texts), padding=True, return_tensors="pt")
        results = []
        for row, states in enumerate(self.backbone(**inputs).last_hidden_state):
            word_count = 1 + max(word for word in inputs.word_ids(row) if word is not None)
            words = [inputs.word_to_tokens(row, word) for word in range(word_count)]
            candidates = torch.tensor(
                [
                    (words[first].start, words[last].end, last - first + 1)
                    for first in range(word_count)
                    for last in range(first, min(word_count, first + MAX_SPAN_WORDS))
                ]
            )
            spans = torch.cat([pool_ranges(states, candidates), self.sizes(candidates[:, 2])], 1)
            types = self.entity_classifier(torch.cat([spans, states[:1].expand(len(spans), -1)], 1)).softmax(
                1
            )
            results.append(types.argmax(1).tolist())
            if len(entities[row]) < 2:
                continue
            found = torch.tensor(
                [
                    (inputs.char_to_token(row, start), inputs.char_to_token(row, end - 1) + 1)
                    for start, end in entities[row]
                ]
            )
            heads, tails = torch.tensor(list(permutations(range(len(found)), 2))).T
            gaps = torch.stack(
                [found[heads, 1].minimum(found[tails, 1]), found[heads, 0].maximum(found[tails, 0])], 1
            )
            contexts = pool_ranges(states, gaps).where(gaps[:, :1] < gaps[:, 1:], 0)
            sizes = self.sizes((found[:, 1] - found[:, 0]).clamp(max=MAX_SPAN_WORDS))
            spans = torch.cat([pool_ranges(states, found), sizes], 1)
            scores = self.relation_classifier(torch.cat([spans[heads], contexts, spans[tails]], 1)).sigmoid()
            results.append((scores > 0.4).nonzero().tolist())
        return results


def pool_with_masks(states: Tensor, ranges: Tensor) -> Tensor:
    positions = torch.arange(len(states))
    is_outside = (positions < ranges[:, :1]) | (positions >= ranges[:, 1:2])
    return (states + is_outside[..., None] * -1e30).amax(1)


def pool_with_indices(states: Tensor, ranges: Tensor) -> Tensor:
    steps = torch.arange(max(1, int((ranges[:, 1] - ranges[:, 0]).max())))
    return states[(ranges[:, :1] + steps).minimum(ranges[:, 1:2] - 1)].amax(1)


@torch.inference_mode()
def classify_marked_pairs(
    backbone: Any, tokenizer: Any, classifier: nn.Module, texts: Sequence[str], entities: Sequence[Spans]
) -> list[int]:
    """One pass for each pair, as in IRC and PURE, in batches sorted by length."""
    marked_texts = []
    for text, spans in zip(texts, entities, strict=True):
        for head, tail in permutations(spans, 2):
            marked = text
            for offset, marker in sorted(
                [*((end, " @ ") for end in head), *((end, " # ") for end in tail)], reverse=True
            ):
                marked = marked[:offset] + marker + marked[offset:]
            marked_texts.append(marked)
    labels = []
    for batch in chunked(sorted(tokenizer(marked_texts)["input_ids"], key=len), 32):
        inputs = tokenizer.pad({"input_ids": batch}, return_tensors="pt")
        labels += classifier(backbone(**inputs).last_hidden_state[:, 0]).argmax(1).tolist()
    return labels
