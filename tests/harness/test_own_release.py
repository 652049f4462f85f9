"""What our own release changes is no change of a framework. Beside each such thing, a real change still shows."""

from collections import Counter
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from parity.execution.plan import Selection, case_for
from parity.execution.suite import run_suite
from parity.judging.judge import Judge
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.ledger import CAUSES
from parity.model.case import Check
from parity.model.versions import NEWEST
from parity.oracles import formula
from parity.report import of_diff
from parity.runs import file
from parity.runs.accept import Acceptance
from parity.runs.diff import compare
from parity.runs.record import Gap, Run
from parity.worker.wire import Outcome, Output

RELEASED = Path(__file__).with_name("data") / "release-0.1.0.run"
SMALL = "torch/cross_entropy/ordinary/logits/float32/eager/cpu"
WIDE = "torch/cross_entropy/wide-259/logits/float32/eager/cpu"


def run_of(release, *results, **versions):
    workers = {each.check.implementation: {"versions": versions} for each in results}
    environment = {"loss-parity": release, "machine": {}, "variables": {}, "implementations": workers}
    return Run({"profile": "quick"}, {**environment, "interpreter": "", "source": release}, list(results))


def kinds(old, new, releases=("1", "2")):
    return {finding.kind for finding in compare(*map(run_of, releases, (old, new), strict=True)).findings}


@pytest.fixture
def judged(monkeypatch):
    """The result of a check whose gradient is off by so many of today's budgets, under a multiple of the budget."""

    def judged(name, off=0.0, budget=1.0, causes=(), where=...):
        check = Check.from_id(name)
        case, judge = case_for(check.spec), Judge.of(check.implementation, NEWEST, "eager", "cpu")
        subject = Subject(case)
        right = subject.expect(subject.applicable(judge.conventions) + causes).whole()
        right["gradient"].exact[where] += off * right["gradient"].budget[where]
        outputs = {name: Output(span.exact.astype(case.dtype), case.dtype) for name, span in right.items()}
        with monkeypatch.context() as patch:
            patch.setattr(formula, "MULTIPLIER", formula.MULTIPLIER * budget)
            return judge.verdict(check, Subject(case), Observation(Outcome(outputs, "cpu")))

    return judged


@pytest.mark.parametrize("check,where", [(SMALL, ...), (WIDE, ...), (WIDE, (1, 1))], ids=["whole", "sampled", "unkept"])
def test_another_budget(judged, check, where):
    loose, tight = judged(check, 0.6, where=where), judged(check, 0.8, budget=1 / 4, where=where)
    assert (loose.verdict, tight.verdict) == ("agrees", "fails")
    assert kinds(loose, tight) == kinds(tight, loose) == {"drifted"}
    assert kinds(loose, tight, releases=("1", "1")) == {"regressed"}
    assert kinds(loose, judged(check, 10, budget=1 / 4, where=where)) == {"regressed"}
    assert kinds(judged(check, 10, where=where), judged(check, budget=1 / 4)) == {"fixed"}


def test_a_new_failure_outside_the_sample_blocks_if_the_framework_differs(judged):
    old, new = run_of("1", judged(WIDE), torch="2.12"), run_of("2", judged(WIDE, 3, where=(1, 1)), torch="2.13")
    assert [finding.kind for finding in compare(old, new).findings] == ["regressed"]


def test_a_small_regression_under_the_same_budget_shows_across_releases(judged):
    assert kinds(judged(SMALL), judged(SMALL, 1.7)) == {"regressed"}


def test_a_tighter_budget_is_no_loss_of_accuracy(judged):
    old, new = judged(SMALL, 0.1, budget=4), judged(SMALL, 0.2, budget=1 / 2)
    new = new._replace(usage=0.6)
    for releases, notable in ((("1", "2"), False), (("1", "1"), True)):
        (finding,) = compare(*map(run_of, releases, (old, new), strict=True)).findings
        assert (finding.kind, finding.notable) == ("drifted", notable)


def test_another_budget_under_a_wrong_answer(judged):
    old = judged(SMALL, 100)
    assert kinds(old, judged(SMALL, 100.3, budget=1 / 3)) == {"drifted"}
    assert kinds(old, judged(SMALL, 200, budget=1 / 3)) == {"changed"}


