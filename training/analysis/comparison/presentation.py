"""A comparison as text: its conclusions, its table and the remarks that qualify it."""

import pandas as pd
from more_itertools import map_reduce

from relgraph.training.analysis.comparison.grid import Variant
from relgraph.training.analysis.comparison.summary import ComparisonSummary
from relgraph.training.analysis.comparison.table_formats import TableColumn
from relgraph.training.evaluation import significance

_CLAIMS = {
    significance.BETTER: "syntax helps",
    significance.WORSE: "syntax hurts",
    significance.UNCLEAR: "there is no clear evidence that syntax helps",
    significance.TOO_FEW_SEEDS: "there are too few seeds to tell whether syntax helps",
}


def build_conclusions(comparison: ComparisonSummary) -> list[str]:
    """One sentence for each train size, on the parser that is best on dev."""
    candidates = filter(comparison.find_best_control, comparison.run_results)
    best_by_size = map_reduce(
        candidates,
        lambda variant: variant.train_size,
        reducefunc=lambda variants: max(variants, key=comparison.get_mean_dev_f1),
    )
    return [_build_conclusion(comparison, variant) for variant in best_by_size.values()]


def _build_conclusion(comparison: ComparisonSummary, variant: Variant) -> str:
    contrast, control = comparison.test_syntax(variant), comparison.find_best_control(variant)
    assert control and contrast.verdict and contrast.gain is not None
    claim = _CLAIMS[contrast.verdict]
    if variant.train_size:
        claim = f"with {variant.train_size:,} training examples, {claim}"
    elif any(each.train_size for each in comparison.run_results):
        claim = f"with all training examples, {claim}"
    rivals = [each for each in comparison.run_results if each.train_size == variant.train_size]
    is_unique = sum(each.uses_syntax and each.parser == variant.parser for each in rivals) == 1
    subject = variant.parser if is_unique else variant._replace(train_size=None).name
    interval = _format_interval(contrast.gain_low, contrast.gain_high)
    control_name = "no graph" if control.parser is None else comparison.get_graph_name(control)
    return (
        f"{claim[0].upper()}{claim[1:]}: against the best control ({control_name}), the graphs of {subject} change "
        f"{describe_split(comparison)} F1 by {contrast.gain:+.2f}"
        f"{f', with a 95% interval of {interval}' if interval else ''}."
    )


def describe_split(comparison: ComparisonSummary) -> str:
    specification = comparison.specification
    return " ".join(filter(None, (specification.test_dataset, specification.split)))


def build_table(comparison: ComparisonSummary) -> list[TableColumn]:
    """The summary as text, without the columns that are empty."""
    summary = comparison.summary
    if summary.empty:
        return []

    def format_text(header: str, name: str) -> TableColumn:
        return TableColumn(header, ["" if pd.isna(value) else value for value in summary[name]], False)

    def format_numbers(header: str, name: str, number_format: str = ".2f", missing: str = "") -> TableColumn:
        cells = [missing if pd.isna(value) else format(value, number_format) for value in summary[name]]
        return TableColumn(header, cells, True)

    def format_intervals(name: str) -> TableColumn:
        cells = map(_format_interval, summary[f"{name}_low"], summary[f"{name}_high"])
        return TableColumn("95% interval", list(cells), True)

    columns = [
        format_numbers("train size", "train_size", ".0f", "all" if summary.train_size.notna().any() else ""),
        format_text("config", "config"),
        format_text("model", "model"),
        format_text("graph", "graph"),
        format_numbers("depth", "depth", ".0f"),
        format_numbers("seeds", "seeds", "d"),
        format_numbers("dev F1", "dev_f1"),
        format_numbers(f"{describe_split(comparison)} F1", "f1"),
        format_numbers("sd", "f1_sd"),
        format_numbers("gain", "gain", "+.2f"),
        format_numbers("ε min", "epsilon_min"),
        format_text("verdict", "verdict"),
        format_text("best control", "best_control"),
        format_numbers("syntax gain", "syntax_gain", "+.2f"),
        format_intervals("syntax_gain"),
        format_text("syntax verdict", "syntax_verdict"),
    ]
    return [column for column in columns if any(column.cells)]


def build_remarks(comparison: ComparisonSummary) -> list[str]:
    specification, remarks = comparison.specification, []
    variants, seed_count = specification.variants, len(specification.seeds)
    if missing_count := len(variants) * seed_count - len(comparison.runs):
        remarks.append(f"Runs not finished yet: {missing_count}.")
    if any(each.uses_syntax for each in variants) and not any(each.graph_control for each in variants):
        remarks.append(
            "The chain and markers controls are missing. Run `relgraph compare` again to add them."
        )
    if seed_count < (required_count := significance.MIN_SEED_COUNT):
        remarks.append(
            f"Too few seeds to tell whether a gain is real: {seed_count}, where the test needs "
            f"{required_count}. Run the same command with --seeds {required_count}; finished runs are kept."
        )
    if specification.split == "dev":
        remarks.append(
            "There is no labelled test split. Dev also chose each run's epoch, so its scores are optimistic."
        )
    run_results = [
        (variant, each) for variant, by_seed in comparison.run_results.items() for each in by_seed.values()
    ]
    failed_counts = map_reduce(
        run_results, lambda item: item[0].parser, lambda item: item[1].failed_parse_count, max
    )
    remarks += [
        f"{parser} failed on {count:,} examples, which have no dependency edges."
        for parser, count in failed_counts.items()
        if count
    ]
    if overlap_count := max((each.scores.overlap_count or 0 for _, each in run_results), default=0):
        remarks.append(
            f"{overlap_count:,} {specification.split} examples have a text that is also in train. "
            "results.parquet has each run's f1_without_overlap."
        )
    if comparison.has_strict_f1:
        remarks.append(
            "The table has strict F1, with each run's own entities. The report's details have gold entities."
        )
    if selected := comparison.selected_variant:
        is_exceeded = max(map(comparison.get_mean_dev_f1, comparison.run_results)) > (
            comparison.get_mean_dev_f1(selected)
        )
        condition = ", apart from the control graphs" if is_exceeded else ""
        remarks.append(f"Best on dev{condition}: {selected.name}.")
    return remarks


def _format_interval(low: float | None, high: float | None) -> str:
    return "" if pd.isna(low) else f"{low:+.2f} to {high:+.2f}"
