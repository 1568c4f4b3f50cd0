"""`train --entities`, `evaluate` and `extract` together, on a tiny encoder that learns a toy language."""

import json
from dataclasses import replace
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
import torch

import relgraph
from relgraph.schemas.errors import InputError
from relgraph.schemas.metadata import DatasetInfo
from relgraph.schemas.records import Relation
from relgraph.schemas.triples import Mention, Triple
from relgraph.training.artifacts.manifest import EntityProfile
from relgraph.training.data.triples import TextAnnotation, TextTriple
from relgraph.training.engine.defaults import choose_model
from relgraph.training.engine.entity_profile import measure_entity_profile
from relgraph.training.engine.plan import read_training_data
from relgraph.training.inference.operating_point import OperatingPoint
from relgraph.training.inference.torch_backend import TorchBackend
from relgraph.training.ops.transfer import move_to_device
from relgraph.training.settings import make_settings
from support import run_cli
from support.commands import invoke_json_command
from support.models import (
    NOUNS,
    fill_cache,
    generate_sentences,
    generate_typed_sentences,
    make_pair_example,
    save_tiny_encoder,
)
from support.parsers import install_chain

FIXTURES = Path(__file__).parents[1] / "fixtures"
TEXT = "The cat eats the dog @ owl farm .\n\nThe old farmers .\n\nThe fox sees\nthe bee ."
EXPECTED = [("cat", "food", "dog"), ("dog", "site", "owl farm"), ("fox", "sight", "bee")]
SETTINGS = {"learning_rate": 2e-3, "head_learning_rate": 2e-3, "batch_size": 16}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    splits = {
        name: generate_typed_sentences(size, seed)
        for seed, (name, size) in enumerate([("train", 320), ("dev", 60), ("test", 60)])
    }
    for name in ("dev", "test"):  # annotation errors, so that the measures differ and no score is 1
        splits[name][::10] = [each._replace(entities=(), relations=()) for each in splits[name][::10]]
    directory = fill_cache(tmp_path_factory.mktemp("cache"), pairs="all", **splits)
    for name, examples in splits.items():
        info = DatasetInfo(("food", "sight", "site"), None, "micro", "all", "jsonl", "en")
        relgraph.Cache(directory).write_examples("toy", name, examples, info)
    return directory


