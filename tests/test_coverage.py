"""Every public loss of an installed framework is checked, or is listed with the reason why not."""

import json
import os
import subprocess
from functools import cache

import pytest

from parity.adapters import ADAPTERS
from parity.ledger.verified import VERIFIED
from parity.tools.coverage import EXCLUDED, MISSING, NAMESPACES, covered

pytestmark = pytest.mark.xdist_group("coverage")
LISTED = [name for each in (*EXCLUDED, *MISSING) for name in each.names]

LISTING = """
import json, re
import {imports}
found = (name for name in dir({module}) if not name.startswith("_") and re.search({pattern!r}, name))
print(json.dumps(["{module}." + name for name in found if callable(getattr({module}, name))]))
"""


@cache
def public_losses(python, namespace):
    adapter, alias = ADAPTERS[namespace.implementation], namespace.module.partition(".")[0]
    program = LISTING.format(imports=f"{adapter.modules[alias]} as {alias}", **namespace._asdict())
    environment = os.environ | dict(adapter.environment)
    done = subprocess.run([python, "-c", program], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return set(json.loads(done.stdout.splitlines()[-1]))


@pytest.fixture(params=NAMESPACES, ids=lambda namespace: namespace.module)
def namespace(request, need):
    need(request.param.implementation)
    return request.param


def test_every_public_loss_is_covered_or_listed(pool, namespace):
    public = public_losses(pool.python, namespace)
    assert public & covered()
    assert sorted(public - covered() - set(LISTED)) == [], "add these losses, or list them in parity/tools/coverage.py"


def test_every_listed_name_is_a_public_loss_of_the_pinned_release(pool, namespace):
    versions, pinned = pool.versions(namespace.implementation), VERIFIED["cpu"][0]
    if any(versions.release(each) != pinned[each] for each in versions if each in pinned):
        pytest.skip("another release has other losses")
    listed = {name for name in LISTED if name.rpartition(".")[0] == namespace.module}
    assert sorted(listed - public_losses(pool.python, namespace)) == []


def test_no_listed_name_is_covered():
    assert sorted(covered().intersection(LISTED)) == [], "take these out of parity/tools/coverage.py"


def test_each_name_is_listed_once_in_a_known_module():
    assert len(set(LISTED)) == len(LISTED)
    assert {name.rpartition(".")[0] for name in LISTED} <= {namespace.module for namespace in NAMESPACES}


def test_a_loss_that_leaves_an_adapter_s_table_is_no_longer_covered(monkeypatch):
    before = covered()
    monkeypatch.delitem(ADAPTERS["torch"].table, "soft_margin")
    assert before - covered() == {"torch.nn.SoftMarginLoss", "torch.nn.functional.soft_margin_loss"}