def test_a_renamed_convention(judged):
    """Where the inputs are ill-conditioned, two right answers may differ by more than a few roundings."""
    check = "torch/cross_entropy/ordinary/logits,reduction=mean,weights=class/float32/eager/cpu"
    old = judged(check)
    assert old.verdict == "by_design"
    new = old._replace(digest=0, sample={name: each * np.float32(1.0001) for name, each in old.sample.items()})
    earlier = old._replace(conventions=("its-earlier-name", *old.conventions[1:]))
    assert kinds(earlier, new) == {"drifted"}
    assert kinds(earlier, judged(check, 50)) == {"regressed"}
    assert kinds(earlier, new._replace(conventions=old.conventions[1:])) == {"changed"}


def test_a_convention_that_came_with_the_framework_is_no_new_name(judged):
    newer = next(each for each in CAUSES.values() if len(each.versions) == 1 and ">=" in each.versions[0])
    package = newer.versions[0].partition(">")[0]
    old = judged(SMALL)._replace(verdict="by_design", conventions=("its-earlier-name",))
    new = old._replace(conventions=(newer.name,), digest=0, sample={n: 2 * each for n, each in old.sample.items()})
    diff = compare(run_of("1", old, **{package: "0.0.1"}), run_of("2", new, **{package: "99"}))
    assert [finding.kind for finding in diff.blocking] == ["changed"]


def test_a_renamed_or_newly_listed_defect(judged):
    check, defect = "optax/cross_entropy/offset+1e8/logits/float32/eager/cpu", CAUSES["offset-cancels"]
    new = judged(check, 1000)._replace(verdict="known_defect", defects=(defect.name,))
    rounded = judged(check, 1000.3)
    assert (rounded.verdict != "agrees", rounded.digest != new.digest) == (True, True)
    renamed = rounded._replace(verdict="known_defect", defects=("its-earlier-name",))
    assert kinds(renamed, new) == kinds(rounded._replace(verdict="fails", defects=()), new) == {"drifted"}
    other = new._replace(sample={name: each + 1 for name, each in new.sample.items()})
    (finding,) = compare(run_of("1", renamed), run_of("2", other)).findings
    assert (finding.kind, finding.cause) == ("changed", "other numbers under offset-cancels")


def test_the_numpy_implementation_is_ours(judged):
    old = judged(SMALL.replace("torch", "numpy"))
    wider = old.seen.types | {"value": old.seen.value._replace(dtype="float64")}
    for new in (judged(old.id, 0.9), old._replace(seen=old.seen._replace(types=wider))):
        assert kinds(old, new) == set()
        assert kinds(old, new, releases=("1", "1")) != set()
    assert kinds(old, judged(old.id, 50)) == {"regressed"}


@pytest.fixture
def released():
    return file.load(RELEASED)


def later(run, keep=lambda check: True, **settings):
    """The run as another release would make it."""
    results = [result for result in run.results if keep(result.check)]
    environment = deepcopy(run.environment) | {"loss-parity": "9"}
    return replace(run, results=results, settings=run.settings | settings, environment=environment, gaps=Counter())


def lost(old, new):
    return {finding.cause for finding in compare(old, new).findings if finding.kind == "lost"}


def test_a_case_that_left_its_profile_is_noted_and_not_lost(released):
    new = later(released, lambda check: check.spec.family != "zeros")
    diff, count = compare(released, new), len(released.results) - len(new.results)
    assert (diff.status, diff.findings) == (0, [])
    assert f"{count} checks of the old run are ones that this loss-parity no longer makes." in diff.notes
    assert lost(released, replace(new, environment=released.environment)) == {"not in the selection"}


@pytest.mark.parametrize(
    "settings",
    [{"families": ["ordinary", "wide-259"]}, {"losses": ["huber"]}, {"dtypes": ["float16"]}, {"check": SMALL}],
    ids=str,
)
def test_a_check_that_the_selection_left_out_is_lost(released, settings):
    assert lost(released, later(released, lambda check: check.spec.family != "zeros", **settings)) == {
        "not in the selection"
    }


