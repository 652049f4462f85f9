"""Keras's less common losses, through `expected` and `check`."""

import numpy as np
import pytest

import parity as api
from parity.worker.wire import Request, pack

pytestmark = pytest.mark.xdist_group("keras-losses")

PROBABILITIES, LABELS = [[0.5, 0.25, 0.25], [0.125, 0.625, 0.25], [0.25, 0.375, 0.375]], [0, 2, 1]
EMBEDDINGS = [[1, 0], [0.6, 0.8], [0, 1]]
FOCAL, GENERALIZED = "sparse_categorical_focal_crossentropy", "categorical_generalized_cross_entropy"


@pytest.mark.parametrize(
    "name,target,prediction,keywords",
    [
        ("log_cosh", [[1, -30.0]], [[1.5, 2]], {}),
        ("LogCosh", [[1, -30.0]], [[1.5, 2]], {"reduction": "sum"}),
        (FOCAL, LABELS, PROBABILITIES, {"alpha": 0.5, "gamma": 3, "axis": 0}),
        ("SparseCategoricalFocalCrossentropy", LABELS, PROBABILITIES, {"from_logits": True, "ignore_class": 2}),
        (GENERALIZED, LABELS, PROBABILITIES, {"q": 0.3}),
        ("CategoricalGeneralizedCrossEntropy", LABELS, PROBABILITIES, {}),
        ("Circle", [7, 3, 7], EMBEDDINGS, {"gamma": 4, "margin": 0.25}),
        (
            "circle",
            [7, 3, 7],
            EMBEDDINGS,
            {"ref_embeddings": [[0.8, 0.6], [-0.6, 0.8]], "ref_labels": [3, 7], "gamma": 4},
        ),
    ],
)
def test_expected_is_what_keras_gives(pool, need, name, target, prediction, keywords):
    need("keras-torch")
    if not pool.versions("keras-torch").meet("keras>=3.16"):
        pytest.skip("this release lacks some of these losses")
    like = f"keras.losses.{name}"
    arrays = f"np.array({target}), prediction"
    call = f"{like}(**{keywords})({arrays})" if name[0].isupper() else f"{like}({arrays}, **{keywords})"
    source = f"def forward(prediction):\n    return {call}\n"
    prediction = np.array(prediction, np.float32)
    inputs = {"prediction": pack(prediction, "float32", "")}
    (worker := pool.worker("keras-torch")).submit([Request(source, inputs, ("prediction",))])
    (real,) = worker.collect()
    assert not real.error, real.message
    expected = api.expected(like, target, prediction, **keywords)
    assert (abs(real.value - expected.value) <= expected.budget).all()
    assert (abs(real.gradient - expected.gradient) <= expected.gradient_budget).all()
    assert expected.budget.max() < 1e-4 * abs(expected.value).max()


def test_expected_refuses_a_list_for_a_number():
    """With as many rows as classes, it would broadcast along the rows."""
    with pytest.raises(api.ParityError, match="one number as alpha"):
        api.expected(f"keras.losses.{FOCAL}", LABELS, PROBABILITIES, alpha=[1, 2, 3])


KERNELS = """
import torch

def of_label(labels, values):
    return values.gather(-1, labels.long().reshape(*values.shape[:-1], 1))[..., 0]

def focal(labels, prediction, alpha=0.25, gamma=2.0):
    p = of_label(labels, prediction) / prediction.sum(-1)
    return -of_label(labels, alpha * torch.ones_like(prediction)) * (1 - p) ** gamma * p.log()

def wrong_focal(labels, prediction, alpha=0.25, gamma=2.0):
    return focal(labels, prediction, torch.as_tensor(alpha).mean(), gamma)

def generalized(labels, prediction, q):
    return (1 - of_label(labels, prediction) ** q) / q

def wrong_generalized(labels, prediction, q):
    return generalized(labels, prediction, 0.5)

def circle(labels, embeddings, gamma=80, margin=0.4, held=lambda weights: weights):
    similar, same = embeddings @ embeddings.T, labels[:, None] == labels
    own = same & ~torch.eye(len(labels), dtype=torch.bool)
    pulls = gamma * held((1 + margin - similar).relu()) * (1 - margin - similar)
    pushes = gamma * held((similar + margin).relu()) * (similar - margin)
    total = pulls.masked_fill(~own, -torch.inf).logsumexp(1) + pushes.masked_fill(same, -torch.inf).logsumexp(1)
    return torch.nn.functional.softplus(total)

def wrong_circle(labels, embeddings, gamma=80, margin=0.4):
    return circle(labels, embeddings, gamma, margin, torch.Tensor.detach)
"""


@pytest.mark.long
@pytest.mark.parametrize("kernel,name", [("focal", FOCAL), ("generalized", GENERALIZED), ("circle", "circle")])
def test_check_passes_a_right_kernel_and_fails_a_wrong_one(parity, need, tmp_path, kernel, name):
    need("keras-torch")
    (tmp_path / "mine.py").write_text(KERNELS)
    selection = ("--impl", "keras-torch", "--dtype", "float32", "--family", "ordinary", "--device", "cpu", "--ndim", 2)
    for function, status in ((kernel, 0), (f"wrong_{kernel}", 1)):
        done = parity("check", f"mine:{function}", "--like", f"keras.losses.{name}", *selection)
        assert done.returncode == status, done.stdout + done.stderr
