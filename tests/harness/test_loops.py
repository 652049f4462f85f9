"""The families that train can fail, and their replicas disturb nothing else."""

import numpy as np
import psutil
import pytest

from parity.adapters import ADAPTERS
from parity.cases import loops
from parity.execution.plan import case_for, read_check
from parity.execution.pool import REPLICAS
from parity.judging.judge import Judge
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.ledger import CAUSES, EXAMPLES
from parity.ledger.cause import example
from parity.model.case import Check
from parity.model.loop import Loop
from parity.model.versions import NEWEST, Versions
from parity.oracles.comparison import passes
from parity.runs.changes import classify
from parity.runs.findings import grouped
from parity.worker.wire import Outcome, Output

pytestmark = pytest.mark.xdist_group("loops")
SPECS = [spec for loss in loops.COLUMNS for spec in loops.specs(loss, full=True)]


def result_of(case, value, kernel, implementation="keras-tensorflow", versions=NEWEST):
    outputs = {"value": Output(np.float32(value), "float32"), "gradient": Output(np.float32(kernel), "float32")}
    judge = Judge.of(implementation, versions, "eager", "cpu")
    return judge.verdict(Check(implementation, case.spec), Subject(case), Observation(Outcome(outputs, "cpu")))


@pytest.mark.long
@pytest.mark.parametrize("family", loops.LOOPS)
def test_a_slightly_wrong_loss_or_step_fails(family):
    """By 0.1%, or by 20% where the layer computes in float16."""
    judge = Judge.of("keras-tensorflow", NEWEST, "eager", "cpu")
    for case in (case_for(spec) for spec in SPECS if spec.family == family):
        right = judge.design(Subject(case)).whole()
        value, kernel = right["value"].exact, right["gradient"].exact
        first = np.hstack([case.inputs[name] for name in ("kernel", "second_kernel") if name in case.inputs])
        error = 0.2 if Loop.of(case.options).loss_scale else 0.001
        answers = [(value * (1 + error * each), kernel) for each in np.eye(len(value))]
        answers.append((value, kernel + error * (kernel - first)))
        assert result_of(case, value, kernel).verdict in ("agrees", "by_design"), case.spec
        assert {result_of(case, *answer).verdict for answer in answers} == {"fails"}, case.spec


@pytest.mark.long
@pytest.mark.parametrize(
    "implementation,family,right,wrong",
    [
        ("torch", "replicas", "torch.nn.parallel.DistributedDataParallel(layer)", "layer"),
        ("torch", "accumulation", "(value / 2)", "(value / 2.002)"),
        ("torch", "loss-scaling", "scaler.update()", "scaler.update(1024.0)"),
        ("keras-torch", "masks", "Masking(0.0)", "Masking(-1.0)"),
        ("keras-torch", "fit-weights", "asarray(sample_weight)", "asarray(sample_weight * 1.001)"),
        ("keras-torch", "several-outputs", "[0.25, 1.5]", "[0.25, 1.5015]"),
        ("keras-torch", "evaluate", "validation_data=(x, y)", "validation_data=(x[:12], y[:12])"),
    ],
)
def test_a_fault_in_a_real_loop_fails(pool, need, implementation, family, right, wrong):
    need(implementation)
    adapter, versions = ADAPTERS[implementation], pool.versions(implementation)
    chosen = (spec for spec in SPECS if spec.family == family and not adapter.unsupported(spec, versions))
    if not (spec := next(chosen, None)):
        pytest.skip("this version cannot say it")
    case, judge = case_for(spec), Judge.of(implementation, versions, "eager", "cpu")
    body = "\n".join(line[4:] for line in adapter.source(spec, list(case.inputs)).splitlines()[1:])
    outcomes = [pool.evaluate(implementation, case, code=code) for code in (body, body.replace(right, wrong))]
    assert [each.message for each in outcomes] == ["", ""]
    results = (judge.verdict(Check(implementation, spec), Subject(case), Observation(each)) for each in outcomes)
    assert [result.verdict == "fails" for result in results] == [False, True]


def test_two_replicas_take_the_step_of_one():
    """With a weight of 0, x = 1 and y = [1, 1, 3, 3], the gradient is -4."""
    case, _ = EXAMPLES["example-replica-gradients-are-summed"]

    def verdict(step, keras):
        return result_of(case, [5], [[step], [step]], versions=Versions({"keras": keras})).verdict

    assert [verdict(0.4, "3.8.0"), verdict(0.8, "3.8.0"), verdict(0.8, "3.7.0")] == ["agrees", "fails", "known_defect"]


def test_a_finding_about_replicas_says_so():
    """Even with a cause that the ledger lacks, and no other checks to tell it from."""
    case, _ = EXAMPLES["example-overflow-on-another-replica-is-missed"]
    case = case.but(family="fresh")
    right = Subject(case).expect().whole()
    old, new = (result_of(case, right["value"].exact, right["gradient"].exact + step) for step in (0, 1))
    (finding,) = grouped([(new.id, classify(old, new))], {old.id: old}, {new.id: new})
    assert finding.summary == "mse, on replicas: wrong numbers"


def test_dividing_by_the_mean_count_undoes_the_mean_of_means(pool, need):
    need("torch")
    case = CAUSES["accumulation-averages-means"].example
    advised = """kernel.requires_grad_()
for rows in ([0, 1, 2], [3]):
    total = ((prediction[rows] @ kernel[:-1] + kernel[-1] - target[rows]) ** 2).sum()
    (total / ((3 + 1) / 2) / 2).backward()
return total.detach(), (kernel - 0.1 * kernel.grad).detach()"""
    textbook = Subject(case).expect().whole()["gradient"]
    assert passes(pool.evaluate("torch", case, code=advised).gradient, textbook)
    assert not passes(pool.evaluate("torch", case).gradient, textbook)


def test_only_the_worker_for_replicas_has_several_devices(pool, need):
    need("optax")
    replicated = CAUSES["replica-gradients-are-summed"].example
    counting = "len(jax.devices('cpu')) * kernel ** 0, kernel"
    assert pool.evaluate("optax", replicated, code=counting).value[0] == 2
    assert pool.evaluate("optax", example("mse", [1], [1]), code="len(jax.devices('cpu')) * prediction").value == 1


@pytest.mark.long
def test_a_replica_that_fails_leaves_no_process(pool, need):
    need("torch")
    case = CAUSES["replica-gradients-are-summed"].example
    source = ADAPTERS["torch"].source(case.spec, list(case.inputs))
    body = "\n".join(line[4:] for line in source.splitlines()[1:])
    failing = body.replace("weights = epoch(rank)", "weights = epoch(0 // rank + 1)")
    worker = pool.worker("torch", "cpu", REPLICAS)
    assert worker.greeting
    before = set(psutil.Process().children(recursive=True))
    worker.submit([pool.request("torch", case.spec, case, code=failing)])  # `evaluate` would replace the worker
    (outcome,) = worker.collect()
    assert "ZeroDivisionError" in outcome.message
    assert not pool.evaluate("torch", case).error
    assert set(psutil.Process().children(recursive=True)) <= before


def test_every_loop_has_an_id_of_its_own():
    ids = [Check("torch", spec).id for spec in SPECS]
    assert len(set(ids)) == len(ids)
    assert read_check(ids[-1]).spec == SPECS[-1]
    assert [Check.from_id(each).spec for each in ids] == SPECS
    assert set(loops.QUICK_EXAMPLES) <= EXAMPLES.keys()
