"""For each loss that can be translated, its code in a target's words. A stock function is used where one fits."""

from collections.abc import Callable

from ...adapters.base import written
from . import entropies
from .ctc import ctc
from .writer import KERAS_EPSILON, Writer, those_set


def _squared(code: Writer, x: str, y: str) -> str:
    if code.to == "torch":
        return code.torch_loss("mse_loss", x, y)
    if code.to == "keras":
        return code.keras_loss("mean_squared_error", y, x)
    return code.reduced(f"optax.squared_error({x}, {y})")


def mse(code: Writer) -> str:
    loss = _squared(code, code.x, code.y)
    return f"({loss}) / 2" if code.meaning.name == "optax.l2_loss" else loss


def msle(code: Writer) -> str:
    x, y = (code.ops.call("log1p", code.ops.at_least(each, KERAS_EPSILON)) for each in (code.x, code.y))
    return _squared(code, code.let("log_prediction", x), code.let("log_target", y))


def _absolute_error(code: Writer) -> str:
    """`jnp.abs` has a slope of 1 at 0, where the others have 0."""
    error = code.let("error", f"{code.x} - {code.y}")
    return f"jnp.sign({error}) * {error}" if code.to == "optax" else code.ops.call("abs", error)


def l1(code: Writer) -> str:
    if code.to == "torch":
        return code.torch_loss("l1_loss", code.x, code.y)
    if code.to == "keras":
        return code.keras_loss("mean_absolute_error", code.y, code.x)
    return code.reduced(_absolute_error(code))


def mape(code: Writer) -> str:
    size = code.ops.at_least(code.ops.call("abs", code.y), KERAS_EPSILON)
    return code.reduced(f"100 * ({_absolute_error(code)} / {size})")


def huber(code: Writer) -> str:
    """torch's smooth L1 is Huber's loss over its threshold."""
    is_smooth_l1 = "smooth" in code.meaning.name.lower()
    option = "beta" if code.meaning.loss == "smooth_l1" else "constant"
    if is_smooth_l1 and code.meaning.values.get(option) == 0:
        return l1(code)
    delta = code.option(option, 1)
    if code.to == "torch":
        loss = code.torch_loss("huber_loss", code.x, code.y, delta=delta)
    elif code.to == "keras":
        loss = code.keras_loss("huber", code.y, code.x, delta=delta)
    else:
        loss = code.reduced(written("optax.huber_loss", (code.x, code.y), those_set(delta=delta)))
    if is_smooth_l1 and option in code.meaning.symbols:
        return f"({loss}) / {delta} if {delta} else ({l1(code)})"
    return f"({loss}) / {delta}" if is_smooth_l1 and delta else loss


def log_cosh(code: Writer) -> str:
    if code.to == "keras":
        return code.keras_loss("log_cosh", code.y, code.x)
    if code.to == "optax":
        return code.reduced(f"optax.log_cosh({code.x}, {code.y})")
    error = code.let("error", f"{code.x} - {code.y}")
    return code.reduced(f"torch.logaddexp({error}, -{error}) - math.log(2)")


def poisson(code: Writer) -> str:
    meaning, ops, x, y = code.meaning, code.ops, code.x, code.y
    has_rates, is_full = meaning.options.form == "rates", meaning.values.get("full")
    eps = KERAS_EPSILON if code.from_keras else meaning.code("eps")
    if code.to == "torch":
        return code.torch_loss("poisson_nll_loss", x, y, log_input=has_rates and "False", full=is_full, eps=eps)
    terms = f"{x} - {y} * {ops.call('log', f'{x} + {eps}')}" if has_rates else f"{ops.call('exp', x)} - {y} * {x}"
    if is_full:
        n = code.let("count", ops.at_least(y, 1.0))
        stirling = f"{n} * {ops.call('log', n)} - {n} + {ops.call('log', f'2 * math.pi * {n}')} / 2"
        terms += " + " + ops.call("where", f"{y} > 1", code.let("stirling", stirling), 0.0)
    return code.reduced(terms)


def hinge(code: Writer) -> str:
    if code.to == "keras":
        return code.keras_loss("hinge", code.y, code.x)
    signs = code.let("signs", code.ops.call("where", f"{code.y} == 0", -1.0, code.y)) if code.from_keras else code.y
    terms = f"optax.losses.hinge_loss({code.x}, {signs})" if code.to == "optax" else f"F.relu(1 - {signs} * {code.x})"
    return code.reduced(f"{terms} ** 2" if code.meaning.loss == "squared_hinge" else terms)


def categorical_hinge(code: Writer) -> str:
    """Keras takes one-hot targets, and its best other score is at least 0. optax takes labels, with no floor."""
    ops, x = code.ops, code.x
    y = code.y if code.from_keras else code.let("one_hot", ops.one_hot(code.y, f"{x}.shape[-1]"))
    right = code.let("right", ops.reduce("sum", f"{y} * {x}", -1))
    if code.from_keras:
        return code.reduced(ops.relu(f"{ops.reduce('amax', f'(1 - {y}) * {x}', -1)} - {right} + 1"))
    return code.reduced(f"{ops.reduce('amax', f'{x} + (1 - {y})', -1)} - {right}")


