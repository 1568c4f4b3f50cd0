"""Whether a file is plain text, a table or neither. The content never decides between the first two."""

from relgraph.pipeline.readers.discovery import get_base_name
from relgraph.pipeline.readers.files import open_bytes, open_text
from relgraph.pipeline.readers.formats import excel
from relgraph.pipeline.readers.rows import BadFile

TEXT = "text"
FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".txt", ".text", ".md", ".markdown", ".rst"), TEXT),
    **dict.fromkeys((".csv", ".tsv", ".tab"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys(excel.SUFFIXES, "excel"),
}
# The values of the `format` option.
FORMAT_OF_NAME = {
    **{name: name for name in FORMAT_OF_SUFFIX.values()},
    **{name: FORMAT_OF_SUFFIX[f".{name}"] for name in ("txt", "tsv", "json", "xlsx")},
}
_SIGNATURES = {"parquet": (b"PAR1",), "excel": excel.SIGNATURES}
# These formats may begin without a NUL character.
_NON_TEXT_PREFIXES = ("%PDF-", "%!PS", "{\\rtf")
_SAMPLE_LENGTH = 4096


def get_suffix_format(path: str) -> str | None:
    return FORMAT_OF_SUFFIX.get(get_base_name(path).suffix.lower())


def has_format_content(path: str, format: str, encoding: str) -> bool:
    """Whether the file begins with the signature of a binary `format`, or with text for any other."""
    try:
        if format in _SIGNATURES:
            with open_bytes(path) as file:
                return file.read(4) in _SIGNATURES[format]
        with open_text(path, encoding) as text:
            sample = text.read(_SAMPLE_LENGTH)
    except BadFile:
        return False
    return "\0" not in sample and not sample.startswith(_NON_TEXT_PREFIXES)
