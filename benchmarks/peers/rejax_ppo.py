"""rejax's PPO on XLand-MiniGrid's FourRooms, with the paper's network and schedule. It trains a round for each line.

Three things are arranged in its favour. The 40 maps are made once and not at every step, the convolutions are matrix
products, and the actor and the critic share one backward pass, as they do in Vestige. The argument is the number of
agents that `vmap` trains together.
"""

import sys

import distrax
import jax
import jax.numpy as jnp
import rejax
import xminigrid
from flax import linen as nn
from gymnax.environments import spaces

MAPS, AGENTS = 40, int(sys.argv[1])


class FourRooms:
    """In the form that rejax takes from gymnax."""

    default_params = None

    def __init__(self):
        self.env, self.params = xminigrid.make("MiniGrid-FourRooms")
        self.starts = jax.vmap(self.env.reset, (None, 0))(self.params, jax.random.split(jax.random.key(0), MAPS))

    def __deepcopy__(self, memo):
        return self

    def action_space(self, params):
        return spaces.Discrete(self.env.num_actions(self.params))

    def observation_space(self, params):
        return spaces.Box(0, 255, (7, 7, 2))

    def reset(self, key, params):
        number = jax.random.randint(key, (), 0, MAPS)
        start = jax.tree.map(lambda every: every[number], self.starts)
        return start.observation.astype(jnp.float32), start

    def step(self, key, state, action, params):
        after = self.env.step(self.params, state, action)
        state = jax.lax.cond(after.last(), lambda: self.reset(key, params)[1], lambda: after)
        return state.observation.astype(jnp.float32), state, after.reward, after.last(), {}


def convolved(x, channels):
    corners = [x[:, :-1, :-1], x[:, :-1, 1:], x[:, 1:, :-1], x[:, 1:, 1:]]
    return nn.relu(nn.Dense(channels)(jnp.concatenate(corners, -1)))


class Network(nn.Module):
    actions: int

    @nn.compact
    def both(self, views):
        x = convolved(views, 16).reshape(-1, 3, 2, 3, 2, 16).max((2, 4))
        x = convolved(convolved(x, 32), 64).reshape(-1, 64)
        logits, values = (nn.Dense(size)(nn.tanh(nn.Dense(64)(x))) for size in (self.actions, 1))
        return distrax.Categorical(logits), values[:, 0]

    def __call__(self, views, rng=None):
        return self.both(views)[1]

    def action_log_prob(self, views, rng):
        return self.both(views)[0].sample_and_log_prob(seed=rng)


class SharedPPO(rejax.PPO):
    @classmethod
    def create_agent(cls, config, env, env_params):
        return dict.fromkeys(("actor", "critic"), Network(env.action_space(env_params).n))

    def update(self, ts, batch):
        def loss(params):
            policy, values = self.actor.apply(params, steps.obs, method="both")
            ratio = jnp.exp(policy.log_prob(steps.action) - steps.log_prob)
            gain = jnp.minimum(ratio * batch.advantages, ratio.clip(0.8, 1.2) * batch.advantages)
            clipped = values.clip(steps.value - 0.2, steps.value + 0.2)
            error = jnp.maximum((values - batch.targets) ** 2, (clipped - batch.targets) ** 2)
            return (self.vf_coef * error - gain - self.ent_coef * policy.entropy()).mean()

        steps = batch.trajectories
        actor = ts.actor_ts.apply_gradients(grads=jax.grad(loss)(ts.actor_ts.params))
        return ts.replace(actor_ts=actor, critic_ts=ts.critic_ts.replace(params=actor.params))


schedule = {"num_envs": 16, "num_steps": 128, "num_epochs": 4, "num_minibatches": 8}
algorithm = SharedPPO.create(env=FourRooms(), learning_rate=1e-3, max_grad_norm=0.5, **schedule)
first = algorithm.init_state(jax.random.PRNGKey(0))
state = jax.tree.map(lambda one: jnp.stack([one] * AGENTS), first) if AGENTS > 1 else first
train = jax.jit(jax.vmap(algorithm.train_iteration) if AGENTS > 1 else algorithm.train_iteration)
for _ in sys.stdin:
    state = jax.block_until_ready(train(state))
    print(2048 * AGENTS, flush=True)
