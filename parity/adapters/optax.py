"""Optax's losses, of which only the ranking loss takes a reduction."""

import numpy as np

from ..losses import LOSSES
from ..losses.loss import Per
from ..model.case import Case, Spec
from ..model.formats import Array
from ..model.versions import Versions
from .base import JAX_FLOAT64, Adapter, Call, Inputs, Lacks, given, written
from .loops.optax import OptaxTrainer
from .sequences import lengths_before, paddings
from .table import Row, Table, taking

SPARSE = Row("softmax_cross_entropy_with_integer_labels", forms=taking("logits"))
SAFE = Row("losses.safe_softmax_cross_entropy", forms=taking("logits"))
DENSE = Row("softmax_cross_entropy", forms=taking("logits"), variant=SAFE)
KL = Row("kl_divergence", forms=taking("log_probs"))
KL_OF_LOGARITHMS = Row("losses.kl_divergence_with_log_targets", forms=taking("log_probs"))

CTC = Row(
    "ctc_loss",
    forms=taking("logits"),
    keywords={"blank": "blank_id", "log_zero": "log_epsilon"},
    arguments=("prediction", "input_paddings", "target", "target_paddings"),
)
CTC_AND_MORE = CTC._replace(function="ctc_loss_with_forward_probs")  # of whose results only the loss is checked
PADDINGS = {"input_lengths": "input_paddings", "target_lengths": "target_paddings"}  # what it takes in their place

_WHERE = {"where": "where"}
GENERALIZED_KL = Row("losses.convex_kl_divergence", forms=taking("log_probs"), keywords=_WHERE)
RANKING = Row("losses.ranking_softmax_loss", forms=taking("logits"), keywords=_WHERE | {"item_weights": "weights"})
REDUCE_FN = {"none": {"reduce_fn": "None"}, "sum": {"reduce_fn": "jax.numpy.sum"}, "mean": {}}  # by reduction

BINARY_DICE = Row(
    "losses.binary_dice_loss",
    forms={"logits": {}, "probs": {"apply_sigmoid": False}},
    keywords={"smooth": "smooth"},
    versions=("optax>=0.2.6",),
)
GENERALIZED_DICE = BINARY_DICE._replace(
    function="losses.multiclass_generalized_dice_loss",
    forms={"logits": {}, "probs": {"apply_softmax": False}},
    keywords={"smooth": "smooth", "ignore_background": "ignore_background"},
)
DICE = GENERALIZED_DICE._replace(
    function="losses.dice_loss",
    keywords={
        **GENERALIZED_DICE.keywords,
        "alpha": "alpha",
        "beta": "beta",
        "class_weights": "class_weights",
        "class_reduction": "reduction",
        "pooled": "axis",
    },
)

TABLE: Table = {
    "cross_entropy": lambda options: SPARSE if options.target == "hard" else DENSE,
    "sparse_categorical": SPARSE,
    "categorical": DENSE,
    "bce_with_logits": Row("sigmoid_binary_cross_entropy", forms=taking("logits")),
    "binary_focal": Row("sigmoid_focal_loss", forms=taking("logits"), keywords={"alpha": "alpha", "gamma": "gamma"}),
    "mse": Row("squared_error", variant=Row("l2_loss")),
    "huber": Row("huber_loss", keywords={"constant": "delta"}),
    "log_cosh": Row("log_cosh"),
    "kl_divergence": lambda options: KL_OF_LOGARITHMS if options.target == "log" else KL,
    "cosine_similarity": Row("cosine_similarity", keywords={"eps": "epsilon"}),
    "cosine_distance": Row("cosine_distance", keywords=_WHERE | {"eps": "epsilon"}),
    "generalized_kl_divergence": GENERALIZED_KL._replace(
        function="losses.generalized_kl_divergence", variant=GENERALIZED_KL, versions=("optax>=0.2.7",)
    ),
    "poly": Row("losses.poly_loss_cross_entropy", forms=taking("logits"), keywords=_WHERE | {"epsilon": "epsilon"}),
    "ranking_softmax": RANKING,
    "sparsemax": Row("losses.sparsemax_loss", forms=taking("scores"), versions=("optax>=0.2.3",)),
    "multiclass_sparsemax": Row("losses.multiclass_sparsemax_loss", forms=taking("scores"), versions=("optax>=0.2.3",)),
    "dice": BINARY_DICE,
    "multiclass_dice": DICE,
    "generalized_dice": GENERALIZED_DICE,
    "ntxent": Row("losses.ntxent", keywords={"temperature": "temperature"}, versions=("optax>=0.2.3",)),
    "ctc": CTC._replace(variant=CTC_AND_MORE),
    "triplet_margin": Row(
        "losses.triplet_margin_loss",
        keywords={"margin": "margin", "p": "norm_degree", "eps": "eps"},
        versions=("optax>=0.2.5",),
    ),
    "hinge": Row("losses.hinge_loss", forms=taking("scores")),
    "perceptron": Row("losses.perceptron_loss", forms=taking("scores")),
    "categorical_hinge": Row("losses.multiclass_hinge_loss", forms=taking("scores"), versions=("optax>=0.2.3",)),
    "multiclass_perceptron": Row(
        "losses.multiclass_perceptron_loss", forms=taking("scores"), versions=("optax>=0.2.3",)
    ),
}


