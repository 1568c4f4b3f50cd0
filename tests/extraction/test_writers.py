import csv
import io
import json
import os
import sys
from collections import Counter, defaultdict
from contextlib import redirect_stdout
from pathlib import Path

import duckdb
import networkx
import pandas as pd
import pyoxigraph
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relgraph.extraction.writers import neo4j, tables
from relgraph.extraction.writers.merging import compute_node_id, merge_triples
from relgraph.extraction.writers.registry import FORMATS, check_output, write_triples
from relgraph.schemas.errors import InputError, RelgraphError
from relgraph.schemas.triples import AnnotatedBlock, Triple
from support.triples import build_awkward_blocks, build_block

EVIDENCE_FIELDS = ("document_id", "head_start", "head_end", "tail_start", "tail_end", "score", "sentence")
BLOCKS = [
    *build_awkward_blocks(),
    build_block("ACME in Paris", [("ACME", "Org"), ("Paris", None)], [(0, "in", 1, 0.5)], "a"),
    build_block(
        "Acme in Paris", [("Acme", "Org"), ("Paris", None)], [(0, "in", 1, 0.75), (0, "of", 1, 1.0)], "b"
    ),
    build_block("Acme is acme", [("Acme", "Org"), ("acme", "Org")], [(0, "is", 1, 1e-7)], "b", start=2**32),
    build_block("No triple in Rome", [("Rome", "Loc")], [], "c"),
]
TRIPLES = [triple for block in BLOCKS for triple in block.triples]


@pytest.fixture(autouse=True)
def output_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("RELGRAPH_HOME", str(tmp_path / "home"))
    (tmp_path / "output").mkdir()
    monkeypatch.chdir(tmp_path / "output")


def read_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def fail_on_iteration():
    pytest.fail("the blocks were read")
    yield


def read_table(path):
    """Columns and rows, with the documented inverse of the formula escape."""
    format = path.rpartition(".")[2]
    if format == "parquet":
        frame = pd.read_parquet(path)
    elif format == "jsonl":
        frame = duckdb.read_json(path).df()
    else:
        frame = pd.read_csv(path, sep="," if format == "csv" else "\t")
        frame = frame.replace("^'", "", regex=True)
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return tuple(frame.columns), list(rows)


def read_graphml(path):
    graph = networkx.read_graphml(path, force_multigraph=True)
    assert graph.is_directed()
    nodes = {id: (data["label"], data.get("type"), data["mention_count"]) for id, data in graph.nodes.items()}
    edges = [
        (head, data["label"], tail, data["score"], data["evidence_count"], json.loads(data["evidence"]))
        for head, tail, data in graph.edges(data=True)
    ]
    return nodes, edges


def read_csv_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, strict=True))


def read_neo4j(path):
    nodes = {
        row["id:ID"]: (
            row["name"].removeprefix("'"),
            row["type"].removeprefix("'") or None,
            int(row["mention_count:long"]),
        )
        for row in read_csv_rows(f"{path}/nodes.csv")
    }
    edges = [
        (
            *(row[name].removeprefix("'") for name in (":START_ID", ":TYPE", ":END_ID")),
            float(row["score:double"]),
            int(row["evidence_count:long"]),
            json.loads(row["evidence"]),
        )
        for row in read_csv_rows(f"{path}/relationships.csv")
    ]
    return nodes, edges


