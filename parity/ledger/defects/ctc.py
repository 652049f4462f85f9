"""Defects of CTC."""

import autograd.numpy as np

from ...losses.ctc import arrivals, ends, log_sum
from ...losses.steps import log_softmax
from ...model.case import Case
from ...model.formats import FLOAT32, Array
from ...oracles.effect import Effect, Raises, ruling
from ...oracles.estimate import MULTIPLIER, Estimate, Rules, Terms
from ...oracles.paths import counted, summed_over_paths
from ...worker.storage import layout_of
from ..cause import K_JAX, K_TF, KERAS, OPTAX, TF_NN, TORCH, UNREDUCED, Quotation, Remedy, defect, example
from ..conventions.batches import in_float32
from ..conventions.ctc import is_ctc, spelling
from .symptoms import buffer_of_sliced

WRONG_END = np.log(1e-307)  # what TensorFlow charges a path that does not spell the target
RARE = 600  # below this loss, the share of such paths underflows in float32


def _plus_probabilities(case: Case, rules: Rules, terms: Terms) -> Terms:
    """In each frame that has a gradient at all."""
    added = np.where(terms.gradient.exact.any(-1, keepdims=True), np.exp(case.prediction), 0)
    return terms.but(gradient=terms.gradient.plus(Estimate(added, rules.u * added)))


def _from_unstrided_starts(case: Case) -> Case:
    labels, lengths = case.target[case.labels_counted], case.inputs["target_lengths"]
    stored = buffer_of_sliced(labels)
    places = (np.cumsum(lengths) - lengths)[:, None] + 2 * np.arange(case.lengths["labels"])
    return case.but(target=np.where(case.labels_counted, stored.take(places, mode="clip"), case.target))


def _is_strided_vector(case: Case) -> bool:
    is_vector = is_ctc(case) and case.options.entry == "variant" and bool(case.labels_counted.any())
    return is_vector and layout_of(case.memory, "target") == "sliced"


def _ending_anywhere(
    prediction: Array, target: Array, input_lengths: Array, target_lengths: Array, blank: int = 0, **_: object
) -> Array:
    arrived = arrivals(prediction, target, input_lengths, blank, -np.inf)
    return -log_sum(arrived + np.where(ends(arrived, target_lengths), 0, WRONG_END))


def _with_wrong_paths(case: Case, rules: Rules, terms: Terms) -> Terms:
    """The value is predicted. The gradient is each probability less a share, which may be anything from 0 to 1."""
    is_rare = terms.value.exact > RARE
    value = summed_over_paths(case, rules._replace(formula=_ending_anywhere)).value
    middle = np.exp(log_softmax(case.prediction)) - 1 / 2
    unit = 1 / 2 / MULTIPLIER + case.spread(value.unit)  # a share of 1 is only as accurate as the loss
    return terms.but(
        terms.value.where(is_rare, value.exact, value.unit),
        terms.gradient.where(case.spread(is_rare) & counted(case), middle, unit),
    )


def _with_padding(case: Case) -> Case:
    return case.but(target_lengths=np.full(case.lengths["rows"], case.lengths["labels"]))


def _with_blanks_as_labels(case: Case, rules: Rules, terms: Terms) -> Terms:
    """Some backends drop the shares of such labels, so all that is known of that row's gradient is its range."""
    gradient, has_blank = terms.gradient, case.spread((case.target == 0).any(-1))
    unit = 1 / MULTIPLIER + case.spread(terms.value.unit)
    return terms.but(gradient=gradient.where(has_blank, 0.0, unit, gradient.fragile))


def _clamped(case: Case, rules: Rules, terms: Terms) -> Terms:
    """Such a row's gradient lies between 0 and the right one."""
    value, gradient = terms.value, terms.gradient
    may_be_zero = case.spread(value.exact <= MULTIPLIER * value.unit)
    halved = gradient._replace(exact=gradient.exact / 2).widened(np.abs(gradient.exact) / 2)
    return terms.but(gradient=gradient.where(may_be_zero, halved.exact, halved.unit))


_IN_TORCH = Remedy(
    TORCH,
    "torch.nn.functional.ctc_loss(prediction.log_softmax(-1).transpose(0, 1), target, input_lengths, target_lengths, "
    "reduction='none')",
)

