"""`parity translate`: what it reads, what it refuses, and that its verification can fail."""

import ast
import inspect
import json
import re
import subprocess
from pathlib import Path

import pytest

from parity import ParityError, translate
from parity.model.versions import NEWEST
from parity.tools.translate import translation
from parity.tools.translate.formulas import FORMULAS
from parity.tools.translate.meaning import meaning_of
from parity.tools.translate.parsing import parse
from parity.tools.translate.signatures import CALLS, SIGNATURES
from parity.tools.translate.verifying import cases_of, verify
from parity.tools.translate.writer import Writer

WITH_OPTIONS = (Path(__file__).parent / "data" / "calls-to-translate.txt").read_text("utf-8").splitlines()
IMPLEMENTATIONS = {"torch": "torch", "keras": "keras-torch", "optax": "optax"}


def code(call, to="optax", **options):
    return translate(call, to, verify=False, **options).code


@pytest.mark.parametrize(
    "spellings",
    [
        [
            "torch.nn.functional.cross_entropy(input=x, target=y, weight=w, reduction='sum')",
            "loss = F.cross_entropy(x, y, w, None, -100, None, 'sum')",
            "return F.cross_entropy(x, y, w, reduction='sum')",
            "nn.CrossEntropyLoss(w, size_average=False)(x, y)",
            "CrossEntropyLoss(weight=w, reduction='sum')(x, target=y)",
        ],
        [
            "'mse'",
            "tf.keras.losses.MeanSquaredError(reduction=tf.keras.losses.Reduction.AUTO, name='mine')",
            "losses.MeanSquaredError",
            "ops.mean(keras.losses.MSE)",
        ],
    ],
)
def test_spellings_of_one_call_give_one_code(spellings):
    assert len({code(each) for each in spellings}) == 1


def test_nothing_is_evaluated_and_the_output_is_python(tmp_path):
    written = f"open({str(tmp_path / 'ran')!r}, 'w').write('\\n\\rraise')"
    printed = str(translate(f"F.huber_loss({written}, y, delta={written})", "optax", verify=False))
    assert list(tmp_path.iterdir()) == []
    assert "loss = optax.huber_loss(prediction, y, delta=delta).mean()" in printed
    assert len(ast.parse(printed).body) == 2 and "not translated" in printed and "NOT VERIFIED" in printed


@pytest.mark.parametrize(
    "call,to,complaint",
    [
        ("nn.MultiMarginLoss()", "keras", "keras has no stock equivalent of torch.nn.MultiMarginLoss"),
        ("nn.MSELoss()", "torch", "a loss of torch already"),
        ("nn.MSELoss()", "mxnet", "unknown target"),
        ("nn.CrossEntropyLos()", "keras", "did you mean torch.nn.CrossEntropyLoss"),
        ("huber_loss(x, y)", "keras", "give its full name"),
        ("nn.MSELoss(delta=2)", "keras", "cannot translate the argument delta"),
        ("nn.MSELoss(**options)", "keras", "write each argument"),
        ("nn.MSELoss(reduction=how)", "keras", "depends on reduction"),
        ("nn.MSELoss(reduction='batchmean')", "keras", "has no reduction"),
        ("F.mse_loss(x)", "keras", "missing a required argument: 'target'"),
        ("(x - y) ** 2", "keras", "as one call"),
        ("1 - F.cosine_similarity(x, y).mean()", "keras", "translate 'F.cosine_similarity(x, y).mean()' alone"),
        ("nn.MSELoss().to(device)", "keras", "translate 'nn.MSELoss()' alone"),
        ("optax.l2_loss(x, y).sum(-1).mean()", "torch", "translate 'optax.l2_loss(x, y)' alone"),
        ("optax.softmax_cross_entropy(x, optax.smooth_labels(y, 0.1), axis=1)", "torch", "the same `axis`"),
        ("F.mse_loss(x, y", "keras", "as Python"),
        ("F.cross_entropy(x, y, label_smoothing=2)", "keras", "out of its range"),
        ("F.cross_entropy(x, y, ignore_index='pad')", "keras", "must be a whole number"),
        ("optax.l2_loss(x, y).mean(0)", "torch", "only a mean of all the terms"),
        ("optax.softmax_cross_entropy(x, y, where=mask)", "torch", "the argument where=mask"),
        ("optax.softmax_cross_entropy(x, y, axis=(1, 2))", "torch", "along the axis"),
        ("keras.losses.Huber(dtype='float16')", "torch", "the argument dtype"),
        ("keras.losses.BinaryCrossentropy(from_logits=flag)", "torch", "depends on from_logits"),
        ("keras.losses.BinaryCrossentropy(class_weight=w)", "torch", "docs/porting.md"),
    ],
)
def test_what_cannot_be_translated_is_refused(call, to, complaint):
    with pytest.raises(ParityError, match=re.escape(complaint)):
        code(call, to)


