"""The tensor names and shapes in runs and checkpoints."""

import json

from compatibility.assertions import assert_matches_snapshot, describe_keys
from safetensors import safe_open
from safetensors.torch import load_file


def read_shapes(path):
    return {name: list(tensor.shape) for name, tensor in load_file(path).items()}


def test_head_keys_and_shapes(run_directory):
    """An added key is incompatible too, because stored runs lack it."""
    shapes = read_shapes(run_directory / "head.safetensors")
    assert_matches_snapshot({"count": len(shapes), "shapes": shapes}, "head_tensors", run_directory.name)


def test_encoder_keys_and_shapes(run_directory):
    shapes = read_shapes(run_directory / "encoder/model.safetensors")
    embedding_shape = shapes.pop("embeddings.word_embeddings.weight")  # depends on the marker count
    assert_matches_snapshot(embedding_shape, "encoder_tensors", f"word embeddings: {run_directory.name}")
    assert_matches_snapshot(shapes, "encoder_tensors", "other tensors")


def test_checkpoint_parameter_names(run_directory):
    shapes = read_shapes(run_directory.with_name("unfinished") / "checkpoint.safetensors")
    names = sorted(name.removeprefix("model/") for name in shapes if name.startswith("model/"))
    encoder_names = [name for name in names if name.startswith("encoder.")]
    assert_matches_snapshot(dict.fromkeys(encoder_names, True), "checkpoint_tensors", "encoder parameters")
    assert set(names) - set(encoder_names) == read_shapes(run_directory / "head.safetensors").keys()


def test_checkpoint_optimiser_indices(run_directory):
    """The norm of `exp_avg` distinguishes parameters of equal shape."""
    path = run_directory.with_name("unfinished") / "checkpoint.safetensors"
    moments = {
        name: [list(tensor.shape), round(tensor.norm().item(), 7)]
        for name, tensor in load_file(path).items()
        if name.endswith("/exp_avg")
    }
    assert_matches_snapshot(moments, "checkpoint_tensors", run_directory.name, rel=1e-2, abs=1e-5)
    with safe_open(path, "pt") as file:
        history = json.loads(file.metadata()["history"])
    assert_matches_snapshot(describe_keys(history), "checkpoint_tensors", "history")
