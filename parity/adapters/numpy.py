"""Each loss's own formula, run in the dtype under test (worker/textbook.py)."""

from ..losses import LOSSES
from ..losses.loss import Per
from ..model.case import Options, Spec
from ..model.versions import Versions
from .base import Adapter, Call, Lacks, given
from .table import Row, Table, taking

TABLE: Table = {
    name: Row("loss", forms=taking(*loss.forms), keywords={option: option for option in loss.options})
    for name, loss in LOSSES.items()
}


class NumPy(Adapter):
    name = backend = "numpy"
    modules = {"textbook": ".textbook"}
    modes = ("eager",)
    table = TABLE
    devices = ("cpu",)
    cost = 0.3

    def lacks(self, spec: Spec, versions: Versions) -> Lacks:
        options = spec.options
        yield spec.dtype == "bfloat16", "bfloat16"
        yield options.reduction not in ("none", "sum", "mean"), "such a reduction"
        reduces = options.reduction != "none" or options.weights != "none"
        yield LOSSES[spec.loss].per is Per.BATCH and reduces, "reductions and weights for this loss"
        yield options.column or options.weights == "column", "a way to reconcile (N,) and (N,1)"
        yield LOSSES[spec.loss].summed and options.weights == "class", "class weights for this loss"
        yield options.typed != "usual" or options.wide != "none", "a rule for mixing types"
        yield options.target == "log", "logarithms as targets"
        yield options.is_further, "further derivatives"
        yield options.precision != "plain", "mixed precision"

    def native(self, loss: str, options: Options) -> bool:
        return False

    def call(self, spec: Spec) -> Call:
        options = spec.options
        keywords = given(
            activation=options.activation != "none" and repr(options.activation),
            axis=options.axis != -1 and options.axis,
            pool=options.pool != "row" and repr(options.pool),
            variances=options.variances == "row" and repr(options.variances),
            class_weight=options.weights in ("class", "element") and "weight",
            row_weight=options.weights in ("row", "scalar") and "weight",
            pos_weight=options.pos_weight and "pos_weight",
            ignore=options.ignore,
            smoothing=self.number(options.smoothing or None, spec),
            reduction=options.reduction != "none" and repr(options.reduction),
        )
        arguments = (repr(spec.loss), repr(options.form), *LOSSES[spec.loss].inputs)
        return Call("textbook.loss", arguments, keywords | self.own_keywords(spec))


ADAPTERS = (NumPy(),)
