"""Job files, and `--for`."""

import dataclasses
import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from parity.adapters import ADAPTERS
from parity.cases import job_families
from parity.cases.build import FAMILIES, build
from parity.cases.recorded_values import Values
from parity.cases.sequences import flaw
from parity.errors import ParityError
from parity.execution.plan import read_check
from parity.runs import file
from parity.runs.diff import compare
from parity.runs.gate import Gate
from parity.runs.record import Seen
from parity.tools.record import job
from parity.tools.record.answer import of_job_diff, of_job_run
from parity.tools.record.job import Array, Call
from parity.tools.record.planning import plan

PAGE = (Path(__file__).parents[2] / "docs" / "your-job.md").read_text("utf-8")
DOCUMENTED = re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1]


def call(function, *arrays, site="train.py:41", backend="", mode="eager", device="cpu", **options):
    return Call(site, function, backend, mode, device, options=options, arrays=arrays)


def floats(name, *shape, dtype="float32", **more):
    return Array(name, dtype, shape, **more)


def labels(name, *shape, **more):
    return Array(name, "int64", shape, **more)


ENTROPY = call("torch.nn.functional.cross_entropy", floats("input", 9, 4), labels("target", 9), label_smoothing=0.07)
MSE = call("torch.nn.MSELoss", floats("input", 9, 4), floats("target", 9, 4), site="train.py:42")
MASKED = call(
    "keras.losses.SparseCategoricalCrossentropy",
    labels("y_true", 4, 6),
    floats("y_pred", 4, 6, 9),
    floats("mask", 4, 6, dtype="bool"),
    backend="torch",
    from_logits=True,
)
CTC = call(
    "torch.nn.CTCLoss",
    floats("log_probs", 20, 3, 12),
    labels("targets", 3, 5),
    labels("input_lengths", 3),
    labels("target_lengths", 3),
    blank=11,
)
OWN = Call("train.py:7", "FocalLoss", unjudged="it is a loss of your own")


def test_a_job_file_is_written_as_documented_and_read_back(tmp_path):
    (path := tmp_path / "job.toml").write_text(DOCUMENTED)
    calls = job.load(path)
    job.save(calls, path)
    assert path.read_text().partition("\n")[2] == DOCUMENTED
    odd = [OWN, replace(MSE, site='a "b"\\é.py:1', options={"axis": [1, 2], "eps": 1e-9})]
    job.save(odd, path)
    assert job.load(path) == odd


@pytest.mark.parametrize(
    "old,new,told",
    [
        ("format = 1", "format = 2", "has format 2"),
        ("format = 1", "", "is not a job file"),
        ("format = 1", "format = ", "line 1"),
        ("options", "option", r"unknown field `option` - at `\$.call\[0\]`"),
        ('"eager"', '"jit"', "'jit'"),
        ('mode = "eager"', "", "the call at train.py:41 needs `mode`"),
        ("[32, 10]", "[32, -2]", r"arrays\[0\].shape\[1\]"),
        ("[7, 10]", "[7]", "as many axes"),
        ("[-2.3, 2]", "[3, 2]", "the lowest number and then"),
        ('"target"', '"input"', "have one name"),
        (DOCUMENTED, "format = 1", "nothing to check"),
    ],
    ids=lambda text: text[:12],
)
def test_a_wrong_job_file_is_refused(tmp_path, old, new, told):
    (path := tmp_path / "job.toml").write_text(DOCUMENTED.replace(old, new))
    with pytest.raises(ParityError, match=told):
        job.load(path)


