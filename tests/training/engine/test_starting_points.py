"""The default recipe, fine-tuning from a run, and the threshold that is fitted on dev."""

import numpy as np
import pytest
import torch

import relgraph
from relgraph.schemas.errors import InputError
from relgraph.training.engine.defaults import RECOMMENDED_RECIPE
from support.commands import invoke_command
from support.models import (
    fill_cache,
    generate_documents,
    generate_sentences,
    generate_typed_sentences,
    load_weights,
)
from support.variants import RECOMMENDED


def rename_label(examples, old, new):
    return [
        example._replace(
            relations=tuple(
                each._replace(label=new) if each.label == old else each for each in example.relations
            )
        )
        for example in examples
    ]


def compute_pair_logits(run, examples):
    predictor = relgraph.load(run).predictor
    instances = list(predictor.task_module.encode_passages(examples, None))
    logits = predictor.create_backend(lambda _: None).compute_logits([instances])
    return dict(zip(predictor.task_module.task.classes, logits.T, strict=True))


def test_listed_pairs_get_the_recipe_unless_a_model_is_named(encoder, tmp_path):
    assert RECOMMENDED_RECIPE | {"model": "dagnn-plus"} == RECOMMENDED
    cache = fill_cache(tmp_path / "cache", train=generate_sentences(20))
    default, named, changed = (
        relgraph.train(cache, out=tmp_path / str(index), encoder=encoder, max_steps=1, **settings).settings
        for index, settings in enumerate([{}, {"model": "dagnn-plus"}, {"label_smoothing": 0.0}])
    )
    assert default == named.replace_values(**RECOMMENDED_RECIPE) != named
    assert changed == default.replace_values(label_smoothing=0.0)


@pytest.mark.parametrize(
    ("generate", "pairs", "settings"),
    [
        (generate_sentences, "listed", {"model": "irc", "position_tags": True}),
        (generate_typed_sentences, "all", {"model": "irc"}),
        (generate_typed_sentences, "all", {"entities": True}),
        (generate_documents, "all", {"model": "constgcn", "transmit_layers": 0}),
    ],
    ids=["pairs", "typed markers", "span", "documents"],
)
def test_fine_tuned_run_starts_with_the_logits_of_shared_labels(encoder, tmp_path, generate, pairs, settings):
    examples = generate(24)
    first = fill_cache(tmp_path / "first", pairs, train=examples)
    relgraph.train(
        first, out=tmp_path / "source", encoder=encoder, max_steps=4, learning_rate=1e-2, **settings
    )
    # "view" sorts last, so "sight" changes its class index.
    second = fill_cache(
        tmp_path / "second",
        pairs,
        train=rename_label(generate(24, seed=1), "food", "view"),
        test=examples[:5],
    )
    rates = {"learning_rate": 1e-12, "head_learning_rate": 1e-12, "fit_threshold": False}
    relgraph.train(second, out=tmp_path / "run", init_from=str(tmp_path / "source"), max_steps=1, **rates)
    old, new = (compute_pair_logits(tmp_path / name, examples) for name in ("source", "run"))
    assert "view" in new and "food" not in new
    # The position tags have a fixed learning rate.
    np.testing.assert_allclose(new["sight"], old["sight"], atol=0.05 if "position_tags" in settings else 1e-4)
    assert not np.allclose(new["view"], old["food"], atol=0.1)
    assert relgraph.load(tmp_path / "run").evaluate(second).scores.overlap_count >= 3


def test_fine_tuning_maps_constgcn_relations_and_refuses_another_architecture(encoder, tmp_path):
    examples, source = generate_documents(12), tmp_path / "source"
    first = fill_cache(tmp_path / "first", "all", train=examples)
    relgraph.train(first, out=source, encoder=encoder, model="constgcn", max_steps=1, seed=1)
    second = fill_cache(tmp_path / "second", "all", train=rename_label(examples, "food", "view"))
    relgraph.train(second, out=tmp_path / "run", init_from=str(source), max_steps=1, head_learning_rate=1e-12)
    old, new = (load_weights(each)["entity_layers.mixture"] for each in (source, tmp_path / "run"))
    torch.testing.assert_close(new[0], old[1])
    arguments = ["train", "--cache", second, "--out", tmp_path / "other", "--init-from", source]
    with pytest.raises(InputError, match="has model='constgcn'"):
        invoke_command(*arguments, "--model", "atlop")
    with pytest.raises(InputError, match="init_from"):
        relgraph.compare(second, out=tmp_path / "comparison", init_from=str(source))


def test_document_head_fits_its_threshold_on_dev(encoder, tmp_path):
    cache = fill_cache(
        tmp_path / "cache", "all", train=generate_documents(24), dev=generate_documents(12, seed=1)
    )
    settings = {
        "encoder": encoder,
        "model": "atlop",
        "max_steps": 12,
        "learning_rate": 2e-3,
        "select": "last",
    }
    fitted = relgraph.train(cache, out=tmp_path / "fitted", **settings).history
    plain = relgraph.train(cache, out=tmp_path / "plain", fit_threshold=False, **settings).history
    assert fitted.losses == plain.losses and fitted.dev.f1 > plain.dev.f1
    assert relgraph.load(tmp_path / "fitted").evaluate(cache, split="dev").scores.f1 == fitted.dev.f1

    model, scores = relgraph.load(tmp_path / "plain"), []
    model.predictor.model.shift_negative_logit(-7)
    for _ in range(10):
        model.predictor.model.shift_negative_logit(1)
        scores.append(model.evaluate(cache, split="dev").scores.f1)
    assert fitted.dev.f1 >= max(scores) > min(scores)
    with pytest.raises(InputError, match="needs a negative label and a labelled dev"):
        relgraph.train(cache, out=tmp_path / "final", fit_threshold=True, train_on_dev=True, **settings)
