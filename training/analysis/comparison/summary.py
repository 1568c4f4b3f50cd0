"""The tables of a comparison's finished runs, and the tests between its variants."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from relgraph.training.analysis.comparison.directory import (
    ComparisonSpecification,
    RunResult,
    get_dev_f1,
    get_run_directory,
)
from relgraph.training.analysis.comparison.grid import Variant
from relgraph.training.analysis.comparison.pruning import find_best_run
from relgraph.training.artifacts.run_location import is_pruned
from relgraph.training.evaluation.bootstrap import (
    compute_gain_interval,
    resample_mean_f1,
    resample_mean_strict_f1,
)
from relgraph.training.evaluation.metrics import Fact, collect_predicted_facts
from relgraph.training.evaluation.significance import compare_to_baseline, confirm_verdict


class Contrast(NamedTuple):
    """One variant against another. The fields are columns of the summary."""

    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    epsilon_min: float | None = None
    verdict: str | None = None


@dataclass(frozen=True)
class ComparisonSummary:
    """`runs` and `summary` are DataFrames."""

    directory: Path
    specification: ComparisonSpecification
    run_results: dict[Variant, dict[int, RunResult]]  # by seed; only variants that have some
    gold: Set[Fact] | None = None  # None in a comparison of release 0.1.0

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row for each run."""
        return pd.DataFrame(
            {
                **self._get_variant_columns(variant),
                "seed": seed,
                "dev_f1": get_dev_f1(run_result.manifest),
                "split": self.specification.split,
                **run_result.scores.model_dump(exclude_none=True),
                "failed_parse_count": run_result.failed_parse_count,
                "seconds": run_result.manifest.history.seconds,
                "run": get_run_directory(Path(), variant, seed).as_posix(),
                "is_pruned": is_pruned(get_run_directory(self.directory, variant, seed)),
            }
            for variant, by_seed in self.run_results.items()
            for seed, run_result in by_seed.items()
        )

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each variant, tested against its baseline and, with a parser's arcs, its best control."""
        test_count = sum(variant != variant.baseline for variant in self.specification.variants)
        rows = []
        for variant in self.run_results:
            scores, control = self.get_f1_scores(variant), self.find_best_control(variant)
            contrast = (
                Contrast(verdict="baseline")
                if variant == variant.baseline
                else self._contrast_variants(variant, variant.baseline, test_count)
            )
            rows.append(
                {
                    **self._get_variant_columns(variant),
                    "seeds": len(scores),
                    "dev_f1": self.get_mean_dev_f1(variant),
                    "f1": fmean(scores),
                    "f1_sd": stdev(scores) if len(scores) > 1 else None,
                    **contrast._asdict(),
                    "best_control": self.get_graph_name(control) if control else None,
                    **{
                        f"syntax_{name}": value for name, value in self.test_syntax(variant)._asdict().items()
                    },
                    "selected": variant == self.selected_variant,
                }
            )
        return pd.DataFrame(rows)

    @property
    def selected_variant(self) -> Variant | None:
        """The variant with the best mean on dev. A control's graph is never a candidate."""
        return max(
            (each for each in self.run_results if not each.control), key=self.get_mean_dev_f1, default=None
        )

    @property
    def best_run(self) -> Path | None:
        """The directory of the winner's best seed on dev."""
        if (variant := self.selected_variant) is None:
            return None
        by_seed = self.run_results[variant]
        seed = max(by_seed, key=lambda seed: get_dev_f1(by_seed[seed].manifest))
        run = get_run_directory(self.directory, variant, seed)
        # A command with more seeds has then found a better one.
        return find_best_run(run.parent.glob(variant.get_run_name("*"))) if is_pruned(run) else run

    @property
    def has_strict_f1(self) -> bool:
        return any(self.get_first_result(each).scores.strict_f1 is not None for each in self.run_results)

    def find_best_control(self, variant: Variant) -> Variant | None:
        """By its mean on dev. None for a variant that is a control itself."""
        controls = (each for each in self.run_results if variant.uses_syntax and each.is_control_for(variant))
        return max(controls, key=self.get_mean_dev_f1, default=None)

    def test_syntax(self, variant: Variant) -> Contrast:
        """Against the best control. A verdict needs both the test over seeds and the bootstrap."""
        if (control := self.find_best_control(variant)) is None:
            return Contrast()
        test_count = sum(each.uses_syntax for each in self.specification.variants)
        contrast = self._contrast_variants(variant, control, test_count)
        if contrast.verdict is None or contrast.gain_low is None or contrast.gain_high is None:
            return contrast
        return contrast._replace(
            verdict=confirm_verdict(contrast.verdict, contrast.gain_low, contrast.gain_high)
        )

    def get_first_result(self, variant: Variant) -> RunResult:
        return next(iter(self.run_results[variant].values()))

    def get_f1_scores(self, variant: Variant) -> list[float]:
        return [run_result.scores.selection_f1 for run_result in self.run_results.get(variant, {}).values()]

    def get_mean_dev_f1(self, variant: Variant) -> float:
        return fmean(get_dev_f1(each.manifest) for each in self.run_results[variant].values())

    def get_graph_name(self, variant: Variant) -> str:
        """A parser that has a control's name keeps it."""
        is_ambiguous = variant.graph_control and any(
            each.parser == variant.graph_control for each in self.specification.variants
        )
        return f"{variant.graph} control" if is_ambiguous else variant.graph

    def get_formalism(self, variant: Variant) -> str:
        parser = self.get_first_result(variant).manifest.parser
        return parser.formalism if parser and variant.uses_syntax else variant.graph

    def collect_facts(self, variant: Variant) -> list[set[Fact]]:
        """What each seed predicted."""
        return [
            collect_predicted_facts(each.predictions, each.manifest.task.negative_label)
            for each in self.run_results[variant].values()
        ]

    @cached_property
    def _resampled_f1(self) -> dict[Variant, NDArray[np.float64]]:
        """Empty where the stored results lack what the bootstrap needs."""
        counts = {
            variant: [each.strict_counts for each in by_seed.values()]
            for variant, by_seed in self.run_results.items()
        }
        if all(map(all, counts.values())):
            return {variant: resample_mean_strict_f1(runs) for variant, runs in counts.items()}
        if self.gold is None or self.has_strict_f1:
            return {}
        resampled = {}
        for variant in self.run_results:
            result = self.get_first_result(variant)
            resampled[variant] = resample_mean_f1(
                self.gold, self.collect_facts(variant), len(result.predictions), result.scores.metric
            )
        return resampled

    def _contrast_variants(self, variant: Variant, reference: Variant, test_count: int) -> Contrast:
        scores, reference_scores = self.get_f1_scores(variant), self.get_f1_scores(reference)
        epsilon, verdict = compare_to_baseline(scores, reference_scores, test_count)
        gain = fmean(scores) - fmean(reference_scores) if reference_scores else None
        low = high = None
        if reference in self._resampled_f1:
            low, high = compute_gain_interval(self._resampled_f1[variant], self._resampled_f1[reference])
        return Contrast(gain, low, high, epsilon, verdict)

    def _get_variant_columns(self, variant: Variant) -> dict[str, object]:
        return {
            "model": variant.model,
            "graph": self.get_graph_name(variant),
            "formalism": self.get_formalism(variant),
            "depth": variant.depth,
            "is_control": not variant.uses_syntax,
            "train_size": variant.train_size,
            "config": variant.config,
        }