@pytest.mark.parametrize(
    "recorded,source",
    [
        (
            call(
                "torch.nn.CrossEntropyLoss",
                floats("input", 2, 11, 3, 5),
                labels("target", 2, 3, 5),
                floats("weight", 11),
                ignore_index=7,
                reduction="sum",
            ),
            "torch.nn.CrossEntropyLoss(weight=weight, ignore_index=7, reduction='sum')(prediction, target)",
        ),
        (
            call("keras.losses.Huber", floats("y_true", 6), floats("y_pred", 6, 1), backend="jax", delta=2),
            "keras.losses.Huber(delta=2)",
        ),
        (
            call(
                "keras.losses.BinaryFocalCrossentropy",
                floats("y_true", 6, 6, dtype="bool"),
                floats("y_pred", 6, 6),
                floats("sample_weight", 6),
                backend="torch",
                from_logits=True,
                gamma=1.7,
            ),
            "BinaryFocalCrossentropy(from_logits=True, gamma=1.7)",
        ),
        (
            call("keras.losses.Dice", floats("a", 2, 3, 4), floats("b", 2, 3, 4), backend="torch", axis=[-1, 1]),
            "keras.losses.Dice(axis=(1, 2))",
        ),
        (
            call("optax.losses.huber_loss", floats("a", 13), floats("b", 13), mode="compiled", delta=0.3),
            "optax.huber_loss(prediction, target, delta=0.3)",
        ),
        (
            call(
                "optax.losses.softmax_cross_entropy_with_integer_labels",
                floats("logits", 2, 8, 11),
                labels("labels", 2, 8),
                floats("where", 2, 8, 1, dtype="bool"),
            ),
            "with_integer_labels(prediction, target, where=kept)",
        ),
        (
            call(
                "optax.losses.cosine_distance",
                floats("a", 6, 3),
                floats("b", 6, 3),
                floats("where", 6, 3, dtype="bool"),
            ),
            "optax.cosine_distance(prediction, target, where=where)",
        ),
        (MASKED, "mask=lambda *_: weight"),
    ],
    ids=lambda each: getattr(each, "function", ""),
)
def test_each_check_makes_the_recorded_call_and_has_an_id_that_reruns(recorded, source):
    (planned,) = plan([recorded]).calls
    assert len(planned.checks) > 3
    for check in planned.checks:
        del FAMILIES[check.spec.family]
        assert read_check(check.id) == check
        adapter = ADAPTERS[check.implementation]
        inputs = adapter.inputs(build(check.spec))
        assert source in adapter.source(check.spec, list(inputs))
        assert sorted((array.shape, dtype) for array, dtype in inputs.values()) == sorted(
            (array.shape, array.dtype) for array in recorded.arrays
        )
        assert (check.mode, check.device) == (recorded.mode, recorded.device)


@pytest.mark.parametrize(
    "changes,told",
    [
        ({"options": {"temperature": 2}}, "temperature=2"),
        ({"options": {"label_smoothing": 1.5}}, "label_smoothing=1.5"),
        ({"options": {"ignore_index": "pad"}}, "ignore_index='pad'"),
        ({"options": {"reduction": "batchmean"}}, "reduction='batchmean'"),
        ({"function": "torch.nn.functional.new_loss"}, "does not know this function"),
        ({"device": "mps"}, "the device mps"),
        ({"mode": "graph"}, "no graph mode"),
        ({"arrays": (floats("input", 9, 4, dtype="float8_e5m2"), labels("target", 9))}, "float8_e5m2"),
        ({"arrays": (floats("input", 9, 4), labels("target", 8))}, "such arrays"),
        ({"arrays": (floats("input", 9, 4), floats("target", 9, dtype="uint8"))}, "such arrays"),
        ({"arrays": (*ENTROPY.arrays, floats("mask", 9))}, "as its mask"),
        ({"arrays": (floats("input", 9, 10**10), labels("target", 9))}, "in the shape"),
    ],
)
def test_a_call_that_cannot_be_made_exactly_is_not_judged(changes, told):
    (planned,) = plan([replace(ENTROPY, **changes)]).calls
    assert told in planned.unjudged
    assert not planned.checks


@pytest.mark.parametrize("activated,shape", [(False, (20, 3, 12)), (True, (3, 20, 12))])
def test_ctc_keeps_its_lengths_and_goes_through_a_log_softmax_if_the_job_does(activated, shape):
    (planned,) = plan([replace(CTC, activated=activated)]).calls
    case = build(planned.checks[0].spec)
    assert (case.prediction.shape, case.target.shape, case.options.get("blank")) == (shape, (3, 5), 11)
    assert ("log_softmax" in ADAPTERS["torch"].source(case.spec, [])) == activated
    for check in planned.checks:
        del FAMILIES[check.spec.family]
        assert read_check(check.id) == check
        assert not flaw(build(check.spec))


