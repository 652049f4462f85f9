"""Derivatives along tangents: a second backward pass through the gradient, and forward mode."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Callable

import numpy as np

from .outputs import SECOND, gradient_of, product_names, second_of, tangent_of
from .runtime import Evaluate, Runtime, Tensors, cycled


class NoDerivative(Exception):
    """The framework gave None in place of a derivative."""


NO_DERIVATIVE = NoDerivative.__name__


class Product:
    """Gives the value, and by output the gradients and one further kind of derivative.

    The tangent of each named input comes among the inputs.
    """

    has_own_rule = False  # whether the last call took that derivative from a rule that the user wrote for it

    def __init__(self, runtime: Runtime, forward: Callable[..., Any], names: tuple[str, ...], kind: str) -> None:
        self.runtime, self.forward, self.names, self.kind = runtime, forward, names, kind

    def __call__(self, tensors: Tensors, upstream: Any) -> tuple[Any, Tensors]:
        def function(*varied: Any) -> Any:
            return self.forward(**{**tensors, **dict(zip(self.names, varied))})

        varied, tangents = [tensors[name] for name in self.names], [tensors[tangent_of(name)] for name in self.names]
        take = self.second if self.kind == SECOND else self.forward_mode
        value, gradients, products = take(function, varied, tangents, upstream)
        if all(each is None for each in products):
            raise NoDerivative("it gives None")
        found = dict(
            zip([*map(gradient_of, self.names), *product_names(self.kind, self.names)], [*gradients, *products])
        )
        return value, {name: each for name, each in found.items() if each is not None}

    def second(self, function: Callable[..., Any], varied: list[Any], tangents: list[Any], upstream: Any) -> Any:
        """The value, the gradients, and the derivatives of those along the tangents by each input and the upstream."""
        raise NotImplementedError

    def forward_mode(self, function: Callable[..., Any], varied: list[Any], tangents: list[Any], upstream: Any) -> Any:
        """The value, the gradients, and in a list the value's derivative along the tangents."""
        raise NotImplementedError

    def seed(self, value: Any, upstream: Any) -> Any:
        return self.runtime.tensor(cycled(upstream, value.shape), self.runtime.dtype_of(value))


class InTorch(Product):
    """A function gets copies of the leaves, since it may work in place."""

    def second(self, function: Callable[..., Any], varied: list[Any], tangents: list[Any], upstream: Any) -> Any:
        import torch

        value = function(*(each.requires_grad_().clone() for each in varied))
        seed = self.seed(value, upstream).to(value.device).requires_grad_()
        gradients = torch.autograd.grad(value, varied, seed, create_graph=True, allow_unused=True)
        tracked = [index for index, each in enumerate(gradients) if each is not None and each.requires_grad]
        if not tracked:
            return value, gradients, []
        ends, weights = [gradients[index] for index in tracked], [tangents[index] for index in tracked]
        self.has_own_rule = bool(_custom_rules(ends) - _custom_rules([value]))
        return value, gradients, _stored(torch.autograd.grad(ends, [*varied, seed], weights, allow_unused=True))

    def forward_mode(self, function: Callable[..., Any], varied: list[Any], tangents: list[Any], upstream: Any) -> Any:
        import torch
        from torch.autograd import forward_ad

        with forward_ad.dual_level():
            for leaf, tangent in zip(varied, tangents):  # in place, since a module holds its own parameters
                leaf.copy_(forward_ad.make_dual(leaf.clone(), tangent)).requires_grad_()
            value, product = forward_ad.unpack_dual(function(*(each.clone() for each in varied)))
        self.has_own_rule = bool(_custom_rules([value]))
        gradients = torch.autograd.grad(value, varied, self.seed(value, upstream).to(value.device), allow_unused=True)
        return value, gradients, _stored([product])


def _stored(tensors: Iterable[Any]) -> list[Any]:
    """torch may give zeros that have no memory, and cannot be read."""
    import torch

    return [x if x is None else torch.empty(x.shape, dtype=x.dtype, device=x.device).copy_(x) for x in tensors]


