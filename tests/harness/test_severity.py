"""Severity, one finding for one cause, and what a gate lets pass. The faults are planted in right answers."""

import gzip
import json
import re
import shlex
from collections import Counter
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import parity as api
from parity.cli import main
from parity.execution.plan import case_for
from parity.judging.judge import Judge
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.ledger import CAUSES
from parity.model.case import Check
from parity.model.versions import NEWEST
from parity.report import change_example, markdown, of_diff, of_run, portable, terminal
from parity.report import json as as_json
from parity.runs import baseline, file, findings, pair, relating
from parity.runs.accept import Acceptance
from parity.runs.changes import Rating, caused_by
from parity.runs.diff import compare
from parity.runs.gate import Gate
from parity.runs.grading import ROUNDING_DEFECTS
from parity.runs.record import Gap, Run
from parity.worker.wire import Outcome, Output

# Real runs of keras-torch: cross_entropy, categorical and bce, eager.
KERAS_OLD, KERAS_NEXT, KERAS_NEW = (
    Path(__file__).with_name("data") / f"keras-{version}.run" for version in ("3.13.2", "3.15.1", "3.16.0")
)


def name(family="ordinary", loss="cross_entropy", options="logits", dtype="float32", on="torch"):
    return f"{on}/{loss}/{family}/{options}/{dtype}/eager/cpu"


@cache
def subject_of(spec):
    return Subject(case_for(spec))


def answer(check_id, value=None, gradient=None, dtype=None, error="", message="no"):
    """The right answer, with its value and its gradient passed through these functions."""
    check = Check.from_id(check_id)
    subject, judge = subject_of(check.spec), Judge.of(check.implementation, NEWEST, "eager", "cpu")
    if error:
        return judge.verdict(check, subject, Observation(Outcome(error=error, message=message)))
    valid = subject_of(check.spec._replace(family="ordinary")) if subject.case.invalid else subject
    right, dtype = valid.expect(valid.applicable(judge.conventions)).whole(), dtype or check.spec.dtype
    spoil = {"value": value or np.copy, "gradient": gradient or np.copy}
    outputs = {key: Output(np.asarray(spoil[key](span.exact), dtype), dtype) for key, span in right.items()}
    return judge.verdict(check, subject, Observation(Outcome(outputs, "cpu")))


def times(factor):
    return lambda numbers: numbers * factor


def run_of(*results, **environment):
    workers = {each.check.implementation: {"versions": {}} for each in results}
    usual = {"machine": {}, "variables": {}, "implementations": workers, "interpreter": ""}
    return Run({"profile": "quick", "seed": 0}, usual | environment, list(results))


def changed(check, old, new):
    steady = answer(name(loss="mse", options="values"))
    return compare(run_of(steady, answer(check, **old)), run_of(steady, answer(check, **new)))


INVALID, DOUBLED = name("label-too-large"), {"value": times(2)}
GRADES = {
    "other numbers": (name(), {}, {"value": times(1.01)}, "regressed high"),
    "another gradient": (name(), {}, {"gradient": times(2)}, "regressed high"),
    "a mask": (name("masked"), {}, {"value": times(np.nan)}, "regressed high"),
    "half precision": (name(dtype="float16"), {}, DOUBLED, "regressed high"),
    "a new exception": (name(), {}, {"error": "ValueError"}, "regressed high"),
    "a fix": (name(), DOUBLED, {}, "fixed high"),
    "wrong in another way": (name(), DOUBLED, {"value": times(3)}, "changed high"),
    "a small offset": (name("offset+1e2"), {}, DOUBLED, "regressed high"),
    "a far offset": (name("offset+1e8"), {}, DOUBLED, "regressed medium"),
    "a fix on a far offset": (name("offset+1e8"), DOUBLED, {}, "fixed medium"),
    "a hidden NaN": (name("nan"), {}, {"value": np.nan_to_num}, "regressed high"),
    "a crash on a far offset": (name("offset+1e8"), {}, {"error": "crash"}, "regressed high"),
    "float32's digits": (name(dtype="float64"), {}, {"value": np.float32}, "regressed medium"),
    "more than those": (name(dtype="float64"), {}, {"value": times(1.001)}, "regressed high"),
    "another dtype": (name(), {}, {"dtype": "float64"}, "regressed medium"),
    "another dtype and number": (name(), {}, {"dtype": "float64", "value": times(1.01)}, "regressed high"),
    "invalid input returns": (INVALID, {"error": "IndexError"}, {}, "changed medium"),
    "invalid input raises": (INVALID, {}, {"error": "IndexError"}, "changed medium"),
    "another exception": (INVALID, {"error": "IndexError"}, {"error": "ValueError"}, "changed low"),
    "a crash for an exception": (INVALID, {"error": "IndexError"}, {"error": "crash"}, "regressed high"),
    "a hang for an exception": (name(), {"error": "IndexError"}, {"error": "hang"}, "changed high"),
    "rounding": (name(), {}, {"value": times(1 + 1e-7)}, "drifted low"),
}