def test_a_volume_is_checked_as_an_image_and_says_so():
    (planned,) = plan([replace(ENTROPY, arrays=(floats("input", 2, 3, 4, 5, 6), labels("target", 2, 4, 5, 6)))]).calls
    assert build(planned.checks[0].spec).prediction.shape == (2, 3, 20, 6)
    assert planned.caveats[0] == "two of its five axes were tried as one"


def test_values_that_are_missing_or_of_another_call_are_no_pass(tmp_path):
    with_values = replace(ENTROPY, values="a.npz")
    with pytest.raises(ParityError, match=r"no file .*a\.npz.* delete `values` from the call at train.py:41"):
        plan([with_values], tmp_path)
    (tmp_path / "a.npz").write_bytes(bytes(Values("values", np.ones((9, 4)), np.ones((9, 4)))))
    assert "does not hold the values of such a call" in plan([with_values], tmp_path).calls[0].unjudged
    (tmp_path / "a.npz").write_bytes(bytes(Values("values", np.ones((9, 4)), np.ones(9))))
    with pytest.raises(ParityError, match="are not those of a loss call"):
        plan([with_values], tmp_path)


def families(**prediction):
    recorded = replace(ENTROPY, options={}, arrays=(floats("input", 9, 4, **prediction), labels("target", 9)))
    return {job_families.stem_of(check.spec.family) for check in plan([recorded]).checks}


def test_the_families_follow_the_recorded_values():
    usual = families(range=(-3, 3))
    assert {"ordinary", "saturated", "ties", "spiked", "unit-upstream", "all-ignored"} < usual
    assert families() - usual == {"extreme", "masked", "masked-lowest"}
    assert families(range=(-3, 3), strided=True) - usual == {"transposed", "sliced"}
    assert families(range=(-3, 3), nonfinite=("-inf",)) - usual == {"masked"}
    assert families(range=(-1e9, 3)) - usual == {"masked-lowest", "extreme"}
    assert families(range=(-3, 90)) - usual == {"extreme", "mixed-scales", "offset+1e2"}


def test_a_large_call_keeps_its_classes_and_says_what_was_cut():
    arrays = floats("input", 8192, 50257, smallest=(3, 50257), range=(-9, 9)), labels("target", 8192)
    (planned,) = plan([replace(ENTROPY, arrays=arrays)]).calls
    assert {"ordinary@32x50257", "ordinary@3x50257", "ties@4x50257"} < {each.spec.family for each in planned.checks}
    assert planned.caveats == ("its 8,192 rows were cut to 32 for ordinary values, and to 4 for the others",)


@pytest.mark.parametrize("wrong", ["ties@4/logits", "ties@4x0/logits", "batch@4x3/logits", "ties@4x3/logits,gamma=1"])
def test_an_id_in_a_shape_that_does_not_fit_is_refused(wrong):
    with pytest.raises(ParityError):
        read_check(f"torch/cross_entropy/{wrong}/float32/eager/cpu")


# Only a check with the job's own smoothing and shape can see this.
PLANT = """
    import torch.nn.functional as F
    right = F.cross_entropy
    F.cross_entropy = lambda x, y, **k: right(x, y, **k) * (1.12 if (k["label_smoothing"], len(x)) == (0.07, 9) else 1)
"""


def twice(sample):
    return {name: 2 * numbers for name, numbers in sample.items()}


