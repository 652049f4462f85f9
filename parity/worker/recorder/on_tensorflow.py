"""Notes the losses of tf.nn."""

from __future__ import annotations

import functools
import weakref
from typing import Any

from . import settings, sites, steps, wrapping
from .arrays import Backend

LOSSES = r"^(?!compute_average_loss$|scale_regularization_loss$).*(loss|entropy)"


class TensorFlow(Backend):
    traced_calls = 0

    def mode(self) -> str:
        import tensorflow as tf
        from tensorflow.python.ops.control_flow_util import GraphOrParentsInXlaContext

        if tf.executing_eagerly():
            return "eager"
        return "compiled" if GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()) else "graph"

    def device(self, arrays: list[Any]) -> str:
        """What is not placed yet will go to a GPU, if there is one."""
        import tensorflow as tf

        placed = [each.device for each in arrays if tf.is_tensor(each) and each.device]
        is_on_gpu = any("GPU" in each for each in placed) if placed else tf.config.get_visible_devices("GPU")
        return "cuda" if is_on_gpu else "cpu"

    def shape(self, array: Any) -> list[int]:
        return [settings.UNKNOWN if length is None else int(length) for length in array.shape]

    def stack(self) -> list[sites.Line]:
        """AutoGraph runs a rewritten copy of the user's function. This stack has the lines of the original."""
        import tensorflow as tf
        from tensorflow.python.util.tf_stack import extract_stack

        return [] if tf.executing_eagerly() else sites.of_summaries(extract_stack())

    def count(self, call: object) -> None:
        if self.mode() == "eager":
            steps.begin(call)
        else:
            TensorFlow.traced_calls += 1


def patch_functions(nn: Any) -> None:
    wrapping.wrap_functions(nn, "tf.nn", LOSSES, TensorFlow)


def patch(tf: Any) -> None:
    patch_functions(tf.nn)
    if steps.LIMIT:
        _count_runs_of_graphs(tf)


def _count_runs_of_graphs(tf: Any) -> None:
    """Of each tf.function in whose tracing a loss was called."""
    function = tf.__internal__.function.Function
    run = function.__call__
    with_loss: weakref.WeakSet[Any] = weakref.WeakSet()

    @functools.wraps(run)
    def counted(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if not tf.executing_eagerly():
            return run(self, *arguments, **keywords)
        if self in with_loss:
            steps.begin(id(self))
        before = TensorFlow.traced_calls
        result = run(self, *arguments, **keywords)
        if TensorFlow.traced_calls > before and self not in with_loss:
            with_loss.add(self)
            steps.begin(id(self))
        return result

    vars(counted)["autograph_info__"] = None
    function.__call__ = counted
