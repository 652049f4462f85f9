"""The record of what each release showed is made truly, agrees with the ledger, and is what its page says."""

import runpy
from dataclasses import replace
from pathlib import Path

import pytest

from parity.execution.plan import Selection
from parity.execution.suite import run_suite
from parity.ledger import CAUSES, DEFECTS, seen
from parity.ledger.seen import Survey
from parity.ledger.verified import should_show
from parity.model.versions import Versions
from parity.tools import survey

ENTRY = CAUSES["masked-logit-dense"]


def made_up(release, shown=(), absent=(), implementation="keras-torch", scope="small"):
    return Survey(implementation, {"keras": release}, "3.14", scope, 100, 0, shown, absent)


def test_the_page_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "make_releases.py"))
    assert script["page"](seen.stored()) == script["PAGE"].read_text("utf-8"), "run `make docs`"


def test_every_surveyed_release_passed():
    assert len(seen.stored()) > 20
    assert [(each.implementation, each.release) for each in seen.stored() if each.fails] == []


def test_each_entry_covers_the_releases_that_showed_it():
    outside = [
        (name, each.implementation, each.release)
        for each in seen.stored()
        for name in each.shown
        if name in CAUSES and not Versions(each.versions).meet(*CAUSES[name].versions)
    ]
    assert outside == []


def test_no_defect_claims_a_release_on_which_it_was_absent():
    claimed = [
        (entry.name, each.implementation, each.release)
        for each in seen.stored()
        for entry in DEFECTS
        if entry.name in each.absent
        and Versions(each.versions).meet(*entry.versions)
        and should_show(entry, each.implementation, Versions(each.versions), "cpu")
    ]
    assert claimed == []


def test_a_range_ends_where_the_defect_was_absent_and_not_where_it_was_not_run():
    name = (ENTRY.name,)
    surveys = [made_up("3.10.0", name), made_up("3.9.2"), made_up("3.8.0", name), made_up("3.11.3", absent=name)]
    surveys += [made_up("3.12.4", name), made_up("3.12.4", absent=name, implementation="keras-jax"), made_up("3.13.2")]
    sightings = seen.sightings(ENTRY, "keras", surveys)
    assert list(sightings.values()) == ["shown", "not run", "shown", "absent", "shown", "not run"]
    assert seen.seen_range(ENTRY, surveys) == "keras 3.8.0 to 3.10.0, 3.12.4"
    assert seen.seen_range(CAUSES["offset-cancels"], surveys) == ""


def test_a_run_of_the_examples_adds_to_a_wider_survey():
    wider = made_up("3.8.0", shown=("general",), absent=("mended",))
    updated = survey.with_examples(wider, made_up("3.8.0", ("new",), ("general", "never"), scope="examples"))
    assert (updated.scope, updated.shown, updated.absent) == ("small", ("general", "new"), ("mended", "never"))


def test_a_real_run_tells_shown_from_absent_and_from_not_run(pool, need):
    need("torch")
    if not pool.versions("torch").meet("torch>=2.3"):
        pytest.skip("this release still has the mended defect")
    shown, mended, left_out = ENTRY, CAUSES["smooth-l1-slope-at-zero"], CAUSES["junk-in-ignored-row"]
    families = (shown.family, mended.family, CAUSES["mean-over-weights"].family)
    plan = [case for case in survey.plan_of("examples") if case.spec.family in families]
    run = run_suite(pool, Selection(("torch",), devices=("cpu",)), plan=plan)
    made = survey.summary(run, "torch", "examples", "3.14")
    assert (made.shown, made.absent) == ((shown.name, "mean-over-weights"), (mended.name,))
    assert (made.checks, made.fails) == (3, 0)
    assert seen.sightings(left_out, "torch", [made]) == {made.release: "not run"}

    failed = replace(run, results=[result._replace(verdict="fails") for result in run.results])
    made = survey.summary(failed, "torch", "examples", "3.14")
    assert (made.shown, made.absent, made.fails) == ((), (), 3)


def test_a_release_that_cannot_be_run_keeps_its_record(tmp_path, capsys):
    stored = Survey("torch", {"torch": "1.0.0"}, "2.1", "small", 100, 0, (ENTRY.name,), ())
    seen.save([stored], path := tmp_path / "seen.json")
    assert survey.main(["--file", str(path)]) == 2
    assert "torch 1.0.0 was not run: python2.1 is not on the PATH" in capsys.readouterr().err
    assert seen.load(path) == (stored,)
