"""The families that train: which loops each one runs, and their inputs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..losses import LOSSES
from ..model.case import Case, Options, Spec, has_labels
from ..model.formats import FLOAT32, FORMATS, Array
from ..model.loop import PADDINGS, Loop
from .draft import CLASS_LOGITS, Draft

FEATURES, STEPS = 3, 4
COLUMNS = {"mse": 2, "cross_entropy": 3, "categorical": 3, "bce_with_logits": 1}  # of the layer's output
LENGTHS = [4, 1, 3, 2, 4, 4, 3, 4, 1, 0, 1, 2, 1]  # of the sequences, in turn
SPIKE = 2.0**20


class Variant(NamedTuple):
    loss: str
    settings: dict[str, Any]
    quick: bool = False

    @property
    def options(self) -> Options:
        form = "values" if self.loss == "mse" else "logits"
        usual = Options(form, "class", "mean", target="one_hot" if self.loss == "categorical" else "hard")
        return usual.but(**{"batch_size": 6, "rows": 12} | self.settings)


def _of_every_loss(settings: dict[str, Any]) -> list[Variant]:
    return [Variant(loss, settings) for loss in COLUMNS]


IGNORED = {"layout": "sequence", "ignore": -100}
MASKED = {"layout": "sequence", "mask": "layer"}
RAGGED = {"layout": "sequence", "mask": "ragged"}
SUM = {"reduction": "sum"}
SHORT_LAST_BATCH = {"rows": 16}
TWO = {"replicas": 2}
SCALED = {"loss_scale": 1024, "rows": 18}
FAINT = {"loss_weight": 1e-7, "rate": 1_000_000, "loss_scale": 2**32}  # unscaled, float16 would lose its gradient
MICRO_BATCHES = {"batch_size": 3, "accumulate": 2}

LOOPS: dict[str, list[Variant]] = {
    "replicas": [
        Variant("cross_entropy", TWO | IGNORED, quick=True),
        *_of_every_loss(TWO),
        Variant("mse", TWO | SHORT_LAST_BATCH | {"validate": True}),
        Variant("mse", TWO | SUM),
        Variant("mse", TWO | {"rows": 11}),
        Variant("mse", TWO | {"rows": 7}),
        Variant("mse", TWO | {"batch_size": 5, "rows": 10}),
        Variant("mse", TWO | MASKED | {"validate": True}),
        Variant("mse", TWO | {"sample_weight": True}),
        Variant("mse", TWO | {"outputs": "list"}),
        Variant("mse", TWO | SCALED),
        Variant("mse", TWO | SCALED | {"spike": True}),
        Variant("cross_entropy", TWO | {"class_weight": True}),
        Variant("cross_entropy", TWO | IGNORED | {"accumulate": 2}),
    ],
    "masks": [
        Variant("mse", MASKED | {"sample_weight": True}, quick=True),
        *_of_every_loss(MASKED),
        Variant("mse", MASKED | SUM),
        Variant("mse", MASKED | {"padding": "huge"}),
        Variant("mse", MASKED | {"reduction": "count_mean"}),
        Variant("mse", MASKED | {"reduction": "weighted_mean", "sample_weight": True}),
        Variant("cross_entropy", MASKED | {"padding": "huge"}),
        Variant("cross_entropy", MASKED | IGNORED, quick=True),
    ],
    "ragged": [*_of_every_loss(RAGGED), Variant("mse", RAGGED | SUM)],
    "fit-weights": [
        Variant("cross_entropy", {"class_weight": True, "validate": True}, quick=True),
        Variant("cross_entropy", {"class_weight": True, "gaps": True}, quick=True),
        Variant("cross_entropy", {"class_weight": True, "gaps": True, "dataset": True}),
        *_of_every_loss({"sample_weight": True, "validate": True}),
        *(Variant(loss, {"class_weight": True}) for loss in ("categorical", "bce_with_logits")),
        *(Variant(loss, {"class_weight": True, "dataset": True}) for loss in COLUMNS if loss != "mse"),
        Variant("categorical", {"class_weight": True, "layout": "sequence"}),
        Variant("categorical", {"class_weight": True, "layout": "sequence", "dataset": True}),
        Variant("cross_entropy", IGNORED | {"sample_weight": True}),
        Variant("mse", {"sample_weight": True, "dataset": True}),
        Variant("mse", {"sample_weight": True, "reduction": "weighted_mean"}),
    ],
    "several-outputs": [
        Variant("mse", {"outputs": "list", "loss_weight": 0.25}, quick=True),
        Variant("mse", {"outputs": "named", "loss_weight": 0.0}, quick=True),
        Variant("mse", {"outputs": "dict", "loss_weight": 0.25}),
        Variant("cross_entropy", {"outputs": "list", "loss_weight": 0.25, "sample_weight": True}),
        Variant("cross_entropy", {"outputs": "dict", "loss_weight": 0.25, "validate": True}),
        Variant("mse", {"loss_weight": 0.25}),
    ],
    "loss-scaling": [
        Variant("mse", SCALED | {"spike": True}, quick=True),
        *_of_every_loss(SCALED),
        Variant("cross_entropy", SCALED | FAINT),
    ],
    "evaluate": [
        *_of_every_loss(SHORT_LAST_BATCH | {"validate": True}),
        Variant("mse", SHORT_LAST_BATCH | {"validate": True, "dataset": True}),
        Variant("mse", SHORT_LAST_BATCH | SUM | {"validate": True}),
        Variant("cross_entropy", SHORT_LAST_BATCH | IGNORED | {"validate": True}),
    ],
    "accumulation": [
        Variant("cross_entropy", MICRO_BATCHES | IGNORED, quick=True),
        *_of_every_loss(MICRO_BATCHES),
        Variant("mse", MICRO_BATCHES | {"rows": 10}),
        Variant("mse", MICRO_BATCHES | MASKED),
        Variant("cross_entropy", MICRO_BATCHES | IGNORED | SUM),
        Variant("cross_entropy", {"batch_size": 2, "accumulate": 3, "class_weight": True}, quick=True),
    ],
}
# A loop costs a second, so the ledger's other examples of loops are in the full profile.
QUICK_EXAMPLES = (
    "example-replica-gradients-are-summed",
    "example-overflow-on-another-replica-is-missed",
    "example-mask-multiplies-the-loss",
    "example-ragged-batches-raise",
)


def specs(loss: str, full: bool) -> Iterator[Spec]:
    for family, variants in LOOPS.items():
        for variant in variants:
            if variant.loss == loss and (full or variant.quick):
                yield Spec(loss, family, variant.options, "float32")


def build(spec: Spec, seed: int) -> Case:
    loop, columns = Loop.of(spec.options), COLUMNS[spec.loss]
    lead = (loop.rows, STEPS) if spec.options.layout == "sequence" else (loop.rows,)
    format = FORMATS["float16"] if loop.loss_scale else FLOAT32
    draft = Draft(f"{spec.loss}/{spec.family}", seed, CLASS_LOGITS, (1, 1), format)

    def kernel() -> Array:
        return format.round(draft.normal(FEATURES + 1, columns) / 4)

    inputs = {"prediction": format.round(draft.normal(*lead, FEATURES)), "target": _target(spec, draft, lead)}
    inputs["kernel"] = kernel()
    if loop.outputs:
        inputs |= {"second_target": _target(spec, draft, lead), "second_kernel": kernel()}
    if loop.class_weight:
        inputs["class_weight"] = format.round(0.25 + 3 * draft.uniform(max(columns, 2)))
    if loop.gaps:
        inputs["class_weight"][:2] = 0, 1
    if loop.sample_weight:
        inputs["sample_weight"] = format.round(0.25 + 3 * draft.uniform(*lead))
    if loop.spike:
        inputs["target"][loop.batches[1][-1]] = SPIKE
    case = Case(*spec, inputs, np.ones(1))
    return _padded(case, loop) if loop.mask or spec.options.ignore is not None else case


def _target(spec: Spec, draft: Draft, lead: tuple[int, ...]) -> Array:
    loss, columns = LOSSES[spec.loss], COLUMNS[spec.loss]
    if loss.target == "values":
        return draft.format.round(1 + draft.normal(*lead, columns))
    if not loss.over_classes:
        return (draft.uniform(*lead, columns) < 0.4).astype(float)
    labels = (draft.uniform(*lead) * columns).astype(np.int64)
    return labels if has_labels(spec.loss, spec.options) else np.eye(columns)[labels]


def _padded(case: Case, loop: Loop) -> Case:
    """Beside a mask, the ignored labels are those of some first steps, as of a prompt."""
    lengths = np.resize(LENGTHS, loop.rows)
    beyond = np.arange(STEPS) >= lengths[:, None]
    features, target = case.prediction.copy(), case.target.copy()
    if not loop.mask:
        target[beyond] = case.options.ignore
        return case.but(target=target)
    features[beyond] = padding = FLOAT32.round(PADDINGS[loop.padding])
    target[beyond] = 0 if case.labelled else padding
    if case.options.ignore is not None:
        target[lengths > 2, 0] = case.options.ignore
    return case._replace(inputs={**case.inputs, "prediction": features, "target": target, "lengths": lengths})
