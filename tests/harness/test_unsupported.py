"""`unsupported` is a claim about a framework, which is put to it here. `--python` tries other releases."""

from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from parity.adapters import ADAPTERS
from parity.execution.plan import Selection, case_for, planned
from parity.execution.profiles import plain_rows
from parity.judging.judge import Judge
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.losses import LOSSES
from parity.model.case import Check, spell
from parity.runs.record import RIGHT

pytestmark = pytest.mark.xdist_group("unsupported")
FRAMEWORKS = [name for name in ADAPTERS if name != "numpy"]
TRIED = 12  # cases for each lack
NOTHING_TO_CALL = ("such an entry point", "this backend", "x64 modes", "such a switch")


@cache
def specs():
    return sorted(
        (case.spec for case in planned(Selection(families=("ordinary",)))), key=lambda spec: len(spell(spec.options))
    )


def words(adapter, spec):
    """All that the framework would be told; None if the adapter has no way to tell it."""
    try:
        inputs = adapter.inputs(adapter.supplied(case_for(spec)))
        forms = tuple((name, array.shape, dtype) for name, (array, dtype) in inputs.items())
        return adapter.source(spec, list(inputs)), adapter.settings(spec), forms
    except KeyError, IndexError, ValueError:
        return None


def unfounded(pool, adapter):
    """The lacks under which the framework gives right answers to calls that no supported case makes."""
    versions, lacking = pool.versions(adapter.name), defaultdict(list)
    judge = Judge.of(adapter.judged_as, versions, "eager", "cpu")
    for spec in (each for each in specs() if each.loss in adapter.table):
        lacks = {lack for holds, lack in adapter.lacks(spec, versions) if holds}
        if lacks == {adapter.unsupported(spec, versions)} and lacks.isdisjoint(NOTHING_TO_CALL):
            lacking[spec.loss, lacks.pop()].append(spec)

    @cache
    def said(loss):
        return {
            words(adapter, spec) for spec in specs() if spec.loss == loss and not adapter.unsupported(spec, versions)
        }

    def is_right(spec):
        observation = Observation(pool.evaluate(adapter.name, case := case_for(spec)))
        result = judge.verdict(Check(adapter.name, spec), Subject(adapter.supplied(case)), observation)
        finite = all(np.isfinite(each).all() for each in result.sample.values())
        return result.verdict in RIGHT and finite and not result.seen.error

    for (loss, lack), cases in lacking.items():
        tried = [spec for spec in cases[:TRIED] if words(adapter, spec)]
        if all(map(is_right, tried)) and (new := [spec for spec in tried if words(adapter, spec) not in said(loss)]):
            yield f"{lack}: {Check(adapter.name, new[0]).id}"
    usual = (spec for spec in specs() if (spec.loss, spec.dtype) == ("cross_entropy", "float32"))
    plain = next(spec for spec in usual if not adapter.unsupported(spec, versions))
    assert is_right(plain), "the worker is spoiled"


@pytest.mark.long
@pytest.mark.parametrize("implementation", FRAMEWORKS)
def test_what_is_unsupported_raises_or_is_wrong(pool, need, implementation):
    need(implementation)
    assert list(unfounded(pool, ADAPTERS[implementation])) == []


def test_an_unfounded_lack_is_noticed(pool, need, monkeypatch):
    need("torch")
    adapter = ADAPTERS["torch"]
    true = adapter.lacks
    monkeypatch.setattr(
        adapter, "lacks", lambda spec, versions: [*true(spec, versions), (spec.options.pos_weight, "it")]
    )
    assert any(claim.startswith("it: ") for claim in unfounded(pool, adapter))


def found(pool, implementation, request, statements):
    """The names that these statements leave in `found`. They run beside the framework, with `call` and `inputs`."""
    body = "".join(f"    {line}\n" for line in (*statements, "raise LookupError(' '.join(sorted(found)))"))
    worker = pool.worker(implementation)
    source = f"{request.source}\ncall = forward\ndef forward(**inputs):\n{body}"
    worker.submit([request._replace(source=source, differentiable=())])
    (outcome,) = worker.collect()
    assert outcome.error == "LookupError", outcome.message
    return set(outcome.message.split())


NO_OPTIONS = {"name", "size_average", "reduce", "args", "kwargs"}  # a label, torch's deprecated two, and catch-alls


@pytest.mark.parametrize("implementation", ["torch", "keras-tensorflow", "tf.nn", "optax"])
def test_every_keyword_of_a_stock_function_is_set_by_some_case(pool, need, implementation):
    """A release that gains a keyword must not go on being called `unsupported`."""
    need(implementation)
    adapter, used = ADAPTERS[implementation], defaultdict(set)
    supported = [spec for spec in specs() if not adapter.unsupported(spec, pool.versions(implementation))]
    for spec in supported:
        call = adapter.call(spec)
        used[call.name, len(call.arguments) if call.construct is None else 0] |= call.settings.keys()
    unset, request = set(), pool.request(implementation, supported[0], case_for(supported[0]))
    for (name, by_position), keywords in used.items():
        listing = [
            "import inspect",
            # A built-in has no signature, but torch keeps a stand-in that has.
            f"stock = torch.overrides.get_testing_overrides()[{name}] if inspect.isbuiltin({name}) else {name}",
            f"found = list(inspect.signature(stock).parameters)[{by_position}:]",
        ]
        unset |= {f"{name}({each})" for each in found(pool, implementation, request, listing) - keywords - NO_OPTIONS}
    listed = (Path(__file__).parents[2] / "docs" / "checks.md").read_text("utf-8")
    assert [each for each in sorted(unset) if f"`{each}`" not in listed] == []


WITHOUT_GPU_KERNEL = """
from tensorflow.python.framework import kernels
def both(inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs["prediction"])
        value = call(**inputs)
    return value, tape.gradient(value, inputs["prediction"])
def on_gpu(operation):
    every = [each for each in kernels.get_registered_kernels_for_op(operation.type).kernel if each.device_type == "GPU"]
    wanted = operation.node_def.attr["T"].type
    limits = ([one.allowed_values.list.type for one in each.constraint if one.name == "T"] for each in every)
    return any(all(wanted in types for types in each) for each in limits)
graph = tf.function(both, autograph=False).get_concrete_function(inputs).graph
typed = [each for each in graph.get_operations() if "T" in each.node_def.attr]
floating = [each for each in typed if getattr(each.get_attr("T"), "is_floating", False)]  # a loop has a list of types
found = {each.type for each in floating if not on_gpu(each)} if tf.test.is_built_with_cuda() else {"no-cuda"}
"""


@pytest.mark.long
@pytest.mark.parametrize("implementation", ["tf.nn", "keras-tensorflow"])
def test_tensorflow_s_gpu_checks_are_those_that_it_has_gpu_kernels_for(pool, need, implementation):
    """It would run any other operation on the CPU without a word. A CUDA build lists its kernels even with no GPU."""
    need(implementation)
    adapter, versions = ADAPTERS[implementation], pool.versions(implementation)
    rows = {
        (loss, row) for loss in LOSSES for row in plain_rows(loss) if (row.entry, row.reduction) == ("function", "none")
    }
    for spec in specs():
        if (spec.loss, spec.options) in rows and not adapter.unsupported(spec, versions):
            request = pool.request(implementation, spec, case_for(spec))
            if "no-cuda" in (missing := found(pool, implementation, request, WITHOUT_GPU_KERNEL.splitlines())):
                pytest.skip("this TensorFlow is built without CUDA")
            assert bool(missing) == bool(adapter.unsupported_on(spec, versions, "eager", "cuda")), (spec, missing)
