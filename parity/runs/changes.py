"""What became of one check between two runs."""

from typing import Literal, NamedTuple, get_args

from ..worker.wire import BREAKDOWNS
from .numbers import Numbers, alike, newly_wrong, nonfinite_count, roundoff, same_nonfinite
from .record import RIGHT, WRONG, Result
from .severity import Severity

Kind = Literal["regressed", "changed", "lost", "fails", "fixed", "not_comparable", "gained", "drifted"]
FindingKind = Literal[Kind, "known_defect", "inherited", "by_design"]  # those of a run's findings too
KINDS: tuple[Kind, ...] = get_args(Kind)
BLOCKING: tuple[Kind, ...] = ("regressed", "changed", "lost", "fails")
# The kinds that need no attention.
QUIET: tuple[FindingKind, ...] = ("known_defect", "inherited", "by_design", "drifted", "gained")
LEANING = "errors of one sign"
WRONG_NUMBERS, OTHERWISE_WRONG = "wrong numbers", "wrong in another way"


class Change(NamedTuple):
    kind: FindingKind
    cause: str = ""  # in words; checks that share it may share an upstream change
    catalogued: tuple[str, ...] = ()  # the names of the catalogue's causes that account for it, if any do
    specific: bool = False  # the cause says what changed, so its checks are one finding however they differ
    notable: bool = False  # worth showing, though its kind needs no attention
    formerly: str = ""  # the cause in the words of release 0.2.0, which accept files may quote


class Rating(NamedTuple):
    """What became of one check, and how much that matters."""

    change: Change
    severity: Severity


ROUNDING = Change("drifted", "rounding")
LESS_ACCURATE = Change("drifted", "markedly less accurate, though within budget", notable=True)


def caused_by(kind: FindingKind, names: tuple[str, ...]) -> Change:
    return Change(kind, ", ".join(names), names)


def classify(old: Result | None, new: Result | None) -> Change | None:
    if new is None:
        return Change("lost")
    if old is None and new.verdict == "fails":
        return Change("fails", f"{symptom(new)}, in checks that only the new side ran")
    if old is None:
        return Change("gained", "newly run")
    if old.inputs != new.inputs:
        return Change("not_comparable", "the inputs differ" + ", and the new side fails" * (new.verdict == "fails"))
    if old.seen == new.seen and old.digest == new.digest and _misplaced(old) == _misplaced(new):
        if _is_another_exception(old, new):
            return Change("changed", f"{symptom(new)} for another reason")
        return None  # whatever the two ledgers made of it
    if (old.verdict in WRONG) != (new.verdict in WRONG) and not _at_the_margin(old, new):
        return _of_wrong("fixed", old) if old.verdict in WRONG else _of_wrong("regressed", new)
    if old.seen == new.seen and new.verdict in RIGHT and old.verdict in RIGHT and old.conventions == new.conventions:
        return _between_right_answers(old, new)
    if old.seen != new.seen or _misplaced(old) != _misplaced(new) or not _same_numbers(old, new):
        if old.seen == new.seen and old.verdict in WRONG and newly_wrong(old.wrong, new.wrong):
            # Say the value, beside a wrong gradient. A defect that both sides have does not account for that.
            return _with_same_types(_of_wrong("regressed", new), new)._replace(catalogued=_only_in(new, old))
        if _is_partly_fixed(old, new):
            return caused_by("fixed", _only_in(old, new))
        return _what_changed(old, new)._replace(formerly=_differing_causes(old, new) or OTHERWISE_WRONG)
    return ROUNDING


def _of_wrong(kind: Kind, wrong: Result) -> Change:
    return caused_by(kind, wrong.defects) if wrong.verdict == "known_defect" else Change(kind, symptom(wrong))


def _with_same_types(change: Change, new: Result) -> Change:
    """A dtype that was just as wrong before is not what changed."""
    if new.verdict == "fails" and new.problem_kind == "dtype":
        return change._replace(cause=WRONG_NUMBERS, formerly=change.cause)
    return change


def _differing_causes(old: Result, new: Result) -> str:
    return ", ".join(sorted(set(old.conventions + old.defects) ^ set(new.conventions + new.defects)))


def _only_in(result: Result, other: Result) -> tuple[str, ...]:
    """The known defects that account for the one, and that the other is without."""
    return tuple(name for name in result.defects if name not in other.defects and result.verdict == "known_defect")


