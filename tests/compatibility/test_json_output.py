"""The keys and value types that each command prints with --json."""

import hashlib
import shutil
from pathlib import Path

import pytest
from compatibility.assertions import assert_matches_snapshot, describe_keys
from compatibility.inputs import FIXTURE_DIRECTORY, write_corpus

from relgraph.pipeline.readers.download import DOWNLOADS
from support.commands import invoke_json_command
from support.parsers import install_chain

TREEBANK = "1\ta\t_\t_\t_\t_\t0\troot\t0:root\t_\n2\tb\t_\t_\t_\t_\t1\tdep\t1:dep\t_\n\n"


@pytest.fixture(autouse=True)
def command_inputs(working_directory, parsed_cache, monkeypatch):
    install_chain(monkeypatch)
    monkeypatch.setenv("RELGRAPH_HOME", str(working_directory / "home"))
    write_corpus(Path("corpus"))
    shutil.copytree(parsed_cache, "parsed-cache")
    shutil.copytree(FIXTURE_DIRECTORY / "cache-v1", "cache-v1")  # has an old fingerprint to remove
    shutil.copytree(FIXTURE_DIRECTORY / "runs-v1/dagnn-plus", "stored-run")
    Path("gold.conllu").write_text(TREEBANK)
    Path("key.txt").write_text("1\tCause(e1,e2)\n2\tOther\n")
    Path("job.toml").write_text('[[datasets]]\nsource = "corpus"\nparsers = ["chain"]\n')


@pytest.mark.parametrize(
    "arguments",
    [
        "parse corpus --cache new-cache --parser chain --workers 1",
        "parse --job job.toml --cache new-cache --workers 1",
        "train --cache cache --out run --encoder encoder --max-steps 1 --device cpu",
        "train --cache document-cache --model atlop --out run --encoder encoder --max-steps 1 --device cpu",
        "compare --cache cache --out comparison --encoder encoder --max-steps 1 --seeds 1 --device cpu",
        "evaluate stored-run --cache cache --dataset toy --parser toy --device cpu --allow-overlap",
        "score key.txt key.txt",
        "data check corpus",
        "parsers list",
        "parsers check chain",
        "parsers evaluate chain gold.conllu",
        "parsers evaluate chain-dm gold.conllu",
        "cache status --cache parsed-cache",
        "cache compact --cache cache-v1",
    ],
)
def test_json_keys(arguments):
    assert_matches_snapshot(describe_keys(invoke_json_command(*arguments.split())), "json_output", arguments)


def test_cache_verify_json_keys():
    min(Path("parsed-cache/graphs").rglob("*.parquet")).write_bytes(b"corrupt")
    result = invoke_json_command("cache", "verify", "--cache", "parsed-cache", exit_code=1)
    assert_matches_snapshot(describe_keys(result), "json_output", "cache verify")


def test_data_get_json_keys(monkeypatch):
    """The only file is already present with a matching checksum, so nothing is downloaded."""
    checksums = {"key.txt": hashlib.sha256(Path("key.txt").read_bytes()).hexdigest()}
    monkeypatch.setitem(DOWNLOADS, "finre", DOWNLOADS["finre"]._replace(checksums=checksums))
    result = invoke_json_command("data", "get", "finre", ".")
    assert_matches_snapshot(describe_keys(result), "json_output", "data get")