@pytest.fixture(scope="module")
def run(cache, encoder, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    relgraph.train(cache, out=directory, encoder=encoder, entities=True, epochs=12, select="last", **SETTINGS)
    return directory


@pytest.fixture(scope="module")
def model(run):
    return relgraph.load(run)


def list_facts(triples):
    return [(each.head, each.label, each.tail) for each in triples]


def test_extracts_nested_entities_with_offsets_and_sentences(model):
    triples = model.extract(text=TEXT)
    assert list_facts(triples) == EXPECTED
    assert triples[1] == Triple(
        "text", "dog", "Animal", 17, 20, "site", "owl farm", "Site", 23, 31, triples[1].score, TEXT[:33]
    )
    assert triples[2].sentence == "The fox sees\nthe bee ."


def test_white_space_changes_only_offsets(model):
    text = "\n " + TEXT.replace("\n", "\r\n").replace(" the ", "\t the\xa0")
    triples = model.extract(text=text)
    assert [each.score for each in triples] == [each.score for each in model.extract(text=TEXT)]
    assert [
        (text[each.head_start : each.head_end], each.label, text[each.tail_start : each.tail_end])
        for each in triples
    ] == EXPECTED


def test_padded_batches_give_the_same_triples(model, monkeypatch):
    """As on a GPU."""
    expected, task_module = model.extract(text=TEXT), model.predictor.task_module

    def collate_padded(backend, instances):
        batch = task_module.collate_instances(instances, task_module.choose_shape(instances))
        return move_to_device(batch, torch.device("cpu"))

    monkeypatch.setattr(TorchBackend, "_collate_on_device", collate_padded)
    assert model.extract(text=TEXT) == [
        each._replace(score=pytest.approx(each.score, abs=2e-4)) for each in expected
    ]


@pytest.mark.parametrize("text", ["", " \n\n", "\u200b", "."])
def test_text_without_words_gives_no_triples(model, text):
    assert model.extract(text=text) == []


def test_pair_logits_that_are_not_finite_are_an_error(run):
    model = relgraph.load(run)
    model.predictor.model.head.output.bias.data.fill_(torch.nan)
    with pytest.raises(relgraph.RelgraphError, match="not finite"):
        model.extract(text=TEXT)


def test_long_document_has_offsets_into_the_whole(model, tmp_path):
    text = (TEXT + " " * 400 + "\n\n") * 300
    (tmp_path / "long.txt").write_text(text)
    triples = list(model.extract(tmp_path / "long.txt"))
    assert list_facts(triples) == EXPECTED * 300
    assert len({each.head_start for each in triples}) == 900
    assert all(text[each.tail_start : each.tail_end] == each.tail for each in triples)


def test_endless_source_is_streamed(model):
    numbers = count()
    triples = model.extract(TEXT + " " * 1000 for _ in numbers)
    assert next(triples).document_id == "row-1"
    assert next(numbers) < 2000


def test_several_sources_have_distinct_ids_and_output_is_never_input(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        Path(name).mkdir()
        Path(name, "x.txt").write_text(TEXT)
    assert {each.document_id for each in model.extract("a/x.txt", "b")} == {"a/x.txt", "b/x.txt"}
    assert model.extract("a", out="a/triples.csv") == 3
    with pytest.raises(InputError, match="would be read as input"):
        model.extract("a", out="a/triples.csv")


def test_string_is_a_path_and_the_error_names_the_text_option(model):
    with pytest.raises(InputError, match="text="):
        model.extract(TEXT * 100)


def test_command_writes_a_table_and_reads_standard_input(run, model, tmp_path):
    (tmp_path / "documents").mkdir()
    (tmp_path / "documents/a.txt").write_text(TEXT)
    summary = invoke_json_command(
        "extract", run, tmp_path / "documents", "--out", tmp_path / "t.parquet", "--min-precision", 75
    )
    table = pd.read_parquet(tmp_path / "t.parquet")
    assert summary["triple_count"] == len(table) > 0
    assert list(table) == list(Triple._fields)
    rows = [json.loads(line) for line in run_cli("extract", run, input=TEXT).stdout.splitlines()]
    assert rows == [each._asdict() | {"document_id": "stdin"} for each in model.extract(text=TEXT)]


def test_evaluate_agrees_with_training_and_with_extract(model, cache):
    assert model.evaluate(cache, split="dev").scores == model.manifest.history.dev
    result = model.evaluate(cache, threshold=0.02)
    assert (
        min(result.scores.entity_f1, result.scores.boundaries_f1, result.scores.strict_f1, result.scores.f1)
        > 85
    )
    gold = {
        (f"row-{number}", *example.entities[head].mentions[0], *example.entities[tail].mentions[0], label)
        for number, example in enumerate(result.examples, 1)
        for head, tail, label in example.relations
    }
    for threshold in (0.02, 1):
        triples = model.extract([example.text for example in result.examples], threshold=threshold)
        found = {(each.document_id, *each[3:5], *each[8:10], each.label) for each in triples}
        expected = 200 * len(gold & found) / (len(gold) + len(found))
        assert model.evaluate(cache, threshold=threshold).scores.boundaries_f1 == pytest.approx(expected)
    assert expected < result.scores.boundaries_f1


def test_predict_names_the_entities_and_calibrates_its_scores(run):
    model, record = relgraph.load(run), {"text": "The cat eats the dog .", "head": "cat", "tail": "dog"}
    [relation] = model.predict(record)["relations"]
    assert (relation["head_text"], relation["label"], relation["tail_text"]) == ("cat", "food", "dog")
    score_map, model.predictor.task_module.calibration = model.manifest.calibration.relations.score_map, None
    score_map.slope = 0.1
    [raw] = model.predict(record)["relations"]
    model.predictor.task_module.calibration = model.manifest.calibration
    [calibrated] = model.predict(record)["relations"]
    assert calibrated["score"] == pytest.approx(score_map.convert_scores([raw["score"]])[0], abs=0.05)
    assert calibrated["score"] < relation["score"] - 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_precision": 100}, r"best precision .* is \d\d"),
        ({"min_precision": 0.9}, "in percent"),
        ({"threshold": 90}, "from 0 to 1"),
        ({"threshold": 0.5, "min_precision": 90}, "not both"),
        ({"signatures": "sen"}, "seen"),
        ({"type_map": {"a": "b"}}, "--recognizer"),
        ({"out": "triples.xyz"}, "parquet"),
    ],
)
def test_bad_option_is_refused_before_the_weights_load(run, options, message):
    model = relgraph.Model(run, is_lazy=True)
    with pytest.raises(InputError, match=message):
        model.extract(text=TEXT, **options)
    assert "predictor" not in vars(model)


