"""Which cases a profile holds, and in which modes they run.

Where a profile takes only some of the possible cases, it chooses by lot. So a new loss, family or option
adds cases of its own, and leaves the others as they were.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, combinations, product
from typing import NamedTuple, get_args

from ..adapters import ADAPTERS
from ..cases import loops, space
from ..cases.build import FAMILIES, SPOILERS, build, resolves, suits
from ..cases.covering import covering
from ..ledger import EXAMPLES
from ..losses import LOSSES
from ..model.case import Case, Options, Spec, has_labels, spell
from ..model.formats import FORMATS
from ..model.versions import NEWEST
from ..worker.wire import Mode
from . import further
from .lots import LOTS, by_lot, lot, meeting_each_value
from .thinning import THOROUGH, is_always_eager, is_compiled, is_for_jax, thinned

MODES: tuple[Mode, ...] = get_args(Mode)
EAGER, TRACED = MODES[:1], MODES[:2]
PIPELINES = {"bce": "sigmoid", "sparse_categorical": "softmax", "categorical": "softmax", "mse": "none"}
# The options that share one covering array. A change here would give every loss other rows.
CROSSED_TOGETHER = frozenset(
    [
        "form",
        "entry",
        "reduction",
        "layout",
        "column",
        "weights",
        "precision",
        "target",
        "target_dtype",
        "pos_weight",
        "ignore",
        "smoothing",
        "activation",
        "constant",
        "pool",
    ]
)


class Dialect(NamedTuple):
    """A framework's vocabulary, within which options are crossed, so that no pair is spent on what it cannot say."""

    implementation: str
    labels_last: bool = False  # on another axis two Keras backends raise, which hides the rest of the row


TF_NN = Dialect("tf.nn")
DIALECTS = (Dialect("torch"), Dialect("keras-torch"), Dialect("keras-jax", labels_last=True), TF_NN, Dialect("optax"))


class Way(NamedTuple):
    """To run a case."""

    implementation: str
    mode: Mode


class Planned(NamedTuple):
    spec: Spec
    modes: tuple[Mode, ...] = EAGER
    on_jax: bool = True  # JAX compiles each operation anew for every shape and dtype, so `quick` spares it some
    repeat: bool = False  # run twice, for determinism
    always_eager: bool = True  # or only on implementations that do not trace its loops
    only: frozenset[Way] = frozenset()  # if empty, it runs wherever it can

    @staticmethod
    def only_as(spec: Spec, ways: Iterable[Way]) -> Planned:
        only = frozenset(ways)
        return Planned(spec, tuple(mode for mode in MODES if any(way.mode == mode for way in only)), only=only)

    def may_run_on(self, implementation: str) -> bool:
        return not self.only or any(way.implementation == implementation for way in self.only)


def takes(family: str, loss: str, options: Options, dtype: str) -> bool:
    recipe = FAMILIES[family]
    in_dtype = dtype in recipe.dtypes and dtype in space.dtypes(options) and resolves(recipe, loss, dtype)
    return in_dtype and suits(recipe, loss, options)


def _families(*groups: str) -> list[str]:
    return sorted(name for name, family in FAMILIES.items() if family.group in groups)


@cache
def profile(loss: str, full: bool) -> list[Planned]:
    crossed = partial(_crossed, families=_families("crossed"))
    cases = _gathered((crossed, _in_each_dtype, _edges, _shaped, _sized_with_options, specials), loss, full)
    return (cases if full or loss in THOROUGH else _few(cases)) + _gathered([_further], loss, full)


def _few(cases: Sequence[Planned]) -> list[Planned]:
    kept = set(thinned(case.spec for case in cases))
    return [
        case._replace(
            modes=case.modes if is_compiled(case.spec) else EAGER,
            on_jax=is_for_jax(case.spec),
            always_eager=is_always_eager(case.spec),
        )
        for case in cases
        if case.spec in kept
    ]


def profile_of_family(family: str, loss: str, full: bool) -> list[Planned]:
    """A family that no profile holds, crossed with the options as the hard values are."""
    return _gathered([partial(_crossed, families=[family])], loss, full)


def _gathered(parts: Iterable[Callable[[str, bool], Iterable[Planned]]], loss: str, full: bool) -> list[Planned]:
    """Each case once, with all that any part asks for it. The full profile holds the quick one."""
    cases: dict[Spec, Planned] = {}
    for wide, part in product((False, True) if full else (False,), parts):
        for case in part(loss, wide):
            known = cases.get(case.spec, case)
            modes = max(known.modes, case.modes, key=len)
            cases[case.spec] = Planned(
                case.spec, modes, known.on_jax or case.on_jax or full, known.repeat or case.repeat
            )
    return sorted(cases.values(), key=lambda case: kinship(case.spec))