@pytest.mark.parametrize("case", GRADES)
def test_a_change_is_graded_and_blocks_from_the_bar_up(case):
    *sides, expected = GRADES[case]
    diff = changed(*sides)
    (finding,) = diff.findings
    assert f"{finding.kind} {finding.severity}" == expected
    statuses = [diff.through(Gate(bar)).status for bar in ("high", "medium", "low")]
    blocked = {"high": [1, 1, 1], "medium": [0, 1, 1], "low": [0, 0, 1]}[finding.severity]
    assert statuses == ([0, 0, 0] if finding.kind in ("fixed", "drifted") else blocked)


def test_a_lost_check_blocks_at_any_bar():
    steady = answer(name())
    assert compare(run_of(steady, answer(name("offset+1e8"))), run_of(steady)).through(Gate("high")).status == 1


def test_a_marked_loss_of_accuracy_blocks_only_at_the_lowest_bar():
    old = answer(name())
    diff = compare(run_of(old), run_of(old._replace(usage=0.9, digest=0)))
    assert [diff.through(Gate(bar)).status for bar in ("medium", "low")] == [0, 1]
    assert "1 less accurate" in of_diff.report(diff.through(Gate("low"))).headline


def test_the_defects_that_count_as_rounding_are_in_the_ledger():
    assert CAUSES.keys() >= ROUNDING_DEFECTS


FAMILIES = ("ordinary", "small", "one-row")
REDUCTIONS = ("values,entry=class", "values,entry=class,reduction=mean", "values,entry=class,reduction=sum")


def found(spoil, losses=("mse", "l1"), on=("torch",)):
    """The implementations and losses of each finding. `spoil` gives a check's fault."""
    checks = [
        name(f, loss, options, on=each) for each in on for loss in losses for f in FAMILIES for options in REDUCTIONS
    ]
    run = run_of(*(answer(check, **(spoil(check) or {})) for check in checks))
    return sorted((each.implementation, *each.losses) for each in findings.of_run(run) if each.kind == "fails")


def test_one_fault_in_two_losses_and_backends_is_one_finding():
    on = ("keras-jax", "keras-torch")
    assert found(lambda check: "=mean" in check and DOUBLED, on=on) == [("keras-jax, keras-torch", "l1", "mse")]


@pytest.mark.parametrize(
    "of_mse,of_l1",
    [
        (DOUBLED, {"value": times(1.01)}),
        (DOUBLED, {"gradient": times(2)}),
        (DOUBLED, {"value": times(np.nan)}),
        ({"error": "ValueError", "message": "bad axis"}, {"error": "ValueError", "message": "no such weight"}),
    ],
)
def test_unrelated_faults_are_two_findings(of_mse, of_l1):
    assert found(lambda check: of_mse if "/mse/" in check else of_l1) == [("torch", "l1"), ("torch", "mse")]


def test_faults_on_other_inputs_or_in_unrelated_frameworks_are_two_findings():
    assert len(found(lambda check: ("=mean" if "/mse/" in check else "/small/") in check and DOUBLED)) == 2
    assert len(found(lambda check: DOUBLED, losses=("mse",), on=("torch", "keras-jax"))) == 2


def test_one_exception_is_one_finding_whatever_its_numbers():
    def spoil(check):
        return {"error": "ValueError", "message": f"got float{len(check)} of shape ({len(check)}, 5) at {len(check)}"}

    assert found(spoil) == [("torch", "l1", "mse")]


def test_a_title_counts_many_losses():
    checks = [name(loss=loss, options="values") for loss in ("mse", "l1", "huber", "smooth_l1")]
    finding = findings.Finding("fails", "torch", "wrong numbers", ["float32"], checks, checks[0])
    assert finding.summary == "4 losses, float32: wrong numbers"


def with_element(place, number):
    def spoil(numbers):
        numbers = numbers.copy()
        numbers[place] = number
        return numbers

    return spoil


