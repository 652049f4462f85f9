"""Every public loss of an installed framework is checked, or is listed with the reason why not."""

import pytest

from parity.adapters import ADAPTERS
from parity.ledger.verified import VERIFIED
from parity.runs.coverage import EXCLUDED, covered

pytestmark = pytest.mark.xdist_group("coverage")
LISTED = [name for each in EXCLUDED for name in each.names]
HOMES = {home: name for name in ("torch", "keras-tensorflow", "tf.nn", "optax") for home in ADAPTERS[name].homes}


@pytest.fixture(params=HOMES)
def home(request, need):
    need(HOMES[request.param])
    return request.param


def public_losses(pool, home):
    return {f"{home}.{name}" for name in pool.greeting(HOMES[home])["losses"][home]}


def test_every_public_loss_is_covered_or_listed(pool, home):
    public = public_losses(pool, home)
    assert public & covered()
    assert sorted(public - covered() - set(LISTED)) == [], "add these losses, or list them in parity/runs/coverage.py"


def test_every_listed_name_is_a_public_loss_of_the_pinned_release(pool, home):
    versions, pinned = pool.versions(HOMES[home]), VERIFIED["cpu"][0]
    if any(versions.release(each) != pinned[each] for each in versions if each in pinned):
        pytest.skip("another release has other losses")
    listed = {name for name in LISTED if name.rpartition(".")[0] == home}
    assert sorted(listed - public_losses(pool, home)) == []


def test_no_listed_name_is_covered():
    assert sorted(covered().intersection(LISTED)) == [], "take these out of parity/runs/coverage.py"


def test_each_name_is_listed_once_in_a_known_module():
    assert len(set(LISTED)) == len(LISTED)
    assert {name.rpartition(".")[0] for name in LISTED} <= HOMES.keys()


def test_a_loss_that_leaves_an_adapter_s_table_is_no_longer_covered(monkeypatch):
    before = covered()
    monkeypatch.delitem(ADAPTERS["torch"].table, "soft_margin")
    assert before - covered() == {"torch.nn.SoftMarginLoss", "torch.nn.functional.soft_margin_loss"}
