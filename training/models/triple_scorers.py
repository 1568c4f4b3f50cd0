"""The knowledge-graph scorers of ConstGCN. A complex vector is stored as a real half and an imaginary half.

scorer     transmit(e, r)          score(h, r, t), before dividing by sqrt(width)
transe     e + r                   -sum |transmit(h, r) - t|
distmult   e * r                   transmit(h, r) . t
complex    complex product         transmit(h, r) . t, which is Re(sum h r conj(t))
rotate     the same, with |r| = 1  -sum of the moduli of transmit(h, r) - t
"""

import math

import torch
from torch import Tensor

from relgraph.training.ops.distances import compute_distances


def transmit_entities(
    scorer: str, entities: Tensor, relations: Tensor, count: Tensor | float = 1.0
) -> Tensor:
    """Every transmit is affine, so `entities` may be a weighted sum whose weights add up to `count`."""
    if scorer == "transe":
        return entities + count * relations
    if scorer == "distmult":
        return entities * relations
    (a, b), (c, d) = entities.chunk(2, dim=-1), relations.chunk(2, dim=-1)
    return torch.cat([torch.addcmul(a * c, b, d, value=-1), torch.addcmul(a * d, b, c)], dim=-1)


def score_triples(scorer: str, entities: Tensor, relations: Tensor) -> Tensor:
    """[documents, relations, heads, tails], from entities [documents, n, width] and relations [R, width]."""
    moved = transmit_entities(scorer, entities[:, None], relations[:, None]).flatten(1, 2)
    if scorer in ("distmult", "complex"):
        scores = moved @ entities.mT
    else:
        scores = -compute_distances(moved, entities, is_complex=scorer == "rotate")
    return torch.unflatten(scores, 1, (len(relations), -1)) / math.sqrt(entities.shape[-1])