def test_a_smaller_profile_loses_checks(released):
    released.settings["profile"] = "full"
    assert lost(released, later(released, lambda check: check.spec.family != "zeros", profile="quick"))


def test_a_run_from_before_the_lean_profile(released):
    few = {result.id for result in released.results[:5]}
    lean = later(released, lambda check: check.id in few, profile="lean")
    diff = compare(released, lean)
    assert diff.status == 0
    assert any("were not compared, because the default profile" in note for note in diff.notes)
    for worker in lean.environment["implementations"].values():
        worker["versions"]["numpy"] = "9"
    upgraded = compare(released, lean)
    assert (upgraded.status, upgraded.doubt.endswith("--profile quick")) == (2, True)
    released.environment["source"] = "of a release that has lean"
    assert lost(released, lean) == {"not in the selection"}


def test_a_failing_check_that_the_old_run_left_out_is_not_new_in_loss_parity(judged):
    def status(gaps=(), **settings):
        old = run_of("1", judged(SMALL))
        old = replace(old, settings=old.settings | settings, gaps=Counter(gaps))
        return compare(old, run_of("2", judged(SMALL), judged(WIDE, 50)._replace(id=on_a_gpu))).status

    on_a_gpu, no_gpu = WIDE.replace("cpu", "cuda"), Gap("torch", "mse", "float32", "eager", "cuda", "not_run", "none")
    assert status() == 0
    assert status(families=["ordinary"]) == status(profile="lean") == status([no_gpu]) == 1


def test_a_check_that_can_no_longer_run_is_lost(released):
    new = later(released, lambda check: check.implementation != "torch")
    new.gaps[Gap("torch", "huber", "float32", "eager", "cpu", "not_run", "torch is not installed")] = 1
    assert lost(released, new) == {"torch is not installed"}


def test_a_check_that_the_framework_no_longer_supports_is_lost(judged):
    kept = judged(SMALL)._replace(id="keras-tensorflow/mse/ordinary/values,entry=class/float32/eager/cpu")
    half = kept._replace(id=kept.id.replace("float32", "float16"))
    assert lost(run_of("1", kept, half, keras="3.16.0"), run_of("2", kept, keras="2.15.0")) == {
        "unsupported in this version"
    }


def test_a_diff_that_compares_almost_nothing_is_no_pass(released):
    few = {result.id for result in released.results[:5]}
    report = of_diff.report(compare(released, later(released, lambda check: check.id in few)))
    assert (report.status, report.headline.partition(":")[0]) == (2, "INCONCLUSIVE")


def test_a_finding_that_was_accepted_by_its_summary_stays_accepted(judged):
    """The traits that a summary names depend on which other checks ran."""
    smoothed = SMALL.replace("logits", "logits,smoothing=0.1")
    old, new = (run_of("1", judged(smoothed, off)) for off in (0, 50))
    for summary, status in (
        (compare(old, new).findings[0].summary, 0),
        ("cross_entropy/nll, label smoothing, float32: wrong numbers", 0),
        ("every loss: wrong numbers", 0),
        ("cross_entropy, label smoothing, float16: wrong numbers", 1),
        ("cross_entropy, label smoothing: raises ValueError", 1),
        ("nll: wrong numbers", 1),
    ):
        assert compare(old, new, [Acceptance("why", finding=summary)]).status == status, summary


def test_a_run_of_the_first_release_is_still_a_baseline(pool, need, released):
    need("torch")
    names = ("implementations", "losses", "dtypes", "modes", "devices", "families")
    diff = compare(released, run_suite(pool, Selection(*(tuple(released.settings[name]) for name in names))))
    assert (diff.status, diff.compared > len(released.results) / 2) == (0, True)
    if diff.old.versions == diff.new.versions:
        assert {finding.kind for finding in diff.findings} <= {"gained", "drifted"}


def test_a_new_check_that_fails_does_not_look_right(judged):
    old, new = run_of("1", judged(SMALL)), run_of("2", judged(SMALL), judged(WIDE, 100))
    report = of_diff.report(compare(old, new))
    assert "1 checks that are new in loss-parity fail" in report.headline
    assert report.cell("cross_entropy", report.columns[0]).text == "1 new and failing"
