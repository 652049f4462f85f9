"""The suite can fail, and the ledger hides nothing. Faults are planted in the real torch."""

import json

import pytest

from parity.execution.plan import Selection, planned, read_check
from parity.execution.suite import run_check, run_suite
from parity.ledger.verified import claimed

pytestmark = pytest.mark.xdist_group("power")


@pytest.fixture
def planted(parity, need, tmp_path):
    """Runs a selection with `fault` in place of the result of a torch function, and gives the ids that fail."""
    need("torch")

    def planted(fault, *selection, function="cross_entropy"):
        plant = f"""
            import torch
            stock = torch.nn.functional.{function}
            def faulty(x, t, **options):
                loss = stock(x, t, **options)
                return {fault}
            torch.nn.functional.{function} = faulty
        """
        done = parity(
            "run", "--impl", "torch", "--mode", "eager", "--device", "cpu", "--json", "r.json", *selection, plant=plant
        )
        failing = [
            check["id"]
            for check in json.loads((tmp_path / "r.json").read_text())["checks"]
            if check["verdict"] == "fails"
        ]
        assert done.returncode == bool(failing), done.stderr
        return failing, done.stdout

    return planted


ORDINARY = ("--loss", "cross_entropy", "--dtype", "float32", "--family", "ordinary")


@pytest.mark.long
def test_no_fault_no_failure(planted):
    assert planted("loss", *ORDINARY)[0] == []


@pytest.mark.long
@pytest.mark.parametrize(
    "fault,shows",
    [
        ("loss * (1 + 1e-5)", "x the budget"),
        ("loss.detach() + 1.001 * (loss - loss.detach())", "gradient["),
        ("stock(x, t, **{**options, 'reduction': 'sum'}) / (len(x) + 1) if loss.ndim == 0 else loss", "x the budget"),
        ("loss * float('nan')", "nan"),
        ("loss.double()", "value dtype is float64, not float32"),
        ("loss[None]", "value shape is"),
        ("(t.data.zero_(), stock(x, t, **options) * 0 + loss.detach())[1]", "modified its input `target`"),
        ("1 / 0", "ZeroDivisionError"),
    ],
    ids=["value", "gradient", "denominator", "nan", "dtype", "shape", "input", "exception"],
)
def test_a_planted_fault_exits_1(planted, fault, shows):
    failing, output = planted(fault, *ORDINARY)
    assert failing
    assert shows in output
    assert "parity run --check torch/cross_entropy/ordinary/" in output


@pytest.mark.long
@pytest.mark.parametrize(
    "function,loss,family,dtype,fault",
    [
        ("cross_entropy", "cross_entropy", "junk-ignored", "float32", "loss * 1.001 if x.isnan().any() else loss"),
        ("cross_entropy", "categorical", "masked", "float32", "loss.nan_to_num(7.0, float('inf'))"),
        ("cross_entropy", "cross_entropy", "spiked-70001", "float16", "loss + (loss.ndim == 0)"),
        ("binary_cross_entropy", "bce", "certain", "float32", "torch.where(loss == 100, loss - 1, loss)"),
        ("nll_loss", "nll", "huge-weights", "float32", "loss * 1.001 if loss.ndim == 0 else loss"),
    ],
    ids=[
        "junk-in-ignored-row",
        "masked-logit-dense",
        "float16-label-count-overflows",
        "log-floor",
        "mean-over-weights",
    ],
)
def test_a_new_fault_inside_a_ledger_entry_s_region_fails(
    planted, tmp_path, request, function, loss, family, dtype, fault
):
    selection = ("--loss", loss, "--family", family, "--dtype", dtype)
    planted("loss", *selection, function=function)
    checks = json.loads((tmp_path / "r.json").read_text())["checks"]
    excused = {check["id"] for check in checks if request.node.callspec.id in check.get("causes", ())}
    assert excused & set(planted(fault, *selection, function=function)[0])


@pytest.mark.long
@pytest.mark.parametrize(
    "condition",
    [
        "min(x.shape) >= 32",
        "x.ndim > 2 and x.numel() > 1024",
        "x.shape[1] > 4096 and options.get('weight') is not None and options.get('label_smoothing')",
        "not x.requires_grad",
    ],
)
def test_a_fault_of_a_fast_path_fails(planted, condition):
    families = ("--family", "batch", "--family", "wide-32771")
    assert planted(f"loss * (2 if {condition} else 1)", "--loss", "cross_entropy", "--dtype", "float32", *families)[0]


@pytest.mark.long
@pytest.mark.parametrize("number", ["nan", "-inf"])
def test_only_the_right_infinity_passes_for_an_overflow(planted, number):
    fault = f"(loss.data.masked_fill_(loss.isinf(), float('{number}')), loss)[1]"
    assert planted(fault, "--loss", "mse", "--family", "large-errors", "--dtype", "float16", function="mse_loss")[0]


