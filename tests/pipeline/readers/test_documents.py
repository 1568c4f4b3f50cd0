import gzip
import io
import json
import os
import sys
import threading
import tracemalloc

import datasets
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from relgraph.pipeline.readers.documents import iterate_documents
from relgraph.pipeline.readers.text_chunks import CHUNK_LENGTH
from relgraph.schemas.errors import InputError
from support.readers import write_file

TEXT = 'text,id\r\n"Zoë" met 张三 🙂.\rThen\n\n'
CELLS = ['Ada said, "hi".\nBo left.', " 张三\tleft; 🙂 "]
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
WRITERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, index=False),
    "indexed.csv": lambda frame, path: frame.to_csv(path),
    "semicolons.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", encoding="utf-8-sig"),
    "t.tsv.gz": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "t.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "t.json": lambda frame, path: frame.to_json(path, orient="records"),
    "t.parquet": lambda frame, path: frame.to_parquet(path),
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def read_documents(source, **options):
    """Each document's id and text, and the reported messages."""
    messages = []
    documents = iterate_documents(source, report=messages.append, **options)
    return [(document.id, "".join(document.chunks)) for document in documents], messages


def set_stdin(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.txt", TEXT.encode(), {}),
        ("notes", TEXT.encode("utf-8-sig"), {}),
        ("a.txt.gz", gzip.compress(TEXT.encode(), mtime=0), {}),
        ("a.log", f"\ufeff{TEXT}".encode("utf-16-le"), {"encoding": "utf-16-le"}),
        ("a.csv", TEXT.encode(), {"format": "text"}),
    ],
    ids=["plain", "bom", "gzip", "utf-16", "forced"],
)
def test_text_is_unchanged(tmp_path, name, content, options):
    assert read_documents(write_file(tmp_path / name, content), **options) == ([(name, TEXT)], [])


@pytest.mark.parametrize("name", WRITERS)
def test_table_with_only_a_text_column(tmp_path, name):
    WRITERS[name](pd.DataFrame({"Text": [CELLS[0], None, CELLS[1]]}), tmp_path / name)
    assert read_documents(tmp_path / name) == (
        [(f"{name}:1", CELLS[0]), (f"{name}:3", CELLS[1])],
        [f"{name}: skipped 1 row with no text: {name}:2"],
    )


@pytest.mark.parametrize("name", WRITERS)
def test_named_columns(tmp_path, name):
    frame = pd.DataFrame({"key": [7, None], "body": CELLS, "text": "x", "label": "a", "relation": "b"})
    WRITERS[name](frame, tmp_path / name)
    documents, _ = read_documents(tmp_path / name, columns={"text": "body", "id": "key"})
    first_id = "7.0" if "sv" in name else "7"  # a CSV cell is a string
    assert documents == [(first_id, CELLS[0]), (f"{name}:2", CELLS[1])]


@pytest.mark.parametrize("name", WRITERS)
def test_missing_text_column_lists_the_columns(tmp_path, name):
    WRITERS[name](pd.DataFrame({"body": ["a, b, c, d", "e"], "kind": "text"}), tmp_path / name)
    with pytest.raises(InputError, match=r"'body', 'kind'.*--column text=NAME"):
        iterate_documents(tmp_path / name, report=print)


def test_title_is_reported_and_repeated_header_is_not_a_document(tmp_path):
    path = write_file(tmp_path / "t.csv", "Export, March\nid,text\na,Ada left.\nid,text\nb,Bo left.\n")
    assert read_documents(path) == (
        [("a", "Ada left."), ("b", "Bo left.")],
        ["t.csv: skipped the title above the header on line 2: 'Export, March'"],
    )


@pytest.mark.parametrize(
    ("name", "content"), [("t.csv", "text\nAda, Bo\nCy\n"), ("t.json", '[\n "Ada, Bo",\n "Cy"\n]')]
)
def test_list_of_texts_in_a_file(tmp_path, name, content):
    documents, _ = read_documents(write_file(tmp_path / name, content))
    assert documents == [(f"{name}:1", "Ada, Bo"), (f"{name}:2", "Cy")]


