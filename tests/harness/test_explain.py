"""`explain`, on numbers that the real frameworks give."""

import json

import numpy as np
import pytest
from really import Job, in_float32, really

import parity as api
from parity.adapters import ADAPTERS
from parity.cases.build import build
from parity.cases.space import plainest
from parity.losses import LOSSES
from parity.model.case import Spec
from parity.model.formats import FORMATS
from parity.tools.explain.readings import batch
from parity.tools.explain.reasoning import account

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
        "p_reversed": p[::-1],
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


def seen(pool, implementation, code, arrays):
    (number,) = really(pool, implementation, [in_float32(code, arrays)])
    return f"{number:.6f}"


@pytest.mark.long
@pytest.mark.xdist_group("explain")
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("name", DIFFERENCES)
def test_a_difference_is_explained_from_its_two_numbers(pool, need, name, seed):
    need("torch", "keras-tensorflow")
    names, keras, torch, cause = DIFFERENCES[name]
    arrays = [data(seed)[each] for each in names.split()]
    observed = {"keras": seen(pool, "keras-tensorflow", keras, arrays), "torch": seen(pool, "torch", torch, arrays)}
    result = account(batch(*[*arrays, None][:3], None, None), observed, pool)
    assert result.explained, observed
    assert cause in result.explanations[0].causes, result
    assert [call.framework for call in result.calls if call.verified] == ["keras", "torch"], result
    # Wrong code is left out, so each translation must be there. None repeats half precision's rounding.
    translated = [each.gives for each in result.explanations[0].translations if each.verified]
    assert translated == (["keras"] if name == "half" else ["keras", "torch"]), result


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
        ([[0], [1, 2], [1]], {}, "the targets are not an array of numbers"),
        ([0, np.inf, 2], {}, r"index \[1\] holds inf, which is no label"),
        ([0, -np.inf, 2], {}, r"index \[1\] holds -inf, which is no label"),
        ([0, 1, np.nan], {}, r"index \[2\] holds nan, which is no label"),
        ([0, 1.5, 2], {}, "holds 1.5, which is no label"),
        ([0, 1e30, 2], {}, r"labels include 1e\+30"),
        ([0, -(2**63), 2], {}, r"index \[1\] holds -9.22"),
        (np.array([0, 2**64 - 100, 2], np.uint64), {}, r"labels include 1.84"),
        ([0, -1, -100], {}, "labels include -100, -1"),
        (np.full((3, 4), np.nan), {}, r"index \[0, 0\] holds nan, which is no target"),
        ([0, 1, 2], {"weight": [1, np.nan, 2]}, r"the weights: index \[1\] holds nan, which is no weight"),
        (np.eye(4)[:3], {"input": "log_probs", "loss": "categorical"}, "go with labels, or with --loss kl_divergence"),
        ([0, 1, -100], {"ignore": 0}, r"index \[2\] holds -100, which is neither one of the 4 classes nor 0"),
        (np.eye(4)[:3], {"ignore": 0}, "has no labels to ignore"),
        ([0, 1, 2], {"options": {"margin": 1}}, "name that with --loss"),
        ([0, 1, 2], {"loss": "multi_margin", "options": {"marign": 1}}, "no option marign: it has p, margin"),
        ([0, 1, 2], {"loss": "multi_margin", "options": {"margin": "wide"}}, "margin=wide is not a finite number"),
        ([0, 1, 2], {"loss": "ntxent", "options": {"temperature": 0}}, "is not defined"),
        ([0, 1], {"loss": "ntxent"}, r"target \(2,\), but ntxent takes embeddings \(rows, features\)"),
        ([0, 1.5, 2], {"loss": "ntxent"}, "holds 1.5, which is no whole number"),
        ([0, 1, 2], {"loss": "ctc"}, "ctc takes 4 arrays"),
    ],
)
def test_bad_input_is_named(targets, options, message):
    with pytest.raises(api.ParityError, match=message):
        api.explain(np.ones((3, 4)) * 2, targets, verify=False, **options)


def test_labels_of_minus_and_plus_one_are_not_taken_for_padding():
    with pytest.raises(api.ParityError, match="may be a class or padding"):
        api.explain([[2, 1], [0, 3]], [-1, 1], verify=False)


@pytest.mark.parametrize("padding", [-1, -100, -9999, 255])
def test_one_label_marks_padding(padding):
    result = api.explain([[2, 1, 0], [0, 1, 3]], [0, padding], verify=False)
    assert result.assumed.endswith(f"label {padding} ignored")
    assert result.frameworks[1].value == pytest.approx(np.log(1 + np.exp(-1) + np.exp(-2)), rel=1e-6)


@pytest.mark.xdist_group("explain")
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64"])
def test_the_frameworks_are_run_in_the_arrays_own_dtype(pool, need, dtype):
    """torch computes in that dtype and Keras in float32, so they differ. The offset makes float64 matter."""
    need("torch", "keras-tensorflow")
    x, y = (data(1)["z"] + 1e6 * (dtype == "float64")).astype(FORMATS[dtype].type), data(1)["y"]
    (torch,) = really(pool, "torch", [Job(CE, [x, y], [dtype, "int64"])])
    (keras,) = really(pool, "keras-tensorflow", [Job(f"{SCCE}(True)(y, x)", [x, y], [dtype, "int64"])])
    assert torch != pytest.approx(keras, rel=1e-5)
    for verifying, margin in ((pool, 1e-6), (None, max(4 * FORMATS[dtype].u, 1e-6))):
        result = account(batch(x, y, None, None, None), {"keras": repr(keras), "torch": repr(torch)}, verifying)
        assert result.frameworks[0].value == pytest.approx(keras, rel=1e-6)
        assert result.frameworks[1].value == pytest.approx(torch, rel=margin)
        assert [dtype in name for name in result.frameworks[1].causes] == [True]
        assert [dtype in name for name in result.explanations[0].causes] == [True]
        (code,) = result.explanations[0].translations
        assert really(pool, "torch", [Job(code.code, [x, y], [dtype, "int64"])]) == [pytest.approx(keras, rel=1e-6)]


