"""Arguments that a Keras loss lost when it was rebuilt from its config, as it is when a saved model is loaded."""

from ...model.case import Case
from ...model.formats import FLOAT32
from ...oracles.effect import Effect, ruling
from ...oracles.estimate import Rules, Terms
from ...oracles.rows import unreduced
from ..cause import K_TORCH, KERAS, Remedy, T, X, defect, example
from ..conventions.batches import in_float32

# By each layout with the classes elsewhere, one with as many axes that has them last.
_CLASSES_LAST = {"columns": "matrix", "channels": "sequence", "cube": "sequence", "image": "grid"}


def rebuilt(case: Case) -> bool:
    return case.options.entry == "config"


def over_last_axis(case: Case) -> Case:
    return case.but(layout=_CLASSES_LAST[case.options.layout])


def _without_cached_logits(case: Case, rules: Rules, terms: Terms) -> Terms:
    """The cast to float32 makes a new tensor, which does not remember an activation's logits."""
    return terms if case.options.activation == "none" else unreduced(case, rules)


DEFECTS = (
    defect(
        "config-drops-dtype",
        "A loss that is rebuilt from its config forgets its `dtype`, so it computes in float32 and returns that.",
        KERAS,
        lambda case: rebuilt(case) and case.dtype != "float32" and case.options.precision != "mixed",
        Effect(
            case=lambda case: in_float32(case).but(precision="mixed"),
            rules=ruling(format=FLOAT32).rules,
            rows=_without_cached_logits,
            comes_first=True,
        ),
        example("mse", X, T, "float16", entry="config"),
        Remedy(
            K_TORCH,
            "keras.losses.MeanSquaredError.from_config("
            "keras.losses.MeanSquaredError().get_config() | {'dtype': 'float16'})(target, prediction)",
        ),
        versions=("keras>=3.4,<3.16",),
    ),
    defect(
        "config-drops-delta",
        "A `Huber` loss that is rebuilt from its config forgets its `delta`, and uses 1.",
        KERAS,
        lambda case: rebuilt(case) and case.loss == "huber" and case.options.constant is not None,
        Effect(case=lambda case: case.but(constant=None), comes_first=True),
        example("huber", X, T, entry="config", constant=0.5),
        Remedy(
            K_TORCH,
            "keras.losses.Huber.from_config(keras.losses.Huber().get_config() | {'delta': 0.5})(target, prediction)",
        ),
        versions=("keras>=3,<3.16",),
    ),
    defect(
        "config-drops-cosine-axis",
        "A `CosineSimilarity` that is rebuilt from its config forgets its `axis`, and compares along the last.",
        KERAS,
        lambda case: rebuilt(case) and case.loss == "cosine_similarity" and case.options.axis != -1,
        Effect(case=over_last_axis, comes_first=True),
        example("cosine_similarity", [X], [T], entry="config", layout="channels"),
        Remedy(
            K_TORCH,
            "keras.losses.CosineSimilarity.from_config("
            "keras.losses.CosineSimilarity().get_config() | {'axis': 1})(target, prediction)",
        ),
        versions=("keras>=3,<3.16",),
    ),
)
