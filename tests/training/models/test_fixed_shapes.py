"""Padded batches against unpadded ones, and the absence of host reads that lets a GPU replay them."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from more_itertools import chunked
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import relgraph
from relgraph.pipeline.readers import stream_examples
from relgraph.schemas.records import Entity, Example, Relation, Span
from relgraph.training.data.relation_task import RelationTaskModule
from relgraph.training.data.sequences import build_marker_vocabulary
from relgraph.training.data.task import RelationTask
from relgraph.training.data.token_layout import choose_cheapest_layout, group_by_length, pack_rows
from relgraph.training.ops import attention, overrides
from relgraph.training.ops.transfer import get_signature, map_arrays
from relgraph.training.pretrained import load_tokenizer, make_splitter
from relgraph.training.settings import Settings
from support import get_real_data_path
from support.models import (
    collate_tensors,
    compute_logits,
    compute_loss,
    encode_examples,
    fill_cache,
    generate_documents,
    generate_sentences,
    load_weights,
    make_chain_graphs,
    make_dataset_info,
    make_tiny_predictor,
    save_tiny_encoder,
)
from support.reference import assert_matches_reference
from support.variants import SEPARATE_ROW_VARIANTS, VARIANTS, parametrize_variants, prepare_variant


@parametrize_variants(VARIANTS | SEPARATE_ROW_VARIANTS)
@pytest.mark.parametrize("operators", ["cpu", "gpu"])
def test_padded_logits_loss_and_gradients_equal_unpadded_ones(variant, operators, monkeypatch):
    predictor, instances = prepare_variant(variant, 11)
    parameters, shape = (
        list(predictor.model.train().parameters()),
        predictor.task_module.choose_shape(instances),
    )
    assert shape.instance_count > len(instances)
    expected_logits, expected_loss = compute_logits(predictor, instances), compute_loss(predictor, instances)
    if operators == "gpu":
        monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
        monkeypatch.setattr(attention, "_MAX_STORED_LENGTH", 64)
        monkeypatch.setattr(overrides, "_MAX_EMBEDDING_INDICES", 50)
        assert_matches_reference(compute_loss(predictor, instances), expected_loss, parameters)
    assert_matches_reference(compute_logits(predictor, instances, shape), expected_logits, parameters)
    assert_matches_reference(compute_loss(predictor, instances, shape), expected_loss, parameters)


@parametrize_variants(VARIANTS | SEPARATE_ROW_VARIANTS)
@pytest.mark.parametrize("is_training", [True, False])
def test_gpu_operators_in_bf16_stay_close_to_fp32(variant, is_training, monkeypatch):
    predictor, instances = prepare_variant(variant, 5)
    predictor.model.train(is_training)
    expected = compute_logits(predictor, instances)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    with torch.autocast("cpu", torch.bfloat16), torch.set_grad_enabled(is_training):
        logits = compute_logits(predictor, instances, predictor.task_module.choose_shape(instances))
    assert 0 < (logits - expected).norm() / expected.norm() < 0.03


class HostTensorRecorder(TorchDispatchMode):
    """Lists the operators that would copy from the host. Kernels take a 0-d host tensor as a constant instead."""

    def __init__(self):
        super().__init__()
        self.operators = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        inputs, outputs = (
            [x for x in tree_leaves(tree) if torch.is_tensor(x)] for tree in ((args, kwargs), result)
        )
        is_copy = function in (torch.ops.aten._to_copy.default, torch.ops.aten.copy_.default)
        if any(x.is_meta for x in outputs) and any(x.is_cpu and (x.dim() or is_copy) for x in inputs):
            self.operators.append(function)
        return result


class HostDataRecorder(TorchFunctionMode):
    """Lists the calls that make a device tensor from Python values, which no operator shows."""

    def __init__(self):
        super().__init__()
        self.functions = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            indices = args[1] if isinstance(args[1], tuple) else [args[1]]
            if any(isinstance(index, list | tuple | np.ndarray) for index in indices):
                self.functions.append(function)
        elif function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor) and result.is_meta:
            self.functions.append(function)
        return result


@parametrize_variants(VARIANTS)
@pytest.mark.parametrize("is_padded", [True, False])
def test_forward_loss_and_backward_have_no_host_access(variant, is_padded):
    """A meta tensor has no values, so reading one raises."""
    predictor, instances = prepare_variant(variant, 5, dropout=0.1)
    tensors = collate_tensors(
        predictor, instances, predictor.task_module.choose_shape(instances) if is_padded else None
    )
    batch, targets = map_arrays(lambda tensor: tensor.to("meta"), tensors)
    model = predictor.model.train().to("meta")
    with HostTensorRecorder() as recorder, HostDataRecorder() as data_recorder:
        model.compute_loss(model(batch), targets).backward()
    assert recorder.operators + data_recorder.functions == []
    assert model.encoder.backbone.get_input_embeddings().weight.grad.is_meta


@parametrize_variants(
    {
        name: VARIANTS[name]
        for name in (
            "dagnn-plus",
            "recommended-windows",
            "constgcn-graph-windows",
            "span",
            "span-graph-windows",
        )
    }
)
def test_shape_fixes_every_dimension(variant):
    predictor, instances = prepare_variant(variant, 120)
    task_module, signatures = predictor.task_module, {}
    for start in range(0, len(instances), 4):
        batch = instances[start : start + 4]
        shape = task_module.choose_shape(batch)
        signature = get_signature(
            (task_module.collate_instances(batch, shape), task_module.collate_targets(batch, shape))
        )
        assert signatures.setdefault(shape, signature) == signature
    assert len(signatures) < 20


@pytest.mark.parametrize(
    ("path", "model", "batch_size", "max_shape_count"),
    [("semeval/TRAIN_FILE.TXT", "dagnn-plus", 32, 10), ("docred/train_annotated.json.gz", "constgcn", 4, 16)],
)
def test_epoch_of_real_data_has_few_shapes(path, model, batch_size, max_shape_count):
    examples, settings = list(stream_examples(get_real_data_path(path))), Settings(model=model)
    task = RelationTask.from_examples(
        make_dataset_info(examples, "all" if settings.is_document_level else "listed"), examples
    )
    splitter = make_splitter(load_tokenizer("sentence-transformers/all-MiniLM-L6-v2"))
    markers = build_marker_vocabulary(settings, examples)
    task_module = RelationTaskModule(
        settings, task, splitter, markers, first_marker_id=splitter.size, encoder_layout="packed"
    )
    instances = list(
        task_module.encode_examples(examples, make_chain_graphs(examples) if settings.uses_graph else None)
    )
    batches = chunked(
        (instances[index] for index in np.random.default_rng(0).permutation(len(instances))), batch_size
    )
    shapes = list(map(task_module.choose_shape, batches))
    assert None not in shapes
    assert len(set(shapes)) <= max_shape_count
    if not settings.is_document_level:
        assert sum(shape.slot_count for shape in shapes) <= 1.1 * sum(len(each.ids) for each in instances)


@given(st.lists(st.integers(1, 128), min_size=1, max_size=40))
def test_layouts_keep_windows_contiguous_and_disjoint(lengths):
    for layout in (group_by_length(lengths), pack_rows(lengths, 128), choose_cheapest_layout(lengths, 128)):
        row_lengths = [length for row_count, length in layout.bucket_shapes for _ in range(row_count)]
        slot_rows, is_used = (
            np.repeat(np.arange(len(row_lengths)), row_lengths),
            np.zeros(layout.slot_count, bool),
        )
        for start, length in zip(layout.window_slots, lengths, strict=True):
            assert slot_rows[start] == slot_rows[start + length - 1]
            assert not is_used[start : start + length].any()
            is_used[start : start + length] = True


def test_oversized_batch_has_no_shape():
    entities = tuple(Entity((Span(4 * n, 4 * n + 3),)) for n in range(200))
    examples = [*generate_documents(3), Example("big", "cat " * 200, entities, (Relation(0, 199, "food"),))]
    predictor = make_tiny_predictor(examples, pairs="all", model="atlop")
    instances = encode_examples(predictor, examples)
    assert predictor.task_module.choose_shape(instances[:3])
    assert predictor.task_module.choose_shape(instances) is None
    assert predictor.task_module.choose_shape(instances[:1] * 2000) is None


def test_setting_pads_on_cpu_and_learns_same_weights(tmp_path):
    encoder = save_tiny_encoder(tmp_path / "encoder", dropout=0.0)
    cache = fill_cache(tmp_path / "cache", train=generate_sentences(40))
    for name, fixed_shapes in (("default", None), ("padded", True)):
        settings = {
            "dropout": 0.0,
            "epochs": 1,
            "batch_size": 8,
            "learning_rate": 5e-3,
            "fixed_shapes": fixed_shapes,
        }
        relgraph.train(cache, out=tmp_path / name, encoder=encoder, device="cpu", **settings)
    default, padded = load_weights(tmp_path / "default"), load_weights(tmp_path / "padded")
    torch.testing.assert_close(padded, default, atol=3e-4, rtol=0)
    assert not all(map(torch.equal, padded.values(), default.values()))  # the sums have another order
    assert relgraph.load(tmp_path / "padded").manifest.settings.fixed_shapes is True
