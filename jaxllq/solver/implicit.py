"""The derivative of a maximiser, which needs none of the steps that found it.

At the maximum β of an objective L with inputs θ, the gradient g(β, θ) = ∂L/∂β is 0 for every θ.
Differentiating that identity gives the implicit function rule

    dβ = H⁻¹ (∂g/∂θ) dθ,     where H = -∂²L/∂β².
"""

import jax

from jaxllq.solver import linear, objective, schedule
from jaxllq.solver.linear import Vector
from jaxllq.solver.window import Window


def with_derivatives(window: Window, beta: Vector) -> Vector:
    """`beta`, which maximises the window's objective, as a differentiable function of the window."""
    # Reverse mode through a scan inlines custom rules, and so would lose the second derivative.
    # A checkpoint keeps this one whole.
    return jax.checkpoint(_maximiser, prevent_cse=False)(
        window._replace(summation=schedule.sum_at_once), beta
    )


@jax.custom_jvp
def _maximiser(window: Window, beta: Vector) -> Vector:
    return beta


@_maximiser.defjvp
def _maximiser_jvp(primals: tuple[Window, Vector], tangents: tuple[Window, Vector]) -> tuple[Vector, Vector]:
    beta = with_derivatives(*primals)  # calling itself makes the higher derivatives right too
    _, change, hessian = jax.jvp(
        lambda window: objective.derivatives(window, beta), primals[:1], tangents[:1], has_aux=True
    )
    return beta, linear.solve(hessian, change)
