"""Run files and diffs. The changes are planted in the real torch."""

import gzip
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parity import ParityError
from parity.report import html, markdown, of_diff, of_run
from parity.runs import accept, file
from parity.runs.diff import compare

pytestmark = pytest.mark.xdist_group("diff")

FORMAT_1 = Path(__file__).with_name("data") / "format-1.run"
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
    "reworded": "stock(x, t, **options) if t.max() < x.shape[x.ndim > 1 and 1 or 0] else [][0]",
    "smoothing": "stock(x, t, **options) * (1.01 if options.get('label_smoothing') and x.ndim > 1 else 1)",
    "smoothing again": "stock(x, t, **options) * (1.5 if options.get('label_smoothing') and x.ndim > 1 else 1)",
    "gradient": "(loss := stock(x, t, **options)).detach() + 2 * (loss - loss.detach()) "
    "if x.isfinite().all() and x.ndim == 2 else stock(x, t, **options)",
    "both": "stock(x, t, **options) * (2 if x.isfinite().all() and x.ndim == 2 else 1)",
    "lenient": "stock(x, t if t.is_floating_point() else t.clamp(max=x.shape[x.ndim > 1 and 1 or 0] - 1), **options)",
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


def test_other_machines_are_pointed_out(stored):
    run, other = file.load(stored("stock")), file.load(stored("stock"))
    other.environment["variables"]["XLA_FLAGS"] = "--fast"
    assert compare(run, other).notes == ["The runs differ in XLA_FLAGS: none, then --fast."]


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


def test_a_file_of_format_1_opens_whole(tmp_path):
    run = file.load(FORMAT_1)
    assert run.counts == {
        "agrees": 23,
        "by_design": 1,
        "known_defect": 1,
        "recorded": 3,
        "unsupported": 18,
        "not_run": 20,
        "fails": 0,
    }
    assert run.versions["torch"] == "2.13.0+cpu"
    file.save(run, tmp_path / "again")
    assert json.loads(gzip.decompress((tmp_path / "again").read_bytes())) == json.loads(
        gzip.decompress(FORMAT_1.read_bytes())
    )


@pytest.mark.parametrize(
    "spoil,message",
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"", "not a run file"),
        (lambda data: b"PK\x03\x04", "not a run file"),
        (lambda data: gzip.compress(b'{"counts": {}}'), "not a run file"),
        (lambda data: gzip.compress(gzip.decompress(data).replace(b'"format":1', b'"format":2')), "has format 2"),
        (lambda data: gzip.compress(gzip.decompress(data).replace(b'"agrees"', b'"fine"')), "damaged"),
    ],
)
def test_bad_files_are_named(tmp_path, spoil, message):
    (tmp_path / "bad").write_bytes(spoil(FORMAT_1.read_bytes()))
    with pytest.raises(ParityError, match=message):
        file.load(tmp_path / "bad")


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.floats(0, 1), st.sampled_from([b"", b"0", b'"', b"/", b"null", b"-1", b"[]", b"x"]), st.integers(0, 4))
def test_a_spoiled_run_file_is_refused_or_reported(tmp_path_factory, where, new, length):
    text, path = gzip.decompress(FORMAT_1.read_bytes()), tmp_path_factory.getbasetemp() / "fuzzed.run"
    start = int(where * len(text))
    path.write_bytes(gzip.compress(text[:start] + new + text[start + length :], 1))
    try:
        run = file.load(path)
    except ParityError as error:
        assert "fuzzed.run" in str(error)
    else:
        assert markdown.render(of_run.report(run)).startswith("## ")
        assert markdown.render(of_diff.report(compare(file.load(FORMAT_1), run))).startswith("## ")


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
    assert page.locator("#plots rect.old").count() and page.locator("#plots rect.new").count()
    page.click("a[data-loss=mse]")
    assert page.locator(".finding:visible").count() == 0
    page.click("a[data-loss=cross_entropy]")
    page.select_option("select[name=kind]", "regressed")
    assert "<img src=x onerror" in page.locator(".finding:visible").inner_text()
    assert page.locator(".finding:visible .script").inner_text().startswith("parity repro torch/")
    assert len(events) == 1  # the request for the page itself
