import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from brax.training import types as brax_types
from brax.training.agents.sac import losses, networks
from scipy import special, stats

from aric_jax.learn.direct_head import squashed_gaussian
from aric_jax.learn.head import Choices
from aric_jax.learn.replay import Entry, Replay
from aric_jax.learn.tac import Batch, Situation, Tac, TacConfig, Weights
from aric_jax.learn.tsallis import q_log

REWARDS = np.array([1.0, 0.8, 0.1])


def fit_bandit(terminated, target_entropy=0.0, **settings):
    """Trains tables on one state with three actions. Returns the policy and the values."""
    head = types.SimpleNamespace(
        noise_size=0,
        init=lambda key, percept: jnp.zeros(3),
        choices=lambda logits, *_: Choices(
            jnp.eye(3), jax.nn.softmax(logits), jax.nn.log_softmax(logits), jnp.zeros(3)
        ),
        target_entropy=lambda q: target_entropy,
    )
    critic = types.SimpleNamespace(init=lambda *_: jnp.zeros((2, 3)), apply=lambda table, _, actions: table @ actions.T)
    tac = Tac(TacConfig(**{"learning_rate": 0.005, "temperature_learning_rate": 1e-12, **settings}), head, critic)
    here, actions = Situation(jnp.zeros(96), jnp.zeros(96)), jnp.tile(jnp.eye(3), (32, 1))
    batch = Batch(here, actions, actions @ REWARDS, jnp.full(96, terminated), here)
    agent = tac.init(jax.random.key(0), here, actions[0])
    agent, _ = jax.lax.scan(
        lambda agent, key: tac.update(agent, batch, key), agent, jax.random.split(jax.random.key(0), 6000)
    )
    return np.asarray(jax.nn.softmax(agent.averaged_actor)), np.asarray(agent.target_critic[0])


def test_q_1_gives_the_softmax_policy():
    policy, values = fit_bandit(True, entropic_index=1, initial_temperature=0.4)
    assert values == pytest.approx(REWARDS, abs=0.01)
    assert policy == pytest.approx(special.softmax(REWARDS / 0.4), abs=0.01)


def test_q_2_gives_the_sparsemax_policy():
    # Maximising p.r + 0.4 (1 - p.p) on the simplex: p = r / 0.8 - 0.625, cut off at zero.
    assert fit_bandit(True, entropic_index=2, initial_temperature=0.4)[0] == pytest.approx([0.625, 0.375, 0], abs=0.01)


def test_a_time_out_bootstraps_to_the_soft_value():
    value = 0.4 * special.logsumexp(REWARDS / 0.4) / (1 - 0.7)
    values = fit_bandit(False, entropic_index=1, initial_temperature=0.4, discount=0.7)[1]
    assert values == pytest.approx(REWARDS + 0.7 * value, abs=0.03)


@pytest.mark.parametrize(("q", "entropy"), [(1, stats.entropy), (2, lambda p: 1 - p @ p)])
def test_the_temperature_finds_the_entropy_target(q, entropy):
    policy, _ = fit_bandit(True, target_entropy=0.45, entropic_index=q, temperature_learning_rate=0.003)
    assert entropy(policy) == pytest.approx(0.45, abs=0.02)


def test_the_q_logarithm():
    assert q_log(np.log(0.25), 2) == pytest.approx(-0.75)
    assert q_log(np.log(0.25), 0.5) == pytest.approx(-2)
    assert q_log(np.log(0.25), 1.0001) == pytest.approx(np.log(0.25), rel=1e-3)


def test_tsallis_entropy_of_the_direct_heads_density_matches_quadrature():
    mean, raw_scale = 0.3, -0.5
    noise = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None]
    estimate = jax.vmap(lambda one: squashed_gaussian(jnp.array([mean, raw_scale]), one, 1.0).entropy(2))(noise).mean()
    x = np.linspace(-0.9999, 0.9999, 20001)
    density = stats.norm.pdf(np.arctanh(x), mean, np.logaddexp(0, raw_scale) + 0.001) / (1 - x**2)
    assert estimate == pytest.approx(1 - np.trapezoid(density**2, x), abs=0.002)


def test_at_q_1_the_gradients_are_those_of_braxs_sac():
    size, key, random = 32, jax.random.PRNGKey(0), np.random.default_rng(0)
    before, after, action = (random.uniform(-1, 1, (size, width)).astype(np.float32) for width in (4, 4, 2))
    reward, terminated = random.normal(size=size).astype(np.float32), random.random(size) < 0.3
    nets = networks.make_sac_networks(4, 2, hidden_layer_sizes=(16,))
    actor, critic, target = nets.policy_network.init(key), *map(nets.q_network.init, jax.random.split(key))

    _, critic_loss, actor_loss = losses.make_losses(nets, reward_scaling=1, discounting=0.9, action_size=2)
    extras = {"state_extras": {"truncation": np.zeros(size)}}
    transitions = brax_types.Transition(before, action, reward, 1.0 - terminated, after, extras)
    their_critic = jax.grad(critic_loss)(critic, actor, None, target, 0.2, transitions, key)
    their_actor = jax.grad(actor_loss)(actor, None, critic, 0.2, transitions, key)

    def choices(params, percept, _):
        return squashed_gaussian(nets.policy_network.apply(None, params, percept[0]), percept[1], 1.0)

    head = types.SimpleNamespace(noise_size=2, choices=choices, target_entropy=lambda q: 0.0)
    values = types.SimpleNamespace(
        apply=lambda params, state, actions: nets.q_network.apply(None, params, state[None], actions).T
    )
    noise = jax.random.normal(key, (size, 2))  # the draw that Brax makes
    batch = Batch(Situation((before, noise), before), action, reward, terminated, Situation((after, noise), after))
    tac = Tac(TacConfig(entropic_index=1, discount=0.9, actor_batch_size=size), head, values)
    ours, _ = jax.grad(tac.loss, has_aux=True)(Weights(actor, critic, jnp.log(0.2)), target, batch, key)
    # Brax halves its squared error.
    expected = jax.tree.leaves((their_actor, jax.tree.map(lambda leaf: 2 * leaf, their_critic)))
    for mine, theirs in zip(jax.tree.leaves((ours.actor, ours.critic)), expected, strict=True):
        assert np.asarray(mine) == pytest.approx(np.asarray(theirs), abs=1e-5)


@pytest.mark.parametrize("steps", [3, 8, 21])
def test_the_replay_gives_only_whole_valid_transitions(steps):
    """Each situation holds 10 x its step + its environment."""
    valid = np.random.default_rng(steps).random((steps, 3)) < 0.7
    valid[0] = False

    def entry(step):
        label = 10.0 * step + jnp.arange(3)
        return Entry(label, label, jnp.zeros(3, bool), Situation(label, label), jnp.asarray(valid[step]))

    replay = Replay(jax.tree.map(lambda leaf: jnp.zeros((8, 3), leaf.dtype), entry(0)), jnp.int32(0))
    for step in range(steps):
        replay = replay.add(entry(step))
    batch = replay.batch(replay.draw(jax.random.uniform(jax.random.key(0), (333, 3))).ravel())
    assert set(batch.reward.tolist()) == {10 * step + env for step, env in np.argwhere(valid) if step > steps - 8}
    assert (batch.after.percept == batch.action).all() and (batch.before.truth == batch.action - 10).all()