def cosine(code: Writer) -> str:
    """Each framework has a floor for a row's length. optax's is one for its square, and Keras's is fixed."""
    meaning, ops, x, y, axis = code.meaning, code.ops, code.x, code.y, code.meaning.axis
    floor = KERAS_EPSILON if code.from_keras else meaning.code("eps")
    length, square = (f"{floor} ** 0.5", floor) if meaning.framework == "optax" else (floor, f"{floor} ** 2")
    along = those_set(axis=axis != -1 and str(axis))
    if code.to == "torch":
        similarity = f"F.cosine_similarity({x}, {y}, dim={axis}, eps={length if floor != '0.0' else floor})"
    elif code.to == "optax":
        similarity = written("optax.cosine_similarity", (x, y), {"epsilon": square} | along)
    elif meaning.options.get("eps") is None:
        similarity = "-" + written("keras.losses.cosine_similarity", (y, x), along)
    else:
        squares = (ops.at_least(ops.reduce("sum", f"{each} * {each}", axis), square) for each in (x, y))
        lengths = code.let("lengths", " * ".join(ops.call("sqrt", each) for each in squares))
        similarity = f"{ops.reduce('sum', f'{x} * {y}', axis)} / {lengths}"
    if meaning.loss == "cosine_distance":
        return code.reduced(f"1 + {similarity[1:]}" if similarity.startswith("-") else f"1 - {similarity}")
    return code.reduced(f"-{similarity}" if code.from_keras else similarity)


def triplet(code: Writer) -> str:
    """torch adds `eps` to each difference, and optax to the sum under the root."""
    meaning, ops = code.meaning, code.ops
    anchor, positive, negative, margin, p, eps = map(
        meaning.code, ("anchor", "positive", "negative", "margin", "p", "eps")
    )

    def distance(name: str, first: str, second: str) -> str:
        if meaning.framework == "torch":
            powers = f"{ops.call('abs', f'{first} - {second} + {eps}')} ** {p}"
            return code.let(name, f"{ops.reduce('sum', powers, -1)} ** (1 / {p})")
        total = ops.reduce("sum", f"({first} - {second}) ** {p}", meaning.axis)
        return code.let(name, f"({total} + {eps}) ** (1 / {p})")

    near, far = distance("near", anchor, positive), distance("far", anchor, negative)
    if meaning.values.get("swap"):
        far = ops.call("minimum", far, distance("swapped", positive, negative))
    return code.reduced(ops.relu(f"{near} - {far} + {margin}"))


def overlap(code: Writer) -> str:
    """Dice's and Tversky's losses. optax takes logits, pools each sample, and counts `smooth` as hits."""
    meaning, ops, x, y, axis = code.meaning, code.ops, code.x, code.y, code.meaning.axis
    if not code.from_keras:
        x = code.let("probs", ops.sigmoid(x)) if meaning.options.form == "logits" else x
        axis = code.let("axes", f"tuple(range(1, len({x}.shape)))")
    hits = code.let("hits", ops.reduce("sum", f"{x} * {y}", axis))
    if meaning.loss == "tversky":
        false = code.let("false_positives", ops.reduce("sum", f"{x} * (1 - {y})", axis))
        missed = code.let("false_negatives", ops.reduce("sum", f"(1 - {x}) * {y}", axis))
        errors = f"{meaning.code('alpha')} * {false} + {meaning.code('beta')} * {missed}"
        return code.reduced(f"1 - {hits} / ({hits} + {errors} + {KERAS_EPSILON})")
    total = code.let("total", ops.reduce("sum", f"{x} + {y}", axis))
    if code.from_keras:
        return code.reduced(f"1 - 2 * {hits} / ({total} + {KERAS_EPSILON})")
    return code.reduced(f"1 - ({hits} + {meaning.code('smooth')}) / ({total} / 2 + {meaning.code('smooth')})")


FORMULAS: dict[str, Callable[[Writer], str]] = {
    **dict.fromkeys(("cross_entropy", "sparse_categorical", "categorical", "nll"), entropies.over_classes),
    "bce": entropies.binary_of_probabilities,
    "bce_with_logits": entropies.binary_of_logits,
    "multilabel_soft_margin": entropies.binary_of_logits,
    "binary_focal": entropies.binary_focal,
    "kl_divergence": entropies.kl_divergence,
    "mse": mse,
    "msle": msle,
    "l1": l1,
    "mape": mape,
    "huber": huber,
    "smooth_l1": huber,
    "log_cosh": log_cosh,
    "poisson": poisson,
    "hinge": hinge,
    "squared_hinge": hinge,
    "categorical_hinge": categorical_hinge,
    "cosine_similarity": cosine,
    "cosine_distance": cosine,
    "triplet_margin": triplet,
    "dice": overlap,
    "tversky": overlap,
    "ctc": ctc,
}