def read_rdf(path):
    store = pyoxigraph.Store()
    store.load(path=path)
    prefixes = {
        "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
        "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
        "rg": "urn:relgraph:schema:",
    }

    def convert_term(term):
        if isinstance(term, pyoxigraph.Literal):
            datatype = term.datatype.value.rpartition("#")[2]
            return {"string": str, "integer": int, "double": float}[datatype](term.value)
        return None if term is None else term.value.removeprefix("urn:relgraph:entity:")

    def select_rows(query):
        return [tuple(map(convert_term, row)) for row in store.query(query, prefixes=prefixes)]

    nodes = select_rows("""SELECT ?node ?name ?type ?count {
        ?node a rg:Entity; rdfs:label ?name; rg:mention_count ?count OPTIONAL { ?node a [rdfs:label ?type] } }""")
    evidence = defaultdict(list)
    for (
        statement,
        *values,
    ) in select_rows(f"""SELECT ?statement {" ".join(f"?{name}" for name in EVIDENCE_FIELDS)} {{
        [] rg:evidence_for ?statement; {"; ".join(f"rg:{name} ?{name}" for name in EVIDENCE_FIELDS)}
    }} ORDER BY DESC(?score)"""):
        evidence[statement].append(dict(zip(EVIDENCE_FIELDS, values, strict=True)))
    edges = select_rows("""SELECT ?head ?label ?tail ?score ?count ?statement {
        ?statement a rdf:Statement; rdf:subject ?head; rdf:predicate ?relation; rdf:object ?tail;
            rg:score ?score; rg:evidence_count ?count.
        ?head ?relation ?tail. ?relation rdfs:label ?label }""")
    return {row[0]: row[1:] for row in nodes}, [(*row[:-1], evidence[row[-1]]) for row in edges]


GRAPH_READERS = {"graphml": read_graphml, "neo4j": read_neo4j, "ttl": read_rdf, "nt": read_rdf}


def merge_in_memory(blocks, get_key):
    """The reference. `get_key` maps a name and a type to a value that identifies the node."""
    mentions, evidence = defaultdict(set), defaultdict(list)
    for block_index, block in enumerate(blocks):
        for triple in block.triples:
            head, tail = get_key(triple.head, triple.head_type), get_key(triple.tail, triple.tail_type)
            mentions[head].add((triple.head, triple.head_type, block_index, triple.head_start))
            mentions[tail].add((triple.tail, triple.tail_type, block_index, triple.tail_start))
            evidence[head, triple.label, tail].append(
                {name: getattr(triple, name) for name in EVIDENCE_FIELDS}
            )
    nodes = {}
    for key, group in mentions.items():
        counts = Counter(mention[:2] for mention in group)
        nodes[key] = (*max(sorted(counts), key=counts.get), len(group))
    edges = {
        tuple(nodes[each] if index != 1 else each for index, each in enumerate(key)): (
            max(item["score"] for item in items),
            len(items),
            sorted(items, key=lambda item: -item["score"]),
        )
        for key, items in evidence.items()
    }
    return Counter(nodes.values()), edges


def remove_node_ids(nodes, edges):
    result = {(nodes[head], label, nodes[tail]): tuple(values) for head, label, tail, *values in edges}
    assert len(result) == len(edges)
    return Counter(nodes.values()), result


@pytest.mark.parametrize("format", ["parquet", "csv", "tsv", "jsonl"])
def test_table_round_trip(format, monkeypatch):
    monkeypatch.setattr(tables, "ROW_GROUP_SIZE", 5)
    assert write_triples(iter(BLOCKS), f"out.{format}") == len(TRIPLES)
    assert read_table(f"out.{format}") == (Triple._fields, TRIPLES)


@pytest.mark.parametrize("format", GRAPH_READERS)
def test_graph_round_trip(format):
    assert write_triples(iter(BLOCKS), f"out.{format}") == len(TRIPLES)
    expected = merge_in_memory(BLOCKS, lambda name, type: (name.lower(), type))
    assert remove_node_ids(*GRAPH_READERS[format](f"out.{format}")) == expected


# Each group is the spellings of one name.
SPELLINGS = [
    ["New York", "new  york", "NEW\nYORK", " New\u00a0York"],
    ["NewYork"],
    ["Café", "Cafe\u0301", "CAFÉ"],
    ["Cafe"],
    ["Straße", "STRASSE"],
    ["ＩＢＭ", "IBM"],
    ["10²"],
    ["102"],
]
GROUP_INDICES = {name: index for index, group in enumerate(SPELLINGS) for name in group}


