import pytest

from relgraph.schemas.utils import progress


def test_progress_is_printed_to_log_at_intervals(monkeypatch, capsys):
    with progress.create_progress_bars() as bars:
        task = bars.add_task("training", total=2000)
        bars.advance(task, 500)
        assert capsys.readouterr().err == ""
        monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0)
        bars.advance(task, 1000)
        assert capsys.readouterr().err.startswith("training: 1,500 of 2,000")


def test_remaining_time_is_stable_after_dev_scoring(monkeypatch):
    clock_seconds = 0
    monkeypatch.setattr(progress.console, "get_time", lambda: clock_seconds)
    bars = progress.create_progress_bars()
    task = bars.add_task("training", total=1000)
    # One step takes 2 s, and scoring dev takes 27 s after step 200.
    for step_seconds in [2] * 200 + [27 + 2]:
        clock_seconds += step_seconds
        bars.advance(task)
    assert bars.tasks[0].time_remaining == pytest.approx(799 * 2, rel=0.1)
