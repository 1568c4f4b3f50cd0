"""Input files, training arguments and command invocation shared by the compatibility tests."""

import json
import shutil
from pathlib import Path

from support.models import fill_cache, generate_documents, generate_sentences

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
STORED_ENCODER = FIXTURE_DIRECTORY / "runs-v1/dagnn-plus/encoder"  # dropout 0.1
RECOMMENDED_CONFIG = Path(__file__).parents[2] / "configs/recommended.toml"
TRAINING_ARGUMENTS = {"encoder": "encoder", "device": "cpu", "batch_size": 8, "learning_rate": 3e-3}
# Covers differences in CPU kernels and summation order.
TOLERANCE = {"rel": 1e-3, "abs": 1e-3}


def write_training_inputs(directory):
    """Create `encoder`, `cache` (sentences) and `document-cache`, which tests refer to by relative path."""
    shutil.copytree(STORED_ENCODER, directory / "encoder")
    fill_cache(directory / "cache", train=generate_sentences(26), test=generate_sentences(12, seed=1))
    fill_cache(
        directory / "document-cache",
        pairs="all",
        train=generate_documents(16),
        dev=generate_documents(3, seed=1),
    )


def write_corpus(directory):
    """The parser `chain` fails on the last test example."""
    directory.mkdir()
    header = "id,text,head,tail,label\n"
    (directory / "train.csv").write_text(
        header + "a,Ada met Bo,Ada,Bo,met\nb,Ada met Bo,Ada,Bo,no_relation\nc,Zoë saw Al,Zoë,Al,saw\n",
        encoding="utf-8",
    )
    (directory / "test.csv").write_text(header + "d,Ada met Bo,Bo,Ada,mte\ne,Al RAISE Bo,Al,Bo,met\n")


def read_json(path):
    return json.loads(Path(path).read_bytes())