def test_unseen_signatures_are_excluded_only_where_dev_has_none():
    train = generate_typed_sentences(30)
    animal, site = Mention(0, 1, "animal"), Mention(2, 3, "Site")
    candidates = [
        TextAnnotation([], [TextTriple(animal, site, "site", 0.9), TextTriple(site, animal, "site", 0.9)])
    ]

    def count_kept(dev):
        profile = measure_entity_profile(train, dev, None, train_on_dev=False)
        profile = EntityProfile.model_validate_json(profile.model_dump_json())
        return len(OperatingPoint.from_defaults(None, profile).select_triples(candidates)[0].triples)

    dev = generate_typed_sentences(10, 1)
    unusual = next(each for each in dev if each.entities)._replace(relations=(Relation(0, 1, "site"),))
    assert [count_kept(each) for each in (dev, [*dev, unusual], [])] == [1, 2, 2]


def test_default_model_reads_a_text_once_and_extracts_with_a_name_list(cache, encoder, tmp_path, capsys):
    manifest = relgraph.train(cache, out=tmp_path / "run", encoder=encoder, epochs=12, **SETTINGS)
    assert (manifest.settings.model, manifest.history.dev.strict_f1) == ("span", None)
    train = [each for each in generate_typed_sentences(320) if each.entities]
    pair_count = sum(len(each.entities) * (len(each.entities) - 1) for each in train)
    share = 1 - sum(len(each.relations) for each in train) / pair_count
    assert (
        f"{pair_count:,} pairs, {share:.1%} of them negative, in {len(train)} encoder"
        in capsys.readouterr().err
    )

    model, names = relgraph.load(tmp_path / "run"), tmp_path / "names.csv"
    with pytest.raises(InputError, match="no entity recogniser"):
        model.extract(text=TEXT)
    names.write_text("name,type\nold,colour\n" + "".join(f"{noun},beast\n" for noun in NOUNS))
    triples = model.extract(
        text="The old fox sees the bee .", recognizer=f"names:{names}", type_map={"beast": "Animal"}
    )
    assert [(*fact, each.head_type) for fact, each in zip(list_facts(triples), triples, strict=True)] == [
        ("fox", "sight", "bee", "Animal")
    ]
    assert "colour" in capsys.readouterr().err


def test_default_model_follows_the_data_and_the_settings(cache):
    data = read_training_data(relgraph.Cache(cache), "toy", 0.1)
    crossing = make_pair_example("The cat eats. The dog sees.", "cat", "dog")
    cases = [
        (data, {}, "span"),
        (data, {"parser": "toy", "depth": 2}, "span"),
        (data, {"depth": 2}, "dagnn-plus"),
        (data, {"position_tags": True}, "dagnn-plus"),
        (replace(data, train=[crossing]), {}, "atlop"),
        (replace(data, task=replace(data.task, pairs="listed")), {}, "dagnn-plus"),
    ]
    assert [choose_model(make_settings(**settings), own, []) for own, settings, _ in cases] == [
        each[2] for each in cases
    ]


