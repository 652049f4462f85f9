"""A finding whose cause is in the ledger says what to do about it."""

import json

import pytest

from parity.ledger import CAUSES, EXAMPLES
from parity.model.case import Check
from parity.report.model import what_to_do


@pytest.mark.long
def test_a_finding_gives_the_remedy_and_the_sources(parity, need, tmp_path):
    need("torch")
    entry = CAUSES["junk-in-ignored-row"]
    check = Check("torch", EXAMPLES[entry.family][0].spec, "eager", "cpu")
    done = parity("run", "--check", check.id, "--json", "report.json", "--html", "report.html")
    for text in (done.stdout, (tmp_path / "report.html").read_text("utf-8")):
        assert entry.remedy.code in text and entry.quotation.words in text and entry.link in text
    (finding,) = json.loads((tmp_path / "report.json").read_text("utf-8"))["findings"]
    assert finding["remedy"] == {"on": "torch", "code": entry.remedy.code}
    assert (finding["quotation"]["words"], finding["link"]) == (entry.quotation.words, entry.link)


def test_a_remedy_for_another_loss_says_so():
    entry = CAUSES["float64-inputs-rounded"]
    assert dict(what_to_do(entry, ["tversky"]))["remedy"].startswith("in the ledger's example, which is of mse, ")
    assert dict(what_to_do(entry, ["mse"]))["remedy"].startswith(entry.remedy.code)
