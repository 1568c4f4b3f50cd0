"""`relgraph demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from relgraph.cli.common import create_command_group, print_scores, print_table

app = create_command_group()

_CORPUS = Path(__file__).parents[1] / "demo_corpus"
_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_PARAGRAPH = (
    "The storm caused a blackout across the valley. The crew cleared the road with a bulldozer. "
    "A local foundry produces the pipes. The warehouse contains spare generators."
)


@app.command("demo")
def run_demo(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", help="For the cache and the runs.")] = Path(
        "relgraph-demo"
    ),
) -> None:
    """Parse a small bundled corpus, train on it, score the model and extract triples from raw text."""
    import relgraph

    cache, run = directory / "cache", directory / "demo-run"
    relgraph.parse(_CORPUS, cache=cache, parsers=["spacy"], dataset="demo")
    relgraph.train(
        cache, "demo", parser="spacy", encoder=_ENCODER, epochs=8, batch_size=8, out=run, overwrite=True
    )
    result = relgraph.load(run).evaluate(cache)
    assert result.scores
    print_scores(result.scores, "test ")
    print(
        f"This score is no benchmark: its {len(result.examples)} test sentences, like the training ones, "
        "are model-written and model-labelled."
    )

    extraction_run, page = directory / "extraction-run", directory / "graph.html"
    relgraph.train(cache, "demo", entities=True, encoder=_ENCODER, out=extraction_run, overwrite=True)
    model = relgraph.load(extraction_run)
    model.extract(text=_PARAGRAPH, out=page, overwrite=True)
    print(
        "\nNext, try:\n"
        f"  relgraph show {shlex.quote(result.examples[0].id)} --split test --cache {shlex.quote(str(cache))}\n"
        """  echo '{"text": "The leak caused a flood.", "head": "leak", "tail": "flood"}' | """
        f"relgraph predict {shlex.quote(str(run))}\n"
        f"  relgraph extract {shlex.quote(str(extraction_run))} --text 'The spark caused a fire.'\n\n"
        f"Triples from a raw paragraph, which {page} draws:\n{_PARAGRAPH}\n"
    )
    triples = model.extract(text=_PARAGRAPH)
    print_table(
        ["head", "label", "tail", "score"],
        [[each.head, each.label, each.tail, f"{each.score:.2f}"] for each in triples],
    )
