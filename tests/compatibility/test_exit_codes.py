"""The exit status is 0 for success, 1 for a runtime failure, and 2 for invalid input or usage."""

import shutil

import pytest

from support import run_cli
from support.parsers import install_chain


@pytest.mark.parametrize(
    ("arguments", "exit_code"),
    [
        ("cache verify --cache cache", 0),
        ("parse corpus --dataset corpus --cache cache --parser chain", 0),  # one text has a failure
        ("cache verify --cache corrupt-cache", 1),
        ("cache verify --cache corrupt-cache --drop", 0),
        ("parsers check chain:broken=load", 1),
        ("cache status --cache missing", 2),
        ("train --cache cache --out run --model unknown", 2),
        ("train --unknown-flag", 2),
    ],
)
def test_exit_code(arguments, exit_code, parsed_cache, tmp_path, monkeypatch):
    install_chain(monkeypatch)
    (tmp_path / "corpus").symlink_to(parsed_cache.with_name("corpus"))
    for name in ("cache", "corrupt-cache"):
        shutil.copytree(parsed_cache, tmp_path / name)
    min((tmp_path / "corrupt-cache/graphs").rglob("*.parquet")).write_bytes(b"corrupt")
    assert run_cli(*arguments.split(), expect=exit_code, cwd=tmp_path).returncode == exit_code
