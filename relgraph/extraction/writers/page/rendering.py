"""Filling the page's template."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from more_itertools import split_before

from relgraph.extraction.writers.merging import compute_node_id, merge_triples
from relgraph.extraction.writers.page.graph_view import build_graph_view, shorten_caption
from relgraph.extraction.writers.page.text_view import build_text_view
from relgraph.schemas.errors import InputError
from relgraph.schemas.triples import AnnotatedBlock, Triple

MAX_TRIPLES, MAX_CHARACTERS, MAX_DOCUMENTS = 500, 200_000, 1_000
_HUES = (214, 150, 28, 280, 350, 186, 52, 316, 95, 248)


def render_page(stream: Iterable[AnnotatedBlock]) -> Iterator[str]:
    blocks = _read_within_limits(stream)
    documents = [build_text_view(each) for each in split_before(blocks, lambda block: block.start == 0)]
    with merge_triples(blocks) as graph:
        nodes, edges = list(graph.read_nodes()), list(graph.read_edges())
        evidence = [list(graph.read_evidence(edge)) for edge in edges]
    edge_indices = {(edge.head_id, edge.label, edge.tail_id): index for index, edge in enumerate(edges)}

    def get_edge_index(triple: Triple) -> int:
        head_id = compute_node_id(triple.head, triple.head_type)
        return edge_indices[head_id, triple.label, compute_node_id(triple.tail, triple.tail_type)]

    types = dict.fromkeys(mention.type for document in documents for mention in document.mentions)
    directory = Path(__file__).parent
    script = (directory / "page.js").read_text(encoding="utf-8")
    templates = Environment(loader=FileSystemLoader(directory), autoescape=True, undefined=StrictUndefined)
    yield templates.get_template("page.html.jinja").render(
        documents=documents,
        nodes=nodes,
        names={node.id: node.name for node in nodes},
        edges=edges,
        evidence=evidence,
        view=build_graph_view(nodes, edges) if edges else None,
        get_edge_index=get_edge_index,
        shorten_caption=shorten_caption,
        hues={type: _HUES[index % len(_HUES)] for index, type in enumerate(types)},
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _read_within_limits(stream: Iterable[AnnotatedBlock]) -> list[AnnotatedBlock]:
    """Raises at the first block past a limit, so the remaining documents are not extracted in vain."""
    blocks = []
    triple_count = character_count = document_count = 0
    for block in stream:
        triple_count += len(block.triples)
        character_count += len(block.text)
        document_count += block.start == 0
        for unit, count, limit in (
            ("triples", triple_count, MAX_TRIPLES),
            ("characters", character_count, MAX_CHARACTERS),
            ("documents", document_count, MAX_DOCUMENTS),
        ):
            if count > limit:
                raise InputError(
                    f"An HTML page holds at most {limit:,} {unit}, and document {block.document_id!r} exceeds that. "
                    "Give less text, or write .parquet, .csv, .tsv, .jsonl, .ttl, .nt, .graphml or .neo4j."
                )
        blocks.append(block)
    return blocks
