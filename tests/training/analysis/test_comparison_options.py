"""Train sizes, config files, test datasets and table files."""

import shutil
from dataclasses import replace
from functools import reduce

import pytest
import torch

import relgraph
from relgraph.schemas.errors import InputError
from relgraph.training.evaluation.metrics import MatchCounts
from support.commands import invoke_command, invoke_json_command
from support.models import (
    TOY_PARSER,
    fill_cache,
    generate_sentences,
    generate_typed_sentences,
    load_weights,
    make_pair_example,
)

TRAIN = generate_sentences(30)
DOMAIN = [
    make_pair_example(
        f"{each.text} !", *(entity.mentions[0] for entity in each.entities), each.relations[0].label, each.id
    )
    for each in generate_sentences(12, 3)
]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cache")
    fill_cache(directory, train=TRAIN, dev=generate_sentences(10, 2), test=generate_sentences(9, 1))
    fill_cache(directory, dataset="domain", parsers=[replace(TOY_PARSER, fingerprint="f2")], test=DOMAIN)
    fill_cache(directory, dataset="unparsed", parsers=(), test=DOMAIN)
    fill_cache(directory, dataset="repeated", test=TRAIN)
    fill_cache(directory, dataset="untested", train=DOMAIN)
    fill_cache(directory, dataset="unrelated", test=[make_pair_example("cat dog", "cat", "dog", "other")])
    return directory


@pytest.fixture
def compare(cache, encoder, tmp_path):
    def run_comparison(cache=cache, **options):
        options = {"encoder": encoder, "max_steps": 1, "seeds": 1, **options}
        return relgraph.compare(cache, "toy", out=tmp_path / "out", **options)

    return run_comparison


def write_configs(directory, **contents):
    for name, content in contents.items():
        (directory / f"{name}.toml").write_text(content)
    return [directory / f"{name}.toml" for name in contents]


def test_each_train_size_and_config_equals_separate_run(cache, encoder, tmp_path):
    plain, tagged = write_configs(tmp_path, plain="", tagged="position_tags = true\nmax_length = 16")
    options = ["--cache", cache, "--dataset", "toy", "--encoder", encoder, "--model", "irc", "--max-steps", 2]
    grid = ["--train-size", "5,all", "--config", plain, "--config", tagged, "--seeds", 1]
    rows = invoke_json_command("compare", *options, *grid, "--out", tmp_path / "out")["variants"]
    assert [(row["config"], row["train_size"]) for row in rows] == [
        (name, size) for name in ("plain", "tagged") for size in (5, None)
    ]
    for name, flags in (
        ("size=5_config=tagged", ["--train-size", 5, "--config", tagged]),
        ("config=plain", []),
    ):
        invoke_json_command("train", *options, *flags, "--out", tmp_path / name)
        shared = load_weights(tmp_path / f"out/runs/irc_{name}_seed0")
        torch.testing.assert_close(shared, load_weights(tmp_path / name), atol=0, rtol=0)
    assert "By train size" in relgraph.report(tmp_path / "out").read_text()


def test_conflicting_configs_are_refused(compare, tmp_path):
    configs = write_configs(tmp_path, one="", other="dev_share = 0.2")
    with pytest.raises(InputError, match="must agree on dev_share"):
        compare(config=configs)
    with pytest.raises(InputError, match="distinct names"):
        compare(config=configs[:1] * 2)


