"""Commands run in the test's own process, where `run_cli` would spend seconds on importing torch again."""

import json

from typer.testing import CliRunner

from relgraph.cli.main import app


def invoke_command(*arguments, exit_code=0):
    """A RelgraphError propagates: only `main` converts it to a message and an exit code."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def invoke_json_command(*arguments, **options):
    return json.loads(invoke_command(*arguments, "--json", **options).stdout)