def kinship(spec: Spec) -> tuple[str, str, str]:
    """The same for cases that share a large draw, or a call."""
    crossed = spec.family in FAMILIES and FAMILIES[spec.family].group == "crossed"
    return spec.loss, spec.dtype, spell(spec.options) if crossed else spec.family


def plain_rows(loss: str) -> list[Options]:
    settings = product(LOSSES[loss].forms, ("function", "class"), ("none", "sum", "mean"))
    return [
        space.plainest(loss).but(form=form, entry=entry, reduction=reduction) for form, entry, reduction in settings
    ]


def is_usual(options: Options) -> bool:
    return (options.entry, options.reduction) in (("function", "none"), ("class", "mean"))


@cache
def option_tables(loss: str, strength: int) -> list[list[Options]]:
    """Covering arrays, which together hold every pair (or triple) of option values that a dialect can say.

    Each value of an option outside CROSSED_TOGETHER has arrays of its own.
    """
    factors = space.factors(loss)
    together = {name: values for name, values in factors.items() if name in CROSSED_TOGETHER}
    apart = sorted(factors.keys() - together.keys())
    settings = [
        dict(zip(names, values, strict=True))
        for count in range(strength + 1)
        for names in combinations(apart, count)
        for values in product(*(factors[name][1:] for name in names))
    ]
    plainest = {name: factors[name][0] for name in ("form", *apart)}
    tables = []
    for dialect, setting in product(DIALECTS, settings):
        base = ADAPTERS[dialect.implementation].base.but(**plainest | setting)
        sayable = partial(_sayable, dialect, loss)
        if len(setting) < strength:
            tables.append(covering(together, strength - len(setting), base, sayable))
        elif sayable(base):
            tables.append([base])
    return tables


def _sayable(dialect: Dialect, loss: str, options: Options) -> bool:
    usable = space.dtypes(options)
    if (
        not usable
        or not space.coherent(loss, options)
        or (dialect.labels_last and options.axis != -1 and has_labels(loss, options))
        # tf.nn casts such targets at once, so the other frameworks' rows are enough for them.
        or (dialect == TF_NN and options.target_dtype != "natural" and not has_labels(loss, options))
    ):
        return False
    return not ADAPTERS[dialect.implementation].unsupported(Spec(loss, "", options, usable[0]), NEWEST)


def _cases(loss: str, families: Iterable[str], rows: Iterable[Options], dtypes: Iterable[str]) -> list[Spec]:
    """Those combinations that go together."""
    return [
        Spec(loss, family, options, dtype)
        for dtype, options, family in product(dtypes, rows, families)
        if takes(family, loss, options, dtype)
    ]


def hard_cases(loss: str, options: Options, dtypes: Iterable[str]) -> list[Spec]:
    """Every family of hard values under these options."""
    return _cases(loss, _families("crossed"), [options], dtypes)


def _crossed(loss: str, full: bool, families: Sequence[str]) -> Iterator[Planned]:
    """Families of values, in plain calls and then with options."""
    for part in (_usual_calls, _other_plain_calls, _with_pairs, *[_with_triples] * full):
        yield from part(loss, full, families)


def _usual_calls(loss: str, full: bool, families: Sequence[str]) -> Iterator[Planned]:
    """Every family, in every dtype, as an unreduced function and as a class that takes the mean."""
    for spec in _cases(loss, families, filter(is_usual, plain_rows(loss)), FORMATS):
        compiled = full or (spec.options.entry, spec.dtype) == ("function", "float32")
        yield Planned(spec, MODES if compiled else EAGER, repeat=full)
    if "ignore" in space.factors(loss):  # the commonest call of all, in language models
        padded = plain_rows(loss)[0].but(entry="class", reduction="mean", ignore=-100)
        yield from map(Planned, _cases(loss, families, [padded], ["float32"]))