@pytest.mark.long
def test_the_answer_names_the_call_that_is_touched(parity, need, tmp_path):
    need("torch")
    job.save([ENTROPY, MSE], tmp_path / "job.toml")
    right = parity("run", "--for", "job.toml", "--out", "old.run")
    assert (right.returncode, right.stdout.partition(" · ")[0]) == (0, "Your 2 loss calls give the right numbers")
    wrong = parity("run", "--for", "job.toml", "--out", "new.run", "--json", "new.json", plant=PLANT)
    assert wrong.returncode == 1
    assert wrong.stdout.startswith("train.py:41: the loss is wrong by 12%, for a reason that the ledger does not know")
    report = json.loads((tmp_path / "new.json").read_text())
    assert [each["outcome"] for each in report["calls"]] == ["wrong", "right"]
    rerun = shlex.split(report["findings"][0]["commands"][0])
    assert parity(*rerun[1:4], plant=PLANT).returncode == 1

    old, new = file.load(tmp_path / "old.run"), file.load(tmp_path / "new.run")
    same, changed = (of_job_diff(plan([ENTROPY, MSE]), compare(old, run)) for run in (old, new))
    assert (same.status, same.headline.partition(" · ")[0]) == (0, "Your 2 loss calls give the same numbers")
    assert (changed.status, changed.headline.partition(",")[0]) == (1, "train.py:41: the loss changes by 12%")
    assert changed.notes[1].startswith("train.py:42: torch.nn.MSELoss gives the same numbers. No range of values")
    blurred = dataclasses.replace(old, results=[each._replace(usage=0.9, digest=0) for each in old.results])
    strict = of_job_diff(plan([ENTROPY]), compare(old, blurred).through(Gate("low")))
    assert (strict.status, "markedly less accurate" in strict.headline) == (1, True)
    doubled = [each._replace(verdict="fails", usage=1e6, digest=0, sample=twice(each.sample)) for each in old.results]
    both = [each for each in new.results if "/mse/" not in each.id] + [each for each in doubled if "/mse/" in each.id]
    one_line = plan([ENTROPY, replace(MSE, site=ENTROPY.site)])
    headline = of_job_diff(one_line, compare(old, dataclasses.replace(old, results=both))).headline
    assert headline.startswith("train.py:41: in torch.nn.MSELoss, the loss changes by 100%")
    guesses = [each for each in new.results if each.check.spec.family.startswith("extreme")]
    rare = dataclasses.replace(
        old, results=[{each.id: each for each in guesses}.get(one.id, one) for one in old.results]
    )
    brought, fixed = (of_job_diff(plan([ENTROPY]), compare(*runs)) for runs in ((old, rare), (rare, old)))
    assert (brought.status, brought.data["calls"][0]["outcome"]) == (1, "changes")
    assert fixed.headline.startswith("Your 1 loss call gives the same numbers, except on inputs that your job may")
    raised = [each._replace(seen=Seen("ValueError")) if "/mse/" in each.id else each for each in old.results]
    raising = dataclasses.replace(old, results=raised)
    for report in (of_job_run(plan([MSE]), raising), of_job_diff(plan([MSE]), compare(raising, raising))):
        assert (report.status, report.data["calls"][0]["outcome"]) == (2, "not_judged")
    partly = plan([ENTROPY, OWN])
    idle = dataclasses.replace(old, environment=old.environment | {"same_frameworks": True})
    outdated = dataclasses.replace(old, results=old.results[1:])
    assert "store it again with this job" in of_job_diff(plan([ENTROPY]), compare(outdated, old)).headline
    for report in (of_job_run(partly, old), *(of_job_diff(partly, compare(old, run)) for run in (old, idle))):
        assert report.status == 2
        assert report.headline.startswith("INCONCLUSIVE: 1 of your 2 loss calls could not be judged. train.py:7")


def test_an_absent_framework_is_no_pass(parity, bare, tmp_path):
    job.save([MSE], tmp_path / "job.toml")
    done = parity("run", "--for", "job.toml", "--python", bare[0])
    assert done.returncode == 2
    assert "train.py:42: torch.nn.MSELoss is not judged, because it cannot run" in done.stdout


