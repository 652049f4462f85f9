"""`parity differences`, and the programs and commands of docs/porting.md."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from parity import translate
from parity.errors import ParityError
from parity.model.versions import NEWEST, Versions
from parity.tools.differences.installed import installed
from parity.tools.differences.search import Query, search

PAGE = (Path(__file__).parents[2] / "docs" / "porting.md").read_text("utf-8")


def block(language):
    (found,) = re.findall(rf"(?s)```{language}\n(.*?)```", PAGE)
    return found


def names(versions=NEWEST, **query):
    return {entry.name for entry in search(Query(**query), versions)}


def test_a_search_is_for_the_given_releases():
    swap = "tversky-swaps-alpha-and-beta"
    assert swap in names(Versions({"keras": "3.15.1"}), words=("Tversky",)) & names(None, words=("tversky",))
    assert swap not in names(Versions({"keras": "3.16.0"}), words=("Tversky",))


def test_each_word_and_filter_narrows_a_search():
    assert "mean-over-weights" in names(words=("nn.CrossEntropyLoss weight",)) & names(losses=("mse",))
    assert "mean-over-weights" not in names(words=("weight",), implementations=("keras", "optax"))
    assert "mean-over-weights" not in names(words=("CrossEntropyLoss", "clipped")) | names(losses=("huber",))
    assert "last-axis-mean" in names(losses=("huber",), implementations=("keras",), dtypes=("float16",))
    assert "float16-count-overflows" in names(losses=("l1",)) - names(dtypes=("float32",))


def test_an_argument_finds_the_entries_about_it():
    assert "junk-in-ignored-row" in names(words=("ignore_index",))
    assert "mean-over-weights" in names(words=("class_weight",))


def test_versions_come_from_metadata_alone(parity, bare):
    python, site = bare
    (site / "keras-3.15.1.dist-info").mkdir()
    (site / "keras-3.15.1.dist-info" / "METADATA").write_text("Name: keras\nVersion: 3.15.1\n")
    done = parity("differences", "tversky", "swaps", "--python", python)
    assert done.returncode == 0 and "An upgrade to keras 3.16 ends this defect." in done.stdout
    assert "on keras 3.15.1, and the newest of what is not installed (torch, tensorflow, jax, optax)" in done.stdout


def test_bad_input_is_named(tmp_path):
    with pytest.raises(ParityError, match="unknown loss 'hubert': did you mean huber"):
        Query(losses=("hubert",)).validate()
    with pytest.raises(ParityError, match=r"cannot read the packages of .*No such file"):
        installed(str(tmp_path / "python"))


def test_the_pages_examples_of_calls_are_read():
    table = PAGE[PAGE.index("| form | example |") : PAGE.index("An expression becomes")]
    calls = [call for row in table.splitlines()[2:] if row for call in re.findall("`(.*?)`", row.split("|")[2])]
    assert len(calls) == 9
    for call in calls:
        assert "\nloss = " in translate(call, "optax" if call[0] in "nF" else "torch", verify=False).code


@pytest.mark.long
def test_the_pages_commands(parity, need):
    need("torch", "keras-torch", "optax")
    command, *shown = block("console").splitlines()
    done = parity(*shlex.split(command)[2:])
    assert done.returncode == 0
    assert re.sub(r"\d+", "0", done.stdout).startswith(re.sub(r"\d+", "0", "\n".join(shown)))
    for line in block("sh").splitlines():
        done = parity(*shlex.split(line)[1:])
        assert done.returncode == 0 and "No entry" not in done.stdout, done.stderr
    assert "the textbook\n  value: [[0, 4], [0.25, 4]]" in done.stdout
    assert "optax\n  value: [[0, 2], [0.125, 2]]" in done.stdout


# The step of `fit` is the recipe's gradient too. Then come the claims of the page's list.
AFTER_THE_RECIPE = """
loss.backward()
kernel, bias = model.get_weights()
np.testing.assert_allclose(np.eye(3) - kernel, x.T @ logits.grad.numpy(), atol=1e-5)
np.testing.assert_allclose(-bias, logits.grad.sum(0).numpy(), atol=1e-5)

def fit(loss, x, y):
    layer = keras.layers.Dense(x.shape[-1], kernel_initializer="identity")
    model = keras.Sequential([keras.Input(x.shape[1:]), layer])
    model.compile(keras.optimizers.SGD(0.0), loss)
    history = model.fit(x, y, class_weight=class_weight, validation_data=(x, y), shuffle=False, verbose=0).history
    return history["loss"][0], history["val_loss"][0]

def same(seen, terms, weights):
    np.testing.assert_allclose(seen, [float((terms * weights).mean()), float(terms.mean())], rtol=1e-5)

logits, labels = logits.detach(), labels.clamp(min=0)
soft = logits.flip(0).softmax(-1)
seen = fit(keras.losses.CategoricalCrossentropy(True, 0.1), x, soft.numpy())
same(seen, F.cross_entropy(logits, soft, reduction="none", label_smoothing=0.1), weight[soft.argmax(-1)])
seen = fit(keras.losses.BinaryCrossentropy(True), x[:, :1], soft[:, :1].numpy())
terms = F.binary_cross_entropy_with_logits(logits[:, 0], soft[:, 0], reduction="none")
same(seen, terms, weight[soft[:, 0].round().long()])
steps = labels.view(4, 4)
seen = fit(keras.losses.SparseCategoricalCrossentropy(True), x.reshape(4, 4, 3), steps.numpy())
by_position = torch.tensor([class_weight.get(int(each), 1.0) for each in steps.argmax(-1)])
terms = F.cross_entropy(logits, labels, reduction="none").view(4, 4)
same(seen, terms, by_position)
"""


@pytest.mark.long
@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_the_recipe_for_class_weight_matches_a_real_fit(pool, need, backend):
    need("torch", f"keras-{backend}")
    program, environment = block("python"), os.environ | {"KERAS_BACKEND": backend}
    done = subprocess.run(
        [pool.python, "-c", program + AFTER_THE_RECIPE], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.splitlines() == re.findall(r"print.*  # (.*)", program)
    fitted, ported, *others = done.stdout.split()
    assert fitted == ported not in others