@pytest.mark.xdist_group("explain")
def test_a_call_that_departs_from_its_formula_is_not_said_to_follow_it(pool, need):
    """torch's float16 mean over this many rows is 0."""
    need("torch", "keras-tensorflow")
    x, y = np.tile(np.array([2, 0], np.float16), (70_000, 1)), np.zeros(70_000, int)
    result = account(batch(x, y, None, None, None), {}, pool)
    assert result.frameworks[1].value == 0
    assert result.unexplained == ["torch=0.0"]
    assert [call.framework for call in account(batch(x, y, None, None, None), {}, None).calls] == ["keras"]


@pytest.mark.xdist_group("explain")
def test_a_masked_class_with_one_hot_targets_gives_nan(pool, need):
    need("torch", "keras-tensorflow")
    readings = batch([[2, 1, -np.inf], [0, 1, 3]], np.eye(3)[[0, 1]], None, "categorical", None)
    result = account(readings, {"torch": "nan", "mine": "1.24155"}, pool)
    assert [side.value for side in result.frameworks] == ["nan", "nan"]
    assert result.explanations[0].causes == ["infinity-gives-nan"]
    assert [(code.gives, code.verified) for code in result.explanations[0].translations] == [("mine", True)] * 2


@pytest.mark.parametrize("weight,left_out", [([1, 2, 5], True), ([1, 1, 1], False)])
def test_weights_are_said_to_be_left_out_only_where_that_shows(weight, left_out):
    result = api.explain(
        [[2, 1, 0], [0, 1, 3], [1, 1, 1]], [0, 1, 2], {"torch": "1.22535"}, weight=weight, verify=False
    )
    assert result.explanations[0].sides[0].does.endswith("without the weights") == left_out


def ordinary(loss, form):
    """The arrays of one of the suite's own cases."""
    target = "one_hot" if loss == "categorical_hinge" else "hard"  # as Keras takes it
    case = build(Spec(loss, "ordinary", plainest(loss).but(form=form, target=target), "float32"), 0)
    return [array if array.dtype.kind == "i" else array.astype(np.float32) for array in case.inputs.values()]


IN_TORCH_OR_KERAS = ADAPTERS["torch"].table.keys() | ADAPTERS["keras-tensorflow"].table.keys()
EXPLAINED = [
    loss
    for name, loss in LOSSES.items()
    if name in IN_TORCH_OR_KERAS and not (loss.axes or loss.pools or loss.has_label_sets)
]


@pytest.mark.xdist_group("explain")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss,form", [(loss.name, form) for loss in EXPLAINED for form in loss.forms])
def test_every_loss_s_usual_calls_give_what_the_ledger_says(pool, need, loss, form, weighted):
    need("torch", "keras-tensorflow")
    x, y, *further = ordinary(loss, form)
    readings = batch(x, y, np.linspace(0.5, 2, len(x)) if weighted else None, loss, form, further)
    run, worked_out = account(readings, {}, pool), account(readings, {}, None)
    assert run.calls and all(call.verified for call in run.calls), run
    assert run.explained, run
    assert [side.value for side in worked_out.frameworks] == pytest.approx([s.value for s in run.frameworks], rel=1e-5)


KL = "keras.losses.KLDivergence()(y, x)"
# The arrays, the loss, the two calls, the causes, and the numbers that the other framework has a call for.
NAMED = [
    ("x real", "huber", "keras.losses.Huber()(y, x)", f"{F}.huber_loss(x, y, 'sum')", ["sum-reduction"], ["keras"]),
    ("p p_reversed", "kl_divergence", KL, f"{F}.kl_div(x.log(), y)", ["kl-by-element"], ["keras"]),
    ("p p_reversed", "kl_divergence", KL, f"{F}.kl_div(x, y, reduction='batchmean')", ["kl-without-log"], ["keras"]),
    (
        "column v_real",
        "l1",
        "keras.losses.MeanAbsoluteError()(y, x)",
        f"{F}.l1_loss(x, y)",
        ["broadcasting"],
        ["keras"],
    ),
]


@pytest.mark.xdist_group("explain")
@pytest.mark.parametrize("names,loss,keras,torch,causes,translated", NAMED)
def test_a_loss_that_is_named_is_searched(pool, need, names, loss, keras, torch, causes, translated):
    need("torch", "keras-tensorflow")
    arrays = [data(1)[each] for each in names.split()]
    observed = {"keras": seen(pool, "keras-tensorflow", keras, arrays), "torch": seen(pool, "torch", torch, arrays)}
    first = account(batch(*arrays, None, loss, None), observed, pool).explanations[0]
    assert first.sides[1].causes == causes
    assert [code.gives for code in first.translations if code.verified] == translated


@pytest.mark.parametrize(
    "options,message",
    [
        ({"loss": "hubber"}, "unknown loss"),
        ({"loss": "huber", "input": "logits"}, "kind of input"),
        ({"loss": "huber", "further": [[1, 2]]}, r"huber takes 2 arrays \(prediction, target\), and 3 were given"),
        ({"further": [[1, 2]]}, "name it with --loss"),
        ({"loss": "l1", "weight": [1, 2, 3]}, "fit neither the rows nor the classes"),
    ],
)
def test_bad_input_for_a_named_loss(options, message):
    with pytest.raises(api.ParityError, match=message):
        api.explain([1, 2], [0, 1], verify=False, **options)