# Each fault shows in one situation alone, which the line of the script with that number is in.
SCRIPT = """import torch, torch.nn.functional as F
x, y = torch.linspace(-2, 2, 24).reshape(6, 4).requires_grad_(), torch.tensor([0, 1, 2, 3, -100, 1])
F.cross_entropy(x, y, weight=torch.tensor([0.0, 1, 2, 3]))
F.mse_loss(x, x * 2)
F.l1_loss(x.T, torch.zeros(4, 6))
F.nll_loss(x.log_softmax(1), y)
F.ctc_loss(x.repeat(2, 1, 1).log_softmax(2).transpose(0, 1), torch.tensor([[1, 1], [2, 3]]), (6, 5), [2, 1])
F.cross_entropy(x, y.abs() % 4, reduction="sum")
class OwnLoss(torch.nn.Module):
    forward = None
OwnLoss()"""
FAULTS = """
    import torch.nn.functional as F
    def plant(name, is_faulty):
        right = getattr(F, name)
        setattr(F, name, lambda *a, **k: right(*a, **k) * (1.5 if is_faulty(*a, **k) else 1))
    plant("cross_entropy", lambda x, y, weight=None, **_: weight is not None and weight.any() and not weight.all())
    mse = F.mse_loss
    F.mse_loss = lambda x, y: mse(x, y.detach() * 2 - y) if y.requires_grad else mse(x, y)
    plant("l1_loss", lambda x, y: not x.is_contiguous())
    plant("nll_loss", lambda x, y: y.tolist() == [0, 1, 2, 3, -100, 1] and abs(x[0, 0] + 1.6660) < 1e-3)
    plant("ctc_loss", lambda x, y, *lengths: y.shape == (2, 2))
"""


@pytest.mark.long
def test_faults_that_only_the_job_s_own_situation_shows_are_found(parity, need, tmp_path):
    need("torch")
    assert parity("record", "--values", "--out", "job.toml", "--", sys.executable, "-c", SCRIPT).returncode == 0
    outcomes = {}
    for name, plant in (("right", ""), ("wrong", FAULTS)):
        parity("run", "--for", "job.toml", "--out", f"{name}.run", "--json", "r.json", plant=plant)
        report = json.loads((tmp_path / "r.json").read_text())
        outcomes[name] = [each["outcome"] for each in report["calls"]]
    assert outcomes == {"right": ["right"] * 6 + ["not_judged"], "wrong": ["wrong"] * 5 + ["right", "not_judged"]}
    assert report["calls"][3]["answer"].startswith("the loss is wrong by 50% on your recorded batch")
    rerun = "run", "--check", report["calls"][3]["checks"][0], "--fixture", "job.values-4.npz"
    assert parity(*rerun, plant=FAULTS).returncode == 1
    for command in (("report", "right.run"), ("diff", "right.run", "right.run")):
        done = parity(*command)
        assert (done.returncode, done.stdout.partition(" is")[0]) == (2, "INCONCLUSIVE: <string>:11: OwnLoss")


@pytest.mark.long
def test_a_keras_mask_is_judged(parity, need, tmp_path):
    need("keras-torch")
    job.save([MASKED], tmp_path / "job.toml")
    assert parity("run", "--for", "job.toml").returncode == 0
    dropped = "from keras.src.losses import loss; loss.apply_mask = lambda weight, *_, **__: weight"
    assert parity("run", "--for", "job.toml", plant=dropped, KERAS_BACKEND="torch").returncode == 1


@pytest.mark.parametrize(
    "calls,options,told",
    [([OWN], [], "train.py:7: FocalLoss is not judged"), ([MSE], ["--loss", "mse"], "takes no --loss")],
)
def test_what_cannot_be_checked_is_refused_before_any_work(parity, tmp_path, calls, options, told):
    job.save(calls, tmp_path / "job.toml")
    done = parity("upgrade", "--for", "job.toml", "--to", "torch", *options)
    assert done.returncode == 2
    assert told in done.stderr


@pytest.mark.acceptance
@pytest.mark.parametrize(
    "loss,answer",
    [
        ("keras.losses.Tversky(alpha=0.3, beta=0.7)", r"<string>:4: the loss changes by [\d.]+%, because .* `alpha`"),
        ("'mse'", "Your 1 loss call gives the same numbers"),
    ],
)
def test_a_real_upgrade_touches_one_job_and_not_the_other(parity, loss, answer):
    script = f"""import keras, numpy as np
model = keras.Sequential([keras.layers.Dense(3, activation="sigmoid")])
model.compile("sgd", {loss})
model.fit(np.eye(3), np.eye(3), verbose=0)"""
    assert (
        parity("record", "--out", "job.toml", "--", sys.executable, "-c", script, KERAS_BACKEND="torch").returncode == 0
    )
    done = parity("upgrade", "--for", "job.toml", "--from", "keras==3.15.1", "--to", "keras==3.16.0")
    assert re.match(answer, done.stdout), done.stderr
