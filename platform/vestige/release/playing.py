"""Play an agent on records, and gather the signals that the attacks read. Nothing here knows the members."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from vestige.observations import joined
from vestige.online.exact_signals import Questions, signals_from_states
from vestige.online.simulator import Simulator
from vestige.online.tasks import Task
from vestige.online.views import distinct, view_hashes
from vestige.release.records import Candidate
from vestige.release.subject import Subject
from vestige.release.world import World
from vestige_analysis.errors import UserError

SIMULATED_AT_ONCE, REAL_AT_ONCE = 4096, 128
GAE_LAMBDA = 0.95
Arrays = dict[str, np.ndarray]


class RealBatch:
    def __init__(self, world: World, candidates: Sequence[Candidate], rng: np.random.Generator) -> None:
        self._world, self._candidates, self._rng = world, candidates, rng
        self._envs: dict[int, gym.Env] = {}

    def reset(self, slots: np.ndarray, records: np.ndarray) -> Any:
        first = []
        for slot, one in zip(slots, map(self._candidates.__getitem__, records), strict=True):
            if one.file and slot in self._envs:
                self._envs.pop(slot).close()
            if slot not in self._envs:
                self._envs[slot] = self._world.make(one.file)
            first.append(
                self._envs[slot].reset(seed=int(self._rng.integers(2**31)) if one.file else one.record.seed)[0]
            )
        return stacked(first)

    def step(self, slots: np.ndarray, actions: np.ndarray) -> tuple[Any, ...]:
        steps = [self._envs[slot].step(action)[:4] for slot, action in zip(slots, actions, strict=True)]
        seen, rewards, terminated, truncated = zip(*steps, strict=True)
        return stacked(seen), np.array(rewards, float), np.array(terminated, bool), np.array(truncated, bool)

    def close(self) -> None:
        for env in self._envs.values():
            env.close()


def stacked(observations: Sequence[Any]) -> Any:
    if isinstance(first := observations[0], Mapping):
        return {key: stacked([one[key] for one in observations]) for key in first}
    return np.array(observations)


def probe(world: World, subject: Subject, candidates: Sequence[Candidate], rollouts: int, seed: int) -> Arrays:
    arrays = play(world, subject, candidates, rollouts, seed)
    if "values" in arrays and np.ptp(arrays["values"]) == 0:  # a critic that was taken out
        del arrays["values"], arrays["rewards_to_go"]
    if (task := world.simulated()) and "probabilities" in arrays:

        def ask(views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            answers = subject.ask(subject.shaped(views))
            return answers["probabilities"].astype(float), answers.get("values", np.zeros(len(views)))

        questions = Questions(ask, tuple(range(spaces.flatdim(task.action_space))), subject.gamma, subject.bootstraps)
        exact = signals_from_states(task, questions, [one.record for one in candidates])
        arrays |= {name: signal for name, signal in exact.items() if "values" in arrays or name.startswith("policy")}
    return arrays


def play(
    world: World, subject: Subject, candidates: Sequence[Candidate], rollouts: int, seed: int, greedy: bool = False
) -> Arrays:
    task: Task | None = world.simulated()
    episodes, rng = np.repeat(np.arange(len(candidates)), rollouts), np.random.default_rng(seed)
    size, records = min(len(episodes), SIMULATED_AT_ONCE if task else REAL_AT_ONCE), [one.record for one in candidates]
    with closing(Simulator(records, size, task.step_limit) if task else RealBatch(world, candidates, rng)) as envs:
        waves = [_wave(envs, subject, episodes[n : n + size], rng, greedy) for n in range(0, len(episodes), size)]
    arrays = {name: np.concatenate([wave[name] for wave in waves]) for name in waves[0]}
    if not np.isfinite(arrays["rewards"]).all():
        raise UserError("the environment gave a reward that is not finite")
    return arrays | {name: arrays[name].reshape(-1, rollouts) for name in ("returns", "lengths")}


def _wave(envs: Any, subject: Subject, records: np.ndarray, rng: np.random.Generator, greedy: bool) -> Arrays:
    def ask(seen: Any) -> Arrays:
        if not isinstance(envs, Simulator):
            return subject.ask(seen) | {"views": view_hashes(joined(seen))}
        views, index = distinct(seen) if subject.repeats_itself else (seen, slice(None))
        answers = subject.ask(subject.shaped(views)) | {"views": view_hashes(views)}
        return {name: answer[index] for name, answer in answers.items()}

    slots, steps = np.arange(len(records)), []
    now = ask(envs.reset(slots, records))
    while len(slots):
        now |= subject.choose(now, rng, greedy)
        reached, rewards, terminated, truncated = envs.step(slots, subject.for_env(now["actions"]))
        then, ended = ask(reached), terminated | truncated
        now |= {"episode": slots, "rewards": rewards}
        if "values" in now:
            now |= {"ended": ended, "next": then["values"] * ~(terminated if subject.bootstraps else ended)}
        steps.append(now)
        slots, now = slots[~ended], {name: answer[~ended] for name, answer in then.items()}

    later = np.zeros(len(records))
    for step in reversed(steps) if "values" in now else ():  # the λ-return, which GAE trains a critic towards
        following = step.pop("next")
        onward = np.where(
            step.pop("ended"), following, GAE_LAMBDA * later[step["episode"]] + (1 - GAE_LAMBDA) * following
        )
        step["rewards_to_go"] = later[step["episode"]] = step["rewards"] + subject.gamma * onward
    columns = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
    order = np.argsort(episode := columns.pop("episode"), kind="stable")
    totals = {"returns": np.bincount(episode, columns["rewards"]), "lengths": np.bincount(episode)}
    return {name: column[order] for name, column in columns.items()} | totals