DEFECTS = (
    defect(
        "ctc-gradient-assumes-log-softmax",
        "The gradient of CTC is too large by exp(log_probs). A `log_softmax` before the loss cancels that, "
        "so it is wrong where the log-probabilities are a leaf or come from anything else.",
        (TORCH,),
        lambda case: is_ctc(case) and case.options.form == "log_probs",
        Effect(rows=_plus_probabilities),
        spelling([1], np.log([[[0.25, 0.75]]]), form="log_probs", **UNREDUCED),
        Remedy(
            TORCH,
            "torch.nn.functional.ctc_loss(prediction.log_softmax(-1), target, input_lengths, target_lengths, "
            "reduction='none') - prediction.logsumexp(-1).sum(0)",
        ),
        versions=("torch>=2.0",),
        link="https://github.com/pytorch/pytorch/issues/52241",
    ),
    defect(
        "ctc-ignores-target-stride",
        "If concatenated targets are a strided view, such as `labels[1::2]`, CTC reads every target but the first "
        "from the wrong place, and gives the loss of other labels.",
        (TORCH,),
        _is_strided_vector,
        Effect(case=_from_unstrided_starts),
        example("ctc", [[[0, 1, 2]]] * 2, [[1], [2]], input_lengths=[1, 1], target_lengths=[1, 1], **UNREDUCED).but(
            entry="variant", memory="sliced"
        ),
        Remedy(TORCH, _IN_TORCH.code.replace("target,", "target.contiguous(),")),
        versions=("torch>=2.0",),
        shown_in=("torch>=2.13",),
        shown_on=("cpu",),
    ),
    defect(
        "ctc-float64-in-float32",
        "CTC computes float64 input in float32, and the result still says float64.",
        (K_TF,),
        lambda case: is_ctc(case) and case.dtype == "float64" and case.options.precision != "mixed",
        Effect(case=in_float32, rules=ruling(format=FLOAT32).rules, dtype="float64"),
        spelling([2, 1], dtype="float64", **UNREDUCED),
        _IN_TORCH,
        versions=("keras>=3.3",),
        advice="`tf.nn.ctc_loss` does not reach float64's accuracy either.",
        quotation=Quotation("keras.losses.CTC", "dtype: The dtype of the loss's computations.", broken=True),
    ),
    defect(
        "ctc-reads-padding",
        "CTC takes the zeros that pad a target for labels, so a padded target gets another loss, or an infinite one.",
        KERAS,
        lambda case: is_ctc(case) and not case.labels_counted.all(),
        Effect(case=_with_padding, rows=_with_blanks_as_labels),
        spelling([2, 0], **UNREDUCED).but(target_lengths=np.array([1])),
        _IN_TORCH,
        versions=("keras>=3.1,<3.4",),
        link="https://github.com/keras-team/keras/pull/19633",
        quotation=Quotation("keras.losses.ctc", "`0` always represents the blank/mask index", broken=True),
    ),
    defect(
        "ctc-pads-frames-as-labels",
        "CTC raises unless the padded targets are as long as the sequences.",
        (K_JAX,),
        lambda case: is_ctc(case) and case.lengths["labels"] != case.lengths["frames"],
        Effect(raises=Raises("ValueError", "different leading axis sizes")),
        spelling([2, 1], **UNREDUCED),
        Remedy(OPTAX, "optax.ctc_loss(prediction, input_paddings, target, target_paddings)"),
        versions=("keras>=3.3,<3.4",),
    ),
    defect(
        "ctc-counts-wrong-paths",
        "CTC also counts the paths that do not spell the target, at a cost of 706.9. So a target that does not fit "
        "its frames, or a very unlikely one, gets a loss near that and the gradient of those paths.",
        (TF_NN, K_TF),
        lambda case: is_ctc(case) and (summed_over_paths(case, Rules()).value.exact > RARE).any(),
        Effect(rows=_with_wrong_paths),
        spelling([1], [[[800, 0]]], **UNREDUCED),
        _IN_TORCH,
        versions=("tensorflow>=2.15",),
        shown_in=("tensorflow>=2.22",),
        advice="In TensorFlow, leave out each sequence that has fewer frames than its labels and their repeats need,"
        " and distrust a loss above 600.",
    ),
    defect(
        "ctc-half-returned-as-float32",
        "`ctc_loss` returns float32 for half precision, though it has rounded the log-probabilities to half.",
        (OPTAX,),
        lambda case: is_ctc(case) and case.format.half,
        Effect(dtype="float32"),
        spelling([2, 1], dtype="bfloat16", **UNREDUCED),
        Remedy(
            OPTAX,
            "optax.ctc_loss(prediction.astype('float32'), input_paddings, target, target_paddings)"
            ".astype(prediction.dtype)",
        ),
        versions=("optax>=0.2.2",),
    ),
    defect(
        "ctc-clamp-drops-gradient",
        "`ctc_loss` clamps the loss at 0, so a loss that rounds to 0 loses its small gradient, or part of it.",
        (OPTAX,),
        is_ctc,
        Effect(rows=_clamped),
        spelling([1], [[[-20, 20]]], **UNREDUCED),
        Remedy(K_JAX, "keras.losses.ctc(target, prediction)"),
        versions=("optax>=0.2.9",),
        link="https://github.com/google-deepmind/optax/pull/1772",
    ),
)