@st.composite
def generate_block(draw):
    entity = st.tuples(st.sampled_from(list(GROUP_INDICES)), st.sampled_from(["Org", None]))
    entities = draw(st.lists(entity, min_size=2, max_size=4))
    mentions = [
        (name, type, 20 * index, 20 * index + len(name)) for index, (name, type) in enumerate(entities)
    ]
    mention, score = st.sampled_from(mentions), st.sampled_from([0.25, 0.5, 1.0])
    rows = draw(st.lists(st.tuples(mention, st.sampled_from("ab"), mention, score), max_size=6))
    document_id = draw(st.sampled_from(["1", "01"]))
    triples = [Triple(document_id, *head, label, *tail, score, "text") for head, label, tail, score in rows]
    return AnnotatedBlock(document_id, 0, "", [], triples)


@given(st.lists(generate_block(), min_size=5, max_size=12))
def test_merging_equals_reference(blocks):
    with merge_triples(iter(blocks)) as graph:
        nodes = {node.id: node[1:] for node in graph.read_nodes()}
        edges = [
            (*edge, [item._asdict() for item in graph.read_evidence(edge)]) for edge in graph.read_edges()
        ]
    assert remove_node_ids(nodes, edges) == merge_in_memory(
        blocks, lambda name, type: (GROUP_INDICES[name], type)
    )


def test_node_id_is_stable():
    # printf '["Loc", "new york"]' | sha256sum
    assert compute_node_id("New  York", "Loc") == "0681cf4988e1d9f467a025a4"


