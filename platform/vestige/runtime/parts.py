"""What users build their own parts from. docs/your-own.md explains each with an example."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from vestige.runtime.keys import keyed
from vestige_analysis.errors import UserError
from vestige_analysis.results.privacy import Privacy

if TYPE_CHECKING:  # `vestige --help` must not wait for these
    from numpy import ndarray
    from numpy.random import Generator
    from torch import Tensor

F = TypeVar("F", bound=Callable[..., Any])
MOST_CHECKPOINTS = 100
HOOKS = ("records", "loss", "gradient", "weights", "values")


class Defence:
    """The base class of your own defence. Override the methods that it needs, and leave the others as they are.

    The arguments of its `__init__` are its parameters, and the first paragraph of its docstring goes into the report.
    An agent that learns from a log takes only `records` and `weights`.

    Attributes:
        access: The most that the released agent shows: "weights", "values", "probabilities" or "actions".

    Example:
        class Rounding(vestige.Defence):
            def weights(self, weights, rng):
                return {name: array.round(2) for name, array in weights.items()}
    """

    access: Any = "weights"

    def records(self, records: list[Any], rng: "Generator") -> list[Any]:
        """Choose what the agent trains on, given a list of its maps or of its logged trajectories."""
        return records

    def loss(self, network: Any, batch: "dict[str, Tensor]") -> "Tensor | float":
        """Give a term that is added to PPO's loss on a minibatch.

        `network` is a PyTorch module that takes observations, and gives the actor's outputs and the critic's values.
        `batch` holds the `observations`, `actions`, `advantages` and `value_targets`.
        """
        return 0.0

    def gradient(self, gradient: "ndarray", rng: "Generator") -> "ndarray":
        """Change a minibatch's gradient, which is one vector, before PPO clips it and Adam takes its step."""
        return gradient

    def weights(self, weights: "dict[str, ndarray]", rng: "Generator") -> "dict[str, ndarray]":
        """Change the weights once training has ended. Their names and shapes must stay."""
        return weights

    def values(self, values: "ndarray", rng: "Generator") -> "ndarray":
        """Change each answer of the critic, in training and afterwards. Set `access` to "values" with it."""
        return values

    # The rest is for Vestige's own defences. It is not part of the public interface.

    defaults: ClassVar[dict[str, Any]] = {}  # every key of `defense` that it reads
    protects: ClassVar[tuple[str, ...]] = ()  # where `vestige protect` offers it: on "maps", on "logs"
    settings: Any = None  # the `defense` section
    counter_attacks: tuple[str, ...] = ()  # made for this defence, and always run against it

    def wrap(self, trainer: Any, sizes: Any) -> Any:
        """The trainer that trains as this one does, with the defence."""
        return trainer.defended(self, sizes)

    def hooks(self) -> set[str]:
        """The methods above that it overrides."""
        return {hook for hook in HOOKS if getattr(type(self), hook) is not getattr(Defence, hook)}

    def describe(self) -> str:
        return " ".join((type(self).__doc__ or "").split())

    def training_records(self, members: Any, seed: int) -> Any:
        return members

    def share_of_training(self) -> float | None:
        return None

    def weight_decay(self) -> float | None:
        return None

    def changes_training(self) -> bool:
        return bool(self.defaults)

    def guarantees(self) -> bool:
        """Whether a guarantee rests on its noise, which must then follow from no seed."""
        return self.settings is not None and self.settings.repeatable is False

    def privacy(self) -> Privacy | None:
        """The ε that it claims, if any. It is known once it has wrapped a trainer."""
        return None

    def training_facts(self) -> dict[str, Any]:
        """Its part in an agent's store key. With none, the undefended agents serve."""
        return {"defense": keyed(self.settings, ["kind"])} if self.changes_training() else {}

    def release_facts(self) -> dict[str, Any]:
        """Its part in a probe's store key: all that `values` depends on."""
        return {}


def signal(*, needs: Literal["probabilities", "values"]) -> Callable[[F], F]:
    """Declare a function of `(agent, episodes)` a signal, which gives one number about one record.

    `agent(observations)` gives a dict with the `probabilities` and, if asked for, the `values`. `episodes` lists the
    agent's rollouts on the record, or else the one logged trajectory. The calibrated attacks weigh the signal with
    their own.

    Args:
        needs: The most that it reads of the agent.

    Returns:
        A decorator.

    Example:
        @vestige.signal(needs="values")
        def first_value(agent, episodes):
            return agent(episodes[0].observations[:1])["values"][0]
    """
    if needs not in ("probabilities", "values"):
        raise UserError(f'a signal needs either "probabilities" or "values", and this one was declared with {needs!r}')
    return _marking(needs=needs)


def method(*, checkpoints: int) -> Callable[[F], F]:
    """Declare that an unlearning method reads `request.checkpoints()`. Other methods need no decorator.

    Args:
        checkpoints: How many it wants. They are evenly spaced, and the first is taken after the first update.

    Returns:
        A decorator.

    Example:
        @vestige.method(checkpoints=4)
        def rewind(request):
            request.agent = request.checkpoints()[1]
    """
    if type(checkpoints) is not int or not 1 <= checkpoints <= MOST_CHECKPOINTS:
        raise UserError(
            f"a method can ask for 1 to {MOST_CHECKPOINTS} checkpoints, and this one asks for {checkpoints!r}"
        )
    return _marking(checkpoints=checkpoints)


def _marking(**marks: object) -> Callable[[F], F]:
    def mark(function: F) -> F:
        vars(function).update(marks)
        return function

    return mark
