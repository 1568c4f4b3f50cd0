"""What runs on one dataset with one encoder can share."""

import copy
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import torch

from relgraph.schemas.cache.store import Cache
from relgraph.schemas.metadata import ParserInfo
from relgraph.training.artifacts.manifest import RunSpecification
from relgraph.training.artifacts.run_location import resolve_run_directory
from relgraph.training.data.markers import get_marker_text
from relgraph.training.data.relation_task import RelationTaskModule
from relgraph.training.data.stored_graphs import StoredGraphs, copy_graphs
from relgraph.training.data.training_instances import TrainingInstances
from relgraph.training.engine.fine_tuning import copy_run_weights
from relgraph.training.engine.plan import TrainingData, locate_encoder
from relgraph.training.evaluation.encoded_split import EncodedSplit
from relgraph.training.inference.torch_predictor import TorchPredictor
from relgraph.training.models.relation_model import RelationModel
from relgraph.training.pretrained import load_backbone, load_tokenizer, make_splitter

_Encoded = TypeVar("_Encoded")


class PretrainedEncoder:
    def __init__(self, name: str) -> None:
        random_state = torch.get_rng_state()
        self._tokenizer, self._backbone = load_tokenizer(name), load_backbone(name)
        self._initialises_pooler = not torch.equal(random_state, torch.get_rng_state())

    def create_predictor(
        self, specification: RunSpecification, *, is_last_use: bool = False
    ) -> TorchPredictor:
        """An untrained model, which depends on `specification` alone."""
        backbone: Any = self._backbone if is_last_use else copy.deepcopy(self._backbone)
        settings, markers = specification.settings, specification.markers
        torch.default_generator.manual_seed(settings.seed)
        if self._initialises_pooler:
            # A seed's weights are defined as those after loading, which draws a pooler that the files lack.
            torch.randn(backbone.config.hidden_size, backbone.config.hidden_size)
        size = backbone.get_input_embeddings().num_embeddings
        backbone.resize_token_embeddings(size + len(markers), mean_resizing=False)
        if settings.marker_start == "words" or settings.is_document_level:
            table, splitter = backbone.get_input_embeddings().weight.data, make_splitter(self._tokenizer)
            for row, marker in enumerate(markers, size):
                table[row] = table[splitter.tokenise_text(get_marker_text(marker)).ids].mean(0)
        model = RelationModel(backbone, specification.task, settings)
        if settings.init_from:
            copy_run_weights(resolve_run_directory(settings.init_from), model, specification)
        model.encoder.check_support()
        return TorchPredictor(model, self._tokenizer, markers, specification.extent)


class RunResources:
    """Loads each part on first use. Unless `is_shared`, it serves one run, which gets the encoder without a copy."""

    def __init__(self, cache: Cache, data: TrainingData, *, is_shared: bool = False) -> None:
        self._cache, self._data, self._is_shared = cache, data, is_shared
        self._encoders: dict[str, PretrainedEncoder] = {}
        self._graphs: dict[Hashable, StoredGraphs] = {}
        self._instances: dict[Hashable, tuple[int | None, object]] = {}
        self._config: str | None = None

    def derive_resources(self, data: TrainingData, config: str | None) -> "RunResources":
        """For a subset of train. It shares the encoders, and the encoded dev and test splits of the same `config`."""
        derived = copy.copy(self)
        derived._data, derived._config, derived._graphs = data, config, {}
        return derived

    def create_predictor(self, specification: RunSpecification) -> TorchPredictor:
        name = locate_encoder(specification.settings, specification.language)
        encoder = self._encoders.get(name) or PretrainedEncoder(name)
        if self._is_shared:
            self._encoders[name] = encoder
        return encoder.create_predictor(specification, is_last_use=not self._is_shared)

    def get_training_instances(
        self, task_module: RelationTaskModule, parser: ParserInfo | None
    ) -> TrainingInstances:
        graphs = self.get_graphs(parser, "train", with_labels=task_module.settings.uses_custom_layer)
        return self._get_encoded(
            task_module, parser, "train", lambda: TrainingInstances(task_module, self._data.train, graphs)
        )

    def get_encoded_split(
        self, task_module: RelationTaskModule, parser: ParserInfo | None, split: str
    ) -> EncodedSplit:
        """`split` is dev or test."""
        examples, graphs = (
            self._data.test if split == "test" else self._data.dev,
            self.get_graphs(parser, split, with_labels=task_module.settings.uses_custom_layer),
        )
        return self._get_encoded(
            task_module, parser, split, lambda: EncodedSplit(task_module, examples, graphs, is_reused=True)
        )

    def count_failed_parses(self, parser: ParserInfo | None, *splits: str) -> int:
        return sum(graphs.failed_count for split in splits if (graphs := self.get_graphs(parser, split)))

    def get_graphs(
        self, parser: ParserInfo | None, split: str, *, with_labels: bool = False
    ) -> StoredGraphs | None:
        if parser is None:
            return None
        assert self._is_shared or split != "test"
        data, fingerprint = self._data, (parser.fingerprint, with_labels)
        if (fingerprint, split) not in self._graphs:
            # One pass over the cache serves all splits. A single run needs no graphs for test.
            examples = data.train + data.dev + (data.test if self._is_shared else data.test[:0])
            graphs = copy_graphs(
                self._cache, data.name, parser, examples.read_text_keys(), with_labels=with_labels
            )
            test_start = len(data.train) + len(data.dev)
            self._graphs[fingerprint, "train"] = graphs[: len(data.train)]
            self._graphs[fingerprint, "dev"] = graphs[len(data.train) : test_start]
            if self._is_shared:
                self._graphs[fingerprint, "test"] = graphs[test_start:]
        return self._graphs[fingerprint, split]

    def _get_encoded(
        self,
        task_module: RelationTaskModule,
        parser: ParserInfo | None,
        split: str,
        create: Callable[[], _Encoded],
    ) -> _Encoded:
        """Random graphs depend on the seed, and only the latest seed's are kept."""
        settings = task_module.settings
        key = (
            split,
            settings.train_size if split == "train" else None,
            self._config,
            parser and parser.fingerprint,
            settings.encoder,
            settings.markers,
            settings.is_document_level,
            settings.uses_spans,
            settings.entities,
            settings.control,
            task_module.extent,
            task_module.task.arc_labels,
        )
        seed = settings.seed if settings.random_graph else None
        if key not in self._instances or self._instances[key][0] != seed:
            self._instances[key] = seed, create()
        return cast(_Encoded, self._instances[key][1])
