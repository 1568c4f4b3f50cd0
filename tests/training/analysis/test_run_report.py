import pytest

import relgraph
from relgraph.schemas.errors import InputError
from relgraph.schemas.records import Entity, Example, Relation, Span
from relgraph.training.analysis.report import reliability
from relgraph.training.data.task import Prediction
from relgraph.training.evaluation.errors import find_errors
from relgraph.training.evaluation.metrics import Fact
from support.commands import invoke_command
from support.models import fill_cache, generate_sentences, make_pair_example

MARKUP_TEXT = "<img/src=x>"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    unseen = make_pair_example(f"cat {MARKUP_TEXT} dog", "cat", MARKUP_TEXT, MARKUP_TEXT, MARKUP_TEXT)
    test = [*generate_sentences(11, 1), unseen]
    return fill_cache(tmp_path_factory.mktemp("cache"), train=generate_sentences(30), test=test)


@pytest.mark.parametrize("model", ["dagnn-plus", "irc"])
def test_report_shows_each_error_of_frame_with_graph(cache, encoder, tmp_path, model):
    run = tmp_path / "<img>"
    relgraph.train(cache, out=run, encoder=encoder, model=model, max_steps=1)
    evaluation = relgraph.load(run).evaluate(cache)
    expected = {
        (example.id, example.relations[0].label, prediction.label, prediction.score)
        for example, [prediction] in zip(evaluation.examples, evaluation.predictions, strict=True)
        if prediction.label != example.relations[0].label
    }
    errors = evaluation.errors
    assert set(errors[["id", "gold", "predicted", "score"]].itertuples(index=False)) == expected
    assert errors.score.is_monotonic_decreasing

    result = invoke_command("report", run, "--cache", cache)
    assert result.stdout == f"{run / 'report.html'}\n"
    page = (run / "report.html").read_text()
    assert page.count('class="error"') == page.count("toy: path of length") == len(expected)
    assert f"F1 is {evaluation.scores.f1:.2f}" in page
    assert "expected calibration error" in page
    assert ("does not see these arcs" in page) == (model == "irc")
    assert '<td class="text">&lt;img/src=x&gt;</td><td>1</td><td>0</td>' in page
    assert "<img" not in page
    with pytest.raises(InputError, match="needs --cache"):
        relgraph.report(run)


def test_report_uses_dev_and_text_without_test_split_and_graphs(encoder, tmp_path):
    cache = fill_cache(
        tmp_path / "cache", parsers=(), train=generate_sentences(30), dev=generate_sentences(20, 1)
    )
    relgraph.train(cache, out=tmp_path / "run", encoder=encoder, model="irc", max_steps=1)
    page = relgraph.report(tmp_path / "run", cache=cache).read_text()
    assert "run on toy dev" in page
    assert page.count("<blockquote>") == page.count('class="error"') > 0


def test_errors_of_document_include_missed_and_partly_right_pairs():
    entities = tuple(Entity((Span(index, index + 1),)) for index in (0, 2, 4))
    relations = (Relation(0, 1, "A"), Relation(0, 1, "B"), Relation(1, 2, "A"), Relation(2, 0, "B"))
    predictions = [Prediction(0, 1, "A", 0.6), Prediction(0, 2, "B", 0.9), Prediction(2, 0, "B", 0.8)]
    errors = find_errors([Example("d", "x y z", entities, relations)], [predictions], "no")
    assert [error[2:7] for error in errors] == [
        ("x", "z", "no", "B", 0.9),
        ("x", "y", "A + B", "A", 0.6),
        ("y", "z", "A", "no", None),
    ]


def test_calibration_bins_of_small_case():
    gold = {Fact(0, 0, 1, "A"), Fact(1, 0, 1, "A"), Fact(3, 0, 1, "A")}
    answers = [("A", 1.0), ("B", 0.9), ("no", 0.95), ("no", 0.25)]
    bins = reliability.bin_predictions(gold, [[Prediction(0, 1, *each)] for each in answers], "no")
    assert bins == [(0.2, 0.3, 1, 0.25, 0), pytest.approx((0.9, 1, 3, 0.95, 2 / 3))]
    assert reliability.compute_calibration_error(bins) == pytest.approx((0.25 + 3 * (0.95 - 2 / 3)) / 4)
