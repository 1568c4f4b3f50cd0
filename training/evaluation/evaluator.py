"""Scoring a model on a split of the cache."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from relgraph.schemas.cache.store import Cache
from relgraph.schemas.errors import InputError
from relgraph.schemas.metadata import DatasetInfo, ParserInfo
from relgraph.schemas.records import Example
from relgraph.schemas.utils.progress import console
from relgraph.training.artifacts.data_hashes import HASHES_FILE, DataHashes
from relgraph.training.artifacts.manifest import Manifest
from relgraph.training.artifacts.scores import Scores
from relgraph.training.data.extent import describe_passages
from relgraph.training.data.graph_arrays import describe_failed_parses
from relgraph.training.data.splits import (
    compute_training_digest,
    describe_unseen_labels,
    read_split,
    require_labels,
)
from relgraph.training.data.stored_graphs import copy_graphs
from relgraph.training.data.task import Prediction, RelationTask
from relgraph.training.evaluation.encoded_split import EncodedSplit
from relgraph.training.evaluation.errors import PairError, find_errors
from relgraph.training.evaluation.metrics import MatchCounts
from relgraph.training.evaluation.overlap import check_overlap, has_split_changed, score_with_overlap
from relgraph.training.inference.operating_point import OperatingPoint

if TYPE_CHECKING:  # importing torch takes seconds
    import pandas as pd

    from relgraph.training.inference.predictor import Predictor


@dataclass(frozen=True)
class Evaluation:
    """For a long split, `examples` and `predictions` are read from temporary files; else they are lists."""

    examples: Sequence[Example]
    predictions: Sequence[list[Prediction]]  # for each example
    scores: Scores | None  # None for unlabelled data
    split_changed: bool = False  # since the run was trained
    failed_parse_count: int = 0  # examples that were read without dependency edges
    negative_label: str | None = None
    parser: ParserInfo | None = None  # whose graphs were read
    strict_counts: Sequence[MatchCounts] = ()  # for each text, if the model has a recogniser

    @property
    def errors(self) -> "pd.DataFrame":
        """A row for each pair whose labels are wrong, the most confident first."""
        import pandas as pd

        if self.scores is None:
            raise InputError("The split has no labels, so it has no errors to list.")
        errors = find_errors(self.examples, self.predictions, self.negative_label)
        return pd.DataFrame(errors, columns=PairError._fields).astype({"score": float})


def evaluate_split(
    predictor: "Predictor",
    manifest: Manifest,
    run_directory: Path,
    cache: Cache,
    dataset: str,
    split: str,
    *,
    parser: str | None = None,
    allow_overlap: bool = False,
    point: OperatingPoint | None = None,
) -> Evaluation:
    """The graphs are those of the fingerprint that the model was trained with, unless `parser` names others."""
    from relgraph.training.evaluation.end_to_end import add_end_to_end_scores  # which imports torch

    info, task, dev_share = cache.read_dataset_info(dataset), manifest.task, manifest.settings.dev_share
    examples = read_split(cache, dataset, split, dev_share)
    if not examples:
        raise InputError(f"{dataset} has no {split} split, and this run held none out.")
    is_labelled = examples.summary.is_labelled.any()
    notes, hashes, has_changed = [], None, False
    if is_labelled:
        require_labels(examples, f"the {split} split of {dataset}")
        check_negative_label(task, info, dataset)
        notes += describe_unseen_labels(task, examples, split)
        if (dataset, split) != (manifest.dataset, "train"):
            hashes = _load_hashes(
                manifest, run_directory, cache, allow_unknown=allow_overlap or dataset != manifest.dataset
            )
    if hashes is not None:
        has_changed = dataset == manifest.dataset and has_split_changed(hashes, examples, split)
        if not allow_overlap:
            check_overlap(hashes, examples, f"The {split} split of {dataset}", has_changed=has_changed)
        if has_changed:
            notes.append(
                f"The {split} split of {dataset} is no longer the one that it was when this run was trained."
            )
    graphs = chosen = None
    if manifest.parser:
        chosen = (
            cache.get_parser_info(dataset, parser)
            if parser
            else _find_parser_by_fingerprint(cache, dataset, manifest.parser)
        )
        graphs = copy_graphs(
            cache, dataset, chosen, examples.read_text_keys(), with_labels=manifest.settings.uses_custom_layer
        )
    encoded = EncodedSplit(predictor.task_module, examples, graphs)
    predictions, failed_count = encoded.predict_examples(predictor), graphs.failed_count if graphs else 0
    notes += describe_failed_parses(failed_count, f"the {split} split")
    for note in notes + describe_passages(encoded.long_text_count, manifest.extent):
        console.print(note)
    scores, task = None, replace(task, negative_label=task.negative_label or info.negative_label)
    strict_counts: list[MatchCounts] = []
    if is_labelled:
        has_train = task.metric == "docred" and "train" in cache.list_splits(dataset)
        train = read_split(cache, dataset, "train", dev_share) if has_train else None
        scores = score_with_overlap(examples, predictions, task, train, hashes)
        scores, strict_counts = add_end_to_end_scores(
            scores, predictor, manifest.entity_profile, examples, graphs, point
        )
    return Evaluation(
        examples.load_if_short(),
        predictions.load_if_short(),
        scores,
        has_changed,
        failed_count,
        task.negative_label,
        chosen,
        strict_counts,
    )


def check_negative_label(task: RelationTask, info: DatasetInfo, dataset: str) -> None:
    if info.negative_label not in (None, task.negative_label) and task.negative_label is not None:
        raise InputError(
            f"The negative label is {info.negative_label!r} in {dataset}, and {task.negative_label!r} in the model."
        )


def _load_hashes(
    manifest: Manifest, run_directory: Path, cache: Cache, *, allow_unknown: bool
) -> DataHashes | None:
    """A run of format 1 or 2 stores only a digest, so its hashes come from the cache while that digest matches."""
    if HASHES_FILE in manifest.checksums:
        return DataHashes.from_run_directory(run_directory)
    dataset = manifest.dataset
    if "train" not in (splits := cache.list_splits(dataset)):
        return None
    train, dev = (
        read_split(cache, dataset, split, manifest.settings.dev_share) for split in ("train", "dev")
    )
    if not dev.summary.is_labelled.any():
        dev = dev[:0]
    if compute_training_digest(train, dev) == manifest.data_digest:
        return DataHashes.from_splits(
            train, dev, read_split(cache, dataset, "test", 0) if "test" in splits else []
        )
    if allow_unknown:
        return None
    raise InputError(
        f"The training data of {dataset} has changed since {run_directory} was trained, and that run stores no hashes "
        "to show whether this split overlaps what it was trained on. Train again, or add --allow-overlap."
    )


def _find_parser_by_fingerprint(cache: Cache, dataset: str, training_parser: ParserInfo) -> ParserInfo:
    for parser in cache.list_parsers(dataset):
        if parser.fingerprint == training_parser.fingerprint:
            return parser
    raise InputError(
        f"The model was trained on graphs from {training_parser.spec} (fingerprint {training_parser.fingerprint}), "
        f"and dataset {dataset!r} has none with that fingerprint. Parse with it, or select other graphs with --parser."
    )
