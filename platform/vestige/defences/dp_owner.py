"""`dp-sgd` on a log: an (ε, δ) guarantee for each owner, with all of their episodes."""

import time
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from vestige.agents.d3rlpy import Blueprint
from vestige.defences.accounting import Schedule, noise_multiplier
from vestige.defences.noise import normal, uniform
from vestige.defences.private_scalers import RELEASES, private_action_count, private_scales
from vestige.records.trajectories import Trajectories
from vestige.runtime.jobs import Progress
from vestige.runtime.parts import Defence
from vestige.runtime.store import Entry
from vestige.training.d3rlpy.defended import Defended
from vestige.training.d3rlpy.trainer import OfflineTrainer, provenance
from vestige.training.trainer import Sizes, Spec
from vestige_analysis.errors import UserError
from vestige_analysis.results.privacy import Privacy

ENCODERS = {"bc": ["encoder"], "discrete_bc": ["encoder"], "td3_plus_bc": ["actor_encoder", "critic_encoder"]}
ENCODERS["iql"] = [*ENCODERS["td3_plus_bc"], "value_encoder"]
KEPT = ("gamma", "expectile", "weight_temp", "max_weight")  # of the undefended agent's settings
LAYERS, BATCH, ROWS = [64, 64], 2048, (8, 64)  # the batch is shared out among the sampled owners, within these limits
FASTEST, NOISE_STEP = 0.005, 2.5e-4  # the learning rate, and the most that it may be times the noise per sampled owner
SCALERS_EPSILON = 1 / 3  # alone they would cost this share of ε. Composed with the training, they cost about a tenth
TRUST = 0.1  # TD3+BC's weight of Q is cut to this share: an actor that climbs a noisy critic leaves the log
TAU, TYPICAL_REWARD = 0.05, 0.1  # so few updates need quick targets, and values of a size that they can reach
CLIPPING_VERSION = 2  # the norms of the first could fall short, so its agents must not serve under a guarantee


class OwnerDP(Defence):
    """DP-SGD samples owners, clips each one's whole gradient, and adds noise to the sum. The scalers are noisy too."""

    protects = ("logs",)
    defaults: ClassVar = {"unit": "owner", "sigma": None, "epsilon": 8.0, "delta": 1e-5, "repeatable": False}
    defaults |= {"clip": 0.1, "rate": 0.1, "rounds": 2000, "learning_rate": None, "actions": None}

    def wrap(self, trainer: OfflineTrainer, sizes: Sizes) -> "PrivateTrainer":
        private = PrivateTrainer(trainer, self, sizes.members)
        self._claim = private.schedule, private.sigma, sizes.unit
        return private

    def privacy(self) -> Privacy:
        schedule, sigma, unit = self._claim
        return schedule.claim(sigma, unit, guarantee=self.guarantees())


