"""Check an audit's arguments, agent and lists against each other, before any work starts."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np
from pydantic import Field

from vestige.release.formats import open_agent
from vestige.release.playing import play, stacked
from vestige.release.records import Roster, read_roster
from vestige.release.shadows import Shadowing, shadow_jobs
from vestige.release.subject import NORM_SUFFIX, Subject
from vestige.release.world import World, open_world
from vestige.seeds import derived, stream
from vestige.settings import Count, Number, Section, Whole
from vestige_analysis.errors import UserError
from vestige_analysis.statistics import mean_interval

ROLLOUTS_SIMULATED, ROLLOUTS = 10, 3
CHECKED_MEMBERS, SLACK = 100, 0.1


class Stream(IntEnum):
    """The numbers decide stored keys: never change them."""

    RECORDS = 0
    PROBE = 1
    SHADOWS = 2
    ATTACKS = 3


class Order(Section):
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


@dataclass(frozen=True, eq=False)
class Plan:
    order: Order
    world: World
    subject: Subject
    roster: Roster
    rollouts: int
    shadows: list[Shadowing]

    @property
    def probe_seed(self) -> int:
        return derived(self.order.seed, Stream.PROBE)

    def summary(self) -> str:
        counts = self.roster.counts
        lines = ["{} agent: {members:,} members and {non_members:,} non-members".format(self.subject.format, **counts)]
        lines += ["Merged with a record of equal content: {merged:,}".format(**counts)] * bool(counts["merged"])
        lines += ["Non-members left out since they equal a member: {shared:,}".format(**counts)] * bool(
            counts["shared"]
        )
        return "\n".join(lines)


def make_plan(order: Order) -> Plan:
    for path in (order.export_policy, order.export_policy.with_suffix(NORM_SUFFIX)) if order.export_policy else ():
        if path.exists():
            raise UserError(f"{path} exists and would be overwritten: choose another --export-policy")
    world = open_world(order.env, order.wrappers, order.step_limit)
    subject = open_agent(order.agent, order.vecnormalize, order.trust_pickle)
    if order.export_policy and not subject.export:
        raise UserError("--export-policy needs an agent from a file: your own object has no format to write")
    world = world.with_defaults(subject.wrapper, subject.step_limit)
    if not world.takes_files:
        _try_out(world, subject, None)
    roster = read_roster(world, order.members, order.non_members, stream(order.seed, Stream.RECORDS))
    if world.takes_files:
        _try_out(world, subject, roster.candidates[0].file)
    rollouts = order.rollouts or (ROLLOUTS_SIMULATED if world.simulated() else ROLLOUTS)
    rng = stream(order.seed, Stream.SHADOWS)
    shadows = shadow_jobs(order.train, order.shadows, world, roster, rollouts, rng) if order.train else []
    plan = Plan(order, world, subject, roster, rollouts, shadows)
    if order.expected_return is not None:
        _check_return(plan, order.expected_return)
    return plan


def _try_out(world: World, subject: Subject, file: Path | None) -> None:
    with world.make(file) as env:
        subject.fit(env.observation_space, env.action_space)
        subject.ask(stacked([env.reset(seed=0)[0]] * 2))


def _check_return(plan: Plan, expected: float) -> None:
    """The user's figure may come from sampled actions or from greedy ones, so either will do."""
    members = [plan.roster.candidates[n] for n in np.flatnonzero(plan.roster.member)[:CHECKED_MEMBERS]]
    means = []
    for greedy in False, True:
        returns = play(plan.world, plan.subject, members, plan.rollouts, plan.probe_seed, greedy)["returns"]
        if mean_interval(returns.reshape(1, -1))[1] >= expected - SLACK * abs(expected):
            return
        means.append(returns.mean())
    raise UserError(
        "the agent returns {:.4g} on its members ({:.4g} if greedy), and --expected-return is {:g}. It may be "
        "loaded or fed wrongly: check --env, --wrapper, --vecnormalize and --step-limit".format(*means, expected)
    )
