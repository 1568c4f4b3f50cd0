"""The split that a comparison reports: its dataset's own, or the test split of another dataset."""

from collections.abc import Sequence
from pathlib import Path

from relgraph.schemas.cache.store import Cache
from relgraph.schemas.errors import InputError
from relgraph.schemas.metadata import ParserInfo
from relgraph.schemas.utils.progress import console
from relgraph.training.analysis.comparison.directory import RunResult
from relgraph.training.artifacts.data_hashes import DataHashes
from relgraph.training.artifacts.manifest import Manifest
from relgraph.training.data.markers import list_marker_types
from relgraph.training.data.splits import compute_examples_digest, read_split, require_labels
from relgraph.training.data.stored_graphs import copy_graphs
from relgraph.training.engine.plan import TrainingData, TrainingPlan
from relgraph.training.engine.resources import RunResources
from relgraph.training.evaluation.end_to_end import add_end_to_end_scores
from relgraph.training.evaluation.evaluator import check_negative_label, evaluate_split
from relgraph.training.evaluation.overlap import check_overlap, has_split_changed, score_with_overlap
from relgraph.training.inference.predictor import Predictor


class OwnSplit:
    """Test, or dev where there is no labelled test split. Runs share its encoded instances."""

    def __init__(self, data: TrainingData) -> None:
        self.name = "test" if data.test.summary.is_labelled.any() else "dev"
        self.examples = data.test if self.name == "test" else data.dev
        self.negative_label, self._data = data.task.negative_label, data
        require_labels(self.examples, f"the {self.name} split of {data.name}")
        self.digest = compute_examples_digest(self.examples)

    def check_plan(self, plan: TrainingPlan) -> None:
        """Planning has covered this split."""

    def is_current(self, result: RunResult) -> bool:
        return True

    def check_hashes(self, hashes: DataHashes) -> None:
        """Refuse a split that has gained training texts of the stored run with `hashes`."""
        has_changed = has_split_changed(hashes, self.examples, self.name)
        description = f"The {self.name} split of {self._data.name}"
        check_overlap(hashes, self.examples, description, has_changed=has_changed)

    def score_run(
        self, run: Path, predictor: Predictor, manifest: Manifest, plan: TrainingPlan, resources: RunResources
    ) -> RunResult:
        data, parser = plan.data, plan.specification.parser
        encoded = resources.get_encoded_split(predictor.task_module, parser, self.name)
        predictions = encoded.predict_examples(predictor)
        scores = score_with_overlap(self.examples, predictions, manifest.task, data.whole_train, data.hashes)
        scores, strict_counts = add_end_to_end_scores(
            scores, predictor, manifest.entity_profile, self.examples, encoded.graphs
        )
        return RunResult(
            manifest=manifest,
            split_digest=self.digest,
            scores=scores,
            strict_counts=strict_counts,
            predictions=list(predictions),
            failed_parse_count=resources.count_failed_parses(parser, *{"train", "dev", self.name}),
        )


class OtherDatasetSplit:
    """It changes nothing in training, so the same runs serve any number of test datasets."""

    name = "test"

    def __init__(self, cache: Cache, dataset: str, data: TrainingData) -> None:
        self._cache, self._dataset, info = cache, dataset, cache.read_dataset_info(dataset)
        if "test" not in (splits := cache.list_splits(dataset)):
            raise InputError(
                f"test_dataset={dataset!r} has no test split, only {' and '.join(splits)}. Parse it with --split test."
            )
        self.examples = read_split(cache, dataset, "test", 0)
        require_labels(self.examples, f"the test split of {dataset}")
        check_negative_label(data.task, info, dataset)
        if self.examples.summary.label_counts.keys().isdisjoint(data.task.relations):
            raise InputError(f"test_dataset={dataset!r} has none of the relations of {data.name}.")
        self.negative_label = data.task.negative_label or info.negative_label
        self.digest = compute_examples_digest(self.examples)
        self._parsers: dict[str, ParserInfo] = {}  # by the fingerprint of the training graphs

    def check_plan(self, plan: TrainingPlan) -> None:
        """Raise before training what scoring would raise after it."""
        self.check_hashes(plan.data.hashes)
        self._check_entity_types(plan)
        if (parser := plan.specification.parser) and parser.fingerprint not in self._parsers:
            self._parsers[parser.fingerprint] = chosen = self._choose_parser(parser)
            copy_graphs(self._cache, self._dataset, chosen, self.examples.read_text_keys())

    def is_current(self, result: RunResult) -> bool:
        """False if the test dataset has been parsed with another fingerprint since."""
        own, stored = self._get_parser(result.manifest), result.test_parser
        return (own and own.fingerprint) == (stored and stored.fingerprint)

    def check_hashes(self, hashes: DataHashes) -> None:
        check_overlap(hashes, self.examples, f"The test split of {self._dataset}", has_changed=False)

    def score_run(
        self, run: Path, predictor: Predictor, manifest: Manifest, plan: TrainingPlan, resources: RunResources
    ) -> RunResult:
        parser = self._get_parser(manifest)
        parser_name = parser.exact_name if parser else None
        evaluation = evaluate_split(
            predictor, manifest, run, self._cache, self._dataset, "test", parser=parser_name
        )
        assert evaluation.scores
        return RunResult(
            manifest=manifest,
            split_digest=self.digest,
            scores=evaluation.scores,
            strict_counts=list(evaluation.strict_counts),
            predictions=list(evaluation.predictions),
            failed_parse_count=manifest.failed_parse_count + evaluation.failed_parse_count,
            test_parser=parser,
        )

    def _get_parser(self, manifest: Manifest) -> ParserInfo | None:
        return self._parsers.get(manifest.parser.fingerprint) if manifest.parser else None

    def _choose_parser(self, training_parser: ParserInfo) -> ParserInfo:
        """With the same fingerprint, or else the same name, as for a corpus in another language."""
        for parser in self._cache.list_parsers(self._dataset):
            if parser.fingerprint == training_parser.fingerprint:
                return parser
        parser = self._cache.get_parser_info(self._dataset, training_parser.name)
        console.print(
            f"{self._dataset} has no graphs from {training_parser.exact_name}, "
            f"so those of {parser.exact_name} are used."
        )
        return parser

    def _check_entity_types(self, plan: TrainingPlan) -> None:
        specification, types = plan.specification, self.examples.summary.entity_types
        known_types: Sequence[str] = (
            list_marker_types(specification.markers) if specification.settings.markers == "typed" else ()
        )
        if specification.task.entities:
            known_types, types = specification.task.entities.types, types - {""}
        folded_types = {name.casefold() for name in known_types}
        unknown_types = sorted(name for name in types if name.casefold() not in folded_types)
        if unknown_types and any(known_types):
            raise InputError(
                f"test_dataset={self._dataset!r} has entity types that {plan.data.name} lacks: {unknown_types}. "
                "Use a pair or document model with markers='plain'."
            )


ReportedSplit = OwnSplit | OtherDatasetSplit
