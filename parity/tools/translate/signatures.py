"""The parameters of the calls that can be translated. A test holds them against the frameworks' own."""

import ast
from inspect import Parameter, Signature

_LEGACY = "size_average=None, reduce=None, reduction='mean'"
_IGNORING = "weight=None, size_average=None, ignore_index=-100, reduce=None, reduction='mean'"
_PAIR = "input, target"
_POISSON = "log_input=True, full=False, size_average=None, eps=1e-8, reduce=None, reduction='mean'"
_SEQUENCES = "log_probs, targets, input_lengths, target_lengths"

# A function, its class, the arrays, the parameters that both have, and those of the function alone.
_TORCH = (
    ("cross_entropy", "CrossEntropyLoss", _PAIR, f"{_IGNORING}, label_smoothing=0.0", ""),
    ("nll_loss", "NLLLoss", _PAIR, _IGNORING, ""),
    ("binary_cross_entropy", "BCELoss", _PAIR, f"weight=None, {_LEGACY}", ""),
    ("binary_cross_entropy_with_logits", "BCEWithLogitsLoss", _PAIR, f"weight=None, {_LEGACY}, pos_weight=None", ""),
    ("multilabel_soft_margin_loss", "MultiLabelSoftMarginLoss", _PAIR, f"weight=None, {_LEGACY}", ""),
    ("mse_loss", "MSELoss", _PAIR, _LEGACY, "weight=None"),
    ("l1_loss", "L1Loss", _PAIR, _LEGACY, "weight=None"),
    ("huber_loss", "HuberLoss", _PAIR, "reduction='mean', delta=1.0", "weight=None"),
    ("smooth_l1_loss", "SmoothL1Loss", _PAIR, f"{_LEGACY}, beta=1.0", ""),
    ("kl_div", "KLDivLoss", _PAIR, f"{_LEGACY}, log_target=False", ""),
    ("poisson_nll_loss", "PoissonNLLLoss", _PAIR, _POISSON, ""),
    ("cosine_similarity", "CosineSimilarity", "x1, x2", "dim=1, eps=1e-8", ""),
    ("ctc_loss", "CTCLoss", _SEQUENCES, "blank=0, reduction='mean', zero_infinity=False", ""),
    (
        "triplet_margin_loss",
        "TripletMarginLoss",
        "anchor, positive, negative",
        f"margin=1.0, p=2, eps=1e-6, swap=False, {_LEGACY}",
        "",
    ),
)

_REDUCTION = "reduction='sum_over_batch_size'"
_ENTROPY = "from_logits=False, label_smoothing=0.0, axis=-1"
_FOCAL = f"apply_class_balancing=False, alpha=0.25, gamma=2.0, {_ENTROPY}"
_SPARSE = "from_logits=False, ignore_class=None"
# A function, its class, and the parameters that both have.
_KERAS = (
    ("categorical_crossentropy", "CategoricalCrossentropy", _ENTROPY),
    (
        "sparse_categorical_crossentropy",
        "SparseCategoricalCrossentropy",
        f"{_SPARSE}, axis=-1, label_smoothing=0.0",
    ),
    ("binary_crossentropy", "BinaryCrossentropy", _ENTROPY),
    ("binary_focal_crossentropy", "BinaryFocalCrossentropy", _FOCAL),
    ("mean_squared_error", "MeanSquaredError", ""),
    ("mean_absolute_error", "MeanAbsoluteError", ""),
    ("mean_squared_logarithmic_error", "MeanSquaredLogarithmicError", ""),
    ("mean_absolute_percentage_error", "MeanAbsolutePercentageError", ""),
    ("huber", "Huber", "delta=1.0"),
    ("log_cosh", "LogCosh", ""),
    ("kl_divergence", "KLDivergence", ""),
    ("poisson", "Poisson", ""),
    ("cosine_similarity", "CosineSimilarity", "axis=-1"),
    ("hinge", "Hinge", ""),
    ("squared_hinge", "SquaredHinge", ""),
    ("categorical_hinge", "CategoricalHinge", ""),
    ("ctc", "CTC", ""),
    ("dice", "Dice", "axis=None"),
    ("tversky", "Tversky", "alpha=0.5, beta=0.5, axis=None"),
)
_KERAS_IN_ANOTHER_ORDER = {
    "SparseCategoricalCrossentropy": f"{_SPARSE}, {_REDUCTION}, axis=-1, label_smoothing=0.0, name=None, dtype=None",
    "Dice": f"{_REDUCTION}, name=None, axis=None, dtype=None",
    "Tversky": f"alpha=0.5, beta=0.5, {_REDUCTION}, name=None, axis=None, dtype=None",
}

