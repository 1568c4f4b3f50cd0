"""A run is not silently scored on its own training texts."""

import json

import pytest

import relgraph
from relgraph.schemas.errors import InputError
from relgraph.training.evaluation.metrics import compute_scores
from support.commands import invoke_json_command
from support.models import fill_cache, generate_sentences

EXAMPLES = list({example.text: example for example in generate_sentences(200)}.values())
TRAIN, TEST, EXTRA = EXAMPLES[:100], EXAMPLES[100:140], EXAMPLES[140:]


@pytest.fixture
def train_model(encoder, tmp_path):
    def train_model(**splits):
        cache = fill_cache(tmp_path / "cache", parsers=(), **splits)
        relgraph.train(
            cache, out=tmp_path / "run", model="irc", encoder=encoder, max_steps=20, learning_rate=2e-3
        )
        return relgraph.load(tmp_path / "run")

    return train_model


def test_reshuffled_split_is_refused_under_any_dataset_name(train_model, tmp_path):
    model = train_model(train=TRAIN, dev=EXTRA, test=TEST)
    for dataset in ("toy", "renamed"):
        cache = fill_cache(
            tmp_path / "cache", parsers=(), dataset=dataset, train=EXAMPLES[40:140], test=TRAIN[:40]
        )
        with pytest.raises(InputError, match="trained on the texts of 40 of its 40 examples"):
            model.evaluate(cache, dataset)
    assert model.evaluate(cache, allow_overlap=True).scores.overlap_count == 40


def test_one_training_text_added_to_test_is_refused(train_model, tmp_path):
    model = train_model(train=TRAIN, dev=EXTRA, test=TEST)
    retyped = TRAIN[0]._replace(text=TRAIN[0].text.upper() + " ")
    with pytest.raises(InputError, match="has changed since training"):
        model.evaluate(fill_cache(tmp_path / "cache", parsers=(), test=[*TEST, retyped]))


def test_original_repeats_give_both_scores(train_model, tmp_path, capsys):
    model = train_model(train=TRAIN, dev=EXTRA, test=TEST + TRAIN[:9])
    assert "9 of 49 test examples have a text that is also in train" in capsys.readouterr().err
    predictions = model.evaluate(tmp_path / "cache").predictions
    result = invoke_json_command("evaluate", tmp_path / "run", "--cache", tmp_path / "cache")
    assert (result["overlap_count"], result["split_changed"]) == (9, False)
    assert result["f1"] == compute_scores(TEST + TRAIN[:9], predictions, "micro", "none").f1
    assert (
        result["f1_without_overlap"]
        == compute_scores(TEST, predictions[:40], "micro", "none").f1
        != result["f1"]
    )
    changed = model.evaluate(fill_cache(tmp_path / "cache", parsers=(), test=TEST[1:] + TRAIN[:9]))
    assert (changed.split_changed, changed.scores.overlap_count) == (True, 9)


def test_split_added_after_training_may_have_few_repeats(train_model, tmp_path):
    model = train_model(train=TRAIN, dev=EXTRA)
    assert (
        model.evaluate(fill_cache(tmp_path / "cache", parsers=(), test=TEST + TRAIN[:2])).scores.overlap_count
        == 2
    )


def test_changed_held_out_dev_split_is_reported(train_model, tmp_path, capsys):
    model = train_model(train=TRAIN)
    held_out = model.evaluate(tmp_path / "cache", split="dev")
    assert not held_out.split_changed
    kept = [example for example in TRAIN if example != held_out.examples[0]]
    assert model.evaluate(fill_cache(tmp_path / "cache", parsers=(), train=kept), split="dev").split_changed
    assert "The dev split of toy is no longer" in capsys.readouterr().err


def test_run_without_hashes_is_checked_through_its_digest(train_model, tmp_path):
    train_model(train=TRAIN, dev=EXTRA, test=TEST + TRAIN[:3])
    path = tmp_path / "run/relgraph.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2, "checksums": {}}))
    model = relgraph.load(tmp_path / "run")
    assert model.evaluate(tmp_path / "cache").scores.overlap_count == 3
    cache = fill_cache(tmp_path / "cache", parsers=(), train=EXAMPLES[40:140], test=TRAIN[:40])
    with pytest.raises(InputError, match="stores no hashes"):
        model.evaluate(cache)
    assert model.evaluate(cache, allow_overlap=True).scores.overlap_count is None


def test_comparison_refuses_test_split_that_gained_training_texts(encoder, tmp_path):
    options = {
        "models": ["irc"],
        "seeds": 1,
        "encoder": encoder,
        "max_steps": 1,
        "out": tmp_path / "comparison",
    }
    cache = fill_cache(tmp_path / "cache", parsers=(), train=TRAIN, dev=EXTRA, test=TEST + TRAIN[:1])
    assert relgraph.compare(cache, **options).runs.overlap_count.tolist() == [1]
    with pytest.raises(InputError, match="has changed since training"):
        relgraph.compare(fill_cache(cache, parsers=(), test=TEST + TRAIN[:2]), **options)
