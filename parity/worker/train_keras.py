"""A Keras Dense model and a loss, fed by tf.data, a DataLoader or arrays, as suits the backend."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np


def train(loss: Any, activation: Any, features: Any, target: Any, weights: Any, batch: int, rate: float) -> Any:
    """The losses and the weight gradients that the reference's pipeline lists."""
    backend = keras.backend.backend()
    weights = np.asarray(weights.cpu() if backend == "torch" else weights)
    model = keras.Sequential([keras.Input(features.shape[1:]), keras.layers.Dense(weights.shape[1], activation)])
    model.set_weights([weights[:-1], weights[-1]])
    model.compile(keras.optimizers.SGD(rate), loss, jit_compile=backend == "jax")
    batches, feed, step = _BACKENDS[backend](model, loss, features, target, batch)
    steps = [step(x, y) for x, y in batches]
    losses, matrices = [value for value, _ in steps], [np.vstack(gradients) for _, gradients in steps]
    losses.append(model.evaluate(**feed, verbose=0))
    losses.append(model.fit(**feed, shuffle=False, verbose=0).history["loss"][0])
    matrices.append(np.vstack(model.get_weights()))
    convert = keras.backend.constant if keras.__version__.startswith("2.") else keras.ops.convert_to_tensor
    return convert(np.array(losses, weights.dtype)), convert(np.stack(matrices))


def _tensorflow(model: Any, loss: Any, features: Any, target: Any, batch: int) -> Any:
    import tensorflow as tf

    def step(x: Any, y: Any) -> Any:
        with tf.GradientTape() as tape:
            value = loss(y, model(x))
        return float(value), [g.numpy() for g in tape.gradient(value, model.trainable_variables)]

    data = tf.data.Dataset.from_tensor_slices((features, target)).batch(batch)
    return data, {"x": data}, step


def _torch(model: Any, loss: Any, features: Any, target: Any, batch: int) -> Any:
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    def step(x: Any, y: Any) -> Any:
        value = loss(y, model(x))
        gradients = torch.autograd.grad(value, [variable.value for variable in model.trainable_variables])
        return value.item(), [g.cpu().numpy() for g in gradients]

    data = DataLoader(TensorDataset(features, target), batch_size=batch)
    return data, {"x": data}, step


def _jax(model: Any, loss: Any, features: Any, target: Any, batch: int) -> Any:
    import jax

    def forward(variables: Any, x: Any, y: Any) -> Any:
        return loss(y, model.stateless_call(variables, [], x)[0])

    step = jax.jit(jax.value_and_grad(forward))
    first = [variable.numpy() for variable in model.trainable_variables]
    x, y = np.asarray(features), np.asarray(target)
    batches = [(x[start : start + batch], y[start : start + batch]) for start in range(0, len(x), batch)]
    return batches, {"x": x, "y": y, "batch_size": batch}, lambda x, y: step(first, x, y)


_BACKENDS = {"tensorflow": _tensorflow, "torch": _torch, "jax": _jax}
