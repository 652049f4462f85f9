"""optax's losses with masks, and those of a whole batch: the formulas against the real functions."""

import numpy as np
import pytest

from parity import api
from parity.cases import space
from parity.cases.build import build
from parity.cases.shrink import shrink
from parity.judging.observation import Observation
from parity.model.case import Spec
from parity.oracles.formula import expect
from parity.worker.wire import Request, pack

pytestmark = pytest.mark.xdist_group("optax-losses")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(2, 3, 2, 4)).astype(np.float32)
ONE_HOT = np.eye(4, dtype=np.float32)[RANDOM.integers(4, size=X.shape[:-1])]
MASSES, KEPT = np.abs(X[::-1]), np.array([True, False, True, True])
WEIGHTS = np.float32([0.5, 2, 1, 3])
ROWS = X.reshape(12, 4)

CALLS = [
    ("cosine_distance", X, MASSES, {"where": KEPT, "epsilon": 4.0}),
    ("generalized_kl_divergence", X, MASSES, {"where": KEPT, "axis": 1}),
    ("poly_loss_cross_entropy", X, ONE_HOT, {"epsilon": -0.5, "where": KEPT[None, None, None]}),
    ("ranking_softmax_loss", X, MASSES, {"where": KEPT & (X[..., :1] > 0), "weights": WEIGHTS}),
    ("ranking_softmax_loss", X, MASSES, {"reduce_fn": None}),
    ("sparsemax_loss", X, ONE_HOT, {}),
    ("multiclass_sparsemax_loss", ROWS, np.arange(12, dtype=np.int32) % 4, {}),
    ("binary_dice_loss", X, ONE_HOT, {"smooth": 0.0}),
    ("dice_loss", X, ONE_HOT, {"class_weights": WEIGHTS, "alpha": 0.2, "reduction": "sum"}),
    ("dice_loss", X, ONE_HOT, {"axis": (0, 2), "reduction": "none", "ignore_background": True}),
    ("multiclass_generalized_dice_loss", X, ONE_HOT, {"smooth": 0.1}),
    ("ntxent", ROWS, np.arange(12, dtype=np.int32) % 5 - 7, {"temperature": 0.2}),
]


def case_of(loss, **options):
    return build(Spec(loss, "ordinary", space.plainest(loss).but(**options), "float32"))


@pytest.mark.parametrize("name,prediction,target,keywords", CALLS, ids=[call[0] for call in CALLS])
def test_expected_is_what_the_function_gives(pool, need, name, prediction, target, keywords):
    need("optax")
    if not pool.versions("optax").meet("optax>=0.2.7"):
        pytest.skip("older releases lack some of these arguments")
    arrays = {key: each for key, each in keywords.items() if isinstance(each, np.ndarray)}
    said = ", ".join(f"{key}={key if key in arrays else repr(each)}" for key, each in keywords.items())
    arrays = {"prediction": prediction, "target": target, **arrays}
    source = f"def forward({', '.join(arrays)}):\n    return optax.losses.{name}(prediction, target, {said})\n"
    inputs = {key: pack(each, each.dtype.name, "") for key, each in arrays.items()}
    (worker := pool.worker("optax")).submit([Request(source, inputs, ("prediction",), "compiled", upstream=[2, -3])])
    (real,) = worker.collect()
    assert not real.error, real.message
    upstream = np.resize([2, -3], real.value.shape)
    expected = api.expected(f"optax.losses.{name}", prediction, target, upstream=upstream, **keywords)
    assert (expected.value.shape, expected.gradient.shape) == (real.value.shape, real.gradient.shape)
    assert (abs(real.value - expected.value) <= expected.budget).all()
    assert (abs(real.gradient - expected.gradient) <= expected.gradient_budget).all()
    assert max(expected.budget.max(), expected.gradient_budget.max()) < 1e-3


@pytest.mark.parametrize(
    "name,arrays,keywords,words",
    [
        ("dice_loss", (X, ONE_HOT), {"axis": -1}, "holds the classes"),
        ("dice_loss", (X, ONE_HOT), {"axis": 7}, "no axis 7"),
        ("dice_loss", (X, ONE_HOT), {"class_weights": WEIGHTS[:3]}, "the shapes are"),
        ("dice_loss", (X, ONE_HOT), {"reduction": "max"}, "reduction"),
        ("binary_dice_loss", (X, ROWS), {}, "the target has shape"),
        ("ranking_softmax_loss", (X, MASSES), {"reduce_fn": np.max}, "reduction"),
        ("cosine_distance", (X, MASSES), {"where": KEPT[:3]}, "where has shape"),
        ("poly_loss_cross_entropy", (X, ONE_HOT), {"where": KEPT}, "as many axes"),
        ("ntxent", (ROWS, [0, 1]), {}, "the shapes are"),
    ],
)
def test_expected_refuses_what_it_cannot_work_out(name, arrays, keywords, words):
    with pytest.raises(api.ParityError, match=words):
        api.expected(f"optax.losses.{name}", *arrays, **keywords)


def test_without_smoothing_optax_s_dice_is_keras_s(pool, need):
    need("optax", "keras-torch")
    case = case_of("dice", form="logits", pool="row", smooth=0.0)
    in_keras = "keras.losses.dice(target, keras.ops.sigmoid(prediction), axis=-1)"
    for outcome in (pool.evaluate("optax", case), pool.evaluate("keras-torch", case, code=in_keras)):
        assert Observation(outcome).fits(expect(case))


def test_a_mask_is_cut_with_a_shrinking_case():
    small = shrink(case_of("ranking_softmax", target="hard", where=True), lambda case: "where" in case.inputs)
    assert small.inputs["where"].shape == small.prediction.shape == (1, 2)
