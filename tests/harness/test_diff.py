"""Diffs. The changes are planted in the real torch."""

import json
import os
import subprocess
import sys
import textwrap
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parity import ParityError
from parity.execution.plan import case_for, read_check
from parity.execution.suite import run_check
from parity.judging.judge import Judge
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.model.versions import NEWEST
from parity.report import html, markdown, of_diff
from parity.runs import accept, file, pins
from parity.runs.changes import classify
from parity.runs.diff import compare
from parity.runs.record import Problem, Seen
from parity.worker.wire import Outcome, Output

pytestmark = pytest.mark.xdist_group("diff")

SELECTION = [
    "--impl",
    "torch",
    "--loss",
    "cross_entropy",
    "--loss",
    "mse",
    "--dtype",
    "float32",
    "--mode",
    "eager",
    "--device",
    "cpu",
]
SELECTION += [f"--family={name}" for name in ("ordinary", "saturated", "zeros", "masked", "label-too-large")]
PLANTS = {
    "stock": "stock(x, t, **options)",
    "rounding": "stock(x.double(), t.double() if t.is_floating_point() else t, **wide(options)).float()",
    "reworded": "[][0] if (t == x.shape[x.ndim > 1 and 1 or 0]).any() else stock(x, t, **options)",
    "smoothing": "stock(x, t, **options) * (1.01 if options.get('label_smoothing') and x.ndim > 1 else 1)",
    "smoothing again": "stock(x, t, **options) * (1.5 if options.get('label_smoothing') and x.ndim > 1 else 1)",
    "gradient": "(loss := stock(x, t, **options)).detach() + 2 * (loss - loss.detach()) "
    "if x.isfinite().all() and x.ndim == 2 else stock(x, t, **options)",
    "both": "stock(x, t, **options) * (2 if x.isfinite().all() and x.ndim == 2 else 1)",
    "lenient": "stock(x, t if t.is_floating_point() else t * (t != x.shape[x.ndim > 1 and 1 or 0]), **options)",
    "smoothing a little more": "stock(x, t, **options) * "
    "(1.011 if options.get('label_smoothing') and x.ndim > 1 else 1)",
    "weights too": "stock(x, t, **options) * (1.01 if x.ndim > 1 and (options.get('label_smoothing') or "
    "options.get('weight') is not None) else 1)",
    "hostile": "stock(x, t, **options) if x.ndim != 4 else "
    "getattr(x, '</script><img src=x onerror=alert(1)>|`\\x1b[2J\\x00]]>')",
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory, need):
    """The path of a run file, made with this plant in place of cross_entropy."""
    need("torch")
    folder = tmp_path_factory.mktemp("runs")

    def stored(name):
        if not (path := folder / f"{name}.run").exists():
            (folder / "sitecustomize.py").write_text(
                textwrap.dedent(f"""
                import sys
                if sys.orig_argv[-1].endswith("launch.py"):
                    import torch
                    stock = torch.nn.functional.cross_entropy
                    wide = lambda options: {{k: v.double() if torch.is_tensor(v) else v for k, v in options.items()}}
                    torch.nn.functional.cross_entropy = lambda x, t, **options: {PLANTS[name]}
                """)
            )
            environment = os.environ | {
                "PYTHONPATH": f"{folder}{os.pathsep}{os.environ.get('PYTHONPATH', '')}",
                "PYTHONDONTWRITEBYTECODE": "1",
            }
            subprocess.run(
                [sys.executable, "-m", "parity", "run", *SELECTION, "--out", path], env=environment, capture_output=True
            )
        return path

    return stored


@pytest.fixture
def kinds(stored):
    def kinds(old, new):
        diff = compare(file.load(stored(old)), file.load(stored(new)))
        return diff.status, {finding.kind for finding in diff.findings}

    return kinds


@pytest.mark.long
@pytest.mark.parametrize(
    "old,new,status,expected",
    [
        ("stock", "stock", 0, set()),
        ("stock", "rounding", 0, {"drifted"}),
        ("stock", "reworded", 0, set()),
        ("stock", "smoothing", 1, {"regressed"}),
        ("smoothing", "stock", 0, {"fixed"}),
        ("smoothing", "smoothing", 0, set()),
        ("smoothing", "smoothing again", 1, {"changed"}),
        ("smoothing", "smoothing a little more", 1, {"changed"}),
        ("gradient", "both", 1, {"regressed"}),
        ("stock", "lenient", 1, {"changed"}),
    ],
)
def test_kinds_of_change(kinds, old, new, status, expected):
    assert kinds(old, new) == (status, expected)


