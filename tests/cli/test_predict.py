import json
import shutil
from pathlib import Path

import pytest
import torch

import relgraph
from relgraph.schemas.errors import InputError
from relgraph.training.data.task import reverse_label
from relgraph.training.inference import torch_backend
from relgraph.training.inference.thread_pool import map_in_threads
from support import run_cli
from support.models import fill_cache, generate_documents, generate_sentences, make_chain_graphs
from support.parsers import install_chain

RECORD = {"text": "the cat eats the dog", "head": "cat", "tail": "dog"}
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def run(tmp_path, encoder, monkeypatch):
    install_chain(monkeypatch)
    lines = []
    for number, example in enumerate(generate_sentences(12)):
        (a, b), (c, d) = (entity.mentions[0] for entity in example.entities)
        text, label = example.text, ["Eats(e1,e2)", "Eats(e2,e1)"][number % 2]
        lines.append(
            f'{number}\t"{text[:a]}<e1>{text[a:b]}</e1>{text[b:c]}<e2>{text[c:d]}</e2>{text[d:]}"\n{label}\n\n'
        )
    (tmp_path / "train.txt").write_text("".join(lines))
    relgraph.parse(tmp_path / "train.txt", cache=tmp_path / "cache", parsers=["chain"])
    relgraph.train(tmp_path / "cache", out=tmp_path / "run", encoder=encoder, max_steps=1)
    return tmp_path / "run"


def test_other_parser_requires_allow_other_parser(run):
    with pytest.raises(InputError, match="--allow-other-parser"):
        relgraph.load(run, parser="chain:label=x").predict(RECORD)
    with relgraph.load(run, parser="chain:label=x", allow_other_parser=True) as model:
        assert len(model.predict(RECORD)["relations"]) == 1


def test_parser_failure_affects_only_its_record(run):
    lines = "".join(
        json.dumps(RECORD | {"text": RECORD["text"] + end}) + "\n" for end in ("", " CRASH", " .")
    )
    result = run_cli("predict", run, "-", input=lines, expect=1)
    assert ["error" in json.loads(line) for line in result.stdout.splitlines()] == [False, True, False]
    assert "failed on 1 records" in result.stderr


def test_directed_label_is_reversed_with_its_pair(run):
    with relgraph.load(run) as model:
        [forward], [backward] = (
            each["relations"] for each in model.predict([RECORD, RECORD | {"head": "dog", "tail": "cat"}])
        )
    assert backward["label"] == reverse_label(forward["label"]) != forward["label"]


def edit_manifest(run, change):
    manifest = json.loads((run / "relgraph.json").read_text())
    change(manifest)
    (run / "relgraph.json").write_text(json.dumps(manifest))


def test_stored_spec_cannot_select_remote_server(run, monkeypatch):
    monkeypatch.setattr(
        "relgraph.api.run_parser.resolve_stored_parser", lambda *_: pytest.fail("the spec was used")
    )
    edit_manifest(run, lambda manifest: manifest["parser"].update(spec="udpipe2:url=https://parser.invalid"))
    with pytest.raises(InputError, match="name it with --parser"):
        relgraph.load(run).predict(RECORD)


def test_run_loads_by_its_hugging_face_name(run, tmp_path, monkeypatch):
    # A repository as huggingface_hub leaves it once downloaded.
    repository, commit = tmp_path / "hub/models--example--extractor", "0" * 40
    snapshot = Path(shutil.copytree(run, repository / "snapshots" / commit))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    answer = run_cli("predict", "example/extractor", input=json.dumps(RECORD), cwd=tmp_path).stdout
    assert json.loads(answer) == relgraph.load(run).predict(RECORD)
    edit_manifest(snapshot, lambda manifest: manifest["parser"].update(spec="chain:log=anywhere"))
    assert (
        "name it with --parser"
        in run_cli("predict", "example/extractor", input="", expect=2, cwd=tmp_path).stderr
    )


def test_newer_format_is_refused_by_name(run):
    edit_manifest(run, lambda manifest: manifest.update(format=99))
    with pytest.raises(InputError, match="run format 99"):
        relgraph.load(run)


def test_model_cards_settings_repeat_run(run, tmp_path):
    (tmp_path / "card.toml").write_text((run / "README.md").read_text().rpartition("--config`.")[2])
    again = relgraph.train(tmp_path / "cache", out=tmp_path / "again", config=tmp_path / "card.toml")
    assert again.settings == relgraph.load(run).manifest.settings