def _custom_rules(tensors: Iterable[Any]) -> set[type]:
    """The classes of the custom autograd functions that made these tensors."""
    from torch.autograd.function import BackwardCFunction

    nodes, waiting = set(), [each.grad_fn for each in tensors]
    while waiting:
        if (node := waiting.pop()) is not None and node not in nodes:
            nodes.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    return {type(node) for node in nodes if isinstance(node, BackwardCFunction)}


class InJax(Product):
    def second(self, function: Callable[..., Any], varied: list[Any], tangents: list[Any], upstream: Any) -> Any:
        import jax

        def differentiated(varied: list[Any], upstream: Any) -> Any:
            value, pull_back = jax.vjp(function, *varied)
            return list(pull_back(upstream)), value

        seed = self.seed(jax.vjp(function, *varied)[0], upstream)
        gradients, pull_back, value = jax.vjp(differentiated, varied, seed, has_aux=True)
        by_inputs, by_upstream = pull_back(tangents)
        return value, gradients, [*by_inputs, by_upstream]

    def forward_mode(self, function: Callable[..., Any], varied: list[Any], tangents: list[Any], upstream: Any) -> Any:
        import jax

        value, pull_back = jax.vjp(function, *varied)
        return value, pull_back(self.seed(value, upstream)), [jax.jvp(function, varied, tangents)[1]]

    def seed(self, value: Any, upstream: Any) -> Any:
        """The upstream may be traced."""
        import jax.numpy as jnp

        return jnp.asarray(cycled(upstream, value.shape)).astype(value.dtype)


class InTensorFlow(Product):
    def second(self, function: Callable[..., Any], varied: list[Any], tangents: list[Any], upstream: Any) -> Any:
        import tensorflow as tf

        with tf.GradientTape() as outer:
            outer.watch(varied)
            with tf.GradientTape() as inner:
                inner.watch(varied)
                value = function(*varied)
            outer.watch(seed := self.seed(value, upstream))
            gradients = _dense(inner.gradient(value, varied, seed))
        given = [index for index, each in enumerate(gradients) if each is not None]
        ends, weights = [gradients[index] for index in given], [tangents[index] for index in given]
        return value, gradients, _dense(outer.gradient(ends, [*varied, seed], weights)) if given else []

    def forward_mode(self, function: Callable[..., Any], varied: list[Any], tangents: list[Any], upstream: Any) -> Any:
        import tensorflow as tf

        with tf.GradientTape() as tape, tf.autodiff.ForwardAccumulator(varied, tangents) as accumulator:
            tape.watch(varied)
            value = function(*varied)
        return value, _dense(tape.gradient(value, varied, self.seed(value, upstream))), [accumulator.jvp(value)]


def _dense(gradients: list[Any]) -> list[Any]:
    """A gradient may come as slices."""
    import tensorflow as tf

    return [each if each is None else tf.convert_to_tensor(each) for each in gradients]


PRODUCTS: dict[str, type[Product]] = {"torch": InTorch, "jax": InJax, "tensorflow": InTensorFlow}


def with_every_product(runtime: Runtime, forward: Callable[..., Any], names: tuple[str, ...], kind: str) -> Evaluate:
    """Gives the gradients by input, and the products by output. Where the framework gives None, that is zeros."""

    def without_tangents(**tensors: Any) -> Any:
        return forward(**{name: each for name, each in tensors.items() if name not in map(tangent_of, names)})

    framework = type(runtime).__module__.rpartition("on_")[2]
    product = PRODUCTS[framework](runtime, without_tangents, names, kind)

    def evaluate(tensors: Tensors, upstream: Any) -> tuple[Any, Tensors]:
        value, found = product(tensors, upstream)
        if missing := [name for name in names if gradient_of(name) not in found]:
            raise NoDerivative(f"it gives None as the gradient of {missing[0]}")
        zeros = {
            second_of(name): runtime.tensor(np.zeros(tensors[name].shape), runtime.dtype_of(value)) for name in names
        }
        gradients = {name: found[gradient_of(name)] for name in names}
        return value, gradients | {name: {**zeros, **found}[name] for name in product_names(kind, names)}

    return evaluate
