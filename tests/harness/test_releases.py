"""Upgrades between real releases. The slow ones run under `make acceptance`."""

import json
from collections import Counter
from fnmatch import fnmatchcase

import pytest
from packages import project, uv, write

from parity.report.model import QUIET

SCREENFUL = 24  # findings that the terminal lists
SMALL = ("--loss", "mse", "--dtype", "float32", "--family", "ordinary", "--device", "cpu", "--mode", "eager")
CHECK = "optax/cross_entropy/offset+1e8/logits/float32/eager/cpu"
OVERRIDE = '[tool.uv]\noverride-dependencies = ["optax==0.2.9"]'


@pytest.fixture
def upgrade(parity, tmp_path):
    def upgrade(old, new, *selection):
        done = parity(
            "upgrade", "--from", old, "--to", new, "--device", "cpu", "--mode", "eager", *selection, "--json", "d.json"
        )
        assert done.returncode in (0, 1), done.stderr
        changes = json.loads((tmp_path / "d.json").read_text())["changes"]
        findings = {(change["implementation"], change["finding"]) for change in changes if change["kind"] not in QUIET}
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


@pytest.mark.long
def test_one_cheap_pair(upgrade, need, tmp_path):
    need("optax")
    project(tmp_path / "pyproject.toml", more=OVERRIDE)
    selection = ("--loss", "cross_entropy", "--dtype", "float32", "--family", "ordinary", "--family", "offset+1e8")
    status, kinds = upgrade("optax==0.2.5", "optax==0.2.6", *selection)
    assert status == 1
    assert_shows(kinds, OPTAX)
    report = json.loads((tmp_path / "d.json").read_text())
    assert "same_frameworks" not in report["new"]
    for side, version in (("old", "0.2.5"), ("new", "0.2.6")):
        assert report[side]["implementations"]["optax"]["versions"]["optax"] == version
        assert [each.partition("==")[0] for each in report[side]["requirements"]] == ["jax", "jaxlib", "numpy", "optax"]
        assert f"optax=={version}" in report[side]["requirements"]


@pytest.mark.long
def test_keras_on_jax_gets_the_scipy_that_it_does_not_ask_for(parity, need):
    need("keras-jax")
    done = parity("upgrade", "--to", "keras==3.15.1", "--impl", "keras-jax", *SMALL)
    assert done.returncode == 0, done.stderr
    assert '"scipy"' in parity("repro", "keras-jax/mse/ordinary/values/float32/eager/cpu").stdout


def test_files_with_the_same_frameworks_pass_and_say_so(parity, tmp_path):
    write(tmp_path / "a.txt", "numpy==2.4.6\nsix==1.15.0")
    write(tmp_path / "b.txt", "numpy==2.4.6\nsix==1.16.0")
    done = parity("upgrade", "--from", "a.txt", "--to", "b.txt", "--impl", "numpy", *SMALL, "--json", "d.json")
    report = json.loads((tmp_path / "d.json").read_text())
    assert (done.returncode, report["new"]["same_frameworks"]) == (0, True)
    assert "No framework differs" in done.stdout


@pytest.mark.parametrize(
    "command",
    [("upgrade", "--from", "optax==0.2.5", "--to", "optax==0.2.6"), ("bisect", "optax", "0.2.5", "0.2.6", CHECK)],
)
def test_a_copy_on_pythonpath_is_refused_even_in_the_right_version(parity, tmp_path, command):
    write(tmp_path / "shadow/optax/__init__.py", "__version__ = '0.2.5'")
    done = parity(*command, PYTHONPATH=str(tmp_path / "shadow"))
    assert done.returncode == 2
    assert "shadow/optax" in done.stderr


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
    ("changed", "keras-tensorflow/mse/ordinary/*precision=mixed/float16/*"),  # the result's dtype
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
def test_the_move_to_keras_3_shows_from_a_python_that_has_both(upgrade, tmp_path):
    uv("venv", "--python", "3.11", tmp_path / "old")
    python = tmp_path / "old/bin/python"
    uv("pip", "install", "--python", python, "numpy")
    status, kinds = upgrade("tensorflow-cpu==2.15.1", "tensorflow-cpu==2.22.1", "--python", python)
    assert status == 1
    assert_shows(kinds, KERAS_2)


@pytest.mark.acceptance
@pytest.mark.parametrize("good,bad", [("0.2.4", "0.2.9"), ("0.2.5", "0.2.9")])
def test_bisect_names_the_release(parity, tmp_path, good, bad):
    project(tmp_path / "pyproject.toml", more=OVERRIDE)
    done = parity("bisect", "optax", good, bad, CHECK)
    assert done.stdout == "The check first regressed in optax 0.2.6.\n"
    assert "0.2.7: stepped over" in done.stderr


@pytest.mark.acceptance
def test_tf_keras_is_what_runs_and_the_stored_requirements_repeat_it(parity, tmp_path):
    selection = ("--loss", "bce", "--dtype", "float32", "--family", "certain", "--device", "cpu", "--mode", "eager")

    def compare(*sides):
        done = parity("upgrade", *sides, *selection, "--json", "d.json")
        assert done.returncode == 1, done.stderr
        return json.loads((tmp_path / "d.json").read_text())

    first = compare("--to", "tf-keras==2.22.0")
    assert "keras 3.16.0 → 2.22.0" in first["headline"]
    assert any("epsilon-in-log" in change["summary"] for change in first["changes"])  # only Keras 2 has it
    again = compare("--from", *first["old"]["requirements"], "--to", *first["new"]["requirements"])
    assert again["headline"] == first["headline"]
