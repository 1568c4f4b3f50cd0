"""Writing a file that the user names: atomically, and never over a file that relgraph did not write.

An answer file looks like gold data, so content cannot show who wrote it. Each output's hash is recorded instead.
"""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from platformdirs import user_cache_path

from relgraph.schemas.errors import InputError
from relgraph.schemas.utils.directories import sync_file


def check_output_file(location: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Raise before a long job what `open_output_file` would raise after it. Creates nothing."""
    path = _get_file_path(location)
    if _is_stream(path):
        return
    path = path.resolve()
    directory = next(parent for parent in path.parents if parent.exists())
    if not (directory.is_dir() and os.access(directory, os.W_OK | os.X_OK)):
        raise InputError(f"Cannot write {location}: {directory} is not a writable directory.")
    if path.exists() and not overwrite:
        _check_replaceable(location, path)


@contextmanager
def open_output_file(location: str | os.PathLike[str], *, overwrite: bool = False) -> Iterator[TextIO]:
    """An existing file is replaced if it is empty, is unchanged output of relgraph, or with `overwrite`."""
    with (
        _stage_output(location, overwrite) as path,
        path.open("a", encoding="utf-8", newline="\n") as file,
    ):
        yield file


@contextmanager
def open_binary_output_file(
    location: str | os.PathLike[str], *, overwrite: bool = False
) -> Iterator[BinaryIO]:
    """`open_output_file` for bytes."""
    with _stage_output(location, overwrite) as path, path.open("ab") as file:
        yield file


@contextmanager
def _stage_output(location: str | os.PathLike[str], overwrite: bool) -> Iterator[Path]:
    """Yields the path to append to: a stream itself, or a temporary file that then replaces `location`."""
    path = _get_file_path(location)
    if _is_stream(path):
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".tmp-{uuid.uuid4().hex}")
    try:
        yield temporary
        sync_file(str(temporary))
        marker = _get_marker_path(path, temporary)
        if path.exists():
            if not overwrite:
                _check_replaceable(location, path, marker)
            shutil.copymode(path, temporary)
        with suppress(OSError):  # with a read-only home directory, a later replacement needs `overwrite`
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _get_file_path(location: str | os.PathLike[str]) -> Path:
    path = Path(location).expanduser()
    if path.is_dir():
        raise InputError(f"{location} is a directory, expected a regular file.")
    return path


def _is_stream(path: Path) -> bool:
    """A pipe or a device. /dev/stdout counts as a regular file when it is redirected to one."""
    return path.exists() and (not path.is_file() or path.parent.as_posix() in ("/dev", "/dev/fd"))


def _check_replaceable(location: str | os.PathLike[str], path: Path, new_marker: Path | None = None) -> None:
    marker = _get_marker_path(path, path)
    if not (path.stat().st_size == 0 or marker == new_marker or marker.exists()):
        raise InputError(
            f"{location} exists, and is not an unchanged output of relgraph. "
            "Choose another name, or add --overwrite."
        )


def _get_marker_path(path: Path, content_path: Path) -> Path:
    """An empty file that records that relgraph wrote this content to `path`."""
    with content_path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.sha256(os.fsencode(path) + b"\0"))
    return get_home_directory() / "outputs" / digest.hexdigest()


def get_home_directory() -> Path:
    return Path(os.environ.get("RELGRAPH_HOME") or user_cache_path("relgraph")).expanduser().absolute()
