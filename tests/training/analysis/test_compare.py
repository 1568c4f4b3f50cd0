import re
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch
from xml.etree import ElementTree

import pandas as pd
import pytest
import torch
from filelock import FileLock

import relgraph
from relgraph.schemas.errors import InputError
from relgraph.training.analysis.comparison.presentation import build_remarks
from relgraph.training.analysis.comparison.results import Comparison
from relgraph.training.analysis.report import analysis
from relgraph.training.analysis.report.page import render_report
from relgraph.training.data.instances import InstanceBuilder
from relgraph.training.data.task import Prediction
from relgraph.training.engine import resources
from relgraph.training.evaluation.metrics import Fact
from support import run_cli
from support.browser import dump_page_dom
from support.commands import invoke_json_command
from support.models import (
    TOY_PARSER,
    fill_cache,
    generate_documents,
    generate_sentences,
    load_weights,
    make_graph,
    make_pair_example,
)

PAPER_CONFIGS = Path(__file__).parents[3] / "configs/paper"
MARKUP_TEXT = "</text><img/src=x/onerror=document.title=1>$x^$东方"
PARSERS = (TOY_PARSER, replace(TOY_PARSER, name="other", fingerprint="f2", formalism="dm"))


def add_markup(examples):
    rename = {"food": MARKUP_TEXT}
    return [
        each._replace(
            id=each.id + MARKUP_TEXT,
            text=f"{each.text} {MARKUP_TEXT}\x1b",
            relations=tuple(
                pair._replace(label=rename.get(pair.label, pair.label)) for pair in each.relations
            ),
        )
        for each in examples
    ]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    splits = {
        "train": generate_sentences(60),
        "dev": generate_sentences(20, 2),
        "test": generate_sentences(30, 1),
    }
    return fill_cache(
        tmp_path_factory.mktemp("cache"), parsers=PARSERS, **{k: add_markup(v) for k, v in splits.items()}
    )


@pytest.fixture(scope="module")
def compare(cache, encoder):
    def run(out, **options):
        return relgraph.compare(cache, out=out, encoder=encoder, **{"max_steps": 3, "seeds": 2, **options})

    return run


@pytest.fixture(scope="module")
def comparison(compare, tmp_path_factory):
    return compare(tmp_path_factory.mktemp("comparison"), depths=[1, 2], keep_weights=True)


def test_grid_has_its_controls_and_its_table_matches_evaluate(comparison, cache):
    table = pd.read_parquet(comparison.directory / "results.parquet")
    assert table.groupby("graph").size().to_dict() == {"none": 2} | dict.fromkeys(
        ("other", "toy", "random", "chain", "markers"), 4
    )
    last = table.iloc[-1]
    assert relgraph.load(comparison.directory / last.run).evaluate(cache).scores.f1 == last.f1
    row = comparison.summary.query("graph == 'toy' and depth == 2").iloc[0]
    own, baseline = table.query("graph == 'toy' and depth == 2").f1, table.query("graph == 'none'").f1
    assert (row.f1, row.f1_sd, row.gain) == pytest.approx(
        (own.mean(), own.std(), own.mean() - baseline.mean())
    )
    assert "Too few seeds to tell" in " ".join(build_remarks(comparison))


def test_runs_share_encoder_and_instances_and_equal_separate_runs(compare, cache, encoder, tmp_path):
    with (
        patch.object(resources, "load_backbone", wraps=resources.load_backbone) as load_backbone,
        patch.object(
            InstanceBuilder, "iterate_instances", autospec=True, side_effect=InstanceBuilder.iterate_instances
        ) as encode_examples,
    ):
        compare(tmp_path / "comparison", parsers=["toy"], depths=[1, 2], max_steps=1, keep_weights=True)
    assert load_backbone.call_count == 1
    # For each split: no graph, the parser's, chain, markers, and two seeds' random graphs.
    assert encode_examples.call_count == 3 * 6
    settings = {"parser": "toy", "random_graph": True, "depth": 2, "seed": 1, "max_steps": 1}
    relgraph.train(cache, out=tmp_path / "separate", encoder=encoder, **settings)
    shared = load_weights(tmp_path / "comparison/runs/dagnn-plus_random_L2_seed1")
    torch.testing.assert_close(shared, load_weights(tmp_path / "separate"), atol=0, rtol=0)


