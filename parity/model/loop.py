"""A training loop: one epoch of SGD on a dense layer, whose output the loss reads. docs/training.md describes it.

Its case holds the layer's features as the prediction, and its first weights as the `kernel`, bias last.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .formats import Array
from .products import product

if TYPE_CHECKING:
    from .case import Case, Options

SECOND_WEIGHT = 1.5  # in `loss_weights`
GROWTH_STEPS = 2  # updates without an overflow, after which the loss scale doubles
PADDINGS = {"zero": 0.0, "huge": 1e20}


class Loop(NamedTuple):
    """The options that say how a loop trains. They stand among a loss's own, and `batch_size` is always set."""

    batch_size: int
    rows: int
    rate: float = 0.125
    replicas: int = 1
    accumulate: int = 1  # batches for each update
    mask: str = ""  # how a model learns the `lengths` of sequences: from a masking "layer", or as "ragged" batches
    padding: str = "zero"  # what the features and targets hold beyond those lengths
    class_weight: bool = False
    gaps: bool = False  # the first class weighs 0, and the second weighs 1, so Keras is not told of it
    sample_weight: bool = False
    outputs: str = ""  # a second output joins the first in a "list", a "dict", or a list whose losses are "named"
    loss_weight: float = 1.0  # of the first output
    loss_scale: int = 0  # at the start; with one, the layer computes in float16
    spike: bool = False  # one target is so large that its scaled gradient overflows
    validate: bool = False  # the value also has `val_loss` and what `evaluate` reports
    dataset: bool = False  # fed by tf.data, and not as arrays

    @staticmethod
    def of(options: Options) -> Loop:
        return Loop(**{name: options.get(name) for name in Loop._fields if options.get(name) is not None})

    @property
    def batches(self) -> list[Array]:
        """The numbers of each one's rows."""
        return _pieces(np.arange(self.rows), self.batch_size)

    def shards(self, batch: Array) -> list[Array]:
        """Each replica takes the same number of rows, while they last."""
        return _pieces(batch, -(-len(batch) // self.replicas))

    @property
    def has_uneven_shards(self) -> bool:
        return any(len(batch) % self.replicas for batch in self.batches)

    @property
    def has_idle_replica(self) -> bool:
        return any(len(self.shards(batch)) < self.replicas for batch in self.batches)


def _pieces(rows: Array, size: int) -> list[Array]:
    return np.split(rows, range(size, len(rows), size))


def without_loop(options: Options) -> Options:
    """How the loss itself is called."""
    return options.but(**dict.fromkeys(Loop._fields))


def unpadded(case: Case) -> Array:
    """By row, or by step of a sequence, whether it lies within the case's `lengths`."""
    if "lengths" not in case.inputs:
        return np.ones(case.prediction.shape[:-1], bool)
    return np.asarray(np.arange(case.prediction.shape[1]) < case.inputs["lengths"][:, None])


def layer_input(case: Case) -> Array:
    """The features, which are 0 in the padding, and then a 1 for the bias."""
    features = np.where(unpadded(case)[..., None], case.prediction, 0)
    return np.concatenate((features, np.ones_like(features[..., :1])), -1)


def first_output(case: Case) -> Case:
    """The case that the loss gets from the untrained layer. It keeps the loop's options, for conditions to read."""
    features = layer_input(case)
    output = product(features.reshape(-1, features.shape[-1]), case.inputs["kernel"])
    head = case._replace(inputs={"prediction": output.reshape(*features.shape[:-1], -1), "target": case.target})
    if "sample_weight" in case.inputs:
        return head.but(weights="row", weight=case.inputs["sample_weight"])
    if "class_weight" not in case.inputs:
        return head
    if case.labelled:
        return head.but(weights="class", weight=case.inputs["class_weight"])
    classes = case.target.argmax(-1) if case.target.shape[-1] > 1 else case.target[..., 0].astype(int)
    return head.but(weights="row", weight=case.inputs["class_weight"][classes])
