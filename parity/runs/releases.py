"""Compares the runs of two releases of loss-parity, whose own differences must not pass for a framework's."""

import hashlib
from functools import cache
from pathlib import Path

from ..adapters import ADAPTERS
from ..cases.large import is_large
from ..ledger import CAUSES
from ..losses import LOSSES
from ..model.case import Check
from ..oracles.comparison import usage
from .changes import LESS_ACCURATE, ROUNDING, Change, classify, lost_digits
from .numbers import Numbers, alike
from .record import WRONG, Result, Run

OUR_OWN = "numpy"  # the implementation whose code comes with the release
BUDGET_SHIFT = 8  # how far another release's budget is taken to differ, for an element that the run does not keep
NEW_CHECK = Change("gained", "these fail, and are new in loss-parity", notable=True)


@cache
def source_hash() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*")):
        if path.suffix in (".py", ".txt"):  # the lean profile is text
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def is_supported(check: Check, run: Run) -> bool:
    """By the versions of this run, as far as this release's adapters tell."""
    if check.implementation not in ADAPTERS or check.spec.loss not in LOSSES:
        return True
    adapter, versions = ADAPTERS[check.implementation], run.versions_of(check.implementation)
    return not (
        adapter.unsupported(check.spec, versions)
        or adapter.unsupported_on(check.spec, versions, check.mode, check.device)
    )


def _breadth(run: Run) -> int:
    return {"lean": 0, "full": 2}.get(run.settings.get("profile", ""), 1)


def has_leaner_default(old: Run, new: Run) -> bool:
    """The releases that kept no hash of their source ran `quick` by default, so nobody chose the smaller profile."""
    return "source" not in old.environment and [run.settings.get("profile") for run in (old, new)] == ["quick", "lean"]


def is_selected(check: Check, old: Run, new: Run) -> bool:
    """Whether the new run asked for this check of the old one, should the profile hold it."""
    if "check" in new.settings:
        return bool(new.settings["check"] == check.id)
    spec = check.spec
    if is_large(spec.family) or (_breadth(new) < _breadth(old) and not has_leaner_default(old, new)):
        return False
    if spec.family in old.fixtures.keys() - new.fixtures.keys():
        return False
    parts = {
        "implementations": check.implementation,
        "losses": spec.loss,
        "families": spec.family,
        "dtypes": spec.dtype,
        "modes": check.mode,
        "devices": check.device,
    }
    if spec.family in new.fixtures:
        del parts["families"]
    return all(part in (new.settings.get(name) or [part]) for name, part in parts.items())


def _could_have_made(old: Run, check: Check, new: Run) -> bool:
    """Whether the old run would have had this check of the new one, if its release had known it."""
    place = check.implementation, check.mode, check.device
    obstacles = ((gap.implementation, gap.mode, gap.device) for gap in old.gaps if gap.verdict == "not_run")
    return is_selected(check, new, old) and place not in obstacles


def classify_across(before: Result | None, after: Result, old: Run, new: Run) -> Change | None:
    """As `classify`, for runs that two releases made."""
    implementation = after.check.implementation
    same_frameworks = old.versions_of(implementation) == new.versions_of(implementation)
    if before is None:
        is_ours = after.verdict == "fails" and same_frameworks and _could_have_made(old, after.check, new)
        return NEW_CHECK if is_ours else classify(None, after)
    if before.inputs != after.inputs:
        return classify(before, after)
    if implementation == OUR_OWN and after.verdict != "fails":
        return None
    if same_frameworks and after.context and not before.context and "source" not in old.environment:
        return NEW_CHECK  # the releases that kept no hash of their source made only the usual call
    if same_frameworks and before.seen == after.seen and after.seen.error and before.problem is None:
        return None  # the old release knew this exception, and so kept no message to compare
    change = classify(_renamed(before, after, old), after)
    if change == LESS_ACCURATE and not lost_digits(before, after):
        return change if after.usage > 8 * BUDGET_SHIFT * before.usage else ROUNDING
    if not same_frameworks and after.verdict == "fails" and after.problem is None and _sample_usage(after, after) <= 1:
        return change  # the samples cannot tell our budget from the framework's fault, and a false pass is worse
    return ROUNDING if change and _only_judged_otherwise(before, after) else change


def _renamed(before: Result, after: Result, old: Run) -> Result:
    """The old result, with its causes under the names that the new release has for them."""
    versions = old.versions_of(before.check.implementation)

    def current(earlier: tuple[str, ...], later: tuple[str, ...]) -> tuple[str, ...]:
        dropped, added = set(earlier) - set(later), set(later) - set(earlier)
        held_before = all(name in CAUSES and versions.meet(*CAUSES[name].versions) for name in added)
        return later if len(dropped) == len(added) and dropped.isdisjoint(CAUSES) and held_before else earlier

    both_textbook = before.verdict == after.verdict == "agrees"  # so no convention showed on either side
    return before._replace(
        conventions=after.conventions if both_textbook else current(before.conventions, after.conventions),
        defects=current(before.defects, after.defects),
    )


def _only_judged_otherwise(before: Result, after: Result) -> bool:
    """Whether a wrong side has the other's numbers but for rounding, so that only a budget or a cause parts them."""
    wrong, other = (after, before) if after.verdict in WRONG else (before, after)
    if wrong.verdict not in WRONG or before.seen != after.seen or after.seen.error or before.context != after.context:
        return False
    if not {before.problem_kind, after.problem_kind} <= {None, "shape", "dtype"}:
        return False
    if not alike(Numbers.of(other), wrong):
        return False
    if wrong.problem:
        return True  # the shapes and dtypes are the same on both sides
    if other.verdict in WRONG:
        return other.usage / BUDGET_SHIFT <= wrong.usage <= other.usage * BUDGET_SHIFT
    # Hold both samples against one budget. If that tells them apart too, the numbers moved.
    shown, other_shown = _sample_usage(wrong, wrong), _sample_usage(other, wrong)
    return (shown <= 1 or other_shown > 1) and wrong.usage <= BUDGET_SHIFT * max(shown, 1)


def _sample_usage(result: Result, wrong: Result) -> float:
    """By the budgets that the wrong side keeps."""
    used = (usage(result.sample[name], span).max(initial=0) for name, span in wrong.expected.items())
    return float(max(used, default=0))
