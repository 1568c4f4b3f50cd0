"""Finding the directory of a run whose weights are needed."""

from pathlib import Path

from relgraph.schemas.errors import InputError
from relgraph.training.artifacts.manifest import HEAD_FILE

_STATE_DIRECTORY = ".state"  # beside a comparison's runs/, since a run directory may be published as it is


def resolve_run_directory(name: str | Path) -> Path:
    """A run's directory, downloaded first if `name` is no directory but a Hugging Face repository."""
    if isinstance(name, Path) or Path(name).exists() or name.count("/") != 1 or Path(name).parent.is_dir():
        if is_pruned(Path(name).resolve()):
            raise InputError(
                f"{name} has no weights: `compare` keeps each variant's best, or all with --keep-weights."
            )
        return Path(name)
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name))
    except Exception as error:  # its HTTP client's errors share no base class with its own
        raise InputError(
            f"{name} is neither a directory nor a repository on Hugging Face: {error}"
        ) from error


def is_pruned(run: Path) -> bool:
    return get_state_path(run, "prunable").exists() and not (run / HEAD_FILE).exists()


def get_state_path(run: Path, suffix: str) -> Path:
    return run.parent.parent / _STATE_DIRECTORY / f"{run.name}.{suffix}"
