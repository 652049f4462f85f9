"""Conventions for probabilities: clipping, renormalising, and finding the logits behind them."""

from typing import Any

import numpy as np

from ...losses.steps import sigmoid
from ...model.case import Case
from ...model.formats import FLOAT32, Array
from ...oracles.effect import Effect, Raises, ruling
from ...oracles.estimate import Rules, Terms
from ...oracles.rows import unreduced
from ..cause import (
    K_JAX,
    K_TF,
    K_TORCH,
    KERAS,
    OPTAX,
    TORCH,
    Aspect,
    Quotation,
    Remedy,
    Suspect,
    class_probabilities,
    convention,
    entropy_of_probabilities,
    example,
)
from .batches import squeezed

EPSILON = 1e-7  # keras.config.epsilon()


def clip(case: Case, rules: Rules, epsilon: float = EPSILON) -> Rules:
    low, high = rules.format.round([epsilon, 1 - epsilon])
    return rules._replace(clip=(low, high))


def _near_certain(case: Case) -> bool:
    """Whether clipping could matter."""
    if not entropy_of_probabilities(case):
        return False
    p, margin = case.prediction, 1e-4 + 16 * case.format.u
    if class_probabilities(case):  # before and after renormalising
        p = np.stack((p, p / p.sum(case.options.axis, keepdims=True)))
    return case.options.activation != "none" or not (p.min(initial=1) > margin and p.max(initial=0) < 1 - margin)


def least_probability(case: Case) -> float:
    """The clip's lower bound, in the precision that Keras computes in."""
    return float((FLOAT32 if case.options.precision == "mixed" else case.format).round(EPSILON))


def reaches_clip(case: Case, array: Array) -> bool:
    return not (array.min(initial=0.5) > 2 * least_probability(case) and array.max(initial=0.5) < 1 - 1e-4)


def _focal_near_certain(case: Case) -> bool:
    """Keras's binary focal loss calls its binary cross-entropy of probabilities, from logits too."""
    if case.loss != "binary_focal":
        return False
    p = sigmoid(case.prediction) if case.options.form == "logits" else case.prediction
    return reaches_clip(case, case.format.round(p))


def _entropy_clipped(case: Case) -> bool:
    return _near_certain(case) or _focal_near_certain(case)


def _clipped_somewhere(case: Case) -> bool:
    return _entropy_clipped(case) or (case.loss == "kl_divergence" and reaches_clip(case, case.prediction))


def smoothed_apart(case: Case, rules: Rules, label_part: Terms | None = None, **changes: Any) -> Terms:
    """Keras's sparse loss adds smoothing as a second loss, on uniform targets, renormalised before clipping."""
    amount = case.options.smoothing
    label_part = label_part or unreduced(case.but(smoothing=0.0), rules)
    uniform_part = unreduced(case.but(smoothing=1.0), clip(case, rules)._replace(renormalise="before", **changes))
    return label_part.times(1 - amount).plus(uniform_part.times(amount))


def reads_logits(case: Case) -> bool:
    """Whether Keras on TensorFlow finds the logits behind an activation."""
    options = case.options
    return options.activation in ("softmax", "sigmoid") and options.ignore is None and not squeezed(case)


def from_cached_logits(case: Case, rules: Rules, _: Terms | None = None) -> Terms:
    loss = "bce_with_logits" if case.loss == "bce" else case.loss
    return unreduced(case.but(loss=loss, form="logits", activation="none"), rules)


def _has_nan_probability(case: Case) -> bool:
    return case.loss in ("bce", "binary_focal") and bool(np.isnan(case.prediction).any())


OUT_OF_RANGE = Effect(raises=Raises("RuntimeError|AcceleratorError", "between 0 and 1|device-side assert"))

# The gradient is not the value's, so it comes from a second term whose value is 0.
_WITH_FLOORS = Remedy(
    OPTAX,
    "(-target * jax.numpy.log(p := jax.lax.stop_gradient(prediction)).clip(-100) - (1 - target) * "
    "jax.numpy.log1p(-p).clip(-100) + (prediction - p) * (p - target) / (p * (1 - p)).clip(1e-12)).mean()",
)
_NAN_AS_LOGIT = Remedy(TORCH, "torch.nn.functional.binary_cross_entropy_with_logits(prediction.logit(), target)")

