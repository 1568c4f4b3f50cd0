"""Messages and progress bars, on standard error so that standard output stays machine-readable."""

import math
import time
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from relgraph.schemas.errors import hide_credentials


class _RedactingConsole(Console):
    def print(self, *objects: Any, **options: Any) -> None:
        super().print(
            *(hide_credentials(each) if isinstance(each, str) else each for each in objects), **options
        )


# Markup is off because messages quote users' text.
console = _RedactingConsole(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)

LOG_INTERVAL_SECONDS = 10.0


class ProgressLog:
    """Prints a line at intervals, so short jobs print nothing."""

    def __init__(self) -> None:
        self._last_time = time.monotonic()

    def print_if_due(self, message: str) -> None:
        if time.monotonic() - self._last_time >= LOG_INTERVAL_SECONDS:
            self._last_time = time.monotonic()
            console.print(message)


class PredictionProgress(ProgressLog):
    """Counts pairs over any number of calls."""

    pair_count = 0

    def add_pairs(self, pair_count: int) -> None:
        self.pair_count += pair_count
        self.print_if_due(f"predicting: {self.pair_count:,} pairs so far")


class _LoggedProgress(Progress):
    """rich draws nothing in a file or pipe until the job ends."""

    def __init__(self, *columns: Any, **options: Any) -> None:
        super().__init__(*columns, **options)
        self._log = ProgressLog()

    def update(self, task_id: TaskID, **fields: Any) -> None:
        super().update(task_id, **fields)
        if self.disable or console.is_interactive or console.is_jupyter:
            return
        [task] = (each for each in self.tasks if each.id == task_id)
        total = "" if task.total is None else f" of {task.total:,.0f}"
        remaining = f", {task.time_remaining:,.0f} s remaining" if task.time_remaining else ""
        self._log.print_if_due(f"{task.description}: {task.completed:,.0f}{total}{remaining}")

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        self.update(task_id, advance=advance)


def create_progress_bars() -> Progress:
    return _LoggedProgress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        redirect_stdout=False,
        # The default of 30 s can hold little but one dev scoring. rich still keeps only 1,000 updates.
        speed_estimate_period=math.inf,
    )