def _other_plain_calls(loss: str, full: bool, families: Sequence[str]) -> Iterator[Planned]:
    """A family draws one of the other plain calls for each dtype, and one dtype for a class that is told none."""
    plain = plain_rows(loss)
    for family, form in product(families, space.factors(loss)["form"]):
        ordinary = family == "ordinary"
        others = [row for row in plain if row.form == form and not is_usual(row)]
        for dtype in FORMATS:
            drawn = by_lot(_cases(loss, [family], others, [dtype]))
            yield from map(Planned, drawn if ordinary else drawn[: 2 if full else 1])
        # Nearly nobody tells a Keras loss its dtype.
        untold = plain[0].but(form=form, entry="class", reduction="mean", precision="mixed")
        offered = [untold] if "mixed" in space.factors(loss)["precision"] else []
        drawn = by_lot(_cases(loss, [family], offered, space.dtypes(untold)))
        yield from (Planned(spec, on_jax=ordinary) for spec in (drawn if ordinary or full else drawn[:1]))


def _with_pairs(loss: str, full: bool, families: Sequence[str]) -> Iterator[Planned]:
    """In each array of pairs, a family meets each value of each option. In the full profile it meets each row."""
    for table in option_tables(loss, 2):
        # A shape in another dtype costs JAX more compilations, so `quick` varies the dtype of matrices only.
        dtypes = {
            row: _drawn_dtype(loss, row) if full or row.layout == "matrix" else space.dtypes(row)[0] for row in table
        }
        # Few families go through an activation, and tf.nn can say few rows, so those rows get every family.
        scarce = {row for row in table if row.activation != "none" or _sayable(TF_NN, loss, row)}
        for family in families:
            possible = _in_their_dtypes(loss, family, dtypes)
            every_row = full or family == "ordinary" or FAMILIES[family].when
            for spec in meeting_each_value(
                possible, [spec for spec in possible if every_row or spec.options in scarce]
            ):
                on_jax = spec.options.layout == "matrix" or spec.options.precision == "plain"
                yield Planned(spec, _modes_of_row(loss, spec.options, full), on_jax)


def _with_triples(loss: str, full: bool, families: Sequence[str]) -> Iterator[Planned]:
    """In each array of triples, a family meets each value of each option."""
    for table in option_tables(loss, 3):
        dtypes = {row: _drawn_dtype(loss, row) for row in table}
        for family in families:
            possible = _in_their_dtypes(loss, family, dtypes)
            taken = [spec for spec in possible if family == "ordinary" or spec.options.activation != "none"]
            yield from map(Planned, meeting_each_value(possible, taken))


def _drawn_dtype(loss: str, row: Options) -> str:
    return min(space.dtypes(row), key=partial(lot, loss, spell(row)))


def _in_their_dtypes(loss: str, family: str, dtypes: dict[Options, str]) -> list[Spec]:
    return [Spec(loss, family, row, dtype) for row, dtype in dtypes.items() if takes(family, loss, row, dtype)]


def _modes_of_row(loss: str, row: Options, full: bool) -> tuple[Mode, ...]:
    """The full profile compiles a third of the rows."""
    if full and lot(loss, spell(row)) < LOTS / 3:
        return MODES
    return TRACED if full or row.activation != "none" else EAGER


def _ordinary(loss: str, rows: Iterable[Options], dtypes: Iterable[str] = FORMATS) -> Iterator[Spec]:
    """Those rows that make sense, on ordinary inputs."""
    for options, dtype in product(rows, dtypes):
        if space.coherent(loss, options) and takes("ordinary", loss, options, dtype):
            yield Spec(loss, "ordinary", options, dtype)


def _in_each_dtype(loss: str, full: bool) -> Iterator[Planned]:
    """Each option alone, and each row of pairs, in every dtype."""
    usual, factors = filter(is_usual, plain_rows(loss)), space.factors(loss)
    alone = [row.but(**{name: value}) for row in usual for name in factors for value in factors[name]]
    for spec in _ordinary(loss, chain(alone, *option_tables(loss, 2))):
        yield Planned(spec, on_jax=spec.options.layout == "matrix")


def _edges(loss: str, full: bool) -> Iterator[Planned]:
    """Numbers at their edges and in other types, and arrays in other layouts."""
    plainest, factors = plain_rows(loss)[0], space.factors(loss)
    mean = plainest.but(entry="class", reduction="mean")
    bases = [plainest, mean, plainest.but(entry="variant")] if "constant" in factors else [plainest, mean]
    yield from map(Planned, _ordinary(loss, (row for base in bases for row in space.edge_rows(loss, base))))
    rebuilt = [mean.but(entry="config", **{name: factors[name][1]}) for name in space.own_options(loss)]
    yield from map(Planned, _ordinary(loss, rebuilt, ["float32"]))  # a config must keep each keyword
    yield from map(Planned, _ordinary(loss, [mean.but(wide="weights", weights="row")]))
    deepest = "image" if "image" in factors["layout"] else "grid"
    weighted = plainest.but(weights="class") if not LOSSES[loss].summed else plainest
    weighted = weighted.but(**dict.fromkeys(LOSSES[loss].optional, True))
    for base in (weighted, plainest.but(layout=deepest), *[mean, mean.but(layout="sequence")] * full):
        yield from map(Planned, _ordinary(loss, space.storage_rows(loss, base), ["float32", *["bfloat16"] * full]))


