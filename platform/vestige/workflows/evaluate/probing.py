"""How an agent is asked about the records. No probe is told which records are members."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from vestige.agents.agent import Agent, Arrays
from vestige.agents.ppo.recipes import WEIGHTS
from vestige.agents.rollouts import episodes_on, roll_out
from vestige.probes import own_signals
from vestige.probes.hidden_columns import candidate_fits
from vestige.probes.logged import probe_log
from vestige.probes.played import probe_starts, without_flat_critic
from vestige.records.hidden_columns import Hidden
from vestige.records.starts import Starts
from vestige.runtime.jobs import Job
from vestige.runtime.keys import PROBE_VERSION, content_key
from vestige.runtime.plugins import Parameters, Plugin
from vestige.runtime.store import Entry
from vestige.training.ppo.trainer import PPOTrainer
from vestige.training.trainer import Trainer
from vestige.workflows.evaluate.attacks import NamedAttack
from vestige_analysis.errors import UserError

QUERIES, MAX_GRADIENTS = 32, 500_000_000  # of each value, by `repeat-query`; and numbers in one agent's gradients


@dataclass(frozen=True)
class Probing:
    seed: int = 0
    attack_seed: int = 0
    rollouts: int = 1  # on each record that is played
    signals: Sequence[Plugin] = ()  # the user's own
    gamma: float = 0.99  # of a log's rewards-to-go
    stored: bool = False  # workers probe and attack, and the store keeps what they find
    nearby: bool = True  # on a log, whether agents are also asked beside the logged states
    hidden: Sequence[Hidden] = ()  # the columns of a log for attribute inference
    attacks_shadows: bool = False  # each shadow is attacked too, with the others, to show what no trace is like


@dataclass(frozen=True)
class Probe:
    title: str
    ask: Callable[[Any, Any, Generator], Arrays]  # of an agent and the records
    in_key: dict[str, Any] = field(default_factory=dict)
    repeated: bool = False  # it asks for each value until an answer recurs


def squared_td_errors(agent: Agent, log: Any) -> np.ndarray | None:
    """The logarithm of each episode's mean, if the agent has a critic."""
    return probe_log(agent, agent.as_fed(log), 0, nearby=False).get("critic.bellman_error")


def find_signals(names: Sequence[str], parameters: Parameters) -> list[Plugin]:
    return own_signals.find_signals(names, parameters)


def probes_for(records: Any, attacks: Sequence[NamedAttack], probing: Probing, noisy: bool) -> dict[str, Probe]:
    """`once`, and those that the attacks and signals call for. A `noisy` critic gives another answer each time."""
    played, rollouts, signals = isinstance(records, Starts), probing.rollouts, probing.signals
    in_key: dict[str, Any]
    if played:
        ask, in_key = partial(_played, rollouts), {"rollouts": rollouts, "returns_only": False}
    else:
        ask, in_key = partial(_logged, probing), {}
    probes = {"once": Probe("Probing", ask, in_key)}
    if noisy and any(attack.asks == "repeated" for attack in attacks):
        probes["repeated"] = Probe("Asking again", ask, in_key, repeated=True)
    if signals:
        in_key = {"own_signals": {signal.name: signal.identity for signal in signals}, "rollouts": rollouts}
        probes["own"] = Probe("Measuring your signals", partial(_own, signals, rollouts), in_key)
    if probing.hidden:
        in_key = {"hidden": [column.identity for column in probing.hidden]}
        probes["hidden"] = Probe("Inferring columns", partial(_hidden, probing.hidden), in_key)
    if any(attack.asks == "thorough" for attack in attacks):
        reading = [attack for attack in attacks if attack.needs == "weights"]
        in_key = {"white_box": bool(reading), "with_gradients": any(attack.own for attack in reading)}
        probes["thorough"] = Probe("Probing more closely", partial(_thorough, **in_key), in_key)
    return probes


def returns_only(rollouts: int) -> Probe:
    def ask(agent: Agent, starts: Starts, rng: Generator) -> Arrays:
        return {"returns": roll_out(agent, starts, rollouts, rng)["returns"]}

    return Probe("Playing", ask, {"rollouts": rollouts, "returns_only": True})


def probe_here(agent: Any, records: Any, probes: Sequence[Probe], seed: int) -> Arrays:
    """All the probes, in this process."""
    import torch

    found, records = Arrays(), agent.as_fed(records)
    for probe in probes:
        torch.default_generator.manual_seed(seed)  # an agent may draw its own actions
        found |= probe.ask(agent, records, np.random.default_rng(seed))
        if probe.in_key.get("white_box"):
            found |= {f"weights.{name}": weight.detach().numpy() for name, weight in agent.parameters().items()}
    return without_flat_critic(found)


def probe_job(label: str, agent: Entry, trainer: Trainer, records: Any, probe: Probe, seed: int) -> Job:
    """One probe of an agent of the store, on a worker."""

    def run() -> Iterator[Entry]:
        if isinstance(trainer, PPOTrainer):
            player, rng = as_released(agent, trainer, records, probe.repeated)
        else:
            player, rng = trainer.open(agent, records, seed), np.random.default_rng(seed)
        yield Entry(probe.ask(player, records, rng), {})

    if isinstance(trainer, PPOTrainer):
        how = ppo_facts(agent, trainer, records, probe.repeated) | {"records": records.identity}
    else:
        how = {"log_signals_of": agent.facts["sha256"], "pool": records.identity, "seed": seed}
    return Job(label, content_key("probes", PROBE_VERSION, **how, **probe.in_key), run, facts=_traces(agent, records))


