"""Keras 3 on each backend, and Keras 2."""

import numpy as np

from ..losses import LOSSES
from ..losses.generalized_cross_entropy import Q
from ..model.case import MASK, Case, Options, Spec, has_labels
from ..model.formats import Array
from ..model.versions import Versions
from ..oracles.reduction import label_weights
from ..worker.outputs import OTHER_INPUTS
from .base import JAX_FLOAT64, Adapter, Call, Inputs, Lacks, given, lacks_sparse_kernel, training, written
from .further import lacks_in_torch
from .loops.keras import KerasTrainer
from .sequences import lengths_before, with_every_frame, zero_padded
from .table import Row, Table, taking

_LOGITS = {"from_logits": True}
_ENTROPY = {"logits": _LOGITS, "log_probs": _LOGITS, "probs": {}}  # Keras has no NLL loss
SPARSE = Row("sparse_categorical_crossentropy", "SparseCategoricalCrossentropy", _ENTROPY)
DENSE = Row("categorical_crossentropy", "CategoricalCrossentropy", _ENTROPY)
BINARY = Row("binary_crossentropy", "BinaryCrossentropy", _ENTROPY)


def _named(*options: str) -> dict[str, str]:
    """Options whose keywords have the same names."""
    return {option: option for option in options}


BINARY_FOCAL = Row(
    "binary_focal_crossentropy",
    "BinaryFocalCrossentropy",
    {"logits": _LOGITS, "probs": {}},
    _named("alpha", "gamma") | {"balanced": "apply_class_balancing"},
)
SPARSE_FOCAL = Row(
    "sparse_categorical_focal_crossentropy",
    "SparseCategoricalFocalCrossentropy",
    BINARY_FOCAL.forms,
    _named("alpha", "gamma"),
    versions=("keras>=3.16",),
)
GENERALIZED = Row(
    "categorical_generalized_cross_entropy",
    "CategoricalGeneralizedCrossEntropy",
    taking("probs"),
    _named("q"),
    versions=("keras>=3.10",),
)

TABLE: Table = {
    "cross_entropy": lambda options: SPARSE if options.target == "hard" else DENSE,
    "nll": SPARSE,
    "sparse_categorical": SPARSE,
    "categorical": DENSE,
    "bce": BINARY,
    "bce_with_logits": BINARY,
    "mse": Row("mean_squared_error", "MeanSquaredError"),
    "l1": Row("mean_absolute_error", "MeanAbsoluteError"),
    "msle": Row("mean_squared_logarithmic_error", "MeanSquaredLogarithmicError"),
    "mape": Row("mean_absolute_percentage_error", "MeanAbsolutePercentageError"),
    "huber": Row("huber", "Huber", keywords={"constant": "delta"}),
    "log_cosh": Row("log_cosh", "LogCosh"),
    "kl_divergence": Row("kl_divergence", "KLDivergence", taking("probs")),
    "cosine_similarity": Row("cosine_similarity", "CosineSimilarity"),
    "ctc": Row("ctc", "CTC", taking("logits"), versions=("keras>=3.1",)),
    "poisson": Row("poisson", "Poisson", taking("rates")),
    "binary_focal": BINARY_FOCAL,
    "categorical_focal": Row(
        "categorical_focal_crossentropy", "CategoricalFocalCrossentropy", BINARY_FOCAL.forms, _named("alpha", "gamma")
    ),
    "sparse_categorical_focal": SPARSE_FOCAL,
    "generalized_cross_entropy": GENERALIZED,
    "circle": Row(
        "circle",
        "Circle",
        taking("embeddings"),
        _named("gamma", "margin", "remove_diagonal", "ref_embeddings", "ref_labels"),
        versions=("keras>=3.7",),
    ),
    "dice": Row("dice", "Dice", taking("probs"), {"axis": "axis"}, versions=("keras>=3.2",)),
    "tversky": Row("tversky", "Tversky", taking("probs"), _named("alpha", "beta", "axis"), versions=("keras>=3.3",)),
    "hinge": Row("hinge", "Hinge", taking("scores", "zero_one")),
    "squared_hinge": Row("squared_hinge", "SquaredHinge", taking("scores", "zero_one")),
    "categorical_hinge": Row("categorical_hinge", "CategoricalHinge", taking("scores")),
}
REDUCTIONS = {"none": "none", "sum": "sum", "count_mean": "mean", "weighted_mean": "mean_with_sample_weight"}
MASKING = "keras.layers.Lambda(lambda x: x, mask=lambda *_: weight, autocast=False)"
POOLS_ALONG_AN_AXIS = {"dice": "3.4", "tversky": "3.8"}  # from these releases
SAMPLE_AXES = {"matrix": (1,), "sequence": (1, 2), "grid": (1, 2, 3)}  # by layout