def test_workbook_with_several_sheets(tmp_path):
    workbook = openpyxl.Workbook()
    for name, header in {"May": "text", "June": "text", "Old": "text", "Notes": "remark"}.items():
        sheet = workbook.create_sheet(name)
        sheet.append([header])
        sheet.append([f"From {name}"])
    workbook["Old"].sheet_state = "hidden"
    workbook.save(tmp_path / "t.xlsx")
    documents, [message] = read_documents(tmp_path / "t.xlsx")
    assert documents == [("t.xlsx:May:1", "From May"), ("t.xlsx:June:1", "From June")]
    assert "['Old', 'Notes']" in message


def test_directory(tmp_path):
    contents = {
        "b/t.csv": "id,text\n1,Bo\n",
        "a/t.csv": "id,text\n1,Ada\n,Al\n",
        "z.TXT": "Zed",
        "a/51060": "News",
        "sizes.csv": "file,size\nz,3\n",
        "page.html": "<p>Hi</p>",
        "scan.pdf": "%PDF-1.4\n",
        ".git/HEAD": "ref",
        **{f"{index}.png": PNG for index in range(3)},
    }
    for name, content in contents.items():
        write_file(tmp_path / name, content)
    documents, messages = read_documents(tmp_path)
    assert documents == [
        ("a/51060", "News"),
        ("a/t.csv#1", "Ada"),
        ("a/t.csv:2", "Al"),
        ("b/t.csv#1", "Bo"),
        ("z.TXT", "Zed"),
    ]
    assert messages == [
        "Skipped 1 file with a hidden name: .git/HEAD",
        "Skipped 4 files whose content is not text or a table: 0.png, 1.png, 2.png, ...",
        "Skipped 1 file with an unknown suffix (--format text reads them): page.html",
        "Skipped 1 file with no text column (name it with --column text=NAME): sizes.csv",
    ]
    forced_ids = list(dict(read_documents(tmp_path, format="text")[0]))
    assert forced_ids == ["a/51060", "a/t.csv", "b/t.csv", "page.html", "sizes.csv", "z.TXT"]


def test_directory_with_links(tmp_path):
    write_file(tmp_path / "a.txt", "Ada")
    for name, target in {"b.txt": "a.txt", "broken.txt": "absent", "cycle": "."}.items():
        (tmp_path / name).symlink_to(target)
    documents, [message] = read_documents(tmp_path)
    assert documents == [("a.txt", "Ada"), ("b.txt", "Ada")]
    assert message.endswith(": broken.txt, cycle")
    assert read_documents(tmp_path.as_uri()) == (documents, [message])


def test_standard_input(monkeypatch):
    set_stdin(monkeypatch, TEXT)
    assert read_documents("-") == ([("stdin", TEXT)], [])
    set_stdin(monkeypatch, "body\nAda\nBo\n")
    assert read_documents("-", format="csv", columns=["text=body"])[0] == [
        ("stdin:1", "Ada"),
        ("stdin:2", "Bo"),
    ]


@pytest.mark.parametrize(("name", "expected"), [("p", ("p", "text\nAda\n")), ("p.csv", ("p:1", "Ada"))])
def test_named_pipe(tmp_path, name, expected):
    os.mkfifo(tmp_path / name)
    threading.Thread(target=(tmp_path / name).write_text, args=["text\nAda\n"], daemon=True).start()
    assert read_documents(tmp_path / name)[0] == [expected]


@pytest.mark.parametrize(
    "build_source",
    [
        list,
        iter,
        pd.Series,
        pl.Series,
        pa.array,
        lambda texts: [{"text": text} if text else {} for text in texts],
        lambda texts: pd.DataFrame({"text": texts}),
        lambda texts: pa.table({"sentence": texts}),
        lambda texts: datasets.Dataset.from_dict({"text": texts}),
    ],
)
def test_python_sources(build_source):
    assert read_documents(build_source([CELLS[0], None, CELLS[1]])) == (
        [("row-1", CELLS[0]), ("row-3", CELLS[1])],
        ["<records>: skipped 1 row with no text: row-2"],
    )