def test_selection_uses_dev_only(comparison):
    modified = Comparison.read(comparison.directory)
    _, on_test, on_dev, *_, control = modified.run_results
    modified.run_results[on_test][0].scores.f1 = 900
    modified.run_results[on_dev][1].manifest.history.dev.f1 = 800
    modified.run_results[control][0].manifest.history.dev.f1 = 1000
    assert modified.selected_variant == on_dev
    assert modified.best_run.name == on_dev.get_run_name(1)


def test_finished_and_locked_runs_are_skipped_and_other_settings_refused(compare, cache, encoder, tmp_path):
    with FileLock(tmp_path / "runs/irc_seed0/unfinished/lock"):
        partial = compare(tmp_path, parsers=["toy"], seeds=1)
    assert build_remarks(partial)[0].startswith("Runs not finished yet: 1.")
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.safetensors")}
    options = ["--cache", cache, "--encoder", encoder, "--out", tmp_path, "--max-steps", 3, "--parser", "toy"]
    result = invoke_json_command("compare", *options, "--seeds", 1)
    assert [row["graph"] for row in result["variants"]] == ["none", "toy", "random", "chain", "markers"]
    assert len(stamps) == 12
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}
    with pytest.raises(InputError, match="other settings"):
        compare(tmp_path, parsers=["toy"], max_steps=4)


@pytest.fixture(scope="module")
def page(comparison):
    """The report of a comparison in which the graph gets everything right, and the controls nothing."""

    modified, store = Comparison.read(comparison.directory), relgraph.Cache(comparison.specification.cache)
    for variant, outcomes in modified.run_results.items():
        for outcome in outcomes.values():
            gold = [each.relations[0].label for each in store.read_examples("toy", "test")]
            outcome.predictions = [
                [Prediction(0, 1, label if variant.uses_syntax else "none")] for label in gold
            ]
    return render_report(modified, store)


def test_report_is_one_page_with_every_section(comparison, page):
    path = run_cli("report", comparison.directory).stdout.strip()
    assert path == str(comparison.directory / "report.html")
    for section in (
        "By parser",
        "By formalism",
        "By depth",
        "Learning curves",
        "confusions",
        "Pronouns",
        "fixed",
        "broke",
    ):
        assert section in page
    assert "other and toy agree on 100.0% of arcs" in page
    assert "<img" not in page
    assert not re.findall(r'(?:src|href)="[^#]', page)


def test_report_escapes_user_text_in_browser(page, tmp_path):
    # Without the page's own policy, so that escaping alone is what is tested.
    probe = "<script>onload = () => document.body.dataset.seen = [document.images.length, document.title]</script>"
    (tmp_path / "page.html").write_text(re.sub("<meta http-equiv.*", probe, page), encoding="utf-8")
    dom = dump_page_dom(tmp_path / "page.html")
    assert 'data-seen="0,Which graph helps on toy?"' in dom
    assert re.search(r"<text [^>]*>&lt;/text&gt;&lt;img/src=x[^<]*东方", dom)


