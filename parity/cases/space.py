"""The options that each loss takes, and which of them go together."""

from typing import Any

from ..case import Options, has_labels
from ..losses import LOSSES

HALF = ("float16", "bfloat16")
PRECISION_DTYPES = {"plain": ("float32", "float64", *HALF), "mixed": (*HALF, "float64"), "x64": ("float64",)}


def factors(loss: str) -> dict[str, tuple[Any, ...]]:
    over_classes = LOSSES[loss].over_classes
    shapes = ("sequence", "channels", "cube", "image") if over_classes else ("square", "sequence", "single", "singles")
    return {
        "form": tuple(LOSSES[loss].formulas),
        "entry": ("function", "class", "config", "variant"),
        "reduction": ("none", "sum", "mean", "count_mean", "weighted_mean"),
        "layout": ("matrix", *shapes, "vector"),
        "column": (False, True),
        "weights": ("none", "class", "row", "column", "scalar"),
        "precision": tuple(PRECISION_DTYPES),
        **LOSSES[loss].options,
    }


def plainest(loss: str) -> Options:
    return Options().but(**{name: values[0] for name, values in factors(loss).items()})


def coherent(loss: str, options: Options) -> bool:
    """Whether the options mean anything together."""
    labelled, vector = has_labels(loss, options), options.layout == "vector"
    single = options.layout in ("single", "singles")
    # The reference takes one upstream gradient a row through a softmax.
    mixes_elements = options.activation == "softmax" and not LOSSES[loss].over_classes
    return not (
        (options.ignore is not None and not labelled)
        or (options.column and not (labelled or single))
        or (options.target_dtype != "natural" and options.target == "soft")
        or (options.target == "log" and options.form != "log_probs")
        or (options.target_dtype == "float" and not labelled)
        or ((vector or (options.column and options.layout == "singles")) and options.weights in ("row", "column"))
        or (options.activation != "none" and options.precision == "mixed")
        or (mixes_elements and (single or options.reduction == "none" or options.weights == "class"))
    )


def dtypes(options: Options) -> tuple[str, ...]:
    # In half precision the rounding of an activation's output swamps the loss.
    usable = PRECISION_DTYPES[options.precision]
    return usable if options.activation == "none" else tuple(name for name in usable if name not in HALF)
