"""From a cache to a run directory."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import torch

from relgraph.schemas.errors import RelgraphError
from relgraph.schemas.utils.progress import console
from relgraph.training.artifacts.manifest import Manifest
from relgraph.training.artifacts.run_directory import save_run
from relgraph.training.artifacts.run_location import resolve_run_directory
from relgraph.training.data.diagnostics import describe_training_instances
from relgraph.training.data.graph_arrays import describe_failed_parses
from relgraph.training.engine.dev_split import DevSplit
from relgraph.training.engine.fine_tuning import add_source_texts
from relgraph.training.engine.loop import run_training_loop
from relgraph.training.engine.output_directory import (
    CHECKPOINT_FILE,
    check_output_directory,
    delete_training_state,
    lock_output_directory,
)
from relgraph.training.engine.plan import TrainingPlan
from relgraph.training.engine.resources import RunResources
from relgraph.training.engine.signals import defer_signals
from relgraph.training.engine.threshold import fit_negative_offset
from relgraph.training.inference.torch_predictor import TorchPredictor
from relgraph.training.ops.devices import start_training_worker


class TrainedRun(NamedTuple):
    manifest: Manifest
    predictor: TorchPredictor


def train_run(
    resources: RunResources,
    plan: TrainingPlan,
    out: Path,
    *,
    overwrite: bool = False,
    device: str | None = None,
    tensorboard: bool = False,
    checkpoint_seconds: float = 300,
) -> TrainedRun | None:
    """Train, or resume an unfinished run in `out`. Of several processes, only the first gets a result."""
    specification, data = plan.specification, plan.data
    settings = specification.settings
    check_output_directory(out, specification, overwrite=overwrite)
    with ExitStack() as signal_stack, start_training_worker(device) as worker, ExitStack() as stack:
        with ThreadPoolExecutor(1) as pool:  # Arrow decodes the graphs without the interpreter lock
            graphs = pool.submit(resources.get_graphs, specification.parser, "train")
            predictor = resources.create_predictor(specification)
            graphs.result()
        predictor.model.to(worker.device)
        instances = resources.get_training_instances(predictor.task_module, specification.parser)
        dev = DevSplit(
            predictor, data, resources.get_encoded_split(predictor.task_module, specification.parser, "dev")
        )
        instances.check_document_sizes()
        dev.split.check_document_sizes()
        failed_count = resources.count_failed_parses(specification.parser, "train", "dev")
        is_main_process = worker.rank == 0
        if is_main_process:
            stack.enter_context(lock_output_directory(out, specification, overwrite=overwrite))
            for note in (
                *plan.notes,
                *([] if data.is_large else data.overlap_notes),
                *describe_failed_parses(failed_count, "train and dev"),
                *describe_training_instances(instances),
            ):
                console.print(note)
        if worker.world_size > 1:
            torch.distributed.barrier()
        signals = signal_stack.enter_context(defer_signals())  # also while the finished run is saved
        history = run_training_loop(
            predictor,
            instances,
            dev.compute_scores,
            worker,
            checkpoint=out / CHECKPOINT_FILE,
            checkpoint_seconds=checkpoint_seconds,
            log=stack.enter_context(
                _open_logger(out / "tensorboard" if tensorboard and is_main_process else None)
            ),
            signals=signals,
        )
        if not is_main_process:
            return None
        if history:
            for note in (
                data.overlap_notes if data.is_large else []
            ):  # hashing would have delayed the first step
                console.print(note)
            if settings.fit_threshold:
                history.negative_offset = fit_negative_offset(predictor, dev.split)
                predictor.model.shift_negative_logit(history.negative_offset)
            calibration = dev.calibrate_predictor()
            # At the threshold that the run will use.
            if history.negative_offset or (calibration and settings.entities):
                history.dev = dev.compute_scores()
            versions = {name: version(name) for name in ("relgraph", "torch", "transformers")}
            manifest = Manifest(
                **dict(specification),
                history=history,
                versions=versions,
                failed_parse_count=failed_count,
                calibration=calibration,
                entity_profile=data.entity_profile,
            )
            hashes = data.hashes
            if settings.init_from:
                hashes = add_source_texts(hashes, resolve_run_directory(settings.init_from))
            manifest = save_run(out, predictor.model, predictor.tokenizer, manifest, hashes)
            delete_training_state(out)
            return TrainedRun(manifest, predictor)
    raise RelgraphError(f"A signal stopped training. The same call resumes the run in {out}.")


@contextmanager
def _open_logger(directory: Path | None) -> Iterator[Callable[[str, float, int], None]]:
    if directory is None:
        yield lambda name, value, step: None
        return
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(directory) as writer:
        yield writer.add_scalar