class Optax(Adapter):
    name, backend = "optax", "jax"
    modules = {"jax": "jax", "optax": "optax"}
    homes = {"optax.losses": ""}
    modes = ("eager", "compiled")
    table, cost = TABLE, 4
    trainer = OptaxTrainer()

    def lacks(self, spec: Spec, versions: Versions) -> Lacks:
        options, dense = spec.options, self.row(spec) in (DENSE, SAFE)
        reduces = options.reduction in (REDUCE_FN if self.row(spec) is RANKING else ("none",))
        yield not reduces or options.weights != "none" or options.pos_weight, "reductions and weights"
        yield options.typed != "usual" and options.ignore is not None, "a label to ignore"
        yield options.column, "a way to reconcile (N,) and (N,1)"
        yield options.activation != "none" or options.precision != "plain", "this option"
        yield options.smoothing and not (dense and options.target_dtype == "natural"), "smoothing for these targets"
        yield options.axis != -1 and LOSSES[spec.loss].per is Per.ELEMENT, "an axis for this loss"
        yield options.target_dtype == "float", "labels as floats"
        yield spec.loss == "categorical_hinge" and options.target != "hard", "one-hot targets for this loss"
        yield spec.loss == "multiclass_sparsemax" and options.layout != "matrix", "other shapes for this loss"
        if self.row(spec) is BINARY_DICE:
            yield options.pool == "row" and options.layout != "matrix", "an axis for this loss"
        if self.row(spec) is DICE:
            yield {"alpha", "beta"} & dict(options.own).keys() and versions.meet("optax<0.2.7"), "alpha and beta"
        if options.entry == "variant" and spec.loss != "generalized_kl_divergence":
            yield options.axis != -1 or options.target_dtype != "natural", "this option in the second form"
            yield dense and versions.meet("optax<0.2.3"), "safe_softmax_cross_entropy"
        masks = options.ignore is not None or (options.get("where") and self.row(spec) is not RANKING)
        yield (options.axis != -1 or masks) and versions.meet("optax<0.2.4"), "axis and where"
        yield options.axis != -1 and options.smoothing and versions.meet("optax<0.2.7"), "an axis in smooth_labels"

    def settings(self, spec: Spec) -> tuple[str, str]:
        return JAX_FLOAT64 if spec.dtype == "float64" else ("", "")

    def inputs(self, case: Case) -> Inputs:
        inputs = super().inputs(case)
        if case.options.ignore is not None and not case.options.has_loop:
            inputs["kept"] = np.expand_dims(case.kept, case.options.axis), "bool"
        if "where" in inputs:
            inputs["where"] = case.inputs["where"], "bool"
        for lengths in filter(inputs.__contains__, PADDINGS):
            del inputs[lengths]
            inputs[PADDINGS[lengths]] = paddings(case, lengths), case.dtype
        return inputs

    def received(self, loss: str, arguments: dict[str, Array]) -> dict[str, Array]:
        given = {lengths: name for lengths, name in PADDINGS.items() if name in arguments}
        return arguments | {lengths: lengths_before(arguments[name], name) for lengths, name in given.items()}

    def call(self, spec: Spec) -> Call:
        options, (prediction, *others) = spec.options, self.row(spec).arguments or LOSSES[spec.loss].inputs
        axis = given(axis=options.axis != -1 and options.axis)
        if options.smoothing:
            others = [written("optax.smooth_labels", ("target", str(self.number(options.smoothing, spec))), axis)]
        keywords = self.form_keywords(spec) | axis | given(where=options.ignore is not None and "kept")
        call = Call(f"optax.{self.row(spec).function}", (prediction, *others), keywords | self.own_keywords(spec))
        if self.row(spec) is RANKING:
            return call._replace(keywords=call.keywords | REDUCE_FN[options.reduction])
        if options.get("pooled"):
            return call._replace(keywords=call.keywords | {"axis": "(0, 1)"})
        if options.pool == "batch":  # as one sample
            return call._replace(arguments=tuple(f"{each}[None]" for each in call.arguments), part="[0]")
        return call._replace(part="[0]") if self.row(spec) is CTC_AND_MORE else call


ADAPTERS = (Optax(),)
