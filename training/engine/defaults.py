"""Defaults that depend on the data. A stored run of format 1 or 2 keeps those that it started with, so it resumes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from relgraph.schemas.errors import InputError
from relgraph.training.artifacts.manifest import (
    MANIFEST_FILE,
    RunSpecification,
    read_manifest,
)
from relgraph.training.artifacts.run_location import resolve_run_directory
from relgraph.training.data.extent import measure_extent
from relgraph.training.data.splits import compute_training_digest
from relgraph.training.engine.output_directory import read_unfinished_specification
from relgraph.training.engine.plan import FOOTER_DIGEST_PREFIX, TrainingData
from relgraph.training.settings import PAIR_SETTINGS, RESIDUAL_MODELS, SPAN_MODEL, Settings

# A one-pass model has a graph only with a named parser, and would ignore these.
_GRAPH_SETTINGS = (
    "random_graph",
    "graph_control",
    "depth",
    "self_loops",
    "activation",
    "residual",
    "normalisation",
)


# configs/recommended.toml has the same values, for use beside a model's name.
RECOMMENDED_RECIPE = {
    "marker_start": "words",
    "position_tags": True,
    "entity_words": True,
    "shared_directions": True,
    "label_smoothing": 0.1,
    "layer_rate_ratio": 5.6,
}
# These decide what a run's weights mean.
_ARCHITECTURE_SETTINGS = (
    *("model", "entities", "encoder", "markers", "position_tags", "entity_words", "shared_directions"),
    *("depth", "self_loops", "activation", "residual", "normalisation"),
    *("transmit_layers", "scorer", "pooling", "relation_bases"),
)
_INHERITED_SETTINGS = ("parser", "random_graph", "graph_control", "max_length", *RECOMMENDED_RECIPE)


def inherit_settings(settings: Settings) -> Settings:
    """With `init_from`, the source run's architecture, and its recipe where `settings` has none."""
    if not settings.init_from:
        return settings
    manifest = read_manifest(resolve_run_directory(settings.init_from))
    if manifest.export:
        raise InputError(f"init_from={settings.init_from!r} is an exported model. Name its run instead.")
    source = manifest.settings.model_dump()
    if manifest.settings.model in RESIDUAL_MODELS:
        source["residual"] = bool(source["residual"])
    for name in settings.model_fields_set.intersection(_ARCHITECTURE_SETTINGS):
        if getattr(settings, name) != source[name]:
            raise InputError(
                f"{settings.init_from} has {name}={source[name]!r}, so a run that starts from it cannot have "
                f"{name}={getattr(settings, name)!r}. Leave that setting out."
            )
    names = {*_ARCHITECTURE_SETTINGS, *_INHERITED_SETTINGS} - settings.model_fields_set
    return settings.model_copy(update={name: source[name] for name in names})


def apply_recipe(settings: Settings, data: TrainingData, stored_runs: Sequence[Path]) -> Settings:
    """Listed pairs get the recommended recipe, unless a model is named or a stored run began without it."""
    if "model" in settings.model_fields_set or settings.entities or data.task.pairs != "listed":
        return settings
    recipe = {
        name: value for name, value in RECOMMENDED_RECIPE.items() if name not in settings.model_fields_set
    }
    stored = [each.settings for each in _iterate_specifications(stored_runs)]
    if stored and not any(each == each.replace_values(**recipe) for each in stored):
        return settings
    return settings.model_copy(update=recipe)


def choose_model(settings: Settings, data: TrainingData, stored_runs: Sequence[Path]) -> str:
    if "model" in settings.model_fields_set:
        return settings.model
    if settings.entities:
        return SPAN_MODEL
    needs_pair_head = (
        data.task.pairs == "listed"
        or not settings.model_fields_set.isdisjoint({"markers", *PAIR_SETTINGS})
        or (settings.parser is None and not settings.model_fields_set.isdisjoint(_GRAPH_SETTINGS))
        or any(not stored.is_document_level for stored in _iterate_old_settings(stored_runs))
    )
    if needs_pair_head:
        return settings.model
    has_documents = measure_extent(data.train, data.task, prefers_sentences=True).sentence_count > 1
    return "atlop" if has_documents or data.task.metric == "docred" else SPAN_MODEL


def fill_stored_defaults(settings: Settings, data: TrainingData, stored_runs: Sequence[Path]) -> Settings:
    """Those formats had no typed markers or fitted threshold for document heads, and no residual in GCN and GAT."""
    if (
        settings.is_document_level
        and settings.fit_threshold is None
        and data.task.negative_label
        and data.dev
    ):
        stored = (each.settings for each in _iterate_specifications(stored_runs))
        if not any(each.is_document_level and each.fit_threshold is None for each in stored):
            settings = settings.replace_values(fit_threshold=True)
    if (
        settings.model in RESIDUAL_MODELS
        and settings.residual is None
        and any(
            each.settings.model in RESIDUAL_MODELS and each.settings.residual is None
            for each in _iterate_specifications(stored_runs)
        )
    ):
        return settings.replace_values(residual=False)
    if settings.is_document_level and settings.markers is None and any(_iterate_old_settings(stored_runs)):
        return settings.replace_values(markers="plain")
    return settings


def keep_stored_digest(data: TrainingData, stored_runs: Sequence[Path]) -> TrainingData:
    """Those formats had the digest of the records for a split of any size."""
    stored_digests = [each.data_digest for each in _iterate_specifications(stored_runs)]
    if data.digest.startswith(FOOTER_DIGEST_PREFIX) and not all(
        digest.startswith(FOOTER_DIGEST_PREFIX) for digest in stored_digests
    ):
        return replace(data, digest=compute_training_digest(data.train, data.dev))
    return data


def _iterate_old_settings(directories: Sequence[Path]) -> Iterator[Settings]:
    return (each.settings for each in _iterate_specifications(directories) if each.extent is None)


def _iterate_specifications(directories: Sequence[Path]) -> Iterator[RunSpecification]:
    for directory in directories:
        stored = read_unfinished_specification(directory)
        if stored is None and (directory / MANIFEST_FILE).exists():
            with suppress(InputError):  # the check of the output directory reports it
                stored = read_manifest(directory)
        if stored:
            yield stored
