"""The pytest front: in a user's own suite, and when something is wrong."""

import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PLUGIN = ("-p", "parity.pytest_plugin")
CHECKS = """
import pytest

@pytest.mark.parity(loss="mse", impl="numpy", dtype="float32", family="ordinary")
def test_loss(parity_checks):
    parity_checks.assert_pass()
"""
OWN = """
def test_own(device, dtype, pool, pytestconfig):
    assert (device, dtype, pool, pytestconfig.getoption("seed")) == ("tpu", "int8", "deep", "mine")
"""
OWN_CONFTEST = """
import pytest
pytest_plugins = ["parity.pytest_plugin"]

def pytest_addoption(parser):
    parser.addoption("--seed")

@pytest.fixture
def device(): return "tpu"
@pytest.fixture
def dtype(): return "int8"
@pytest.fixture
def pool(): return "deep"
"""


@pytest.fixture
def run_pytest(parity):
    return partial(parity, "-q", "--strict-markers", module="pytest")


@pytest.fixture
def checkout(tmp_path):
    """The project's own suite, in the scratch folder."""
    shutil.copytree(ROOT / "tests", tmp_path / "tests", ignore=shutil.ignore_patterns("harness"))
    for name in ("conftest.py", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)


def agreeing(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return int(re.search(r"checks: ([\d,]+) agrees", done.stdout)[1].replace(",", ""))


@pytest.mark.long
def test_a_user_s_suite_keeps_its_own_fixtures_and_options(run_pytest, tmp_path):
    (tmp_path / "conftest.py").write_text(OWN_CONFTEST)
    (tmp_path / "test_it.py").write_text(CHECKS + OWN)
    done = run_pytest("--seed=mine", "--parity-seed=3", "--profile=quick")
    assert agreeing(done) > 10
    assert "2 passed" in done.stdout


@pytest.mark.long
def test_only_a_session_of_our_tests_exits_2_for_comparing_nothing(run_pytest, tmp_path):
    ours = CHECKS.replace("float32", "bfloat16")  # which NumPy lacks
    (tmp_path / "test_it.py").write_text(ours + "def test_own(): pytest.skip()")
    assert [run_pytest(*PLUGIN, "-k", name).returncode for name in ("test_own", "test_", "test_loss")] == [0, 0, 2]


@pytest.mark.long
def test_the_options_reach_xdist_s_workers(run_pytest, tmp_path):
    (tmp_path / "test_it.py").write_text(CHECKS)
    np.savez(tmp_path / "mine", logits=np.arange(12.0).reshape(4, 3), labels=[0, 2, -100, 1])
    options = ("--fixture", "mine.npz", "--seed=1", "--profile=full", "--mode=eager", "--require=numpy")
    whole = agreeing(run_pytest(*PLUGIN, *options))
    assert whole > agreeing(run_pytest(*PLUGIN, *options[2:]))
    assert whole == sum(agreeing(run_pytest(*PLUGIN, *options, "-n1", f"--shard={number}/2")) for number in (1, 2))


@pytest.mark.long
@pytest.mark.parametrize(
    "marker,option,message",
    [
        ("mes", "--seed=0", "unknown loss 'mes'"),
        ("mse", "--fixture=no.npz", "no file no.npz"),
        ("mse", "--seed=-1", "-1"),
    ],
)
def test_a_mistake_exits_2_and_is_named(run_pytest, tmp_path, marker, option, message):
    (tmp_path / "test_it.py").write_text(CHECKS.replace("mse", marker))
    done = run_pytest(*PLUGIN, option)
    assert done.returncode == 2
    assert message in done.stdout + done.stderr


@pytest.mark.long
def test_a_loss_without_a_test_file_is_tested(run_pytest, checkout, tmp_path):
    (tmp_path / "tests" / "test_huber.py").unlink()
    assert (
        agreeing(run_pytest("tests/test_other_losses.py", "-k", "huber and numpy and float32", "--profile", "quick"))
        > 10
    )


@pytest.mark.long
def test_k_selects_every_kind_of_test_by_implementation_and_dtype(run_pytest, checkout):
    listed = run_pytest("--collect-only", "-k", "torch and float32").stdout
    for test in (
        "test_mse.py::test_the_three_calls_agree",
        "test_mse.py::test_matches",
        "test_pairs.py::test_on_logits",
    ):
        assert re.search(rf"{test}.*cuda", listed)
    assert "float64" not in listed


FAULT = """
    import torch
    stock = torch.nn.functional.cross_entropy
    def faulty(x, t, **options):
        loss = stock(x, t, **options)
        return {}
    torch.nn.functional.cross_entropy = faulty
"""
FAULTS = {"value": "loss + 1e-3", "gradient": "loss.detach() + 1.001 * (loss - loss.detach())"}


def assert_shrunk_and_side_by_side(output, first_input, wrong):
    assert re.search(rf"smallest input\n +{first_input} = \[+[-\d.]+, [-\d.]+\]+\n", output), output
    assert re.search(r"element +\w+ +torch .*budget", output)
    assert set(re.findall(r"(?m)^ +(value|gradient)\S*(?: \d\])? +[-\d.e]+ +[-\d.e]+ ✗ ", output)) == {wrong}


@pytest.mark.long
@pytest.mark.parametrize("wrong", FAULTS)
def test_a_shown_call_that_is_wrong_tells_all(run_pytest, parity, checkout, need, wrong):
    need("torch", "keras-torch")
    plant = FAULT.format(FAULTS[wrong])
    done = run_pytest("tests/test_cross_entropy.py", "-k", "three and keras-torch and cpu", plant=plant)
    assert done.returncode == 1
    for call in ("torch.nn.CrossEntropyLoss()(logits, labels)", "SparseCategoricalCrossentropy", "np.log(np.sum("):
        assert call in done.stdout
    assert_shrunk_and_side_by_side(done.stdout, "logits", wrong)
    module, *arguments = shlex.split(re.search("rerun: (.*)", done.stdout)[1])
    assert parity(*arguments, module=module, plant=plant if wrong == "value" else "").returncode == (wrong == "value")


@pytest.mark.long
@pytest.mark.parametrize(
    "shown,instead", [("MSELoss()", "L1Loss()"), ("MeanSquared", "MeanAbsolute"), ("** 2", "** 4")]
)
def test_what_a_test_shows_is_what_runs(run_pytest, checkout, need, tmp_path, shown, instead):
    need("torch", "keras-torch")
    file = tmp_path / "tests" / "test_mse.py"
    file.write_text(file.read_text().replace(shown, instead))
    done = run_pytest(file, "-k", "three and keras-torch and cpu")
    assert done.returncode == 1
    assert "differ by more than the budget" in done.stdout


@pytest.mark.long
def test_a_generated_check_that_fails_tells_all(run_pytest, parity, need, tmp_path):
    need("torch")
    checks = CHECKS.replace("mse", "cross_entropy").replace('"numpy"', '"torch", mode="eager", device="cpu"')
    (tmp_path / "test_it.py").write_text(checks)
    plant = FAULT.format(FAULTS["gradient"])
    done = run_pytest(*PLUGIN, "--seed=2", plant=plant)
    assert done.returncode == 1
    assert "return torch.nn.functional.cross_entropy(prediction, target" in done.stdout
    assert_shrunk_and_side_by_side(done.stdout, "prediction", "gradient")
    rerun = shlex.split(re.search("rerun: parity (.* --seed 2.*)", done.stdout)[1])
    assert parity(*rerun, plant=plant).returncode == 1
