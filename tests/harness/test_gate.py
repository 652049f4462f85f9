"""Severity, `fail_on` and accept files, on runs whose loss and outputs are not the suite's."""

import json
import sysconfig
from xml.etree import ElementTree

import numpy as np
import pytest

from parity import ParityError
from parity.judging.observation import Observation
from parity.report import html, junit, markdown, terminal
from parity.report import json as as_json
from parity.report.model import Item, story
from parity.runs.findings import Finding
from parity.runs.gate import Gate
from parity.runs.record import Result, Run
from parity.tools.check.gate import decide
from parity.worker.blame import where
from parity.worker.wire import Outcome, Output

TEST = "def test_it():\n    assert a < b  # ``` </pre> [bold]\x1b\n"
ENVIRONMENT = {"implementations": {}, "machine": {}, "variables": {}, "interpreter": ""}


def result(family, verdict="fails", scale=1.0):
    seen = Observation(Outcome({name: Output(scale * np.arange(99.0), "float64") for name in ("loss", "reward")}))
    check = f"kernel/reference/{family}/plain/float32/eager/cpu"
    return Result(check, "hash", verdict, seen.seen, seen.digest, seen.sample, seen.totals)


def item(severity, *results):
    checks = [each.id for each in results]
    return Item(
        Finding("fails", "kernel", f"a {severity} fault", [], checks, checks[0], severity=severity), [], {}, TEST
    )


def decided(gate, *severities, scale=1.0, doubt=""):
    failures = [result(f"family-{severity}", scale=scale) for severity in severities]
    run = Run({}, ENVIRONMENT, [result("ordinary", "agrees"), *failures])
    return decide(gate, run, map(item, severities, failures, strict=False), [], "mine", doubt)


@pytest.mark.parametrize("fail_on,statuses", [("high", [1, 0, 0]), ("medium", [1, 1, 0]), ("low", [1, 1, 1])])
def test_severity_decides_the_status(fail_on, statuses):
    assert [decided(Gate(fail_on), each).status for each in ("high", "medium", "low")] == statuses


def test_the_worst_comes_first():
    report = decided(Gate(), "low", "high", "medium")
    assert [each.finding.severity for each in report.items] == ["high", "medium", "low"]
    assert "findings: 1 high, 1 medium, 1 low (below medium)" in report.headline


def test_a_failure_that_is_unrated_or_in_no_finding_blocks():
    assert decided(Gate("high"), None).status == 1
    assert decide(Gate("high"), Run({}, ENVIRONMENT, [result("ordinary")]), [], [], "mine").status == 1


def test_a_pass_shows_its_findings_in_every_format(capsys):
    report = decided(Gate("high"), "medium")
    assert report.headline.startswith("PASS: 1 of 2 checks fail, but none blocks; findings: 1 medium (below high)")
    terminal.show(report)
    suite = ElementTree.fromstring(junit.render(report))
    assert suite.find(".//failure") is None
    for text in (
        capsys.readouterr().out,
        markdown.render(report),
        story(report.items[0]),
        suite.findtext(".//system-out"),
    ):
        assert "fails, medium" in text and "\x1b" not in text and "✗" not in text
        assert "    def test_it():\n    " in text and "        assert a < b  # ``` </pre> [bold]" in text
    page = html.render(report)
    assert (
        'data-kind="fails" data-severity="medium"' in page
        and "def test_it():\n    assert a &lt; b  # ``` &lt;/pre&gt;" in page
    )
    (finding,) = json.loads(as_json.render(report))["findings"]
    assert (finding["severity"], finding["test"]) == ("medium", TEST)


def test_an_acceptance_holds_until_the_numbers_change(tmp_path):
    path = tmp_path / "accept.toml"
    assert decided(Gate(write_accept=path, reason="known"), "high").status == 0
    same, other, mended = (
        decided(Gate(accept=path), "high"),
        decided(Gate(accept=path), "high", scale=1.01),
        decided(Gate(accept=path)),
    )
    assert [each.status for each in (same, other, mended)] == [0, 1, 0]
    assert [any("Stale" in note for note in each.notes) for each in (same, other, mended)] == [False, True, True]
    assert same.items[0].finding.accepted == "known" and "1 accepted" in same.headline
    assert decided(Gate(accept=path), "high", "medium").status == 1


def test_a_run_in_doubt_cannot_be_made_to_pass(tmp_path):
    assert decided(Gate("high"), "medium", doubt="most were abandoned").status == 2
    with pytest.raises(ParityError, match="nothing was written"):
        decided(Gate(write_accept=tmp_path / "a.toml", reason="known"), "high", doubt="most were abandoned")


@pytest.mark.parametrize("arguments,told", [({"fail_on": "hihg"}, "high"), ({"reason": "why"}, "go together")])
def test_bad_arguments(arguments, told):
    with pytest.raises(ParityError, match=told):
        Gate(**arguments)


@pytest.mark.parametrize("body", ["np.stack([])", "json.loads('')", "1 / 0"])
def test_an_exception_is_placed_in_the_user_s_code_even_if_that_is_installed(body):
    path, names = f"{sysconfig.get_path('purelib')}/mine/loss.py", {"np": np, "json": json, "__name__": "mine.loss"}
    exec(compile(f"def loss():\n    return {body}", path, "exec"), names)
    with pytest.raises((ValueError, ZeroDivisionError)) as caught:
        names["loss"]()
    assert where(caught.value) == f"{path}:2"
