"""Where one command writes, stores and computes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from vestige.runtime.pool import Pool
from vestige.runtime.scheduler import Scheduler, Watch
from vestige.runtime.settings import Study
from vestige.runtime.store import Store
from vestige_analysis.reports import run_folder
from vestige_analysis.results import Results

GUESSABLE = 2**64


@dataclass(frozen=True)
class Run:
    out: Path
    store: Store
    address: str | None  # of a Ray cluster. Without it, one starts on loopback when a job needs it
    console: Console
    dry_run: bool = False
    device: str = "auto"  # for a command whose settings name none

    def prepare(self, study: Study) -> None:
        """Fail before the work if its results could not be kept."""
        run_folder.prepare(self.out)
        self.store.prepare()
        if study.seed < GUESSABLE:
            self.console.print(
                "Whoever guesses the seed can work out which records each agent trained on. "
                "If that must stay secret, set `seed` to 30 random digits."
            )

    def secret_seed(self) -> int:
        if not self.dry_run:
            self.store.prepare()
        return self.store.secret_seed()

    def pool(self, resources: Study | None = None) -> Pool:
        self.store.prepare()
        if resources or self.device != "auto":
            return Pool(self.store, self.address, resources or Study(device=self.device))
        return Pool(self.store, self.address, Study(), gpu_if_any=True)

    @contextmanager
    def scheduler(self, resources: Study | None = None, watch: Watch | None = None) -> Iterator[Scheduler]:
        with self.pool(resources) as pool:
            yield Scheduler(pool, self.console, watch=watch)

    def write(self, public: Results, private: Results) -> None:
        if kept := run_folder.write_run(self.out, public, private):
            self.console.print(f"{self.out} held other results. They are now in {kept}")
