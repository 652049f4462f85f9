"""Conventions of MSE, L1, Huber's loss and KL divergence."""

from ...model.case import Case
from ...model.formats import FLOAT32
from ...oracles.effect import Effect, Raises, ruling
from ..cause import (
    K_JAX,
    K_TF,
    K_TORCH,
    KERAS,
    OPTAX,
    TORCH,
    UNREDUCED,
    Aspect,
    Quotation,
    Remedy,
    Suspect,
    T,
    X,
    convention,
    elementwise,
    example,
    slope_at,
)
from .batches import in_float32
from .probabilities import least_probability, reaches_clip


def _batchmean(case: Case) -> bool:
    return case.loss == "kl_divergence" and case.options.reduction == "count_mean"


CONVENTIONS = (
    convention(
        "half-squared-error",
        "`l2_loss` is half the squared error.",
        (OPTAX,),
        lambda case: case.loss == "mse" and case.options.entry == "variant",
        ruling(factor=0.5),
        example("mse", X, T, **{**UNREDUCED, "entry": "variant"}),
        Remedy(TORCH, "torch.nn.functional.mse_loss(prediction, target, reduction='none') / 2"),
        suspect=Suspect(
            "halves the squared error, as optax.l2_loss does", Aspect.SCALE, lambda case: case.loss == "mse"
        ),
        quotation=Quotation(
            "optax.l2_loss", 'the 0.5 term is standard in "Pattern Recognition and Machine Learning" by Bishop'
        ),
    ),
    convention(
        "abs-slope-at-zero",
        "Where the error is exactly 0, the absolute error has the gradient -1, not 0, so a perfect fit is pushed away.",
        (K_JAX,),
        lambda case: case.loss == "l1" and (FLOAT32.round(case.prediction) == FLOAT32.round(case.target)).any(),
        slope_at(lambda case: case.prediction == case.target, -1.0),
        example("l1", [[1, 2]], [[1, 0]]),
        Remedy(TORCH, "torch.where(target >= prediction, target - prediction, prediction - target).mean()"),
        suspect=Suspect(aspect=Aspect.GRADIENT),
        link="https://github.com/jax-ml/jax/issues/37820",
    ),
    convention(
        "smooth-l1-over-beta",
        "`smooth_l1_loss` is Huber's loss divided by its threshold.",
        (TORCH,),
        lambda case: case.loss == "huber" and case.options.entry == "variant" and case.options.constant,
        Effect(rules=lambda case, rules: rules._replace(factor=1 / (case.options.constant or 1))),
        example("huber", X, T, entry="variant", constant=2.5),
        Remedy(K_TF, "keras.losses.Huber(2.5)(target, prediction) / 2.5"),
        quotation=Quotation("torch.nn.SmoothL1Loss", "being equivalent to :math:`huber(x, y) / beta`"),
    ),
    convention(
        "smooth-l1-at-zero",
        "With `beta=0`, `smooth_l1_loss` is the absolute error.",
        (TORCH,),
        lambda case: case.loss == "huber" and case.options.constant == 0,
        Effect(case=lambda case: case.but(loss="l1")),
        example("huber", X, T, entry="variant", constant=0.0),
        Remedy(K_TF, "keras.losses.MeanAbsoluteError()(target, prediction)"),
        link="https://github.com/pytorch/pytorch/issues/68558",
        quotation=Quotation("torch.nn.SmoothL1Loss", "When beta is 0, Smooth L1 loss is equivalent to L1 loss."),
    ),
    convention(
        "huber-takes-python-delta",
        "The `HuberLoss` class raises on a `delta` that is a NumPy float32 or a tensor. The function takes both.",
        (TORCH,),
        lambda case: (
            case.options.constant and case.options.entry == "class" and case.options.typed in ("float32", "tensor")
        ),
        Effect(raises=Raises("TypeError", "delta must be")),
        example("huber", X, T, constant=0.5, typed="float32"),
        Remedy(TORCH, "torch.nn.HuberLoss(delta=float(np.float32(0.5)))(prediction, target)"),
        versions=("torch>=2.13",),
        link="https://github.com/pytorch/pytorch/pull/184012",
        quotation=Quotation("torch.nn.HuberLoss", "delta (float, optional)"),
    ),
    convention(
        "kl-by-element",
        "`kl_div` does not add up a row: unreduced it gives each term, and its mean divides by the classes too.",
        (TORCH,),
        lambda case: case.loss == "kl_divergence",
        ruling(last_axis="keep"),
        example("kl_divergence", [[-1, -2, -0.7]], [[0.5, 0.25, 0.25]], target="soft"),
        Remedy(OPTAX, "optax.kl_divergence(prediction, target).mean() / prediction.shape[-1]"),
        suspect=Suspect("takes each term by itself, and does not add up a row", Aspect.LAST_AXIS),
        quotation=Quotation("torch.nn.KLDivLoss", "doesn't return the true KL divergence value"),
    ),
    convention(
        "batchmean-by-first-axis",
        "`batchmean` divides by the length of the first axis, so over sequences it is no mean over tokens.",
        (TORCH,),
        _batchmean,
        ruling(denominator="first_axis"),
        example("kl_divergence", [[[-1, -2], [-2, -1]]], [[[1, 0], [1, 0]]], layout="sequence", reduction="count_mean"),
        Remedy(OPTAX, "optax.kl_divergence(prediction, target).sum() / len(prediction)"),
        suspect=Suspect(
            "sums and divides by the length of the first axis",
            Aspect.REDUCTION,
            lambda case: case.options.mean and (case.prediction.ndim > 2 or (elementwise(case) and case.classes > 1)),
            usual=_batchmean,
            name="denominator-batch-size",
            cost=1.1,
        ),
        quotation=Quotation("torch.nn.KLDivLoss", "loss = loss_pointwise.sum() / input.size(0)"),
    ),
    convention(
        "kl-clips-both",
        "KL divergence clips the probabilities and the targets to [1e-7, 1], so a target of 0 counts a little.",
        KERAS,
        lambda case: (
            case.loss == "kl_divergence" and any(reaches_clip(case, each) for each in (case.prediction, case.target))
        ),
        Effect(rules=lambda case, rules: rules._replace(clip=(least_probability(case), 1.0))),
        example("kl_divergence", [[0, 1]], [[1, 0]], form="probs"),
        Remedy(
            TORCH,
            "torch.nn.functional.kl_div(prediction.clamp(1e-7, 1).log(), target.clamp(1e-7, 1), reduction='batchmean')",
        ),
        suspect=Suspect(
            "clips the probabilities and the targets to [1e-7, 1]",
            Aspect.CLIP,
            lambda case: case.loss == "kl_divergence" and case.options.form == "probs",
        ),
        quotation=Quotation("keras.losses.kl_divergence", "They will get clipped to the `[0, 1]` range."),
    ),
    convention(
        "kl-half-slope-at-clip",
        "Exactly at a bound of that clip, the gradient is halved: `torch.clamp` passed it on in earlier releases.",
        (K_TORCH,),
        lambda case: case.loss == "kl_divergence" and reaches_clip(case, case.prediction),
        ruling(clip_slope=0.5),
        example("kl_divergence", [[0, 1]], [[0, 1]], form="probs"),
        Remedy(K_JAX, "keras.losses.KLDivergence()(target, prediction)"),
        versions=("torch>=2.14",),
        suspect=Suspect(aspect=Aspect.GRADIENT),
        link="https://github.com/pytorch/pytorch/pull/191142",
    ),
    convention(
        "huber-in-float32",
        "Huber's loss is computed and returned in float32, whatever the dtype of its inputs.",
        (K_TF,),
        lambda case: case.loss == "huber" and case.dtype != "float32",
        Effect(case=in_float32, rules=ruling(format=FLOAT32).rules),
        example("huber", X, T, "float64"),
        Remedy(TORCH, "torch.nn.functional.huber_loss(prediction.float(), target.float())"),
        versions=("keras<3",),
    ),
)
