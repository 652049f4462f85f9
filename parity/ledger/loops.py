"""What the entries about training loops share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..model.case import Case
from ..model.formats import FLOAT32
from ..model.loop import Loop
from .cause import Condition, convention, defect, example

# Loops are run on the CPU alone.
loop_convention, loop_defect = partial(convention, devices=("cpu",)), partial(defect, devices=("cpu",))


def in_loop(holds: Callable[[Loop, Case], Any]) -> Condition:
    return lambda case: case.options.has_loop and holds(Loop.of(case.options), case)


def loop_example(loss: str, target: Any, columns: int = 1, features: Any = None, **settings: Any) -> Case:
    """SGD at 0.1 from weights of 0. By default the one feature is 1, and all rows are one batch."""
    given = {name: np.array(settings.pop(name)) for name in ("lengths",) if name in settings}
    if "class_weight" in settings:
        given["class_weight"], settings["class_weight"] = FLOAT32.round(settings["class_weight"]), True
    lead = np.shape(target)[: 2 if settings.get("layout") == "sequence" else 1]
    settings = {"batch_size": len(target), "rows": len(target), "rate": 0.1} | settings
    case = example(loss, np.ones((*lead, 1)) if features is None else features, target, **settings)
    return case._replace(inputs={**case.inputs, "kernel": np.zeros((2, columns)), **given})


UNEVEN_BATCH = loop_example("mse", [[1], [3], [2]], replicas=2)
# Its remedy: one more row, of weight 0.
PADDED_BATCH = (
    "x, y, weights = np.resize(x, (4, 1)), np.resize(y, (4, 1)), np.float32([1, 1, 1, 0]) * 4 / 3",
    "reported = model.fit(x, y, sample_weight=weights, verbose=0).history['loss']",
)


def mirrored(compiling: str) -> tuple[str, ...]:
    """The lines that make `model` on two replicas."""
    return (
        "with tf.distribute.MirroredStrategy(['CPU:0', 'CPU:1'], tf.distribute.ReductionToOneDevice()).scope():",
        "    model = keras.Sequential([keras.Input(x.shape[1:]), layer])",
        f"    {compiling}",
    )


def in_keras(*lines: str) -> str:
    """A remedy whose lines compile and fit `model`, and set `reported`."""
    return "\n".join(
        [
            "x, y = np.asarray(prediction), np.asarray(target)",
            "layer = keras.layers.Dense(kernel.shape[1], kernel_initializer='zeros')",
            *lines,
            "return np.float32(reported), np.vstack(layer.get_weights())",
        ]
    )


def in_torch(*lines: str) -> str:
    """A remedy whose lines read the `output`, and set the `loss` that is descended and what is `reported`."""
    return "\n".join(
        [
            "output = prediction @ kernel.requires_grad_()[:-1] + kernel[-1]",
            *lines,
            "return reported.detach().reshape(-1), (kernel - 0.1 * torch.autograd.grad(loss, kernel)[0]).detach()",
        ]
    )
