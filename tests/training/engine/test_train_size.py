from unittest.mock import patch

import pytest

import relgraph
from relgraph.schemas.errors import InputError
from relgraph.training.engine import plan as planning
from relgraph.training.engine.dev_split import DevSplit
from relgraph.training.settings import make_settings
from support.commands import invoke_json_command
from support.models import fill_cache, generate_documents, generate_sentences, make_pair_example


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    train = [*generate_sentences(99), make_pair_example("the cat owns the dog", "cat", "dog", "rare")]
    return fill_cache(tmp_path_factory.mktemp("cache"), train=train, test=generate_sentences(10, 1))


def make_plan(cache, encoder, **settings):
    store = relgraph.Cache(cache)
    data = planning.read_training_data(store, "toy", 0.2)
    return planning.make_training_plan(store, data, make_settings(encoder=encoder, **settings))


def test_subsets_are_nested_and_share_dev_and_labels(cache, encoder):
    plans = [make_plan(cache, encoder, train_size=size, seed=size or 0) for size in (2, 30, None)]
    small, medium, whole = ({example.id for example in plan.data.train} for plan in plans)
    assert (len(small), len(medium)) == (2, 30)
    assert small < medium < whole
    assert plans[0].data.dev == plans[2].data.dev
    assert plans[0].specification.task.relations == ("food", "rare", "sight")


@pytest.mark.parametrize(
    ("settings", "expected_epochs"),
    [({"batch_size": 10}, 67), ({"batch_size": 1}, 10), ({"batch_size": 10, "epochs": 2}, 2)],
)
def test_subset_gets_enough_steps_unless_epochs_is_given(cache, encoder, settings, expected_epochs):
    assert (
        make_plan(cache, encoder, train_size=30, **settings).specification.settings.epochs == expected_epochs
    )


def test_steps_count_pairs_where_each_is_an_instance(encoder, tmp_path):
    cache = fill_cache(tmp_path, "all", train=generate_documents(30)[::3])  # each has 6 pairs
    plan = make_plan(cache, encoder, model="irc", train_size=5, batch_size=3)
    assert plan.specification.settings.epochs == 30  # counting documents would give 100


def test_size_above_train_split_is_refused(cache, encoder):
    size = len(make_plan(cache, encoder).data.train)
    assert len(make_plan(cache, encoder, train_size=size).data.train) == size
    with pytest.raises(InputError, match=f"train_size={size + 1} exceeds the {size} training examples"):
        make_plan(cache, encoder, train_size=size + 1)


def test_train_uses_subset_and_scores_dev_four_times(cache, encoder, tmp_path):
    options = ["--cache", cache, "--encoder", encoder, "--out", tmp_path, "--graph-control", "chain"]
    with patch.object(
        DevSplit, "compute_scores", autospec=True, side_effect=DevSplit.compute_scores
    ) as score:
        result = invoke_json_command("train", *options, "--train-size", 8, "--batch-size", 4, "--epochs", 10)
    assert result["settings"]["graph_control"] == "chain"
    assert [epoch["step"] for epoch in result["epochs"]] == list(range(2, 21, 2))
    scored_epochs = [number for number, epoch in enumerate(result["epochs"], 1) if "dev_f1" in epoch]
    assert (scored_epochs, score.call_count) == ([1, 4, 7, 10], 4)
    assert result["selected_epoch"] in scored_epochs