def test_one_cause_is_one_finding_named_by_what_its_checks_share(parity, stored, tmp_path):
    done = parity("diff", stored("stock"), stored("smoothing"), "--json", "d.json", "--junit", "d.xml")
    assert done.returncode == 1
    assert done.stdout.startswith("FAIL: findings: 1 regressed")
    (change,) = json.loads((tmp_path / "d.json").read_text())["changes"]
    assert (change["kind"], change["implementation"], change["loss"]) == ("regressed", "torch", "cross_entropy")
    assert "label smoothing" in change["summary"]
    assert all("smoothing" in check for check in change["checks"])
    example = change["example"]
    assert float(example["new"]) == pytest.approx(1.01 * float(example["right"]))
    assert float(example["old"]) == pytest.approx(float(example["right"]))
    assert ElementTree.parse(tmp_path / "d.xml").find("testsuite").get("failures") == "1"


def test_lost_and_gained_coverage(stored):
    whole, part = file.load(stored("stock")), file.load(stored("stock"))
    part.results = [result for result in part.results if "/mse/" not in result.id]
    lost, gained = compare(whole, part), compare(part, whole)
    assert (lost.status, [(each.kind, each.losses) for each in lost.findings]) == (1, [("lost", ["mse"])])
    assert (gained.status, [each.kind for each in gained.findings]) == (0, ["gained"])


def test_runs_that_cannot_gate(stored):
    run, other = file.load(stored("stock")), file.load(stored("stock"))
    other.complete = False
    assert compare(run, other).status == 2
    other.results = [result._replace(inputs="other") for result in other.results]
    with pytest.raises(ParityError, match="nothing in common"):
        compare(run, other)


def reseeded(run, chosen):
    run.results = [result._replace(inputs="other") if chosen(result) else result for result in run.results]
    return run


def test_checks_that_could_not_be_compared_are_no_pass(stored):
    def status(new, chosen):
        diff = compare(file.load(stored("stock")), reseeded(file.load(stored(new)), chosen))
        return diff.status, of_diff.report(diff).headline.partition(":")[0]

    assert status("stock", lambda result: "/masked/" in result.id) == (0, "PASS")
    assert status("stock", lambda result: "/masked/" not in result.id) == (2, "INCONCLUSIVE")
    assert status("smoothing", lambda result: result.verdict == "fails") == (2, "INCONCLUSIVE")


def test_a_failure_that_only_the_new_side_ran_blocks_unless_only_our_release_moved(stored):
    old, new = file.load(stored("stock")), file.load(stored("smoothing"))
    old.results = [result for result in old.results if "smoothing" not in result.id]
    assert {finding.kind for finding in compare(old, new).blocking} == {"fails"}
    old.environment["loss-parity"] = "0.0.1"
    assert compare(old, new).status == 0
    old.environment["implementations"]["torch"]["versions"]["torch"] = "2.12.0"
    assert compare(old, new).status == 1


def test_two_sides_that_only_raise_are_no_pass(stored):
    run = file.load(stored("stock"))
    run.results = [result._replace(verdict="fails", seen=Seen("ImportError")) for result in run.results]
    assert compare(run, run).status == 2


def test_a_check_that_we_no_longer_make_is_not_lost(stored):
    old, new = file.load(stored("stock")), file.load(stored("stock"))
    old.environment["implementations"]["keras-tensorflow"] = {"versions": {"keras": "2.15.0", "tensorflow": "2.15.1"}}
    retired = "keras-tensorflow/mse/ordinary/values,entry=class/float16/eager/cpu"
    old.results.append(old.results[0]._replace(id=retired))
    assert compare(old, new).status == 0
    old.results.append(old.results[0]._replace(id=retired.replace("float16", "float32")))
    assert [finding.kind for finding in compare(old, new).blocking] == ["lost"]


def with_element(result, number):
    value = result.sample["value"].copy()
    value[0] = number
    return result._replace(sample=result.sample | {"value": value}, digest=result.digest + 1)


