"""A call with several differentiable inputs gives an output for each, in every framework, mode and context."""

import numpy as np
import pytest

from parity.adapters import ADAPTERS
from parity.adapters.contexts import contexts_of
from parity.judging.observation import Observation
from parity.oracles.expectation import ArrayType, Expectation, Span
from parity.worker.wire import Request, pack

A, B, C = (np.float32(each) for each in ([1, 2, 3], [4, 5, 6], [7, 8, 9]))
UPSTREAM = np.float32([1, -2, 0.5])
RIGHT = {"value": A * B * C, "gradient": UPSTREAM * A * C, "gradient of a": UPSTREAM * B * C}
PRODUCT = "def forward(a, b, c):\n    return a * b * c\n"
IN_NUMPY = "def forward(a, b, c):\n    return a * b * c, lambda g: {'a': g * b * c, 'b': g * a * c}\n"


def outcome_of(pool, implementation, source, **fields):
    inputs = {name: pack(array, "float32", "") for name, array in zip("abc", (A, B, C), strict=True)}
    worker = pool.worker(implementation)
    worker.submit([Request(source, inputs, ("b", "a"), upstream=UPSTREAM.tolist(), **fields)])
    return worker.collect()[0]


@pytest.mark.long
@pytest.mark.parametrize(
    "name,mode", [(name, mode) for name in ("numpy", "torch", "tf.nn", "optax") for mode in ADAPTERS[name].modes]
)
def test_each_named_input_has_its_gradient(pool, need, name, mode):
    need(name)
    if obstacle := pool.obstacle(name, mode):
        pytest.skip(obstacle)
    contexts = tuple(contexts_of(ADAPTERS[name].backend)) if mode == "eager" else ()
    outcome = outcome_of(pool, name, IN_NUMPY if name == "numpy" else PRODUCT, mode=mode, contexts=contexts)
    assert (outcome.message, list(outcome.outputs), outcome.departures) == ("", list(RIGHT), {})
    np.testing.assert_equal({name: each.array for name, each in outcome.outputs.items()}, RIGHT)


def test_a_wrong_further_gradient_is_found_and_named(pool):
    types = dict.fromkeys(RIGHT, ArrayType((3,), "float32"))
    spans = [Span(name, np.float64(exact), np.full(3, 1e-3), np.zeros(3, np.uint8)) for name, exact in RIGHT.items()]
    expectation = Expectation(types, spans)
    assert Observation(outcome_of(pool, "numpy", IN_NUMPY)).fits(expectation)
    wrong = Observation(outcome_of(pool, "numpy", IN_NUMPY.replace("g * b * c", "g * b * c + (a == 2)")))
    found = wrong.examined(wrong.pieces(expectation))
    assert (wrong.fits(expectation), str(found.worst.place)) == (False, "gradient of a[1]")
    assert found.wrong == ("gradient of a",)
    misshapen = Observation(outcome_of(pool, "numpy", IN_NUMPY.replace("g * b * c", "g[:1]")))
    assert misshapen.misfit(expectation).text == "gradient of a shape is (1,), not (3,)"
