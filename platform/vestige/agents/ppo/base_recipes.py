"""The base recipes, which depend on the task: the default, the CriticAttack paper's, and that of its authors' code."""

from typing import Any

from vestige.records.tasks import Task
from vestige_analysis.errors import UserError

Settings = dict[str, Any]

# Advantages are not standardised: before the first reward they are noise, and scaled up they wreck the policy.
GRID: Settings = {"network": "one-hot", "actions": "useful", "bounded_critic": True, "l2": 0.0}
GRID |= {"envs": 128, "frames_per_round": 4096, "minibatch": 1024, "learning_rate": 2e-3, "entropy_weight": 0.003}
OPAQUE: Settings = {"network": "mlp", "width": 64, "gamma": 0.95, "bootstrap_timeouts": True, "l2": 0.0}
OPAQUE |= {"standardise_advantages": True, "epochs": 10, "value_clip": None, "entropy_weight": 0.0}
# A little under what a memoryless agent reaches on MultiRoom-N2-S4, DoorKey-8x8, LavaCrossingS9N2 and FourRooms.
TARGET_RETURNS = {"MultiRoom": 0.75, "DoorKey": 0.9, "LavaCrossing": 0.9, "FourRooms": 0.65}

AUTHORS_PPO: Settings = {"l2": 0.0}
AUTHORS_A2C: Settings = AUTHORS_PPO | {"optimizer": "rmsprop", "frames_per_round": 128, "minibatch": 128, "epochs": 1}
# One-step advantages are only as good as the critic, and under the default's settings the agent settles on dithering.
GRID_TD: Settings = GRID | {"gamma": 0.98, "value_weight": 4}
LAVA_TD: Settings = GRID_TD | {"entropy_weight": 0.01, "value_weight": 16}
DOOR_KEY_TD: Settings = GRID_TD | {"frames_per_round": 1024, "minibatch": 512, "epochs": 2}
AUTHORS_FRAMES = 204_800
# The settings, and the length of training in AUTHORS_FRAMES. Where the authors' do not learn, the default stands in.
PAPER_CODE: dict[str, dict[str, tuple[Settings, int]]] = {
    "MultiRoom": {"td": (AUTHORS_A2C, 6), "n-step": (AUTHORS_PPO, 1), "gae": (AUTHORS_PPO, 1)},
    "DoorKey": {"td": (DOOR_KEY_TD, 24), "n-step": (GRID, 3), "gae": (GRID, 3)},
    "LavaCrossing": {"td": (LAVA_TD, 12), "n-step": (GRID, 6), "gae": (AUTHORS_PPO, 12)},
    "FourRooms": {"td": (AUTHORS_A2C, 6), "n-step": (AUTHORS_PPO, 12), "gae": (AUTHORS_PPO, 12)},
}


def recipe_defaults(task: Task, base: str, estimator: str = "gae") -> Settings:
    """The settings of a base recipe on a task, where they differ from `Recipe`'s own."""
    values: Settings = {"base": base}
    if base == "paper-code":
        return values | _paper_code(task, estimator)
    if not task.family:
        values["max_frames"] = 1_000_000
    if task.minigrid:
        values["target_return"] = TARGET_RETURNS.get(task.family or "", 0.7)
    else:
        values["target_return"] = getattr(task.source, "reward_threshold", None)
    if base == "paper":
        return values
    if task.family:
        return values | GRID
    if task.shows_cells:
        return values | GRID | {"actions": "all", "bounded_critic": False, "envs": 16}
    return values | OPAQUE


def _paper_code(task: Task, estimator: str) -> Settings:
    if not task.family:
        raise UserError(
            f"recipe.base=paper-code is for MultiRoom, DoorKey, LavaCrossing and FourRooms. For {task.name}, set "
            "recipe.base=default"
        )
    settings, length = PAPER_CODE[task.family].get(estimator, (AUTHORS_PPO, 1))  # `Recipe` refuses an unknown one
    frames = length * AUTHORS_FRAMES
    # Under a long step limit even a random walk earns much, so the goal must also be reached in 100 steps on average.
    criterion = max(0.85, round(1 - 0.9 * 100 / task.step_limit, 3))
    return settings | {"min_frames": frames, "max_frames": frames, "target_return": criterion}
