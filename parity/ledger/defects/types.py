"""Defects that the type of an option's number brings out."""

from ...model.case import Case
from ...model.formats import FLOAT32
from ...oracles.effect import Effect, Raises, ruling
from ..cause import K_TF, KERAS, OPTAX, TF_NN, UNREDUCED, Quotation, Remedy, T, X, Y, Z, defect, example

_FACTORS = ("alpha", "beta", "gamma", "epsilon", "smooth", "temperature")


def _numpy_number(case: Case) -> bool:
    """In a function: a Keras loss class casts its result."""
    options = case.options
    given = options.smoothing or options.constant or (case.loss.startswith("cosine") and options.get("eps"))
    given = given or any(options.get(name) is not None for name in _FACTORS)
    return bool(given and options.typed in ("float32", "float64") and options.entry in ("function", "variant"))


def _less_one_in_float32(case: Case) -> Case:
    assert case.pos_weight is not None
    return case.but(pos_weight=1 + FLOAT32.round(case.pos_weight - 1))


_SMOOTHED = example("cross_entropy", Z, Y, "float16", smoothing=0.125, typed="float32", **UNREDUCED)
_PLAIN_FLOAT = Remedy(
    K_TF, "keras.losses.sparse_categorical_crossentropy(target, prediction, True, label_smoothing=0.125)"
)

DEFECTS = (
    defect(
        "huber-takes-only-float-delta",
        "The `Huber` class raises on a `delta` that is not a Python float: an int such as 2, a float32 or a tensor.",
        KERAS,
        lambda case: (
            case.options.constant
            and case.options.typed in ("int", "float32", "tensor")
            and case.options.entry != "function"
        ),
        Effect(raises=Raises("ValueError", "delta.*float")),
        example("huber", X, T, constant=2.0, typed="int"),
        Remedy(K_TF, "keras.losses.Huber(delta=2.0)(target, prediction)"),
        versions=("keras>=3.16",),
        link="https://github.com/keras-team/keras/pull/23573",
        advice="Pass the number through `float()`.",
        quotation=Quotation("keras.losses.Huber", "delta: A float"),
    ),
    defect(
        "numpy-number-returns-float32",
        "With a NumPy number as `label_smoothing`, `delta`, `epsilon`, `alpha`, `beta`, `gamma`, `smooth` or "
        "`temperature`, a function can return float32 for half precision.",
        (*KERAS, OPTAX),
        lambda case: _numpy_number(case) and case.format.half,
        Effect(dtype="float32"),
        _SMOOTHED,
        _PLAIN_FLOAT,
        versions=("keras>=2.15", "optax>=0.2.2"),
        shown_by=(K_TF,),
        advice="Pass the number through `float()`.",
    ),
    defect(
        "numpy-number-returns-float64",
        "With a NumPy float64 as `label_smoothing`, the sparse function returns float64, whatever its input. "
        "So does the categorical focal function, with one as `alpha` or `gamma`.",
        (K_TF,),
        lambda case: (
            _numpy_number(case)
            and (case.labelled or case.loss == "categorical_focal")
            and case.options.typed == "float64"
        ),
        Effect(dtype="float64"),
        _SMOOTHED.but(typed="float64"),
        _PLAIN_FLOAT,
        versions=("keras>=3.16",),
        advice="Pass the number through `float()`.",
    ),
    defect(
        "smoothing-share-in-float32",
        "`smooth_labels` divides a NumPy float32 by the number of classes in float32, even for float64 labels.",
        (OPTAX,),
        lambda case: case.options.smoothing and (case.options.typed, case.dtype) == ("float32", "float64"),
        Effect(rules=ruling(format=FLOAT32).rules, dtype="float64"),
        example("categorical", Z, [[1, 0, 0], [0, 0, 1]], "float64", smoothing=0.125, typed="float32", **UNREDUCED),
        Remedy(OPTAX, "optax.softmax_cross_entropy(prediction, optax.smooth_labels(target, 0.125))"),
        versions=("optax>=0.2.2",),
        advice="Pass the number through `float()`.",
    ),
    defect(
        "pos-weight-in-float32",
        "The weighted loss takes 1 from a NumPy float32 `pos_weight` in float32, even for float64 logits.",
        (TF_NN,),
        lambda case: case.options.pos_weight and (case.options.typed, case.dtype) == ("float32", "float64"),
        Effect(case=_less_one_in_float32),
        example(
            "bce_with_logits", [[1]], [[1]], "float64", positive=FLOAT32.round([0.1]), typed="float32", **UNREDUCED
        ),
        Remedy(TF_NN, "tf.nn.weighted_cross_entropy_with_logits(target, prediction, pos_weight.astype(float))"),
        versions=("tensorflow>=2.15",),
    ),
)
