"""Snapshot assertions that accept additions and reject removals and changes."""

import json
import os
from collections import defaultdict
from pathlib import Path

import pytest

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
JSON_TYPES = {str: "string", int: "number", float: "number", bool: "boolean", type(None): "null"}


def assert_contains(actual, expected, path="$", **tolerance):
    """Dictionaries in `actual` may have additional keys. `tolerance` is passed to `pytest.approx` for floats."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict), f"{path}: expected an object, got {actual!r}"
        missing_keys = sorted(expected.keys() - actual.keys())
        assert not missing_keys, f"{path}: missing keys {missing_keys}"
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}", **tolerance)
    elif isinstance(expected, list):
        assert isinstance(actual, list), f"{path}: expected an array, got {actual!r}"
        assert len(actual) == len(expected), f"{path}: expected {expected!r}, got {actual!r}"
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]", **tolerance)
    else:
        reference = pytest.approx(expected, **tolerance) if isinstance(expected, float) else expected
        assert actual == reference, f"{path}: expected {expected!r}, got {actual!r}"


def assert_matches_snapshot(actual, file_stem, name, **tolerance):
    """Compare `actual` with the entry `name` of snapshots/`file_stem`.json."""
    path = SNAPSHOT_DIRECTORY / f"{file_stem}.json"
    actual = json.loads(json.dumps(actual))
    snapshots = json.loads(path.read_bytes()) if path.exists() else {}
    if name not in snapshots and os.environ.get("RELGRAPH_TEST_RECORD") == "1":
        snapshots[name] = actual
        path.write_text(format_json(snapshots) + "\n", encoding="utf-8")
    assert name in snapshots, f"{path.name} has no entry {name!r}"
    assert_contains(actual, snapshots[name], name, **tolerance)


def format_json(value, indent=""):
    """Indented JSON, with arrays and short objects on one line."""
    line = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict) or len(line) <= 110:
        return line
    members = [
        f"{indent} {json.dumps(key)}: {format_json(item, indent + ' ')}" for key, item in value.items()
    ]
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def describe_keys(document):
    """Map the path of every scalar in `document` to its JSON types. Array elements share one path."""
    types = defaultdict(set)

    def visit_value(value, path):
        if isinstance(value, dict):
            for key, item in value.items():
                visit_value(item, f"{path}.{key}")
        elif isinstance(value, list):
            for item in value:
                visit_value(item, f"{path}[]")
        else:
            types[path].add(JSON_TYPES[type(value)])

    visit_value(document, "$")
    return {path: "|".join(sorted(names)) for path, names in types.items()}