def _shaped(loss: str, full: bool) -> Iterator[Planned]:
    """Fixtures and sizes, which bring their own shape."""
    plain, factors = plain_rows(loss), space.factors(loss)
    usual = list(filter(is_usual, plain))
    mean = plain[0].but(entry="class", reduction="mean")
    extras = [mean.but(**{name: factors[name][1]}) for name in ("ignore", "smoothing") if name in factors]
    columns = [mean.but(column=True)] * has_labels(loss, mean)
    rows = {"fixture": usual if full else plain + columns, "size": usual + extras}
    for name in _families(*rows):
        family = FAMILIES[name]
        another = min(FORMATS.keys() - {"float32"}, key=partial(lot, name))
        dtypes = dict.fromkeys((*family.quick, "float32", another)) if full else family.quick
        compiled_entry = min(("function", "class"), key=partial(lot, name))
        compiled_row = next(row for row in usual if row.entry == compiled_entry)
        for dtype, options in product(dtypes, rows[family.group]):
            if takes(name, loss, options, dtype):
                first = dtype in family.quick[:1]
                compiled = full and first and family.group == "size" and options == compiled_row
                on_jax = options in usual[:2] and (first or dtype in space.HALF)
                repeat = full and options.mean and first
                yield Planned(Spec(loss, name, options, dtype), MODES if compiled else EAGER, on_jax, repeat)


def _sized_with_options(loss: str, full: bool) -> Iterator[Planned]:
    """A fast path is chosen by size, and must have the options too: all at once, and on more axes."""
    factors = space.factors(loss)
    mean = plain_rows(loss)[0].but(entry="class", reduction="mean")
    changing = ("ignore", "smoothing", "constant", *LOSSES[loss].optional)
    rich = mean.but(**{name: factors[name][1] for name in changing if name in factors})
    weighted = [each.but(weights="class") for each in (rich, rich.but(entry="function", reduction="none"))]
    deep = [mean.but(layout=name) for name in ("sequence", "image") if name in factors["layout"]]
    for family, options in product(("batch", "wide-32771", "spiked-4099"), (rich, *weighted, *deep)):
        if space.coherent(loss, options) and takes(family, loss, options, "float32"):
            yield Planned(Spec(loss, family, options, "float32"), on_jax=family == "batch" and options == rich)


def _further(loss: str, full: bool) -> Iterator[Planned]:
    for options, families in further.calls(loss, full):
        if space.offers(loss, options) and space.coherent(loss, options):
            yield from map(Planned, _cases(loss, families, [options], ["float32"]))


def specials(loss: str, full: bool) -> Iterator[Planned]:
    """Invalid inputs, pipelines, training loops and the ledger's examples."""
    factors = space.factors(loss)
    for options in filter(is_usual, plain_rows(loss)):
        # On a GPU a bad label costs a restart, so `quick` tries the classes on two losses only.
        if not full and options.entry == "class" and loss in ("nll", "sparse_categorical"):
            continue
        ordinary = build(Spec(loss, "ordinary", options, "float32"))
        for name, spoiler in SPOILERS.items():
            for changes in spoiler.options if spoiler.when(ordinary) else ():
                if changes.keys() <= factors.keys() and changes.get("layout", "matrix") in factors["layout"]:
                    compiled = full and (name, loss) == ("label-too-large", "cross_entropy")
                    yield Planned(Spec(loss, name, options.but(**changes), "float32"), MODES if compiled else EAGER)
    if loss in PIPELINES:
        options = Options(list(LOSSES[loss].forms)[-1], "class", "mean", activation=PIPELINES[loss])
        yield Planned(Spec(loss, "pipeline", options, "float32"))
    yield from map(Planned, loops.specs(loss, full))
    for case, mode in EXAMPLES.values():
        if case.loss == loss and (full or is_quick_example(case)):
            yield Planned(case.spec, (mode,))


def is_quick_example(case: Case) -> bool:
    return not case.options.has_loop or case.family in loops.QUICK_EXAMPLES