@pytest.mark.parametrize(
    "check,old,new",
    [
        (name(), {"value": times(np.nan)}, {"value": times(np.nan), "gradient": times(2)}),
        (name("nan"), {}, {"dtype": "float64"}),
        (
            name("wide-259"),
            {"value": times(np.nan)},
            {"value": times(np.nan), "gradient": with_element((1, 1), np.nan)},
        ),
        (name("wide-259"), {}, {"gradient": with_element((1, 1), 5)}),
    ],
)
def test_an_example_shows_the_change(check, old, new):
    facts = dict(change_example.facts(answer(check, **old), answer(check, **new)))
    assert facts["old"] != facts["new"]
    assert not (facts["old"].startswith("nan") and facts["new"].startswith("nan"))


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """The command line, in this process."""
    monkeypatch.chdir(tmp_path)

    def command(*words):
        status = main(list(map(str, words)))
        return status, "".join(capsys.readouterr())

    return command


def test_a_real_upgrade_reads_in_one_screen(command):
    status, text = command("diff", KERAS_OLD, KERAS_NEW, "--json", "d.json", "--junit", "d.xml")
    assert (status, len(text.splitlines()) <= 48) == (1, True)
    changes = json.loads(Path("d.json").read_text())["changes"]
    assert (changes[0]["kind"], changes[0]["severity"], changes[0]["blocks"]) == ("fixed", "high", False)
    severities = [change["severity"] for change in changes]
    assert severities == sorted(severities, key=["high", "medium", "low"].index)
    causes = Counter({change["finding"]: change["summary"].partition(": ")[2] for change in changes}.values())
    assert {"smoothing-counts-last-axis", "float64-returned-as-float32"} <= causes.keys()
    assert set(causes.values()) == {1}
    assert all(cause in text for cause in causes if cause not in ("rounding", "newly run"))
    assert all(each["example"].get("old") != each["example"]["new"] for each in changes if each["kind"] != "drifted")
    assert "fixed, high" in "".join(ElementTree.parse("d.xml").getroot().itertext())
    assert command("diff", KERAS_OLD, KERAS_NEW, "--verbose")[1].count("parity run --check") > len(causes)


def test_a_diff_leaves_out_the_rows_of_many_unchanged_losses(capsys):
    steady = [answer(name())._replace(id=name(loss=f"loss{number}")) for number in range(20)]
    report = of_diff.report(compare(run_of(*steady, answer(name())), run_of(*steady, answer(name(), **DOUBLED))))
    for verbose in (False, True):
        terminal.show(report, verbose)
        text = capsys.readouterr().out
        assert ("loss19" in text, "✗ 1 regressed" in text) == (verbose, True)


