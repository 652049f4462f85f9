"""Linear cross-entropy, whose inputs differ in shape and whose weight's gradient sums over the rows."""

import subprocess
import sys

import numpy as np
import pytest

import parity as api
from parity.execution.plan import Selection, case_for, planned, read_check
from parity.judging.judge import Judge
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.ledger.cause import UNREDUCED, example
from parity.model.case import Check
from parity.model.versions import Versions
from parity.oracles.formula import expect

torch = pytest.importorskip("torch", "2.13")
import fused

LOSS = "linear_cross_entropy"
LIKE = f"torch.nn.functional.{LOSS}"


@pytest.mark.parametrize("implementation", ["numpy", "torch"])
def test_each_row_s_upstream_gradient_reaches_the_weight(pool, implementation):
    case = example(LOSS, [[1], [2]], np.zeros((2, 1)), target=[0, 0], **UNREDUCED).but(upstream=np.array([0.0, 1]))
    expectation = expect(case)
    assert expectation.whole()["gradient of linear_weight"].exact.tolist() == [[-1], [1]]
    assert Observation(pool.evaluate(implementation, case)).fits(expectation)


@pytest.mark.parametrize("name", fused.RIGHT)
def test_a_right_kernel_passes(name):
    families = ["ordinary", "extreme", "all-ignored", "wide-259", "heavy-4099", "features-1031"]
    result = api.check(fused.RIGHT[name], LIKE, device="cpu", family=families, dtype=["float32", "bfloat16"])
    assert result.ok, result
    assert ("linear_bias" in result.left_out) == (name == "over_classes")


@pytest.mark.parametrize("name", fused.FAULTY)
def test_a_faulty_kernel_is_wrong_in_its_family(name):
    """The kernel runs in this process, since a worker for each would take seconds."""
    kernel, family = fused.FAULTY[name]
    judge = Judge.of("torch", Versions({"torch": torch.__version__}), "eager", "cpu")
    verdicts = set()
    for options in ("reduction=mean,ignore=-100", *fused.OPTIONS.get(getattr(kernel, "func", None), ())):
        case = case_for(read_check(f"torch/{LOSS}/{family}/logits,{options}/float32/eager/cpu").spec)
        design = judge.design(Subject(case))
        assert Observation(fused.outcome(torch.nn.functional.linear_cross_entropy, case)).fits(design)
        verdicts.add(Observation(fused.outcome(kernel, case)).fits(design))
    assert False in verdicts


def test_a_finding_is_shrunk_along_every_axis_and_names_the_gradient():
    kernel, _ = fused.FAULTY["takes the first row's upstream gradient for the weight"]
    result = api.check(kernel, LIKE, device="cpu", family="ordinary", dtype="float32")
    (finding,) = result.findings
    assert all("reduction" not in check for check in finding.checks)
    facts = dict(line.strip().split(": ", 1) for line in str(result).splitlines() if line.startswith("  "))
    assert (np.shape(eval(facts["hidden"])), np.shape(eval(facts["linear_weight"]))) == ((2, 1), (2, 1))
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
        assert (abs(tensor.grad.float().numpy() - expected.gradients[name]) <= expected.gradient_budgets[name]).all()
        assert (expected.gradient_budgets[name] < 100 * torch.finfo(dtype).eps * abs(tensor.grad).max().item()).all()


@pytest.mark.parametrize(
    "weight,labels,complaint",
    [
        ([[0, 0]], [0, 0], r"linear_weight \(1, 2\), target \(2,\), but expected takes hidden \(rows, features\)"),
        ([[0], [0]], [[0, 0]], r"target \(1, 2\), but"),
        ([[0], [0]], [0, 2], "label 2 is not one of the 2 classes"),
    ],
)
def test_expected_refuses_inputs_that_do_not_fit(weight, labels, complaint):
    with pytest.raises(api.ParityError, match=complaint):
        api.expected(LIKE, [[1], [2]], weight, labels)


def test_what_does_not_take_it_says_so():
    with pytest.raises(api.ParityError, match="give it the layer's output, with the loss cross_entropy"):
        api.explain([[1.0, 2]], [0], loss=LOSS)
    with pytest.raises(api.ParityError, match=f"no large inputs for {LOSS}"):
        list(planned(Selection(losses=(LOSS,), families=("large-8x8",))))


def test_an_older_torch_does_not_have_it(pool):
    spec = Check.from_id(f"torch/{LOSS}/ordinary/logits/float32/eager/cpu").spec
    assert pool.adapters["torch"].unsupported(spec, Versions({"torch": "2.12.0"})) == "this loss"


@pytest.mark.parametrize("implementation", ["numpy", "torch"])
def test_a_repro_script_runs(parity, implementation):
    check = f"{implementation}/{LOSS}/ordinary/logits,entry=class,reduction=mean,linear_bias/float32/eager/cpu"
    script = parity("repro", check.replace("entry=class,", "" if implementation == "numpy" else "entry=class,")).stdout
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "gradient of linear_bias" in done.stdout
