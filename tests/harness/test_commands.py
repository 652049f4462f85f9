"""Every command that a report prints shows its finding, with no file of the first run."""

import json
import shlex
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.xdist_group("commands")

# In place of NumPy's textbook loss: the selection, what it gives, and the kind of change that is from the stock one.
CHANGES = {
    "numbers": ("mse ordinary float32", "(2 * value, back)", "regressed"),
    "nan for inf": ("mse large-errors float16", "(np.where(np.isinf(value), np.nan, value), back)", "regressed"),
    "gradient dtype": (
        "mse one-row float32",
        "(value, lambda g: {'prediction': back(g)['prediction'].astype(float)})",
        "regressed",
    ),
    "exception": ("mse one-row float32", "[][0]", "regressed"),
    "input": ("mse one-row float32", "(t.fill(0), (value, back))[1]", "regressed"),
    "strides": ("mse ordinary float32", "(value + (t.ndim == 2 and t.strides == (32, 4)), back)", "regressed"),
    "bias": ("cross_entropy tall-1031 float16", "(value * np.float16(1.002), back)", "regressed"),
    "invalid raises": ("nll label-too-large float32", "[][0] if t.max() > 4 else (value, back)", "changed"),
    "invalid numbers": ("nll label-too-large float32", "(value + (t.max() > 4), back)", "changed"),
}


def plant(answer):
    """Both a worker and a script, which holds the formulas itself, define `loss` in textbook.py's words."""
    return f"""
        import builtins, importlib, numpy as np
        def spoiled(stock):
            def loss(name, form, x, t, *rest, **options):
                value, back = stock(name, form, x, t, *rest, **options)
                value = np.asarray(value)
                return (lambda pair: (np.asarray(pair[0], value.dtype), pair[1]))({answer})
            return loss
        builtins.spoiled, usual = spoiled, importlib.import_module
        def import_module(name, package=None):
            module = usual(name, package)
            if name == ".textbook":
                module.loss = spoiled(module.loss)
            return module
        importlib.import_module = import_module
    """


@pytest.mark.long
@pytest.mark.parametrize("name", CHANGES)
def test_the_commands_of_a_change(parity, tmp_path, name):
    selection, answer, kind = CHANGES[name]
    loss, family, dtype = selection.split()
    run = (
        "run",
        "--impl",
        "numpy",
        "--loss",
        loss,
        "--family",
        family,
        "--family",
        "one-class",
        "--dtype",
        dtype,
        "--seed",
        3,
    )
    parity(*run, "--out", "old.run")
    parity(*run, "--out", "new.run", plant=plant(answer))
    parity("diff", "old.run", "new.run", "--json", "d.json")
    change = json.loads((tmp_path / "d.json").read_text())["changes"][0]
    assert change["kind"] == kind
    rerun, *scripts, old_side = (shlex.split(command)[1:] for command in change["commands"])
    assert not any(word.startswith("/") or word.endswith(".run") for word in rerun)
    for path in (*tmp_path.glob("*.run"), tmp_path / "d.json"):
        path.unlink()
    shown = parity(*rerun, plant=plant(answer))
    assert (shown.returncode, shown.stdout[:4]) == (1, "FAIL"), shown.stdout + shown.stderr
    assert parity(*rerun).returncode == 0
    assert old_side == [word for word in rerun if word not in ("--was", rerun[rerun.index("--was") + 1])]
    assert len(scripts) == (kind == "regressed")
    for words in scripts:
        text = parity(*words, plant=plant(answer)).stdout
        spoiled = text.replace(
            "\nupstream =",
            f"\nexec({textwrap.dedent(plant(answer))!r})\ntextbook.loss = spoiled(textbook.loss)\nupstream =",
        )
        statuses = [
            subprocess.run([sys.executable, "-c", each], capture_output=True).returncode for each in (text, spoiled)
        ]
        assert statuses == [0, 1]


@pytest.mark.long
def test_the_commands_of_a_known_defect(parity, need, tmp_path):
    need("torch")
    parity(
        "run",
        "--impl",
        "torch",
        "--device",
        "cpu",
        "--loss",
        "nll",
        "--family",
        "ordinary",
        "--mode",
        "eager",
        "--json",
        "r.json",
    )
    (finding,) = json.loads((tmp_path / "r.json").read_text())["findings"]
    rerun, script = (shlex.split(command)[1:] for command in finding["commands"])
    assert rerun[-2] == "--with" and rerun[-1].startswith("torch==")
    shown = parity(*rerun)
    assert (shown.returncode, shown.stdout[:12]) == (0, "KNOWN DEFECT")
    done = subprocess.run([sys.executable, "-c", parity(*script).stdout], capture_output=True, text=True)
    assert "must be contiguous" in done.stderr


@pytest.mark.long
def test_one_invalid_check_says_what_it_did(parity, need):
    need("torch")
    done = parity("run", "--check", "torch/nll/label-too-large/log_probs/float32/eager/cpu")
    assert done.returncode == 0
    assert done.stdout.startswith("RECORDED: on this invalid input it raises IndexError")
