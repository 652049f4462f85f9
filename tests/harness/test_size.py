"""Large inputs: every element is judged, in bounded memory, or the refusal is clear."""

import contextlib
import json
import resource
import subprocess
import time
from functools import partial

import numpy as np
import psutil
import pytest

from parity.adapters import ADAPTERS
from parity.execution.plan import Selection, case_for, planned
from parity.judging.judge import Judge
from parity.judging.subject import Subject
from parity.ledger import EXAMPLES
from parity.losses import LOSSES
from parity.model.versions import NEWEST
from parity.oracles import blocks
from parity.oracles.comparison import passes
from parity.oracles.derived import DERIVED

CE = ("--like", "F.cross_entropy", "--device", "cpu")
KERNELS = """
import torch, torch.nn.functional as F

def right(x, y):
    return F.cross_entropy(x, y)

def loses_one_element(x, y):
    x.register_hook(lambda g: g.index_put((torch.tensor(len(x) - 8), torch.tensor(x.shape[1] - 5)), torch.tensor(0.0)))
    return F.cross_entropy(x, y)

def mean_is_a_little_low(x, y):
    loss = F.mse_loss(x, y)
    return loss - 0.001 * loss.detach()

def batchmean_is_doubled(x, y, reduction="mean"):
    return F.kl_div(x, y, reduction=reduction) * (1 + (reduction == "batchmean"))

def greedy(x, y):
    return F.cross_entropy(x, y) + torch.empty(1 << 50)[0]
"""


@pytest.mark.long
@pytest.mark.parametrize("name", ["torch", "keras-tensorflow", "keras-jax"])
def test_blocks_give_the_same_answers_as_the_whole(monkeypatch, name):
    """With each row a block, under the conventions and under each defect that applies."""
    judge = Judge.of(name, NEWEST, "eager", "cpu")
    specs = [case.spec for case in planned(Selection()) if case.spec.family not in EXAMPLES][::11]
    cases = [case_for(spec) for spec in specs if not ADAPTERS[name].unsupported(spec, NEWEST)]
    cases = [case for case in cases if case.prediction.size < 100 and not case.invalid and not case.spec.trains]

    def answers(case):
        subject = Subject(case)
        conventions, defects = subject.applicable(judge.conventions), subject.applicable(judge.defects)
        return defects, [subject.expect(conventions + extra) for extra in ((), *zip(defects))]

    wholes = list(map(answers, cases))
    monkeypatch.setattr(blocks, "WHOLE", 1)
    monkeypatch.setattr(blocks, "BLOCK", 1)
    assert sum(map(blocks.is_split, cases)) > 200
    for case, (defects, expectations) in zip(cases, wholes, strict=True):
        split = answers(case)
        assert split[0] == defects, case.spec
        derived = LOSSES[case.loss].forms[case.options.form].formula in DERIVED
        for whole, parts in zip(expectations, split[1], strict=True):
            assert (whole.types, whole.raises) == (parts.types, parts.raises), case.spec
            for one, other in zip(whole.whole().values(), parts.whole().values(), strict=True):
                if not derived:  # each block draws its own nudges, which set the budget and the middle of a kink
                    assert passes(other.exact, one), case.spec
                    continue
                np.testing.assert_allclose(other.exact, one.exact, 1e-12, 0, True, str(case.spec))
                np.testing.assert_array_equal(other.fragile, one.fragile, str(case.spec))
                # A block bounds underflow by its own weights alone, and a sum's like terms together.
                is_sum = one.output == "value" and case.options.reduction != "none"
                apart = 0.2 if is_sum and not (case.labelled and case.prediction.ndim == 2) else 1e-9
                if case.weight is None:
                    np.testing.assert_allclose(other.budget, one.budget, apart, 0, True, str(case.spec))


@pytest.fixture
def watched(parity):
    """Runs a command, and gives its status, its output and the controller's peak MiB beyond mapped files."""

    def watched(*arguments):
        peak = 0
        with parity(*arguments, start=psutil.Popen) as process:
            while process.poll() is None:
                with contextlib.suppress(psutil.Error):
                    peak = max(peak, (memory := process.memory_info()).rss - memory.shared)
                time.sleep(0.02)
            return process.returncode, "".join(process.communicate()), peak >> 20

    return watched


# One float64 copy of the smaller size takes 256 MiB.
SIZES = pytest.mark.parametrize("rows,most", [(256, 200), pytest.param(2048, 500, marks=pytest.mark.acceptance)])


