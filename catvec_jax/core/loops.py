"""A loop that updates tables in place, and that `jax.grad` can still go through."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jaxtyping import Array, Int


def repeat(body: Callable[[Array, Any], Any], count: Int[Array, ""], most: int, start: Any) -> Any:
    """`jax.lax.fori_loop(0, count, body, start)`, where `count` is at most `most`.

    JAX has no reverse mode for a loop whose length is not known in advance. So, only while it
    differentiates, this runs `most` rounds and skips the body in those past `count`.
    """
    # A custom derivative sees only its arguments. Tracing turns all that `body` closes over,
    # such as an optimiser's rate, into a list of constants that can be passed to it.
    program = jax.make_jaxpr(body)(count, start)
    jaxpr = program.jaxpr

    def advance(constants: list, index: Array, carry: list) -> list:
        return jaxpr_as_fun(ClosedJaxpr(jaxpr, constants))(index, *carry)

    @jax.custom_jvp
    def stopping(constants: list, count: Array, carry: list) -> list:
        return jax.lax.fori_loop(0, count, lambda i, c: advance(constants, i, c), carry)

    def skipping(constants: list, count: Array, carry: list) -> list:
        def one_round(index: Array, carry: list) -> list:
            return jax.lax.cond(
                index < count, lambda: advance(constants, index, carry), lambda: carry
            )

        return jax.lax.fori_loop(0, most, one_round, carry)

    stopping.defjvp(lambda primals, tangents: jax.jvp(skipping, primals, tangents))
    end = stopping(program.consts, count, jax.tree.leaves(start))
    return jax.tree.unflatten(jax.tree.structure(start), end)