_ALONG = "axis=-1, where=None"
_FUNCTIONS = {
    "optax.softmax_cross_entropy": f"logits, labels, {_ALONG}",
    "optax.softmax_cross_entropy_with_integer_labels": f"logits, labels, {_ALONG}",
    "optax.losses.safe_softmax_cross_entropy": "logits, labels",
    "optax.sigmoid_binary_cross_entropy": "logits, labels",
    "optax.sigmoid_focal_loss": "logits, labels, *, alpha=None, gamma=2.0",
    "optax.squared_error": "predictions, targets",
    "optax.l2_loss": "predictions, targets",
    "optax.huber_loss": "predictions, targets, *, delta=1.0",
    "optax.log_cosh": "predictions, targets",
    "optax.kl_divergence": f"log_predictions, targets, {_ALONG}",
    "optax.losses.kl_divergence_with_log_targets": f"log_predictions, log_targets, {_ALONG}",
    "optax.cosine_similarity": f"predictions, targets, *, epsilon=0.0, {_ALONG}",
    "optax.cosine_distance": f"predictions, targets, *, epsilon=0.0, {_ALONG}",
    "optax.losses.hinge_loss": "predictor_outputs, targets",
    "optax.losses.multiclass_hinge_loss": "scores, labels",
    "optax.losses.binary_dice_loss": "predictions, targets, *, smooth=1.0, apply_sigmoid=True",
    "optax.losses.triplet_margin_loss": "anchors, positives, negatives, axis=-1, norm_degree=2, margin=1.0, eps=1e-6",
    "optax.ctc_loss": "logits, logit_paddings, labels, label_paddings, *, blank_id=0, log_epsilon=-100000.0",
    "tf.nn.softmax_cross_entropy_with_logits": "labels, logits, axis=-1, name=None",
    "tf.nn.sparse_softmax_cross_entropy_with_logits": "labels, logits, name=None",
    "tf.nn.sigmoid_cross_entropy_with_logits": "labels, logits, name=None",
    "tf.nn.weighted_cross_entropy_with_logits": "labels, logits, pos_weight, name=None",
    "tf.nn.log_poisson_loss": "targets, log_input, compute_full_loss=False, name=None",
    "tf.math.squared_difference": "x, y, name=None",
    "tf.nn.ctc_loss": (
        "labels, logits, label_length, logit_length, logits_time_major=True, unique=None, blank_index=None, name=None"
    ),
}


def signature(*parts: str) -> Signature:
    """Of parameters as a `def` would list them."""
    (function,) = ast.parse(f"def _({', '.join(filter(None, parts))}): ...").body
    assert isinstance(function, ast.FunctionDef)
    listed = function.args
    defaults = [*[None] * (len(listed.args) - len(listed.defaults)), *listed.defaults, *listed.kw_defaults]
    return Signature(
        [
            Parameter(
                each.arg,
                Parameter.POSITIONAL_OR_KEYWORD if each in listed.args else Parameter.KEYWORD_ONLY,
                default=ast.literal_eval(default) if default else Parameter.empty,
            )
            for each, default in zip([*listed.args, *listed.kwonlyargs], defaults, strict=True)
        ]
    )


SIGNATURES = {name: signature(parameters) for name, parameters in _FUNCTIONS.items()}  # of functions and constructors
CALLS: dict[str, Signature] = {}  # by class, of a call of its instance
KERAS_CLASSES = {function: of_class for function, of_class, _ in _KERAS}

for _function, _class, _arrays, _shared, _further in _TORCH:
    SIGNATURES[f"torch.nn.functional.{_function}"] = signature(_arrays, _shared, _further)
    SIGNATURES[f"torch.nn.{_class}"], CALLS[f"torch.nn.{_class}"] = signature(_shared), signature(_arrays)
for _function, _class, _shared in _KERAS:
    _usual = signature(_shared, _REDUCTION, "name=None, dtype=None")
    _other = _KERAS_IN_ANOTHER_ORDER.get(_class)
    SIGNATURES[f"keras.losses.{_function}"] = signature("y_true, y_pred", _shared)
    SIGNATURES[f"keras.losses.{_class}"] = signature(_other) if _other else _usual
    CALLS[f"keras.losses.{_class}"] = signature("y_true, y_pred, sample_weight=None")
