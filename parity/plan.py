"""Which cases a profile holds, and in which modes they run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from itertools import product

from .adapters import ADAPTERS
from .adapters.base import Adapter
from .case import Case, Check, Options, Spec, has_labels
from .cases import space
from .cases.build import FAMILIES, SPOILERS, build, suits
from .cases.covering import covering
from .errors import ParityError
from .formats import FORMATS
from .ledger import EXAMPLES
from .losses import LOSSES
from .versions import NEWEST

MODES, DEVICES, PROFILES = ("eager", "graph", "compiled"), ("cpu", "cuda"), ("quick", "full")
EAGER, TRACED = MODES[:1], MODES[:2]
PIPELINES = {"bce": "sigmoid", "sparse_categorical": "softmax", "categorical": "softmax", "mse": "none"}
# The options are crossed within each of these vocabularies, so that no pair is spent on a row that a framework cannot say.
DIALECTS = ("torch", "keras-jax", "tf.nn", "optax", "numpy")

Planned = tuple[Spec, tuple[str, ...]]  # a case, and its modes


@dataclass(frozen=True)
class Selection:
    """An empty field selects everything."""

    implementations: tuple[str, ...] = ()
    losses: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    families: tuple[str, ...] = ()
    profile: str = "quick"

    def __post_init__(self) -> None:
        for what, names, known in (
            ("implementation", self.implementations, ADAPTERS),
            ("loss", self.losses, LOSSES),
            ("dtype", self.dtypes, FORMATS),
            ("mode", self.modes, MODES),
            ("device", self.devices, DEVICES),
            ("family", self.families, [*FAMILIES, *SPOILERS, *EXAMPLES, "pipeline"]),
            ("profile", [self.profile], PROFILES),
        ):
            require_known(what, names, known)


def require_known(what: str, names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            close = known if len(known) < 16 else get_close_matches(name, known, 5, 0)
            raise ParityError(f"unknown {what} {name!r}: choose from {', '.join(close)}" + ", ..." * (close != known))


def planned(selection: Selection) -> Iterator[Planned]:
    """In an order that keeps equal calls, which share compiled code, together."""
    for loss in selection.losses or LOSSES:
        for spec, modes in _profile(loss, selection.profile == "full"):
            if selection.modes:
                modes = tuple(mode for mode in modes if mode in selection.modes)
            wanted = spec.dtype in (selection.dtypes or FORMATS)
            if modes and wanted and (not selection.families or spec.family in selection.families):
                yield spec, modes


def case_for(spec: Spec, seed: int = 0) -> Case:
    return EXAMPLES[spec.family][0] if spec.family in EXAMPLES else build(spec, seed)


def read_check(text: str) -> Check:
    """The check that an id names. It need not be in a profile."""
    check = Check.from_id(text)
    loss, family, options, dtype = check.spec
    Selection(*((name,) for name in (check.implementation, loss, dtype, check.mode, check.device, family)))
    if family in FAMILIES:
        factors = space.factors(loss)
        for name, value in options._asdict().items():
            require_known(f"{name} for {loss}:", [str(value)], map(str, factors.get(name, [getattr(Options(), name)])))
        fits = not FAMILIES[family].shape or options.layout == "matrix"
        if fits and space.coherent(loss, options) and _takes(family, loss, options, dtype):
            return check
    elif check.spec in dict(_specials(loss, full=True)):
        return check
    raise ParityError(f"there is no check {text}: its family, options and dtype do not go together")


def _takes(family: str, loss: str, options: Options, dtype: str) -> bool:
    return dtype in FAMILIES[family].dtypes and dtype in space.dtypes(options) and suits(FAMILIES[family], loss, options)


@cache
def _profile(loss: str, full: bool) -> list[Planned]:
    cases: dict[Spec, tuple[str, ...]] = {}
    for spec, modes in (*_crossed(loss, full), *_shaped(loss, full), *_specials(loss, full)):
        cases[spec] = max(cases.get(spec, ()), modes, key=len)
    return sorted(cases.items(), key=lambda item: item[0].dtype)


def _plain_rows(loss: str) -> list[Options]:
    settings = product(LOSSES[loss].formulas, ("function", "class"), ("none", "sum", "mean"))
    return [Options(form, entry, reduction) for form, entry, reduction in settings]


@cache
def option_rows(loss: str, strength: int) -> list[Options]:
    rows: dict[Options, None] = {}
    for adapter in map(ADAPTERS.__getitem__, DIALECTS):

        def allowed(options: Options, adapter: Adapter = adapter) -> bool:
            usable = space.coherent(loss, options) and space.dtypes(options)
            return bool(usable) and not adapter.unsupported(Spec(loss, "", options, usable[0]), NEWEST)

        base = adapter.base.but(form=next(iter(LOSSES[loss].formulas)))
        rows |= dict.fromkeys(covering(space.factors(loss), strength, base, allowed))
    return list(rows)


def _crossed(loss: str, full: bool) -> Iterator[Planned]:
    """Every family of hard values under every row of options."""
    families = [name for name, family in FAMILIES.items() if family.group == "crossed"]

    def row(options: Options, dtypes: Iterable[str], modes: tuple[str, ...]) -> Iterator[Planned]:
        for dtype, name in product(dtypes, families):
            if _takes(name, loss, options, dtype):
                yield Spec(loss, name, options, dtype), modes

    for options in _plain_rows(loss):
        yield from row(options, FORMATS, EAGER)
        if (options.entry, options.reduction) == ("function", "none"):
            yield from row(options, FORMATS if full else ["float32"], MODES)
        elif options.entry == "class" and full:
            yield from row(options, ["float32"], MODES)
    for number, options in enumerate(option_rows(loss, 2)):
        usable = space.dtypes(options)
        in_turn = [usable[number % len(usable)]]
        if full:
            yield from row(options, usable, EAGER)
            yield from row(options, in_turn, MODES)
        else:  # JAX compiles every operation anew for each shape and dtype, so other layouts keep to one dtype
            yield from row(options, usable if options.layout == "matrix" else usable[:1], EAGER)
            if options.activation != "none":
                yield from row(options, usable[:1], TRACED)
    for number, options in enumerate(option_rows(loss, 3) if full else ()):
        usable = space.dtypes(options)
        yield from row(options, [usable[number % len(usable)]], EAGER)


def _shaped(loss: str, full: bool) -> Iterator[Planned]:
    """Fixtures and sizes, which bring their own shape."""
    plain, factors = _plain_rows(loss), space.factors(loss)
    few = [options for options in plain if options.reduction == {"function": "none", "class": "mean"}[options.entry]]
    first = plain[0].but(entry="class", reduction="mean")
    extras = [first.but(**{name: factors[name][1]}) for name in ("ignore", "smoothing") if name in factors]
    columns = [first.but(column=True)] * has_labels(loss, first)
    rows = {"fixture": plain + columns, "size": few + extras + [first.but(entry="function")] + plain * full}
    for name, family in FAMILIES.items():
        for dtype, options in product(family.dtypes if full else family.quick, rows.get(family.group, ())):
            if _takes(name, loss, options, dtype):
                compiled = full and options == few[0] and dtype in family.quick[:1]
                yield Spec(loss, name, options, dtype), MODES if compiled else EAGER


def _specials(loss: str, full: bool) -> Iterator[Planned]:
    """Invalid inputs, pipelines and the ledger's examples."""
    form = next(iter(LOSSES[loss].formulas))
    for (name, spoiler), options in product(SPOILERS.items(), _plain_rows(loss)):
        if (options.entry, options.reduction) in (("function", "none"), ("class", "mean")):
            for changes in spoiler.options:
                spec = Spec(loss, name, options.but(**changes), "float32")
                takes = "smoothing" not in changes or "smoothing" in LOSSES[loss].options
                takes &= spec.options.layout in space.factors(loss)["layout"]
                if takes and spoiler.when(build(Spec(loss, "ordinary", options, "float32"))):
                    yield spec, MODES if full and name == "label-too-large" and loss == "cross_entropy" else EAGER
    if loss in PIPELINES:
        options = Options("probs" if loss != "mse" else form, "class", "mean", activation=PIPELINES[loss])
        yield Spec(loss, "pipeline", options, "float32"), EAGER
    for case, mode in EXAMPLES.values():
        if case.loss == loss:
            yield case.spec, (mode,)