def test_fixes_do_not_crowd_what_blocks_out_of_a_comment(monkeypatch):
    report = of_diff.report(compare(*pair.load(KERAS_OLD, KERAS_NEW)))
    monkeypatch.setattr(markdown, "LIMIT", len(markdown.render(report)) * 3 // 4)
    text = markdown.render(report)
    assert all(item.commands["rerun"] in text for item in report.items if report.blocks(item))


def test_two_files_that_are_read_together_give_the_same_report(monkeypatch, tmp_path):
    def reported(runs):
        return as_json.render(of_diff.report(compare(*runs)))

    monkeypatch.setattr(pair, "BLOCK", 5000)
    runs, expected = pair.load(KERAS_OLD, KERAS_NEW), reported(map(file.load, (KERAS_OLD, KERAS_NEW)))
    assert reported(runs) == expected
    assert {id(result) for result in runs[0].results} & {id(result) for result in runs[1].results}
    text = gzip.decompress(KERAS_NEW.read_bytes())
    (other := tmp_path / "other.run").write_bytes(gzip.compress(json.dumps(json.loads(text)).encode(), 1))
    assert reported(pair.load(KERAS_OLD, other)) == expected
    other.write_bytes(KERAS_NEW.read_bytes()[:-5])
    with pytest.raises(api.ParityError, match="truncated"):
        pair.load(KERAS_OLD, other)


def test_accepted_changes_stay_accepted_at_the_next_release(tmp_path):
    path = tmp_path / "accept.toml"
    assert api.diff(KERAS_OLD, KERAS_NEXT, write_accept=path, reason="looked at").ok
    accepted = {each.cause for each in api.diff(KERAS_OLD, KERAS_NEXT).blocking}
    bare, later = api.diff(KERAS_OLD, KERAS_NEW), api.diff(KERAS_OLD, KERAS_NEW, accept=path)
    fixed = {each.cause for each in bare.changes if each.kind == "fixed"}
    stale = re.findall(r"matches nothing: (.*) \(looked at", repr(later))
    assert stale == sorted(accepted & fixed) == ["ignore-class-overwrites-weights"]
    assert {each.cause for each in later.blocking} >= {each.cause for each in bare.blocking} - accepted != set()
    for finding in later.blocking:
        for change, _ in map(finding.rating, finding.checks):
            assert set(change.catalogued or [change.cause]) - accepted


@pytest.mark.parametrize("step", [1, -1], ids=["begins", "ends"])
def test_an_accepted_cause_does_not_accept_its_undoing(tmp_path, step):
    right, path = answer(name()), tmp_path / "accept.toml"
    other = answer(name(), **DOUBLED)._replace(verdict="by_design", conventions=("last-axis-mean",))
    old, new = [run_of(right), run_of(other)][::step]
    assert compare(old, new).through(Gate(write_accept=path, reason="looked at")).status == 0
    assert ("ends = true" in path.read_text(), "pinned" in path.read_text()) == (step < 0, False)
    assert [compare(*runs).through(Gate(accept=path)).status for runs in ((old, new), (new, old))] == [0, 1]


def test_a_summary_in_the_words_of_release_0_2_is_still_accepted():
    known = answer(name(), **DOUBLED)._replace(verdict="known_defect", defects=("offset-cancels",))
    runs = run_of(known), run_of(answer(name(), value=times(3)))
    for cause, status in (("offset-cancels", 0), ("wrong in another way", 1), ("", 1)):
        assert compare(*runs, [Acceptance("why", finding=f"cross_entropy: {cause}")]).status == status


def test_a_dtype_that_was_wrong_before_is_not_the_change():
    (finding,) = changed(name(), {"dtype": "float64"}, {"dtype": "float64", **DOUBLED}).findings
    assert (finding.kind, finding.cause) == ("regressed", "wrong numbers")


@pytest.mark.parametrize("spoil,severity", [({}, "medium"), ({"value": times(1.001)}, "high")])
def test_a_run_grades_float32_for_float64_as_a_diff_does(spoil, severity):
    check, narrow = name(dtype="float64"), {"dtype": "float32", **spoil}
    assert findings.of_run(run_of(answer(check, **narrow)))[0].severity == severity
    assert changed(check, {}, narrow).findings[0].severity == severity


def test_a_fault_on_every_input_is_shown_on_ordinary_ones():
    run = run_of(*(answer(name(family), **DOUBLED) for family in ("zeros", "one-row", "ordinary")))
    assert [finding.example for finding in findings.of_run(run)] == [name()]


def test_a_check_with_two_causes_goes_to_the_one_that_is_usually_worse():
    def rated(severity, *causes):
        return name(), Rating(caused_by("fixed", causes), severity)

    ratings = [rated("high", "mild", "grave"), rated("high", "grave"), rated("high", "mild")]
    assert next(relating.signs(ratings + [rated("medium", "mild")] * 3, {}, {})).entry == "grave"


def test_findings_that_block_and_do_not_fit_are_counted(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "MOST", 1)
    wrong = [answer(name(), **DOUBLED), answer(name("small"), error="ValueError")]
    terminal.show(of_diff.report(compare(run_of(*(answer(each.id) for each in wrong)), run_of(*wrong))))
    assert "and 1 more findings (1 blocking)" in capsys.readouterr().out


def test_a_cause_that_is_accepted_swallows_nothing_else(tmp_path):
    path = tmp_path / "accept.toml"
    rights = [answer(name(family, loss)) for family in ("offset+1e8", "offset+1e4") for loss in ("cross_entropy",)]
    rights += [answer(name(loss="mse", options="values")), answer(name())]

    def spoiled(right, *defects):
        wrong = answer(right.id, value=times(np.nan if right is rights[3] else 2))
        return wrong._replace(verdict="known_defect" if defects else "fails", defects=defects)

    def status(new, **gate):
        results = [new if new.id == each.id else each for each in rights]
        return compare(run_of(*rights), run_of(*results)).through(Gate(**gate or {"accept": path})).status

    assert status(spoiled(rights[0], "offset-cancels"), write_accept=path, reason="small logits") == 0
    assert status(spoiled(rights[1], "offset-cancels")) == 0
    assert status(spoiled(rights[0])) == 1
    assert status(spoiled(rights[0], "offset-cancels", "offset-cancels-in-smoothing")) == 1
    assert status(spoiled(rights[2], "offset-cancels")) == 1  # in another loss
    assert status(spoiled(rights[3], "offset-cancels")) == 1  # more severe
    both = spoiled(rights[0], "offset-cancels", "offset-cancels-in-smoothing")
    path.unlink()
    assert (status(both, write_accept=path, reason="small logits"), status(both)) == (0, 0)
    assert status(spoiled(rights[0], "offset-cancels-in-smoothing")) == 1


def test_a_run_blocks_by_severity_and_takes_an_accept_file(command):
    file.save(run_of(answer(name()), answer(name("offset+1e8"), **DOUBLED)), Path("a.run"))
    file.save(run_of(answer(name(), **DOUBLED), answer(name("offset+1e8"), **DOUBLED)), Path("b.run"))
    assert command("report", "a.run")[0] == 1
    status, text = command("report", "a.run", "--fail-on", "high")
    assert (status, "1 medium (below high)" in text) == (0, True)
    assert command("report", "a.run", "--write-accept", "a.toml", "--reason", "far")[0] == 0
    assert command("report", "a.run", "--accept", "a.toml")[0] == 0
    status, text = command("report", "b.run", "--accept", "a.toml")
    assert (status, "1 high, 1 accepted" in text) == (1, True)
    assert command("report", "a.run", "--fail-on", "hihg")[0] == 2


SMALL = ("run", "--impl", "numpy", "--loss", "mse", "--family", "one-row", "--dtype", "float32", "--device", "cpu")


def test_a_baseline(command):
    assert command(*SMALL, "--loss", "l1", "--out", "base.run")[0] == 0
    status, text = command(*SMALL, "--baseline", "base.run")
    assert (status, "outside this selection" in text) == (0, True)
    stored = file.load(Path("base.run"))
    stored.results = [
        each._replace(
            verdict="by_design",
            conventions=("x",),
            digest=0,
            sample={key: 2 * array for key, array in each.sample.items()},
        )
        for each in stored.results
    ]
    file.save(stored, Path("other.run"))
    assert command(*SMALL, "--baseline", "other.run")[0] == 1
    for words, told in (("--seed 1", "pass --seed 0"), ("--out base.run", "would overwrite"), ("--shard 1/2", "merge")):
        status, text = command(*SMALL, "--baseline", "base.run", *words.split())
        assert (status, told in text) == (2, True)


@pytest.mark.long
def test_a_run_takes_its_baseline_s_profile(command):
    def profile(*words):
        assert command(*SMALL, *words, "--out", "new.run")[0] == 0
        return file.load(Path("new.run")).settings["profile"]

    assert command(*SMALL, "--profile", "quick", "--out", "base.run")[0] == 0
    assert (profile(), profile("--baseline", "base.run")) == ("lean", "quick")
    assert profile("--baseline", "base.run", "--profile", "lean") == "lean"


def test_a_baseline_passes_an_old_failure_but_not_a_check_that_cannot_run():
    old = run_of(answer(name(), **DOUBLED), answer(name(loss="mse", options="values")))
    assert baseline.compared(old, old).status == 0
    old.settings["profile"], new = "full", run_of(old.results[0])
    assert baseline.compared(old, new).status == 0
    new.gaps[Gap("torch", "mse", "float32", "eager", "cpu", "not_run", "no compiler")] = 1
    assert baseline.compared(old, new).status == 1


def test_commands_hold_no_path_of_the_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wrong = answer(name(), **DOUBLED)._replace(id=name("fixture-batch"))
    flags = {"XLA_FLAGS": "--xla_dump_to=/home/ann/dump --fast"}
    built = run_of(wrong, requirements=["torch @ file:///home/ann/torch-9-py3-none-any.whl"], variables=flags)
    own = run_of(wrong, interpreter="/home/ann/env/bin/python")
    for run in (built, own):
        run.settings["fixtures"] = [{"family": "fixture-batch", "path": "/home/ann/batch.npz"}]
    reports = of_run.report(own), of_diff.report(compare(run_of(answer(name())._replace(id=wrong.id)), built))
    texts = [text for report in reports for text in report.items[0].commands.values()]
    assert "ann" not in " ".join(texts)
    words = {word for text in texts for word in shlex.split(text)}
    assert {"batch.npz", "./torch-9-py3-none-any.whl", "XLA_FLAGS=--fast"} <= words


def test_a_relative_path_stays_as_it_was_typed():
    assert portable.path("../data/batch.npz") == "../data/batch.npz"


@pytest.mark.parametrize("typed,told", [("nonsense", "tversky"), ("CrossEntropyLoss", "did you mean cross_entropy")])
def test_an_unknown_loss(command, typed, told):
    status, text = command("run", "--loss", typed)
    assert (status, told in text) == (2, True)