@pytest.mark.parametrize("loss,kind", [(-9, "changed"), (0.5, "changed"), (np.nan, "changed"), (1e-7, "drifted")])
def test_other_numbers_under_one_defect_are_a_change(pool, need, loss, kind):
    need("optax")
    (old,) = run_check(pool, read_check("optax/cross_entropy/example-offset-cancels/logits/float32/eager/cpu")).results
    assert (old.defects, old.sample["value"][0]) == (("offset-cancels",), 0)
    assert classify(old, with_element(old, loss)).kind == kind


def test_an_overflow_that_is_allowed_is_still_a_change(pool, need):
    need("torch")
    (overflowed,) = run_check(
        pool, read_check("torch/mse/large-errors/values,reduction=mean/float16/eager/cpu")
    ).results
    overflowed, finite = with_element(overflowed, np.inf), with_element(overflowed, 13000)._replace(digest=0)
    assert overflowed.verdict == "agrees"
    assert (classify(finite, overflowed).kind, classify(overflowed, finite).kind) == ("changed", "fixed")


def test_a_change_past_the_sample_is_seen():
    """The value is wrong on both sides, and the gradient's sign is then flipped at a label."""
    check = read_check("numpy/cross_entropy/wide-259/logits,reduction=mean/float32/eager/cpu")
    subject, judge = Subject(case_for(check.spec)), Judge.of("numpy", NEWEST, "eager", "cpu")
    value, gradient = (span.exact for span in subject.expect().whole().values())
    flipped = gradient.copy()
    flipped[2, subject.case.target[2]] *= -1

    def result(value, gradient):
        outcome = Outcome(
            {"value": Output(np.float32(value)[...], "float32"), "gradient": Output(np.float32(gradient), "float32")},
            "cpu",
        )
        return judge.verdict(check, subject, Observation(outcome))

    for wrong in (value * 1.1, value * np.nan):
        old, new = result(wrong, gradient), result(wrong, flipped)
        np.testing.assert_equal(old.sample, new.sample)
        assert classify(old, new).kind == "regressed"
        assert (pins.holds(pins.pin(old), old), pins.holds(pins.pin(old), new)) == (True, False)
    assert classify(result(value, 2 * gradient), result(value, 2 * flipped)).kind == "changed"


def test_a_build_that_mends_a_claimed_defect_is_a_fix(stored):
    old, new = file.load(stored("smoothing")), file.load(stored("stock"))
    claim = {"verdict": "fails", "problem": Problem("stale_claim", "in any words")}
    mended = {result.id for result in old.failures}
    new.results = [each._replace(**claim) if each.id in mended else each for each in new.results]
    assert {finding.kind for finding in compare(old, new).findings} == {"fixed"}


def test_an_upgrade_that_no_compared_check_uses_is_no_pass(stored):
    old, new = file.load(stored("stock")), file.load(stored("stock"))
    for run, version in ((old, "0.2.5"), (new, "0.2.6")):
        run.environment["implementations"]["optax"] = {"versions": {"optax": version}}
    assert of_diff.report(compare(old, new)).headline.startswith("INCONCLUSIVE: no check that was compared uses optax")


@pytest.mark.long
def test_a_written_acceptance_pins_the_new_behaviour(parity, stored, tmp_path):
    def diff(new, *words):
        return parity("diff", stored("stock"), stored(new), *words)

    (path := tmp_path / "a.toml").write_text(earlier := '# ours\n[[accept]]\nchecks = "optax/*"\nreason = "kept"')
    reason = 'we "do not"\nsmooth \\ \x7f'
    assert diff("smoothing", "--write-accept", path, "--reason", reason).returncode == 0
    assert path.read_text().startswith(earlier)
    assert [each.reason for each in accept.load(path)] == ["kept", reason]
    path.write_text(text := path.read_text().replace("# regressed", "# reworded"))
    assert diff("smoothing", "--accept", path, "--write-accept", path, "--reason", "again").returncode == 0
    assert path.read_text() == text
    for new, status in (("smoothing", 0), ("smoothing a little more", 1), ("weights too", 1)):
        assert diff(new, "--accept", path).returncode == status


