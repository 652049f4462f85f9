"""Upgrades between real releases. All but the first two run under `make acceptance`."""

import json
from collections import Counter
from fnmatch import fnmatchcase

import pytest

SCREENFUL = 24  # findings


@pytest.fixture
def upgrade(parity, tmp_path):
    def upgrade(old, new, *selection):
        done = parity(
            "upgrade", "--from", old, "--to", new, "--device", "cpu", "--mode", "eager", *selection, "--json", "d.json"
        )
        assert done.returncode in (0, 1), done.stderr
        changes = json.loads((tmp_path / "d.json").read_text())["changes"]
        findings = {(change["implementation"], change["finding"]) for change in changes}
        assert max(Counter(name for name, _ in findings).values(), default=0) <= SCREENFUL
        return done.returncode, {check: change["kind"] for change in changes for check in change["checks"]}

    return upgrade


def assert_shows(kinds, rows):
    """Each row is a kind and a pattern of ids. The ledger's own examples do not count."""
    general = {check: kind for check, kind in kinds.items() if "/example-" not in check}
    assert [
        row for row in rows if not any(kind == row[0] and fnmatchcase(check, row[1]) for check, kind in general.items())
    ] == []


OPTAX = [
    ("regressed", "optax/cross_entropy/offset+1e8/logits/*"),
    ("fixed", "optax/cross_entropy/ordinary/logits,*ignore=*"),
    ("drifted", "optax/cross_entropy/ordinary/logits*"),
]


def test_one_cheap_pair(upgrade, need):
    need("optax")
    selection = ("--loss", "cross_entropy", "--dtype", "float32", "--family", "ordinary", "--family", "offset+1e8")
    status, kinds = upgrade("optax==0.2.5", "optax==0.2.6", *selection)
    assert status == 1
    assert_shows(kinds, OPTAX)


def test_a_failed_install_shows_the_resolver_s_reason(parity):
    done = parity("upgrade", "--to", "optax==0.2.99")
    assert done.returncode == 2
    assert "no version of optax==0.2.99" in " ".join(done.stderr.split())


KERAS_3_16 = [
    ("fixed", "keras-*/categorical/*layout=[ci]*smoothing*"),
    ("fixed", "keras-*entry=config*layout=c*"),
    ("changed", "keras-*/categorical/smoothing-out-of-range/*smoothing=1.5*"),
]
KERAS_3_14 = [("fixed", "keras-torch/sparse_categorical/masked/*"), ("changed", "keras-torch/*/label-minus-1/*")]
KERAS_2 = [
    ("changed", "keras-tensorflow/bce/certain/*float32*"),
    ("changed", "keras-tensorflow/*/all-ignored/*"),
    ("regressed", "keras-tensorflow/bce/certain-and-right/probs/float16/*"),
    ("regressed", "keras-tensorflow/sparse_categorical/*layout=channels*"),
]


@pytest.mark.acceptance
@pytest.mark.parametrize(
    "old,new,selection,rows",
    [
        ("optax==0.2.5", "optax==0.2.6", (), OPTAX),
        ("keras==3.15.1", "keras==3.16.0", ("--impl", "keras-torch"), KERAS_3_16),
        ("keras==3.13.2", "keras==3.14.0", ("--impl", "keras-torch"), KERAS_3_14),
        ("tensorflow-cpu==2.15.1", "tensorflow-cpu==2.22.1", (), KERAS_2),
        ("keras==3.14.0", "keras==3.14.1", ("--impl", "keras-torch"), []),
        ("optax==0.2.8", "optax==0.2.9", (), []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_real_changes_show_with_the_right_kind(upgrade, old, new, selection, rows):
    status, kinds = upgrade(old, new, *selection)
    assert status == bool(rows)
    assert_shows(kinds, rows)


@pytest.mark.acceptance
@pytest.mark.parametrize("good,bad", [("0.2.4", "0.2.9"), ("0.2.5", "0.2.9")])
def test_bisect_names_the_release(parity, good, bad):
    done = parity("bisect", "optax", good, bad, "optax/cross_entropy/offset+1e8/logits/float32/eager/cpu")
    assert done.stdout == "The check first regressed in optax 0.2.6.\n"
    assert "0.2.7: stepped over" in done.stderr
