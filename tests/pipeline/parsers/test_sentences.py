"""A text of one sentence is parsed as one, and stored runs keep the graphs that they were trained on."""

import json

import pytest

import relgraph
from relgraph.pipeline.parsers import ParserProcess, registry, resolve_parser, resolve_stored_parser
from relgraph.pipeline.parsers.sentences import is_one_sentence
from relgraph.schemas.errors import InputError
from relgraph.schemas.records import ROOT, Text

SENTENCE = "【快讯】东方纸业涨停,北方钢铁跌停,南方航空停牌;市场十分平静"
PARAGRAPH = "公司收购了工厂。股价上涨了。"
# Recorded before the `sentences` option existed, with these library versions.
RECORDED_VERSIONS = {"spacy>=3.8,<3.9": "3.8.21", "spacy-pkuseg>=1.0,<2": "1.0.2"}
RECORDED_FINGERPRINT = "fc927a56c5d24cdd6"
RECORDED_HEADS = [1, -1, 1, 5, 5, -1, 5, 8, 9, 5, 5, 12, 13, 15, 15, 17, 17, 5]


@pytest.fixture
def recorded_versions(monkeypatch):
    monkeypatch.setattr(registry, "get_installed_version", RECORDED_VERSIONS.get)


def count_roots(spec, texts):
    with ParserProcess(resolve_parser(spec, "zh")) as process:
        graphs = process.parse([Text(text, "zh") for text in texts])
    root_counts = [sum(edge.head == ROOT for edge in graph.edges) for graph in graphs]
    assert root_counts == [len(graph.sentence_starts) for graph in graphs]
    return root_counts


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        (SENTENCE, "zh", True),
        ("他说：“股价涨了3.5%。”", "zh", True),
        ("\nAda sold it for $3.50!\n", "en", True),
        ("Dr. Roth met John G. Rice of Acme Inc. and left.", "en", True),
        ("Die Firma wurde am 7. März verkauft.", "de", True),
        (PARAGRAPH, "zh", False),
        ("好吗?好", "zh", False),
        ("She was 7. Then she left.", "en", False),
        ("Das war 1995. Dann ging sie.", "de", False),
        ('He said "no." She left.', "en", False),
        ("ada sold it . bo left .", "en", False),
        ("A title\nAda sold it.", "en", False),
        ("वह आया। वह गया।", "hi", False),
        ("เขามา เขาไป", "th", False),
        pytest.param("and so on " * 101, "en", False, id="transcript"),
    ],
)
def test_one_sentence_is_recognised(text, language, expected):
    assert is_one_sentence(text, language, "auto") == expected


@pytest.mark.parametrize(("spec", "expected"), [("spacy", [2, 1, 2]), ("spacy:sentences=one", [1, 1, 1])])
def test_spacy_keeps_sentence_whole(spec, expected):
    assert count_roots(spec, [PARAGRAPH, SENTENCE, PARAGRAPH + " "]) == expected


def test_each_mode_has_its_own_fingerprint():
    specs = ["spacy", "spacy:sentences=auto", "spacy:sentences=one", "spacy:sentences=parser"]
    default, *others = (resolve_parser(spec, "en").info.fingerprint for spec in specs)
    assert default == others[0]
    assert len(set(others)) == 3


@pytest.mark.parametrize(
    ("spec", "language", "fingerprint", "expected_spec"),
    [
        ("spacy", "en", "ff4e47a9a940268b1", "spacy:sentences=parser"),
        ("spacy:as=mine", "zh", RECORDED_FINGERPRINT, "spacy:as=mine,sentences=parser"),
        (
            "chain-dm:companion=spacy",
            "zh",
            "f1df170374340035f",
            "chain-dm:companion=spacy,companion.sentences=parser",
        ),
    ],
)
def test_recorded_fingerprint_is_resolved(
    chain, recorded_versions, spec, language, fingerprint, expected_spec
):
    info = resolve_stored_parser(spec, fingerprint, language).info
    assert (info.spec, info.fingerprint) == (expected_spec, fingerprint)


def test_other_fingerprints_resolve_to_current_parser(chain):
    for spec in ("spacy", "spacy:sentences=one", "chain"):
        parser = resolve_parser(spec, "en")
        assert resolve_stored_parser(spec, parser.info.fingerprint, "en") == parser
        assert resolve_stored_parser(spec, "f0", "en") == parser


def test_older_run_predicts_and_evaluates_with_its_graphs(recorded_versions, encoder, tmp_path):
    record = {"text": SENTENCE, "head": "快讯", "tail": "北方钢铁"}
    corpus, run = tmp_path / "train.jsonl", tmp_path / "run"
    lines = [
        json.dumps(record | {"text": SENTENCE + "了" * index, "label": "ab"[index % 2]}) for index in range(4)
    ]
    corpus.write_text("\n".join(lines))
    legacy_spec = "spacy:sentences=parser"
    relgraph.parse(corpus, cache=tmp_path / "old", parsers=[legacy_spec], workers=1)
    relgraph.train(tmp_path / "old", out=run, encoder=encoder, max_steps=1)
    manifest = json.loads((run / "relgraph.json").read_text())
    assert manifest["parser"]["fingerprint"] == RECORDED_FINGERPRINT
    manifest["parser"]["spec"] = "spacy"
    (run / "relgraph.json").write_text(json.dumps(manifest))
    relgraph.parse(corpus, cache=tmp_path / "new", parsers=["spacy"], workers=1)
    with relgraph.load(run) as model:
        assert len(model.predict(record)["relations"]) == 1
        [graph] = model._parser.get_process().parse([Text(SENTENCE, "zh")])
        assert [edge.head for edge in graph.edges] == RECORDED_HEADS
        with pytest.raises(InputError, match=f"--parser {legacy_spec}"):
            model.evaluate(tmp_path / "new", split="train")
        relgraph.parse(corpus, cache=tmp_path / "new", parsers=[legacy_spec], workers=1)
        new, old = (model.evaluate(tmp_path / name, split="train").predictions for name in ("new", "old"))
        assert new == old
