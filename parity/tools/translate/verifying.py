"""Runs the original call and its translation on the same cases, and says where they differ.

They agree where they are within twice the case's budget of each other, since each may use one.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...adapters.base import function_of, indented
from ...cases import space
from ...cases.build import build
from ...cases.draft import FAMILIES
from ...errors import ParityError
from ...execution.pool import Pool
from ...execution.profiles import takes
from ...judging.judge import Judge
from ...judging.observation import Observation
from ...judging.subject import Causes, Subject
from ...losses import LOSSES
from ...losses.loss import Per
from ...model.case import Case, Options, Spec
from ...oracles.comparison import passes, usage
from ...oracles.expectation import Expectation, Span
from ...worker.outputs import VALUE
from ...worker.wire import Outcome, Output, Request
from .meaning import Meaning
from .writer import Code

DTYPE, ORDINARY = "float32", "ordinary"
SLIGHT = 1e-5  # of an output's largest element. A smaller difference is told, but does not refute a translation
_STORAGE = ("transposed", "sliced")  # only torch has strides
_FURTHER = ("kinks", "matching")
_REPRODUCED = ("ctc-gradient-assumes-log-softmax",)  # defects that a translation is meant to have too
# By the axis that a call names, the layouts that have their classes there.
_LAYOUTS = {
    -1: ("matrix", "sequence"),
    1: ("matrix", "channels"),
    0: ("columns",),
    2: ("sequence",),
    3: ("grid",),
    -2: ("channels",),
}
# For a loss that pools, by its `axis`.
_POOLS = {None: ("batch", "sequence"), -1: ("row", "matrix"), 1: ("row", "matrix")}
_POOLS_OF_SAMPLES = {(1, 2): ("sample", "sequence"), (1, 2, 3): ("sample", "grid")}


class Difference(NamedTuple):
    family: str
    seen: str  # as a clause
    is_slight: bool
    causes: Causes  # the ledger's entries that predict it


class _Seen(NamedTuple):
    words: str
    is_slight: bool = False


class Verification(NamedTuple):
    cases: int
    families: list[str]
    differences: list[Difference]  # one for each family that has any

    @property
    def holds(self) -> bool:
        """Whether they agree on ordinary inputs, in all but the last digits."""
        return all(each.family != ORDINARY or each.is_slight for each in self.differences)


def cases_of(meaning: Meaning) -> list[Case]:
    """Every hard family in the first layout, and ordinary values in the others."""
    hard = [name for name, each in FAMILIES.items() if each.group == "crossed" and name not in _STORAGE]
    families = dict.fromkeys([ORDINARY, *hard, *_FURTHER])
    first, *others = _layouts(meaning)
    wanted = [(family, options) for options in _variants(meaning, first) for family in families]
    wanted += [(ORDINARY, options) for options in (*others, *_with_spare_axis(meaning, first))]
    specs = (Spec(meaning.loss, family, options, DTYPE) for family, options in wanted)
    return [
        meaning.adapter.supplied(build(spec)) for spec in specs if takes(spec.family, spec.loss, spec.options, DTYPE)
    ]


def _layouts(meaning: Meaning) -> list[Options]:
    """An outer mean is judged as a sum."""
    loss, axis = LOSSES[meaning.loss], meaning.axis
    options = meaning.options.but(reduction="sum") if meaning.outer else meaning.options
    if loss.axes:
        return [options]
    is_whole = axis is None or all(type(each) is int for each in (axis if isinstance(axis, tuple) else [axis]))
    if loss.pools and meaning.framework == "optax":
        return [options.but(pool="sample", layout=layout) for layout in ("sequence", "grid")]
    if loss.pools and is_whole and (pooling := _POOLS.get(axis) or _POOLS_OF_SAMPLES.get(axis)):
        return [options.but(pool=pooling[0], layout=pooling[1])]
    if loss.pools or not is_whole or axis not in _LAYOUTS:
        raise ParityError(f"cannot translate {meaning.name} along the axis {axis!r}")
    has_short_rows = loss.per is Per.ELEMENT and axis == -1
    found = (options.but(layout=layout) for layout in (*_LAYOUTS[axis], *("single", "vector") * has_short_rows))
    return [each for each in found if not (each.layout == "vector" and each.weights == "row")]


def _with_spare_axis(meaning: Meaning, options: Options) -> Iterator[Options]:
    """Arrays with a last axis of 1, which Keras fits to the others. Older releases cannot also ignore a label."""
    if options.ignore is not None or meaning.axis != -1 or LOSSES[meaning.loss].pools or LOSSES[meaning.loss].axes:
        return
    if options.weights == "row" and options.reduction != "none":
        yield options.but(weights="column")
    if meaning.fits_target and meaning.labelled:
        yield options.but(column=True)
    elif meaning.fits_target:
        layouts = ("single", "singles") if options.weights == "none" else ("single",)
        yield from (options.but(layout=layout, column=True) for layout in layouts)


def _variants(meaning: Meaning, options: Options) -> Iterator[Options]:
    """The kinds of target that the same call takes."""
    yield options
    if "soft" in space.factors(meaning.loss).get("target", ()) and not meaning.labelled and options.target != "log":
        yield options.but(target="hard" if options.target == "soft" else "soft")
    if meaning.framework == "keras" and "zero_one" in LOSSES[meaning.loss].forms:
        yield options.but(form="zero_one")


def verify(pool: Pool, meaning: Meaning, cases: list[Case], code: Code, target: str) -> Verification:
    source = meaning.adapter.name
    requests = [pool.request(source, case.spec, case, code=meaning.original)._replace(contexts=()) for case in cases]
    pool.worker(source).submit(requests)
    pool.worker(target).submit([_of_translation(request, meaning, code) for request in requests])
    originals, translations = pool.worker(source).collect(), pool.worker(target).collect()
    if error := originals[0].error:
        raise ParityError(f"the call itself raises {error} on ordinary inputs: {_first_line(originals[0])}")
    of_source, of_target = (Judge.of(name, pool.versions(name), "eager", "cpu") for name in (source, target))
    reproduced = tuple(each for each in of_source.defects if each.name in _REPRODUCED)
    of_source = of_source._replace(conventions=of_source.conventions + reproduced)
    families: list[str] = []
    differences: dict[str, Difference] = {}
    for case, original, translation in zip(cases, originals, translations, strict=True):
        if original.error and (translation.error or case.family == ORDINARY):
            continue  # the call does not take such inputs
        families.append(case.family)
        subject, scale = Subject(case), _terms_averaged(meaning, case, of_source)
        seen = list(_seen(of_source.design(subject), original, translation, scale))
        earlier = differences.get(case.family)
        if seen and (earlier is None or earlier.is_slight):
            worst = min(seen, key=lambda each: each.is_slight)
            causes = _causes(subject, of_source, of_target, _scaled(original, scale), _scaled(translation, scale))
            differences[case.family] = Difference(case.family, worst.words, worst.is_slight, causes)
    return Verification(len(families), list(dict.fromkeys(families)), list(differences.values()))


def _of_translation(request: Request, meaning: Meaning, code: Code) -> Request:
    """The very lines that are printed."""
    passed = {each.name: role if each.tried is None else repr(each.tried) for role, each in meaning.symbols.items()}
    translation = [*code.imports, f"def translation({', '.join(passed)}):", *indented([*code.lines, "return loss"])]
    forward = function_of(list(request.inputs), f"translation({', '.join(passed.values())})")
    return request._replace(source="\n".join([*translation, forward]))


def _terms_averaged(meaning: Meaning, case: Case, judge: Judge) -> int:
    """By which the call's answer is smaller than the case's."""
    return judge.design(Subject(case.but(reduction="none"))).types[VALUE].size if meaning.outer == "mean" else 1


def _scaled(outcome: Outcome, scale: int) -> Observation:
    outputs = {
        name: Output(np.asarray(each.array * np.float64(scale)), each.dtype) for name, each in outcome.outputs.items()
    }
    return Observation(outcome._replace(outputs=outputs))


def _seen(design: Expectation, original: Outcome, translation: Outcome, scale: int) -> Iterator[_Seen]:
    """How each output differs, if it does."""
    for side, outcome in (("original", original), ("translation", translation)):
        if outcome.error:
            yield _Seen(f"the {side} raises {outcome.error}: {_first_line(outcome)}")
            return
    for name, span in design.whole().items():
        before, after = original.outputs[name], translation.outputs[name]
        types = [f"{each.dtype}{list(each.array.shape)}" for each in (before, after)]
        if len(set(types)) > 1:
            yield _Seen(f"the {name} was {' and is '.join(types)}")
            continue
        old, new = (each.array.astype(float).ravel() for each in (before, after))
        budget = np.nan_to_num(2 * span.budget.ravel() / scale, nan=0, posinf=0)
        between = Span(name, old, budget, np.zeros(old.shape, np.uint8))
        if not passes(new, between):
            last_digits = SLIGHT * np.abs(old).max(initial=0, where=np.isfinite(old))
            loosened = between._replace(budget=budget + last_digits)
            is_slight = passes(new, loosened)
            worst = usage(new, between if is_slight else loosened).argmax()
            yield _Seen(f"the {name} was {' and is '.join(_told_apart(old[worst], new[worst]))}", is_slight)


def _told_apart(*numbers: float) -> list[str]:
    """With as many digits as show that they differ."""
    for digits in range(4, 10):
        texts = ["NaN" if math.isnan(number) else f"{number + 0:.{digits}g}" for number in numbers]
        if len(set(texts)) > 1:
            break
    return texts


def _causes(subject: Subject, source: Judge, target: Judge, original: Observation, translation: Observation) -> Causes:
    """The original's defects that predict its answer, and the target's entries that predict the translation's."""
    design = source.design(subject)
    causes = () if original.fits(design) else source.symptoms(subject, original)
    if translation.fits(design):
        return causes
    own = subject.applicable(source.conventions)
    for dropped in ((), *((each,) for each in own)):  # the translation may lack one of the original's conventions
        kept = tuple(each for each in own if each not in dropped)
        if dropped and translation.fits(subject.expect(kept)):
            return causes + dropped
        suspects = target._replace(conventions=kept, defects=target.conventions + target.defects)
        if found := suspects.symptoms(subject, translation):
            return causes + dropped + found
    return causes


def _first_line(outcome: Outcome) -> str:
    return next(iter(outcome.message.splitlines()), "")[:200]
