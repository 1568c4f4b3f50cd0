"""The control flow of capture and replay, with a stand-in for CUDA. tests/gpu runs the real calls."""

import pytest
import torch

import relgraph
from relgraph.schemas.errors import RelgraphError
from relgraph.training.engine import loop
from relgraph.training.ops import cuda_graphs
from support.models import create_training_step, fill_cache, generate_sentences
from support.variants import VARIANTS, prepare_variant


class FakeRecorder:
    """As on CUDA, a capture changes no tensor, and a replay sees only the tensors that were captured."""

    def __init__(self):
        self.capture_count = self.replay_count = 0
        self.is_memory_free, self.error = True, None

    def has_free_memory(self):
        return self.is_memory_free

    def capture_graph(self, function):
        self.capture_count += 1
        if self.error:
            raise self.error

        def replay_graph():
            self.replay_count += 1
            function()

        return replay_graph


@pytest.fixture
def recorder(monkeypatch):
    recorder = FakeRecorder()
    monkeypatch.setattr(cuda_graphs, "create_recorder", lambda device: recorder)
    return recorder


def run_steps(name="dagnn-plus", *, eager=False, before_step=lambda step, model: None, **settings):
    """Return the losses and weights after 12 steps on batches of 4 and of 12 instances."""
    predictor, instances = prepare_variant(
        VARIANTS[name], 60, **{"fixed_shapes": True, "dropout": 0.1, **settings}
    )
    with pytest.MonkeyPatch.context() as monkeypatch:
        if eager:
            monkeypatch.setattr(cuda_graphs, "create_recorder", lambda device: None)
        training_step, losses = create_training_step(predictor, 12), []
    for step in range(12):
        before_step(step, predictor.model)
        losses.append(training_step.run_step(step, instances[4 * step :][: 12 if step % 2 else 4]))
    return losses, predictor.model.state_dict()


def assert_equals_eager_run(result, *arguments, **settings):
    torch.testing.assert_close(result, run_steps(*arguments, eager=True, **settings), atol=0, rtol=0)


@pytest.mark.parametrize("name", ["dagnn-plus", "constgcn", "span"])
@pytest.mark.parametrize("accumulation", [1, 2])
def test_replayed_steps_equal_eager_steps(recorder, name, accumulation):
    assert_equals_eager_run(run_steps(name, accumulation=accumulation), name, accumulation=accumulation)
    assert 1 < recorder.capture_count < recorder.replay_count


def test_unpadded_batches_are_never_captured(recorder):
    predictor, instances = prepare_variant(VARIANTS["irc"], 4)
    training_step = create_training_step(predictor, 3)
    for step in range(3):
        training_step.run_step(step, instances)
    assert recorder.capture_count == 0


def test_failed_capture_is_reported_once_and_training_continues(recorder, capsys):
    recorder.error = RuntimeError("operation not permitted\nsecond line")
    assert_equals_eager_run(run_steps())
    assert recorder.capture_count == 1
    [message] = capsys.readouterr().err.splitlines()
    assert "without CUDA graphs" in message
    assert "operation not permitted" in message


def test_graph_count_and_free_memory_limit_captures(recorder, monkeypatch):
    monkeypatch.setattr(cuda_graphs, "MAX_GRAPH_COUNT", 1)
    assert_equals_eager_run(run_steps())
    assert recorder.capture_count == 1
    recorder.is_memory_free = False
    run_steps()
    assert recorder.capture_count == 1


@pytest.mark.parametrize("accumulation", [1, 2])
def test_step_that_runs_out_of_memory_is_repeated_without_graphs(recorder, accumulation, capsys):
    def fail_in_last_backward_pass(step, model):
        outcomes = [torch.OutOfMemoryError(), *[None] * (accumulation - 1)]

        def raise_once(gradient):
            if outcomes and (error := outcomes.pop()):
                raise error

        if step == 9:
            model.encoder.backbone.get_input_embeddings().weight.register_hook(raise_once)

    result = run_steps(accumulation=accumulation, before_step=fail_in_last_backward_pass)
    assert_equals_eager_run(result, accumulation=accumulation)
    assert capsys.readouterr().err.count("without CUDA graphs") == 1


def test_losses_read_in_intervals_give_same_history_and_stop_at_nan(encoder, tmp_path, monkeypatch):
    cache = fill_cache(tmp_path / "cache", train=generate_sentences(60))
    settings = {"encoder": encoder, "epochs": 2, "batch_size": 8, "device": "cpu"}
    expected = relgraph.train(cache, out=tmp_path / "every-step", **settings).history
    monkeypatch.setattr(loop, "_CPU_LOGGING_INTERVAL", 5)
    history = relgraph.train(cache, out=tmp_path / "intervals", **settings).history
    assert (history.losses, history.epochs) == (expected.losses, expected.epochs)

    saved_step_counts = []
    monkeypatch.setattr(
        loop, "save_checkpoint", lambda *arguments: saved_step_counts.append(len(arguments[-1].losses))
    )
    with pytest.raises(RelgraphError, match="loss became nan at step 2"):
        relgraph.train(cache, out=tmp_path / "nan", learning_rate=1e30, checkpoint_seconds=0, **settings)
    assert saved_step_counts == [1]
