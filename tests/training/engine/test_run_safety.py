"""A run, a checkpoint or a user's file is never lost, and a damaged one is never used."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import relgraph
from relgraph.schemas.errors import InputError, RelgraphError
from relgraph.training.artifacts.staging import list_files
from relgraph.training.engine import dev_split
from relgraph.training.engine.step import TrainingStep
from support import run_cli
from support.commands import invoke_command
from support.models import fill_cache, generate_sentences, load_weights

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return fill_cache(
        tmp_path_factory.mktemp("cache"), train=generate_sentences(60), test=generate_sentences(10, seed=1)
    )


@pytest.fixture
def train_run(cache, encoder, tmp_path):
    def train_run(name="run", **options):
        options = {"model": "irc", "encoder": encoder, "max_steps": 1, "batch_size": 16, **options}
        return relgraph.train(cache, out=tmp_path / name, **options)

    return train_run


def read_files(directory):
    return {name: (directory / name).read_bytes() for name in list_files(directory)}


def write_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("user data")


def zero_middle_bytes(path):
    content = bytearray(path.read_bytes())
    content[-4000:-2000] = bytes(2000)
    path.write_bytes(content)


def test_full_disk_keeps_old_run_and_prints_one_line(train_run, cache, encoder, tmp_path):
    train_run()
    before = read_files(tmp_path / "run")
    result = run_cli(
        *(
            "train",
            "--cache",
            cache,
            "--encoder",
            encoder,
            "--max-steps",
            2,
            "--out",
            tmp_path / "run",
            "--overwrite",
        ),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
        expect=1,
    )
    assert result.stderr.splitlines()[-1].startswith(f"error: Cannot write {tmp_path / 'run'}")
    assert before.items() <= read_files(tmp_path / "run").items()


def test_crash_at_any_rename_leaves_old_or_new_run(train_run, tmp_path, monkeypatch):
    train_run("old")
    snapshots = []

    def snapshot_before(function):
        def call(source, target):
            snapshots.append(shutil.copytree(tmp_path / "run", tmp_path / f"crash-{len(snapshots)}"))
            return function(source, target)

        return call

    shutil.copytree(tmp_path / "old", tmp_path / "run")
    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(os, name, snapshot_before(getattr(os, name)))
        train_run(seed=1, overwrite=True)
    seeds = [relgraph.load(snapshot).manifest.settings.seed for snapshot in snapshots]
    assert seeds == sorted(seeds)
    assert set(seeds) == {0, 1}
    for snapshot, seed in zip(snapshots, seeds, strict=True):
        torch.testing.assert_close(load_weights(snapshot), load_weights(tmp_path / ["old", "run"][seed]))


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    "names",
    [
        ["unfinished/draft.txt", "encoder/mine.py", "README.md"],
        ["unfinished/recipe.json"],
        ["unfinished/checkpoint.safetensors"],
        ["unfinished"],
        ["relgraph.json"],
    ],
    ids=str,
)
def test_directory_without_run_is_refused(train_run, tmp_path, names, overwrite):
    write_files(tmp_path / "run", names)
    with pytest.raises(InputError, match="not empty and holds no run"):
        train_run(overwrite=overwrite)
    assert read_files(tmp_path / "run") == dict.fromkeys(names, b"user data")


def test_overwrite_keeps_user_files_and_edited_model_card(train_run, tmp_path):
    train_run()
    train_run(overwrite=True, seed=1)
    assert not list((tmp_path / "run").glob("*.backup-*"))
    names = ["notes.txt", "encoder/mine.py", "unfinished/draft.txt"]
    write_files(tmp_path / "run", [*names, "README.md"])
    train_run(overwrite=True, seed=2)
    files = read_files(tmp_path / "run")
    assert {name for name in files if files[name] == b"user data"} == {*names, "README.md.backup-1"}
    assert b"seed 2" in files["README.md"]


def test_overwrite_replaces_stored_run_of_old_format(train_run, tmp_path):
    shutil.copytree(FIXTURE_DIRECTORY / "runs-v1/dagnn-plus", tmp_path / "run")
    train_run(overwrite=True)
    assert relgraph.load(tmp_path / "run").manifest.settings.model == "irc"


@pytest.mark.parametrize("name", ["encoder/model.safetensors", "head.safetensors"])
def test_partly_zeroed_weights_are_refused(train_run, tmp_path, name):
    train_run()
    zero_middle_bytes(tmp_path / "run" / name)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        relgraph.load(tmp_path / "run")


@pytest.mark.parametrize("name", ["relgraph.json", "encoder/config.json", "encoder/tokenizer.json"])
@pytest.mark.parametrize("content", [b"\x8b\x8b", b"[1]", b'{"format": 3}'])
def test_garbled_json_gives_one_line(train_run, tmp_path, name, content):
    train_run()
    (tmp_path / "run" / name).write_bytes(content)
    with pytest.raises(InputError, match=r"\A[^\n]*(is damaged|Cannot load)[^\n]*\Z"):
        relgraph.load(tmp_path / "run")


@pytest.mark.parametrize("umask", [0o022, 0o027])
def test_file_modes_follow_umask(train_run, tmp_path, umask):
    previous_umask = os.umask(umask)
    try:
        train_run()
    finally:
        os.umask(previous_umask)
    modes = {(tmp_path / "run" / name).stat().st_mode & 0o777 for name in list_files(tmp_path / "run")}
    assert modes == {0o666 & ~umask}


@pytest.mark.parametrize("dev_share", [0, 0.1])
def test_diverged_model_is_not_saved(train_run, tmp_path, dev_share):
    with pytest.raises(RelgraphError, match="diverged"):
        train_run(learning_rate=1e30, dev_share=dev_share)
    assert not (tmp_path / "run/relgraph.json").exists()


def interrupt_at_call(monkeypatch, owner, name, call_number):
    function, calls = getattr(owner, name), []

    def call(*arguments):
        calls.append(None)
        if len(calls) == call_number:
            signal.raise_signal(signal.SIGINT)
        return function(*arguments)

    monkeypatch.setattr(owner, name, call)


@pytest.mark.parametrize(
    ("owner", "name", "call_number", "saved_step"),
    [
        (TrainingStep, "run_prepared_step", 6, 6),
        (TrainingStep, "run_prepared_step", 4, 4),
        (dev_split, "score_with_overlap", 2, 8),
        (dev_split, "score_with_overlap", 3, 10),
    ],
    ids=["within an epoch", "last step of an epoch", "dev scoring", "last dev scoring"],
)
def test_ctrl_c_saves_checkpoint(
    train_run, tmp_path, monkeypatch, capsys, owner, name, call_number, saved_step
):
    expected = train_run("unbroken", max_steps=10).history
    interrupt_at_call(monkeypatch, owner, name, call_number)
    with pytest.raises(KeyboardInterrupt):
        train_run(max_steps=10)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    history = train_run(max_steps=10).history
    assert f"Resuming after step {saved_step} of 10" in capsys.readouterr().err
    assert (history.losses, history.epochs) == (expected.losses, expected.epochs)
    torch.testing.assert_close(
        load_weights(tmp_path / "run"), load_weights(tmp_path / "unbroken"), atol=0, rtol=0
    )


def test_damaged_checkpoint_is_refused(train_run, tmp_path, monkeypatch):
    interrupt_at_call(monkeypatch, TrainingStep, "run_prepared_step", 2)
    with pytest.raises(KeyboardInterrupt):
        train_run(max_steps=4)
    zero_middle_bytes(tmp_path / "run/unfinished/checkpoint.safetensors")
    with pytest.raises(InputError, match=r"checkpoint\.safetensors is damaged"):
        train_run(max_steps=4)


@pytest.mark.parametrize("process_count", [1, 2])
def test_sigterm_saves_checkpoint(cache, encoder, tmp_path, monkeypatch, process_count):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    options = ["--cache", cache, "--encoder", encoder, "--out", tmp_path / "run", "--epochs", "5000"]
    command = [sys.executable, *(torchrun if process_count > 1 else []), "-m", "relgraph", "train", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Epoch 2"))
        process.terminate()
        assert "Saved a checkpoint after step" in process.stderr.read()
    assert process.returncode == (-signal.SIGTERM if process_count == 1 else 1)
    assert (tmp_path / "run/unfinished/checkpoint.safetensors").exists()


@pytest.mark.parametrize(
    "name", ["results.parquet", "summary.parquet", "comparison.json", "outcomes/irc_seed0.json"]
)
def test_compare_refuses_foreign_files(cache, encoder, tmp_path, name):
    write_files(tmp_path, [name])
    with pytest.raises(InputError, match=r"holds no comparison|is damaged"):
        relgraph.compare(cache, models=["irc"], seeds=1, encoder=encoder, max_steps=1, out=tmp_path)
    assert read_files(tmp_path) == {name: b"user data"}


def test_evaluate_does_not_overwrite_gold_data(train_run, cache, tmp_path):
    train_run()
    write_files(tmp_path, ["gold.txt"])
    arguments = ("evaluate", tmp_path / "run", "--cache", cache, "--predictions", tmp_path / "gold.txt")
    with pytest.raises(InputError, match="--overwrite"):
        invoke_command(*arguments)
    assert (tmp_path / "gold.txt").read_text() == "user data"
    invoke_command(*arguments, "--overwrite")
    assert json.loads((tmp_path / "gold.txt").read_text().splitlines()[0])["id"] == "s1-0"


def test_pending_files_are_not_moved_through_symbolic_link(tmp_path):
    write_files(tmp_path, ["other/notes.txt"])
    (tmp_path / "run/.relgraph-pending/link").mkdir(parents=True)
    (tmp_path / "run/.relgraph-pending/link/notes.txt").write_text("replaced")
    (tmp_path / "run/link").symlink_to(tmp_path / "other")
    with pytest.raises(InputError, match="leads outside"):
        relgraph.load(tmp_path / "run")
    assert (tmp_path / "other/notes.txt").read_text() == "user data"
