"""Progress bars: one for a stage of the study, and one for each job that is running."""

from rich import progress
from rich.console import Console

from vestige.runtime.jobs import Progress


class Bars:
    def __init__(self, console: Console, title: str, trial: str | None = None) -> None:
        """A sweep's trials run side by side, so they print lines and no bars."""
        self._prefix = f"  {trial}, " if trial else "  "
        self._display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=30),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.fields[note]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=bool(trial) or not console.is_terminal,
        )
        self._stage = self._display.add_task(title, note="starting workers")
        self._running: dict[str, progress.TaskID] = {}
        self._done = self._expected = 0

    def __enter__(self) -> None:
        self._display.__enter__()

    def __exit__(self, *error: object) -> None:
        if not self._display.disable:
            self._display.stop()

    def expect(self) -> None:
        self._expected += 1

    def advance(self, label: str, report: Progress) -> None:
        if label not in self._running:
            self._running[label] = self._display.add_task(f"  {label}", total=1, note="")
        self._display.update(self._running[label], completed=report.share, note=report.note)
        self._count()

    def finish(self, label: str, outcome: str | None) -> None:
        if label in self._running:
            self._display.remove_task(self._running.pop(label))
        self._done += 1
        self._count()
        if outcome:
            self._display.console.print(f"{self._prefix}{label}: {outcome}")

    def _count(self) -> None:
        note = f"{self._done} of {self._expected}"
        self._display.update(self._stage, completed=self._done, total=self._expected, note=note)
