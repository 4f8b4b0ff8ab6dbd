"""The core under JAX's transformations, and the checks that it makes of its arguments."""

from dataclasses import replace
from functools import partial

import chex
import jax
import jax.numpy as jnp
import jaxtyping
import numpy as np
import pytest
from core.examples import fixed

import catvec_reference as reference
from catvec_jax import core
from catvec_jax.adapters.conformance import to_core
from catvec_reference.conform.cases import make_config

CONFIG = make_config("cv-dbow", "mean", "neg-shared", dim=3)


class TestVariants(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_step(self):
        params, batch = fixed(CONFIG, "repeats")
        ours, theirs = core.row_adagrad(0.5), reference.row_adagrad(0.5)
        step = self.variant(core.make_step(to_core(CONFIG), ours))
        state, info = step(core.init_state(to_core(params), ours), to_core(batch))
        expected = reference.make_step(CONFIG, theirs)(reference.init_state(params, theirs), batch)
        chex.assert_trees_all_close(state.params, expected[0].params, atol=1e-5)
        assert tuple(map(float, info)) == pytest.approx(expected[1], rel=1e-5)
        assert state.step == 1

    @chex.variants(with_jit=True, without_jit=True)
    def test_softplus_and_its_derivative_at_any_size(self):
        x = [-1e30, -200.0, -3.0, 0.0, 1e-4, 3.0, 200.0, 1e30]
        values, slopes = self.variant(jax.vmap(jax.value_and_grad(core.softplus)))(jnp.array(x))
        assert values.tolist() == pytest.approx([*map(reference.softplus, x)], rel=1e-6, abs=1e-6)
        assert slopes.tolist() == pytest.approx([*map(reference.sigmoid, x)], abs=1e-6)


def test_loss_under_jit_of_vmap_of_grad():
    problems = [fixed(CONFIG, kind) for kind in ("plain", "repeats", "padding")]
    stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *problems)
    both = jax.jit(jax.vmap(jax.value_and_grad(partial(core.loss, config=to_core(CONFIG)))))
    losses, grads = jax.device_get(both(*map(to_core, stacked)))
    for index, problem in enumerate(problems):
        assert losses[index] == pytest.approx(reference.loss(*problem, CONFIG), rel=1e-5)
        own = {name: grad[index] for name, grad in grads.items()}
        chex.assert_trees_all_close(own, reference.gradients(*problem, CONFIG), atol=1e-5)


@pytest.mark.parametrize(
    "setting", [{"model": "typo"}, {"output": "typo"}, {"pooling": "typo"}, {"window": 0}]
)
def test_a_bad_setting_is_named(setting):
    [(field, value)] = setting.items()
    with pytest.raises((ValueError, jaxtyping.TypeCheckError), match=f"(?s){field}.*{value}"):
        config = replace(to_core(CONFIG), **setting)
        jax.eval_shape(partial(core.loss, config=config), *map(to_core, fixed(CONFIG)))


def test_mismatched_shapes_are_refused():
    params, batch = map(to_core, fixed(CONFIG))
    with pytest.raises(AssertionError, match="different shapes"):
        core.loss(params, batch._replace(reach=np.ones((2, 2), int)), to_core(CONFIG))


def test_the_tests_check_annotated_shapes_and_ranks():
    for module, ones in ((core, jnp.ones), (reference, np.ones)):
        with pytest.raises(jaxtyping.TypeCheckError):
            module.nearest(ones((2, 3)), ones((2, 4)), 1)
    with pytest.raises(ValueError, match="rank_promotion"):
        jnp.ones((2, 3)) + jnp.ones(3)
