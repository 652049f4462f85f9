"""The lean profile is a part of the quick one, and keeps what docs/checks.md says. `make lean` remakes it."""

from itertools import combinations

import numpy as np
import pytest

from parity.adapters import ADAPTERS
from parity.execution import lean
from parity.execution.plan import Selection, case_for, planned
from parity.execution.profiles import profile
from parity.execution.schedule import in_order
from parity.execution.suite import run_suite
from parity.losses import LOSSES
from parity.model.case import Spec, read_options, spell
from parity.model.versions import NEWEST
from parity.oracles import memory
from parity.oracles.formula import expect

FRAMEWORKS = [adapter for name, adapter in ADAPTERS.items() if name != "numpy"]


def runs(adapter, case):
    is_spared = (adapter.compiles_each_shape and not case.on_jax) or not case.may_run_on(adapter.name)
    needs_strides = case.spec.family in ("transposed", "sliced") and not adapter.has_strides
    lack = adapter.unsupported(case.spec, NEWEST) or adapter.unsupported_on(case.spec, NEWEST, case.modes[0], "cpu")
    return not (is_spared or needs_strides or lack)


def on_a_framework(cases):
    return [case.spec for case in cases if any(runs(adapter, case) for adapter in FRAMEWORKS)]


@pytest.mark.parametrize("loss", LOSSES)
def test_it_keeps_every_family_and_dtype_of_the_quick_profile_and_adds_no_case(loss):
    quick, chosen = on_a_framework(profile(loss, False)), on_a_framework(lean.lean_profile(loss))
    assert set(chosen) <= set(quick)
    for part in ("family", "dtype"):
        kept, every = ({getattr(spec, part) for spec in specs} for specs in (chosen, quick))
        assert kept == every, f"run `make lean ARGS={loss}`"


@pytest.mark.parametrize("loss", ["mse", "cross_entropy", "binary_focal"])
def test_it_keeps_every_pair_of_options(loss):
    def pairs(cases):
        specs = [spec for spec in on_a_framework(cases) if spec.family == "ordinary" or cases is chosen]
        return {pair for spec in specs for pair in combinations(sorted(spell(spec.options).split(",")[1:]), 2)}

    chosen = lean.lean_profile(loss)
    assert pairs(profile(loss, False)) <= pairs(chosen)


@pytest.mark.parametrize("loss", LOSSES)
def test_each_implementation_that_has_a_loss_is_checked_on_it(loss):
    def checked(cases):
        return {adapter.name for adapter in FRAMEWORKS if any(runs(adapter, case) for case in cases)}

    assert checked(lean.lean_profile(loss)) == checked(profile(loss, False))


def test_a_named_family_gets_all_its_quick_cases():
    named = {"losses": ("mse",), "families": ("ties",)}
    assert list(planned(Selection(profile="lean", **named))) == list(planned(Selection(**named)))


def test_a_case_runs_only_where_its_line_says(pool):
    selection = Selection(("numpy",), ("mse",), devices=("cpu",), profile="lean")
    lines = [line.split() for line in (lean.FOLDER / "mse.txt").read_text().splitlines()]
    listed = {f"numpy/mse/{case}/eager/cpu" for case, *ways in lines if "numpy" in ways}
    assert listed and {result.id for result in run_suite(pool, selection).results} == listed


def test_nearly_every_loss_is_called_in_the_first_tenth_of_a_run():
    plan = list(planned(Selection(profile="lean")))
    ordered = [case for group in in_order(plan) for case in group]
    assert sorted(map(str, ordered)) == sorted(map(str, plan))
    assert len({case.spec.loss for case in ordered[: len(ordered) // 10]}) > 0.9 * len(LOSSES)


def test_remembered_terms_are_those_of_the_same_inputs_and_options(monkeypatch):
    calls = ("probs", "probs,entry=class,reduction=mean", "probs,gamma=0.5", "probs,smoothing=0.1", "logits")
    specs = [
        Spec("binary_focal", family, read_options(call), dtype)
        for family in ("ordinary", "saturated")
        for call in calls
        for dtype in ("float32", "float16")
    ]
    remembered = [expect(case_for(spec)).whole() for spec in specs]
    monkeypatch.setattr(memory, "MOST_ELEMENTS", 0)
    for spec, spans in zip(specs, remembered, strict=True):
        np.testing.assert_equal(expect(case_for(spec)).whole(), spans)


@pytest.mark.long
def test_a_failing_check_is_named_before_the_report_and_a_baseline_brings_its_profile(parity):
    plant = """
        import numpy
        stock = numpy.sign
        numpy.sign = lambda *arrays, **options: stock(*arrays, **options) * 1.001
    """
    selection = ("run", "--impl", "numpy", "--loss", "l1", "--dtype", "float32")
    done = parity(*selection, plant=plant)
    assert done.returncode == 1
    assert done.stderr.count("found a failing check: numpy/l1/") == 1
    assert parity(*selection, "--profile", "quick", "--out", "old.run").returncode == 0
    assert parity(*selection, "--baseline", "old.run").returncode == 0