def _axis(spec: Spec) -> int | tuple[int, ...] | None:
    """None leaves the keyword out. That is the last axis or, for a loss that pools, every axis."""
    options = spec.options
    if not LOSSES[spec.loss].pools:
        return None if options.axis == -1 else options.axis
    return {"batch": None, "row": options.axis, "sample": SAMPLE_AXES.get(options.layout)}[options.pool]


def _has_alpha_by_class(spec: Spec) -> bool:
    """The sparse focal function takes class weights as its `alpha`, in place of one number."""
    options = spec.options
    return (spec.loss, options.entry, options.weights) == ("sparse_categorical_focal", "function", "class")


def _reduction(options: Options) -> str:
    """The usual mean counts just the rows that a mask keeps."""
    return "mean" if (options.typed, options.reduction) == (MASK, "weighted_mean") else options.reduction


def _own_dtype(spec: Spec) -> bool:
    return spec.dtype != "float32" and spec.options.precision != "mixed"


class Keras(Adapter):
    base, table = Options(entry="class"), TABLE
    homes = {"keras.losses": ""}
    takes_masks = True

    def __init__(self, backend: str, alias: str, modes: tuple[str, ...], cost: float, setup: str = "") -> None:
        self.name, self.backend, self.modes, self.setup = f"keras-{backend}", backend, modes, setup
        self.modules, self.cost = {alias: backend, "keras": "keras"}, cost
        self.environment = (("KERAS_BACKEND", backend),)
        self.trainer = KerasTrainer(backend)

    def lacks(self, spec: Spec, versions: Versions) -> Lacks:
        options, sparse = spec.options, self.row(spec) is SPARSE
        yield self.backend != "tensorflow" and versions.meet("keras<3"), "this backend"
        yield from lacks_in_torch(spec, "") if self.backend == "torch" else ()
        yield options.pos_weight, "a weight for positives"
        takes_labels = self.row(spec) in (SPARSE, SPARSE_FOCAL, GENERALIZED)
        yield has_labels(spec.loss, options) and not takes_labels, "labels for this loss"
        yield options.weights == "element", "a weight for each element"
        yield options.weights == "class" and not takes_labels, "class weights without labels"
        column_of_batch = options.layout == "matrix" or not options.column
        yield self.row(spec) is GENERALIZED and not column_of_batch, "a column of labels beside other than a matrix"
        yield options.weights == "class" and options.derivative == OTHER_INPUTS, "a gradient for class weights"
        yield options.precision == "x64" and (self.backend == "tensorflow" or versions.meet("keras<3.16")), "x64 modes"
        yield _reduction(options) in ("count_mean", "weighted_mean") and versions.meet("keras<3.7"), "such a reduction"
        yield sparse and options.smoothing and versions.meet("keras<3.16"), "label smoothing for the sparse loss"
        if LOSSES[spec.loss].pools and options.pool != "batch":
            yield versions.meet(f"keras<{POOLS_ALONG_AN_AXIS[spec.loss]}"), "an axis for this loss"
        if versions.meet("keras<3"):
            unbatched = options.layout == "vector" and (options.ignore is not None or options.activation == "softmax")
            yield unbatched, "ignore_class and softmax without a batch axis"
            yield options.activation == "log_softmax", "a log-softmax activation"
            yield options.column and options.layout == "single", "a way to reconcile (N,) and (N,1) by sample"
        if options.entry == "function":
            is_weighted = options.weights != "none" and not (_has_alpha_by_class(spec) and not options.get("alpha"))
            yield options.reduction != "none" or is_weighted, "reductions and weights in functions"
            yield options.precision == "mixed", "a dtype policy for functions"
            reconciles = self.row(spec) not in (BINARY, BINARY_FOCAL) and spec.loss not in ("hinge", "squared_hinge")
            yield options.column and not reconciles, "a way to reconcile (N,) and (N,1) in this function"
        else:
            yield any(map(options.get, LOSSES[spec.loss].optional)), "references in the loss class"
            yield sparse and options.axis != -1 and versions.meet("keras<3.10"), "a class axis in the sparse class"
            yield _own_dtype(spec) and versions.meet("keras<3.4"), "a dtype for loss classes"

    def unsupported_on(self, spec: Spec, versions: Versions, mode: str, device: str) -> str:
        if spec.options.typed == MASK and (self.backend, mode) == ("torch", "compiled"):
            return "a way to compile a mask"
        casts = spec.options.precision == "mixed" and versions.meet("keras>=3")  # to float32
        if self.backend != "tensorflow" or casts:
            return ""
        if spec.loss in ("log_cosh", "circle") and (spec.dtype, device) == ("bfloat16", "cuda") and mode != "compiled":
            return "a bfloat16 GPU kernel for softplus"
        return lacks_sparse_kernel(spec, mode, device) if self.row(spec) is SPARSE else ""

    def native(self, loss: str, options: Options) -> bool:
        return loss not in ("cross_entropy", "nll")

    def supplied(self, case: Case) -> Case:
        """Keras takes no lengths: every frame counts, and a target ends where its zeros start."""
        if _has_alpha_by_class(case.spec):
            return case.but(alpha=1.0)
        return with_every_frame(zero_padded(case)) if LOSSES[case.loss].has_frames else case

    def received(self, loss: str, arguments: dict[str, Array]) -> dict[str, Array]:
        if not LOSSES[loss].has_frames:
            return arguments
        labels = lengths_before(arguments["target"] == 0, "the 0 in the target")
        frames = np.broadcast_to(arguments["prediction"].shape[1:2] or 0, labels.shape)
        return arguments | {"input_lengths": frames, "target_lengths": labels}

    def inputs(self, case: Case) -> Inputs:
        if case.options.weights == "class" and not _has_alpha_by_class(
            case.spec
        ):  # as `fit(class_weight=...)` passes them
            case = case.but(weight=label_weights(case))
        lengths = [name for name, each in case.form.inputs.items() if each.counts]
        return {name: each for name, each in super().inputs(case).items() if name not in lengths}

    def settings(self, spec: Spec) -> tuple[str, str]:
        if spec.options.precision == "x64":
            left_on = '; jax.config.update("jax_explicit_x64_dtypes", "warn")' * (self.backend == "jax")
            return 'keras.config.set_x64_mode("explicit_x64")', 'keras.config.set_x64_mode("off")' + left_on
        if spec.dtype == "float64":
            return JAX_FLOAT64 if self.backend == "jax" else ("", "")
        if spec.options.precision == "mixed":
            policy = 'keras.mixed_precision.set_global_policy("{}")'
            return policy.format(f"mixed_{spec.dtype}"), policy.format("float32")
        return "", ""

    def call(self, spec: Spec) -> Call:
        options, row = spec.options, self.row(spec)
        prediction = "prediction"
        if options.activation != "none":
            axis = {} if options.activation == "sigmoid" or options.axis == -1 else {"axis": str(options.axis)}
            prediction = written(f"keras.activations.{options.activation}", (prediction,), axis)
        keywords = self.form_keywords(spec) | given(
            ignore_class=self.number(options.ignore, spec),
            axis=_axis(spec),
            label_smoothing=self.number(options.smoothing or None, spec),
        )
        keywords |= self.own_keywords(spec)
        if options.entry == "function":
            if row is GENERALIZED:  # only its class has a default
                keywords.setdefault("q", str(Q))
            keywords |= given(alpha=_has_alpha_by_class(spec) and "weight")
            return Call(f"keras.losses.{row.function}", ("target", prediction), keywords)
        keywords |= given(
            reduction=_reduction(options) != "mean" and repr(REDUCTIONS[options.reduction]),
            dtype=_own_dtype(spec) and repr(spec.dtype),
        )
        weights = given(sample_weight=options.weights != "none" and "weight")
        if options.typed == MASK:
            prediction, weights = f"{MASKING}({prediction})", {}
        return Call(
            f"keras.losses.{row.of_class}", ("target", prediction), weights, keywords, options.entry == "config"
        )

    def pipeline(self, spec: Spec) -> str:
        activation = None if spec.options.activation == "none" else spec.options.activation
        return training(f"keras.losses.{self.row(spec).of_class}()", repr(activation))


ADAPTERS = (
    Keras("tensorflow", "tf", ("eager", "graph", "compiled"), 6),
    Keras("jax", "jax", ("eager", "compiled"), 15),
    Keras(
        "torch",
        "torch",
        ("eager", "compiled"),
        3,
        'if hasattr(keras, "device"): (scope := keras.device(device)).__enter__()',
    ),
)
