"""Each loss notices a stock function that is 0.1% too large in float32."""

import pytest

from parity.adapters import ADAPTERS
from parity.execution.plan import case_for
from parity.execution.profiles import plain_rows
from parity.judging.judge import Judge
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.losses import LOSSES
from parity.model.case import Check, Spec

pytestmark = pytest.mark.xdist_group("power")


@pytest.mark.parametrize("implementation", ["torch", "keras-torch", "tf.nn", "optax"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_thousandth_too_much_fails(pool, need, loss, implementation):
    need(implementation)
    adapter, versions = ADAPTERS[implementation], pool.versions(implementation)
    judge = Judge.of(implementation, versions, "eager", "cpu")
    entry = "class" if LOSSES[loss].has_clusters else "function"  # the adaptive softmax has no function
    rows = [row for row in plain_rows(loss) if (row.entry, row.reduction) == (entry, "none")]
    specs = [Spec(loss, "ordinary", row, "float32") for row in rows]
    if not (specs := [spec for spec in specs if not adapter.unsupported(spec, versions)]):
        pytest.skip("it lacks this loss")
    for spec in specs:
        outcome, subject = pool.evaluate(implementation, case := case_for(spec)), Subject(adapter.supplied(case))
        check = Check(implementation, spec)
        assert judge.verdict(check, subject, Observation(outcome)).verdict != "fails"
        for name, output in outcome.outputs.items():
            larger = outcome._replace(outputs=outcome.outputs | {name: output._replace(array=output.array * 1.001)})
            assert judge.verdict(check, subject, Observation(larger)).verdict == "fails", name