@pytest.mark.long
@SIZES
def test_run(watched, need, rows, most):
    need("torch")
    status, output, peak = watched("run", "--impl", "torch", "--device", "cpu", "--size", f"{rows}x131072")
    assert (status, output[:22]) == (0, "PASS: 2 checks judged,")
    assert peak < most


@pytest.mark.long
@SIZES
def test_check_finds_one_wrong_element(watched, need, tmp_path, rows, most):
    need("torch")
    (tmp_path / "k.py").write_text(KERNELS)
    status, output, peak = watched("check", "k.py:loses_one_element", *CE, "--size", f"{rows - rows % 7 + 1}x131072")
    assert status == 1
    assert f"gradient[{rows - rows % 7 - 7}, 131067]" in output
    assert peak < most


@pytest.mark.long
@SIZES
def test_explain(watched, tmp_path, rows, most):
    from safetensors.numpy import save_file

    logits = np.zeros((rows, 131072), np.float16)
    logits[:, 0] = 2
    save_file({"x": logits, "y": np.zeros(rows, int)}, tmp_path / "b.safetensors")
    total = rows * (np.log(131071 + np.e**2) - 2)
    status, output, peak = watched(
        "explain", "b.safetensors:x", "b.safetensors:y", f"--observed=a={total:.2f}", "--no-verify"
    )
    assert status == 0
    assert "1. sum-reduction" in output
    assert peak < most


@pytest.mark.long
@pytest.mark.parametrize("name,like", [("mean_is_a_little_low", "mse_loss"), ("batchmean_is_doubled", "kl_div")])
def test_a_wrong_reduction_of_many_terms_fails(parity, need, tmp_path, name, like):
    need("torch")
    (tmp_path / "k.py").write_text(KERNELS)
    assert parity("check", f"k.py:{name}", "--like", f"F.{like}", "--size", "1024x2048").returncode == 1


@pytest.mark.long
def test_every_loss_whose_inputs_have_one_shape_takes_a_size(parity, tmp_path):
    refused = parity("run", "--impl", "numpy", "--size", "70x8191", "--loss", "linear_cross_entropy")
    assert refused.returncode == 2 and "whose inputs differ in shape" in refused.stderr
    losses = {name for name, loss in LOSSES.items() if not loss.axes and loss.most_columns >= 8191}
    losses.remove("generalized_cross_entropy")
    refused = parity("run", "--impl", "numpy", "--size", "70x8191", "--loss", "generalized_cross_entropy")
    assert refused.returncode == 2 and "takes only probabilities" in refused.stderr
    chosen = [word for loss in losses for word in ("--loss", loss)]
    assert parity("run", "--impl", "numpy", "--size", "70x8191", *chosen, "--json", "r.json").returncode == 0
    assert {check["id"].split("/")[1] for check in json.loads((tmp_path / "r.json").read_text())["checks"]} == losses


@pytest.mark.parametrize(
    "size,message",
    [("2000000x2", "past the limit"), ("65536x65537", "past the limit"), ("12x", "should be ROWSxCOLUMNS")],
)
def test_a_bad_size_is_refused(parity, size, message):
    done = parity("run", "--size", size)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.long
def test_a_size_without_room_is_refused_before_the_work(parity):
    if psutil.virtual_memory().available > 400 << 30:
        pytest.skip("this machine has the room")
    done = parity("run", "--impl", "numpy", "--size", "65536x65536", "--dtype", "float64")
    assert (done.returncode, done.stdout) == (2, "")
    assert "needs 448.0 GiB of memory" in done.stderr


@pytest.mark.long
def test_running_out_of_memory_is_no_finding(parity, need, tmp_path):
    need("torch")
    (tmp_path / "k.py").write_text(KERNELS)
    done = parity("check", "k.py:greedy", *CE, "--size", "8x8")
    assert done.returncode == 2
    assert "ran out of memory" in done.stderr


@pytest.mark.long
@pytest.mark.parametrize("who", ["controller", "worker"])
def test_a_full_scratch_disk_is_no_finding(parity, tmp_path, who):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))"
    limited = partial(subprocess.run, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)))
    how = {"start": limited} if who == "controller" else {"plant": f"import resource\n{limit}"}
    done = parity("run", "--impl", "numpy", "--size", "64x8192", **how)
    assert done.returncode == 2
    assert done.stdout.startswith("INCOMPLETE")
    assert "It stopped early" in done.stdout
