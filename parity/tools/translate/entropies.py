"""The cross-entropies and KL divergence, in each target's words."""

from ...adapters.base import written
from .writer import KERAS_EPSILON, Writer, those_set


def over_classes(code: Writer) -> str:
    """torch has its classes on axis 1, and the others last."""
    meaning, ops, scores = code.meaning, code.ops, code.x
    normalises = meaning.options.form == "logits"
    if meaning.options.form == "probs":  # as Keras guards them
        normalises = meaning.labelled and meaning.adapter.backend == "tensorflow"
        if not normalises:
            scores = code.let("normalised", f"{scores} / {ops.reduce('sum', scores, meaning.axis, keepdims=True)}")
        scores = code.let("log_probs", ops.call("log", _clipped(code, scores)))
    if "safe_" in meaning.name:  # a logit of -inf costs nothing where its target is 0
        logarithms = f"{ops.activations}.log_softmax({scores}, -1)"
        scores, normalises = code.let("log_probs", ops.call("where", f"{code.y} == 0", 0.0, logarithms)), False
    axis = 1 if code.to == "torch" and (normalises or meaning.labelled) else -1
    scores = ops.moved(scores, meaning.axis, axis)
    if not meaning.labelled:
        return _of_distributions(code, scores, ops.moved(code.y, meaning.axis, axis), normalises)
    return (_labels_in_torch if code.to == "torch" else _labels_elsewhere)(code, scores, normalises)


def _clipped(code: Writer, probabilities: str) -> str:
    return code.clipped(probabilities, f"1 - {KERAS_EPSILON}")


def _of_distributions(code: Writer, scores: str, target: str, normalises: bool) -> str:
    smoothing = code.option("smoothing", 0)
    if normalises and code.to == "torch":
        return code.torch_loss("cross_entropy", scores, target, label_smoothing=smoothing)
    by_class = code.meaning.options.weights == "class"
    if normalises and code.to == "keras" and not by_class:
        return code.keras_loss("categorical_crossentropy", target, scores, from_logits=True, label_smoothing=smoothing)
    return code.reduced(_dense_terms(code, scores, target, normalises), by_row="" if by_class else None)


def _dense_terms(code: Writer, scores: str, target: str, normalises: bool) -> str:
    """With any class weights. TensorFlow's own gradient is wrong for targets that do not sum to 1, as weighted ones."""
    if smoothing := code.option("smoothing", 0):
        classes = f"{code.x}.shape[{code.meaning.axis}]"
        plain = f"{target} * (1 - {smoothing}) + {smoothing} / {classes}"
        target = code.let("smoothed", f"optax.smooth_labels({target}, {smoothing})" if code.to == "optax" else plain)
    if code.meaning.options.weights == "class":
        target = f"{target} * {code.weight}"
    if normalises and code.to == "optax":
        return f"optax.softmax_cross_entropy({scores}, {target})"
    logarithms = f"ops.log_softmax({scores})" if normalises else scores
    return "-" + code.ops.reduce("sum", f"{target} * {logarithms}", -1)


def _kept(code: Writer) -> str:
    return (ignore := code.option("ignore")) and code.let("kept", f"{code.y} != {ignore}")


def _labels_in_torch(code: Writer, scores: str, normalises: bool) -> str:
    smoothing, ignore = code.option("smoothing", 0), code.option("ignore")
    function = "cross_entropy" if normalises else "nll_loss"
    keywords = {"ignore_index": ignore != "-100" and ignore, "label_smoothing": normalises and smoothing}
    if smoothing and not normalises:
        scores = code.let("classes_second", scores)
        picked = code.let("picked", code.torch_terms(function, scores, code.y, **keywords))
        return code.reduced(f"(1 - {smoothing}) * {picked} - {smoothing} * {scores}.mean(1)", _kept(code))
    if ignore and (code.weight or code.reduction.endswith("mean")):
        return code.reduced(code.torch_terms(function, scores, code.y, **keywords), _kept(code))
    return code.torch_loss(function, scores, code.y, **keywords)


def _labels_elsewhere(code: Writer, scores: str, normalises: bool) -> str:
    ops, smoothing, by_class = code.ops, code.option("smoothing", 0), code.meaning.options.weights == "class"
    if code.to == "keras" and normalises and _has_keras_class(code):
        return _keras_class(code, scores)
    kept = _kept(code)
    labels = code.let("classes", ops.call("where", kept, code.y, 0)) if kept else code.y
    by_row = code.let("row_weight", ops.call("take", code.weight, labels)) if by_class else None
    if smoothing:
        one_hot = ops.one_hot(labels, f"{code.x}.shape[{code.meaning.axis}]")
        return code.reduced(_dense_terms(code, scores, one_hot, normalises), kept, by_row, is_weighted=by_class)
    if not normalises:
        terms = f"-{ops.call('take_along_axis', scores, f'{labels}[..., None]', -1)}[..., 0]"
    elif code.to == "keras":
        terms = f"keras.losses.sparse_categorical_crossentropy({labels}, {scores}, from_logits=True)"
    else:  # on its own, this loses digits to an offset that the logits share
        logarithms = code.let("log_probs", f"jax.nn.log_softmax({scores})")
        terms = f"optax.softmax_cross_entropy_with_integer_labels({logarithms}, {labels})"
    return code.reduced(terms, kept, by_row)