CONVENTIONS = (
    convention(
        "no-nll",
        "There is no NLL loss. Log-probabilities passed as logits are normalised again, which changes the gradient.",
        KERAS,
        lambda case: case.loss == "nll",
        Effect(case=lambda case: case.but(loss="cross_entropy", form="logits")),
        example("nll", np.array([[-1, -2, -2]]) * 0.6931471805599453, [0]),
        Remedy(TORCH, "torch.nn.functional.nll_loss(prediction.log_softmax(-1), target)"),
        suspect=Suspect(
            "takes the log-probabilities as logits, so softmax is applied twice",
            Aspect.INPUT,
            name="log-probabilities-as-logits",
        ),
    ),
    convention(
        "clips-probabilities",
        "Probabilities are clipped to [1e-7, 1 - 1e-7], as the dtype rounds those. Outside, the gradient is 0.",
        KERAS,
        _near_certain,
        Effect(rules=clip),
        example("bce", [[0, 1e-10, 1]], [[1, 1, 0]]),
        Remedy(TORCH, "torch.nn.functional.binary_cross_entropy(prediction.clamp(1e-7, 1 - 1e-7), target)"),
        suspect=Suspect(
            "clips probabilities to [1e-7, 1 - 1e-7]", Aspect.CLIP, entropy_of_probabilities, name="clipping"
        ),
    ),
    convention(
        "half-slope-at-clip",
        "Exactly at a bound of the clip, the gradient is halved.",
        (K_JAX,),
        _clipped_somewhere,
        ruling(clip_slope=0.5),
        example("bce", [[EPSILON]], [[1]]),
        Remedy(
            TORCH,
            "torch.nn.functional.binary_cross_entropy(prediction.maximum(torch.tensor(1e-7)).minimum(torch.tensor(1"
            " - 1e-7)), target)",
        ),
        suspect=Suspect(aspect=Aspect.GRADIENT),
        link="https://github.com/jax-ml/jax/issues/37821",
    ),
    convention(
        "no-slope-at-clip",
        "Exactly at a bound of the clip, the gradient is 0: `torch.clamp` passed it on in earlier releases.",
        (K_TORCH,),
        _entropy_clipped,
        ruling(clip_slope=0.0),
        example("bce", [[EPSILON]], [[1]]),
        Remedy(
            TORCH,
            "torch.nn.functional.binary_cross_entropy(torch.nn.functional.hardtanh(prediction, 1e-7, 1 - 1e-7), "
            "target)",
        ),
        versions=("torch>=2.14",),
        suspect=Suspect(aspect=Aspect.GRADIENT),
        link="https://github.com/pytorch/pytorch/pull/191142",
    ),
    convention(
        "epsilon-in-log",
        "Binary cross-entropy adds 1e-7 inside each logarithm, after clipping.",
        (K_TF,),
        lambda case: case.loss in ("bce", "binary_focal") and case.options.form == "probs",
        Effect(rules=lambda _, rules: rules._replace(log_shift=float(rules.format.round(EPSILON)))),
        example("bce", [[0]], [[1]]),
        Remedy(
            TORCH,
            "-(target * ((p := prediction.clamp(1e-7, 1 - 1e-7)) + 1e-7).log() + (1 - target) * (1 - p + "
            "1e-7).log()).mean()",
        ),
        versions=("keras<3",),
        suspect=Suspect(
            "adds 1e-7 inside the logarithm, as Keras 2 does",
            Aspect.LOGARITHM,
            name="clipping-and-epsilon",
            cost=0.5,
            needs="clips-probabilities",
        ),
    ),
    convention(
        "renormalises",
        "Each row of probabilities is divided by its sum, before clipping. On a row that sums to 1, "
        "only the gradient shows it.",
        KERAS,
        class_probabilities,
        ruling(renormalise="before"),
        example("categorical", [[0.2, 0.2, 0.1]], [[1, 0, 0]], form="probs"),
        Remedy(
            TORCH,
            "-(target * (prediction / prediction.sum(-1, keepdim=True)).clamp(1e-7, 1 - 1e-7).log()).sum(-1).mean()",
        ),
        suspect=Suspect("divides each row of probabilities by its sum", Aspect.RENORMALISING, name="renormalising"),
    ),
    convention(
        "clips-then-renormalises",
        "The sparse loss clips first and divides by the sum afterwards, so many exact zeros add up.",
        (K_TF,),
        lambda case: class_probabilities(case) and case.labelled,
        Effect(
            rules=ruling(renormalise="after").rules,
            rows=lambda case, rules, terms: (
                smoothed_apart(case, rules) if case.options.smoothing and case.options.form == "probs" else terms
            ),
        ),
        example("sparse_categorical", [[2, 1, 1]], [0], form="probs"),
        Remedy(K_TORCH, "torch.nn.functional.cross_entropy(prediction.clamp(1e-7, 1 - 1e-7).log(), target)"),
        suspect=Suspect(
            "divides each row by its sum after clipping, as the sparse loss on TensorFlow does",
            Aspect.RENORMALISING,
            lambda case: class_probabilities(case) and case.labelled and not case.options.smoothing,
            name="renormalising-after-clipping",
            needs="clips-probabilities",
        ),
    ),
    convention(
        "cached-logits",
        "The output of a Keras softmax or sigmoid remembers its logits, and the loss uses those, whichever "
        "activation it was and whatever `from_logits` says. `ignore_class` and squeezing lose them.",
        (K_TF,),
        reads_logits,
        Effect(rows=from_cached_logits),
        example("categorical", [[30, 0]], [[0, 1]], form="probs", activation="softmax"),
        Remedy(K_JAX, "keras.losses.CategoricalCrossentropy(from_logits=True)(target, prediction)"),
        link="https://github.com/keras-team/keras/issues/15271",
    ),
    convention(
        "cached-logits-with-ignore",
        "The sparse loss finds those logits with `ignore_class` too.",
        (K_TF,),
        lambda case: case.options.ignore is not None and reads_logits(case.but(ignore=None)),
        Effect(rows=from_cached_logits),
        example("sparse_categorical", [[30, 0]], [1], form="probs", activation="softmax", ignore=-100),
        Remedy(
            K_TORCH,
            "keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-100)(target, prediction)",
        ),
        versions=("keras<3",),
    ),
    convention(
        "log-floor",
        "Binary cross-entropy keeps each logarithm above -100, and p(1-p) in its gradient above 1e-12.",
        (TORCH, K_TORCH),
        lambda case: case.loss in ("bce", "binary_focal") and _entropy_clipped(case),
        ruling(log_floor=-100.0, variance_floor=float(np.float32(1e-12))),
        example("bce", [[0, 1]], [[1, 0]]),
        _WITH_FLOORS,
        shown_by=(TORCH,),
        suspect=Suspect("keeps each logarithm above -100", Aspect.LOGARITHM, lambda case: case.loss == "bce"),
        link="https://github.com/pytorch/pytorch/pull/33160",
        quotation=Quotation(
            "torch.nn.BCELoss", "BCELoss clamps its log function outputs to be greater than or equal to -100"
        ),
    ),
    convention(
        "compiled-floor",
        "Compiled, that floor is 1e-12 as float64 rounds it; in eager mode it is float32's rounding.",
        (TORCH,),
        lambda case: case.loss == "bce" and case.dtype == "float64" and _near_certain(case),
        ruling(variance_floor=1e-12),
        example("bce", [[0]], [[1]], "float64"),
        _WITH_FLOORS,
        modes=("compiled",),
    ),
    convention(
        "rejects-nan-probability",
        "In eager mode, binary cross-entropy raises on a NaN probability. On a GPU that is a device-side assertion.",
        (TORCH, K_TORCH),
        _has_nan_probability,
        OUT_OF_RANGE,
        example("bce", [[np.nan]], [[1]]),
        _NAN_AS_LOGIT,
        modes=("eager",),
        advice="The NaN arose before the loss. The loss of logits passes it on, so that a loss scaler can skip the "
        "step.",
    ),
    convention(
        "compiled-rejects-nan-probability",
        "Compiled, binary cross-entropy raises on a NaN probability too. Earlier releases gave NaN.",
        (TORCH, K_TORCH),
        _has_nan_probability,
        OUT_OF_RANGE,
        example("bce", [[np.nan]], [[1]]),
        _NAN_AS_LOGIT,
        versions=("torch>=2.14",),
        modes=("compiled",),
    ),
    convention(
        "bce-refuses-autocast",
        "On a GPU, binary cross-entropy of probabilities raises under autocast.",
        (TORCH,),
        lambda case: case.loss == "bce" and case.options.precision == "mixed" and case.format.half,
        Effect(raises=Raises("RuntimeError", "unsafe to autocast")),
        example("bce", [[0.25]], [[1]], "float16", precision="mixed"),
        Remedy(
            TORCH, "torch.nn.functional.binary_cross_entropy_with_logits(prediction.float().logit(), target.float())"
        ),
        devices=("cuda",),
        advice="If the model ends in a sigmoid, remove it and pass the logits themselves.",
    ),
)
