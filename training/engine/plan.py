"""Everything that can be checked before training starts, without loading an encoder's weights."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property

from relgraph.schemas.cache.store import Cache
from relgraph.schemas.errors import InputError
from relgraph.schemas.metadata import DatasetInfo, ParserInfo
from relgraph.training.artifacts.data_hashes import DataHashes
from relgraph.training.artifacts.manifest import (
    ENCODER_DIRECTORY,
    EntityProfile,
    RunSpecification,
    read_manifest,
)
from relgraph.training.artifacts.run_location import resolve_run_directory
from relgraph.training.data.entity_examples import measure_entity_schema
from relgraph.training.data.extent import TextExtent, measure_extent
from relgraph.training.data.sequences import build_marker_vocabulary
from relgraph.training.data.splits import (
    compute_training_digest,
    describe_unseen_labels,
    read_whole_splits,
    require_labels,
    select_subset,
    split_train_dev,
)
from relgraph.training.data.stored_examples import StoredExamples
from relgraph.training.data.stored_graphs import read_arc_labels
from relgraph.training.data.task import DEFAULT_NEGATIVE_LABEL, RelationTask
from relgraph.training.engine.entity_profile import measure_entity_profile
from relgraph.training.evaluation.overlap import describe_overlap
from relgraph.training.models.layer_registry import check_model_name
from relgraph.training.pretrained import load_config
from relgraph.training.settings import GRAPH_MODELS, PAIR_SETTINGS, SPAN_MODEL, Settings, is_graph_model

# With more training examples, no pass that makes a record of each one precedes the first step of a pair model.
LARGE_EXAMPLE_COUNT = 50_000
FOOTER_DIGEST_PREFIX = "footers-"
# A subset trains for this many epochs, or as many as bring its steps into the range.
_SUBSET_EPOCH_COUNT = 10
_MIN_SUBSET_STEP_COUNT, _MAX_SUBSET_STEP_COUNT = 200, 1000


@dataclass(frozen=True)
class TrainingData:
    name: str
    info: DatasetInfo
    task: RelationTask
    train: StoredExamples
    whole_train: StoredExamples  # `train` is a subset of it, with `train_size`
    dev: StoredExamples  # may be empty
    test: StoredExamples  # may be empty; only its labels' and types' names, and hashes, are used
    digest: str
    extent: TextExtent
    entity_profile: EntityProfile
    notes: list[str]  # printed before training starts

    @property
    def is_large(self) -> bool:
        return len(self.train) > LARGE_EXAMPLE_COUNT

    @cached_property
    def hashes(self) -> DataHashes:
        return DataHashes.from_splits(self.train, self.dev, self.test)

    @cached_property
    def overlap_notes(self) -> list[str]:
        return describe_overlap(self.hashes, self.dev, "dev") + describe_overlap(
            self.hashes, self.test, "test"
        )


@dataclass(frozen=True)
class TrainingPlan:
    data: TrainingData
    specification: RunSpecification
    notes: list[str]

    def with_seed(self, seed: int) -> "TrainingPlan":
        return replace(
            self,
            specification=self.specification.model_copy(
                update={"settings": self.specification.settings.replace_values(seed=seed)}
            ),
        )


def read_training_data(
    cache: Cache, dataset: str, dev_share: float, *, train_on_dev: bool = False
) -> TrainingData:
    info = cache.read_dataset_info(dataset)
    splits = read_whole_splits(cache, dataset, cache.list_splits(dataset))
    if "train" not in splits:
        raise InputError(f"{dataset} has no train split, only {' and '.join(splits)}.")
    if "dev" in splits:
        train, dev = splits["train"], splits["dev"]
    else:
        train, dev = split_train_dev(splits["train"], dev_share)
        splits["train"] = train + dev  # which shares the parts' summaries
    require_labels(splits["train"], f"the train split of {dataset}")
    entity_profile = measure_entity_profile(train, dev, info.negative_label, train_on_dev=train_on_dev)
    if train_on_dev:
        require_labels(dev, f"the dev split of {dataset}")
        train, dev = train + dev, dev[:0]
    task = RelationTask.from_examples(info, train if train_on_dev else splits["train"])
    if not task.relations or (len(task.relations) == 1 and task.negative_label is None):
        found = ", ".join(label for label in task.classes if label)
        raise InputError(
            f"There is nothing to learn: the only label in the train split of {dataset} is {found}."
        )

    notes = [
        note for split, examples in splits.items() for note in describe_unseen_labels(task, examples, split)
    ]
    if not dev.summary.is_labelled.any():
        dev = dev[:0]
        cause = "Dev is trained on" if train_on_dev else "There are no labelled dev examples"
        notes.append(f"{cause}, so the last epoch's weights are kept and no score is calibrated.")
    elif "dev" not in splits:
        notes.append(
            f"{dataset} has no dev split, so {len(dev)} of train's {len(train) + len(dev)} examples are held out."
        )
    require_labels(dev, f"the dev split of {dataset}")
    footer_digest = None
    if len(train) > LARGE_EXAMPLE_COUNT:
        has_dev_file = "dev" in splits and (train_on_dev or len(dev) > 0)
        footer_digest = _read_footer_digest(cache, dataset, ["train", "dev"] if has_dev_file else ["train"])
    return TrainingData(
        dataset,
        info,
        task,
        train,
        train,
        dev,
        splits.get("test", train[:0]),
        footer_digest or compute_training_digest(train, dev),
        measure_extent(train, task),
        entity_profile,
        notes,
    )


def _read_footer_digest(cache: Cache, dataset: str, splits: list[str]) -> str | None:
    """From the digests that `parse` stored. The settings say which examples are held out."""
    digests = [cache.read_split_info(dataset, split).digest for split in splits]
    if not all(digests):
        return None
    return FOOTER_DIGEST_PREFIX + hashlib.blake2b(repr(digests).encode(), digest_size=24).hexdigest()


def make_training_plan(cache: Cache, data: TrainingData, settings: Settings) -> TrainingPlan:
    check_model_name(settings.model)
    notes, task, extent = list(data.notes), data.task, data.extent
    if settings.uses_spans:
        task = replace(task, entities=measure_entity_schema(data.train, data.dev + data.test))
        extent = measure_extent(data.train, task, prefers_sentences=settings.entities or task.pairs == "all")
    if settings.entities:
        if settings.model != SPAN_MODEL and not is_graph_model(settings.model):
            raise InputError(
                f"model={settings.model!r} marks entities that are given, so it cannot share an encoder pass with a "
                f"recogniser. With entities=True, leave the model out, or choose {', '.join(GRAPH_MODELS)}."
            )
        task = replace(task, negative_label=task.negative_label or DEFAULT_NEGATIVE_LABEL)
        if task.pairs == "listed":
            notes.append(
                "The data lists pairs. To learn extraction, every span that no example of a text marks counts as no "
                "entity, and every pair that none lists as having no relation."
            )
    if task.multi_label and not settings.reads_text_once:
        notes.append(
            f"Some pairs have several labels. {settings.model} predicts one; atlop and constgcn more."
        )
    if settings.parser and not settings.uses_graph:
        notes.append(f"{settings.model} uses no graph, so the parser {settings.parser} is ignored.")

    examples = data.train + data.dev + data.test
    has_types = "" not in examples.summary.entity_types
    if settings.markers == "typed" and not has_types:
        raise InputError(
            f"markers='typed' needs a type on every entity, and {data.name} has entities without one."
        )
    pair_settings = [name for name in PAIR_SETTINGS if name in settings.model_dump(exclude_defaults=True)]
    if settings.uses_spans:
        pair_settings += ["markers"] * (settings.markers == "typed")
        pair_settings = [name for name in pair_settings if name != "label_smoothing" or task.multi_label]
    if pair_settings and settings.reads_text_once:
        raise InputError(
            f"{settings.model} reads all pairs at once, so it cannot use {', '.join(pair_settings)}. "
            "Leave those settings out, or choose another model."
        )
    if settings.fit_threshold and not (task.negative_label and data.dev):
        raise InputError("fit_threshold=True needs a negative label and a labelled dev split.")
    parser = _choose_parser(cache, data.name, settings)
    width = load_config(locate_encoder(settings, data.info.language)).hidden_size
    if settings.train_size:
        notes.append(f"Training on {settings.train_size:,} of the {len(data.train):,} training examples.")
        data = _select_training_subset(data, settings.train_size)
    if settings.init_from:  # the layer's weights are indexed by the source's ids
        task = replace(
            task, arc_labels=read_manifest(resolve_run_directory(settings.init_from)).task.arc_labels
        )
    elif parser and settings.uses_custom_layer:
        task = replace(
            task, arc_labels=read_arc_labels(cache, data.name, parser, data.train.read_text_keys())
        )
    has_explicit_epochs = settings.epochs is not None
    settings = settings.fill_defaults(
        data.info,
        size=len(data.train),
        width=width,
        has_types=has_types,
        reads_sentences=extent.sentence_count == 1,
    )
    if settings.train_size and not has_explicit_epochs:
        settings = _extend_epochs(settings, data)
    specification = RunSpecification(
        settings=settings.replace_values(parser=parser and parser.name),
        dataset=data.name,
        language=data.info.language,
        data_digest=data.digest,
        parser=parser,
        task=task,
        markers=build_marker_vocabulary(settings, examples),
        extent=extent,
    )
    return TrainingPlan(data, specification, notes)


def locate_encoder(settings: Settings, language: str) -> str:
    if settings.init_from:
        return str(resolve_run_directory(settings.init_from).absolute() / ENCODER_DIRECTORY)
    return settings.get_encoder_name(language)


def _select_training_subset(data: TrainingData, size: int) -> TrainingData:
    """Labels, types, extent and digest remain those of the whole split."""
    if size > len(data.train):
        raise InputError(
            f"train_size={size} exceeds the {len(data.train):,} training examples of {data.name}, "
            "which exclude any that are held out as dev."
        )
    return replace(data, train=select_subset(data.train, size))


def _extend_epochs(settings: Settings, data: TrainingData) -> Settings:
    assert settings.batch_size and settings.epochs
    pair_count = int(data.task.count_candidate_pairs(data.train.summary).sum())
    instance_count = len(data.train) if settings.reads_text_once else pair_count
    if not pair_count and not settings.uses_spans:
        raise InputError(f"The train_size={settings.train_size} examples of {data.name} have no entity pair.")
    steps_per_epoch = math.ceil(instance_count / settings.batch_size)
    step_count = min(
        max(_SUBSET_EPOCH_COUNT * steps_per_epoch, _MIN_SUBSET_STEP_COUNT), _MAX_SUBSET_STEP_COUNT
    )
    return settings.replace_values(epochs=max(settings.epochs, math.ceil(step_count / steps_per_epoch)))


def _choose_parser(cache: Cache, dataset: str, settings: Settings) -> ParserInfo | None:
    if settings.random_graph and settings.graph_control:
        raise InputError(f"Choose random_graph=True or graph_control={settings.graph_control!r}, not both.")
    if not settings.uses_graph:
        if settings.control:
            raise InputError(
                f"The {settings.control} control replaces a parser's graph, "
                f"and model={settings.model!r} with parser=None uses none."
            )
        return None
    names = [parser.name for parser in cache.list_current_parsers(dataset)]
    if settings.parser is None and len(names) != 1:
        advice = f"Choose one with --parser: {', '.join(names)}." if names else "Run `relgraph parse` first."
        raise InputError(
            f"{settings.model} needs graphs, and {dataset} has them from {len(names)} parsers. {advice}"
        )
    return cache.get_parser_info(dataset, settings.parser or names[0])