def test_zero_triples_give_valid_files():
    for format in FORMATS:
        assert write_triples(BLOCKS[-1:], f"empty.{format}") == 0
    for format in ("parquet", "csv", "tsv"):
        assert read_table(f"empty.{format}") == (Triple._fields, [])
    for format, read_graph in GRAPH_READERS.items():
        assert read_graph(f"empty.{format}") == ({}, [])
    assert Path("empty.jsonl").read_text() == ""
    assert "0 triples in 1 document" in Path("empty.html").read_text(encoding="utf-8")
    expected_types = ["VARCHAR"] * 3 + ["BIGINT"] * 2
    assert duckdb.read_parquet("empty.parquet").types == [*expected_types * 2, "DOUBLE", "VARCHAR"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t=1", "\r\n=1", "＝1", "'quoted"])
def test_csv_formula_is_escaped_in_every_text_column(text):
    write_triples(build_awkward_blocks([text]), "out.csv")
    [row] = read_csv_rows("out.csv")
    assert [row[name] for name in ("document_id", "head", "head_type", "label")] == [f"'{text}"] * 4
    assert (row["sentence"], row["tail"]) == (f"'{text} is in Paris", "Paris")


@pytest.mark.parametrize("format", [*GRAPH_READERS, "parquet", "csv", "jsonl"])
def test_invalid_characters_are_escaped_with_warning(format, capsys):
    write_triples(build_awkward_blocks(["a\0\x0c\uffff\udc80z"]), f"out.{format}")
    if format in GRAPH_READERS:
        [name] = {node[0] for node in GRAPH_READERS[format](f"out.{format}")[0].values()} - {"Paris"}
    else:
        name = read_table(f"out.{format}")[1][0][1]
    middle = {"graphml": r"\u0000\u000c\uffff", "csv": "\\u0000\x0c\uffff", "neo4j": "\\u0000\x0c\uffff"}
    assert name == "a" + middle.get(format, "\0\x0c\uffff") + r"\udc80z"
    assert r"written as \uXXXX" in capsys.readouterr().err


def test_neo4j_labels_and_warnings(capsys, monkeypatch):
    write_triples(build_awkward_blocks(["a;b"]), "graph", format="neo4j")
    assert {row[":LABEL"] for row in read_csv_rows("graph/nodes.csv")} == {"Entity", "Entity;a_b"}
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(neo4j, "READ_BUFFER_SIZE", 100)
    write_triples(build_awkward_blocks(["=1"]), "graph", format="neo4j")
    warnings = capsys.readouterr().err
    assert warnings.count("have a leading apostrophe") == 2
    for name in ("nodes", "relationships"):
        cells = {cell for row in read_csv_rows(f"graph/{name}.csv") for cell in row.values()}
        assert "'=1" in cells and "=1" not in cells
    assert "--read-buffer-size=1m" in warnings


@pytest.mark.parametrize("format", FORMATS)
def test_failure_midway_changes_no_file(format):
    def generate_blocks():
        yield BLOCKS[1]
        raise KeyboardInterrupt

    write_triples(BLOCKS[:1], f"old.{format}")
    expected = read_files()
    for name in ("old", "new"):
        with pytest.raises(KeyboardInterrupt):
            write_triples(generate_blocks(), f"{name}.{format}")
    assert read_files() == expected


@pytest.mark.parametrize("path", ["out.PARQUET", "out.Csv", "out.neo4j/relationships.csv"])
def test_edited_file_is_refused_before_blocks_are_read(path):
    out = Path(path).parts[0]
    write_triples(BLOCKS[:1], out)
    write_triples(BLOCKS[:2], out)
    expected = read_files()
    Path(path).write_text("edited")
    with pytest.raises(InputError, match="--overwrite"):
        write_triples(fail_on_iteration(), out)
    write_triples(BLOCKS[:2], out, overwrite=True)
    assert read_files() == expected


def test_neo4j_file_created_during_extraction_stops_both_files():
    def generate_blocks():
        Path("out.neo4j").mkdir()
        Path("out.neo4j/nodes.csv").write_text("user data")
        yield from BLOCKS

    with pytest.raises(InputError, match=r"nodes\.csv exists"):
        write_triples(generate_blocks(), "out.neo4j")
    assert read_files() == {Path("out.neo4j"): False, Path("out.neo4j/nodes.csv"): b"user data"}


@pytest.mark.parametrize(
    ("out", "format", "message"),
    [
        ("out.xlsx", None, r"out.xlsx has no known suffix.*\.parquet"),
        ("out.csv", "json", "Did you mean 'jsonl'"),
        ("-", "parquet", "standard output"),
        ("-", "neo4j", "standard output"),
        ("", "neo4j", "expected a local path"),
        ("file:///out.csv", None, "expected a local path"),
        (".", "csv", "is a directory"),
        ("file/new/out.csv", None, "file is not a writable directory"),
        ("file", "neo4j", "file is not a writable directory"),
    ],
)
def test_invalid_output_is_refused(out, format, message):
    Path("file").touch()
    with pytest.raises(InputError, match=message):
        check_output(out, format=format)


def test_check_finds_missing_library_and_creates_nothing(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdflib", None)
    with pytest.raises(RelgraphError, match=r"needs rdflib.*\[training\]"):
        check_output("out.ttl")
    check_output("new/out.neo4j")
    assert read_files() == {}


@pytest.mark.parametrize("format", [None, "CSV", "ttl", "graphml"])
def test_standard_output_is_utf8_and_equals_file(format):
    write_triples(BLOCKS, "file", format=format or "jsonl")
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding="ascii")) as stream:
        write_triples(BLOCKS, Path("-"), format=format)
    with redirect_stdout(io.StringIO()) as text_stream:
        write_triples(BLOCKS, "-", format=format)
    assert stream.buffer.getvalue() == text_stream.getvalue().encode() == Path("file").read_bytes()


def test_standard_output_gets_one_line_per_triple_before_next_block():
    def generate_blocks():
        for index, block in enumerate(build_awkward_blocks()):
            assert len(Path("log").read_text(encoding="utf-8").splitlines()) == index
            yield block

    with Path("log").open("w") as stream, redirect_stdout(stream):
        write_triples(generate_blocks(), "-")


def test_parquet_is_written_to_pipe():
    reader, writer = os.pipe()
    write_triples(BLOCKS[:1], f"/dev/fd/{writer}", format="parquet")
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        assert pd.read_parquet(io.BytesIO(pipe.read()))["head"].tolist() == [TRIPLES[0].head]
