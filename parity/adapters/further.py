"""The further derivatives that torch's kernels do not offer. Asked for one, they raise."""

from ..model.case import Spec
from ..worker.outputs import FORWARD, OTHER_INPUTS, SECOND
from .base import Lacks

FIRST_ORDER_ONLY = ("ctc", "multi_margin", "multilabel_margin")
WITH_CONSTANT_WEIGHTS = ("nll_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits")


def lacks_in_torch(spec: Spec, function: str) -> Lacks:
    """`function` is the one that takes the weights, if torch takes them."""
    options = spec.options
    is_chunked = (spec.loss, options.entry) == ("linear_cross_entropy", "variant")
    is_product = options.derivative in (SECOND, FORWARD)
    yield is_product and (spec.loss in FIRST_ORDER_ONLY or is_chunked), "second and forward derivatives for this loss"
    is_weighted = options.derivative == OTHER_INPUTS and (options.weights != "none" or options.pos_weight)
    yield is_weighted and function in WITH_CONSTANT_WEIGHTS, "a gradient for the weights of this loss"
