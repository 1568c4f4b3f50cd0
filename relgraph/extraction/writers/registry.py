"""Choosing the output format, and writing a stream of blocks in it."""

import os
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from relgraph.extraction.writers import neo4j
from relgraph.extraction.writers.escaping import INVALID_IN_CSV, INVALID_IN_XML, CharacterEscaper
from relgraph.extraction.writers.merging import merge_triples
from relgraph.extraction.writers.tables import write_parquet
from relgraph.schemas.errors import InputError, RelgraphError, make_unknown_name_error
from relgraph.schemas.triples import AnnotatedBlock
from relgraph.schemas.utils.output_files import check_output_file, open_binary_output_file, open_output_file
from relgraph.schemas.utils.progress import console
from relgraph.schemas.utils.storage import is_url

STANDARD_OUTPUT = "-"


class _TextFormat(NamedTuple):
    renderer: str  # "module:function", from blocks to the parts of the file. It is imported on use
    invalid_characters: re.Pattern[str] | None = None
    library: str | None = None


_TEXT_FORMATS = {
    "csv": _TextFormat("tables:render_csv", INVALID_IN_CSV),
    "tsv": _TextFormat("tables:render_tsv", INVALID_IN_CSV),
    "jsonl": _TextFormat("tables:render_jsonl"),
    "ttl": _TextFormat("rdf:render_turtle", library="rdflib"),
    "nt": _TextFormat("rdf:render_ntriples", library="rdflib"),
    "graphml": _TextFormat("graphml:render_graphml", INVALID_IN_XML),
    "html": _TextFormat("page.rendering:render_page", INVALID_IN_XML, "jinja2"),
}
_NEO4J_RENDERERS = {"nodes.csv": neo4j.render_nodes, "relationships.csv": neo4j.render_relationships}
FORMATS = ("parquet", *_TEXT_FORMATS, "neo4j")  # each name is also the format's suffix


def check_output(out: str | os.PathLike[str], *, format: str | None = None, overwrite: bool = False) -> None:
    """Raise the errors of `write_triples` that do not depend on the triples. Creates nothing."""
    location = os.fspath(out)
    if not location or is_url(location):
        raise InputError(f"out is {location!r}, expected a local path, or '-' for standard output.")
    format = _resolve_format(location, format)
    library = _TEXT_FORMATS[format].library if format in _TEXT_FORMATS else None
    if library and not find_spec(library):
        raise RelgraphError(f"The format {format!r} needs {library}. Install relgraph's [training] extra.")
    if location == STANDARD_OUTPUT:
        if format not in _TEXT_FORMATS:
            raise InputError(
                f"The format {format!r} cannot be written to standard output. "
                f"Give a path, or use one of: {', '.join(_TEXT_FORMATS)}."
            )
    elif format == "neo4j":
        for name in _NEO4J_RENDERERS:
            check_output_file(Path(out, name), overwrite=overwrite)
    else:
        check_output_file(out, overwrite=overwrite)


def write_triples(
    blocks: Iterable[AnnotatedBlock],
    out: str | os.PathLike[str],
    *,
    format: str | None = None,
    overwrite: bool = False,
) -> int:
    """Returns the number of triples before merging. If `blocks` raises, no file is created or changed."""
    check_output(out, format=format, overwrite=overwrite)
    location = os.fspath(out)
    format = _resolve_format(location, format)
    escaper, triple_count = CharacterEscaper(), 0

    def read_blocks() -> Iterator[AnnotatedBlock]:
        nonlocal triple_count
        for block in blocks:
            triple_count += len(block.triples)
            yield escaper.escape_surrogates(block)

    if format == "parquet":
        with open_binary_output_file(out, overwrite=overwrite) as file:
            write_parquet(read_blocks(), file)
    elif format == "neo4j":
        _write_neo4j(read_blocks(), Path(out), overwrite, escaper)
    else:
        renderer, invalid_characters, _ = _TEXT_FORMATS[format]
        parts = pkgutil.resolve_name(f"{__package__}.{renderer}")(read_blocks())
        if invalid_characters:
            parts = (escaper.escape_text(part, invalid_characters) for part in parts)
        if location == STANDARD_OUTPUT:
            _write_standard_output(parts)
        else:
            with open_output_file(out, overwrite=overwrite) as text_file:
                text_file.writelines(parts)
    if escaper.escaped_count:
        console.print(
            f"warning: characters that the format {format!r} cannot hold were written as \\uXXXX "
            f"(occurrences: {escaper.escaped_count:,})."
        )
    return triple_count


def _resolve_format(location: str, format: str | None) -> str:
    if format is not None:
        if format.lower() not in FORMATS:
            raise make_unknown_name_error("format", format, FORMATS)
        return format.lower()
    if location == STANDARD_OUTPUT:
        return "jsonl"
    suffix = Path(location).suffix.lower().removeprefix(".")
    if suffix not in FORMATS:
        raise InputError(
            f"{location} has no known suffix. Use one of {', '.join(f'.{name}' for name in FORMATS)}, "
            "or add --out-format."
        )
    return suffix


def _write_neo4j(
    blocks: Iterable[AnnotatedBlock], directory: Path, overwrite: bool, escaper: CharacterEscaper
) -> None:
    # Neither file is renamed until both are written and may be replaced.
    with merge_triples(blocks) as graph, ExitStack() as stack:
        for name, render in _NEO4J_RENDERERS.items():
            file = stack.enter_context(open_output_file(directory / name, overwrite=overwrite))
            file.writelines(escaper.escape_text(part, INVALID_IN_CSV) for part in render(graph))
            file.flush()
        check_output(directory, format="neo4j", overwrite=overwrite)


def _write_standard_output(parts: Iterable[str]) -> None:
    """In UTF-8 whatever the locale. Each part is flushed, so a pipe gets a block's rows without delay."""
    sys.stdout.flush()
    buffer = getattr(sys.stdout, "buffer", None)  # a notebook's stream has none
    for part in parts:
        if buffer:
            buffer.write(part.encode())
        else:
            sys.stdout.write(part)
        sys.stdout.flush()
