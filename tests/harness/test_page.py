"""The HTML report, in a real browser."""

import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from parity.ledger import CAUSES
from parity.report import html, of_diff, of_run
from parity.report.page.bands import BANDS, band_of
from parity.report.page.tally import tally
from parity.runs import accept, file
from parity.runs.diff import compare
from parity.runs.record import Problem, Result, Seen

pytestmark = pytest.mark.xdist_group("page")

DATA = Path(__file__).parent / "data"
HOSTILE = "</script><img src=x onerror=alert(1)> `<b>code</b>`"


def stored(name):
    return file.load(DATA / f"{name}.run")


def with_a_gpu(run):
    """No stored run has a GPU's checks, so torch's are given again under that device's name."""
    on_torch = (result for result in run.results if result.check.implementation == "torch")
    copies = [result._replace(id=result.check._replace(device="cuda").id) for result in on_torch]
    return replace(run, results=run.results + copies)


def upgrade(acceptances=()):
    old, new = stored("optax-0.2.5"), stored("optax-0.2.6")
    return compare(old, new, acceptances)


def accepted_upgrade(folder):
    diff = upgrade()
    return upgrade(accept.extend(folder / "accept.toml", diff.blocking, diff.after, HOSTILE))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report from disk. No page may raise, show a dialog or fetch anything."""
    context, events = browser.new_context(permissions=["clipboard-read", "clipboard-write"]), []
    path = tmp_path / "report.html"

    def opened(report, fragment=""):
        path.write_text(html.render(report), "utf-8")
        page = context.new_page()
        page.on("pageerror", events.append)
        page.on("dialog", events.append)
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request))
        page.goto(path.as_uri() + fragment)
        return page

    yield opened
    context.close()
    assert not events


@pytest.fixture(scope="module")
def assorted():
    return of_run.report(with_a_gpu(stored("format-1-assorted")))


def counts(page):
    """The first number of each box: findings, checks, and checks left out."""
    return [int(text.split()[0].replace(",", "")) for text in page.locator("#counts b").all_inner_texts()]


def shown(page):
    return page.locator(".finding:visible").evaluate_all("nodes => nodes.map((node) => node.dataset.id)")


def test_the_tally_agrees_with_the_matrix(assorted, tmp_path):
    tolerant = of_diff.report(replace(upgrade(), fail_on="high"))
    for report in (assorted, tolerant, of_diff.report(upgrade()), of_diff.report(accepted_upgrade(tmp_path))):
        data, totals = tally(report), Counter()
        statuses = data["columns"]["status"]
        for index, count in zip(statuses["indices"], data["counts"], strict=True):
            totals[statuses["values"][index]] += count
        left_out = dict.fromkeys(("unsupported", "not_run"), 0)
        assert +Counter(dict(totals) | left_out) == +Counter(dict(report.totals) | left_out)


def test_the_size_does_not_follow_the_checks():
    run = stored("optax-0.2.6")
    again = [each._replace(id=each.id.replace("/logits", f"-{n}/logits")) for n in range(30) for each in run.results]
    assert len(html.render(of_run.report(replace(run, results=again)))) < 1.3 * len(html.render(of_run.report(run)))


@pytest.mark.parametrize(
    "verdict,usage,more,label",
    [
        ("agrees", 0, {}, "no error"),
        ("agrees", 0.01, {}, "up to 0.01"),
        ("agrees", 1, {}, "0.1 to 1"),
        ("fails", 1.01, {}, "1 to 10"),
        ("fails", 1e9, {}, "over 1,000"),
        ("fails", float("inf"), {}, "not finite"),
        ("fails", float("inf"), {"problem": Problem("shape", "")}, "other fault"),
        ("fails", 0.5, {"problem": Problem("bias", "")}, "other fault"),
        ("by_design", 0, {"seen": Seen("ValueError")}, "exception"),
    ],
)
def test_a_bar_has_a_true_label(verdict, usage, more, label):
    assert BANDS[band_of(Result("", "", verdict, Seen(), usage=usage)._replace(**more))].label == label


@pytest.mark.long
def test_counts_follow_the_filters_and_the_url_keeps_them(opened, assorted):
    page, run = opened(assorted), assorted.runs[""]
    whole = [len(assorted.items), len(run.results), run.gaps.total()]
    assert counts(page) == whole
    for dtype in sorted({result.check.spec.dtype for result in run.results}):
        page.select_option("[name=dtype]", dtype)
        expected = [
            sum(any(f"/{dtype}/" in check for check in item.finding.checks) for item in assorted.items),
            sum(result.check.spec.dtype == dtype for result in run.results),
            sum(count for gap, count in run.gaps.items() if gap.dtype == dtype),
        ]
        assert counts(page) == expected != whole
    page.reload()
    assert counts(page) == expected and page.input_value("[name=dtype]") == dtype
    page.click("#clear")
    assert counts(page) == whole
    page.go_back()
    page.locator("#clear").wait_for()
    assert counts(page) == expected


@pytest.mark.long
def test_a_gpu_has_its_own_column(opened, assorted):
    page = opened(assorted)
    page.locator("#matrix a[data-column='torch cuda']:not(.none)").first.click()
    page.locator("#clear").wait_for()
    loss = page.input_value("[name=loss]")
    on_gpu = [each for each in assorted.runs[""].results if (each.check.device, each.check.spec.loss) == ("cuda", loss)]
    assert counts(page)[1] == len(on_gpu) > 0
    assert page.locator("#matrix thead th").all_inner_texts() == ["loss", "torch cuda"]


@pytest.mark.long
def test_search_takes_a_framework_name_and_several_words(opened):
    diff = upgrade()
    page = opened(of_diff.report(diff))
    of_entropy = {each.id for each in diff.findings if "cross_entropy" in each.losses}
    for name in ("CrossEntropyLoss", "torch.nn.CrossEntropyLoss()", "optax.losses.softmax_cross_entropy"):
        page.fill("[name=q]", name)
        assert set(shown(page)) == of_entropy and 0 < counts(page)[1] < diff.compared
    page.fill("[name=q]", "OFFSET takes digits")
    assert shown(page) == [each.id for each in diff.findings if each.cause == "offset-cancels"] != []
    page.fill("[name=q]", "float16")
    assert page.locator("#plots caption").all_inner_texts() == ["float16"]
    page.fill("[name=q]", "offset zebra")
    assert counts(page) == [0, 0, 0] and page.is_visible("#no-findings")
    page.go_back()  # over all that was typed
    page.locator(".finding:visible").first.wait_for()
    assert page.input_value("[name=q]") == ""


@pytest.mark.long
def test_a_change_has_a_link_a_workaround_and_a_command_for_each_side(opened):
    report, entry = of_diff.report(upgrade()), CAUSES["offset-cancels"]
    finding = next(item.finding for item in report.items if item.finding.entry is entry)
    page = opened(report, f"#finding={finding.id}")
    card = page.locator(".finding[open]")
    assert entry.remedy.code in card.inner_text() and "optax>=0.2.6" in card.inner_text()
    for side, release in (("old", "0.2.5"), ("new", "0.2.6")):
        card.get_by_label(f"Copy: run the {side} side").click()
        copied = page.evaluate("navigator.clipboard.readText()")
        assert copied.startswith(f"parity run --check {finding.example}") and f"optax=={release}" in copied
    last = page.locator(".finding").last
    last.locator("> summary").click()
    page.wait_for_url(re.compile("open="))
    page.reload()
    assert page.locator(".finding[open]").count() == 2 and last.get_attribute("open") is not None
    assert "not in this report" in opened(report, "#finding=gone").inner_text("#no-findings")


@pytest.mark.long
def test_what_was_left_out_has_a_reason(opened):
    page = opened(of_diff.report(upgrade()))
    assert "Only these were selected: implementations optax" in page.inner_text("#left-out")
    assert "Not checked: " in page.inner_text("#left-out")
    page.locator("#matrix a", has_text="unsupported").first.click()
    page.locator("#clear").wait_for()
    assert page.locator("#gaps tbody td:first-child").all_inner_texts() == ["unsupported: lacks this loss"]
    page = opened(of_run.report(run := stored("format-2")), "#device=cuda")
    reason = next(gap.reason for gap in run.gaps if gap.device == "cuda" and gap.verdict == "not_run")
    assert f"not run: {reason}" in page.inner_text("#gaps") and "not run" in page.inner_text("#matrix")


@pytest.mark.long
def test_each_bar_has_its_own_side_and_count(opened):
    diff = upgrade()
    page = opened(of_diff.report(diff), "#dtype=float32")
    row = page.locator("#plots tr", has_text="over 1,000")
    for side, run in (("old", diff.old), ("new", diff.new)):
        far = [each for each in run.results if each.check.spec.dtype == "float32" and 1000 < each.usage < float("inf")]
        assert row.locator(f".{side}").inner_text() == f"{side} {len(far)}"


@pytest.mark.long
def test_accepted_changes_do_not_block_and_their_reason_stays_text(opened, tmp_path):
    page = opened(of_diff.report(accepted_upgrade(tmp_path)), "#kind=accepted")
    assert page.inner_text("h1").startswith("PASS") and "blocking" not in page.inner_text("#counts")
    assert HOSTILE.replace("`", "") in page.locator(".finding:visible").first.text_content()
    assert page.locator("img, code b, #matrix .bad").count() == 0 and "accepted" in page.inner_text("#matrix")


@pytest.mark.long
def test_an_incomplete_run_says_so(opened):
    run = stored("optax-0.2.6")
    page = opened(of_run.report(replace(run, results=run.results[:5], complete=False)))
    assert page.inner_text("h1").startswith("INCOMPLETE") and "interrupted" in page.inner_text("#left-out")
    assert counts(opened(of_run.report(replace(run, results=[], gaps=Counter(), complete=False)))) == [0, 0, 0]


@pytest.mark.long
def test_it_suits_a_keyboard_and_a_phone(opened, assorted):
    page = opened(assorted)
    stops = "a[href]:not([tabindex='-1']), button, input, select, summary"
    assert page.locator(stops).filter(visible=True).count() < 40
    assert page.locator("#matrix a[tabindex='0']").count() == 1
    page.focus("#matrix a[tabindex='0']")
    loss = page.locator("#matrix tbody th").nth(1).inner_text()
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    page.locator("#clear").wait_for()
    assert page.input_value("[name=loss]") == loss
    page = opened(assorted, "#all=1&open=" + ".".join(item.finding.id for item in assorted.items))
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "`" not in page.inner_text("body") and page.locator(".finding code").count()
