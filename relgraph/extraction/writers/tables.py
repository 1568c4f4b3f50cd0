"""The table formats: one row for each `Triple`."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from more_itertools import chunked

from relgraph.extraction.writers.escaping import escape_formula
from relgraph.schemas.triples import AnnotatedBlock, Triple

_ARROW_TYPES = {str: pa.string(), str | None: pa.string(), int: pa.int64(), float: pa.float64()}
TRIPLE_SCHEMA = pa.schema([(name, _ARROW_TYPES[hint]) for name, hint in Triple.__annotations__.items()])
ROW_GROUP_SIZE = 10_000


def write_parquet(blocks: Iterable[AnnotatedBlock], file: BinaryIO) -> None:
    with pq.ParquetWriter(file, TRIPLE_SCHEMA, compression="zstd") as writer:
        for rows in chunked((triple for block in blocks for triple in block.triples), ROW_GROUP_SIZE):
            writer.write_batch(pa.record_batch(list(zip(*rows, strict=True)), schema=TRIPLE_SCHEMA))


def render_jsonl(blocks: Iterable[AnnotatedBlock]) -> Iterator[str]:
    for block in blocks:
        lines = "".join(f"{json.dumps(triple._asdict(), ensure_ascii=False)}\n" for triple in block.triples)
        # `str.splitlines` also splits at these, and `json` leaves them unescaped.
        yield lines.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")


def render_csv(blocks: Iterable[AnnotatedBlock], delimiter: str = ",") -> Iterator[str]:
    yield f"{delimiter.join(Triple._fields)}\n"
    for block in blocks:
        rows = (
            [escape_formula(value) if isinstance(value, str) else value for value in triple]
            for triple in block.triples
        )
        yield format_csv_rows(rows, delimiter)


def render_tsv(blocks: Iterable[AnnotatedBlock]) -> Iterator[str]:
    return render_csv(blocks, "\t")


def format_csv_rows(rows: Iterable[Sequence[object]], delimiter: str = ",") -> str:
    """Quotes every string, because a spreadsheet may also split at semicolons and tabs."""
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(rows)
    return buffer.getvalue()
