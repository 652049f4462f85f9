"""What a `repro` script prints."""

import re
import subprocess

import numpy as np
import pytest

from parity.execution.plan import read_check
from parity.ledger import CAUSES
from parity.oracles.expectation import Span
from parity.tools.repro import script
from parity.tools.telling import is_right, print_digits


@pytest.mark.parametrize(
    "expected,actual",
    [(1.0, 1.0 + 2**-52), (5.2453301, 5.2451172), (1e-5, 1e-6), (0.99999999, 1.00000001), (3.0, np.nan), (-2.0, 2.0)],
)
def test_the_mark_starts_under_the_first_digit_that_differs(capsys, expected, actual):
    print_digits(expected, actual)
    right, got, marks = (line[11:] for line in capsys.readouterr().out.splitlines())
    first = marks.index("^")
    assert right[:first] == got[:first] and right[first] != got[first]
    assert float(right) == pytest.approx(expected, rel=1e-6)


def test_only_the_worst_element_is_printed(capsys):
    exact = np.ones(518)
    actual = exact + np.linspace(0, 1e-3, 518)
    right = Span("gradient", exact, np.full(518, 1e-6), np.zeros(518, int))
    assert not is_right("gradient", actual, right, np.argwhere(np.ones((2, 259))))
    printed = capsys.readouterr().out
    assert "517 of 518" in printed and "gradient[1, 258]" in printed and len(printed.splitlines()) == 5


def ran(pool, text):
    return subprocess.run([pool.python, "-c", text], capture_output=True, text=True)


def test_a_script_that_was_right_fails_on_a_wrong_answer(pool):
    text = script(pool, read_check("numpy/mse/wide-259/values/float32/eager/cpu"))
    assert "PASS" in ran(pool, text).stdout
    done = ran(pool, text.replace('outputs = {"value": value,', 'outputs = {"value": value * np.float32(1.001),'))
    assert done.returncode == 1 and "value: WRONG" in done.stdout and "gradient: right" in done.stdout
    assert "the result was right" in done.stderr and "Traceback" not in done.stderr
    assert len(re.findall(r"\d\.\d+", done.stdout)) < 10


@pytest.mark.long
def test_a_known_defect_gives_its_cause_and_remedy(pool, need):
    need("torch")
    entry = CAUSES["float16-normaliser-overflows"]
    done = ran(pool, script(pool, read_check("torch/cross_entropy/tied-65536/logits/float16/eager/cpu")))
    assert done.returncode == 1 and "actual   inf" in done.stdout
    assert entry.summary in done.stderr and entry.remedy.code in done.stderr and "Error" not in done.stderr


@pytest.mark.long
def test_an_exception_keeps_its_traceback(pool, need):
    need("torch")
    done = ran(pool, script(pool, read_check("torch/cross_entropy/label-too-large/logits/float32/eager/cpu")))
    assert "Traceback" in done.stderr and done.stderr.endswith("the call raises IndexError.\n")
