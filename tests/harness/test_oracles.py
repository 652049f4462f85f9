"""Formulas, measured budgets, and the oracle that calls a reference."""

import re
import runpy
import shutil
from functools import partial
from pathlib import Path

import autograd.numpy as anp
import numpy as np
import pytest

from parity.cases import space
from parity.cases.build import build
from parity.cases.domains import inside
from parity.execution.profiles import takes
from parity.judging.observation import Observation
from parity.ledger.cause import UNREDUCED, example
from parity.losses import LOSSES
from parity.losses.derivatives import differentiated
from parity.losses.loss import COUNTS, DIRECTIONS, POSITIVE, Domain
from parity.losses.steps import norm
from parity.model.case import Check, Spec
from parity.model.formats import FORMATS
from parity.oracles.comparison import passes
from parity.oracles.derived import DERIVED
from parity.oracles.effect import ruling
from parity.oracles.formula import expect
from parity.oracles.rows import dense_target

ROOT = Path(__file__).parents[2]
FORMS = [(loss, form) for loss in LOSSES for form in LOSSES[loss].forms]


def case_of(loss, family, dtype="float32", **options):
    return build(Spec(loss, family, space.plainest(loss).but(**options), dtype)).pooled


def arguments(case):
    is_dense = "target" in case.inputs and not LOSSES[case.loss].has_frames
    return {**case.inputs, "target": dense_target(case)} if is_dense else dict(case.inputs)


def widened(array):
    return array.astype(np.longdouble) if array.dtype.kind == "f" else array


def own_settings(loss):
    yield {}
    names = set(space.own_options(loss)) - set(LOSSES[loss].optional)
    yield from ({name: value} for name in sorted(names) for value in LOSSES[loss].options[name][1:])


@pytest.mark.parametrize("loss,form", FORMS)
def test_each_gradient_is_the_slope_of_the_formula(loss, form):
    case = case_of(loss, "ordinary", "float64", form=form, **dict.fromkeys(LOSSES[loss].optional, True))
    stated, inputs = LOSSES[loss].forms[form], arguments(case)
    for settings in own_settings(loss):
        formula = partial(stated.formula, **settings)
        with np.errstate(all="ignore"):
            value, pull_back = differentiated(formula, inputs, stated.differentiable)
            for name, gradient in pull_back(np.ones_like(value)).items():
                step = 1e-7 * inputs[name] * np.random.default_rng(0).normal(size=gradient.shape)
                up, down = (formula(**inputs | {name: inputs[name] + way * step}).sum() for way in (1, -1))
                assert (up - down) / 2 == pytest.approx((gradient * step).sum(), rel=1e-5), (name, settings)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="this machine has no wider type than float64")
@pytest.mark.parametrize("loss,form", FORMS)
def test_each_formula_is_stable(loss, form):
    """Worked out with more digits, its value moves by less than the half of the budget that is kept for that."""
    options = space.plainest(loss).but(form=form)
    families = ("ordinary", "confident", "saturated", "small", "mixed-scales", "offset+1e4", "large-errors", "ties")
    for family in (name for name in families if takes(name, loss, options, "float64")):
        case = case_of(loss, family, "float64", form=form)
        with np.errstate(all="ignore"):
            wide = LOSSES[loss].forms[form].formula(**{k: widened(v) for k, v in arguments(case).items()})
            wide = np.where(np.isinf(wide.astype(float)), wide.astype(float), wide)  # exp overflows float64 first
        value = expect(case, [ruling(last_axis="keep")]).whole()["value"]
        assert passes(wide, value._replace(budget=value.budget / 2)), family


def measuring(case):
    """The same formula, but one that has no derivation."""
    return expect(case, [ruling(formula=partial(LOSSES[case.loss].forms[case.options.form].formula))])


# Where each derivation catches a fault that measuring lets pass, and by what factor at least.
TIGHTER = {
    ("cross_entropy", "logits"): ("offset+1e4", 100),
    ("categorical", "probs"): ("ordinary", 2),
    ("bce", "probs"): ("confident", 100),
    ("bce_with_logits", "logits"): ("ordinary", 2),
    ("mse", "values"): ("offset+1e4", 100),
    ("l1", "values"): ("offset+1e4", 100),
    ("huber", "values"): ("offset+1e4", 100),
    ("smooth_l1", "values"): ("offset+1e4", 100),
    ("multilabel_margin", "scores"): ("offset+1e4", 100),
    ("kl_divergence", "log_probs"): ("ordinary", 2),
    ("kl_divergence", "probs"): ("ordinary", 2),
    ("nll", "log_probs"): ("ordinary", 2),
}


def test_every_derivation_is_justified():
    assert {LOSSES[loss].forms[form].formula for loss, form in TIGHTER} == set(DERIVED)


@pytest.mark.parametrize("loss,form", TIGHTER)
def test_a_derived_budget_catches_more_than_a_measured_one(loss, form):
    family, factor = TIGHTER[loss, form]
    case = case_of(loss, family, form=form)
    derived, measured = expect(case).whole(), measuring(case).whole()
    wider, derived = measured["value"].budget, derived["value"].budget
    assert (wider > factor * derived).any()


