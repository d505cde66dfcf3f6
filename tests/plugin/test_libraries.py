"""Libraries that call jax.jit themselves, used as their guides show."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose


def test_numpyro_mcmc_with_its_progress_bar(capsys, monkeypatch):
    # NumPyro shows no bar where one of these is set.
    for name in "CI", "PYTEST_XDIST_WORKER":
        monkeypatch.delenv(name, raising=False)
    numpyro = pytest.importorskip("numpyro")
    data = np.random.default_rng(0).normal(3, 1, 50).astype("f")

    def model(y):
        mean = numpyro.sample("mean", numpyro.distributions.Normal(0, 10))
        numpyro.sample("y", numpyro.distributions.Normal(mean, 1), obs=y)

    mcmc = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=200, num_samples=400)
    mcmc.run(jax.random.key(0), data)
    draws = mcmc.get_samples()["mean"]
    assert draws.device.platform == "thunkrt"
    assert "600/600" in capsys.readouterr().err
    assert_allclose([np.mean(draws), np.std(draws)], [data.mean(), 50**-0.5], atol=0.04)


def test_a_diffrax_neural_ode_trains_under_filter_jit():
    diffrax, eqx, optax = map(pytest.importorskip, ["diffrax", "equinox", "optax"])
    ts = jnp.linspace(0, 2, 5)
    ys = np.stack([np.cos(ts), np.sin(ts)], 1)

    def solve(mlp, **options):
        term, controller = diffrax.ODETerm(lambda t, y, _: mlp(y)), diffrax.PIDController(rtol=1e-3, atol=1e-6)
        saveat = diffrax.SaveAt(ts=ts)
        return diffrax.diffeqsolve(
            term, diffrax.Tsit5(), ts[0], ts[-1], 0.1, ys[0], saveat=saveat, stepsize_controller=controller, **options
        ).ys

    @eqx.filter_jit
    def step(mlp, state):
        loss, gradient = eqx.filter_value_and_grad(lambda mlp: jnp.mean((solve(mlp) - ys) ** 2))(mlp)
        updates, state = optimizer.update(gradient, state)
        return loss, eqx.apply_updates(mlp, updates), state

    mlp, optimizer = eqx.nn.MLP(2, 2, 16, 1, jax.nn.softplus, key=jax.random.key(0)), optax.adam(0.03)
    state, losses = optimizer.init(eqx.filter(mlp, eqx.is_inexact_array)), []
    for _ in range(60):
        loss, mlp, state = step(mlp, state)
        losses.append(float(loss))
    assert losses[-1] < losses[0] / 10
    with pytest.raises(eqx.EquinoxRuntimeError, match="maximum number of solver steps"):
        solve(mlp, max_steps=1)


def test_a_flax_nnx_training_loop():
    nnx, optax = map(pytest.importorskip, ["flax.nnx", "optax"])

    class Model(nnx.Module):
        def __init__(self, rngs):
            self.linear, self.out = nnx.Linear(4, 16, rngs=rngs), nnx.Linear(16, 2, rngs=rngs)
            self.norm, self.dropout = nnx.BatchNorm(16, rngs=rngs), nnx.Dropout(0.1, rngs=rngs)

        def __call__(self, x):
            return self.out(nnx.relu(self.dropout(self.norm(self.linear(x)))))

    @nnx.jit
    def step(model, optimizer, x, y):
        def loss(model):
            return optax.softmax_cross_entropy_with_integer_labels(model(x), y).mean()

        optimizer.update(model, nnx.grad(loss)(model))

    x = np.random.default_rng(0).normal(size=(128, 4)).astype("f")
    y = (x[:, 0] * x[:, 1] > 0).astype("i")
    model = Model(nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.adam(0.03), wrt=nnx.Param)
    for _ in range(100):
        step(model, optimizer, x, y)
    model.eval()
    assert (model(x).argmax(1) == y).mean() > 0.9