def test_analysis_of_small_case():
    gold = {Fact(0, 0, 1, "A"), Fact(1, 0, 1, "B")}
    before, after = (
        [{Fact(0, 0, 1, "B"), Fact(1, 0, 1, "B")}] * 2,
        [{Fact(0, 0, 1, "A"), Fact(2, 0, 1, "A")}, gold],
    )
    assert analysis.find_changed_pairs(gold, before, after[:1]) == ([(0, 0, 1)], [(1, 0, 1), (2, 0, 1)])
    assert analysis.count_confusions(gold, after, "no") == [("B", "no", 0.5), ("no", "A", 0.5)]
    assert analysis.score_by_group(gold, [before, after], lambda pair: "xyy"[pair[0]]) == {
        "x": (1, [0, 100]),
        "y": (1, [100, 50]),
    }

    example = make_pair_example("She sees the cat", "She", "cat")
    chain, split = make_graph(example.text), make_graph(example.text, heads=[1, -1, 3, -1])
    assert [analysis.get_path_length_group(example, graph, 0, 1) for graph in (chain, split)] == [
        "3",
        "no path",
    ]
    assert [analysis.is_pronoun(example, chain, entity) for entity in example.entities] == [True, False]
    assert analysis.compute_parser_agreement({"a": [chain], "b": [split]}) == {("a", "b"): pytest.approx(80)}


def test_show_draws_path(tmp_path, encoder):
    example = make_pair_example("the cat sees farmers", "cat", "farmers", id="7")
    store = relgraph.Cache(fill_cache(tmp_path, parsers=(), train=[example]))
    store.write_parser("toy", TOY_PARSER)
    store.write_graphs(
        "toy", TOY_PARSER, {example.parser_input.key: make_graph(example.text, heads=[1, 2, -1, 2])}
    )
    assert run_cli("show", 7, "--cache", tmp_path).stdout.splitlines() == [
        "7 | food | toy: path of length 2",
        "╭─   0 the            dep←1",
        "├─   1 cat      HEAD  dep←2",
        "├─   2 sees     path  root",
        "╰─   3 farmers  TAIL  dep←2",
    ]
    picture = ElementTree.fromstring(relgraph.show(tmp_path, "7", subwords=encoder)._repr_svg_())
    texts = [element.text for element in picture if element.tag.endswith("text")]
    assert [texts.count(each) for each in ("##ers", "[E1]", "dep", "sub", "spe")] == [1, 1, 6, 1, 5]


def test_show_escapes_control_characters(cache):
    drawing = relgraph.show(cache, f"s1-0{MARKUP_TEXT}")
    assert "\x1b" not in str(drawing)
    assert f"{MARKUP_TEXT}\\x1b" in [element.text for element in ElementTree.fromstring(drawing.svg)]


@pytest.mark.parametrize(
    ("parsers", "names"),
    [
        ((), ["atlop", "constgcn"]),
        (
            (TOY_PARSER,),
            [
                "atlop",
                "constgcn",
                *(f"constgcn {each} L3" for each in ("toy", "random", "chain control", "markers control")),
            ],
        ),
    ],
)
def test_documents_are_compared_against_atlop_and_on_dev_without_test_split(
    encoder, tmp_path, parsers, names
):
    cache = fill_cache(tmp_path / "cache", "all", parsers, train=generate_documents(20))
    comparison = relgraph.compare(
        cache, out=tmp_path / "out", encoder=encoder, models=["constgcn"], seeds=1, max_steps=2
    )
    assert [variant.name for variant in comparison.run_results] == names
    assert comparison.summary.f1.tolist() == comparison.summary.dev_f1.tolist()
    assert "no labelled test split" in relgraph.report(tmp_path / "out").read_text()


@pytest.mark.parametrize("config", sorted(PAPER_CONFIGS.glob("*.toml")), ids=lambda path: path.stem)
def test_paper_settings_apply_to_every_run(config, compare, tmp_path):
    done = compare(tmp_path, config=config, parsers=["toy"], seeds=1, max_steps=1)
    used = [runs[0].manifest.settings for runs in done.run_results.values()]
    expected = 3e-5 if "large" in config.stem else 5e-5, 10 if "chinese" in config.stem else 5, 64, "last"
    assert [(each.learning_rate, each.epochs, each.batch_size, each.select) for each in used] == [
        expected
    ] * 5
