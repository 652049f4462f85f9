"""The names of a check's outputs."""

from __future__ import annotations

from collections.abc import Sequence

VALUE = "value"
GRADIENT = "gradient"  # of the first input
OTHER_INPUTS, SECOND, FORWARD = FURTHER = ("other-inputs", "second", "forward")  # kinds of derivative
GRADIENT_OF, SECOND_DERIVATIVE = "gradient of ", "second derivative by "
BY_UPSTREAM, FORWARD_DERIVATIVE = SECOND_DERIVATIVE + "the upstream gradient", "forward derivative"


def gradient_names(differentiable: Sequence[str]) -> dict[str, str]:
    """For each input, the name of the output that is its gradient."""
    return {name: GRADIENT if name == differentiable[0] else gradient_of(name) for name in differentiable}


def product_names(kind: str, differentiable: Sequence[str]) -> list[str]:
    """The outputs that a second or a forward derivative adds."""
    return [*map(second_of, differentiable), BY_UPSTREAM] if kind == SECOND else [FORWARD_DERIVATIVE]


def gradient_of(name: str) -> str:
    return GRADIENT_OF + name


def second_of(name: str) -> str:
    return SECOND_DERIVATIVE + name


def tangent_of(name: str) -> str:
    return "tangent of " + name


def is_derivative(output: str) -> bool:
    return output.startswith((GRADIENT_OF, SECOND_DERIVATIVE, FORWARD_DERIVATIVE))


def is_gradient(output: str) -> bool:
    return output.startswith(GRADIENT_OF)


def is_slope(output: str) -> bool:
    """Whether it is the value's derivative along the tangents, which does not depend on the upstream gradient."""
    return output in (BY_UPSTREAM, FORWARD_DERIVATIVE)
