"""A trained model, from raw text to relations."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self, overload

from more_itertools import chunked, map_reduce

from relgraph.api.datasets import Location
from relgraph.api.exporting import ensure_int8_export
from relgraph.api.extraction import (
    annotate_documents,
    check_recognizer_options,
    create_annotator,
    map_to_run_types,
    read_documents,
)
from relgraph.api.predictions import build_prediction_record
from relgraph.api.remote_run import RemoteRun
from relgraph.api.run_parser import RunParser
from relgraph.extraction.annotator import Annotator
from relgraph.extraction.recognizers.base import Recognizer
from relgraph.extraction.recognizers.registry import load_recognizer
from relgraph.extraction.writers.registry import check_output, write_triples
from relgraph.pipeline.readers import (
    ReadOptions,
    RejectedRecord,
    example_from_record,
    example_to_record,
    is_single_record,
    iterate_records,
    stream_examples,
)
from relgraph.schemas.cache.store import Cache
from relgraph.schemas.errors import InputError
from relgraph.schemas.records import Example, Failure, Text
from relgraph.schemas.triples import Triple
from relgraph.schemas.utils.progress import PredictionProgress, console
from relgraph.schemas.utils.storage import is_url
from relgraph.training.artifacts.manifest import read_manifest
from relgraph.training.artifacts.run_location import resolve_run_directory
from relgraph.training.data.extent import describe_passages
from relgraph.training.data.graph_arrays import GraphArrays
from relgraph.training.data.instances import EncodingLog
from relgraph.training.data.task import Prediction
from relgraph.training.evaluation.evaluator import Evaluation, evaluate_split
from relgraph.training.inference.loading import load_predictor
from relgraph.training.inference.operating_point import OperatingPoint, choose_operating_point
from relgraph.training.inference.predictor import Predictor

Record = dict[str, Any]
_Result = list[Prediction] | Failure

_PARSER_CHUNK_SIZE = 256  # texts


class Model:
    """What `relgraph.load` returns. `close`, or a `with` block, ends its parser's process early.

    Several threads may call it at once.
    """

    def __init__(
        self,
        run: Location,
        *,
        parser: str | None = None,
        allow_other_parser: bool = False,
        device: str | None = None,
        int8: bool = False,
        threads: int | None = None,
        start_parser: bool = False,
        is_lazy: bool = False,
    ) -> None:
        """With `is_lazy` the weights load on first use, so that a bad argument is refused before that."""
        if threads is not None and threads < 1:
            raise InputError(f"--threads must be at least 1, not {threads}.")
        self._remote_run = RemoteRun(run) if isinstance(run, str) and is_url(run) else None
        if self._remote_run:
            self.directory = self._remote_run.download_manifest()
        else:
            self.directory = resolve_run_directory(run if isinstance(run, str) else Path(run))
        self.is_downloaded = self.directory != Path(run)
        self.manifest = read_manifest(self.directory)
        self._parser = RunParser(
            self.manifest,
            parser,
            allow_other_parser=allow_other_parser,
            is_downloaded=self.is_downloaded,
        )
        self._device, self._int8, self._threads = device, int8, threads
        self._recognizers: dict[str, Recognizer] = {}
        self._recognizer_lock = threading.Lock()
        if start_parser and self.manifest.parser:
            self._parser.get_process()
        if not is_lazy:
            _ = self.predictor

    @cached_property
    def predictor(self) -> Predictor:
        if self._remote_run:
            self._remote_run.download_files()
        directory, manifest = self.directory, self.manifest
        if self._int8:
            directory = ensure_int8_export(directory, manifest, self._device)
            manifest = read_manifest(directory)
        return load_predictor(directory, manifest, self._device, thread_count=self._threads)

    def resolve_parser_fingerprint(self) -> str | None:
        """Of the parser that this model would start here."""
        return self._parser.resolve_parser().info.fingerprint if self.manifest.parser else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._parser.close()

    @overload
    def predict(self, records: Mapping[str, Any], **options: str | None) -> Record: ...
    @overload
    def predict(self, records: Iterable[Mapping[str, Any]], **options: str | None) -> list[Record]: ...
    def predict(self, records: Any, **options: str | None) -> Record | list[Record]:
        """Fill in `relations`, each with a `score`, for one record or many.

        Many are an iterable of dicts, a DataFrame, an Arrow table or a Hugging Face Dataset.

        A record has `text`, and either `entities` or `head` and `tail`. Where it names no pair, every
        ordered pair is scored. If the parser or the model cannot read it, it comes back with `error` instead.
        `options` are `language` and `offsets`, as for reading a file.
        """
        if is_single_record(records):
            return self.predict([records], **options)[0]
        if isinstance(records, str | os.PathLike):
            raise InputError(
                "predict takes records, such as {'text': ..., 'head': ..., 'tail': ...}; see predict_file."
            )
        examples = (
            example_from_record(
                record, model_language=self.manifest.language, default_id=f"row-{number}", **options
            )
            for number, record in enumerate(iterate_records(records), 1)
        )
        return list(self.stream_predictions(examples))

    def predict_file(self, source: Location, *, batch_size: int = 1024, **options: Any) -> Iterator[Record]:
        """Stream the predictions for a file in any input format, or "-" for standard input.

        `options` are those for reading, such as `format`, `encoding` and `skip_bad`.
        """
        examples = stream_examples(
            source, ReadOptions(**options), console.print, model_language=self.manifest.language
        )
        return self.stream_predictions(examples, batch_size)

    @overload
    def extract(self, *sources: Any, out: Location, **options: Any) -> int: ...
    @overload
    def extract(self, *, text: str, **options: Any) -> list[Triple]: ...
    @overload
    def extract(self, *sources: Any, **options: Any) -> Iterator[Triple]: ...
    def extract(
        self,
        *sources: Any,
        text: str | None = None,
        out: Location | None = None,
        out_format: str | None = None,
        overwrite: bool = False,
        threshold: float | None = None,
        min_precision: float | None = None,
        signatures: str = "auto",
        recognizer: str | None = None,
        type_map: Mapping[str, str] | None = None,
        **read_options: Any,
    ) -> int | list[Triple] | Iterator[Triple]:
        """Find the entities of raw text, and the triples between them; docs/extraction.md explains the options.

        A source is the path of a text file, a directory or a table, "-" for standard input, a list of texts, or a
        table in memory. Its triples are streamed. Those of `text`, which is one document, come as a list. With
        `out` they are written there instead, and their number is returned.
        """
        manifest = self.manifest
        check_recognizer_options(manifest, recognizer, type_map)
        point = choose_operating_point(
            manifest, threshold, min_precision, signatures, has_given_entities=recognizer is not None
        )
        if out is not None:
            check_output(out, format=out_format, overwrite=overwrite)
        documents = read_documents(sources, text, out, read_options)
        blocks = annotate_documents(self.create_annotator(point, recognizer, type_map), manifest, documents)
        if out is not None:
            return write_triples(blocks, out, format=out_format, overwrite=overwrite)
        triples = (triple for block in blocks for triple in block.triples)
        return triples if text is None else list(triples)

    def create_annotator(
        self, point: OperatingPoint, recognizer: str | None, type_map: Mapping[str, str] | None
    ) -> Annotator:
        manifest = self.manifest
        if manifest.parser:
            self._parser.get_process()
        mapped = None
        if recognizer is not None:
            with self._recognizer_lock:
                if recognizer not in self._recognizers:
                    self._recognizers[recognizer] = load_recognizer(
                        recognizer, language=manifest.language, device=self._device
                    )
            mapped = map_to_run_types(manifest, self._recognizers[recognizer], type_map or {})
        parse_texts = self._parser.parse_examples if manifest.parser else None
        return create_annotator(self.predictor, manifest, point, mapped, parse_texts)

    def evaluate(
        self,
        cache: Location,
        dataset: str | None = None,
        split: str = "test",
        parser: str | None = None,
        *,
        allow_overlap: bool = False,
        threshold: float | None = None,
        min_precision: float | None = None,
        signatures: str = "auto",
    ) -> Evaluation:
        """Predict and score a cached split, by default of the dataset and the graphs that the model was trained on.

        A split that has changed since training and now holds training texts is refused unless `allow_overlap`.
        The last three options are those of `extract`, and apply to the scores with the run's own entities.
        """
        point = None
        if self.manifest.settings.entities:
            point = choose_operating_point(self.manifest, threshold, min_precision, signatures)
        elif (threshold, min_precision, signatures) != (None, None, "auto"):
            raise InputError(
                "threshold, min_precision and signatures need a run that was trained with --entities."
            )
        dataset = dataset or self.manifest.dataset
        if not parser:
            self._parser.check_cached_graphs(Cache(cache), dataset)
        return evaluate_split(
            self.predictor,
            self.manifest,
            self.directory,
            Cache(cache),
            dataset,
            split,
            parser=parser,
            allow_overlap=allow_overlap,
            point=point,
        )

    def stream_predictions(
        self,
        records: Iterator[Example | RejectedRecord],
        batch_size: int = 1024,
        counts: Counter[str] | None = None,
    ) -> Iterator[Record]:
        """At the end, the number of texts that were split is added to `counts`, or else printed."""
        progress, split_count = PredictionProgress(), 0

        def predict_batch(batch: Sequence[Example], graphs: Sequence[GraphArrays] | None) -> list[_Result]:
            nonlocal split_count
            errors: dict[int, str] = {}
            log = EncodingLog(errors)
            predictions = self.predictor.predict_examples(batch, graphs, log, progress)
            split_count += len(log.split_examples)
            return [
                Failure(errors[index]) if index in errors else each for index, each in enumerate(predictions)
            ]

        while batch := list(islice(records, batch_size)):
            examples = [record for record in batch if isinstance(record, Example)]
            results = iter(
                self._parse_and_predict(examples, predict_batch)
                if self.manifest.parser and examples
                else predict_batch(examples, None)
            )
            for record in batch:
                if isinstance(record, RejectedRecord):
                    yield {"id": record.id, "relations": None, "error": record.reason}
                elif isinstance(result := next(results), Failure):
                    yield example_to_record(record) | {"relations": None, "error": result.reason}
                else:
                    yield build_prediction_record(record, result)
        if counts is None:
            for note in describe_passages(split_count, self.manifest.extent):
                console.print(note)
        else:
            counts.update(split_texts=split_count)

    def _parse_and_predict(
        self,
        examples: Sequence[Example],
        predict_batch: Callable[[Sequence[Example], Sequence[GraphArrays]], list[_Result]],
    ) -> list[_Result]:
        """A CPU parser uses one core, so the model predicts one chunk while the next is parsed."""
        process = self._parser.get_process()
        rows = map_reduce(range(len(examples)), lambda row: examples[row].parser_input)
        chunks = list(chunked(rows, len(rows) if process.parser.uses_gpu else _PARSER_CHUNK_SIZE))
        results: dict[int, _Result] = {}

        def predict_chunk(graphs: Mapping[int, GraphArrays]) -> None:
            chunk_results = predict_batch([examples[row] for row in graphs], list(graphs.values()))
            results.update(zip(graphs, chunk_results, strict=True))

        def parse_chunk(texts: Sequence[Text]) -> dict[int, GraphArrays]:
            graphs: dict[int, GraphArrays] = {}
            for text, result in zip(texts, self._parser.parse_texts(texts), strict=True):
                if isinstance(result, Failure):
                    results.update(dict.fromkeys(rows[text], result))
                else:
                    graphs.update(dict.fromkeys(rows[text], self._parser.convert_graph(result)))
            return graphs

        with ThreadPoolExecutor(1) as pool:
            run = pool.map if len(chunks) > 1 and self._threads != 1 else map
            list(run(predict_chunk, map(parse_chunk, chunks)))
        return [results[row] for row in range(len(examples))]


def load(
    run: Location,
    *,
    parser: str | None = None,
    allow_other_parser: bool = False,
    device: str | None = None,
    int8: bool = False,
    threads: int | None = None,
) -> Model:
    """Load a run from its directory, its URL in an object store or its Hugging Face name.

    New text is parsed as the training data was. `parser` is a spec that says where that parser is now; one
    with another fingerprint is refused unless `allow_other_parser`. `int8` quantises the encoder, for a CPU.
    `threads` limits the CPU threads of the model.
    """
    return Model(
        run, parser=parser, allow_other_parser=allow_other_parser, device=device, int8=int8, threads=threads
    )