@pytest.mark.long
@pytest.mark.parametrize(
    "condition",
    [
        "x.dtype == torch.float16 and options.get('delta') == 2.5",
        "x.dtype == torch.float64 and 'weight' in options and options.get('reduction') == 'sum'",
        "type(options.get('delta')) is int",
        "type(options.get('delta')).__name__ == 'float32'",
        "x.ndim == 2 and x.stride(0) > x.shape[1] == 5 and x.stride(1) == 1",
    ],
)
def test_a_fault_of_one_option_in_one_dtype_or_type_fails(planted, condition):
    assert planted(
        f"loss * (2 if {condition} else 1)", "--loss", "huber", "--family", "ordinary", function="huber_loss"
    )[0]


def test_one_percent_too_much_fails_in_bfloat16(planted):
    fault = "(stock(x.float(), t, **options) * 1.01).to(x.dtype)"
    _, output = planted(fault, "--loss", "cross_entropy", "--family", "tall-1031", "--dtype", "bfloat16")
    assert "errors of one sign: the value is too large by 1% on average" in output


@pytest.mark.long
def test_a_crash_on_invalid_input_fails(planted):
    failing, output = planted(
        "__import__('os').abort()",
        "--loss",
        "bce_with_logits",
        "--family",
        "target-above-1",
        function="binary_cross_entropy_with_logits",
    )
    assert failing
    assert "crash" in output


@pytest.mark.long
def test_another_exception_of_a_known_type_fails(parity, need):
    need("keras-torch")
    plant = """
        import keras
        def refuse(*_, **__):
            raise ValueError("something else")
        keras.losses.Huber.__init__ = refuse
    """
    command = ("run", "--impl", "keras-torch", "--device", "cpu", "--family", "example-huber-takes-only-float-delta")
    assert parity(*command, plant=plant).returncode == 1


@pytest.mark.long
def test_an_entry_that_no_longer_shows_fails_where_claimed_and_is_fixed_on_a_newer_version(parity, pool, need):
    need("torch")
    if pool.versions("torch").release("torch") != "2.13.0":
        pytest.skip("the ledger claims the pinned torch")
    mend = """
        import torch
        stock = torch.nn.functional.cross_entropy
        torch.nn.functional.cross_entropy = lambda x, t, **options: stock(x.float(), t, **options).to(x.dtype)
    """
    command = ("run", "--impl", "torch", "--device", "cpu", "--family", "example-float16-normaliser-overflows")
    claimed = parity(*command, plant=mend)
    assert claimed.returncode == 1
    assert "the ledger claims float16-normaliser-overflows" in claimed.stdout
    newer = parity(*command, plant=mend + "    torch.__version__ = '99.0'")
    assert newer.returncode == 0
    assert "Fixed or absent in this version of torch" in newer.stdout


@pytest.mark.long
def test_compiling_is_proved(parity, need):
    need("torch")
    check = "torch/mse/ordinary/values/float32/compiled/cpu"
    done = parity("run", "--check", check, TORCHDYNAMO_DISABLE="1")
    assert done.returncode == 1
    assert "ran no compiled code" in done.stdout


@pytest.mark.long
def test_a_result_that_does_not_repeat_fails_the_full_profile(planted):
    assert any(case.repeat for case in planned(Selection(losses=("mse",), families=("ordinary",), profile="full")))
    flicker = "loss * (1 + 2**-23 * (setattr(stock, 'odd', not getattr(stock, 'odd', False)) or stock.odd))"
    selection = ("--loss", "mse", "--dtype", "float32", "--family", "ordinary", "--profile", "full")
    assert "unrepeatable" in planted(flicker, *selection, function="mse_loss")[1]


@pytest.mark.long
@pytest.mark.parametrize(
    "name,check",
    [
        (
            "labels-cast-to-half",
            "keras-tensorflow/sparse_categorical/wide-259/logits,entry=class,reduction=mean/bfloat16",
        ),
        ("float16-normaliser-overflows", "torch/cross_entropy/tied-65536/logits/float16"),
        ("float16-label-count-overflows", "torch/cross_entropy/spiked-70001/logits,entry=class,reduction=mean/float16"),
        ("offset-cancels", "optax/cross_entropy/offset+1e8/logits/float32"),
        ("masked-logit-sparse", "keras-jax/sparse_categorical/masked/logits/float32"),
        ("float64-returned-as-float32", "keras-jax/mse/ordinary/values/float64"),
        ("float64-inputs-rounded", "keras-torch/mse/offset+1e8/values,entry=class,reduction=mean/float64"),
        ("weighted-gradient-at-zero", "tf.nn/bce_with_logits/zeros/logits,pos_weight/float32"),
    ],
)
def test_the_quick_profile_s_general_families_reveal_live_defects(pool, need, name, check):
    check = read_check(f"{check}/eager/cpu")
    need(check.implementation)
    if not claimed(pool.versions(check.implementation), "cpu"):
        pytest.skip("these are the pinned versions' defects")
    spec = check.spec
    selection = Selection((check.implementation,), (spec.loss,), (), ("eager",), ("cpu",), (spec.family,))
    assert any(name in result.defects for result in run_suite(pool, selection, lanes={}).results)
    assert name in run_check(pool, check).results[0].defects