def test_a_missing_framework_is_never_verified(parity, bare):
    done = parity("translate", "nn.MSELoss()", "--to", "optax", "--python", bare[0])
    assert done.returncode == 2 and "was not verified" in done.stderr
    assert "optax.squared_error" in done.stdout and "NOT VERIFIED" in done.stdout and "Verified" not in done.stdout


@pytest.fixture
def verified(pool, need):
    def verified(call, to="keras"):
        need(IMPLEMENTATIONS[to], "torch")
        return translation.translate(call, to, pool, "torch", soft_targets=call.endswith("# soft"))

    return verified


def test_the_users_names_do_not_clash_with_the_translations(verified):
    result = verified("F.cross_entropy(ops, kept, weight=terms, label_smoothing=classes)")
    assert result.verified and not result.differences
    assert "Set `logits` to what `ops` gives" in str(result) and "with classes = 0.1" in " ".join(result.findings)


@pytest.mark.parametrize(
    "call",
    [
        "keras.losses.MeanSquaredError()",
        "keras.losses.MeanSquaredError(reduction='sum')",
        "keras.losses.Huber()(y, x, w)",
        "keras.losses.SparseCategoricalCrossentropy(True)",
    ],
)
def test_a_last_axis_of_1_is_fitted_as_keras_does(verified, monkeypatch, call):
    assert verified(call, "torch").verified
    monkeypatch.setattr(Writer, "_fit_target", lambda writer: None)
    assert not verified(call, "torch").verified


def test_a_beta_by_name_may_be_0(pool, need):
    need("torch", "keras-torch")
    meaning = meaning_of(parse("F.smooth_l1_loss(x, y, beta=beta)"), "torch", False)
    writer = Writer(meaning, "keras", NEWEST)
    written = writer.finished(FORMULAS[meaning.loss](writer))
    at_0 = meaning_of(parse("F.smooth_l1_loss(x, y, beta=0)"), "torch", False)
    at_0.symbols |= {role: each._replace(tried=0) for role, each in meaning.symbols.items() if each.tried}
    assert verify(pool, at_0, cases_of(at_0)[:1], written, "keras-torch").holds


def test_what_still_differs_is_named_with_its_cause(verified):
    result = verified("nn.CrossEntropyLoss(weight=w)")
    found = {each.family: each for each in result.differences}["all-ignored"]
    assert result.verified and found.seen == "the value was NaN and is 0"
    assert [cause.name for cause in found.causes] == ["empty-mean-is-zero"]


@pytest.mark.parametrize(
    "spoiled,seen",
    [
        ("{0} * 1.001", "the value was"),
        ("{0} + ({0} - ops.stop_gradient({0})) / 1000", "the gradient was"),
        ("({0})[None]", "float32[] and is float32[1]"),
        ("{0} + missing", "raises NameError"),
    ],
)
def test_a_wrong_translation_is_not_verified(verified, monkeypatch, spoiled, seen):
    right = FORMULAS["mse"]
    monkeypatch.setitem(FORMULAS, "mse", lambda writer: spoiled.format(right(writer)))
    result = verified("F.mse_loss(x, y, reduction='none').mean()")
    assert not result.verified and seen in result.differences[0].seen
    assert "NOT THE SAME" in str(result) and "Verified" not in str(result)


@pytest.mark.long
@pytest.mark.parametrize("call", [*WITH_OPTIONS, *SIGNATURES])
def test_every_call_is_verified_in_each_other_framework(verified, need, call):
    need(*IMPLEMENTATIONS.values(), *["tf.nn"] * call.startswith("tf."))
    own = "torch" if re.match(r"F\.|nn\.|torch\.", call) else "optax" if "optax" in call else call.partition(".")[0]
    for to in IMPLEMENTATIONS.keys() - {own}:
        result = verified(call, to)
        assert result.verified, str(result)


SIGNATURES_OF = """
import inspect, json, sys
import keras, optax, tensorflow as tf, torch
def listed(function):
    if function is torch.nn.functional.cosine_similarity:  # a built-in
        return None
    return [[each.name, repr(each.default)] for each in inspect.signature(function).parameters.values()]
print(json.dumps({name: listed(eval(name)) for name in json.load(sys.stdin)}))
"""


@pytest.mark.long
def test_the_signatures_are_the_frameworks(pool, need):
    need("torch", "keras-tensorflow", "optax")
    done = subprocess.run(
        [pool.python, "-c", SIGNATURES_OF], input=json.dumps(list(SIGNATURES)), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for name, real in json.loads(done.stdout).items():
        ours = SIGNATURES[name].parameters
        assert real is None or list(ours) == [parameter for parameter, _ in real], name
        for parameter, default in real or ():
            if ours[parameter].default is not inspect.Parameter.empty and not (name in CALLS and parameter == "name"):
                assert ours[parameter].default == ast.literal_eval(default), (name, parameter)
