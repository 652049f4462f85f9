from __future__ import annotations

from typing import Any, Callable

import numpy as np
import tensorflow as tf

from .runtime import Evaluate, NotCompiled, Runtime, Tensors, cycled
from .wire import Mode, Output


class Backend(Runtime):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        self._gpus = tf.config.list_physical_devices("GPU")
        if device == "cpu":
            tf.config.set_visible_devices([], "GPU")
        tf.debugging.disable_traceback_filtering()  # it wraps every operation
        tf.config.experimental.enable_tensor_float_32_execution(False)

    def gpu(self) -> str:
        if not self._gpus or not tf.test.is_built_with_cuda():
            return ""
        return str(tf.config.experimental.get_device_details(self._gpus[0]).get("device_name", "GPU"))

    def tensor(self, array: Any, dtype: str, layout: str = "") -> Any:
        return tf.constant(np.array(array, tf.as_dtype(dtype).as_numpy_dtype))

    @classmethod
    def read(cls, tensor: Any) -> Output:
        array = np.asarray(tensor.numpy(), np.float32 if tensor.dtype == tf.bfloat16 else None)
        return Output(array, tensor.dtype.name)

    def joined(self, tensors: list[Any]) -> Any:
        dtype = tf.float64 if any(each.dtype == tf.float64 for each in tensors) else tf.float32
        return tf.concat([tf.cast(tf.reshape(each, [-1]), dtype) for each in tensors], 0)

    def assigned(self, parameter: Any, tensor: Any) -> Any:
        parameter.assign(tf.cast(tensor, parameter.dtype))
        return parameter

    @classmethod
    def device_of(cls, tensor: Any) -> str:
        return "cuda" if "GPU" in tf.convert_to_tensor(tensor).backing_device else "cpu"

    def differentiate(self, forward: Callable[..., Any], names: tuple[str, ...], mode: Mode) -> Evaluate:
        def evaluate(tensors: Tensors, upstream: Any) -> tuple[Any, Tensors]:
            if mode != "eager" and tf.executing_eagerly():
                raise NotCompiled("tf.function ran eagerly")
            varied = {name: tensors[name] for name in names}
            with tf.GradientTape() as tape:
                tape.watch(varied)
                value = forward(**tensors)
            if mode == "eager":
                seed = self.tensor(cycled(upstream, value.shape), value.dtype.name)
            else:
                seed = tf.gather(upstream, tf.range(tf.size(value)) % upstream.shape[0])
                seed = tf.cast(tf.reshape(seed, tf.shape(value)), value.dtype)
            return value, self._dense(tape.gradient(value, varied, seed))

        if mode == "eager":
            return evaluate
        # With jit_compile, TensorFlow raises rather than run anything that XLA did not compile.
        traced = tf.function(evaluate, autograph=False, jit_compile=mode == "compiled")
        return lambda tensors, upstream: traced(tensors, tf.constant(upstream))

    def in_context(self, forward: Callable[..., Any], names: tuple[str, ...], context: str) -> Evaluate:
        def twice_backward(tensors: Tensors, upstream: Any) -> tuple[Any, Tensors]:
            varied = {name: tensors[name] for name in names}
            with tf.GradientTape(persistent=True) as tape:
                tape.watch(varied)
                value = forward(**tensors)
            seed = cycled(upstream, value.shape)
            for factor in (-2, 1):
                gradients = tape.gradient(value, varied, self.tensor(factor * seed, value.dtype.name))
            return value, self._dense(gradients)

        return twice_backward if context == "second-backward" else super().in_context(forward, names, context)

    def _dense(self, gradients: Tensors) -> Tensors:
        """A gradient may come as slices."""
        wanted = (name for name, gradient in gradients.items() if self.every_gradient or gradient is not None)
        return {name: tf.convert_to_tensor(gradients[name]) for name in wanted}
