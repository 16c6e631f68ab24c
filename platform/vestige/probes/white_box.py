"""Signals that take an agent's weights: each record's gradient, and what training on the record would change.

docs/attacks.md has the formulas.
"""

import copy
from functools import reduce

import numpy as np
import torch
from scipy import linalg
from torch import Tensor, nn

from vestige.agents.agent import Arrays
from vestige.agents.ppo.module import ActorCritic, BothHeads
from vestige.probes.exact_signals import balance
from vestige.probes.queries import Visits

MOST_VIEWS, STEPS, RATE, TINY = 1500, 3, 3e-4, 1e-12
LEARNED, SETTLED = 0.01, 30  # the kernel's eigenvalues between which a record's own errors show best


def white_box_signals(module: ActorCritic, visits: Visits, records: int, with_gradients: bool) -> Arrays:
    network, rows, gradients = BothHeads(module), [], []
    weights = copy.deepcopy(module.state_dict())
    ends = np.searchsorted(visits.record, np.arange(records + 1))
    batches = [_batch(visits, slice(*ends[number : number + 2])) for number in range(records)]
    total = reduce(torch.add, (_gradient(network, *batch) for batch in batches))
    for batch in batches:
        own = _gradient(network, *batch)
        alignment = torch.cosine_similarity(own, total - own, 0, TINY).item()
        rows.append([np.log(own.norm().item() / batch[1].sum().item() + TINY), alignment, *_movement(network, *batch)])
        gradients += [own.numpy()] * with_gradients
        module.load_state_dict(weights)
    signals = dict(zip(("gradient_norm", "alignment", "movement", "progress"), np.transpose(rows), strict=True))
    found = {f"white_box.{name}": signal for name, signal in (signals | _balances(network, visits, records)).items()}
    return found | ({"gradients": np.array(gradients)} if with_gradients else {})


def _batch(visits: Visits, rows: slice) -> tuple[Tensor, Tensor, Tensor]:
    """A record's distinct observations, each with its visits and its pulls."""
    views, index = np.unique(visits.view[rows], return_inverse=True)
    sums = np.zeros((len(views), 1 + visits.pulls.shape[1]), np.float32)
    np.add.at(sums, index, np.column_stack([visits.visits[rows], visits.pulls[rows]]))
    return torch.from_numpy(visits.views[views]), torch.from_numpy(sums[:, 0]), torch.from_numpy(sums[:, 1:])


def _gradient(network: BothHeads, views: Tensor, visits: Tensor, pulls: Tensor) -> Tensor:
    """Of the critic's squared error and the policy's loss over one expected episode."""
    outputs, values = network(views)
    return network.gradient_of(-(torch.column_stack([values, outputs]) * pulls).sum())


def _movement(network: BothHeads, views: Tensor, visits: Tensor, pulls: Tensor) -> tuple[float, float]:
    """How far a few steps of Adam on this record move the critic's values, and how much of their error goes."""
    adam, shares = torch.optim.Adam(network.parameters(), RATE, fused=True), visits / visits.sum()
    values = network(views)[1]
    before = values.detach()
    goals = before + pulls[:, 0] / visits
    for _ in range(STEPS):
        adam.zero_grad()
        (shares @ (values - goals).square()).backward()
        adam.step()
        values = network(views)[1]
    moved, left, error = (
        shares @ (a - b).detach().square() + TINY for a, b in ((values, before), (values, goals), (before, goals))
    )
    return moved.log().item(), (left / error).log().item()


def _balances(network: BothHeads, visits: Visits, records: int) -> Arrays:
    """Which records' gradients cancel, in the directions that the critic can learn but has not been pinned in."""
    totals = np.bincount(visits.view, visits.visits, len(visits.views))
    chosen = np.argsort(-totals, kind="stable")[: min(MOST_VIEWS, np.count_nonzero(totals))]
    kernel, roots = _tangent_kernel(network, torch.from_numpy(visits.views[chosen])), np.sqrt(totals[chosen])
    kernel = kernel / (kernel.diagonal().mean() + TINY) * np.outer(roots, roots)
    pulls = visits.by_record(visits.pulls[:, 0], records)[:, chosen].toarray() / roots
    # λ / ((λ + LEARNED)·(λ + SETTLED)) for each eigenvalue λ, up to a factor, in partial fractions.
    settled, learned = (
        shift * linalg.solve(kernel + shift * np.eye(len(roots)), pulls.T, assume_a="pos")
        for shift in (SETTLED, LEARNED)
    )
    filtered = (settled - learned).T
    return {name: balance(pulls, strength, filtered) for name, strength in (("fit", 0.3), ("close_fit", 3))}


def _tangent_kernel(network: BothHeads, views: Tensor) -> np.ndarray:
    """The inner products of the value's gradients, over the linear layers that act once on each observation."""
    passes: list[tuple[Tensor, Tensor]] = []
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear) and layer.weight.requires_grad]
    hooks = [
        layer.register_forward_hook(lambda _, given, output: passes.append((given[0], output))) for layer in layers
    ]
    values = network(views)[1]
    for hook in hooks:
        hook.remove()
    passes = [(given, output) for given, output in passes if given.shape[:-1] == (len(views),)]
    grads = torch.autograd.grad(values.sum(), [output for _, output in passes], allow_unused=True)
    pairs = [
        (x.detach().double(), grad.double()) for (x, _), grad in zip(passes, grads, strict=True) if grad is not None
    ]
    return np.sum([((x @ x.T + 1) * (grad @ grad.T)).numpy() for x, grad in pairs], axis=0)
