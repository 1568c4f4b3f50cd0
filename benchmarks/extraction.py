"""Raw sentences to triples, against SpERT and against one pass per pair: python benchmarks/extraction.py RUN CACHE

RUN was trained with --entities. The texts are those of its dataset's test split.
"""

import tempfile
from pathlib import Path

import torch
import transformers
import typer
from baselines.spert import Spert, classify_marked_pairs
from more_itertools import chunked
from parsing import RELGRAPH, time_command
from side_by_side import print_ratios, time_alternately

import relgraph
from relgraph.schemas.records import Example
from relgraph.training.inference.extractor import recognise_and_relate


def main(run: Path, cache: Path, limit: int = 1000, rounds: int = 2, copies: int = 0) -> None:
    """With --copies N, also time the command on one text and on a file with N copies of all of them."""
    relgraph.enable_allocator_tuning()
    model, quantised = relgraph.load(run), relgraph.load(run, int8=True)
    task = model.manifest.task
    assert task.entities
    texts = [each.text for each in relgraph.Cache(cache).read_examples(model.manifest.dataset, "test")][
        :limit
    ]
    annotations = recognise_and_relate(model.predictor, [Example("", text, ()) for text in texts], None)
    entities = [[mention[:2] for mention in each.mentions] for each in annotations]
    tokenizer = transformers.AutoTokenizer.from_pretrained(run / "encoder")
    backbone = transformers.AutoModel.from_pretrained(
        run / "encoder", add_pooling_layer=False, use_kernels=False
    )
    spert = Spert(backbone, tokenizer, len(task.entities.types), len(task.relations)).eval()
    classifier = torch.nn.Linear(backbone.config.hidden_size, len(task.classes))

    def run_spert(batch_size: int, *, is_tuned: bool = False) -> None:
        order = sorted(range(len(texts)), key=lambda row: len(texts[row]) if is_tuned else row)
        for rows in chunked(order, batch_size):
            spert.extract_batch(
                [texts[row] for row in rows], [entities[row] for row in rows], uses_masks=not is_tuned
            )

    seconds = time_alternately(
        {
            "SpERT, one sentence at a time": lambda _: run_spert(1),
            "SpERT, padded batches of 8": lambda _: run_spert(8),
            "SpERT tuned: sorted batches of 16, no masks": lambda _: run_spert(16, is_tuned=True),
            "relgraph": lambda _: list(model.extract(texts)),
            "relgraph, int8": lambda _: list(quantised.extract(texts)),
        },
        rounds,
    )
    seconds |= time_alternately(
        {
            "one pass per pair, with no recogniser": lambda _: classify_marked_pairs(
                backbone, tokenizer, classifier, texts, entities
            )
        },
        rounds=1,
        warmup=0,
    )
    pair_count = sum(len(spans) * (len(spans) - 1) for spans in entities)
    print_ratios(f"{len(texts)} sentences, {pair_count:,} pairs, {model.manifest.settings.encoder}", seconds)
    print_ratios(
        "One sentence",
        time_alternately(
            {
                "SpERT": lambda index: spert.extract_batch(
                    [texts[index]], [entities[index]], uses_masks=True
                ),
                "relgraph": lambda index: model.extract(text=texts[index]),
            },
            min(50, len(texts) - 1),
        ),
    )
    with tempfile.TemporaryDirectory() as directory:
        for content in [texts[:1], texts * copies] if copies else []:
            source, out = Path(directory, "document.txt"), Path(directory, "triples.parquet")
            source.write_text("\n\n".join(content))
            duration, _ = time_command(*RELGRAPH, "extract", run, source, "--out", out)
            print(f"The command, on a document of {len(content):,} sentences: {duration:.1f} s")


if __name__ == "__main__":
    typer.run(main)