@pytest.mark.parametrize(
    ("version", "name"), [(1, "dagnn-plus"), (1, "constgcn"), (2, "recommended"), (3, "fixed-shapes")]
)
def test_stored_runs_give_recorded_predictions(version, name):
    stored = FIXTURES / f"runs-v{version}"
    model = relgraph.load(stored / name)
    examples = generate_sentences(4, seed=9)

    answers = model.predictor.predict_examples(examples, make_chain_graphs(examples))
    expected = json.loads((stored / "answers.json").read_text())[name]
    assert [answer[0].label for answer in answers] == [label for label, _ in expected]
    assert [answer[0].score for answer in answers] == pytest.approx(
        [score for _, score in expected], abs=2e-4
    )


def test_chunks_and_threads_equal_single_record_predictions(run, monkeypatch):
    monkeypatch.setattr("relgraph.api.model._PARSER_CHUNK_SIZE", 7)
    monkeypatch.setattr(torch_backend, "_CPU_BATCH_TOKENS", 16)
    endings = [" old" * (number % 23) + " RAISE" * (number == 30) for number in range(60)]
    records = [RECORD | {"id": str(n), "text": RECORD["text"] + end} for n, end in enumerate(endings)]
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with relgraph.load(run) as model:
            together, alone = model.predict(records), list(map(model.predict, records))
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    assert together.pop(30)["error"] == alone.pop(30)["error"]
    assert [each["id"] for each in together] == [each["id"] for each in alone]
    for one, other in zip(together, alone, strict=True):
        assert one["relations"] == [pytest.approx(relation, abs=2e-4) for relation in other["relations"]]


def test_thread_pool_keeps_order_and_divides_torch_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        found = map_in_threads(lambda item: (item, torch.get_num_threads()), range(20))
    finally:
        torch.set_num_threads(threads)
    assert found == [(item, 1) for item in range(20)]


def test_unknown_type_affects_only_its_record_and_case_is_ignored(encoder, tmp_path):
    examples = [
        each._replace(entities=tuple(entity._replace(type="Animal") for entity in each.entities))
        for each in generate_sentences(12)
    ]
    cache = fill_cache(tmp_path / "cache", train=examples)
    relgraph.train(cache, out=tmp_path / "run", model="irc", encoder=encoder, max_steps=1)
    records = [RECORD | {"head_type": "Animal", "tail_type": name} for name in ("Animal", "Plant", "ANIMAL")]
    result = run_cli("predict", tmp_path / "run", input="\n".join(map(json.dumps, records)), expect=1)
    known, unknown, upper_case = map(json.loads, result.stdout.splitlines())
    assert known["relations"] == upper_case["relations"] != unknown["relations"] is None
    assert "Unknown type 'Plant'" in unknown["error"]


def test_reader_limit_affects_only_its_record(run):
    records = [RECORD, RECORD | {"id": "long", "text": RECORD["text"] + " x" * 500_000}, RECORD]
    result = run_cli("predict", run, "--skip-bad", input="\n".join(map(json.dumps, records)), expect=1)
    first, rejected, last = map(json.loads, result.stdout.splitlines())
    assert first["relations"] == last["relations"] != rejected["relations"] is None
    assert rejected["id"] == "long"
    assert "limit of 1,000,000" in rejected["error"]


def test_other_language_is_refused_unless_stated(run):
    text = "Die Nordwerk AG hat im Frühjahr die Ulmen Papier GmbH übernommen."
    record = {"text": text, "head": "Nordwerk AG", "tail": "Ulmen Papier GmbH"}
    with relgraph.load(run) as model:
        with pytest.raises(InputError, match="German"):
            model.predict(record)
        assert len(model.predict(record, language="en")["relations"]) == 1


def test_model_limit_affects_only_its_record(encoder, tmp_path, monkeypatch, capsys):
    cache = fill_cache(tmp_path / "cache", "all", train=generate_documents(6))
    relgraph.train(cache, out=tmp_path / "run", model="atlop", encoder=encoder, max_steps=1)
    entities = [{"start": 4 * index, "end": 4 * index + 3} for index in range(501)]
    monkeypatch.setattr("relgraph.schemas.utils.progress.LOG_INTERVAL_SECONDS", 0)
    large, small = relgraph.load(tmp_path / "run").predict(
        [{"text": "cat " * 501, "entities": entities}, RECORD]
    )
    assert "has 501 entities" in large["error"]
    assert len(small["relations"]) >= 1
    assert "predicting: 1 pairs so far" in capsys.readouterr().err
