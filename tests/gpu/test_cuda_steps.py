"""Steps on a real device, with tiny encoders."""

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from relgraph.training.ops import cuda_graphs
from support.models import compute_logits, compute_loss, create_training_step
from support.variants import SEPARATE_ROW_VARIANTS, VARIANTS, parametrize_variants, prepare_variant

STEP_COUNT = 10


def run_steps(variant, *, eager=False, forward_hook=None, **settings):
    """Return the graph count, and the losses and weights after steps on batches of two sizes."""
    predictor, instances = prepare_variant(variant, 240, **{"dropout": 0.1, **settings})
    predictor.model.cuda()
    if forward_hook:
        predictor.model.register_forward_hook(forward_hook)
    with pytest.MonkeyPatch.context() as monkeypatch:
        if eager:
            monkeypatch.setattr(cuda_graphs, "create_recorder", lambda device: None)
        training_step = create_training_step(predictor, STEP_COUNT)
    # The large batches have over 3,072 tokens, where embeddings take another backward kernel.
    batches = [instances[4 * step :][: 200 if step % 2 else 8] for step in range(STEP_COUNT)]
    losses = [training_step.run_step(step, batch) for step, batch in enumerate(batches)]
    return training_step.graph_runner.graph_count, (losses, predictor.model.state_dict())


@parametrize_variants(
    VARIANTS | SEPARATE_ROW_VARIANTS | {"accumulation": {"model": "constgcn", "accumulation": 2}}
)
def test_replayed_steps_equal_eager_steps_bit_for_bit(variant, capsys):
    graph_count, replayed = run_steps(variant)
    assert graph_count > 0, capsys.readouterr().err
    torch.testing.assert_close(replayed, run_steps(variant, eager=True)[1], atol=0, rtol=0)
    assert not torch.are_deterministic_algorithms_enabled()


@parametrize_variants({name: VARIANTS[name] for name in ("recommended", "constgcn-graph-windows")})
def test_unpadded_steps_repeat(variant):
    first, second = (run_steps(variant, fixed_shapes=False) for _ in range(2))
    assert first[0] == 0
    torch.testing.assert_close(first, second, atol=0, rtol=0)


@parametrize_variants(VARIANTS | SEPARATE_ROW_VARIANTS)
def test_padded_cuda_results_equal_unpadded_cpu_results(variant):
    predictor, instances = prepare_variant(variant, 11)
    results = []
    for device, shape in (("cpu", None), ("cuda", predictor.task_module.choose_shape(instances))):
        model = predictor.model.train().to(device)
        loss = compute_loss(predictor, instances, shape)
        gradients = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
        results.append((compute_logits(predictor, instances, shape).detach(), loss.detach(), gradients))
        del loss  # its graph refers to the parameters on this device
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-3, check_device=False)


@pytest.mark.parametrize(
    "forward_hook",
    [lambda module, inputs, output: print(output.logits.sum().item()), lambda *_: torch.cuda.synchronize()],
    ids=["host-read", "invalid-call"],
)
def test_failed_capture_is_reported_once_and_changes_no_weight(forward_hook, capsys):
    graph_count, result = run_steps(VARIANTS["dagnn-plus"], forward_hook=forward_hook)
    assert graph_count == 0
    assert capsys.readouterr().err.count("without CUDA graphs") == 1
    graph_count, expected = run_steps(VARIANTS["dagnn-plus"])
    assert graph_count > 0
    torch.testing.assert_close(result, expected, atol=0, rtol=0)


def count_runtime_calls(function):
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
        function()
    names = [event.name for event in profiler.events()]
    return {
        "replays": names.count("cudaGraphLaunch"),
        "uploads": sum(name.startswith("Memcpy HtoD") for name in names),
        "waits": names.count("cudaStreamSynchronize"),
    }


@parametrize_variants({name: VARIANTS[name] for name in ("recommended", "constgcn", "span")})
def test_step_is_one_copy_and_one_replay_and_prediction_waits_once(variant, monkeypatch):
    predictor, instances = prepare_variant(variant, 8)
    predictor.model.cuda()
    training_step = create_training_step(predictor, 3)
    for step in range(2):
        training_step.run_step(step, instances)
    calls = count_runtime_calls(lambda: training_step.run_step(2, instances))
    assert calls == {"replays": 1, "uploads": 1, "waits": 0}

    for name in ("_GPU_BATCH_TOKENS", "_GPU_DOCUMENT_BATCH_TOKENS"):
        monkeypatch.setattr(f"relgraph.training.inference.torch_backend.{name}", 1)
    calls = count_runtime_calls(lambda: predictor.predict_instances(instances, 8))
    assert calls == {"replays": 0, "uploads": 8, "waits": 1}
