"""The merged graph as the CSV files of `neo4j-admin database import full`."""

from collections.abc import Iterator

from relgraph.extraction.writers.escaping import escape_formula
from relgraph.extraction.writers.merging import MergedGraph
from relgraph.extraction.writers.tables import format_csv_rows
from relgraph.schemas.utils.progress import console

READ_BUFFER_SIZE = 4 * 2**20  # the importer's default, which limits the length of a field


def render_nodes(graph: MergedGraph) -> Iterator[str]:
    yield "id:ID,name,type,mention_count:long,:LABEL\n"
    formula_count = 0
    for node in graph.read_nodes():
        name, node_type = escape_formula(node.name), node.type and escape_formula(node.type)
        formula_count += (name, node_type) != (node.name, node.type)
        # Semicolons separate labels. The property `type` has the exact text.
        labels = f"Entity;{node.type.replace(';', '_')}" if node.type else "Entity"
        yield format_csv_rows([(*node._replace(name=name, type=node_type), labels)])
    _report_escapes("nodes.csv", formula_count)


def render_relationships(graph: MergedGraph) -> Iterator[str]:
    """The evidence is one JSON string, because Neo4j's arrays cannot escape their delimiter."""
    yield ":START_ID,:TYPE,:END_ID,score:double,evidence_count:long,evidence\n"
    formula_count = max_field_size = 0
    for edge in graph.read_edges():
        label = escape_formula(edge.label)
        formula_count += label != edge.label
        yield format_csv_rows([edge._replace(label=label)]).removesuffix("\n") + ',"'
        field_size = 0
        for part in graph.render_evidence_json(edge):
            escaped_part = part.replace('"', '""')
            field_size += len(escaped_part.encode("utf-16-le")) // 2  # Java's characters
            yield escaped_part
        yield '"\n'
        max_field_size = max(max_field_size, field_size)
    _report_escapes("relationships.csv", formula_count)
    if max_field_size >= READ_BUFFER_SIZE:
        console.print(
            f"warning: the evidence of one edge has {max_field_size:,} characters. "
            f"Run neo4j-admin with --read-buffer-size={max_field_size // 2**20 + 1}m."
        )


def _report_escapes(file_name: str, row_count: int) -> None:
    if row_count:
        console.print(
            f"{row_count:,} rows of {file_name} have a leading apostrophe, so that no spreadsheet evaluates them. "
            "Neo4j imports it; docs/extraction.md has the query that removes it."
        )
