"""PyTorch: torch.nn.functional and the torch.nn modules."""

import numpy as np

from ..losses import LOSSES
from ..losses.adaptive_softmax import CLUSTERS
from ..losses.linear_cross_entropy import CHUNK
from ..model import portable
from ..model.case import Case, Options, Spec, has_labels
from ..model.formats import FORMATS, Array
from ..model.versions import Versions
from ..worker.storage import layout_of
from .base import UNTENSORED, Adapter, Call, Inputs, Lacks, given, training
from .further import lacks_in_torch
from .label_lists import as_lists, from_lists
from .loops.torch import TorchTrainer
from .sequences import in_rows
from .table import Row, Table, taking

# torch has no loss over classes on probabilities: `supplied` gives it their logarithms.
CROSS_ENTROPY = Row("cross_entropy", "CrossEntropyLoss", taking("logits", "probs"), weights=True)
NLL = Row("nll_loss", "NLLLoss", taking("log_probs", "probs"), weights=True)
SMOOTH_L1 = Row("smooth_l1_loss", keywords={"constant": "beta"})
LINEAR = Row(
    "linear_cross_entropy",
    "LinearCrossEntropyLoss",
    taking("logits"),
    keywords={"linear_bias": "linear_bias"},
    weights=True,
    versions=("torch>=2.13",),
)
CHUNKED = LINEAR._replace(of_class="")  # the same function, with `options`
CTC = Row("ctc_loss", "CTCLoss", taking("log_probs", "logits"), {"blank": "blank", "zero_infinity": "zero_infinity"})
CONCATENATED = CTC._replace(of_class="")  # the same function, with all targets in one vector and lengths as lists
_MARGIN = {"margin": "margin"}
DISTANCES = {
    "euclidean": "lambda x, y: torch.linalg.vector_norm(x - y, dim=-1)",
    "manhattan": "lambda x, y: (x - y).abs().sum(-1)",
    "one_sided": "lambda x, y: (x - y).relu().sum(-1)",
}

TABLE: Table = {
    "cross_entropy": CROSS_ENTROPY,
    "linear_cross_entropy": LINEAR._replace(variant=CHUNKED),
    "ctc": CTC._replace(variant=CONCATENATED),
    "adaptive_softmax": Row("", "AdaptiveLogSoftmaxWithLoss", keywords={"head_bias": "head_bias"}),
    "nll": NLL,
    "sparse_categorical": lambda options: CROSS_ENTROPY if options.form == "logits" else NLL,
    "categorical": CROSS_ENTROPY,
    "bce": Row("binary_cross_entropy", "BCELoss", taking("probs"), weights=True),
    "bce_with_logits": Row("binary_cross_entropy_with_logits", "BCEWithLogitsLoss", taking("logits"), weights=True),
    "mse": Row("mse_loss", "MSELoss", weights=True),
    "l1": Row("l1_loss", "L1Loss", weights=True),
    "huber": Row("huber_loss", "HuberLoss", keywords={"constant": "delta"}, variant=SMOOTH_L1, weights=True),
    "smooth_l1": Row("smooth_l1_loss", "SmoothL1Loss", keywords={"beta": "beta"}),
    "gaussian_nll": Row("gaussian_nll_loss", "GaussianNLLLoss", keywords={"full": "full", "eps": "eps"}),
    "kl_divergence": Row("kl_div", "KLDivLoss", taking("log_probs", "probs")),
    "cosine_similarity": Row(
        "cosine_similarity", "CosineSimilarity", keywords={"axis": "dim", "eps": "eps"}, reduces=False
    ),
    "poisson": Row(
        "poisson_nll_loss",
        "PoissonNLLLoss",
        {"log_rates": {}, "rates": {"log_input": False}},
        keywords={"full": "full", "eps": "eps"},
    ),
    "triplet_margin": Row(
        "triplet_margin_loss", "TripletMarginLoss", keywords={name: name for name in ("margin", "p", "eps", "swap")}
    ),
    "triplet_distance": Row(
        "triplet_margin_with_distance_loss",
        "TripletMarginWithDistanceLoss",
        keywords=_MARGIN | {"distance": "distance_function", "swap": "swap"},
    ),
    "multilabel_margin": Row("multilabel_margin_loss", "MultiLabelMarginLoss", taking("scores")),
    "soft_margin": Row("soft_margin_loss", "SoftMarginLoss", taking("scores")),
    "margin_ranking": Row("margin_ranking_loss", "MarginRankingLoss", keywords=_MARGIN),
    "hinge_embedding": Row("hinge_embedding_loss", "HingeEmbeddingLoss", taking("scores"), _MARGIN),
    "cosine_embedding": Row("cosine_embedding_loss", "CosineEmbeddingLoss", keywords=_MARGIN),
    "multi_margin": Row("multi_margin_loss", "MultiMarginLoss", taking("scores"), _MARGIN | {"p": "p"}, weights=True),
    "multilabel_soft_margin": Row(
        "multilabel_soft_margin_loss", "MultiLabelSoftMarginLoss", taking("logits"), weights=True
    ),
}
MULTI_MARGINS = ("multi_margin", "multilabel_margin")
REDUCTIONS = {"none": "none", "sum": "sum", "mean": "mean"}
# The first release that was seen to have each of these kernels on the CPU.
HALF_ON_CPU = {
    ("cross_entropy", "float16"): "2.4",
    ("nll_loss", "float16"): "2.4",
    ("binary_cross_entropy", "float16"): "2.4",
    ("binary_cross_entropy", "bfloat16"): "2.4",
    ("mse_loss", "float16"): "2.6",
    ("mse_loss", "bfloat16"): "2.6",
    ("smooth_l1_loss", "float16"): "2.10",
}


