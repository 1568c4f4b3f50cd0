"""Training the runs of a grid that are still missing. Any number of processes may share one directory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from relgraph.schemas.cache.store import Cache
from relgraph.schemas.errors import InputError
from relgraph.schemas.utils.progress import console
from relgraph.schemas.utils.storage import remove_credentials
from relgraph.training.analysis.comparison import pruning
from relgraph.training.analysis.comparison.directory import (
    SPECIFICATION_FILE,
    ComparisonSpecification,
    GoldFacts,
    RunResult,
    check_comparison_directory,
    get_run_directory,
    read_run_result,
    write_record,
)
from relgraph.training.analysis.comparison.grid import Variant
from relgraph.training.analysis.comparison.reported_split import OtherDatasetSplit, OwnSplit, ReportedSplit
from relgraph.training.analysis.comparison.results import Comparison
from relgraph.training.artifacts.data_hashes import HASHES_FILE, DataHashes
from relgraph.training.artifacts.manifest import MANIFEST_FILE, read_manifest, verify_checksums
from relgraph.training.artifacts.run_location import is_pruned
from relgraph.training.engine.defaults import fill_stored_defaults
from relgraph.training.engine.output_directory import RunConflictError
from relgraph.training.engine.plan import TrainingData, TrainingPlan, make_training_plan
from relgraph.training.engine.resources import RunResources
from relgraph.training.engine.trainer import train_run
from relgraph.training.evaluation.metrics import collect_gold_facts
from relgraph.training.inference.loading import load_predictor
from relgraph.training.settings import Settings


def run_comparison(
    cache: Cache,
    data: TrainingData,
    variants: Mapping[Variant, Settings],
    seeds: Sequence[int],
    out: Path,
    *,
    test_dataset: str | None = None,
    device: str | None = None,
    keep_weights: bool = False,
) -> Comparison:
    """`variants` maps each variant to the settings of its config file."""
    check_comparison_directory(out)
    if not data.dev:
        raise InputError(f"A comparison selects on dev, and {data.name} has no labelled dev examples.")
    test_dataset = None if test_dataset == data.name else test_dataset
    split = OtherDatasetSplit(cache, test_dataset, data) if test_dataset else OwnSplit(data)

    # Everything is checked before any training.
    stored_runs = sorted(out.glob("runs/*"))
    plans = {
        variant: make_training_plan(
            cache, data, fill_stored_defaults(variant.build_settings(settings, seeds[0]), data, stored_runs)
        )
        for variant, settings in variants.items()
    }
    specification = ComparisonSpecification(
        cache=remove_credentials(cache.storage.location),
        dataset=data.name,
        split=split.name,
        split_digest=split.digest,
        variants=list(variants),
        seeds=list(seeds),
        test_dataset=test_dataset,
    )
    resources = _share_resources(RunResources(cache, data, is_shared=True), plans)
    runner = _Runner(out, specification, split, plans, resources, device, keep_weights)
    for variant in variants:
        runner.check_variant(variant)

    write_record(out, SPECIFICATION_FILE, specification)
    gold = collect_gold_facts(split.examples, split.negative_label)
    write_record(out, specification.gold_path, GoldFacts(facts=sorted(gold)))
    # Seed by seed, so that an interrupted comparison already has every variant.
    runs = [(variant, seed) for seed in seeds for variant in variants]
    for run_number, (variant, seed) in enumerate(runs, 1):
        if not runner.is_finished(variant, seed):
            console.print(f"Run {run_number} of {len(runs)}: {variant.name}, seed {seed}")
            runner.finish_run(variant, seed)
            runner.prune_variant(variant)

    with FileLock(out / ".lock"):  # the last process to write has then read every result
        for variant in variants:
            runner.prune_variant(variant)
        comparison = Comparison.read(out)
        comparison.save_tables()
    return comparison


def _share_resources(
    root: RunResources, plans: Mapping[Variant, TrainingPlan]
) -> dict[Variant, RunResources]:
    by_data = {
        (variant.train_size, variant.config): root.derive_resources(plan.data, variant.config)
        for variant, plan in plans.items()
    }
    return {variant: by_data[variant.train_size, variant.config] for variant in plans}


@dataclass(frozen=True)
class _Runner:
    out: Path
    specification: ComparisonSpecification
    split: ReportedSplit
    plans: Mapping[Variant, TrainingPlan]
    resources: Mapping[Variant, RunResources]
    device: str | None
    keep_weights: bool

    def check_variant(self, variant: Variant) -> None:
        """Raise for missing graphs, and for stored runs that cannot join the comparison."""
        plan = self.plans[variant]
        self.split.check_plan(plan)
        self.resources[variant].get_graphs(plan.specification.parser, "train")
        for seed in self.specification.seeds:
            directory = get_run_directory(self.out, variant, seed)
            if not (directory / MANIFEST_FILE).exists():
                continue
            manifest = read_manifest(directory)
            if not manifest.matches_specification(plan.with_seed(seed).specification):
                raise InputError(
                    f"{directory} was trained with other settings, data or graphs. Choose another --out."
                )
            if HASHES_FILE in manifest.checksums:
                verify_checksums(directory, manifest, [HASHES_FILE])
                self.split.check_hashes(DataHashes.from_run_directory(directory))

    def is_finished(self, variant: Variant, seed: int) -> bool:
        result = read_run_result(self.out, self.specification, variant, seed)
        specification = self.plans[variant].with_seed(seed).specification
        return bool(
            result and result.manifest.matches_specification(specification) and self.split.is_current(result)
        )

    def finish_run(self, variant: Variant, seed: int) -> None:
        directory = get_run_directory(self.out, variant, seed)
        try:
            with pruning.try_lock_run(directory) as is_locked:
                if not is_locked or self.is_finished(variant, seed):
                    raise RunConflictError
                result = self._train_and_score_run(variant, seed, directory)
                write_record(self.out, self.specification.get_result_path(variant, seed), result)
        except RunConflictError:
            console.print(f"Skipping {directory}: another process holds its lock or has finished it.")

    def prune_variant(self, variant: Variant) -> None:
        if not self.keep_weights:
            seeds = (seed for seed in self.specification.seeds if self.is_finished(variant, seed))
            pruning.prune_runs([get_run_directory(self.out, variant, seed) for seed in seeds])

    def _train_and_score_run(self, variant: Variant, seed: int, directory: Path) -> RunResult:
        plan, resources = self.plans[variant].with_seed(seed), self.resources[variant]
        is_stored = (directory / MANIFEST_FILE).exists()
        if is_stored and not is_pruned(directory):
            manifest = read_manifest(directory)
            predictor = load_predictor(directory, manifest, self.device)
        else:
            if is_stored:
                console.print(
                    f"{directory} has no scores on this split and no weights, so it is trained again."
                )
            run = train_run(resources, plan, directory, overwrite=is_stored, device=self.device)
            assert run, "only the first process of torchrun gets a result"
            manifest, predictor = run
            if self.keep_weights:
                pruning.unmark_prunable(directory)
            else:
                pruning.mark_prunable(directory, manifest)
        return self.split.score_run(directory, predictor, manifest, plan, resources)
