"""Help, manifests and comparison results load without torch."""

import shutil
import subprocess
import sys

from compatibility.inputs import FIXTURE_DIRECTORY

HELP_SCRIPT = """
import runpy, sys
for command in ([], ["train"], ["parse"], ["cache"]):
    sys.argv = ["relgraph", *command, "--help"]
    try:
        runpy.run_module("relgraph", run_name="__main__")
    except SystemExit as error:
        assert error.code == 0, error.code
"""


def get_imported_modules(script):
    command = [sys.executable, "-c", f"{script}\nimport sys; print(*sys.modules)"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return set(result.stdout.splitlines()[-1].split())


def test_help_imports_no_large_library():
    modules = get_imported_modules(HELP_SCRIPT)
    assert "typer" in modules
    assert not modules & {"torch", "transformers", "apache_beam", "pandas", "pyarrow"}


def test_report_reads_manifests_and_results_without_torch(working_directory):
    """Each result in a comparison contains its run's manifest."""
    shutil.copytree(FIXTURE_DIRECTORY / "comparison-v2", "comparison")
    modules = get_imported_modules("import relgraph; relgraph.report('comparison')")
    assert (working_directory / "comparison/report.html").is_file()
    assert not modules & {"torch", "transformers", "apache_beam"}
