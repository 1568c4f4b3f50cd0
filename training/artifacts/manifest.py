"""The description of a finished run. Reading it needs no torch."""

import json
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from relgraph.schemas.errors import InputError, make_damage_error
from relgraph.schemas.metadata import ParserInfo
from relgraph.training.artifacts.scores import Scores
from relgraph.training.artifacts.staging import complete_commit, compute_checksum
from relgraph.training.data.calibration import Calibration
from relgraph.training.data.extent import TextExtent
from relgraph.training.data.task import RelationTask
from relgraph.training.data.token_layout import EncoderLayout
from relgraph.training.data.triples import Signature
from relgraph.training.settings import Settings

FORMAT_VERSION = 3  # 1 and 2 lack some settings, and their defaults say how those runs were trained
MANIFEST_FILE = "relgraph.json"
HEAD_FILE = "head.safetensors"
ENCODER_DIRECTORY = "encoder"


class RunSpecification(BaseModel):
    """What decides a run's weights. A run resumes, or counts as done, only if this matches."""

    settings: Settings
    dataset: str
    language: str
    data_digest: str
    parser: ParserInfo | None
    task: RelationTask
    markers: tuple[str, ...]
    extent: TextExtent | None = (
        None  # follows from the data. None in formats 1 and 2, which read every text whole
    )

    def matches_specification(self, other: "RunSpecification") -> bool:
        """Parsers are compared by fingerprint, so their files may have moved."""
        own_key, other_key = (
            (
                each.settings.model_dump() | {"residual": bool(each.settings.residual)},
                each.data_digest,
                each.task,
                each.markers,
                each.parser and each.parser.fingerprint,
            )
            for each in (self, other)
        )
        return own_key == other_key


class EpochResult(BaseModel):
    step: int  # the last
    loss: float  # the mean
    dev_f1: float | None


class TrainingHistory(BaseModel):
    losses: list[float] = []  # of every step
    epochs: list[EpochResult] = []
    selected_epoch: int = 0  # counted from 1
    dev: Scores | None = None  # of the selected epoch
    seconds: float = 0.0
    negative_offset: float | None = None  # what fitting the threshold added to the negative class's bias


class EntityProfile(BaseModel):
    """What extraction needs to know about the training data's entities."""

    types: tuple[str, ...]
    groups_mentions: bool  # whether an entity may have several mentions
    signatures: tuple[Signature, ...] | None = None  # those of the training relations
    dev_has_other_signatures: bool = True  # or there is no dev split to tell


class EncoderInfo(BaseModel):
    """What preprocessing needs to know about the encoder and its tokenizer."""

    first_marker_id: int
    max_length: int
    layout: EncoderLayout
    padding_id: int
    special_ids: tuple[int, ...]


class ExportInfo(BaseModel):
    encoder: EncoderInfo
    int8: bool
    is_downloaded: bool  # its run was, so its parser spec is as untrusted


class Manifest(RunSpecification):
    format: int = FORMAT_VERSION
    history: TrainingHistory
    versions: dict[str, str]
    failed_parse_count: int = 0  # train and dev examples that had no dependency edges
    calibration: Calibration | None = None  # None in formats 1 and 2, and without a dev split
    entity_profile: EntityProfile | None = None  # None in formats 1 and 2
    checksums: dict[str, str] = {}  # SHA-256 of the run's other files, by relative path
    export: ExportInfo | None = None  # only in a directory that `relgraph export` wrote


def read_manifest(directory: Path) -> Manifest:
    complete_commit(directory, MANIFEST_FILE)
    path = directory / MANIFEST_FILE
    if not path.is_file():
        raise InputError(f"{directory} holds no finished run: it has no {MANIFEST_FILE}.")
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > FORMAT_VERSION:
            raise InputError(
                f"{directory} has run format {fields['format']}, and this relgraph reads up to {FORMAT_VERSION}. "
                "Upgrade relgraph."
            )
        if unknown := sorted(set(fields["settings"]) - Settings.model_fields.keys()):
            raise InputError(
                f"{path} has the setting {unknown[0]!r}, which this relgraph lacks. Upgrade relgraph."
            )
        return Manifest.model_validate(fields)
    except (ValueError, KeyError, TypeError) as error:
        raise make_damage_error(path, error) from error


def verify_checksums(directory: Path, manifest: Manifest, names: Iterable[str]) -> None:
    for name in names:
        path = directory / name
        if not path.is_file():
            raise InputError(f"Cannot load {directory}: {name} is missing.")
        if compute_checksum(path) != manifest.checksums[name]:
            raise InputError(f"{path} is damaged: its SHA-256 differs from the one in {MANIFEST_FILE}.")


@contextmanager
def verify_weights_in_background(directory: Path, manifest: Manifest) -> Iterator[None]:
    """Hashing releases the interpreter lock. Its error replaces any that the block raises."""
    # git may change the line ends of the other files, and damage to them fails parsing.
    names = [name for name in manifest.checksums if name.endswith((".safetensors", ".onnx", ".onnx.data"))]
    with ThreadPoolExecutor(1) as pool:
        verification = pool.submit(verify_checksums, directory, manifest, names)
        try:
            yield
        finally:
            verification.result()
