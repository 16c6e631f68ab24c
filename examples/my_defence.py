"""vestige run leaderboard --set defense.kind=my_defence:Smoothing --set parameters.Smoothing.strength=0.3"""

import torch

import vestige


class Smoothing(vestige.Defence):
    """The critic is pushed to give a view the same value when some of its cells are hidden."""

    def __init__(self, strength: float = 1.0, hidden_share: float = 0.1):
        self.strength, self.hidden_share = strength, hidden_share

    def loss(self, network, batch):
        views = batch["observations"][:128]  # the minibatch is shuffled, so a part of it will do
        shown = torch.rand(views.shape[:-1]).unsqueeze(-1) > self.hidden_share  # MiniGrid's 0 means "unseen"
        _, values = network(views)
        _, values_if_hidden = network(views * shown)
        return self.strength * (values - values_if_hidden).square().mean()
