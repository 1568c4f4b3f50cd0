"""The merged graph as GraphML."""

from collections.abc import Iterable, Iterator
from xml.sax.saxutils import escape

from relgraph.extraction.writers.merging import merge_triples
from relgraph.schemas.triples import AnnotatedBlock

_HEADER = """\
<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
  <key id="name" for="node" attr.name="label" attr.type="string"/>
  <key id="type" for="node" attr.name="type" attr.type="string"/>
  <key id="mention_count" for="node" attr.name="mention_count" attr.type="long"/>
  <key id="label" for="edge" attr.name="label" attr.type="string"/>
  <key id="score" for="edge" attr.name="score" attr.type="double"/>
  <key id="evidence_count" for="edge" attr.name="evidence_count" attr.type="long"/>
  <key id="evidence" for="edge" attr.name="evidence" attr.type="string"/>
  <graph edgedefault="directed">
"""


def render_graphml(blocks: Iterable[AnnotatedBlock]) -> Iterator[str]:
    with merge_triples(blocks) as graph:
        yield _HEADER
        for node in graph.read_nodes():
            data = _format_data(name=node.name, type=node.type, mention_count=node.mention_count)
            yield f'    <node id="{node.id}">{data}</node>\n'
        for edge in graph.read_edges():
            data = _format_data(label=edge.label, score=edge.score, evidence_count=edge.evidence_count)
            yield f'    <edge source="{edge.head_id}" target="{edge.tail_id}">{data}<data key="evidence">'
            yield from map(escape, graph.render_evidence_json(edge))
            yield "</data></edge>\n"
        yield "  </graph>\n</graphml>\n"


def _format_data(**values: object) -> str:
    entities = {"\r": "&#13;"}  # an XML parser reads a literal carriage return as a line feed
    return "".join(
        f'<data key="{key}">{escape(str(value), entities)}</data>'
        for key, value in values.items()
        if value is not None
    )
