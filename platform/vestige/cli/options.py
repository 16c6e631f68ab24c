"""Every argument and option, under the name of the public functions' parameter that it sets."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

Names = list[str] | None


def argument(kind: Any, metavar: str, text: str | None = None) -> Any:
    return Annotated[kind, typer.Argument(metavar=metavar, help=text)]


def option(kind: Any, metavar: str | None, text: str, *names: str, **more: Any) -> Any:
    return Annotated[kind, typer.Option(*names, metavar=metavar, help=text, **more)]


def switch(name: str, text: str) -> Any:
    return option(bool, None, text, name)


COLUMNS = (
    "Say which columns of a table are the episode, owner, step, observation, action, reward, terminal or timeout. "
    "* matches any text. Repeatable, or name a YAML file of them."
)
OPTIONS = {
    "out": option(Path | None, "DIR", "Where the results go."),
    "store": option(str, "DIR|URI", "Where agents are kept for reuse.", envvar="VESTIGE_STORE"),
    "address": option(str | None, "RAY", "A Ray cluster. Without it, one starts on loopback.", envvar="RAY_ADDRESS"),
    "device": option(
        str, "NAME", "Where to train: cpu, gpu, a share such as gpu:0.25, or auto for a GPU if Ray has one."
    ),
    "checkpoints": option(
        Names, "FILE.d3", "An earlier checkpoint, for a method of your own. Repeat it, oldest first.", "--checkpoint"
    ),
    "dry_run": switch("--dry-run", "List what would be trained, and stop."),
    "seed": option(int, "N", "The seed of all that is drawn at random."),
    "source": argument(str, "PRESET|FILE", "A preset's name, or a YAML file."),
    **dict.fromkeys(("overrides", "settings"), option(Names, "KEY=VALUE", "Change one setting. Repeatable.", "--set")),
    "wandb": option(str | None, "[ENTITY/]PROJECT", "Mirror the public results in W&B."),
    "wandb_offline": switch("--wandb-offline", "Write W&B's files, and upload nothing."),
    "members": option(Path | None, "FILE", "A list of the seeds, files, episodes or owners that it trained on."),
    "non_members": option(
        Path | None, "FILE", "A list of similar seeds or files that it never saw.  [default: fresh seeds]"
    ),
    "wrappers": option(
        Names, "module:Class", "A Gymnasium wrapper that it trained with, the innermost first. Repeatable.", "--wrapper"
    ),
    "step_limit": option(int | None, "N", "The most steps in an episode.  [default: the task's]"),
    "vecnormalize": option(Path | None, "FILE", "The VecNormalize file that a Stable-Baselines3 agent trained with."),
    "trust_pickle": switch("--trust-pickle", "Load a format that can run code. Use it only for a file that you trust."),
    "outputs": option(Names, "ROLE=NAME", "Which output is the action, logits, value or q. Repeatable.", "--output"),
    "frame_stack": option(int | None, "N", "Give the agent its last N observations, as in its training."),
    "gamma": option(float | None, "X", "The agent's discount.  [default: the agent's own, or 0.99]"),
    "rescale_actions": option(bool | None, None, "Whether a network's actions run from -1 to 1, not over the task's."),
    "expected_return": option(float | None, "R", "Stop if its return on its members is clearly under R."),
    "expected_error": option(float | None, "X", "The action error that you measured on its training log."),
    "max_auc": option(float | None, "X", "Exit with 3 unless every attack's AUC is shown to be under X."),
    "epsilon": option(float | None, "X", "The guarantee of dp-sgd for each owner or map.  [default: 8]"),
    "train": option(
        str | None, "module:function", "Your function that trains an agent like it.", "--train", "--trainer"
    ),
    "shadows": option(int, "N", "How many shadow agents the attacks learn from, on a log or with --trainer."),
    "rollouts": option(int | None, "N", "How many episodes it plays on each record.  [default: 3, or 10 if simulated]"),
    "export_policy": option(Path | None, "PATH", "Also write the agent without its critic to this path."),
    "attacks": option(Names, "NAME", "A further attack, such as rmia or module:object. Repeatable.", "--attack"),
    "dataset": option(str, "PATH", "The agent's training data: a table, an HDF5 file or a dataset's folder."),
    "columns": option(Names, "ROLE=NAME,...|FILE", COLUMNS, "--column", "--columns"),
    "episodes": option(Names, "LIST|FILE", "Episodes to remove, such as 3,17,40-45. Repeatable."),
    "owners": option(Names, "ID", "Remove all of this owner's episodes. Repeatable.", "--owner"),
    "requests": option(
        Path | None, "FILE", "A file with an owner to remove on each line. Each gets a deletion record."
    ),
    "n_steps": option(int | None, "N", "Say that the agent trained on N-step returns."),
    "encoders": option(Names, "module:Class", "An encoder factory of your own. Repeatable.", "--encoder"),
    "exact": switch("--exact", "Take each --owner as one name, as typed."),
    "method": option(
        str | None, "NAME", "Such as retrain, relearn, sharded or module:object.  [default: mostly retrain]"
    ),
    "verify": option(bool, None, "Audit the result."),
    "train_steps": option(int | None, "N", "How many updates its training took.  [default: from its optimiser]"),
    "held_out": option(
        str | None, "PATH", "Similar episodes that no agent trained on. The audit then needs no references."
    ),
    "references": option(
        int | None, "N", "How many reference agents the audit trains.  [default: 4 to 20, by their cost]"
    ),
    "env": option(str | None, "ID", "A Gymnasium id, to measure the return too."),
    "ledger": option(Path | None, "FILE", "The agent's ledger.  [default: private/ledger.json beside it]"),
    "unlearned": argument(Path, "UNLEARNED.d3", "The agent after the deletion."),
    "original": option(Path, "AGENT.d3", "The agent before the deletion."),
    "like": argument(Path, "AGENT.d3", "The agent whose settings the shards get. It may be untrained."),
    "shards": option(int, "N", "How many shards there are. They share the training's updates."),
    "stores": option(Names, "DIR|URI", "A store beside those in the ledger.", "--store"),
    "delete": switch("--delete", "Delete what is listed, except your own files."),
    "task": argument(str, "ENV", "Hopper-v5, HalfCheetah-v5 or Walker2d-v5."),
    "noise": option(float, None, "The standard deviation of the noise on actions."),
}


def options_of(function: Callable[..., Any], defaults: Mapping[str, Any] | None = None, **own: Any) -> Callable:
    """Give a command the function's parameters and defaults. `own` holds the options that it words differently."""
    found = {name: one.default for name, one in inspect.signature(function).parameters.items() if name != "quiet"}
    found = {name: None if default == () else default for name, default in found.items()} | dict(defaults or {})
    kind, known = inspect.Parameter.KEYWORD_ONLY, OPTIONS | own

    def decorate(command: Any) -> Any:
        parameters = [inspect.Parameter(name, kind, default=found[name], annotation=known[name]) for name in found]
        command.__signature__ = inspect.Signature(parameters)
        command.__annotations__ = {name: known[name] for name in found}
        return command

    return decorate
