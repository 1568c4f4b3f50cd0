"""The directory of a run in training: who may write to it, and what an unfinished run keeps there."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from relgraph.schemas.errors import InputError
from relgraph.schemas.utils.storage import UNFINISHED_PREFIX, Storage
from relgraph.training.artifacts.manifest import HEAD_FILE, MANIFEST_FILE, RunSpecification, read_manifest
from relgraph.training.artifacts.staging import complete_commit, list_files

_STATE_DIRECTORY = "unfinished"
_LOCK_FILE = f"{_STATE_DIRECTORY}/lock"
_SPECIFICATION_FILE = f"{_STATE_DIRECTORY}/recipe.json"
CHECKPOINT_FILE = f"{_STATE_DIRECTORY}/checkpoint.safetensors"


class RunConflictError(InputError):
    """The directory holds a finished run, or another process is training into it."""


def check_output_directory(directory: Path, specification: RunSpecification, *, overwrite: bool) -> None:
    complete_commit(directory, MANIFEST_FILE)
    stored, has_manifest = read_unfinished_specification(directory), (directory / MANIFEST_FILE).exists()
    if has_manifest and _holds_run(directory):
        if not overwrite:
            raise RunConflictError(
                f"{directory} holds a finished run. Choose another --out, or add --overwrite."
            )
        if stored is None and (directory / _SPECIFICATION_FILE).exists():
            raise InputError(
                f"{directory / _SPECIFICATION_FILE} is not relgraph's. Move it, or choose another --out."
            )
    elif stored and not has_manifest:
        if (directory / CHECKPOINT_FILE).exists() and not (
            overwrite or specification.matches_specification(stored)
        ):
            raise InputError(
                f"{directory} holds an unfinished run with other settings or data; see "
                f"{directory / _SPECIFICATION_FILE}. Repeat its command to resume it, or add --overwrite."
            )
    elif directory.exists() and not _is_unused(directory):
        raise InputError(f"{directory} is not empty and holds no run. Choose another --out.")


@contextmanager
def lock_output_directory(
    directory: Path, specification: RunSpecification, *, overwrite: bool
) -> Iterator[None]:
    lock = FileLock(directory / _LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise RunConflictError(f"Another process is training into {directory}.") from None
    try:
        check_output_directory(
            directory, specification, overwrite=overwrite
        )  # one may have finished meanwhile
        stored = read_unfinished_specification(directory)
        if not (stored and specification.matches_specification(stored)):
            (directory / CHECKPOINT_FILE).unlink(missing_ok=True)
            Storage(directory).write(_SPECIFICATION_FILE, specification.model_dump_json(indent=1).encode())
        yield
    finally:
        lock.release()


def delete_training_state(directory: Path) -> None:
    """Delete only the files that training wrote, including those that a kill left incomplete."""
    state = directory / _STATE_DIRECTORY
    own_paths = [directory / name for name in (CHECKPOINT_FILE, _SPECIFICATION_FILE, _LOCK_FILE)]
    # safetensors writes to ".tmp" and six random characters.
    leftovers = [
        *state.glob("checkpoint.partial*"),
        *state.glob(f"{UNFINISHED_PREFIX}*"),
        *state.glob(".tmp??????"),
    ]
    for path in leftovers + own_paths:
        path.unlink(missing_ok=True)
    with suppress(OSError):
        state.rmdir()


def read_unfinished_specification(directory: Path) -> RunSpecification | None:
    try:
        return RunSpecification.model_validate_json((directory / _SPECIFICATION_FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def _holds_run(directory: Path) -> bool:
    """A run with a damaged manifest is recognised by its weights."""
    try:
        read_manifest(directory)
    except InputError:
        return (directory / HEAD_FILE).exists()
    return True


def _is_unused(directory: Path) -> bool:
    """Empty, apart from what a run writes before its specification."""
    if directory.is_file() or any(
        path.name != _STATE_DIRECTORY or path.is_file() for path in directory.iterdir()
    ):
        return False
    prefix = f"{_STATE_DIRECTORY}/{UNFINISHED_PREFIX}"
    return all(name == _LOCK_FILE or name.startswith(prefix) for name in list_files(directory))