def _has_keras_class(code: Writer) -> bool:
    """With smoothing, torch weighs each class's term, and Keras can only weigh a whole row."""
    if code.meaning.outer and code.option("ignore"):
        return False
    if code.option("smoothing", 0):
        return not code.weight and code.versions.meet("keras>=3.16")
    return not code.weight or code.versions.meet("keras>=3.7")


def _keras_class(code: Writer, scores: str) -> str:
    reduction = "mean_with_sample_weight" if code.weight and code.reduction == "mean" else code.reduction
    settings = those_set(
        from_logits=True,
        ignore_class=code.option("ignore"),
        label_smoothing=code.option("smoothing", 0),
        reduction=reduction != "mean" and repr(reduction),
    )
    loss = code.let("loss_fn", written("keras.losses.SparseCategoricalCrossentropy", (), settings))
    ignore = code.option("ignore", 0)
    classes = code.ops.call("where", f"{code.y} == {ignore}", 0, code.y) if ignore else code.y
    by_row = code.weight and code.let("row_weight", code.ops.call("take", code.weight, classes))
    return written(loss, (code.y, scores), those_set(sample_weight=by_row))


def _binary_target(code: Writer) -> str:
    if smoothing := code.option("smoothing", 0):
        return code.let("smoothed", f"{code.y} * (1 - {smoothing}) + {smoothing} / 2")
    return code.y


def binary_of_logits(code: Writer) -> str:
    x, y, positive, ops = code.x, _binary_target(code), code.meaning.code("pos_weight"), code.ops
    if code.to == "torch":
        return code.torch_loss("binary_cross_entropy_with_logits", x, y, pos_weight=positive)
    if positive:
        return code.reduced(f"-{positive} * {y} * {ops.log_sigmoid(x)} - (1 - {y}) * {ops.log_sigmoid(f'-{x}')}")
    if code.to == "keras":
        return code.keras_loss("binary_crossentropy", y, x, from_logits=True)
    return code.reduced(f"optax.sigmoid_binary_cross_entropy({x}, {y})")


def binary_of_probabilities(code: Writer) -> str:
    x, y = code.x, _binary_target(code)
    if code.to == "keras":
        return code.keras_loss("binary_crossentropy", y, x)
    if code.to == "torch":
        return code.torch_loss("binary_cross_entropy", _clipped(code, x), y)
    if code.from_keras:
        return code.reduced(_clipped_binary_terms(code, y))
    # torch has one floor for the logarithms and another for the gradient.
    p = code.let("fixed", f"jax.lax.stop_gradient({x})")
    value = code.let("value", f"-{y} * jnp.log({p}).clip(-100) - (1 - {y}) * jnp.log1p(-{p}).clip(-100)")
    slope = code.let("slope", f"({p} - {y}) / ({p} * (1 - {p})).clip(1e-12)")
    return code.reduced(f"{value} + ({x} - {p}) * {slope}")


def _clipped_binary_terms(code: Writer, y: str) -> str:
    p = code.let("clipped", _clipped(code, code.x))
    return f"-{y} * {code.ops.call('log', p)} - (1 - {y}) * {code.ops.call('log1p', f'-{p}')}"


def binary_focal(code: Writer) -> str:
    meaning, ops, x, y = code.meaning, code.ops, code.x, _binary_target(code)
    gamma = meaning.code("gamma")
    alpha = meaning.code("alpha") if meaning.values.get("balanced", True) else ""
    if code.to == "keras":
        keywords = {"apply_class_balancing": bool(alpha), "alpha": alpha, "gamma": gamma, "from_logits": True}
        return code.keras_loss("binary_focal_crossentropy", y, x, **keywords)
    if meaning.options.form == "probs":
        entropy, missed = _clipped_binary_terms(code, y), f"{y} * (1 - {x}) + (1 - {y}) * {x}"
    elif code.to == "optax":
        return code.reduced(written("optax.sigmoid_focal_loss", (x, y), those_set(alpha=alpha, gamma=gamma)))
    else:
        entropy = code.torch_terms("binary_cross_entropy_with_logits", x, y)
        missed = f"{y} * {ops.sigmoid(f'-{x}')} + (1 - {y}) * {ops.sigmoid(x)}"
    terms = f"{code.let('missed', missed)} ** {gamma} * {code.let('entropy', entropy)}"
    return code.reduced(f"({alpha} * {y} + (1 - {alpha}) * (1 - {y})) * {terms}" if alpha else terms)


def kl_divergence(code: Writer) -> str:
    meaning, ops, x, y = code.meaning, code.ops, code.x, code.y
    has_logarithms = meaning.options.target == "log"
    if code.from_keras:  # which takes probabilities, and clips both sides
        x = code.let("log_probs", ops.call("log", code.clipped(x, "1")))
        y = code.let("clipped", ops.call("clip", y, KERAS_EPSILON, 1))
    by_element = meaning.framework == "torch"
    if code.to == "optax":
        if by_element and code.reduction in ("none", "mean"):
            x, y = f"{x}[..., None]", f"{y}[..., None]"
        return code.reduced(f"optax.losses.kl_divergence{'_with_log_targets' * has_logarithms}({x}, {y})")
    if code.to == "torch":
        terms = code.torch_terms("kl_div", x, y, log_target=has_logarithms)
    elif has_logarithms:
        terms = f"ops.exp({y}) * ({y} - {x})"
    else:  # Keras's own loss would clip
        terms = f"{y} * (ops.log(ops.where({y} == 0, 1.0, {y})) - {x})"
    return code.reduced(terms if by_element else ops.reduce("sum", terms, meaning.axis))
