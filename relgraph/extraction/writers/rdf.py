"""The merged graph as Turtle or N-Triples. Each edge is a plain triple, and a reified statement with evidence."""

import json
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote

from rdflib import RDF, RDFS, XSD, BNode, Namespace, URIRef

from relgraph.extraction.writers.merging import MergedGraph, merge_triples
from relgraph.schemas.triples import AnnotatedBlock

ENTITY = Namespace("urn:relgraph:entity:")
TYPE = Namespace("urn:relgraph:type:")
RELATION = Namespace("urn:relgraph:relation:")
SCHEMA = Namespace("urn:relgraph:schema:")
_PREFIXES = {"rdf": str(RDF), "rdfs": str(RDFS), "xsd": str(XSD), "rg": SCHEMA, "entity": ENTITY}

_Value = URIRef | BNode | str | int | float
_Description = tuple[URIRef | BNode, list[tuple[URIRef, _Value]]]  # a subject, and its predicates and objects


def render_ntriples(blocks: Iterable[AnnotatedBlock]) -> Iterator[str]:
    with merge_triples(blocks) as graph:
        for subject, properties in _describe_graph(graph):
            start = subject.n3()
            yield "".join(f"{start} {name.n3()} {_format_term(value, {})} .\n" for name, value in properties)


def render_turtle(blocks: Iterable[AnnotatedBlock]) -> Iterator[str]:
    with merge_triples(blocks) as graph:
        yield "".join(f"@prefix {prefix}: <{namespace}> .\n" for prefix, namespace in _PREFIXES.items())
        for subject, properties in _describe_graph(graph):
            body = " ;\n    ".join(
                f"{_format_term(name, _PREFIXES)} {_format_term(value, _PREFIXES)}"
                for name, value in properties
            )
            yield f"\n{_format_term(subject, _PREFIXES)} {body} .\n"


def _describe_graph(graph: MergedGraph) -> Iterator[_Description]:
    types, labels = set(), set()
    for node in graph.read_nodes():
        properties: list[tuple[URIRef, _Value]] = [(RDF.type, SCHEMA.Entity)]
        if node.type is not None:
            types.add(node.type)
            properties.append((RDF.type, _make_iri(TYPE, node.type)))
        yield (
            ENTITY[node.id],
            [*properties, (RDFS.label, node.name), (SCHEMA.mention_count, node.mention_count)],
        )
    for edge_index, edge in enumerate(graph.read_edges()):
        labels.add(edge.label)
        head, relation, tail = ENTITY[edge.head_id], _make_iri(RELATION, edge.label), ENTITY[edge.tail_id]
        yield head, [(relation, tail)]
        # Blank nodes, so that loading two files does not give one statement two scores.
        statement = BNode(f"s{edge_index}")
        properties = [
            (RDF.type, RDF.Statement),
            (RDF.subject, head),
            (RDF.predicate, relation),
            (RDF.object, tail),
        ]
        yield (
            statement,
            [*properties, (SCHEMA.score, edge.score), (SCHEMA.evidence_count, edge.evidence_count)],
        )
        for index, evidence in enumerate(graph.read_evidence(edge)):
            properties = [(SCHEMA[name], value) for name, value in evidence._asdict().items()]
            yield BNode(f"s{edge_index}e{index}"), [(SCHEMA.evidence_for, statement), *properties]
    for namespace, rdf_type, names in ((TYPE, RDFS.Class, types), (RELATION, RDF.Property, labels)):
        for name in sorted(names):
            yield _make_iri(namespace, name), [(RDF.type, rdf_type), (RDFS.label, name)]


def _make_iri(namespace: Namespace, name: str) -> URIRef:
    return namespace[quote(name, safe="")]


def _format_term(value: _Value, prefixes: Mapping[str, str]) -> str:
    if isinstance(value, URIRef):
        # rdflib's NamespaceManager would cache every IRI that it shortens.
        for prefix, namespace in prefixes.items():
            if str.startswith(value, namespace):
                return f"{prefix}:{value[len(namespace) :]}"
    if isinstance(value, URIRef | BNode):
        return value.n3()
    if isinstance(value, str):
        # JSON's escapes are valid in both syntaxes. `Literal.n3` writes triple quotes, which N-Triples lacks.
        return json.dumps(value, ensure_ascii=False)
    datatype = XSD.double if isinstance(value, float) else XSD.integer
    return f'"{value}"^^{_format_term(datatype, prefixes)}'