def _reductions(spec: Spec) -> dict[str, str]:
    return REDUCTIONS | {"count_mean": "batchmean"} if spec.loss == "kl_divergence" else REDUCTIONS


def _with_own_layer(module: str, keywords: dict[str, str]) -> Call:
    """The module makes a layer of no storage, and is called with the case's weight and bias in it."""
    bias = keywords.pop("linear_bias", None)
    layer = given(in_features="hidden.shape[1]", num_classes="len(linear_weight)", bias=bool(bias), device="'meta'")
    parameters = given(**{"linear.weight": "linear_weight", "linear.bias": bias})
    return Call(module, ("hidden", "target"), {}, layer | keywords, parameters=parameters)


def _with_own_clusters(module: str, options: Options) -> Call:
    """As `_with_own_layer`. The result has a part for each of the two reductions."""
    first_middle, bias = f"len(head_weight) - {CLUSTERS}", options.get("head_bias")
    first_rare = f"{first_middle} + len(middle_weight)"
    layers = given(
        in_features="hidden.shape[1]",
        n_classes=f"{first_rare} + len(rare_weight)",
        cutoffs=f"[{first_middle}, {first_rare}]",
        head_bias=bias,
        device="'meta'",
    )
    parameters = given(**{"head.weight": "head_weight", "head.bias": bias and "head_bias"})
    for number, cluster in enumerate(("middle", "rare")):
        parameters[f"tail.{number}.0.weight"] = f"{cluster}_projection"
        parameters[f"tail.{number}.1.weight"] = f"{cluster}_weight"
    part = {"none": ".output", "mean": ".loss"}[options.reduction]
    return Call(module, ("hidden", "target"), {}, layers, parameters=parameters, part=part)


