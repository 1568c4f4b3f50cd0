"""Deleting the weights of all but the best run of a variant, while other processes use the directory.

Only a run that `mark_prunable` has marked is pruned, so runs of earlier releases and of `keep_weights` never are.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from relgraph.schemas.utils.storage import Storage
from relgraph.training.analysis.comparison.directory import get_dev_f1
from relgraph.training.artifacts.manifest import HEAD_FILE, Manifest, read_manifest
from relgraph.training.artifacts.run_location import get_state_path


@contextmanager
def try_lock_run(run: Path) -> Iterator[bool]:
    """Yields whether this process has the lock, which covers training, scoring and pruning the run."""
    lock = FileLock(get_state_path(run, "lock"))
    with suppress(Timeout):
        lock.acquire(blocking=False)
    try:
        yield lock.is_locked
    finally:
        lock.release()


def mark_prunable(run: Path, manifest: Manifest) -> None:
    """The marker holds a checksum, so it does not apply to other weights that replace these."""
    path = get_state_path(run, "prunable")
    Storage(path.parent).write(path.name, manifest.checksums[HEAD_FILE].encode())


def unmark_prunable(run: Path) -> None:
    get_state_path(run, "prunable").unlink(missing_ok=True)


def find_best_run(runs: Iterable[Path]) -> Path | None:
    """Of those that have weights: the best on dev, and of equal ones that with the lowest seed."""

    def get_rank(run: Path) -> tuple[float, int]:
        manifest = read_manifest(run)
        return get_dev_f1(manifest), -manifest.settings.seed

    return max((run for run in runs if (run / HEAD_FILE).exists()), key=get_rank, default=None)


def prune_runs(scored_runs: list[Path]) -> None:
    """`scored_runs` are of one variant. All processes rank them alike, so none deletes the best one's weights."""
    if not any(get_state_path(run, "prunable").exists() for run in scored_runs):
        return
    best_run = find_best_run(scored_runs)
    for run in scored_runs:
        if run != best_run:
            with try_lock_run(run) as is_locked:  # else its holder prunes afterwards
                # Another process may have restored its weights since the ranking.
                if is_locked and find_best_run(scored_runs) != run:
                    _delete_weights(run)


def _delete_weights(run: Path) -> None:
    marker = get_state_path(run, "prunable")
    if not marker.exists():
        return
    checksums = read_manifest(run).checksums
    if marker.read_text() == checksums.get(HEAD_FILE):
        # The head goes first, since `is_pruned` looks for it.
        for name in (HEAD_FILE, *(name for name in checksums if Path(name).parent == Path("encoder"))):
            (run / name).unlink(missing_ok=True)
        with suppress(OSError):
            (run / "encoder").rmdir()
