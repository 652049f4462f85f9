"""Linear cross-entropy, whose inputs differ in shape and whose weight's gradient sums over the rows."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

import parity as api
from parity.adapters.base import written
from parity.execution.plan import Selection, case_for, planned, read_check
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.ledger.cause import UNREDUCED, example
from parity.model.case import Check
from parity.model.versions import Versions
from parity.oracles.formula import expect

pytest.importorskip("torch", "2.13")
import fused
import torch

LOSS = "linear_cross_entropy"
LIKE = f"torch.nn.functional.{LOSS}"


@pytest.mark.parametrize("implementation", ["numpy", "torch"])
def test_each_row_s_upstream_gradient_reaches_the_weight(pool, implementation):
    case = example(LOSS, [[1], [2]], np.zeros((2, 1)), target=[0, 0], **UNREDUCED).but(upstream=np.array([0.0, 1]))
    expectation = expect(case)
    assert expectation.whole()["gradient of linear_weight"].exact.tolist() == [[-1], [1]]
    assert Observation(pool.evaluate(implementation, case)).fits(expectation)


@pytest.mark.long
@pytest.mark.parametrize("name", fused.RIGHT)
def test_a_right_kernel_passes(name):
    families = ["ordinary", "extreme", "all-ignored", "wide-259", "heavy-4099", "features-1031"]
    result = api.check(fused.RIGHT[name], LIKE, device="cpu", family=families, dtype=["float32", "bfloat16"])
    assert result.ok, result
    assert ("linear_bias" in result.left_out) == (name == "over_classes")


@pytest.mark.parametrize("name", fused.FAULTY)
def test_a_faulty_kernel_is_outside_the_budget(pool, name):
    """They share the stock function's worker, since one for each would take seconds."""
    case = case_for(read_check(f"torch/{LOSS}/{fused.FAULTY[name][1]}/float32/eager/cpu").spec)
    call, design = pool.adapters["torch"].call(case.spec), Subject(case).expect()
    kernel = f"__import__('runpy').run_path({fused.__file__!r})['FAULTY'][{name!r}][0]"
    wrong = Observation(pool.evaluate("torch", case, code=written(kernel, call.arguments, call.keywords)))
    assert Observation(pool.evaluate("torch", case)).fits(design)
    assert not wrong.misfit(design)
    assert wrong.errors(design).usage > 10


@pytest.mark.long
def test_a_finding_is_shrunk_along_every_axis_and_names_the_gradient():
    kernel, _ = fused.FAULTY["takes the first row's upstream gradient for the weight"]
    result = api.check(kernel, LIKE, device="cpu", family="ordinary", dtype="float32")
    (finding,) = result.findings
    assert all("reduction" not in check for check in finding.checks)
    facts = dict(re.findall(r"(?m)^  (\w+): (.*)", str(result)))
    assert (np.shape(json.loads(facts["hidden"])), np.shape(json.loads(facts["linear_weight"]))) == ((2, 1), (2, 1))
    assert facts["element"].startswith("gradient of linear_weight")


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_expected_is_what_torch_gives(dtype, reduction):
    torch.manual_seed(0)
    shapes = {"hidden": (6, 8), "linear_weight": (4, 8), "linear_bias": (4,)}
    inputs = {name: torch.randn(shape, dtype=dtype, requires_grad=True) for name, shape in shapes.items()}
    arrays = inputs["hidden"], inputs["linear_weight"], torch.tensor([0, 3, -100, 1, 1, 2])
    options = {"linear_bias": inputs["linear_bias"], "weight": torch.rand(4, dtype=dtype), "label_smoothing": 0.2}
    value = torch.nn.functional.linear_cross_entropy(*arrays, reduction=reduction, **options)
    value.sum().backward()
    expected = api.expected(LIKE, *arrays, reduction=reduction, **options)
    assert (abs(value.detach().float().numpy() - expected.value) <= expected.budget).all()
    for name, tensor in inputs.items():
        largest = abs(tensor.grad).max().item()
        assert (abs(tensor.grad.float().numpy() - expected.gradients[name]) <= expected.gradient_budgets[name]).all()
        assert (expected.gradient_budgets[name] < (1e-3 if dtype is torch.float32 else 1) * largest).all()


@pytest.mark.parametrize(
    "weight,labels,complaint",
    [
        ([[0, 0]], [0, 0], r"linear_weight \(1, 2\), target \(2,\), but expected takes hidden \(rows, features\)"),
        ([[0], [0]], [[0, 0]], r"target \(1, 2\), but"),
        ([[0], [0]], [0, 2], "label 2 is not one of the 2 classes"),
        (np.zeros((0, 1)), [-100, -100], "needs at least one class"),
    ],
)
def test_expected_refuses_inputs_that_do_not_fit(weight, labels, complaint):
    with pytest.raises(api.ParityError, match=complaint):
        api.expected(LIKE, [[1], [2]], weight, labels)


def test_what_does_not_take_it_says_so():
    with pytest.raises(api.ParityError, match=f"no large inputs for {LOSS}"):
        list(planned(Selection(losses=(LOSS,), families=("large-8x8",))))


def test_an_older_torch_does_not_have_it(pool):
    spec = Check.from_id(f"torch/{LOSS}/ordinary/logits/float32/eager/cpu").spec
    assert pool.adapters["torch"].unsupported(spec, Versions({"torch": "2.12.0"})) == "this loss"


@pytest.mark.long
@pytest.mark.parametrize("implementation,options", [("numpy", "linear_bias"), ("torch", "entry=class,linear_bias")])
def test_a_repro_script_runs(parity, implementation, options):
    script = parity("repro", f"{implementation}/{LOSS}/ordinary/logits,{options}/float32/eager/cpu").stdout
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "gradient of linear_bias" in done.stdout
