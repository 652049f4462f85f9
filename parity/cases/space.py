"""The options that each loss takes, and which of them go together."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from ..losses import LOSSES
from ..losses.loss import Per
from ..model.case import DEFAULTS, MASK, SHARED, Options, has_labels, other_inputs
from ..worker import storage
from ..worker.outputs import FURTHER, OTHER_INPUTS
from .shapes import axes

HALF = ("float16", "bfloat16")
PRECISION_DTYPES = {"plain": ("float32", "float64", *HALF), "mixed": (*HALF, "float64"), "x64": ("float64",)}


TYPES = ("int", "float", "float32", "float64", "tensor")


def own_options(loss: str) -> list[str]:
    return [name for name in LOSSES[loss].options if name not in SHARED]


def factors(loss: str) -> dict[str, tuple[Any, ...]]:
    """The options that are crossed with each other."""
    stated = LOSSES[loss]
    shared: dict[str, tuple[Any, ...]] = {
        "form": tuple(stated.forms),
        "entry": ("function", "class", "config", "variant"),
        "reduction": ("none", "sum", "mean", "count_mean", "weighted_mean"),
        "layout": ("matrix", "square", "sequence", "single", "singles", "vector"),
        "column": (False, True),
        "weights": ("none", "class", "row", "column", "scalar"),
        "precision": tuple(PRECISION_DTYPES),
    }
    if stated.over_classes:
        shared["layout"] = ("matrix", "sequence", "channels", "cube", "image", "vector")
    elif stated.by_row:
        shared["layout"], shared["column"] = ("matrix", "sequence", "vector"), (False,)
        shared["weights"] = ("none", "row", "column", "scalar")
    if stated.axes:
        shared["layout"], shared["column"] = ("matrix",), (False,)
    return shared | dict(stated.options)


def edges(loss: str) -> dict[str, tuple[Any, ...]]:
    """Further values, which are tried one at a time: those that are false, whole or at a limit."""
    stated, shared = LOSSES[loss], {"ignore": (0, -1, 255), "smoothing": (0.125, 1.0)}
    arrays = ("", *(f":{name}" for name in (*stated.inputs, *stated.optional, "weight", "upstream")))
    return {
        **{name: values for name, values in shared.items() if name in factors(loss)},
        **stated.edges,
        "layout": ("grid",),
        "weights": ("element",) if stated.per is Per.ELEMENT else (),
        "derivative": FURTHER,
        "typed": (*TYPES, MASK),
        "wide": ("weights", "targets"),
        "storage": tuple(layout + array for layout in storage.LAYOUTS for array in arrays),
    }


def values(loss: str, name: str) -> tuple[Any, ...]:
    """All that an option can be."""
    return *factors(loss).get(name, (DEFAULTS.get(name),)), *edges(loss).get(name, ())


def offers(loss: str, options: Options) -> bool:
    """Whether the loss has each of these values."""
    return all(value in values(loss, name) for name, value in options.items())


def edge_rows(loss: str, base: Options) -> Iterator[Options]:
    """Each option at its edge values, then each number and weight in each type."""
    taken, own = factors(loss), LOSSES[loss].edges
    for name in ("ignore", "smoothing", *own, "weights"):
        yield from (base.but(**{name: value}) for value in edges(loss).get(name, ()))
    exact = {"ignore": 1, "smoothing": 0.125} | {name: value for name in own for value in own[name] if value % 1}
    whole = {"ignore": 1, "smoothing": 1.0} | {name: value for name in own for value in own[name] if not value % 1}
    for typed in TYPES:
        settings: list[tuple[str, Any]] = [*(whole if typed == "int" else exact).items(), ("pos_weight", True)]
        settings += [("weights", "row"), ("weights", "scalar")]
        yield from (base.but(typed=typed, **{name: value}) for name, value in settings if name in taken)


def storage_rows(loss: str, base: Options) -> Iterator[Options]:
    """Each array in each layout that it can have, and then all of them at once."""
    rank = axes(base.layout)
    stated = LOSSES[loss]
    weights = 1 if stated.over_classes and base.weights == "class" else rank
    ranks = {
        **dict.fromkeys(("", *stated.inputs), rank),
        **{name: rank if base.get(name) else 0 for name in stated.optional},
        "target": rank - (has_labels(loss, base) or stated.has_row_sides),
        **{name: len(each) if name in stated.inputs or base.get(name) else 0 for name, each in stated.axes.items()},
        "weight": weights if base.weights != "none" else int(base.pos_weight),
        "upstream": rank - stated.by_row if base.reduction == "none" and base.pool == "row" else 0,
    }
    for name in edges(loss)["storage"]:
        layout, _, array = name.partition(":")
        if ranks[array] >= storage.LAYOUTS[layout]:
            yield base.but(storage=name)


def plainest(loss: str) -> Options:
    return Options().but(**{name: values[0] for name, values in factors(loss).items()})


def _can_pool(options: Options) -> bool:
    """Whether the layout has such pools, and the weights give one number to each."""
    by_row = options.weights in ("row", "column")
    if options.pool == "batch":
        return options.axis == -1 and not by_row
    return options.axis == -1 and axes(options.layout) > 1 and not (by_row and axes(options.layout) > 2)


def _takes_further(loss: str, options: Options) -> bool:
    """Whether the reference gives further derivatives for such a call."""
    by_class = ("class",) if LOSSES[loss].over_classes else ()
    varied = ("form", "entry", "reduction", "target", "weights", "pos_weight", "ignore", "smoothing", "own", "pool")
    return (
        options == Options(derivative=options.derivative, **{name: getattr(options, name) for name in varied})
        and options.weights in ("none", "row", *by_class, *edges(loss)["weights"])
        and (options.derivative != OTHER_INPUTS or (options.pool == "row" and bool(other_inputs(loss, options))))
    )


@cache
def _has_class_weights(loss: str) -> bool:
    return "class" in factors(loss)["weights"]


def coherent(loss: str, options: Options) -> bool:
    """Whether the options mean anything together."""
    labelled, vector = has_labels(loss, options), options.layout == "vector"
    single = options.layout in ("single", "singles")
    # The reference takes one upstream gradient a row through a softmax.
    mixes_elements = options.activation == "softmax" and not LOSSES[loss].over_classes
    weighted = options.weights != "none" or options.pos_weight
    numbers = options.smoothing or any(name in LOSSES[loss].edges for name, _ in options.own)
    # What a type changes: numbers are usually Python's, and weights are usually tensors.
    retyped = {"int": numbers or weighted, "float": weighted, "tensor": numbers}
    retyped[MASK] = options.weights == "row" and options.reduction in ("none", "sum", "weighted_mean")
    return not (
        (options.typed != "usual" and not retyped.get(options.typed, numbers or weighted or options.ignore is not None))
        or (options.is_further and not _takes_further(loss, options))
        or (options.wide == "weights" and not weighted)
        or (options.layout != "matrix" and LOSSES[loss].axes)
        or (LOSSES[loss].per is Per.BATCH and (options.reduction != "none" or weighted))
        or (options.wide == "targets" and "target" in LOSSES[loss].forms[options.form].integers)
        or (options.pool != "row" and not _can_pool(options))
        or (options.weights == "class" and not _has_class_weights(loss))
        or (options.wide == "targets" and "target" not in LOSSES[loss].inputs)
        or (options.wide == "targets" and (labelled or options.target_dtype != "natural"))
        or (options.wide == "targets" and LOSSES[loss].has_label_sets)
        or (options.wide == "targets" and LOSSES[loss].has_clusters)
        or (storage.layout_of(options.storage, "target") == "expanded" and LOSSES[loss].has_clusters)  # one cluster
        or (options.constant == 0 and options.entry != "variant")  # smooth L1 alone is defined there
        or (options.ignore is not None and not labelled)
        or (options.column and not (labelled or single))
        or (options.target_dtype != "natural" and options.target == "soft")
        or (options.target == "log" and options.form != "log_probs")
        or (options.target_dtype == "float" and not labelled)
        or ((vector or (options.column and options.layout == "singles")) and options.weights in ("row", "column"))
        or (options.activation != "none" and options.precision == "mixed")
        or (mixes_elements and (single or options.reduction == "none" or options.weights == "class"))
    )


def dtypes(options: Options) -> tuple[str, ...]:
    if options.is_further:
        return ("float32",)
    # In half precision the rounding of an activation's output swamps the loss.
    usable = PRECISION_DTYPES[options.precision] if options.wide == "none" else HALF
    return usable if options.activation == "none" else tuple(name for name in usable if name not in HALF)