class Torch(Adapter):
    name = backend = "torch"
    modules = {"torch": "torch"}
    homes = {"torch.nn": "Loss", "torch.nn.functional": "loss|entropy|_div"}
    modes = ("eager", "compiled")
    table = TABLE
    trainer = TorchTrainer()

    def lacks(self, spec: Spec, versions: Versions) -> Lacks:
        options, loss, row = spec.options, LOSSES[spec.loss], self.row(spec)
        yield options.entry == "config" or (options.entry == "function" and not row.function), "such an entry point"
        yield loss.has_clusters and options.reduction == "sum", "such a reduction"
        on_labels = loss.over_classes and has_labels(spec.loss, options)  # which all end in nll_loss
        yield from lacks_in_torch(spec, "nll_loss" if on_labels else row.function)
        yield options.reduction not in (_reductions(spec) if row.reduces else ["none"]), "such a reduction"
        yield options.weights != "none" and not row.weights, "weights for this loss"
        yield options.column, "a way to reconcile (N,) and (N,1)"
        yield options.target_dtype != "natural", "other target dtypes than int64 labels and floats"
        yield options.weights in ("row", "column", "scalar") and loss.by_row, "sample weights for this loss"
        yield options.weights == "row", "weights that leave out the last axis"
        weighted = options.weights != "none" or options.pos_weight
        yield weighted and options.typed in UNTENSORED, "weights that are not tensors"
        yield options.smoothing and "cross_entropy" not in (row.function, loss.head), "label smoothing for this loss"
        yield options.smoothing and row is CHUNKED, "label smoothing in chunks"
        is_deep = options.layout in ("sequence", "grid")
        yield spec.loss in ("cosine_embedding", *MULTI_MARGINS) and is_deep, "more than two axes"
        yield options.variances == "scalar" and versions.meet("torch<2.6"), "a number as the variance"
        shared_by_rows = options.variances == "class" and options.layout != "vector"
        yield shared_by_rows and versions.meet("torch<2.10"), "a variance that the rows share"
        yield options.precision == "x64", "such a switch"
        on_probabilities = loss.over_classes and options.form == "probs"
        yield on_probabilities and options.activation != "none", "a cross-entropy on probabilities"
        if loss.target == "values" and options.weights != "none":
            yield options.entry == "class" or versions.meet("torch<2.6"), "weights for this loss"
        upcast = options.precision == "mixed" and options.form == "log_probs"  # autocast leaves a CPU's log_softmax
        yield loss.has_frames and FORMATS[spec.dtype].half and not upcast, "half precision for CTC"
        yield spec.dtype == "float16" and versions.meet("torch<2.3"), "most of what float16 losses need"

    def unsupported_on(self, spec: Spec, versions: Versions, mode: str, device: str) -> str:
        if spec.loss in MULTI_MARGINS and spec.family == "no-rows" and spec.options.reduction != "none":
            return "a sum or mean of no rows, for which it returns uninitialised memory"
        if spec.loss == "gaussian_nll" and spec.options.variances != "scalar" and mode == "compiled":
            return "a way to compile its test for negative variances"
        if LOSSES[spec.loss].has_clusters and mode == "compiled":
            return "a way to compile its choice of rows for each cluster"
        has_one_weight = spec.options.weights == "class" and layout_of(spec.options.storage, "weight") == "expanded"
        if spec.loss == "multi_margin" and has_one_weight and device == "cpu" and versions.meet("torch<2.1"):
            return "expanded class weights, beyond which it reads other memory"
        first = HALF_ON_CPU.get((self.row(spec).function, spec.dtype))
        missing = versions.meet(f"torch<{first}") if first else spec.loss in MULTI_MARGINS and FORMATS[spec.dtype].half
        lacking = missing and device == "cpu" and spec.options.precision != "mixed"
        return "a half-precision CPU kernel for this loss" if lacking else ""

    def native(self, loss: str, options: Options) -> bool:
        if (loss, options.entry) == ("smooth_l1", "function"):  # `check` and `expected` take it as Huber's variant
            return False
        recast = LOSSES[loss].axes and options.entry == "variant"  # a kernel has its own way to chunk or concatenate
        return super().native(loss, options) and not (recast or (options.form == "probs" and LOSSES[loss].has_classes))

    def supplied(self, case: Case) -> Case:
        """torch has no loss over classes on probabilities: it gets their logarithms."""
        if case.options.form != "probs" or not LOSSES[case.loss].has_classes or case.family == "pipeline":
            return case
        logarithms = case.format.round(portable.log(case.prediction))
        if case.labelled:
            return case.but(loss="nll", form="log_probs", prediction=logarithms)
        return case.but(form="logits" if LOSSES[case.loss].over_classes else "log_probs", prediction=logarithms)

    def inputs(self, case: Case) -> Inputs:
        inputs = super().inputs(case)
        if LOSSES[case.loss].target == "values" and case.family != "pipeline" and "weight" in inputs:  # no broadcasting
            inputs["weight"] = np.broadcast_to(inputs["weight"][0], case.prediction.shape), inputs["weight"][1]
        if case.loss in self.table and self.row(case.spec) is CONCATENATED:
            inputs |= {name: (case.inputs[name], UNTENSORED["int"]) for name in case.form.integers}
            inputs["target"] = case.target[case.labels_counted], self.label_dtype
        if LOSSES[case.loss].has_label_sets:
            inputs["target"] = as_lists(case.target), self.label_dtype
        if case.options.variances == "scalar":
            inputs["variance"] = case.inputs["variance"], UNTENSORED["float"]
        return inputs

    def received(self, loss: str, arguments: dict[str, Array]) -> dict[str, Array]:
        if LOSSES[loss].has_label_sets:
            return arguments | {"target": from_lists(arguments["target"])}
        if not LOSSES[loss].has_frames or arguments["target"].ndim != 1:
            return arguments
        return arguments | {"target": in_rows(arguments["target"], arguments["target_lengths"])}

    def call(self, spec: Spec) -> Call:
        options, row = spec.options, self.row(spec)
        if LOSSES[spec.loss].has_clusters:
            return _with_own_clusters(f"torch.nn.{row.of_class}", options)
        prediction, *others = LOSSES[spec.loss].inputs
        if options.activation != "none":
            prediction += ".sigmoid()" if options.activation == "sigmoid" else f".{options.activation}({options.axis})"
        if LOSSES[spec.loss].has_frames and options.form == "logits":  # as a model's output reaches it
            prediction += ".log_softmax(-1).transpose(0, 1)"
        if options.layout in ("sequence", "grid") and LOSSES[spec.loss].over_classes:  # torch has classes on axis 1
            prediction += ".movedim(-1, 1)"
            others = others if has_labels(spec.loss, options) else ["target.movedim(-1, 1)"]
        keywords = self.form_keywords(spec) | given(
            weight=options.weights != "none" and "weight",
            pos_weight=options.pos_weight and "pos_weight",
            ignore_index=self.number(options.ignore, spec) if options.ignore != -100 else None,
            reduction=row.reduces and options.reduction != "mean" and repr(_reductions(spec)[options.reduction]),
            log_target=options.target == "log",
            label_smoothing=self.number(options.smoothing or None, spec),
            options=row is CHUNKED and f"torch.nn.LinearCrossEntropyOptions(batch_chunk_size={CHUNK})",
        )
        keywords |= self.own_keywords(spec)
        if distance := options.get("distance"):
            keywords["distance_function"] = DISTANCES[distance]
        if "axis" in row.keywords and options.layout not in ("matrix", "square"):  # its default is 1
            keywords[row.keywords["axis"]] = str(options.axis)
        mixed = options.precision == "mixed" and spec.dtype != "float64"
        context = f"torch.autocast(device, torch.{spec.dtype})" if mixed else ""
        if options.entry == "class" and LOSSES[spec.loss].head:
            return _with_own_layer(f"torch.nn.{row.of_class}", keywords)
        if options.entry == "class":
            return Call(f"torch.nn.{row.of_class}", (prediction, *others), {}, keywords, context=context)
        return Call(f"torch.nn.functional.{row.function}", (prediction, *others), keywords, context=context)

    def pipeline(self, spec: Spec) -> str:
        activation = {"bce": "Sigmoid()", "sparse_categorical": "LogSoftmax(-1)"}.get(spec.loss, "Identity()")
        return training(f"torch.nn.{self.row(spec).of_class}()", f"torch.nn.{activation}")


ADAPTERS = (Torch(),)
