"""Exporting a run to ONNX."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from relgraph.api.datasets import Location
from relgraph.schemas.errors import InputError
from relgraph.schemas.utils.output_files import get_home_directory
from relgraph.schemas.utils.progress import console
from relgraph.schemas.utils.storage import Storage
from relgraph.training.artifacts.manifest import MANIFEST_FILE, Manifest, read_manifest
from relgraph.training.artifacts.run_location import resolve_run_directory
from relgraph.training.artifacts.staging import compute_checksum
from relgraph.training.export.output_directory import lock_export_directory

if TYPE_CHECKING:
    from relgraph.training.export.exporter import ExportResult


def export(
    run: Location, directory: Location, *, int8: bool = False, overwrite: bool = False
) -> "ExportResult":
    """Write a run as ONNX graphs, which `load` opens with neither torch nor transformers.

    `int8` quantises the encoder. `overwrite` replaces an earlier export; a run is never replaced.
    """
    source = resolve_run_directory(run if isinstance(run, str) else Path(run))
    manifest = read_manifest(source)
    if manifest.export:
        raise InputError(f"{source} is already an exported model. Export its run instead.")
    with lock_export_directory(Path(directory), overwrite=overwrite):
        from relgraph.training.export.exporter import export_run  # importing torch takes seconds

        return export_run(source, manifest, Path(directory), int8=int8, is_downloaded=source != Path(run))


def ensure_int8_export(directory: Path, manifest: Manifest, device: str | None) -> Path:
    """For `int8=True`: a run is exported once, into relgraph's home directory."""
    if device not in (None, "cpu"):
        raise InputError(f"int8=True needs device='cpu', not {device!r}.")
    if manifest.export:
        if not manifest.export.int8:
            raise InputError(f"{directory} was exported in fp32. Export its run again with --int8.")
        return directory
    # Format 1 stores no checksums.
    checksums = [compute_checksum(path) for path in sorted(directory.rglob("*.safetensors"))]
    key = hashlib.sha256(
        repr((version("relgraph"), manifest.model_dump_json(), checksums)).encode()
    ).hexdigest()[:32]
    exports = get_home_directory() / "exports"
    with Storage(exports).acquire_lock(key):
        if not (exports / key / MANIFEST_FILE).exists():
            console.print(f"Exporting {directory} in 8 bits, once, to {exports / key}.")
            export(directory, exports / key, int8=True, overwrite=True)
    return exports / key
