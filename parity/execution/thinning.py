"""Thins a loss's quick cases to a few, so that the default run stays short as losses are added."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from ..adapters import ADAPTERS
from ..adapters.base import Adapter
from ..cases import space
from ..cases.build import FAMILIES
from ..ledger import EXAMPLES
from ..losses import LOSSES
from ..model.case import Spec
from ..model.versions import NEWEST
from .lots import by_lot, meeting_each, option_values

# The losses whose quick cases are not thinned.
THOROUGH = frozenset(
    [
        "bce",
        "bce_with_logits",
        "categorical",
        "cross_entropy",
        "huber",
        "kl_divergence",
        "l1",
        "mse",
        "nll",
        "sparse_categorical",
    ]
)
MOST_ELEMENTS = 10_000  # of a family that brings its own shape


def thinned(specs: Iterable[Spec]) -> Iterator[Spec]:
    """Each family is thinned by itself, so a new one moves no other's cases."""
    for name, group in groupby(sorted(specs, key=lambda spec: spec.family), lambda spec: spec.family):
        if name not in FAMILIES:  # an invalid input, a pipeline or an example of the ledger
            yield from group
        elif FAMILIES[name].group == "crossed":
            yield from _of_values(list(group))
        else:
            yield from _of_shape(list(group))


def is_for_jax(spec: Spec) -> bool:
    """JAX compiles each shape anew, so it gets the usual matrix, one batch, and one shape for another axis."""
    if spec.family not in FAMILIES:
        return spec.family in EXAMPLES
    if FAMILIES[spec.family].group == "crossed":
        has_other_axis = (spec.family, spec.dtype, spec.options.layout) == ("ordinary", "float32", "channels")
        return spec.options.layout == "matrix" or has_other_axis
    return (spec.family, spec.dtype) == ("batch", "float32")


def is_always_eager(spec: Spec) -> bool:
    """JAX and TensorFlow trace a loop over frames anew in each eager call. Their compiled call takes most families."""
    if spec.family not in FAMILIES or FAMILIES[spec.family].group != "crossed" or not LOSSES[spec.loss].has_frames:
        return True
    is_other_call = bool(spec.options.own) or spec.options.entry == "variant"
    return spec.family == "ordinary" and (is_other_call or (spec.dtype == "float32" and _is_plain(spec)))


def is_compiled(spec: Spec) -> bool:
    """One call is compiled, and then takes every family of values."""
    return spec.family not in FAMILIES or spec.options == space.plainest(spec.loss)


def _is_plain(spec: Spec) -> bool:
    """An unreduced function or a class that takes the mean, with no option that changes the numbers."""
    options, plainest = spec.options, space.plainest(spec.loss)
    function = plainest.but(form=options.form)
    mean = function.but(entry="class", reduction="mean")
    return options in (function, mean, mean.but(precision="mixed"))


def _of_values(specs: Sequence[Spec]) -> list[Spec]:
    """The plain calls, and then, for each implementation, cases by lot until it has met all that it can."""
    ordinary = specs[0].family == "ordinary"
    plain = list(filter(_is_plain, specs))
    taken = [spec for spec in plain if ordinary or (spec.options.entry, spec.dtype) == ("function", "float32")]
    taken += [spec for spec in by_lot(plain) if spec not in taken][:1]
    for adapter in ADAPTERS.values():
        possible = [spec for spec in specs if _runs(adapter, spec)]
        known = [spec for spec in taken if _runs(adapter, spec)]
        chosen = meeting_each(_ordinary_values if ordinary else _own_values, possible, known)
        taken += [spec for spec in chosen if spec not in taken]
    for adapter in ADAPTERS.values():  # half precision hides a small fault, and a user may select float32 alone
        possible, known = ([each for each in some if _runs_in_float32(adapter, each)] for some in (specs, taken))
        chosen = meeting_each(_keyword_values if ordinary else _form, possible, known)
        taken += [spec for spec in chosen if spec not in taken]
    return taken


def _of_shape(specs: Sequence[Spec]) -> list[Spec]:
    """If the shape is small, one plain call for each entry point, in the family's first dtype."""
    family = FAMILIES[specs[0].family]
    rows, columns = family.shape or (1, 1)
    if rows * columns > MOST_ELEMENTS and not family.features:  # those are for one loss alone
        return []
    plain = [spec for spec in specs if _is_plain(spec) and spec.dtype in family.quick[:1]]
    return list(meeting_each(lambda spec: {spec.options.form, spec.options.entry}, plain, []))


def _runs(adapter: Adapter, spec: Spec) -> bool:
    return (is_for_jax(spec) or not adapter.compiles_each_shape) and not adapter.unsupported(spec, NEWEST)


def _runs_in_float32(adapter: Adapter, spec: Spec) -> bool:
    return spec.dtype == "float32" and _runs(adapter, spec)


def _form(spec: Spec) -> set[str]:
    return {spec.options.form}


def _keyword_values(spec: Spec) -> set[str]:
    """Those of the loss's own options at each entry point, and the other options that change the numbers."""
    options = spec.options
    shared = {f"{name}={getattr(options, name)}" for name in ("entry", "axis", "ignore", "smoothing")}
    return shared | {f"{options.entry},{name}={value}" for name, value in options.own}


def _ordinary_values(spec: Spec) -> set[str]:
    """Those of each option. A class has its own keywords, so each entry point meets each keyword."""
    options = spec.options
    shared = {"reduction": options.reduction != "mean", "weights": options.weights != "none"}
    keywords = [*dict(options.own), *(name for name, is_said in shared.items() if is_said)]
    # The class that is told no dtype, which is the only one that Keras 2 has, meets each dtype.
    is_untold = (options.entry, options.precision) == ("class", "mixed") and options.reduction in (
        "none",
        "sum",
        "mean",
    )
    keywords += [spec.dtype] * is_untold
    return option_values(spec) | {f"{options.entry},{keyword}" for keyword in keywords}


def _own_values(spec: Spec) -> set[str]:
    """The form, alone and with each of the loss's own options."""
    form = spec.options.form
    return {form, *(f"{form},{name}={value}" for name, value in spec.options.own)}