@pytest.mark.long
@pytest.mark.parametrize("dtype", FORMATS)
@pytest.mark.parametrize("loss", ["cross_entropy", "bce", "mse", "huber", "kl_divergence"])
def test_a_measured_budget_passes_torch_and_fails_a_small_fault(pool, need, loss, dtype):
    need("torch")
    for family in ("ordinary", "zeros", "ties", "wide-259", "tall-1031"):
        case = case_of(loss, family, dtype)
        if loss == "bce":  # at 1, torch follows a convention of its own
            case = case.but(prediction=np.minimum(case.prediction, 1 - case.format.u))
        outcome, expectation = pool.evaluate("torch", case), measuring(case)
        if loss == "kl_divergence":  # torch leaves the terms of a row apart
            expectation = expect(
                case, [ruling(formula=partial(LOSSES[loss].forms["log_probs"].formula), last_axis="keep")]
            )
        assert Observation(outcome).fits(expectation), family
        for name, span in expectation.whole().items():
            assert not passes(span.exact * (1 + 200 * case.format.u), span) or not span.exact.any(), (family, name)


@pytest.mark.parametrize("loss", [name for name in LOSSES if LOSSES[name].of_softmax])
def test_an_offset_on_the_logits_does_not_widen_a_measured_budget(loss):
    case = case_of(loss, "ties")
    shifted = expect(case.but(prediction=case.prediction + 2**20)).whole()
    for name, span in expect(case).whole().items():
        assert np.array_equal(span.budget, shifted[name].budget)


@pytest.mark.parametrize("loss", [name for name in LOSSES if LOSSES[name].of_differences])
def test_a_loss_of_differences_is_checked_under_an_offset(loss):
    for span in expect(case_of(loss, "offset+1e4")).whole().values():
        assert not passes(span.exact * 1.0001, span)


def slope_passes(formula, prediction, slope, dtype="float32"):
    case = example("mse", [prediction], np.zeros((1, len(prediction))), dtype, **UNREDUCED)
    gradient = expect(case, [ruling(formula=formula)]).whole()["gradient"]
    return passes(np.array([slope], float), gradient)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_at_a_kink_any_slope_between_the_sides_passes_and_none_beyond(dtype):
    def hinge(prediction, target):
        return anp.where(prediction > 1, prediction - 1, 0 * target)

    slopes = (-0.2, 0, 0.5, 1, 1.2, np.nan)
    assert [slope for slope in slopes if slope_passes(hinge, [1.0], [slope], dtype)] == [0, 0.5, 1]
    assert [slope for slope in slopes if slope_passes(hinge, [1.01], [slope], dtype)] == [1]
    assert [slope for slope in slopes if slope_passes(hinge, [0.99], [slope], dtype)] == [0]


def test_a_norm_neither_overflows_nor_has_a_slope_at_zero():
    rows = np.array([[3e30, 4e30], [3e-30, 4e-30], [0, 0]], np.float32)
    value, pull_back = differentiated(lambda x: norm(x), {"x": rows}, ["x"])
    np.testing.assert_allclose(value, [5e30, 5e-30, 0], rtol=1e-6)
    np.testing.assert_allclose(pull_back(np.ones(3, np.float32))["x"], [[0.6, 0.8], [0.6, 0.8], [0, 0]], rtol=1e-6)


@pytest.mark.parametrize(
    "domain,kept",
    [
        (POSITIVE, [[2.5, 300], [2.0**-14] * 2]),
        (COUNTS, [[2, 300], [0, 0]]),
        (DIRECTIONS, [[-2.5, 300], [1, 1]]),
        (Domain(low=-2, high=30), [[-2, 30], [0, 0]]),
    ],
)
def test_inputs_are_kept_inside_their_domain(domain, kept):
    assert inside(domain, np.array([[-2.5, 300], [0, 0]]), FORMATS["float16"]).tolist() == kept


def test_an_option_that_is_false_reaches_the_call_and_the_id(pool):
    check = Check("torch", Spec("huber", "ordinary", space.plainest("huber").but(constant=False), "float32"))
    assert Check.from_id(check.id).spec.options.constant is False
    assert "delta=False" in pool.adapters["torch"].source(check.spec, ["prediction", "target"])


def test_a_loss_that_a_table_lacks_is_unsupported_whatever_its_shape(pool, monkeypatch):
    monkeypatch.setitem(LOSSES, "other", LOSSES["categorical"])
    spec = Spec("other", "ordinary", space.plainest("other"), "float32")
    assert {adapter.unsupported(spec, None) for adapter in pool.adapters.values()} == {"this loss"}


@pytest.mark.long
def test_the_guide_s_loss_runs_as_it_is_printed(parity, need, tmp_path):
    """The command runs in `tmp_path`, and so imports the copy of the package that is there."""
    need("torch")
    assert "pairwise_distance" not in LOSSES
    for folder in ("parity", "fixtures"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    guide = (ROOT / "docs/adding-a-loss.md").read_text("utf-8")
    formula, row, conventions, *_ = re.findall(r"(?s)```python\n(.*?)```", guide)
    (tmp_path / "parity/losses/pairwise_distance.py").write_text(formula)
    adapter = tmp_path / "parity/adapters/torch.py"
    adapter.write_text(adapter.read_text().replace("TABLE: Table = {\n", f"TABLE: Table = {{\n{row}"))
    selection = ("--loss", "pairwise_distance", "--dtype", "float32", "--mode", "eager", "--device", "cpu")
    command = ("run", "--impl", "numpy", "--impl", "torch", "--require", "torch", *selection)
    assert parity(*command, "--family", "small").returncode == 1
    (tmp_path / "parity/ledger/conventions/pairwise_distance.py").write_text(conventions)
    done = parity(*command)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"pairwise_distance +✓ \d{2,}.* ✓ \d{2,}", done.stdout)


def test_the_page_of_losses_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_losses.py"))
    assert script["page"]() == script["PAGE"].read_text("utf-8"), "run `make docs`"