def test_stored_run_without_a_curve_extracts_and_refuses_min_precision(tmp_path, monkeypatch):
    install_chain(monkeypatch)
    (tmp_path / "names.txt").write_text("\n".join(NOUNS))
    model = relgraph.load(FIXTURES / "runs-v1/constgcn", parser="chain", allow_other_parser=True)
    options = {"recognizer": str(tmp_path / "names.txt")}
    assert {each.head for each in model.extract(text="the cat eats the dog", threshold=0, **options)} == {
        "cat",
        "dog",
    }
    with pytest.raises(InputError, match="has none"):
        model.extract(text=TEXT, min_precision=80, **options)


@pytest.mark.parametrize("name", ["span", "gcn"])
def test_graph_layer_parses_each_passage(name, encoder, tmp_path, monkeypatch, capsys):
    install_chain(monkeypatch)
    rows = [
        {
            "text": each.text,
            "head": each.text[slice(*each.entities[0].mentions[0])],
            "tail": each.text[slice(*each.entities[1].mentions[0])],
            "label": each.relations[0].label,
        }
        for each in generate_sentences(60)
    ]
    relgraph.parse(
        rows, cache=tmp_path / "cache", dataset="toy", parsers=["chain"], language="en", split="train"
    )
    relgraph.train(
        tmp_path / "cache",
        out=tmp_path / "run",
        encoder=encoder,
        entities=True,
        model=name,
        parser="chain",
        epochs=15,
        **SETTINGS,
    )
    with relgraph.load(tmp_path / "run") as model:
        assert model.predictor.model.graph_layer is not None
        triples = model.extract(text="the cat eats the dog farmers\n\nCRASH", threshold=0)
    assert any({each.head, each.tail} == {"cat", "dog"} for each in triples)
    assert "The parser failed on 1 passages" in capsys.readouterr().err


def test_training_on_dev_leaves_no_curve_and_no_dev_score(cache, encoder, tmp_path):
    manifest = relgraph.train(
        cache, out=tmp_path, encoder=encoder, entities=True, train_on_dev=True, epochs=1
    )
    assert len(manifest.history.losses) == -(-380 // 8)
    assert manifest.calibration is manifest.history.dev is None
    with pytest.raises(InputError, match="overlaps the training data"):
        relgraph.load(tmp_path).evaluate(cache, split="dev")


def test_accumulation_gives_the_same_losses(cache, tmp_path):
    settings = {
        "encoder": save_tiny_encoder(tmp_path / "encoder", dropout=0),
        "dropout": 0,
        "max_steps": 3,
        "batch_size": 5,
    }
    losses = [
        relgraph.train(
            cache, out=tmp_path / str(parts), entities=True, accumulation=parts, **settings
        ).history.losses
        for parts in (1, 3)
    ]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_marker_models_refuse_a_recogniser(cache, encoder, tmp_path):
    with pytest.raises(InputError, match="leave the model out"):
        relgraph.train(cache, out=tmp_path, encoder=encoder, entities=True, model="atlop")


@pytest.mark.parametrize("settings", [{"model": "dagnn-plus"}, {"model": "atlop", "markers": "plain"}])
def test_comparison_of_format_2_keeps_its_defaults(settings, cache, encoder, tmp_path):
    shared = {"out": tmp_path, "encoder": encoder, "max_steps": 1}
    relgraph.compare(cache, seeds=1, **shared, **settings)
    for path in tmp_path.glob("runs/*/relgraph.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"extent": None, "format": 2}))
    models = [] if settings["model"] == "dagnn-plus" else ["atlop"]
    runs = relgraph.compare(cache, seeds=2, models=models, **shared).runs
    assert (len(runs), runs.model.iloc[-1]) == (10, settings["model"])
