"""The documented attributes and keys of returned values, and the keywords that `**options` accepts."""

import json
from pathlib import Path

import pytest
from compatibility.assertions import assert_contains, assert_matches_snapshot, describe_keys
from compatibility.inputs import (
    FIXTURE_DIRECTORY,
    TOLERANCE,
    TRAINING_ARGUMENTS,
    read_json,
    write_corpus,
)

import relgraph
from support.commands import invoke_json_command
from support.parsers import install_chain

READ_OPTIONS = {
    "format": "csv",
    "split": "train",
    "language": "en",
    "negative_label": "no_relation",
    "pairs": "listed",
    "metric": "micro",
    "skip_bad": True,
    "encoding": "utf-8",
    "columns": ("text=text",),
}


@pytest.fixture(autouse=True)
def corpus(working_directory, monkeypatch):
    install_chain(monkeypatch)
    write_corpus(Path("corpus"))


def test_parse_result_and_read_options():
    result = relgraph.parse(
        "corpus", cache="parsed", parsers=["chain"], workers=1, patches=None, **READ_OPTIONS
    )
    counts = result.parsers["chain"]
    assert (counts.parsed, counts.reused, counts.failed) == (2, 0, 0)


def test_job_file_keys():
    entry = {"source": "corpus", "name": "named", "parsers": [], **READ_OPTIONS}
    lines = ["[[datasets]]", *(f"{key} = {json.dumps(value)}" for key, value in entry.items())]
    # Validation covers every entry, including those that --dataset does not select.
    lines += ["[[datasets]]", 'source = "other"', "parsers = []", 'patches = "patches"']
    Path("job.toml").write_text("\n".join(lines))
    result = invoke_json_command("parse", "--job", "job.toml", "--dataset", "named", "--cache", "parsed")
    assert_contains(result, {"examples": 3, "datasets": [{"dataset": "named"}]})


def test_train_accepts_released_settings_and_returns_dev_score():
    settings = read_json(FIXTURE_DIRECTORY / "checkpoint-v2/unfinished/recipe.json")["settings"]
    settings["max_steps"] = 1
    run = relgraph.train("cache", out="run", device="cpu", **settings)
    manifest = read_json("run/relgraph.json")
    assert_contains(manifest["settings"], settings)
    assert run.history.dev.f1 == manifest["history"]["dev"]["f1"]


def test_evaluate_result():
    model = relgraph.load(FIXTURE_DIRECTORY / "runs-v1/dagnn-plus", device="cpu")
    result = model.evaluate("cache", "toy", parser="toy", allow_overlap=True)  # it was trained on other data
    values = {"f1": result.scores.f1, "predictions": result.predictions}
    assert_matches_snapshot(values, "public_results", "evaluate", **TOLERANCE)


def test_prediction_keys():
    relgraph.parse("corpus", cache="parsed", parsers=["chain"], split="train", workers=1)
    relgraph.train("parsed", out="run", max_steps=1, **TRAINING_ARGUMENTS)
    with relgraph.load("run", device="cpu") as model:
        prediction = model.predict({"text": "Ada met Bo", "head": "Ada", "tail": "Bo"})
        success, failure = model.predict_file(
            "corpus/test.csv", format="csv", encoding="utf-8", skip_bad=True
        )
    for name, record in (("predict", prediction), ("predict_file", success), ("parser failure", failure)):
        assert_matches_snapshot(describe_keys(record), "public_results", name)


def test_score_result():
    Path("predicted.txt").write_text("a\tmet\nb\tmet\nc\tsaw\n")
    scores = relgraph.score("corpus", "predicted.txt", **READ_OPTIONS)
    assert_matches_snapshot([scores.f1, scores.precision, scores.recall], "public_results", "score")


def test_show_result():
    assert relgraph.show("cache", "s1-0").svg.startswith("<svg")


@pytest.mark.parametrize("method", ["examples", "graphs", "failures"])
def test_cache_frame_columns(parsed_cache, method):
    frame = getattr(relgraph.Cache(parsed_cache), method)()
    assert_matches_snapshot(frame.count().to_dict(), "public_results", f"Cache.{method} non-null counts")
