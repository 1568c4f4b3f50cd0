"""Writing the report of a comparison or of a run."""

from pathlib import Path

from relgraph.api.datasets import Location
from relgraph.schemas.cache.store import Cache
from relgraph.schemas.errors import InputError
from relgraph.schemas.utils.output_files import check_output_file, open_output_file
from relgraph.training.analysis.comparison.results import Comparison
from relgraph.training.analysis.report.page import render_report
from relgraph.training.analysis.report.run_page import render_run_report
from relgraph.training.artifacts.manifest import MANIFEST_FILE
from relgraph.training.data.splits import read_split


def report(
    comparison: Location,
    *,
    out: Location | None = None,
    cache: Location | None = None,
    overwrite: bool = False,
    dataset: str | None = None,
    split: str | None = None,
    parser: str | None = None,
    device: str | None = None,
) -> Path:
    """Write one self-contained HTML page, by default report.html in the given directory, and return its path.

    `comparison` is the directory of a comparison or of one run. A run needs `cache`, and is evaluated with the last
    four options. A comparison needs `cache` only if that has moved since `compare` ran. `overwrite` allows replacing
    a file that relgraph did not write.
    """
    directory = Path(comparison)
    path = Path(out or directory / "report.html")
    if (directory / MANIFEST_FILE).exists():
        check_output_file(path, overwrite=overwrite)
        page = _render_run(directory, cache, dataset, split, parser, device)
    else:
        results = Comparison.read(directory)
        if dataset or split or parser or device:
            raise InputError(
                f"dataset, split, parser and device apply to a run, and {directory} is a comparison."
            )
        page = render_report(results, Cache(cache or results.specification.cache))
    with open_output_file(path, overwrite=overwrite) as file:
        file.write(page)
    return path


def _render_run(
    run: Path,
    cache: Location | None,
    dataset: str | None,
    split: str | None,
    parser: str | None,
    device: str | None,
) -> str:
    from relgraph.api.model import Model

    if cache is None:
        raise InputError(f"The report of the run {run} needs --cache.")
    store = Cache(cache)
    with Model(run, device=device, is_lazy=True) as model:
        dataset = dataset or model.manifest.dataset
        split = split or ("test" if _has_labelled_test(store, dataset) else "dev")
        requested_parser = store.get_parser_info(dataset, parser) if parser else None
        evaluation = model.evaluate(cache, dataset, split, parser)
    drawn_parser = (
        requested_parser or evaluation.parser or next(iter(store.list_current_parsers(dataset)), None)
    )
    return render_run_report(
        run.resolve().name, model.manifest, evaluation, store, dataset, split, drawn_parser
    )


def _has_labelled_test(cache: Cache, dataset: str) -> bool:
    has_test = "test" in cache.list_splits(dataset)
    return has_test and bool(read_split(cache, dataset, "test", 0).summary.is_labelled.any())
