"""`explain`, on numbers that the real frameworks give."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import parity as api
from parity.explaining.batch import batch
from parity.explaining.reasoning import account
from parity.worker.wire import Request, pack

F = "torch.nn.functional"
SCCE, CCE, BCE, MSE = (
    f"keras.losses.{name}"
    for name in ("SparseCategoricalCrossentropy", "CategoricalCrossentropy", "BinaryCrossentropy", "MeanSquaredError")
)


def data(seed):
    """Fresh arrays by name."""
    random = np.random.default_rng(seed)
    z, y, x = 2 * random.normal(size=(9, 4)), random.integers(0, 4, 9), 2 * random.normal(size=(9, 3))
    p, t = np.exp(z) / np.exp(z).sum(1, keepdims=True), 1.0 * (random.random((9, 3)) < 0.4)
    q = 1 / (1 + np.exp(-x))

    def with_first(array, row):
        return np.concatenate([[row], array[1:]])

    return {
        **{"z": z, "y": y, "x": x, "t": t, "p": p, "q": q, "log_p": np.log(p), "one_hot": np.eye(4)[y]},
        **{"y_ignored": np.where(np.arange(9) % 4 == 1, -100, y), "y_none": np.full(9, -100)},
        **{"w": 0.5 + 3 * random.random(4), "w_rows": 0.5 + 3 * random.random(9), "w_one": np.array([3.0])},
        **{
            "q_edges": with_first(q, 1 - t[0]),
            "q_tiny": with_first(q, np.where(t[0], 1e-10, 0.5)),
            "w_zero": np.zeros(4),
        },
        **{"p_zero": with_first(p, np.eye(4)[y[0] - 1]), "p_loose": p * random.random((9, 1)), "p_large": 3 * p},
        **{"z_sure": with_first(z, 30 * np.eye(4)[y[0] - 1]), "x_sure": with_first(x, 30 * (1 - t[0])), "v": x[:, 0]},
        **{
            "real": 3 * random.normal(size=(9, 3)),
            "v_real": random.normal(size=9),
            "column": x[:, :1],
            "t_flat": t[:, 0],
        },
        **{"cube": random.normal(size=(2, 4, 4)), "y_cube": random.integers(0, 4, (2, 4)), "t_column": t[:, :1]},
        **{
            "square": x[:3],
            "t_square": np.array([[1.0, 0, 1], [0, 0, 1], [1, 1, 0]]),
            "w_three": 0.5 + 3 * random.random(3),
        },
    }


CE = f"{F}.cross_entropy(x, y)"
BCEL = f"{F}.binary_cross_entropy_with_logits"
WEIGHTED, BY_LABEL = f"{F}.cross_entropy(x, y, w)", "sample_weight=keras.ops.take(w, keras.ops.maximum(y, 0))"
# The arrays, the Keras call, the torch call, and a cause that the simplest explanation must name.
DIFFERENCES = {
    "edges": ("q_edges t", f"{BCE}()(y, x)", f"{F}.binary_cross_entropy(x, y)", "clipping"),
    "zero": ("p_zero y", f"{SCCE}()(y, x)", f"{F}.nll_loss(x.log(), y)", "clipping"),
    "unnormalised": ("p_loose y", f"{SCCE}()(y, x)", f"{F}.nll_loss(x.log(), y)", "renormalising"),
    "above one": ("p_large y", f"{SCCE}()(y, x)", f"{F}.nll_loss(x.log(), y)", "renormalising-after-clipping"),
    "nll on logits": ("z y", f"{SCCE}(True)(y, x)", f"{F}.nll_loss(x, y)", "nll-without-log"),
    "lost logits": ("z_sure y", f"{SCCE}()(y, keras.ops.softmax(x) * 1)", CE, "clipping"),
    "sigmoid first": ("x_sure t", f"{BCE}(True)(y, x)", f"{F}.binary_cross_entropy(x.sigmoid(), y)", "log-floor"),
    "softmax twice": ("z y", f"{SCCE}(True)(y, x)", f"{F}.cross_entropy(x.softmax(-1), y)", "softmax-twice"),
    "probabilities": ("p y", f"{SCCE}()(y, x)", CE, "probabilities-as-logits"),
    "logits": ("z y", f"{SCCE}()(y, x)", CE, "logits-as-probabilities"),
    "sigmoid for softmax": ("z y", f"{SCCE}()(y, keras.ops.sigmoid(x) * 1)", CE, "sigmoid-for-softmax"),
    "softmax for sigmoid": ("x t", f"{BCE}()(y, keras.ops.softmax(x) * 1)", f"{BCEL}(x, y)", "softmax-for-sigmoid"),
    "class weights": ("z y w", f"{SCCE}(True)(y, x, {BY_LABEL})", WEIGHTED, "denominator-sum-of-weights"),
    "ignored": ("z y_ignored", f"keras.ops.mean({SCCE}(True, -100, None)(y, x))", CE, "denominator-all-rows"),
    "ignored and weighted": (
        "z y_ignored w",
        f"{SCCE}(True, -100)(y, x, {BY_LABEL})",
        WEIGHTED,
        "denominator-sum-of-weights",
    ),
    "all ignored": ("z y_none", f"{SCCE}(True, -100)(y, x)", CE, "empty-mean-is-zero"),
    "zero weights": ("z y w_zero", f"{SCCE}(True)(y, x, {BY_LABEL})", WEIGHTED, "denominator-sum-of-weights"),
    "scalar weight": ("z y", f"{SCCE}(True, reduction='mean_with_sample_weight')(y, x, 2.0)", CE, "sum-reduction"),
    "rows or columns": ("square t_square w_three", f"{BCE}(True)(y, x, w)", f"{BCEL}(x, y, w)", "column-weights"),
    "weighted mse": (
        "x real w_rows",
        f"{MSE}()(y, x, w)",
        f"{F}.mse_loss(x, y, weight=w[:, None].expand_as(x))",
        "denominator-sum-of-weights",
    ),
    "positive weight": ("x t w_one", f"{BCE}(True)(y, x)", f"{BCEL}(x, y, pos_weight=w)", "positive-weight"),
    "batches": (
        "z y",
        f"{SCCE}(True)(y, x)",
        f"sum(map({F}.cross_entropy, x.split(4), y.split(4))) / 3",
        "mean-of-batch-means-4",
    ),
    "binary smoothing": ("x t", f"{BCE}(True, 0.1)(y, x)", f"{BCEL}(x, y)", "label-smoothing-0.1"),
    "column smoothing": (
        "column t_column",
        f"{BCE}(True, 0.1)(y, x)",
        f"{BCEL}(x, y * 0.9 + 0.1)",
        "label-smoothing-0.1-over-last-axis",
    ),
    "weighted smoothing": (
        "z y w",
        f"{SCCE}(True, reduction='mean_with_sample_weight', label_smoothing=0.1)(y, x, {BY_LABEL})",
        f"{F}.cross_entropy(x, y, w, label_smoothing=0.1)",
        "class-weights-by-label",
    ),
    "sum": ("x real", f"{MSE}('sum')(y, x)", f"{F}.mse_loss(x, y, reduction='sum')", "sum-of-last-axis-means"),
    "vector": ("v v_real", f"{MSE}('sum')(y, x)", f"{F}.mse_loss(x, y, reduction='sum')", "sum-reduction"),
    "weighted vector": (
        "v v_real w_rows",
        f"{MSE}()(y, x, w)",
        f"{F}.mse_loss(x, y, weight=w)",
        "vector-is-one-sample",
    ),
    "l2": ("x real", f"{MSE}()(y, x)", f"{F}.mse_loss(x, y) / 2", "half-squared-error"),
    "broadcast mse": ("column v_real", f"{MSE}()(y, x)", f"{F}.mse_loss(x, y)", "broadcasting"),
    "broadcast bce": ("column t_flat", f"{BCE}(True)(y, x)", f"{BCEL}(x.expand(9, 9), y.expand(9, 9))", "broadcasting"),
    "axis": ("cube y_cube", f"{SCCE}(True)(y, x)", CE, "class-axis"),
    "padding": ("z y", f"{SCCE}(True, 0)(y, x)", CE, "ignored-label-0"),
    "half": ("z y", f"{SCCE}(True)(y, x)", f"{F}.cross_entropy(x.bfloat16(), y).float()", "half-precision-bfloat16"),
}


def really(pool, implementation, code, arrays):
    typed = [array.astype("int64" if array.dtype.kind == "i" else "float32") for array in arrays]
    inputs = {
        name: (pack(array, ""), array.dtype.name) for name, array in zip(("prediction", "y", "w"), typed, strict=False)
    }
    source = f"def forward(prediction, y, w=None):\n    x = prediction\n    return {code}\n"
    worker = pool.worker(implementation)
    worker.submit([Request(source, ("", ""), "value", inputs, [1.0], "contiguous", False, False)])
    (outcome,) = worker.collect()
    assert not outcome.error, outcome.message
    return f"{float(outcome.value):.6f}"


@pytest.mark.xdist_group("explain")
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", DIFFERENCES)
def test_a_difference_is_explained_from_its_two_numbers(pool, need, name, seed):
    need("torch", "keras-tensorflow")
    names, keras, torch, cause = DIFFERENCES[name]
    arrays = [data(seed)[each] for each in names.split()]
    observed = {"keras": really(pool, "keras-tensorflow", keras, arrays), "torch": really(pool, "torch", torch, arrays)}
    result = account(batch(*[*arrays, None][:3], None, None), observed, pool)
    assert result.explained, observed
    assert cause in result.explanations[0].causes, result
    assert [call.framework for call in result.calls if call.verified], result
    if name != "half":
        assert any(each.verified for each in result.explanations[0].translations), result


def test_random_numbers_are_almost_never_explained():
    luck = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "luck.py"))
    assert luck["rate"](100) <= 0.03


def test_several_explanations_are_told_as_several():
    result = api.explain([[2, 1, 0], [0, 1, 3], [1, 1, 1]], [0, 1, 2], {"mine": "1.3"}, verify=False)
    assert len(result.explanations) > 1
    assert "Several explanations fit" in str(result)


def test_the_rows_responsible_are_named():
    arrays = data(3)
    assert api.explain(arrays["q_edges"], arrays["t"], verify=False).explanations[0].rows == [0]


def test_the_command(parity, tmp_path):
    np.savez(tmp_path / "batch.npz", z=[[2, 1, 0], [0, 1, 3], [1, 1, 1]], y=[0, 1, 2], w=[1, 2, 5])
    command = ("explain", "batch.npz:z", "batch.npz:y", "--weight", "batch.npz:w", "--no-verify", "--json", "e.json")
    done = parity(*command, "--observed", "keras=3.41", "--observed", "torch=1.28")
    assert done.returncode == 0
    assert "Assumed: cross_entropy of logits against labels" in done.stdout
    assert json.loads((tmp_path / "e.json").read_text())["explanations"][0]["causes"][0] == "denominator-sum-of-weights"
    done = parity(*command, "--observed", "keras=77.123")
    assert done.returncode == 1
    assert "unexplained" in done.stdout
    assert json.loads((tmp_path / "e.json").read_text())["explanations"] == []


@pytest.mark.parametrize(
    "targets,options,message",
    [
        ([0, 1], {}, r"targets of shape \(2,\) do not fit predictions of shape \(3, 4\)"),
        ([1, 2, 4], {}, "4 classes, numbered from 0, but the labels include 4"),
        ([0, 1, 2], {"weight": [1, 2]}, "fit neither the rows nor the classes"),
        ([0, 1, 2], {"loss": "mse"}, "for mse: expected the same shape"),
        ([0, 1, 2], {"observed": {"a": "1,5"}}, "not a number"),
        (["a", "b", "c"], {}, "not real numbers"),
    ],
)
def test_bad_input_is_named(targets, options, message):
    with pytest.raises(api.ParityError, match=message):
        api.explain(np.ones((3, 4)) * 2, targets, verify=False, **options)
