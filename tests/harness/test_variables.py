"""What is in the user's shell gives no false alarm, and each GPU lane gets a GPU of its own."""

import os

import pytest

from parity import machine
from parity.adapters import ADAPTERS
from parity.execution.plan import Selection
from parity.execution.pool import Pool
from parity.execution.suite import NUMERIC_SETTINGS, run_suite
from parity.execution.variables import WITHHELD, hiding_gpu, variables
from parity.worker.wire import Request

# Any of these would fail checks or stop a worker that it reached.
SHELL = {
    "JAX_ENABLE_X64": "1",
    "KERAS_X64_MODE": "enable_x64",
    "KERAS_NNX_ENABLED": "true",
    "KERAS_BACKEND": "openvino",
    "JAX_PLATFORMS": "cuda",
    "JAX_PLATFORM_NAME": "gpu",
    "JAX_DEBUG_INFS": "1",
    "JAX_DISABLE_JIT": "1",
    "JAX_TRANSFER_GUARD": "disallow",
}


@pytest.fixture(autouse=True)
def plain_shell(monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS", "JAX_PLATFORM_NAME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def three_gpus(monkeypatch, tmp_path):
    """As nvidia-smi lists them, which is by bus."""
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho GPU-slow; echo GPU-fast; echo GPU-middling\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    machine._ask_driver.cache_clear()
    yield
    machine._ask_driver.cache_clear()


@pytest.mark.long
def test_the_shell_s_modes_move_no_result(need, monkeypatch, pytestconfig):
    need("keras-jax")
    selection = Selection(("keras-jax",), ("sparse_categorical",), ("float32",), (), ("cpu",), ("masked", "one-row"))

    def results():
        with Pool(pytestconfig.option.parity_python) as pool:
            return {(each.id, each.verdict, each.digest) for each in run_suite(pool, selection, lanes={}).results}

    plain = results()
    for name, value in SHELL.items():
        monkeypatch.setenv(name, value)
    assert plain
    assert results() == plain


def test_a_setting_that_is_withheld_is_not_recorded_as_moving_results():
    assert set(WITHHELD).isdisjoint(NUMERIC_SETTINGS.split())


@pytest.mark.parametrize(
    "visible,lanes",
    [
        (None, ["0", "1", "2"]),
        ("2, 0", ["2", "0"]),
        ("GPU-middling,GPU-slow", ["GPU-middling", "GPU-slow"]),
        ("0,2,-1,1", ["0", "2"]),
        ("1,0,3", ["1", "0"]),
        ("NoDevFiles", []),
    ],
)
def test_lanes_follow_cuda_s_numbering(three_gpus, monkeypatch, tmp_path, visible, lanes):
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    given = [variables(ADAPTERS["torch"], "cuda", lane, tmp_path) for lane in range(len(machine.gpus()))]
    assert [each["CUDA_VISIBLE_DEVICES"] for each in given] == lanes


@pytest.mark.parametrize(
    "name,value,hidden",
    [
        ("JAX_PLATFORMS", "cpu", True),
        ("JAX_PLATFORMS", "tpu,cpu", True),
        ("JAX_PLATFORM_NAME", "cpu", True),
        ("CUDA_VISIBLE_DEVICES", "-1", True),
        ("JAX_PLATFORMS", "cuda", False),
        ("JAX_PLATFORMS", "", False),
    ],
)
def test_a_hidden_gpu_stays_hidden_and_the_setting_is_named(monkeypatch, tmp_path, name, value, hidden):
    monkeypatch.setenv(name, value)
    assert hiding_gpu(ADAPTERS["optax"]) == (f"{name}={value!r}" if hidden else "")
    assert variables(ADAPTERS["optax"], "cuda", 0, tmp_path).get("JAX_PLATFORMS") == ("cpu" if hidden else None)
    assert bool(hiding_gpu(ADAPTERS["torch"])) == (name == "CUDA_VISIBLE_DEVICES")


def test_the_process_that_found_a_gpu_makes_way_for_one_that_cannot_touch_it(need, monkeypatch):
    """JAX is real. Only the answer to whether it sees a GPU is planted."""
    need("optax")
    plant = (
        "import sys; sys.modules['parity_worker.worker.on_jax'].Backend.gpu = lambda _: str(jax.config.jax_platforms)"
    )
    monkeypatch.setattr(ADAPTERS["optax"], "setup", plant)
    source = "def forward(): raise ValueError(jax.config.jax_platforms)"
    with Pool() as pool:
        pool.worker("optax").submit([Request(source, {})])
        assert pool.worker("optax").collect()[0].message == "cpu"
        assert pool.greeting("optax")["gpu"] == "None"
