"""The functions for those who bring parts of their own, or analyse a run themselves. See docs/your-own.md."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vestige.api.context import Place, run_in

if TYPE_CHECKING:
    from vestige.workflows.finished import FinishedRun


def load_run(folder: Place, *, store: Place | None = None) -> "FinishedRun":
    """Open a finished study or audit for your own analysis. This needs the run's `private` folder.

    Args:
        folder: The run's folder.
        store: Where its agents are, if the store has moved since the run.

    Returns:
        An object with five attributes. `results` is what results.json holds. `scores`, `labels` and `signals` are
        pandas data frames, indexed by agent and record. `scores` has a column for each attack, or in an unlearning
        study for each method. `labels` has the column `member`. `signals` also covers the shadow agents, and has
        their `member` column too. `agents` maps each name, such as "target 1", to an object that `audit` accepts and
        that has the stored `weights`. Only a study has agents, and only a study or an audit has signals.

    Example:
        run = load_run("runs/demo")
        run.scores.join(run.labels).groupby("member").mean()
    """
    from vestige.workflows.finished import open_run

    return open_run(Path(folder).expanduser(), str(store) if store else None)


def check_part(
    kind: str, name: str, settings: Mapping[str, Any] | None = None, *, address: str | None = None, quiet: bool = False
) -> list[str]:
    """Run the contract tests on a part of your own, in two tiny studies. It raises `UserError` if one fails.

    Args:
        kind: "attack", "signal", "defence", "method", "auditor", "network" or "task".
        name: The part, as `module:object` or the name of an entry point.
        settings: Values by dotted key, such as its parameters or a `task` that suits it.
        address: A Ray cluster to run on, which shows whether its workers have all that the part imports.
        quiet: Print nothing.

    Returns:
        A sentence for each test that it passed.

    Example:
        def test_my_defence():
            vestige.check_part("defence", "mine:Defence")
    """
    from vestige.workflows.contracts import checks

    with tempfile.TemporaryDirectory() as scratch:
        run, passed = run_in(scratch, scratch, address, quiet), []
        for sentence in checks(kind.lower().replace("defense", "defence"), name, settings or {}, run):
            run.console.print(sentence)
            passed.append(sentence)
    return passed