class PrivateTrainer(Defended):
    def __init__(self, plain: OfflineTrainer, defence: OwnerDP, owners: int) -> None:
        super().__init__(plain, defence)
        self.settings = settings = defence.settings
        if (kind := plain.blueprint["config"]["type"]) not in ENCODERS:
            raise UserError(f"dp-sgd by owner trains BC, discrete BC, TD3+BC and IQL, and not {kind}")
        if settings.actions and kind != "discrete_bc":
            raise UserError("defense.actions counts discrete actions, and this agent's are continuous")
        self._actions = settings.actions or plain.blueprint["action_size"]  # 0 if nothing public tells
        releases = RELEASES if self._actions else RELEASES + 1
        self.steps, alone = settings.rounds, Schedule(1, releases, settings.delta)
        training = Schedule(settings.rate, settings.rounds, settings.delta)
        epsilon = settings.epsilon or max(1, training.epsilon(noise_multiplier(training, settings, owners)))
        self._for_scalers = alone.multiplier(SCALERS_EPSILON * epsilon)
        self.schedule = Schedule(settings.rate, settings.rounds, settings.delta, ((self._for_scalers, 1, releases),))
        self.sigma = noise_multiplier(self.schedule, settings, owners)

    def in_key(self) -> dict[str, Any]:
        return {"clipping": CLIPPING_VERSION}

    def fit(self, spec: Spec, *checkpoint: Entry) -> Iterator[Progress | Entry]:
        import torch  # only workers pay for importing these

        from vestige.agents.d3rlpy import algos
        from vestige.agents.d3rlpy.transitions import Transitions
        from vestige.defences.owner_gradients import clipped_sum, parts_of

        start, log, repeatable = time.perf_counter(), spec.records, self.settings.repeatable
        rng = np.random.default_rng(spec.seed if repeatable else None)
        seeded, owner = rng if repeatable else None, np.repeat(log.units, log.lengths)
        blueprint, owners = self.private_blueprint(log, owner, seeded)
        agent, sampled = algos.create(blueprint, int(rng.integers(2**63))), max(1, self.schedule.rate * owners)
        rows = int(np.clip(BATCH / sampled, *ROWS))
        rate = self.settings.learning_rate or min(FASTEST, NOISE_STEP * sampled / self.sigma)
        data, parts = Transitions(agent, log), parts_of(agent, rows)
        by_owner, sizes = np.argsort(owner, kind="stable"), np.bincount(owner)
        weights = [one for layers, _ in parts for layer in layers for one in (layer.weight, layer.bias)]
        adam, counts, clip = (
            torch.optim.Adam(weights, fused=True),
            [weight.numel() for weight in weights],
            self.settings.clip,
        )
        assert clip
        for done in range(self.steps):
            chosen = np.flatnonzero(uniform(len(sizes), seeded) < self.schedule.rate)
            steps = (sizes.cumsum() - sizes)[chosen, None] + rng.integers(sizes[chosen, None], size=(len(chosen), rows))
            batch, each = data[by_owner[steps.ravel()]], clip / np.sqrt(len(parts))
            sums: list[Any] = [0] * len(weights)
            if len(chosen):
                sums = [weight for part in parts for weight in clipped_sum(part, batch, rows, each)]
            noise = torch.tensor(self.sigma * clip * normal(sum(counts), seeded), dtype=torch.float32).split(counts)
            # Adam ignores the gradient's scale, so nothing is divided by the number of owners.
            for weight, total, own in zip(weights, sums, noise, strict=True):
                weight.grad = total + own.view_as(weight)
            adam.param_groups[0]["lr"] = rate * (1 - done / self.steps)
            adam.step()
            for name in "update_critic_target", "update_actor_target":
                getattr(agent.impl, name, lambda: None)()
            yield Progress(done / self.steps, f"{done:,} updates")
        agent.set_grad_step(self.steps)
        yield algos.pack(agent, **provenance(start, log.ids))

    def private_blueprint(
        self, log: Trajectories, owner: np.ndarray, seeded: np.random.Generator | None
    ) -> tuple[Blueprint, float]:
        """With a noisy count of the owners. The networks are small, since each weight gets noise."""
        plain, encoder = self.plain.blueprint["config"], {"type": "vector", "params": {"hidden_units": LAYERS}}
        params = {f"{name}_factory": encoder for name in ENCODERS[plain["type"]]}
        params |= {name: value for name, value in plain["params"].items() if name in KEPT}
        if "td3" in plain["type"]:
            params["alpha"] = TRUST * plain["params"].get("alpha", 2.5)
        # Bounds that the blueprint holds are declared ones, and so public.
        bounds = plain["params"].get("action_scaler") or {"type": "none", "params": {}}
        unbounded, has_critic = bounds["type"] != "none" and not bounds["params"], len(ENCODERS[plain["type"]]) > 1
        columns = [log.steps(name) for name in ["observations", *["actions"] * unbounded, *["rewards"] * has_critic]]
        found, width = private_scales(np.hstack(columns), owner, self._for_scalers, seeded), columns[0].shape[1]
        standard = {"mean": found.mean[:width].tolist(), "std": found.spread[:width].tolist(), "eps": 0.0}
        if unbounded:
            low, high = (end[width : width + columns[1].shape[1]].tolist() for end in (found.low, found.high))
            bounds = {"type": "min_max", "params": {"minimum": low, "maximum": high}}
        params |= {"observation_scaler": {"type": "standard", "params": standard}, "action_scaler": bounds}
        if has_critic:
            multiplier = TYPICAL_REWARD / float(np.hypot(found.mean[-1], found.spread[-1]))
            params |= {"tau": TAU, "reward_scaler": {"type": "multiply", "params": {"multiplier": multiplier}}}  # type: ignore[dict-item]
        config = {"type": plain["type"], "params": params}
        actions = self._actions or private_action_count(log.steps("actions"), owner, self._for_scalers, seeded)
        return {"observation_shape": [width], "action_size": actions, "config": config}, found.owners