@pytest.mark.long
@pytest.mark.parametrize(
    "words,message",
    [
        (["--write-accept", "a.toml"], "go together"),
        (["--reason", "why"], "go together"),
        (["--write-accept", "mine.py", "--reason", "why"], "is not an accept file"),
        (["--write-accept", "a.toml", "--reason", "why", "--json", "a.toml"], "would overwrite"),
        (["--accept", "damaged.toml"], "the numbers of a pin are damaged"),
    ],
)
def test_mistakes_with_accept_files(parity, stored, tmp_path, words, message):
    (tmp_path / "mine.py").write_text("import torch")
    (tmp_path / "damaged.toml").write_text('[[accept]]\nreason = "r"\npinned = {a = "wrong numbers=AAAA"}')
    done = parity("diff", stored("stock"), stored("smoothing"), *words)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert (tmp_path / "mine.py").read_text() == "import torch"
    assert not (tmp_path / "a.toml").exists()


def test_other_machines_are_pointed_out(stored):
    run, other = file.load(stored("stock")), file.load(stored("stock"))
    other.environment["variables"]["XLA_FLAGS"] = "--fast"
    assert compare(run, other).notes == ["The runs differ in XLA_FLAGS: none, then --fast."]


@pytest.mark.long
def test_accept_files(parity, stored, tmp_path):
    def diff(text):
        (tmp_path / "accept.toml").write_text(text, "utf-8-sig")
        return parity("diff", stored("stock"), stored("smoothing"), "--accept", "accept.toml")

    entry = '[[accept]]\r\nchecks = "{}"\r\nreason = "we do not smooth"\r\n'
    done = diff(entry.format("torch/*smoothing*") + entry.format("optax/*"))
    assert done.returncode == 0
    assert "Stale acceptance, which matches nothing: optax/*" in done.stdout
    assert diff(entry.format("torch/*/ordinary/*")).returncode == 1
    assert diff(entry.format("torch/*") + 'kind = "lost"').returncode == 1
    done = diff('[[accept]]\nchecks = "*"')
    assert done.returncode == 2
    assert "reason" in done.stderr


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(
            ["[[accept]]", "[accept]", 'reason = "r"', 'checks = "*"', "checks = [1]", "kind = 'x'", "=", "\0"]
        )
    )
)
def test_any_accept_file_is_read_or_refused(tmp_path_factory, lines):
    (path := tmp_path_factory.getbasetemp() / "fuzzed.toml").write_text("\n".join(lines))
    try:
        assert all(each.reason and each.patterns for each in accept.load(path))
    except ParityError as error:
        assert "is not an accept file" in str(error)


def test_outside_text_stays_text(parity, stored, tmp_path):
    done = parity("report", stored("hostile"), "--markdown", "r.md", "--junit", "r.xml", "--json", "r.json")
    assert done.returncode == 1
    assert "\x1b" not in done.stdout
    assert "onerror" in ElementTree.parse(tmp_path / "r.xml").find(".//failure").text
    assert all(line.startswith("    ") for line in (tmp_path / "r.md").read_text().splitlines() if "<img" in line)
    assert markdown.escaped("a|b <i> *c* [d](e) snake_case _f_") == r"a\|b &lt;i&gt; \*c\* \[d\](e) snake_case \_f\_"


def test_the_page_in_a_browser(stored, tmp_path, browser_page):
    report = of_diff.report(compare(file.load(stored("smoothing")), file.load(stored("hostile"))))
    (tmp_path / "diff.html").write_text(html.render(report), "utf-8")
    page, events = browser_page, []
    for event in ("pageerror", "dialog", "request"):
        page.on(event, events.append)
    page.goto((tmp_path / "diff.html").as_uri())
    assert page.inner_text("h1").startswith("FAIL")
    assert page.locator("img").count() == 0
    assert page.locator("#plots .old i").count() and page.locator("#plots .new i").count()
    page.click("a[data-loss=mse]")
    assert page.locator(".finding:visible").count() == 0
    page.go_back()
    page.click("a[data-loss=cross_entropy]")
    page.select_option("select[name=kind]", "regressed")
    assert "<img src=x onerror" in page.locator(".finding:visible").inner_text()
    assert page.locator(".finding:visible [data-label='write a script']").inner_text().startswith("parity repro torch/")
    assert len(events) == 1  # the request for the page itself
