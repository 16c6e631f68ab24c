"""Check an audit's arguments, agent and lists against each other, before any work starts."""

import pickle
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from pydantic import Field

from vestige.agents.agent import Agent, Arrays
from vestige.agents.formats import open_agent
from vestige.agents.outside import NORM_SUFFIX, OutsideAgent
from vestige.probes.rollouts import roll_out
from vestige.records.members import Membership, membership, read_list
from vestige.records.observations import stacked
from vestige.records.starts import Starts
from vestige.records.tasks import open_task
from vestige.runtime import plugins
from vestige.runtime.seeds import derived, stream
from vestige.runtime.settings import Count, Number, Section, Whole
from vestige.training.own_function import FunctionTrainer
from vestige.training.trainer import Spec, Training
from vestige.workflows.attacks import AttackNames, NamedAttack
from vestige_analysis.attacks import ATTACKS
from vestige_analysis.errors import UserError
from vestige_analysis.stats.intervals import mean_interval

ROLLOUTS_SIMULATED, ROLLOUTS = 10, 3
WITH_SHADOWS = ("calibrated", "calibrated-policy", "calibrated-behaviour")
WITHOUT_SHADOWS = ("critic-lr", "return-only")  # always run, on their signals as they stand
CHECKED_MEMBERS, SLACK = 100, 0.1


class Stream(IntEnum):
    """The numbers decide stored keys: never change them."""

    RECORDS = 0
    PROBE = 1
    SHADOWS = 2
    ATTACKS = 3


class Options(Section):
    agent: str
    env: str
    members: Path
    non_members: Path | None
    wrappers: list[str]
    step_limit: Count | None = Field(le=100_000)
    vecnormalize: Path | None
    trust_pickle: bool
    expected_return: Number | None
    max_auc: Number | None = Field(gt=0.5, le=1)
    train: str | None
    shadows: Count = Field(ge=2, le=1000)
    rollouts: Count | None = Field(le=1000)
    seed: Whole = Field(lt=2**128)
    export_policy: Path | None
    attacks: AttackNames


@dataclass(frozen=True, eq=False)
class Plan:
    options: Options
    agent: OutsideAgent
    lists: Membership
    rollouts: int
    attacks: list[NamedAttack]  # those that the user asked for
    shadows: list[tuple[Training, np.ndarray]]  # each with its own members, drawn without regard to the agent's

    @property
    def probe_seed(self) -> int:
        return derived(self.options.seed, Stream.PROBE)

    def play(self, agent: Agent, starts: Starts, rollouts: int = 1, greedy: bool = False) -> Arrays:
        return roll_out(agent, starts, rollouts, np.random.default_rng(self.probe_seed), greedy)

    def summary(self) -> str:
        counts = self.lists.counts
        lines = ["{} agent: {members:,} members and {non_members:,} non-members".format(self.agent.format, **counts)]
        lines += [f"Merged with a record of equal content: {counts['merged']:,}"] * bool(counts["merged"])
        lines += [f"Non-members left out since they equal a member: {counts['shared']:,}"] * bool(counts["shared"])
        return "\n".join([*lines, *filter(None, [self.agent.unchecked])])


def make_plan(options: Options) -> Plan:
    _check(options)
    source, wrappers = _source(options.env), [*map(plugins.pack, options.wrappers)]
    agent = open_agent(options.agent, options.vecnormalize, options.trust_pickle)
    if options.export_policy and not agent.export:
        raise UserError("--export-policy needs an agent from a file: your own object has no format to write")
    if (of_files := isinstance(source, bytes)) and not options.non_members:
        raise UserError("--non-members is required with a factory: list files like the members, never trained on")
    inside, outside = (read_list(path, of_files) if path else [] for path in (options.members, options.non_members))
    # Where the user says nothing, the agent's format may imply a wrapper and a step limit.
    wrappers = wrappers or [pickle.dumps(agent.wrapper)] * bool(agent.wrapper)
    file = Path(inside[0][0]) if of_files else None
    task = open_task(source, options.step_limit or agent.step_limit, wrappers, file)
    with task.make(file) as env:
        agent.fit(task).answer(stacked([env.reset(seed=0)[0]] * 2))
    lists = membership(task, inside, outside, stream(options.seed, Stream.RECORDS))
    rollouts = options.rollouts or (ROLLOUTS_SIMULATED if task.family else ROLLOUTS)
    attacks = [NamedAttack.find(name) for name in options.attacks if name not in WITHOUT_SHADOWS]
    plan = Plan(options, agent, lists, rollouts, attacks, _shadows(options, lists, rollouts) if options.train else [])
    if options.expected_return is not None:
        _check_return(plan, options.expected_return)
        agent.unchecked = None
    return plan


def _check(options: Options) -> None:
    export = options.export_policy
    for path in filter(Path.exists, (export, export.with_suffix(NORM_SUFFIX)) if export else ()):
        raise UserError(f"{path} exists and would be overwritten: choose another --export-policy")
    for name in () if options.train else sorted({*options.attacks} & ATTACKS.keys() - {*WITHOUT_SHADOWS}):
        raise UserError(f"the attack {name} learns from shadow agents: pass --train, which makes them")


def _source(name: str) -> EnvSpec | bytes:
    module, _, attribute = name.rpartition(":")
    if module and attribute.isidentifier():
        return plugins.pack(name)
    if module:  # it registers the task
        plugins.load(f"{module}:__name__")
    try:
        return gym.spec(attribute)
    except gym.error.Error as error:
        raise UserError(f"--env {name}: {error}") from None


def _shadows(options: Options, lists: Membership, rollouts: int) -> list[tuple[Training, np.ndarray]]:
    """Each takes as many units as the agent did, in turn from shuffles, so records are members equally often."""
    size, rng = len(set(lists.unit[lists.member])), stream(options.seed, Stream.SHADOWS)
    # A space may refer to the user's own module, which a worker cannot import.
    pool = replace(lists.starts, task=replace(lists.starts.task, observation_space=None, action_space=None))
    waiting, specs = list[int](), {}
    for number in range(options.shadows):
        if len(waiting) < size:
            waiting = list(dict.fromkeys([*waiting, *rng.permutation(lists.unit.max() + 1)]))
        members, waiting = pool.where(np.isin(lists.unit, waiting[:size])), waiting[size:]
        specs[number] = Spec(f"shadow {number + 1}", members, int(rng.integers(2**31)))
    files = [one.file.read_bytes() for one in pool if one.file]
    trainer = FunctionTrainer(plugins.pack(str(options.train)), pool, files, rollouts)
    return [(job, trainer.member(specs[number])) for number, job in trainer.jobs(specs).items()]


def _check_return(plan: Plan, expected: float) -> None:
    """The user's figure may come from sampled actions or from greedy ones, so either will do."""
    members, means = plan.lists.starts.where(plan.lists.member)[:CHECKED_MEMBERS], []
    for greedy in False, True:
        returns = plan.play(plan.agent, members, plan.rollouts, greedy)["returns"]
        if mean_interval(returns.reshape(1, -1))[1] >= expected - SLACK * abs(expected):
            return
        means.append(returns.mean())
    raise UserError(
        "the agent returns {:.4g} on its members ({:.4g} if greedy), and --expected-return is {:g}. It may be "
        "loaded or fed wrongly: check --env, --wrapper, --vecnormalize and --step-limit".format(*means, expected)
    )
