"""Tell time-outs from terminal steps, in formats that have one flag for both."""

from collections.abc import Collection
from dataclasses import replace

from vestige.records.logs.dataset import Dataset


def without_time_outs(dataset: Dataset, step_limit: int | None) -> Dataset:
    """Without a `step_limit`, the longest episodes show one, if there are several and all have the flag."""
    episodes = dataset.trajectories
    if not step_limit:
        step_limit = max(map(len, episodes))
        flags = [episode.terminated for episode in episodes if len(episode) == step_limit]
        if len(flags) < 2 or not all(flags):
            return dataset
    cut = [episode.terminated and len(episode) >= step_limit for episode in episodes]
    if not any(cut):
        return dataset
    note = f"One flag marks both kinds of end, so the {sum(cut):,} episodes of {step_limit:,} steps count as cut off."
    episodes = [
        replace(episode, terminated=False) if off else episode for episode, off in zip(episodes, cut, strict=True)
    ]
    return replace(dataset, trajectories=episodes, notes=[*dataset.notes, note])


def ending_as_known(dataset: Dataset, known: Collection[str]) -> Dataset:
    """An episode's hash covers how it ended. One that an agent's history knows with the other end keeps that end.

    A grown log may show another step limit, and an earlier release may have read the flags otherwise.
    """
    episodes = list(dataset.trajectories)
    for place, episode in enumerate(episodes if known else ()):
        if episode.id not in known and (other := replace(episode, terminated=not episode.terminated)).id in known:
            episodes[place] = other
    return replace(dataset, trajectories=episodes)
