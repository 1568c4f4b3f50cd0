"""The records in a comparison's directory, and their paths."""

from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from pydantic import BaseModel, field_serializer

from relgraph.schemas.errors import InputError, make_damage_error
from relgraph.schemas.metadata import ParserInfo
from relgraph.schemas.utils.storage import Storage
from relgraph.training.analysis.comparison.grid import Variant
from relgraph.training.artifacts.manifest import Manifest
from relgraph.training.artifacts.scores import Scores
from relgraph.training.data.task import Prediction
from relgraph.training.evaluation.metrics import Fact, MatchCounts

SPECIFICATION_FILE = "comparison.json"
_OUTPUT_NAMES = ("results.parquet", "summary.parquet", "outcomes")

_Record = TypeVar("_Record", bound=BaseModel)


class ComparisonSpecification(BaseModel):
    cache: str
    dataset: str
    split: str  # the one reported
    split_digest: str
    variants: list[Variant]
    seeds: list[int]
    test_dataset: str | None = None  # whose split is reported, if not that of `dataset`

    @field_serializer("variants")
    def _serialise_variants(self, variants: list[Variant]) -> list[tuple[object, ...]]:
        """A variant that release 0.1.0 can express keeps its four fields."""
        return [tuple(each) if any(each[4:]) else each[:4] for each in variants]

    @property
    def gold_path(self) -> str:
        return f"{self._results_directory}/gold-{self.split_digest}.json"

    def get_result_path(self, variant: Variant, seed: int) -> str:
        return f"{self._results_directory}/{variant.get_run_name(seed)}.json"

    @property
    def _results_directory(self) -> str:
        return f"outcomes/dataset={quote(self.test_dataset, safe='')}" if self.test_dataset else "outcomes"


class RunResult(BaseModel):
    """One run's scores and predictions."""

    manifest: Manifest
    split_digest: str
    scores: Scores
    predictions: list[list[Prediction]]
    failed_parse_count: int = 0  # examples of all splits that had no dependency edges
    test_parser: ParserInfo | None = None  # whose graphs of the test dataset were used
    strict_counts: list[MatchCounts] = []  # for each text, if the run has a recogniser


class GoldFacts(BaseModel):
    """Of the reported split, so that the bootstrap needs no cache."""

    facts: list[Fact]


def check_comparison_directory(directory: Path) -> None:
    """Refuse a directory in which a comparison would replace files that are not a comparison's."""
    # A concurrent comparison writes its specification first, so look for that last.
    conflicts = [name for name in _OUTPUT_NAMES if (directory / name).exists()]
    if read_record(ComparisonSpecification, directory / SPECIFICATION_FILE) is None and conflicts:
        raise InputError(f"{directory} holds no comparison, but has {conflicts[0]}. Choose another --out.")


def read_record(record_type: type[_Record], path: Path) -> _Record | None:
    if not path.exists():
        return None
    try:
        return record_type.model_validate_json(path.read_bytes())
    except ValueError as error:
        raise make_damage_error(path, error) from error


def write_record(directory: Path, name: str, record: BaseModel) -> None:
    with Storage(directory).open_atomic_writer(name) as file:
        file.write(record.model_dump_json().encode())


def read_run_result(
    directory: Path, specification: ComparisonSpecification, variant: Variant, seed: int
) -> RunResult | None:
    """None unless the run has been scored on the present version of the reported split."""
    result = read_record(RunResult, directory / specification.get_result_path(variant, seed))
    return result if result and result.split_digest == specification.split_digest else None


def get_run_directory(directory: Path, variant: Variant, seed: int) -> Path:
    return directory / "runs" / variant.get_run_name(seed)


def get_dev_f1(manifest: Manifest) -> float:
    assert manifest.history.dev, "a comparison trains only where there is a dev split"
    return manifest.history.dev.selection_f1
