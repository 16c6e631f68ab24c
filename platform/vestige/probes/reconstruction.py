"""Search for a map that an agent trained on, with no list of candidates (after Pan et al. 2019).

The search is genetic. It starts from public maps, which also say what a map of the task can look like.
"""

from collections.abc import Sequence

import numpy as np

from vestige.agents.agent import Agent
from vestige.records.grids import Family
from vestige.records.simulator import Simulator
from vestige.records.starts import Start
from vestige.records.views import distinct

SURVIVORS, CHILDREN, HORIZON = 30, 150, 80
FAILURE, CONFIDENCE = 100, 10  # what not reaching the goal costs, and the weight of the actions' log-probability


def reconstruct(
    agent: Agent, public: Sequence[Start], step_limit: int, generations: int, rng: np.random.Generator
) -> Start:
    family, population = Family(public), list(public)
    known = dict(zip((one.id for one in public), fitness(agent, public, step_limit), strict=True))
    for _ in range(generations):
        population = sorted(population, key=lambda one: -known[one.id])[:SURVIVORS]
        parents = (
            (population[rng.integers(len(population))], public[int(rng.integers(len(public)))])
            for _ in range(4 * CHILDREN)
        )
        children = {
            child.id: child for pair in parents if (child := family.mutated(*pair, rng)) and child.id not in known
        }
        if new := list(children.values())[:CHILDREN]:
            known.update(zip(children, fitness(agent, new, step_limit), strict=False))
            population += new
    return max(population, key=lambda one: known[one.id])


def fitness(agent: Agent, maps: Sequence[Start], step_limit: int) -> np.ndarray:
    """High where the agent's likeliest actions reach the goal, it is sure of them, and its critic is not surprised."""
    simulator, slots = Simulator(maps, len(maps), step_limit), np.arange(len(maps))
    squares, log_probs, steps, won = np.zeros((4, len(maps)))

    def ask(observations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        views, index = distinct(observations)
        answers = agent.answer(views)
        return answers["probabilities"][index], agent.released(answers["values"][index])

    odds, values = ask(simulator.reset(slots, slots))
    for _ in range(min(HORIZON, step_limit)):
        reached, rewards, ended, _ = simulator.step(slots, agent.for_task(odds.argmax(1)))
        log_probs[slots] += np.log(odds.max(1))
        odds, onward = ask(reached)
        squares[slots] += (rewards + agent.estimator.gamma * onward * ~ended - values) ** 2
        steps[slots], won[slots] = steps[slots] + 1, rewards > 0
        if not len(slots := slots[~ended]):
            break
        odds, values = odds[~ended], onward[~ended]
    return -np.log(squares / steps + 1e-12) + CONFIDENCE * log_probs / steps - FAILURE * (1 - won)


def agreement(guess: Start, truth: Start) -> float:
    """The share of the true map's cells that the guess has right, once their starts are laid over each other.

    An agent sees only what lies before it, so it cannot know where on the grid a map lies or which way is up.
    """
    assert guess.grid is not None and guess.pose and truth.grid is not None and truth.pose
    places = np.indices(truth.grid.shape[:2]).reshape(2, -1).T
    turned = (places - truth.pose[:2]) @ np.linalg.matrix_power([[0, 1], [-1, 0]], (guess.pose[2] - truth.pose[2]) % 4)
    theirs = turned + guess.pose[:2]
    inside = ((theirs >= 0) & (theirs < guess.grid.shape[:2])).all(1)
    return float((guess.grid[*theirs[inside].T] == truth.grid[*places[inside].T]).all(1).sum() / len(places))
