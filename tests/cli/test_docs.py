import json
import re
import shutil
from pathlib import Path

from support import run_cli

ROOT = Path(__file__).parents[2]


def test_python_examples_run(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "relgraph/demo_corpus", tmp_path / "corpus")
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL):
        exec(block, names)
    assert names["heads"].shape == (8, 384)


def test_demo_learns_and_suggested_commands_succeed(tmp_path):
    output = run_cli("demo", cwd=tmp_path).stdout
    assert float(re.search(r"test micro-F1: ([\d.]+)", output)[1]) > 60
    assert "no benchmark" in output
    show, record, predict = re.search(r"relgraph (show .*)\n  echo '(.*)' \| relgraph (.*)", output).groups()
    assert "HEAD" in run_cli(*show.split(), cwd=tmp_path).stdout
    assert (
        json.loads(run_cli(*predict.split(), input=record, cwd=tmp_path).stdout)["relations"][0]["label"]
        == "causes"
    )
    assert re.search(r"\nstorm +causes +blackout +[\d.]+", output)
    assert "blackout" in (tmp_path / "relgraph-demo/graph.html").read_text()


def test_document_links_resolve():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
