"""Merging mentions into nodes and repeated triples into edges, on disk."""

import hashlib
import json
import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from relgraph.schemas.errors import RelgraphError
from relgraph.schemas.triples import AnnotatedBlock

_WIDTH_VARIANTS = re.compile("[\uff00-\uffef]+")

_CREATE_TABLES = """
    PRAGMA temp_store = FILE;
    PRAGMA journal_mode = OFF;
    CREATE TABLE mentions (node_id, name, type);
    CREATE TABLE evidence (
        head_id, label, tail_id, document_id, head_start, head_end, tail_start, tail_end, score, sentence
    );
"""
_CREATE_INDEX = "CREATE INDEX edge_index ON evidence (head_id, label, tail_id, score DESC)"
_SELECT_NODES = """
    SELECT node_id, name, type, mention_count FROM (
        SELECT node_id, name, type,
            sum(count(*)) OVER (PARTITION BY node_id) AS mention_count,
            row_number() OVER (PARTITION BY node_id ORDER BY count(*) DESC, name) AS frequency_rank
        FROM mentions GROUP BY node_id, name
    ) WHERE frequency_rank = 1 ORDER BY node_id
"""
_SELECT_EDGES = """
    SELECT head_id, label, tail_id, max(score), count(*) FROM evidence
    GROUP BY head_id, label, tail_id ORDER BY head_id, label, tail_id
"""
_SELECT_EVIDENCE = """
    SELECT document_id, head_start, head_end, tail_start, tail_end, score, sentence FROM evidence
    WHERE head_id = ? AND label = ? AND tail_id = ? ORDER BY score DESC, rowid
"""


class Node(NamedTuple):
    id: str
    name: str  # the most frequent spelling; of equally frequent ones, the first in code point order
    type: str | None
    mention_count: int


class Edge(NamedTuple):
    head_id: str
    label: str
    tail_id: str
    score: float  # the highest
    evidence_count: int


class Evidence(NamedTuple):
    document_id: str
    head_start: int
    head_end: int
    tail_start: int
    tail_end: int
    score: float
    sentence: str


class MergedGraph:
    """Every method streams, since even one edge's evidence may not fit in memory."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def read_nodes(self) -> Iterator[Node]:
        return map(Node._make, self._database.execute(_SELECT_NODES))

    def read_edges(self) -> Iterator[Edge]:
        return map(Edge._make, self._database.execute(_SELECT_EDGES))

    def read_evidence(self, edge: Edge) -> Iterator[Evidence]:
        """By descending score."""
        key = (edge.head_id, edge.label, edge.tail_id)
        return map(Evidence._make, self._database.execute(_SELECT_EVIDENCE, key))

    def render_evidence_json(self, edge: Edge) -> Iterator[str]:
        """The parts of a JSON array, for formats whose attributes cannot nest."""
        yield "["
        for index, evidence in enumerate(self.read_evidence(edge)):
            yield (", " if index else "") + json.dumps(evidence._asdict(), ensure_ascii=False)
        yield "]"


@contextmanager
def merge_triples(blocks: Iterable[AnnotatedBlock]) -> Iterator[MergedGraph]:
    """Consumes `blocks` on entry. A mention that is in no triple is not counted."""
    # The empty name is a temporary file, which SQLite unlinks on opening, so a killed process leaves nothing.
    with closing(sqlite3.connect("")) as database:
        try:
            database.executescript(_CREATE_TABLES)
            for block in blocks:
                _insert_block(database, block)
            database.execute(_CREATE_INDEX)
            yield MergedGraph(database)
        except sqlite3.OperationalError as error:
            raise RelgraphError(
                f"Cannot merge the triples in a temporary database: {error}. "
                "Set TMPDIR to a directory with enough free space."
            ) from error


def compute_node_id(name: str, type: str | None) -> str:
    """Users store these ids, so the key must not change between releases."""
    # Of the compatibility forms only width is folded: NFKC would also merge "10²" with "102".
    name = _WIDTH_VARIANTS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), name)
    name = unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())
    return hashlib.sha256(json.dumps([type, " ".join(name.split())]).encode()).hexdigest()[:24]


def _insert_block(database: sqlite3.Connection, block: AnnotatedBlock) -> None:
    mentions = {}  # by offset, so that a mention in several triples counts once
    rows = []
    for triple in block.triples:
        head_id = compute_node_id(triple.head, triple.head_type)
        tail_id = compute_node_id(triple.tail, triple.tail_type)
        mentions[triple.head_start, triple.head_end, head_id] = (head_id, triple.head, triple.head_type)
        mentions[triple.tail_start, triple.tail_end, tail_id] = (tail_id, triple.tail, triple.tail_type)
        rows.append((head_id, triple.label, tail_id, *(getattr(triple, name) for name in Evidence._fields)))
    database.executemany("INSERT INTO mentions VALUES (?, ?, ?)", mentions.values())
    database.executemany("INSERT INTO evidence VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
