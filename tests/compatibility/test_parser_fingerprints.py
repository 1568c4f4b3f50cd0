"""A changed fingerprint invalidates cached graphs and makes stored runs reject their parser."""

import pytest
from compatibility.assertions import assert_matches_snapshot

from support.commands import invoke_json_command
from support.parsers import install_chain


@pytest.mark.parametrize(
    "arguments",
    [
        "chain",
        "chain --language zh",
        "chain:label=old",
        "chain:as=alias,timeout=60,delay=0",
        "chain:model=weights/model.bin",
        "chain:model=weights",
        "chain-dm",
        "chain-dm:companion.label=old",
    ],
)
def test_parser_fingerprint(arguments, tmp_path, monkeypatch):
    install_chain(monkeypatch)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights/nested").mkdir(parents=True)
    for name in ("model.bin", "nested/vocabulary.txt", ".hidden"):
        (tmp_path / "weights" / name).write_text(name)
    result = invoke_json_command("parsers", "check", *arguments.split())
    assert_matches_snapshot(result["fingerprint"], "parser_fingerprints", arguments)
