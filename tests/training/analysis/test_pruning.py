import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import relgraph
from relgraph.schemas.errors import InputError
from relgraph.training.analysis.comparison import pruning
from support.models import fill_cache, generate_sentences


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    splits = {
        "train": generate_sentences(30),
        "dev": generate_sentences(20, 2),
        "test": generate_sentences(9, 1),
    }
    return fill_cache(tmp_path_factory.mktemp("cache"), parsers=(), **splits)


@pytest.fixture
def compare(cache, encoder, tmp_path):
    def run_comparison(cache=cache, **options):
        return relgraph.compare(cache, out=tmp_path, encoder=encoder, models=["irc"], max_steps=1, **options)

    return run_comparison


def list_seeds_with_weights(directory):
    heads, encoders = (
        sorted(
            int(path.relative_to(directory).parts[1].removeprefix("irc_seed"))
            for path in directory.glob(name)
        )
        for name in ("runs/*/head.safetensors", "runs/*/encoder")
    )
    assert heads == encoders
    return heads


def get_best_seed(comparison):
    return comparison.runs.seed[comparison.runs.dev_f1.idxmax()]


def test_only_best_run_keeps_weights_as_seeds_are_added_and_removed(compare, cache, tmp_path):
    first = compare(seed=2, seeds=2)
    assert list_seeds_with_weights(tmp_path) == [get_best_seed(first)]
    extended = compare(seeds=5)
    best_seed = get_best_seed(extended)
    assert best_seed not in (2, 3)
    assert list_seeds_with_weights(tmp_path) == [best_seed]
    assert extended.runs.is_pruned.tolist() == [seed != best_seed for seed in range(5)]
    assert relgraph.load(extended.best_run).evaluate(cache).scores.f1 == extended.runs.f1[best_seed]
    assert compare(seed=2, seeds=2).best_run == extended.best_run
    assert list_seeds_with_weights(tmp_path) == [best_seed]


def test_commands_explain_why_a_pruned_run_has_no_weights(compare, cache, tmp_path):
    runs = compare(seeds=2).runs
    run = tmp_path / runs.run[runs.is_pruned].item()
    for use_run in (
        lambda: relgraph.load(run),
        lambda: relgraph.export(str(run), tmp_path / "exported"),
        lambda: relgraph.report(run, cache=cache),
        lambda: relgraph.train(cache, out=tmp_path / "tuned", init_from=str(run)),
    ):
        with pytest.raises(InputError, match=r"has no weights: .*--keep-weights"):
            use_run()


def test_unmarked_runs_are_never_pruned(compare, tmp_path):
    compare(seeds=2, keep_weights=True)
    # As release 0.1.0 left it when it was killed before scoring.
    shutil.rmtree(tmp_path / ".state")
    shutil.rmtree(tmp_path / "outcomes")
    assert list_seeds_with_weights(tmp_path) == [0, 1]
    best_seed = get_best_seed(compare(seeds=5))
    assert list_seeds_with_weights(tmp_path) == sorted({0, 1, best_seed})


def test_run_locked_by_another_process_is_neither_scored_nor_pruned(compare, tmp_path):
    comparison = compare(seeds=3, keep_weights=True)
    runs = [tmp_path / name for name in comparison.runs.run]
    for run, result in zip(runs, next(iter(comparison.run_results.values())).values(), strict=True):
        pruning.mark_prunable(run, result.manifest)
    locked, unscored = (run for run in runs if run != comparison.best_run)
    (tmp_path / f"outcomes/{unscored.name}.json").unlink()
    with pruning.try_lock_run(locked), pruning.try_lock_run(unscored), ThreadPoolExecutor(1) as pool:
        assert len(pool.submit(compare, seeds=3).result().runs) == 2
    assert list_seeds_with_weights(tmp_path) == [0, 1, 2]
    assert len(compare(seeds=3).runs) == 3
    assert list_seeds_with_weights(tmp_path) == [get_best_seed(comparison)]


def test_pruned_run_is_trained_again_for_changed_test_split(compare, cache, tmp_path, tmp_path_factory):
    first = compare(seeds=2)
    changed = shutil.copytree(cache, tmp_path_factory.mktemp("changed") / "cache")
    kept = list(relgraph.Cache(cache).read_examples("toy", "test"))[:5]
    second = compare(fill_cache(changed, parsers=(), test=kept), seeds=2)
    assert second.runs.dev_f1.tolist() == first.runs.dev_f1.tolist()
    [results] = second.run_results.values()
    assert [len(result.predictions) for result in results.values()] == [5, 5]
    assert list_seeds_with_weights(tmp_path) == [get_best_seed(first)]
