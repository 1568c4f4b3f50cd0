"""Plain text in chunks of bounded length, with its line endings unchanged."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import IO

from relgraph.pipeline.readers.files import decode_stream, find_encoding_error
from relgraph.pipeline.readers.rows import BadFile
from relgraph.pipeline.readers.scan import format_problem
from relgraph.schemas.errors import InputError

CHUNK_LENGTH = 1 << 16
_INVALID_CHARACTER = re.compile("[\0\ud800-\udfff]")


@contextmanager
def convert_file_errors(path: str) -> Iterator[None]:
    """Raise InputError, with `path` and the line, for a file that cannot be read."""
    try:
        yield
    except BadFile as error:
        raise InputError(format_problem(path, error.line, error)) from None
    except OSError as error:
        raise InputError(format_problem(path, 0, f"cannot be read: {error}")) from None


def iterate_text_chunks(opener: AbstractContextManager[IO[bytes]], name: str, encoding: str) -> Iterator[str]:
    """`opener` is entered at the first chunk. `name` is for error messages."""
    line, last_character = 1, ""
    with convert_file_errors(name), opener as stream, decode_stream(stream, encoding) as file:
        for chunk in iter(partial(file.read, CHUNK_LENGTH), ""):
            if not last_character:
                chunk = chunk.removeprefix("\ufeff")  # utf-16-le and similar codecs keep it
            if last_character == "\r" and chunk.startswith("\n"):
                line -= 1
            if invalid := _INVALID_CHARACTER.search(chunk):
                line += _count_line_breaks(chunk[: invalid.start()])
                raise BadFile(line, str(find_encoding_error(invalid[0], encoding)))
            line, last_character = line + _count_line_breaks(chunk), chunk[-1:]
            yield chunk


def _count_line_breaks(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")