def test_test_dataset_reuses_runs_and_keeps_own_results(compare, cache, encoder, tmp_path):
    options = ["--cache", cache, "--dataset", "toy", "--encoder", encoder, "--max-steps", 1, "--seeds", 1]
    result = invoke_command("compare", *options, "--out", tmp_path / "out")
    assert result.stdout.startswith("There are too few seeds to tell whether syntax helps: ")
    stored = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/[ro]*/**/*.*")}

    comparison = compare(test_dataset="domain")
    assert stored == {path: path.stat().st_mtime_ns for path in stored}
    evaluation = relgraph.load(tmp_path / "out" / comparison.runs.run[1]).evaluate(
        cache, "domain", parser="toy"
    )
    assert list(comparison.run_results.values())[1][0].predictions == evaluation.predictions
    assert comparison.runs.f1[1] == evaluation.scores.f1
    assert "change domain test F1 by" in comparison.conclusions[0]
    assert "12 domain test examples" in relgraph.report(tmp_path / "out").read_text()

    reparsed = shutil.copytree(cache, tmp_path / "reparsed")
    fill_cache(reparsed, dataset="domain", test=DOMAIN)
    results = compare(reparsed, test_dataset="domain").run_results
    assert [each[0].test_parser for each in results.values()] == [None, *[TOY_PARSER] * 4]


@pytest.mark.parametrize(
    ("test_dataset", "message"),
    [
        ("unparsed", "parser of unparsed"),
        ("repeated", "overlaps the training data"),
        ("untested", "has no test split"),
        ("unrelated", "none of the relations"),
    ],
)
def test_unusable_test_dataset_is_refused_before_training(compare, tmp_path, test_dataset, message):
    with pytest.raises(InputError, match=message):
        compare(test_dataset=test_dataset)
    assert not (tmp_path / "out").exists()


def test_unknown_entity_type_in_test_dataset_is_refused(compare, tmp_path):
    def make_examples(count, entity_type):
        return [
            make_pair_example(
                f"cat dog {entity_type} {index}", "cat", "dog", label, str(index), [entity_type] * 2
            )
            for index, label in enumerate(["food", "none"] * count)
        ]

    cache = fill_cache(tmp_path / "cache", train=make_examples(10, "Animal"))
    fill_cache(cache, dataset="domain", test=make_examples(1, "Plant"))
    with pytest.raises(InputError, match=r"entity types that toy lacks: \['Plant'\]"):
        compare(cache, test_dataset="domain")


def test_table_files_are_written_and_user_file_is_kept(compare, tmp_path, capsys):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/summary.md").write_text("user data")
    comparison = compare(models=["irc"])
    assert "summary.md is not an unchanged output" in capsys.readouterr().err
    assert (tmp_path / "out/summary.md").read_text() == "user data"
    assert (tmp_path / "out/summary.tex").read_text() == comparison.to_latex()
    (tmp_path / "out/summary.md").unlink()
    compare(models=["irc"])
    assert (
        f"| irc | none | 1 | {comparison.summary.dev_f1[0]:.2f} |"
        in (tmp_path / "out/summary.md").read_text()
    )


def test_recognisers_are_compared_by_strict_f1_with_intervals(compare, tmp_path):
    train, dev, test = (generate_typed_sentences(count, seed) for seed, count in enumerate([60, 10, 30]))
    test = [each for each in test if each.text not in {other.text for other in train + dev}]
    cache = fill_cache(tmp_path / "cache", "all", train=train, dev=dev, test=test)
    fill_cache(cache, "all", dataset="copy", test=test)
    options = {"entities": True, "max_steps": 40, "learning_rate": 3e-3, "keep_weights": True}

    comparison = compare(cache, **options)
    results = [by_seed[0] for by_seed in comparison.run_results.values()]
    assert list(comparison.summary.graph) == ["none", "toy", "random", "chain", "markers"]
    assert list(comparison.summary.f1) == list(comparison.runs.strict_f1) != list(comparison.runs.f1)
    assert "strict F1" in relgraph.report(tmp_path / "out").read_text()
    for result in results:
        assert reduce(MatchCounts.add_counts, result.strict_counts).f1 == result.scores.strict_f1
    rows = comparison.summary.dropna(subset="gain")
    assert ((rows.gain_low <= rows.gain) & (rows.gain <= rows.gain_high)).all()
    assert (rows.gain_low < rows.gain_high).any()
    assert "95% interval" in comparison.conclusions[0]
    assert compare(cache, test_dataset="copy", **options).summary.gain_low.equals(comparison.summary.gain_low)
