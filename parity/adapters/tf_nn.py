"""TensorFlow's own loss operations, which do not reduce."""

from ..losses import LOSSES
from ..model.case import Case, Options, Spec, has_labels
from ..model.versions import Versions
from .base import Adapter, Call, Lacks, given, lacks_sparse_kernel
from .sequences import zero_padded
from .table import Row, Table, taking

SPARSE = Row("nn.sparse_softmax_cross_entropy_with_logits", forms=taking("logits"))
DENSE = Row("nn.softmax_cross_entropy_with_logits", forms=taking("logits"))
BINARY = Row("nn.sigmoid_cross_entropy_with_logits", forms=taking("logits"))
WEIGHTED = Row("nn.weighted_cross_entropy_with_logits", forms=taking("logits"))
SQUARED = Row("math.squared_difference", arguments=("prediction", "target"))

TABLE: Table = {
    "cross_entropy": lambda options: SPARSE if options.target == "hard" else DENSE,
    "sparse_categorical": SPARSE,
    "categorical": DENSE,
    "bce_with_logits": lambda options: WEIGHTED if options.pos_weight else BINARY,
    "mse": SQUARED,
    "l2_penalty": Row("nn.l2_loss", arguments=("prediction",)),
    "ctc": Row(
        "nn.ctc_loss",
        forms={"time_major_logits": {}, "logits": {"logits_time_major": False}},
        keywords={"blank": "blank_index"},
        arguments=("target", "prediction", "target_lengths", "input_lengths"),
    ),
    "poisson": Row("nn.log_poisson_loss", forms=taking("log_rates"), keywords={"full": "compute_full_loss"}),
}


class TfNn(Adapter):
    name, backend = "tf.nn", "tensorflow"
    modules = {"tf": "tensorflow"}
    homes = {"tf.nn": "loss|entropy"}
    modes = ("eager", "graph", "compiled")
    table = TABLE

    def lacks(self, spec: Spec, versions: Versions) -> Lacks:
        options, labelled = spec.options, has_labels(spec.loss, spec.options)
        casts = LOSSES[spec.loss].over_classes and options.target_dtype != "float"
        yield options.target_dtype != "natural" and not casts, "this target dtype"
        yield labelled and options.axis != -1, "a class axis for labels"
        yield LOSSES[spec.loss].has_frames and spec.dtype == "float64", "float64 for CTC"
        yield LOSSES[spec.loss].pools and options.pool != "batch", "an axis for this loss"
        taken = ("form", "layout", "target", "target_dtype", "pos_weight", "own", "typed", "wide", "pool")
        yield (
            options != Options(derivative=options.derivative, **{name: getattr(options, name) for name in taken}),
            "this option",
        )

    def unsupported_on(self, spec: Spec, versions: Versions, mode: str, device: str) -> str:
        return lacks_sparse_kernel(spec, mode, device)

    def supplied(self, case: Case) -> Case:
        return zero_padded(case) if LOSSES[case.loss].has_frames else case

    def call(self, spec: Spec) -> Call:
        options, row = spec.options, self.row(spec)
        arguments = row.arguments or ("target", "prediction")
        keywords = given(axis=options.axis != -1 and options.axis, pos_weight=options.pos_weight and "pos_weight")
        return Call(f"tf.{row.function}", arguments, self.form_keywords(spec) | keywords | self.own_keywords(spec))


ADAPTERS = (TfNn(),)