def _is_partly_fixed(old: Result, new: Result) -> bool:
    """A defect has ended, and all that is still wrong was wrong before, as the ledger predicts it."""
    if not (old.verdict == new.verdict == "known_defect" and old.conventions == new.conventions):
        return False
    is_no_worse = new.usage <= 2 * old.usage and new.seen.error in ("", old.seen.error)
    return set(new.defects) < set(old.defects) and is_no_worse


def _causes_between(old: Result, new: Result) -> tuple[str, ...]:
    """Of the ledger's causes that only one side has, those that the new side answers for, if there are any."""
    if new.verdict == "fails":
        return ()
    conventions = sorted(set(old.conventions) ^ set(new.conventions))
    return (*_only_in(new, old), *conventions) or _only_in(old, new)


def _is_another_exception(old: Result, new: Result) -> bool:
    """Of one type, but the ledger knew the old one's message and does not know the new one's."""
    known_before = old.verdict in ("by_design", "known_defect")
    return bool(new.seen.error) and known_before and new.verdict == "fails" and old.problem != new.problem


def _between_right_answers(old: Result, new: Result) -> Change:
    """Where a step may overflow, the exact answer and infinity are both right, but they are not the same."""
    before, after = Numbers.of(old), Numbers.of(new)
    if same_nonfinite(before, after):
        return LESS_ACCURATE if lost_digits(old, new) or new.usage > max(0.5, 8 * old.usage) else ROUNDING
    if nonfinite_count(after, before) < nonfinite_count(before, after):
        return Change("fixed", "fewer results are inf or NaN")
    return Change("changed", "other results are inf or NaN, where a step overflows or is undefined")


def symptom(result: Result) -> str:
    """The broad kind of a wrong answer."""
    error, problem = result.seen.error, result.problem
    if error:
        words = error if error in BREAKDOWNS else f"raises {error}"
    elif problem is None:
        words = WRONG_NUMBERS
    elif problem.kind in ("shape", "dtype"):
        words = f"wrong {problem.output} {problem.kind}"
    else:
        words = LEANING if problem.kind == "bias" else problem.text
    return f"{words} ({result.context})" if result.context else words


def _misplaced(result: Result) -> bool:
    return result.problem_kind == "device"


def _at_the_margin(old: Result, new: Result) -> bool:
    """An error that sat at the edge of its budget, and that rounding tipped over."""
    near = max(old.usage, new.usage) < 1.5 and abs(old.usage - new.usage) < 0.5
    return near and not old.problem and not new.problem


def _same_numbers(old: Result, new: Result) -> bool:
    if "recorded" not in (old.verdict, new.verdict) and old.conventions == new.conventions:
        if _at_the_margin(old, new):
            return True
        if (old.verdict == "fails") != (new.verdict == "fails"):  # a known symptom, and then not
            return False
        if new.verdict == "fails" and not old.usage / 2 <= new.usage <= old.usage * 2:  # this sees past the sample
            return False
    return alike(Numbers.of(old), new) and not (old.totals and newly_wrong(old.wrong, new.wrong))


def lost_digits(old: Result, new: Result) -> bool:
    return new.relative_error > 1000 * max(old.relative_error, roundoff(new))


def _what_changed(old: Result, new: Result) -> Change:
    if old.verdict == "recorded":
        behaviours = (f"raises {each.seen.error}" if each.seen.error else "returns numbers" for each in (old, new))
        before, after = behaviours
        if before == after:
            return Change("changed", "invalid input gives other results")
        return Change("changed", f"invalid input {after}, and no longer {before}", specific=True)
    if not (old.seen.error or new.seen.error) and old.seen.value.dtype != new.seen.value.dtype:
        as_input = new.seen.value.dtype == new.check.spec.dtype
        dtype = "the prediction's" if as_input else new.seen.value.dtype
        return Change("changed", f"the result's dtype is now {dtype}", _causes_between(old, new), specific=True)
    if new.verdict == "fails" and old.verdict == "known_defect":
        return Change("changed", f"{symptom(new)}, where there was only a known defect")
    if names := _differing_causes(old, new):
        return Change("changed", names, _causes_between(old, new))
    if new.defects:
        what = "another exception" if old.seen.error and new.seen.error else "other numbers"
        return Change("changed", f"{what} under {', '.join(new.defects)}", specific=True)
    return Change("changed", OTHERWISE_WRONG)