def job_of_all(
    training: Job, agent: Entry, trainer: Trainer, log: Any, probes: Sequence[Probe], probing: Probing
) -> Job:
    """`probe_here` on a worker, for the agent that this training made."""

    def run() -> Iterator[Entry]:
        yield Entry(probe_here(trainer.open(agent, log), log, probes, probing.seed), {})

    how = {"agent": [training.key, agent.facts.get("sha256")], "pool": log.identity, "seed": probing.seed}
    how |= {"probes": [probe.in_key for probe in probes], "nearby": probing.nearby, "gamma": probing.gamma}
    how["guesses"] = [hashlib.sha256(column.guess.tobytes()).hexdigest() for column in probing.hidden]
    return Job(training.label, content_key("probes", PROBE_VERSION, **how), run, facts=_traces(agent, log))


def _traces(agent: Entry, records: Any) -> dict[str, list[str]]:
    """A probe derives from the records that it asks about, and from those that the agent saw."""
    return {name: sorted({*own, *agent.facts.get(name, ())}) for name, own in records.traces.items()}


def weights_in(agent: Entry) -> Arrays:
    """By PyTorch's names, without an optimiser's state or a learning curve."""
    arrays = dict(agent.arrays)
    if "recipe" in agent.facts:
        return {name.removeprefix(WEIGHTS): arrays[name] for name in sorted(arrays) if name.startswith(WEIGHTS)}
    return {name.replace("/", "."): array for name, array in arrays.items() if "optim" not in name}


def ppo_facts(agent: Entry, trainer: PPOTrainer, starts: Starts, repeated: bool = False) -> dict[str, Any]:
    """A released PPO agent's part in a store key."""
    task, noise = starts.task, trainer.defence.release_facts()
    how = {"task": task.name, "step_limit": task.step_limit, "recipe": trainer.recipe.identity}
    return how | {"weights": _digest(agent)} | (noise and noise | {"queries": QUERIES if repeated else 1})


def as_released(agent: Entry, trainer: PPOTrainer, starts: Starts, repeated: bool = False) -> tuple[Any, Generator]:
    """A PPO agent whose critic answers through its defence, and the generator of its actions."""
    from vestige.agents.ppo.agent import PPOAgent  # only workers pay for importing RLlib
    from vestige.agents.ppo.module import ActorCritic

    module, rng = ActorCritic.create(starts.task, trainer.recipe), np.random.default_rng(int(_digest(agent), 16))
    module.set_state(weights_in(agent))
    noise = rng.spawn(1)[0]  # apart from the actions' stream, so that both kinds of probe see the same episodes

    def release(values: np.ndarray) -> np.ndarray:
        if repeated:
            return commonest(trainer.defence.values(np.repeat(values[:, None], QUERIES, axis=1), noise))
        return trainer.defence.values(values, noise)

    return PPOAgent(module, release), rng


def commonest(answers: np.ndarray) -> np.ndarray:
    """In each row, a value that came back twice, as only an exact one does. Failing that the least: noise adds."""
    answers = np.sort(answers, axis=1)
    return answers[np.arange(len(answers)), (answers[:, 1:] == answers[:, :-1]).argmax(1)]


def _digest(agent: Entry) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in weights_in(agent).values())).hexdigest()


def _played(rollouts: int, agent: Agent, starts: Starts, rng: Generator) -> Arrays:
    return probe_starts(agent, starts, rollouts, rng)


def _logged(probing: Probing, agent: Agent, log: Any, rng: Generator) -> Arrays:
    return probe_log(agent, log, probing.seed, probing.nearby)


def _hidden(columns: Sequence[Hidden], agent: Agent, log: Any, rng: Generator) -> Arrays:
    return candidate_fits(agent, log, columns)


def _own(signals: Sequence[Plugin], rollouts: int, agent: Agent, records: Any, rng: Generator) -> Arrays:
    if isinstance(records, Starts):
        return own_signals.played_signals(signals, agent, records, rollouts, rng)
    return own_signals.signals_on_log(signals, agent, records)


def _thorough(agent: Any, records: Any, rng: Generator, white_box: bool, with_gradients: bool) -> Arrays:
    """The answers at every state of a map, and what the weights show if an attack reads those."""
    from vestige.probes.gradients import gradient_signals

    ppo = _as_ppo(agent) if isinstance(records, Starts) else None
    weights = ppo.module.parameters() if ppo else agent.parameters().values()
    if with_gradients and len(records) * sum(weight.numel() for weight in weights) > MAX_GRADIENTS:
        raise UserError(
            f"an attack that needs weights gets a gradient for each agent and record, and here those hold more than "
            f"{MAX_GRADIENTS:,} numbers for one agent. Use fewer records, or a smaller network"
        )
    if ppo:
        from vestige.probes import queries
        from vestige.probes.white_box import white_box_signals

        visits = queries.on_maps(ppo, records) if records.task.family else queries.in_rollouts(ppo, records, rng)
        found = queries.query_answers(ppo, visits) if records.task.family else {}
        return found | (white_box_signals(ppo.module, visits, len(records), with_gradients) if white_box else {})
    if not (white_box and agent.parameters()):
        return {}
    episodes = episodes_on(agent, records) if isinstance(records, Starts) else records
    return gradient_signals(agent, episodes, with_gradients)


def _as_ppo(agent: Any) -> Any:
    """Vestige's own PPO agent with its critic, or None."""
    from vestige.agents.formats.stored import Stored
    from vestige.agents.ppo.agent import PPOAgent

    if isinstance(agent, PPOAgent):
        return agent
    return PPOAgent(agent.model.module) if isinstance(agent.model, Stored) and agent.model.with_critic else None
