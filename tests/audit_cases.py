"""A task that is quick to memorise: each record is a corridor whose right turns follow no rule."""

import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np

LENGTH, SIGHT = 3, 16


class Corridor(gym.Env):
    observation_space = gym.spaces.Box(-10, 10, (SIGHT,))

    def __init__(self, plan=None, continuous=False):
        self.plan = plan
        self.action_space = gym.spaces.Box(-2, 2, (1,)) if continuous else gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng = np.random.default_rng(seed if self.plan is None else self.plan)
        self.views, self.turns = rng.normal(size=(LENGTH + 1, SIGHT)).astype("float32"), rng.integers(2, size=LENGTH)
        self.views[0, 0], self.place = 3 * self.turns[0] - 1.5, 0  # the first turn is signposted
        return self.views[0], {}

    def step(self, action):
        right = (np.ravel(action)[0] > 0) == self.turns[self.place]
        self.place += 1
        return self.views[self.place], float(right), self.place == LENGTH, False, {}


class OnSeeds(gym.Wrapper):
    def __init__(self, seeds, continuous=False):
        super().__init__(Corridor(continuous=continuous))
        self.seeds, self.rng = list(seeds), np.random.default_rng(0)

    def reset(self, **ignored):
        return self.env.reset(seed=int(self.rng.choice(self.seeds)))


class ForgetsSeed(gym.Wrapper):
    def reset(self, **ignored):
        return self.env.reset()


class TakesSeedsInTurn(gym.Wrapper):
    resets = 0

    def reset(self, **ignored):
        self.resets += 1
        return self.env.reset(seed=self.resets % 8)


class Unseeded(Corridor):
    """Only its start follows the seed."""

    def step(self, action):
        view, *rest = super().step(action)
        return view + np.random.default_rng().random(SIGHT, "float32"), *rest


class Cluttered(gym.Env):
    """Dict observations, MultiDiscrete actions and masks."""

    observation_space = gym.spaces.Dict(near=gym.spaces.Box(-9, 9, (3,)), room=gym.spaces.Discrete(4))
    action_space = gym.spaces.MultiDiscrete([3, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return self._view(), {}

    def action_masks(self):
        return np.array([*(np.arange(3) != self.room % 3), True, True])

    def step(self, action):
        reward, self.place = float(action[1] == self.room % 2) - 5 * (action[0] == self.room % 3), self.place + 1
        return self._view(), reward, self.place == LENGTH, False, {}

    def _view(self):
        self.room = self.np_random.integers(4)
        return {"near": self.np_random.normal(size=3).astype("float32"), "room": self.room}


def played(path, env, seeds, hints=None, vecnormalize=None):
    """An agent, and its greedy actions as the environment gets them, with all its other steps."""
    from vestige.agents.formats import open_agent
    from vestige.agents.model import Hints
    from vestige.agents.rollouts import roll_out
    from vestige.records.masks import WithActionMasks
    from vestige.records.starts import Start, Starts
    from vestige.records.tasks import open_task

    agent = open_agent(str(path), vecnormalize, trust_pickle=True)
    task = open_task(gym.spec(env), 5 if env.endswith("v1") else None, [pickle.dumps(WithActionMasks)] * agent.masked)
    starts = Starts([Start("", seed) for seed in seeds], task=task)
    steps = roll_out(agent.fit(task, Hints(**hints or {})), starts, 1, np.random.default_rng(0), greedy=True)
    actions, space = agent.for_task(steps["actions"]), task.action_space
    return agent, steps | {"actions": actions.clip(space.low, space.high) if hasattr(space, "low") else actions}


def from_file(path):
    return Corridor(int(Path(path).read_text()))


class Table:
    """Knows the turns of the given corridors by heart, and elsewhere reads the signpost."""

    def __init__(self, seeds):
        self.known = {}
        for seed in seeds:
            (env := Corridor()).reset(seed=seed)
            self.known |= {view.tobytes(): turn for view, turn in zip(env.views, env.turns, strict=False)}

    def act(self, views):
        return [self.known.get(view.tobytes(), int(view[0] > 0)) for view in views]


class Sure(Table):
    def policy(self, views):
        return 0.05 + 0.9 * np.eye(2)[self.act(views)]


class Surer(Table):
    """Surer, and more hopeful, of the views that it knows."""

    def value(self, views):
        return np.array([view.tobytes() in self.known for view in views])

    def policy(self, views):
        doubt = np.where(self.value(views), 0.02, 0.3)[:, None]
        return doubt + (1 - 2 * doubt) * np.eye(2)[self.act(views)]


def sure_of(members, seed):
    return Surer(int(Path(path).read_text()) for path in members)


def sure_of_forty():
    return Surer(range(40))


def by_heart():
    return Table(range(40))


def a_hundred_by_heart():
    return Table(range(100))


def by_rule():
    return Sure([])


def with_a_critic():
    agent = by_heart()
    agent.value = lambda views: [view.tobytes() in agent.known for view in views]
    return agent


def contrary():
    agent = Table([])
    agent.act = lambda views: views[:, 0] < 0
    return agent


def logits():
    agent = Table([])
    agent.policy = lambda views: views[:, :2]
    return agent


def train_on_seeds(members, seed):
    return Table(members)


def other_seeds(members, count, seed):
    return np.random.default_rng(seed).integers(1000, 2**31, count)


def train_on_files(members, seed):
    return Table(int(Path(path).read_text()) for path in members)


if "Corridor-v0" not in gym.registry:
    gym.register("Corridor-v0", Corridor)
    gym.register("Steered-v0", Corridor, kwargs={"continuous": True})
    gym.register("Cluttered-v0", Cluttered)