def test_row_of_a_data_frame_is_one_document():
    assert read_documents(pd.DataFrame({"id": ["a"], "text": ["Ada"]}).iloc[0])[0] == [("a", "Ada")]


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("a.txt", b"a\rb\n\xe9", 3),
        # The first chunk ends between CR and LF.
        ("a.txt", b"a" * (CHUNK_LENGTH - 1) + b"\r\nb\r\n\xe9", 3),
        ("a.txt", "Ada".encode("utf-16-le"), 1),
        ("t.csv", b"text\n" + b"a\n" * 50 + b"\xe9\n", 52),
        ("t.jsonl", b'{"text": "a"}\n{"text": "\xe9"}\n', 2),
    ],
    ids=["text", "chunk-border", "utf-16", "csv", "jsonl"],
)
def test_undecodable_bytes(tmp_path, name, content, line):
    with pytest.raises(InputError, match=rf"{name}:{line}: .*--encoding"):
        read_documents(write_file(tmp_path / name, content))


@pytest.mark.parametrize(
    ("name", "content", "options", "expected"),
    [
        ("a.txt", None, {}, "does not exist"),
        ("a.txt", "Ada", {"format": "cvs"}, "Did you mean 'csv'"),
        ("a.txt", "Ada", {"encoding": "utf-9"}, "Unknown encoding"),
        ("a.txt", "Ada", {"columns": ["text=body"]}, "--format csv"),
        ("a.pdf", "%PDF-1.4\n", {}, "is not plain text"),
        ("t.csv", "text\nAda\n", {"columns": ["body"]}, "expected text=NAME"),
        ("t.csv", "text\nAda\n", {"columns": ["head=text"]}, "Unknown column role"),
        ("t.csv", "text\nAda\n", {"columns": ["id=key"]}, "no column is the id"),
        ("t.csv", "text,sentence\nAda,Bo\n", {}, "more than one column"),
        ("t.csv", "id,text\n1,Ada, Bo\n", {}, "t.csv:2: expected 2 columns, found 3"),
        ("t.csv", "id,text\n", {}, "holds no document"),
        ("t.jsonl", [{"text": ["Ada"]}], {}, "t.jsonl:1: the text must be a string"),
        ("t.jsonl", [{"text": "\ud83d"}], {}, "unpaired surrogate"),
        ("t.parquet", "text", {}, "not readable as Parquet"),
        ("images/a.png", PNG, {}, "images holds no document.\n.*a.png"),
    ],
)
def test_errors_are_raised_by_the_call(tmp_path, name, content, options, expected):
    if content is not None:
        write_file(tmp_path / name, content)
    with pytest.raises(InputError, match=expected):
        iterate_documents(tmp_path / name.partition("/")[0], report=print, **options)


@pytest.mark.parametrize("name", ["a.txt", "t.csv", "t.jsonl", "t.json"])
def test_memory_is_bounded(tmp_path, name):
    text, row_count = "word " * 2000, 1200
    record = json.dumps({"text": text})
    content = {"t.jsonl": f"{record}\n" * row_count, "t.json": "[" + ",\n".join([record] * row_count) + "]"}
    path = write_file(tmp_path / name, content.get(name, "text\n" + f"{text}\n" * row_count))
    tracemalloc.start()
    try:
        length = sum(len(chunk) for each in iterate_documents(path, report=print) for chunk in each.chunks)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert length >= len(text) * row_count > 4 * peak_bytes


def test_parquet_row_groups_are_released(tmp_path):
    path = tmp_path / "t.parquet"
    texts = [f"{index:1000}" for index in range(20_000)]
    pq.write_table(pa.table({"text": texts}), path, row_group_size=500, compression="none")
    initial_bytes = pa.total_allocated_bytes()
    peak_bytes = max(pa.total_allocated_bytes() for _ in iterate_documents(path, report=print))
    assert peak_bytes - initial_bytes < path.stat().st_size / 3
